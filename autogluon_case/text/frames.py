"""Checks on the frames that users pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def as_frame(X: Any) -> pd.DataFrame:
    """``X`` as a frame with unique string column names. The caller's frame is left as it is."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported: pass a DataFrame of raw cells.")
    if not isinstance(X, pd.DataFrame):
        cells = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if cells.ndim != 2:
            raise ValueError(
                f"Expected a table of rows and columns, got {cells.ndim} dimension(s). "
                "Reshape your data, or pass a DataFrame."
            )
        X = pd.DataFrame(cells, columns=getattr(X, "columns", None))
    names = pd.Index([str(name) for name in X.columns], dtype=object)
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique().tolist()
        raise ValueError(f"Duplicate column names: {repeated}. Give each column its own name.")
    frame = X.copy(deep=False)
    frame.columns = names
    return frame


def select(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    missing = [name for name in columns if name not in frame.columns]
    if missing:
        raise ValueError(f"The table lacks these columns: {missing}.")
    return frame[list(columns)]
