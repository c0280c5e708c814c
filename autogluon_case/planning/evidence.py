"""What candidates add to the table and its n-grams, measured on a sample of the labelled rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from autogluon_case.encoders.lists import ListEncoder
from autogluon_case.encoders.ngrams import NgramEncoder, ngram_columns
from autogluon_case.encoders.run import Run
from autogluon_case.encoders.table import TableEncoder
from autogluon_case.heads.screen import Gain, Screen
from autogluon_case.planning.budget import FEWEST_TRIAL_ROWS
from autogluon_case.planning.candidates import Candidate, Request
from autogluon_case.table.spec import Table, TableSpec
from autogluon_case.table.targets import Target

_CELL_CHARS = 4096  # For the n-grams.
_SCREENED_ROWS = 1024
CLEAR = 2.0  # Standard errors.


def trial_rows(table: Table, target: Target, seed: int) -> np.ndarray:
    """Return the distinct labelled rows in the order of a sample, which takes classes by turns."""
    labelled = np.flatnonzero(target.codes >= 0)
    rows = labelled[np.unique(table.hashes()[labelled], return_index=True)[1]]
    rows = np.random.default_rng(seed).permutation(rows)
    codes = target.codes[rows]
    return rows[np.argsort(pd.Series(codes).groupby(codes).cumcount().to_numpy(), kind="stable")]


def add_nothing(columns: np.ndarray, table: Table, target: Target) -> bool:
    """Tell whether ``columns`` fail to add to the table's numbers, on rows enough to show it."""
    some = np.random.default_rng(0).permutation(len(table))[: 4 * _SCREENED_ROWS]
    columns, table, target = columns[some], table.take(some), target.take(some)
    if len(rows := trial_rows(table, target, seed=0)[:_SCREENED_ROWS]) < FEWEST_TRIAL_ROWS:
        return False
    sample = table.take(rows)
    screen = Screen(TableEncoder.fit(sample).encode(sample).of("numbers"), _goal(target.take(rows)))
    screen.add("columns", columns[rows])
    gain = Gain.between(screen.errors([]), screen.errors(["columns"]))
    return gain.mean <= CLEAR * gain.error


class Evidence:
    def __init__(self, request: Request, rows: np.ndarray) -> None:
        self._request, self.rows = request, rows
        self._blocks: dict[Candidate, list[str]] = {}
        self._errors: dict[frozenset[str], np.ndarray] = {}
        self._n_read = 0

    def read(self, candidates: Sequence[Candidate], run: Run) -> None:
        """They differ only in depth, and the deepest comes first: its pass may serve them all."""
        encoders = [each.encoder() for each in candidates]
        run = replace(run, lesser=[encoder.backend(run.runtime) for encoder in encoders[1:]])
        run.expect(len(self.rows) * len(candidates))
        for candidate, encoder in zip(candidates, encoders, strict=True):
            rows = np.append(self.rows, np.setdiff1d(encoder.rows_to_fit(), self.rows))
            blocks, self._n_read = encoder.fit(self._request.table, rows, run), self._n_read + 1
            self._blocks[candidate] = [f"{name} of {self._n_read}" for name in blocks]
            for name, block in zip(self._blocks[candidate], blocks.values(), strict=True):
                self._screen.add(name, block[: len(self.rows)])
            run = replace(run, lesser=())

    def without(self, candidate: Candidate, column: str) -> Candidate:
        """Until it is read, it has those of the candidate's blocks that are other columns' own."""
        lesser = candidate._replace(columns=tuple(c for c in candidate.columns if c != column))
        own = [name for name in self._blocks[candidate] if name.startswith(("cells", "rest"))]
        del own[candidate.reader.pooled(candidate.columns).index(column)]
        self._blocks.setdefault(lesser, own)
        return lesser

    def gain(self, before: Sequence[Candidate], after: Sequence[Candidate]) -> Gain:
        return Gain.between(self._errors_of(before), self._errors_of(after))

    def text_is_idle(self, candidates: Sequence[Candidate]) -> bool:
        """Tell whether the n-grams and these readers together add nothing to the table."""
        if not all(each in self._blocks for each in candidates):
            return False
        gain = Gain.between(self._screen.errors([], False), self._errors_of(candidates))
        return gain.mean < gain.error

    def score(self, candidates: Sequence[Candidate]) -> float:
        return 1 - float(self._errors_of(candidates).mean())

    def _errors_of(self, candidates: Sequence[Candidate]) -> np.ndarray:
        names = frozenset(name for each in candidates for name in self._blocks[each])
        if names not in self._errors:
            self._errors[names] = self._screen.errors(sorted(names))
        return self._errors[names]

    @cached_property
    def _screen(self) -> Screen:
        table = self._request.table
        sample = table.take(self.rows)
        if not self._request.for_heads:
            read = self._request.columns
            others = {name: c for name, c in table.spec.columns.items() if name not in read}
            sample = Table(sample.frame[list(others)], TableSpec(others))
        texts = ngram_columns(table) if self._request.for_heads else []
        known = NgramEncoder(texts, _CELL_CHARS, trims=True).encode(sample)
        known |= TableEncoder.fit(sample).encode(sample) | ListEncoder.fit(sample).encode(sample)
        targets = (self._request.target, *self._request.more_targets)
        goals = [_goal(target.take(self.rows)) for target in targets]
        if len(goals) == 1:
            return Screen(known, goals[0])
        return Screen(known, np.hstack([g / (g.var(axis=0).sum() + 1e-9) ** 0.5 for g in goals]))


def _goal(target: Target) -> np.ndarray:
    if target.numbers is None:
        return target.codes[:, None] == np.unique(target.codes)
    # By rank, so that a few large values do not decide.
    ranks = rankdata(target.numbers, nan_policy="omit") / (np.sum(target.codes >= 0) + 1)
    return np.nan_to_num(ndtri(ranks))[:, None]
