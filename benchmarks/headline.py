"""The README's line with nothing else set, against stock AutoGluon and e5. A stopped run resumes.

CASE bags small tables by itself, so each peer also runs with that setting.
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor
from scipy import stats

from autogluon_case import CASEFeatureGenerator
from autogluon_case.plugin.seam import generator_of
from benchmarks.against_stock import free_ensemble_score
from benchmarks.common import (
    Dataset,
    load_results,
    markdown,
    model_scores,
    parser,
    read_manifest,
    stored,
)
from benchmarks.contenders import add_skrub

ROWS = 512
VALIDATION: dict[str, dict[str, Any]] = {
    "": {},
    "unbagged": {"num_bag_folds": 0},
    "bagged": {
        "num_bag_folds": 5,
        "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"},
    },
}
CONTENDERS = ["stock", "e5", "stock, bagged", "e5, bagged", "CASE, unbagged", "CASE"]


def measure(contender: str, table: Dataset, seed: int, out: Path) -> dict[str, Any]:
    train, test = table.split(ROWS, seed)
    encoder, _, validation = contender.partition(", ")
    options = VALIDATION[validation]
    if encoder == "e5":
        path = out / "vectors" / f"e5 {table.name} {seed}.pkl"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            pd.to_pickle(add_skrub("LLMEncoder", train, test, table.label), path)
        train, test = pd.read_pickle(path)
    elif encoder == "CASE":
        options = options | {"feature_generator": CASEFeatureGenerator(cache_dir=out / "vectors")}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        predictor = TabularPredictor(table.label, path=f"{folder}/fit", verbosity=0)
        predictor.fit(train, **options)
        seconds = time.perf_counter() - start
        scores, free = model_scores(predictor, test), free_ensemble_score(predictor, test)
        boards = predictor.leaderboard(test, set_refit_score_to_parent=True).set_index("model")
        board = boards.loc[predictor.model_best]
    return {
        "contender": contender,
        "table": table.name,
        "seed": seed,
        "score": scores[predictor.model_best],
        "probe": next((value for name, value in scores.items() if "Probe" in name), None),
        "free": free,
        "metric": predictor.eval_metric.name,
        "validation": float(board["score_val"]),
        "test": float(board["score_test"]),
        "seconds": seconds,
        "models": scores,
        "readers": generator_of(predictor).transformer_.depths_ if encoder == "CASE" else None,
        "fit_times": boards["fit_time_marginal"].to_dict(),
    }


def report(results: pd.DataFrame) -> str:
    """Only tables that every contender has finished count, so that the means compare."""
    scores = results.pivot_table("score", "table", "contender").dropna()
    scores = scores[[name for name in CONTENDERS if name in scores]]
    if "CASE" not in scores:
        return markdown(scores)
    lines = []
    for rival in scores.columns.drop("CASE"):
        gain = scores["CASE"] - scores[rival]
        low, high = stats.t.interval(0.95, len(gain) - 1, gain.mean(), stats.sem(gain))
        lines.append(
            f"- CASE against {rival}: {gain.mean():+.3f} (95% paired interval {low:+.3f} to "
            f"{high:+.3f}), {(gain > 0).sum()} wins in {len(gain)}, worst {gain.min():+.3f}"
        )
    own = results.query("contender == 'CASE'").groupby("table")
    scores["probe alone"], scores["free ensemble"] = own["probe"].mean(), own["free"].mean()
    scores.loc["mean"] = scores.mean()
    return "\n".join([markdown(scores), *lines])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS)
    options.add_argument("--seeds", type=int, default=1)
    args = options.parse_args()
    warnings.simplefilter("ignore")
    tables = [table for table in read_manifest(args.tables).values() if table.group == "semantic"]
    for seed in range(args.seeds):
        for name in args.contenders:
            for table in tables:
                path = args.out / "headline" / f"{table.name} {seed} {name}.json"
                stored(path, partial(measure, name, table, seed, args.out))
    print(report(load_results(args.out / "headline")))


if __name__ == "__main__":
    main()
