"""The README's line under a time limit, on large and foreign tables. A stopped run resumes.

The peers' encoders run before the clock starts, and their forests keep the limit as ours do.
``--parts million`` fits a million distinct rows.
"""

import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from autogluon.core.utils import infer_problem_type
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator, CASETransformer
from autogluon_case.planning.catalogue import MULTILINGUAL_MODEL
from autogluon_case.plugin.seam import generator_of
from benchmarks.common import (
    Dataset,
    load_results,
    markdown,
    model_scores,
    parser,
    read_manifest,
    stored,
)
from benchmarks.contenders import add_skrub, timed_peer
from benchmarks.curve import paired
from benchmarks.models import character_tfidf
from benchmarks.probe import embedded, judge
from benchmarks.speed import in_own_process, peak_gigabytes, timed

TABLES = ["airbnb_nyc", "spotify", "zh_shopping_reviews", "es_movie_reviews"]
TABLES += ["clothing_reviews", "osha_injuries"]
CONTENDERS = ["CASE", "stock", "StringEncoder", "e5", "TF-IDF"]
ESTIMATES: list[tuple[str, int, int | str]] = [
    ("airbnb_nyc", 8000, "auto"),
    ("ramen_ratings", 500, "auto"),
    ("clothing_reviews", 200, "auto"),
    ("clothing_reviews", 4500, "auto"),
    ("zh_shopping_reviews", 4500, "auto"),
    ("osha_injuries", 20_000, 0),
    ("airbnb_nyc", 48_000, 0),
]
ROWS, TEST_ROWS, TIME_LIMIT = 16_000, 1000, 300


def fit(train: pd.DataFrame, test: pd.DataFrame, label: str, **options: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        predictor = TabularPredictor(label, path=f"{folder}/fit").fit(train, **options)
        result = {"seconds": time.perf_counter() - start, "peak GB": peak_gigabytes()}
        scores = model_scores(predictor, test)
        return result | {
            "score": scores[predictor.model_best],
            "models": scores,
            "depth": getattr(generator_of(predictor), "depth_", None),
        }


def tfidf(table: Dataset) -> dict[str, Any]:
    """The bar for other languages. It runs alone, outside AutoGluon."""
    inferred = infer_problem_type(table.read()[table.label], silent=True)
    train, test = embedded(replace(table, problem_type=inferred), ROWS, None, TEST_ROWS, depth=0)
    return {"contender": "TF-IDF", "table": table.name} | judge(character_tfidf, train, test)


def measure(contender: str, table: Dataset) -> dict[str, Any]:
    parts, encoding = list(table.split(ROWS, 0, TEST_ROWS)), 0.0
    options = {"feature_generator": CASEFeatureGenerator()} if contender == "CASE" else timed_peer()
    if contender not in ("CASE", "stock"):
        is_foreign = contender == "e5" and table.group == "multilingual"
        encoder = "LLMEncoder" if contender == "e5" else contender
        settings = {"model_name": MULTILINGUAL_MODEL} if is_foreign else {}
        encoding, parts = timed(
            partial(add_skrub, encoder, parts[0], parts[1], table.label, **settings)
        )
    found = fit(parts[0], parts[1], table.label, time_limit=TIME_LIMIT, **options)
    return {"contender": contender, "table": table.name, "encoding seconds": encoding} | found


def million(table: Dataset) -> dict[str, Any]:
    train, test = paired(table, 1_000_000)
    return fit(train, test, table.label, time_limit=900, feature_generator=CASEFeatureGenerator())


def estimate(table: Dataset, rows: int, depth: int | str) -> dict[str, Any]:
    X, _ = table.split(rows, 0, 0)
    y, case = X.pop(table.label), CASETransformer(depth=depth, verbose=False)
    expected = case.estimate_seconds(X, y)
    seconds, _ = timed(partial(case.fit_transform, X, y))
    job = {"table": table.name, "rows": len(X), "depth": case.depth_}
    return job | {"estimate": expected, "seconds": seconds}


def run(path: Path, work: Any) -> None:
    stored(path, partial(in_own_process, work))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--parts", nargs="*", default=["tables", "million", "estimates"])
    options.add_argument("--subset", nargs="+", default=TABLES)
    options.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS)
    args = options.parse_args()
    warnings.simplefilter("ignore")
    tables = read_manifest(args.tables)
    if "million" in args.parts:
        run(args.out / "million.json", partial(million, tables["airbnb_nyc"]))
    if "estimates" in args.parts:
        for name, rows, depth in ESTIMATES:
            path = args.out / "estimates" / f"{name} {rows}.json"
            run(path, partial(estimate, tables[name], rows, depth))
        print(markdown(load_results(args.out / "estimates").set_index("table")))
    if "tables" in args.parts:
        for contender, name in ((c, name) for c in args.contenders for name in args.subset):
            path = args.out / "large" / f"{name} {contender}.json"
            if contender != "TF-IDF":
                run(path, partial(measure, contender, tables[name]))
            elif tables[name].group == "multilingual":
                run(path, partial(tfidf, tables[name]))
        results = load_results(args.out / "large").set_index(["table", "contender"])
        print(markdown(results.drop(columns="models")))


if __name__ == "__main__":
    main()
