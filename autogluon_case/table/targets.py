"""Labels are written here as the model reads them."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autogluon_case.table.cells import cell_text, column_texts
from autogluon_case.table.formats import RowFormat, Tokens
from autogluon_case.table.frames import to_pandas

TARGET_TYPES = ("auto", "classification", "regression")
_MOST_INTEGER_CLASSES = 20
_LONGEST_NUMBER = 20
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Target:
    """``codes`` holds each row's class, 0 for a number, or -1 without a label."""

    name: str | None
    codes: np.ndarray
    class_names: list[str] | None = None
    numbers: np.ndarray | None = None

    @classmethod
    def read(cls, y: Any, X: Sized, target_type: str = "auto") -> "Target":
        if target_type not in TARGET_TYPES:
            raise ValueError(f"target_type must be one of {TARGET_TYPES}, got {target_type!r}.")
        if y is None:
            return cls(None, np.full(len(X), -1))
        labels = as_labels(y, X)
        name = None if labels.name is None else cell_text(labels.name)
        labels = labels.astype(object).where(labels.notna(), None)
        if target_type == "regression" or (target_type == "auto" and _is_quantity(labels.dropna())):
            try:
                numbers = labels.astype(float).to_numpy()
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"The regression target {name!r} is not numeric: {error}"
                ) from error
            return cls(name, np.where(np.isfinite(numbers), 0, -1), numbers=numbers)
        texts = pd.Series(column_texts(labels, short=False), dtype=object)
        codes, names = pd.factorize(texts.where(labels.notna().to_numpy()), sort=True)
        return cls(name, codes, class_names=list(names))

    def take(self, rows: np.ndarray) -> "Target":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Target(self.name, self.codes[rows], self.class_names, numbers)

    def tokens(self, rows: np.ndarray, row_format: RowFormat) -> list[Tokens]:
        """Return the labels of those rows, which must have one."""
        if self.numbers is not None:
            return row_format.labels([row_format.number_label(x) for x in self.numbers[rows]])
        classes = row_format.class_labels(self.class_names or [])
        return [classes[code] for code in self.codes[rows]]

    def longest_labels(self, row_format: RowFormat) -> np.ndarray | int:
        """Return the most tokens that each row's label takes."""
        if not self.class_names:
            return _LONGEST_NUMBER + len(row_format.row_end)
        return np.array([len(ids) for ids in row_format.class_labels(self.class_names)])[self.codes]


def label_columns(y: Any) -> list[Any]:
    """Return each column of a matrix of targets. Anything else is one target."""
    y = y.toarray() if sparse.issparse(y) else to_pandas(y)
    if isinstance(y, pd.DataFrame):
        return [column for _, column in y.items()] if y.shape[1] > 1 else [y]
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    return list(values.T) if values.ndim == 2 and values.shape[1] > 1 else [y]


def as_labels(y: Any, X: Sized) -> pd.Series:
    """Return one label for each row of ``X``, by position as in scikit-learn."""
    y = to_pandas(y)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series):
        values = np.asarray(y, dtype=object)
        if values.ndim != 1 and values.shape[1:] != (1,):
            raise ValueError(f"y must hold one label per row, got shape {values.shape}.")
        y = pd.Series(values.ravel(), name=getattr(y, "name", None))
    if len(y) != len(X):
        raise ValueError(f"X and y have different lengths: {len(X)} rows and {len(y)} labels.")
    return y


def _is_quantity(labels: pd.Series) -> bool:
    if pd.api.types.infer_dtype(labels) not in _NUMERIC:
        return False
    values = np.unique(labels.astype(float))
    whole = np.array_equal(values, np.round(values))
    return len(values) > (_MOST_INTEGER_CLASSES if whole else 2)
