"""These functions check, convert and hash the frames that users pass."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autogluon_case.table.cells import WHOLE, cell_text, column_texts, text_hashes


def to_pandas(X: Any) -> Any:
    """Convert Arrow's and Polars' tables and columns. Anything else stays as it is."""
    return X.to_pandas() if hasattr(type(X), "to_pandas") else X


def as_frame(X: Any, only: Collection[str] | None = None) -> pd.DataFrame:
    """Return a view of ``X`` with unique string column names, less those outside ``only``."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported: pass a DataFrame of raw cells.")
    X = to_pandas(X)
    if not isinstance(X, pd.DataFrame):
        X = _spelt_frame(X)
    frame = X.copy(deep=False)
    frame.columns = pd.Index([str(name) for name in X.columns], dtype=object)
    if only is not None and not (wanted := frame.columns.isin(list(only))).all():
        frame = frame.loc[:, wanted]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique().tolist()
        raise ValueError(f"Duplicate column names: {repeated}. Give each column its own name.")
    return frame


def are_records(X: Any) -> bool:
    """Tell whether ``X`` is a list of mappings, one for each row."""
    return isinstance(X, list | tuple) and bool(X) and all(isinstance(row, Mapping) for row in X)


def _spelt_frame(X: Any) -> pd.DataFrame:
    """Make a frame of rows as dicts or as lists, or the texts of one column."""
    if are_records(X):
        return pd.DataFrame([dict(row) for row in X])
    if isinstance(X, str | bytes | Iterator):
        raise ValueError(f"Expected a table or a list of texts, got a {type(X).__name__}.")
    cells = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if cells.ndim == 2:
        return pd.DataFrame(cells, columns=getattr(X, "columns", None))
    if cells.ndim != 1 or not _are_texts(cells):
        raise ValueError(
            f"Expected a table or a list of texts, got {cells.ndim} dimension(s) of other values. "
            "Reshape your data, or pass a DataFrame."
        )
    name = X.name if isinstance(X, pd.Series) and isinstance(X.name, str) else "text"
    return pd.DataFrame({name: X if isinstance(X, pd.Series) else cells.astype(object)})


def _are_texts(cells: np.ndarray) -> bool:
    """Numbers in one dimension may be one row as well as one column."""
    return pd.isna(cells).all() or any(isinstance(c, str | bytes | list) for c in cells.tolist())


def select(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return these columns in this order, or raise an error that names the missing ones."""
    missing = [name for name in columns if name not in frame.columns]
    if missing:
        raise ValueError(f"The table lacks these columns: {missing}.")
    return frame if list(frame.columns) == list(columns) else frame[list(columns)]


def sample_rows(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return at most ``count`` rows, the same ones each time."""
    return frame.sample(min(len(frame), count), random_state=0)


def row_hashes(frame: pd.DataFrame) -> pd.Index:
    """Hash each row by the text of its cells, alike in any dtype and any process."""
    return joined_hashes((cell_hashes(column) for _, column in frame.items()), len(frame))


def joined_hashes(columns: Iterable[np.ndarray], n_rows: int) -> pd.Index:
    """Combine the columns' hashes into one for each row."""
    hashes = np.zeros(n_rows, dtype=np.uint64)
    for column in columns:
        hashes = hashes * np.uint64(1_000_003) + column
    return pd.Index(hashes)


def cell_hashes(column: pd.Series) -> np.ndarray:
    """Hash whole cells, however long. A list's text is cut, so it would not do."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = pd.Series([*map(_list_as_text, column)], dtype=object, name=column.name)
    return text_hashes(column_texts(column, short=False, limit=WHOLE))


def _list_as_text(cell: Any) -> Any:
    if not isinstance(cell, list | tuple | np.ndarray):
        return cell
    if len(cell) and isinstance(cell[0], float | np.floating):
        return hashlib.blake2b(pd.to_numeric(cell, errors="coerce").astype("f4")).hexdigest()
    return ", ".join(cell_text(item, limit=WHOLE) for item in cell)
