"""Checks on the frames that users pass."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autogluon_case.table.cells import LONG_CELL_CHARS, column_texts, text_hashes


def to_pandas(X: Any) -> Any:
    """Arrow's and Polars' tables and columns as pandas' own; anything else as it is."""
    return X.to_pandas() if hasattr(type(X), "to_pandas") else X


def as_frame(X: Any, only: Collection[str] | None = None) -> pd.DataFrame:
    """``X`` with unique string column names, less those outside ``only``. ``X`` is not changed."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported: pass a DataFrame of raw cells.")
    X = to_pandas(X)
    if not isinstance(X, pd.DataFrame):
        cells = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if cells.ndim != 2:
            raise ValueError(
                f"Expected a table of rows and columns, got {cells.ndim} dimension(s). "
                "Reshape your data, or pass a DataFrame."
            )
        X = pd.DataFrame(cells, columns=getattr(X, "columns", None))
    frame = X.copy(deep=False)
    frame.columns = pd.Index([str(name) for name in X.columns], dtype=object)
    if only is not None and not (wanted := frame.columns.isin(list(only))).all():
        frame = frame.loc[:, wanted]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique().tolist()
        raise ValueError(f"Duplicate column names: {repeated}. Give each column its own name.")
    return frame


def select(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    missing = [name for name in columns if name not in frame.columns]
    if missing:
        raise ValueError(f"The table lacks these columns: {missing}.")
    return frame if list(frame.columns) == list(columns) else frame[list(columns)]


def sample_rows(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    return frame.sample(min(len(frame), count), random_state=0)


def row_hashes(frame: pd.DataFrame) -> pd.Index:
    """Equal for rows whose cells have the same text, in any dtype and any process."""
    hashes = np.zeros(len(frame), dtype=np.uint64)
    for _, column in frame.items():
        texts = column_texts(column, short=False, limit=LONG_CELL_CHARS)
        hashes = hashes * np.uint64(1_000_003) + text_hashes(texts)
    return pd.Index(hashes)
