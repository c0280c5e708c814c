"""Columns that ride in the frame for our own models.

They are left out of the feature metadata. AutoGluon gives a model only the features listed there,
so no other model sees them, whatever raw types it accepts.
"""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd

from autogluon_case.text.cells import column_texts

VECTORS = "__case_vectors__"
TEXTS = "__case_texts__"
CELLS = "__case_cells__"
ALL = (VECTORS, TEXTS, CELLS)

_STEPS_PER_DEVIATION = 24  # One byte spans about five standard deviations either way.


def pack_vectors(scaled: np.ndarray, n_blocks: int) -> list[bytes]:
    steps = np.clip(np.rint(scaled * _STEPS_PER_DEVIATION), -127, 127).astype(np.int8)
    return [bytes([n_blocks]) + row.tobytes() for row in steps]


def unpack_vectors(column: pd.Series) -> list[np.ndarray]:
    """The standardised vectors, as one matrix per pooled block."""
    steps = np.frombuffer(b"".join(column), dtype=np.int8).reshape(len(column), -1)
    blocks = np.split(steps[:, 1:], column.iloc[0][0], axis=1)
    return [block.astype(np.float32) / _STEPS_PER_DEVIATION for block in blocks]


def pack_texts(frame: pd.DataFrame, columns: Sequence[str], *, short: bool) -> list[str]:
    rows = zip(*(column_texts(frame[name], short=short) for name in columns), strict=True)
    return [json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in rows]


def unpack_texts(column: pd.Series) -> pd.DataFrame:
    return pd.DataFrame([json.loads(row) for row in column])
