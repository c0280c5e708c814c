"""A table's own categories, numbers and dates, as blocks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.storage.state import record
from autogluon_case.table.cells import text_hashes
from autogluon_case.table.spec import Table

_LEVEL_CHARS = 256
_DATE_PARTS = ("month", "day", "dayofweek", "hour")


@record("table encoder")
@dataclass(frozen=True)
class TableEncoder:
    """``levels`` has the hashes of each column's repeated values. Any other value becomes 0."""

    levels: dict[str, np.ndarray]

    @classmethod
    def fit(cls, table: Table) -> "TableEncoder":
        levels = {}
        for name, column in table.spec.columns.items():
            if column.kind == "digit code" or not (column.quantity or column.is_date):
                hashes, counts = np.unique(_hashes(table, name), return_counts=True)
                levels[name] = hashes[counts > 1]  # A level seen once is the n-grams' to read.
        return cls(levels)

    def encode(self, table: Table) -> Blocks:
        hashes = [(_hashes(table, name), known) for name, known in self.levels.items()]
        categories = [found * np.isin(found, known) for found, known in hashes]
        columns = table.spec.columns.items()
        numbers = [table.numbers(name) for name, column in columns if column.quantity]
        for dates in (table.dates(name) for name, column in columns if column.is_date):
            numbers.append((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy())
            numbers += [getattr(dates.dt, part).to_numpy(float) for part in _DATE_PARTS]
        found = {"categories": categories, "numbers": numbers}
        return Blocks({role: np.column_stack(parts) for role, parts in found.items() if parts})


def _hashes(table: Table, name: str) -> np.ndarray:
    return text_hashes(table.texts(name, limit=_LEVEL_CHARS))
