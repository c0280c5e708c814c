"""Tables, splits and stored results."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

TEST_ROWS = 500


@dataclass(frozen=True)
class Dataset:
    name: str
    label: str
    problem_type: str
    group: str
    path: Path

    def read(self) -> pd.DataFrame:
        return pd.read_parquet(self.path)

    def split(
        self, rows: int, seed: int, test_rows: int = TEST_ROWS
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The test rows are the same whatever the number of training rows."""
        frame = self.read().sample(frac=1, random_state=seed).reset_index(drop=True)
        return frame.iloc[test_rows : test_rows + rows], frame.iloc[:test_rows]


def read_manifest(folder: Path) -> dict[str, Dataset]:
    entries = json.loads((folder / "tables.json").read_text(encoding="utf-8"))
    return {
        e["name"]: Dataset(
            e["name"], e["label"], e["problem_type"], e["group"], folder / f"{e['name']}.parquet"
        )
        for e in entries
    }


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", type=Path, help="a folder of Parquet files with a tables.json")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/runs"))
    return parser


def stored(path: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result at ``path``, computed only if an earlier run did not finish it."""
    if not path.exists():
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps(result))
        path.with_suffix(".part").replace(path)
        print(path.stem, result, flush=True)
    return json.loads(path.read_text())


def load_results(folder: Path) -> pd.DataFrame:
    return pd.DataFrame([json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))])


def score(truth: pd.Series, predicted: pd.DataFrame | pd.Series) -> float:
    """R² for numbers, and the mean one-against-rest AUC for class probabilities."""
    if isinstance(predicted, pd.Series):
        return float(r2_score(truth, predicted))
    classes = [name for name in predicted.columns if (truth == name).any()]
    return float(np.mean([roc_auc_score(truth == name, predicted[name]) for name in classes]))


def model_scores(predictor: Any, test: pd.DataFrame) -> dict[str, float]:
    """Of each of a ``TabularPredictor``'s models."""
    predict = predictor.predict_proba if predictor.can_predict_proba else predictor.predict
    features, truth = predictor.transform_features(test), test[predictor.label]
    return {
        name: score(truth, predict(features, name, transform_features=False))
        for name in predictor.model_names()
    }


def markdown(frame: pd.DataFrame, digits: int = 3) -> str:
    def cell(value: Any) -> str:
        return (
            ("" if np.isnan(value) else f"{value:.{digits}f}")
            if isinstance(value, float)
            else str(value)
        )

    rows = [["", *frame.columns], ["---"] * (frame.shape[1] + 1), *frame.itertuples(name=None)]
    return "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in rows) + "\n"
