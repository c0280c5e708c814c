"""Columns that ride in the frame for our own models.

They are left out of the feature metadata. AutoGluon gives a model only the features listed there,
so no other model sees them, whatever raw types it accepts.
"""

import json
from collections.abc import Sequence

import pandas as pd

from autogluon_case.encoders import packing
from autogluon_case.encoders.base import Blocks
from autogluon_case.estimators import migrations
from autogluon_case.text.cells import MAX_CELL_CHARS, column_texts

VECTORS = "__case_vectors__"
TEXTS = "__case_texts__"
CELLS = "__case_cells__"
ALL = (VECTORS, TEXTS, CELLS)


def unpack_vectors(column: pd.Series) -> Blocks:
    return packing.unpack([migrations.packed_row(row) for row in column])


def pack_texts(
    frame: pd.DataFrame, columns: Sequence[str], *, short: bool, limit: int = MAX_CELL_CHARS
) -> list[str]:
    texts = (column_texts(frame[name], short=short, limit=limit) for name in columns)
    rows = zip(*texts, strict=True) if columns else [()] * len(frame)
    return [json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in rows]


def unpack_texts(column: pd.Series) -> pd.DataFrame:
    return pd.DataFrame([json.loads(row) for row in column])
