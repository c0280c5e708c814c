"""A table's own categories, numbers and dates become blocks."""

from dataclasses import dataclass

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.storage.state import record
from autogluon_case.table.cells import WHOLE, text_hashes
from autogluon_case.table.spec import Table


@record("table encoder")
@dataclass(frozen=True)
class TableEncoder:
    """``levels`` has the hashes of each column's repeated values. Any other value becomes 0.

    In a column of numbers, those are its stray words, bounds and ranges, such as "free".
    """

    levels: dict[str, np.ndarray]
    numbered: list[str]
    level_chars: int = WHOLE

    @classmethod
    def fit(cls, table: Table) -> "TableEncoder":
        levels, columns = {}, sorted(table.spec.columns.items())
        for name, column in columns:
            if column.kind in ("code", "digit code") or not (
                column.reading.is_whole_cell or column.kind == "vector"
            ):
                levels[name] = _repeated(_hashes(table, name, WHOLE))
            elif column.is_number and not column.is_typed:
                gaps = table.only([name]).take(np.isnan(table.exact(name)))
                if len(words := _repeated(_hashes(gaps, name, WHOLE))) > 1:
                    levels[name] = words
        return cls(levels, [name for name, column in columns if column.width])

    def encode(self, table: Table) -> Blocks:
        known = self.levels.items()
        hashes = [(_hashes(table, name, self.level_chars), levels) for name, levels in known]
        categories = [found * np.isin(found, levels) for found, levels in hashes]
        found = {"categories": categories, "numbers": [*map(table.numbers, self.numbered)]}
        return Blocks({role: np.column_stack(parts) for role, parts in found.items() if parts})


def _hashes(table: Table, name: str, chars: int) -> np.ndarray:
    return text_hashes(table.texts(name, limit=chars))


def _repeated(hashes: np.ndarray) -> np.ndarray:
    """A level seen once is the n-grams' to read."""
    distinct, counts = np.unique(hashes, return_counts=True)
    return distinct[counts > 1]
