"""What depth, the models, int8 and fewer tokens are worth to the probe. A stopped run resumes."""

import warnings
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline

from autogluon_case.planning.catalogue import (
    DEFAULT_MODEL,
    DEFAULT_SENTENCE_MODEL,
    MULTILINGUAL_MODEL,
)
from autogluon_case.table.spec import Table
from benchmarks.common import Dataset, load_results, markdown, parser, read_manifest, stored
from benchmarks.probe import UNCUT, Data, embedded, judge, probe

DEPTH_TABLES = ["airbnb_nyc", "spotify"]
LANGUAGE_TABLES = ["zh_shopping_reviews", "es_movie_reviews"]
DEPTHS, DEPTH_ROWS, TEST_ROWS = (25, 16, 9, 3, 0), (500, 1000, 2000, 4000), 1500
READERS: dict[str, dict[str, Any]] = {
    "character TF-IDF": {"depth": 0},
    "multilingual": {"model": MULTILINGUAL_MODEL},
    "multilingual, depth 0": {"model": MULTILINGUAL_MODEL, "depth": 0},
    "SmolLM2": {"model": DEFAULT_MODEL, **UNCUT},
}
LANGUAGE_ROWS = 1000
TOKEN_TABLES = [*DEPTH_TABLES, "play_store_apps", "videogame_sales"]
FEW_VALUES = 12
PROSE_ROWS = {
    "michelin": 1500,
    "coffee_prices": 1500,
    "osha_injuries": 4000,
    "clothing_reviews": 4000,
}
PROSE_READERS: dict[str, dict[str, Any]] = {
    "SmolLM2, 3": {"model": DEFAULT_MODEL, "recipe": "terse", "depth": 3},
    "e5, 6": {"model": DEFAULT_SENTENCE_MODEL, "depth": 6},
    "SmolLM2, 8": {"model": DEFAULT_MODEL, "recipe": "terse", "depth": 8},
    "e5, 12": {"model": DEFAULT_SENTENCE_MODEL, "depth": 12},
}


def character_tfidf(train: Data, test: Data) -> Any:
    """With a tuned logistic regression or ridge, on all the text columns joined."""
    texts, later = (part.texts.fillna("").agg(" ".join, axis=1) for part in (train, test))
    longest = 2 if np.mean([text.count(" ") for text in texts]) < 5 else 5
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, longest), sublinear_tf=True)
    head = (
        LogisticRegressionCV(Cs=[1, 3, 10, 30, 100])
        if train.n_classes
        else RidgeCV((0.1, 0.3, 1, 3))
    )
    fitted = make_pipeline(tfidf, head).fit(texts, train.y)
    return lambda: (fitted.predict_proba if train.n_classes else fitted.predict)(later)


def at_depth(table: Dataset, depth: int, rows: int, cache: Path) -> dict[str, Any]:
    train, test = embedded(table, max(DEPTH_ROWS), cache, TEST_ROWS, depth=depth, **UNCUT)
    job = {"table": table.name, "depth": depth, "rows": rows}
    return job | judge(probe, train.take(np.arange(rows)), test)


def by_reader(table: Dataset, reader: str, cache: Path) -> dict[str, Any]:
    train, test = embedded(table, LANGUAGE_ROWS, cache, LANGUAGE_ROWS, **READERS[reader])
    head = character_tfidf if reader == "character TF-IDF" else probe
    return {"table": table.name, "reader": reader} | judge(head, train, test)


def in_dtype(table: Dataset, dtype: str, cache: Path) -> dict[str, Any]:
    train, test = embedded(table, 512, cache, 500, model=DEFAULT_MODEL, dtype=dtype)
    return {"table": table.name, "dtype": dtype} | judge(probe, train, test)


def with_tokens(table: Dataset, tokens: str, cache: Path) -> dict[str, Any]:
    recipe, _, fewer_columns = tokens.partition(", ")
    options: dict[str, Any] = {"recipe": recipe, "dtype": "int8"}
    options["depth"] = 8 if recipe == "terse" else 9
    if fewer_columns:
        spec = Table.judge(table.read().drop(columns=table.label).head(4000)).spec
        varied = (name for name in spec.choose("auto") if spec[name].distinct > FEW_VALUES)
        options["columns"] = tuple(varied)
    train, test = embedded(table, 4000, cache, TEST_ROWS, **options)
    return {"table": table.name, "tokens": tokens} | judge(probe, train, test)


def on_prose(table: Dataset, reader: str, cache: Path) -> dict[str, Any]:
    rows = PROSE_ROWS[table.name]
    test_rows = min(TEST_ROWS, len(table.read()) - rows)
    train, test = embedded(table, rows, cache, test_rows, dtype="int8", **PROSE_READERS[reader])
    return {"table": table.name, "reader": reader} | judge(probe, train, test)


def on_few_reviews(table: Dataset, model: str, cache: Path) -> dict[str, Any]:
    train, test = embedded(table, LANGUAGE_ROWS, cache, LANGUAGE_ROWS, model=model, dtype="int8")
    return {"model": model} | judge(probe, train, test)


def with_means(results: pd.DataFrame, by: str) -> str:
    scores = results.pivot_table("score", "table", by).dropna()
    scores.loc["mean"] = scores.mean()
    return markdown(scores, digits=4)


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--parts", nargs="*", default=["languages", "depth", "dtype", "tokens", "prose"]
    )
    args = options.parse_args()
    warnings.simplefilter("ignore")
    tables, cache = read_manifest(args.tables), args.out / "vectors"
    if "languages" in args.parts:
        for name, reader in ((name, reader) for reader in READERS for name in LANGUAGE_TABLES):
            path = args.out / "languages" / f"{name} {reader}.json"
            stored(path, partial(by_reader, tables[name], reader, cache))
        print(
            markdown(load_results(args.out / "languages").pivot_table("score", "table", "reader"))
        )
    if "depth" in args.parts:
        for name, depth, rows in (
            (n, d, r) for n in DEPTH_TABLES for d in DEPTHS for r in DEPTH_ROWS
        ):
            path = args.out / "depth" / f"{name} {depth} {rows}.json"
            stored(path, partial(at_depth, tables[name], depth, rows, cache))
        print(markdown(load_results(args.out / "depth").pivot_table("score", "rows", "depth")))
    if "dtype" in args.parts:
        for table in (table for table in tables.values() if table.group == "semantic"):
            for dtype in ("int8", "float32"):
                path = args.out / "dtype" / f"{table.name} {dtype}.json"
                stored(path, partial(in_dtype, table, dtype, cache))
        print(with_means(load_results(args.out / "dtype"), "dtype"))
    if "tokens" in args.parts:
        for name, tokens in product(TOKEN_TABLES, ("plain", "terse", "terse, varied columns")):
            path = args.out / "tokens" / f"{name} {tokens}.json"
            stored(path, partial(with_tokens, tables[name], tokens, cache))
        print(with_means(load_results(args.out / "tokens"), "tokens"))
    if "prose" in args.parts:
        for name, reader in product(PROSE_ROWS, PROSE_READERS):
            path = args.out / "prose" / f"{name} {reader}.json"
            stored(path, partial(on_prose, tables[name], reader, cache))
        print(with_means(load_results(args.out / "prose"), "reader"))
        for model in (DEFAULT_MODEL, DEFAULT_SENTENCE_MODEL, "auto"):
            path = args.out / "reviews" / f"{Path(model).name}.json"
            stored(path, partial(on_few_reviews, tables["clothing_reviews"], model, cache))
        print(markdown(load_results(args.out / "reviews").set_index("model")))


if __name__ == "__main__":
    main()
