"""Seconds of the other public calls, on few rows and on many, beside predicting those rows."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor

import autogluon_case as case
from autogluon_case.engine.running import memory
from autogluon_case.training import train_tlm
from benchmarks.common import markdown, parser, read_manifest
from benchmarks.speed import timed

SIZES = (50, 1000)


def main() -> None:
    table = read_manifest(parser(__doc__).parse_args().tables)["play_store_apps"]
    train, test = table.split(512, 0, max(SIZES))
    X, y = train.drop(columns=table.label), train[table.label]
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(table.label, path=f"{folder}/fit", verbosity=0)
        predictor.fit(train, feature_generator=case.CASEFeatureGenerator(depth=9))
        cells = case.CellTransformer(verbose=False).fit(X[:20])
        exact = case.CellTransformer(dtype="float32", verbose=False).fit(X[:20])
        classifier = case.CASEClassifier(verbose=False).fit(X, y)

        def tune(rows: pd.DataFrame) -> None:
            steps, out = len(rows) // 500 + 1, f"{folder}/tuned {len(rows)}"
            sizes: dict[str, Any] = {"batch_size": 1, "max_tokens": 256, "eval_samples": 2}
            train_tlm([rows, train], output_dir=out, steps=steps, **sizes)

        calls: dict[str, Callable[[pd.DataFrame], object]] = {
            "predict": predictor.predict,
            "explain, a tenth of the rows": lambda rows: case.explain(predictor, rows[::10], False),
            "grouped_importance": partial(case.grouped_importance, predictor, silent=True),
            "novelty": partial(case.novelty, predictor),
            "similar_rows": lambda rows: case.similar_rows(predictor, rows, rows),
            "label_issues": partial(case.label_issues, predictor),
            "text_report": partial(case.text_report, predictor),
            "CellTransformer": cells.transform,
            "CellTransformer in float32": exact.transform,
            "CASEClassifier, a tenth of the rows": lambda rows: classifier.predict(rows[::10]),
            "clone_for_deployment": lambda r: predictor.clone_for_deployment(f"{folder}/{len(r)}"),
            "train_tlm, 1 and 3 steps": tune,
        }
        found = pd.DataFrame(index=list(calls), columns=[f"{n:,} rows" for n in SIZES], dtype=float)
        for name, call in calls.items():
            for column, size in zip(found, SIZES, strict=True):
                memory.vectors.clear()
                found.loc[name, column] = timed(partial(call, test[:size]))[0]
    print(markdown(found, digits=2))


if __name__ == "__main__":
    main()
