"""Scores ways of choosing readers in seconds, from vectors that were read once and kept.

A policy is a list of models. As in the ladder, each reads with the most layers that fit in what is
left of a limit, on a clock that charges what the pass took when it was kept. Scores are the
probe's, in folds of rows that are no other benchmark's test rows.
"""

import json
import time
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks, in_floats
from autogluon_case.encoders.lists import ListEncoder
from autogluon_case.encoders.ngrams import NgramEncoder, ngram_columns
from autogluon_case.encoders.table import TableEncoder
from autogluon_case.heads.hurdle import head_for
from autogluon_case.heads.outputs import for_classes
from autogluon_case.heads.ridge_head import ProbeSize
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.planning.budget import SHARES, Budget
from autogluon_case.planning.catalogue import DEFAULT_MODEL, DEFAULT_SENTENCE_MODEL, SMALLEST_MODEL
from autogluon_case.planning.evidence import Evidence
from autogluon_case.table.targets import Target
from benchmarks.common import Dataset, markdown, parser, read_manifest, score, stored
from benchmarks.head_parts import WITHOUT
from benchmarks.kept_vectors import ROWS, kept, rows_of

FOLDS = 3
TABLES = ("clothing_reviews", "hacker_news")  # Beside those of the group "semantic".
MINI, E5 = (SMALLEST_MODEL, (6,)), (DEFAULT_SENTENCE_MODEL, (12,))
SMOL, TOKENS = (DEFAULT_MODEL, (25, 9)), (DEFAULT_MODEL, (0,))

Way = tuple[str, int]  # A model and its depth.


class Policy(NamedTuple):
    """With ``drops``, the readers that add nothing on the training rows are left out."""

    models: list[tuple[str, tuple[int, ...]]]
    drops: bool = False


POLICIES = {
    "depth 0": Policy([TOKENS]),
    "MiniLM": Policy([MINI]),
    "MiniLM, e5": Policy([MINI, E5]),
    "MiniLM, e5, depth 0": Policy([MINI, E5, TOKENS]),
    "MiniLM, e5, 9 layers": Policy([MINI, E5, (DEFAULT_MODEL, (9,))]),
    "SmolLM2": Policy([SMOL]),
    "all three": Policy([MINI, E5, SMOL]),
    "the ladder": Policy([MINI, E5, SMOL], drops=True),
}


class Replay:
    def __init__(self, dataset: Dataset, folder: Path) -> None:
        table, labels = rows_of(dataset)
        self.table, self.labels = table.take(slice(ROWS)), labels[:ROWS]
        self.is_regression = dataset.problem_type == "regression"
        self.vectors = cache(partial(kept, dataset, folder=folder))

    def climbed(self, policy: Policy, limit: float) -> list[Way]:
        ways: list[Way] = []
        left = SHARES["last resort"] * limit
        for model, depths in policy.models:
            for depth in depths:
                if (seconds := self.vectors(model, depth).seconds) <= left or not depth:
                    ways, left = [*ways, (model, depth)], left - seconds
                    break
        return ways or [(DEFAULT_MODEL, 0)]

    def useful(self, ways: list[Way], fold: int) -> list[Way]:
        rows, kind = self._rows(fold)[0], "regression" if self.is_regression else "classification"
        evidence = Evidence(self.table, [Target.read(self.labels, self.table, kind)], rows)
        for way in ways:
            blocks = self.vectors(*way).blocks.take(rows)
            evidence.add(way[0], Blocks({name: in_floats(b) for name, b in blocks.items()}))
        useful = evidence.useful([model for model, _ in ways], usual=ways[-1][0])
        return [way for way in ways if way[0] in useful]

    def score(self, ways: list[Way], fold: int, blends: bool) -> float:
        (train, test), table = self._rows(fold), self.table
        own = table.take(train)
        blocks = NgramEncoder(ngram_columns(own), trims=True).encode(table)
        blocks |= TableEncoder.fit(own).encode(table) | ListEncoder.fit(own).encode(table)
        for way in ways:
            found = self.vectors(*way).blocks.items()
            blocks |= {f"embedding of {Path(way[0]).name}, {name}": b for name, b in found}
        codes, classes = pd.factorize(self.labels)
        y = self.labels.to_numpy(float) if self.is_regression else codes
        output = TransformedTarget() if self.is_regression else for_classes(y[train], len(classes))
        size, weight = replace(ProbeSize.full(len(train)), blends=blends), np.ones(len(train))
        head = head_for(output, y[train], weight, size, seed=0)
        head.fit(blocks.take(train), y[train], weight, Budget())
        predicted = head.predict(blocks.take(test), len(test))
        frame = (
            pd.Series(predicted) if self.is_regression else pd.DataFrame(predicted, None, classes)
        )
        return score(self.labels.iloc[test], frame)

    def _rows(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        is_held = np.arange(ROWS) % FOLDS == fold
        return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def measure(replay: Replay, policy: Policy, limit: float, head: str, out: Path) -> dict[str, float]:
    """Each set of readers is scored once, whichever policies choose it."""
    climbed, results = replay.climbed(policy, limit), []
    for fold in range(FOLDS):
        ways = replay.useful(climbed, fold) if policy.drops else climbed
        name = json.dumps([head, fold, *(f"{Path(model).name} {depth}" for model, depth in ways)])
        work = partial(_scored, replay, ways, fold, head == "blend")
        found = stored(out / f"{name.replace(chr(34), '')}.json", work)
        results.append(found | {"at prediction": sum(replay.vectors(*w).seconds for w in ways)})
    seconds = sum(replay.vectors(*way).seconds for way in climbed)
    return {**pd.DataFrame(results).mean(), "at fit": seconds}


def _scored(replay: Replay, ways: list[Way], fold: int, blends: bool) -> dict[str, Any]:
    start = time.process_time()
    return {"score": replay.score(ways, fold, blends), "in heads": time.process_time() - start}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--policies", nargs="*", choices=POLICIES, default=list(POLICIES))
    options.add_argument("--limits", nargs="*", type=float, default=[np.inf], help="in seconds")
    options.add_argument("--head", choices=["ridge", "blend"], default="ridge")
    options.add_argument("--without", nargs="*", choices=WITHOUT, default=["nothing"])
    options.add_argument("--only", nargs="*", help="by default, all the tables")
    args, results = options.parse_args(), {}
    for name, dataset in read_manifest(args.tables).items():
        if name in args.only if args.only else dataset.group == "semantic" or name in TABLES:
            replay, out = Replay(dataset, args.out / "replay"), args.out / "replay" / name
            for policy, limit, part in product(args.policies, args.limits, args.without):
                with WITHOUT[part]():
                    found = measure(replay, POLICIES[policy], limit, args.head, out / part)
                label = policy + f", {limit:g} s" * (limit < np.inf)
                results[label + f" without {part}" * (part != "nothing"), name] = found
    frame = pd.DataFrame(results).T
    print(markdown(frame["score"].unstack(0, sort=False)))
    print(markdown(frame.groupby(level=0, sort=False).mean()))


if __name__ == "__main__":
    main()
