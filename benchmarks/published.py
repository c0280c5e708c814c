"""The README's line on tables where other systems have published scores, on their own folds."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from sklearn.metrics import accuracy_score, f1_score, r2_score

from autogluon_case import CASEFeatureGenerator
from autogluon_case.plugin.seam import generator_of
from benchmarks.common import markdown, parser, stored

TIME_LIMIT = 300
METRICS = {
    "r2": r2_score,
    "accuracy": accuracy_score,
    "f1_macro": partial(f1_score, average="macro"),
}
NAMED = ("AutoGluon-MM", "TabSTAR")


def fit_and_score(
    entry: dict[str, Any], folder: Path, fold: dict[str, list[int]], limit: int
) -> dict[str, Any]:
    frame, label = pd.read_parquet(folder / f"{entry['name']}.parquet"), entry["label"]
    train, test, start = frame.iloc[fold["train"]], frame.iloc[fold["test"]], time.perf_counter()
    with tempfile.TemporaryDirectory() as path:
        predictor = TabularPredictor(label, entry["problem_type"], path=path, verbosity=0)
        predictor.fit(train, feature_generator=CASEFeatureGenerator(), time_limit=limit or None)
        seconds, found = time.perf_counter() - start, predictor.predict_multi(test)
        scores = {name: METRICS[entry["metric"]](test[label], each) for name, each in found.items()}
        fit_times = predictor.leaderboard().set_index("model")["fit_time_marginal"].to_dict()
    return {
        "score": scores[predictor.model_best],
        "seconds": seconds,
        "models": scores,
        "fit_times": fit_times,
        "readers": generator_of(predictor).transformer_.depths_,
    }


def standing(entry: dict[str, Any], scores: list[float]) -> dict[str, Any]:
    """Against the peers' scores on the same folds, where those were published."""
    by_fold = entry.get("published_by_fold")
    peers = entry["published"]
    if by_fold:
        peers = {name: float(np.mean(each[: len(scores)])) for name, each in by_fold.items()}
    ours, best = float(np.mean(scores)), max(peers, key=peers.get)
    return {
        "folds": len(scores),
        "split": entry["split"],
        "ours": ours,
        "place": f"{1 + sum(score > ours for score in peers.values())} against {len(peers)}",
        "best": f"{peers[best]:.3f}, {best}",
    } | {name: peers.get(name, np.nan) for name in NAMED}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", help="tables, by name")
    arguments.add_argument("--folds", type=int, default=2, help="where peers' scores are by fold")
    arguments.add_argument("--limit", type=int, default=TIME_LIMIT, help="in seconds; 0 is none")
    args = arguments.parse_args()
    folder = args.tables / "published" if (args.tables / "published").is_dir() else args.tables
    results = {}
    for entry in json.loads((folder / "tables.json").read_text(encoding="utf-8")):
        if args.only and (entry["name"] not in args.only):
            continue
        folds = json.loads((folder / f"{entry['name']}.folds.json").read_text())["folds"]
        folds = folds[: args.folds] if entry.get("published_by_fold") else folds
        runs = [
            stored(
                args.out / "published" / f"{entry['name']} {number} {args.limit}.json",
                partial(fit_and_score, entry, folder, fold, args.limit),
            )
            for number, fold in enumerate(folds)
        ]
        results[entry["name"]] = standing(entry, [run["score"] for run in runs])
    print(markdown(pd.DataFrame.from_dict(results, orient="index")))


if __name__ == "__main__":
    main()
