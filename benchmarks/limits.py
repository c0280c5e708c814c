"""Score against seconds: the README's line, stock AutoGluon, and that with e5. It resumes.

e5's encoding comes out of its limit. Each fit has a new process, so loading a model counts.
The peers' forests keep the limit as ours do: AutoGluon's own may overrun it by many minutes.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator
from autogluon_case.planning.catalogue import MULTILINGUAL_MODEL
from autogluon_case.plugin.seam import generator_of
from benchmarks.common import Dataset, load_results, markdown, parser, read_manifest, score, stored
from benchmarks.contenders import add_skrub, timed_peer
from benchmarks.speed import in_own_process, timed

ROWS = {"play_store_apps": 512, "wine_vivino_price": 2000, "clothing_reviews": 4000}
ROWS |= {"zh_shopping_reviews": 4000, "hacker_news": 8000, "airbnb_nyc": 16_000}
LIMITS, TEST_ROWS = (3, 10, 30, 60, 180, 600), 2000
CONTENDERS = ("CASE", "stock", "e5")


def encode(table: Dataset, path: Path) -> dict[str, float]:
    """The time of the test rows is left out, in proportion."""
    train, test = table.split(ROWS[table.name], 0, TEST_ROWS)
    settings = {"model_name": MULTILINGUAL_MODEL} if table.group == "multilingual" else {}
    seconds, parts = timed(partial(add_skrub, "LLMEncoder", train, test, table.label, **settings))
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.to_pickle(parts, path)
    return {"seconds": seconds * len(train) / (len(train) + len(test))}


def measure(contender: str, table: Dataset, limit: float, vectors: Path) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    is_e5, is_ours = contender == "e5", contender == "CASE"
    train, test = pd.read_pickle(vectors) if is_e5 else table.split(ROWS[table.name], 0, TEST_ROWS)
    options = {"feature_generator": CASEFeatureGenerator()} if is_ours else timed_peer()
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(table.label, path=f"{folder}/fit", verbosity=0)
        options |= {"time_limit": limit, "raise_on_no_models_fitted": False}
        seconds, _ = timed(partial(predictor.fit, train, **options))
        if not predictor.model_names():
            return {"seconds": seconds, "score": None}
        predict = predictor.predict_proba if predictor.can_predict_proba else predictor.predict
        found = {"seconds": seconds, "score": score(test[table.label], predict(test))}
        transformer = generator_of(predictor).transformer_ if is_ours else None
        return found | {"readers": transformer.depths_ if transformer else {}}


def run(contender: str, table: Dataset, limits: list[int], out: Path) -> None:
    vectors, before = out / "vectors" / f"e5 for limits {table.name}.pkl", 0.0
    if contender == "e5":
        work = partial(in_own_process, partial(encode, table, vectors))
        before = stored(vectors.with_suffix(".json"), work)["seconds"]

    def point(limit: int) -> dict[str, Any]:
        found = in_own_process(partial(measure, contender, table, limit - before, vectors))
        found["seconds"] += before
        return {"contender": contender, "table": table.name, "limit": limit} | found

    for limit in (limit for limit in limits if limit > before):
        path = out / "limits" / f"{table.name} {contender} {limit}.json"
        if stored(path, partial(point, limit))["seconds"] < limit / 2 and contender != "CASE":
            break  # It has trained all its models, and more time would change nothing.


def times_sooner(results: pd.DataFrame) -> float:
    """Than e5 first has the score of its longest fit. 0 if CASE never has it."""
    e5, ours = (results[results["contender"] == name] for name in ("e5", "CASE"))
    if e5.empty or ours.empty:
        return np.nan
    goal = e5.loc[e5["limit"].idxmax(), "score"]
    theirs, own = (each.loc[each["score"] >= goal, "seconds"].min() for each in (e5, ours))
    return 0.0 if np.isnan(own) else theirs / own


def plot(results: pd.DataFrame, path: Path) -> None:
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(2, 3, figsize=(10, 5.5), sharex=True, layout="constrained")
    for name, panel in zip(ROWS, panels.flat, strict=True):
        for contender in CONTENDERS:
            own = results.query("table == @name and contender == @contender").sort_values("limit")
            panel.plot(own["seconds"], own["score"], "o-", label=contender)
        panel.set(title=f"{name}, {ROWS[name]:,} rows", xscale="log")
    figure.supxlabel("Seconds")
    figure.supylabel("Test AUC or R²")
    panels[0, 0].legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    options.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS)
    options.add_argument("--limits", nargs="+", type=int, default=LIMITS)
    args = options.parse_args()
    tables = read_manifest(args.tables)
    for name in args.only:
        for contender in args.contenders:
            run(contender, tables[name], args.limits, args.out)
    results = load_results(args.out / "limits").dropna(subset="score")
    scores = results.pivot_table("score", ["table", "contender"], "limit")
    print(markdown(scores.set_axis(scores.index.map(", ".join))))
    sooner = pd.Series({name: times_sooner(own) for name, own in results.groupby("table")}).dropna()
    print(markdown(sooner.to_frame("times sooner than e5"), digits=1))
    print(f"Geometric mean: {sooner.prod() ** (1 / max(1, len(sooner))):.1f}")
    plot(results, args.out / "limits.png")


if __name__ == "__main__":
    main()
