"""The spec of a table: how each column is read. It is made once, at fit, and saved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import MAX_CELL_CHARS, column_texts
from autogluon_case.table.frames import row_hashes, sample_rows, select
from autogluon_case.table.kinds import FEW_VALUES, Column, Kind, parse_dates

MAX_AUTO_COLUMNS = 24
_CHUNK_ROWS = 2048

Names = Sequence[str] | None


@record("spec")
@dataclass(frozen=True)
class TableSpec:
    columns: dict[str, Column]

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def of_kinds(self, *kinds: Kind, among: Names = None) -> list[str]:
        return [n for n in (self.columns if among is None else among) if self[n].kind in kinds]

    def choose(self, columns: str | Sequence[str]) -> list[str]:
        """Resolve ``"auto"``, ``"all"`` or a list of names.

        ``"auto"`` takes the columns that hold words, from the least to the most varied, so that a
        causal model reads a name after its category. Without any, it takes numbers and flags.
        """
        if not isinstance(columns, str):
            if not (names := list(dict.fromkeys(str(name) for name in columns))):
                raise ValueError("columns is empty: name at least one column.")
            if missing := [name for name in names if name not in self.columns]:
                raise ValueError(f"The table lacks these columns: {missing}.")
            return names
        if columns == "all":
            return list(self.columns)
        if columns != "auto":
            raise ValueError(f"columns must be 'auto', 'all' or a list of names, got {columns!r}.")
        useful = self.of_kinds("words") or self.of_kinds("number", "digit code", "code", "flag")
        ordered = sorted(useful, key=lambda name: (self[name].distinct, name))
        return (ordered or list(self.columns))[-MAX_AUTO_COLUMNS:]

    def named(self, columns: str | Names) -> list[str] | None:
        """The columns that a parameter lists, if it is a list."""
        return None if isinstance(columns, str | None) else self.choose(columns)

    def typical(self) -> dict[str, Any]:
        """A usual value, or None, for each column that varies."""
        return {name: c.typical for name, c in self.columns.items() if c.kind != "constant"}

    def amounts(self, among: Names = None) -> list[str]:
        """The columns of numbers that were typed as text."""
        numbers = self.of_kinds("number", among=among)
        return [name for name in numbers if self[name].quantity and not self[name].is_typed]


@dataclass(frozen=True)
class Table:
    """A frame with its spec. Every encoder gets its cells from here."""

    frame: pd.DataFrame
    spec: TableSpec

    @classmethod
    def judge(cls, frame: pd.DataFrame) -> "Table":
        return cls(frame, TableSpec({name: Column.judge(cells) for name, cells in frame.items()}))

    def __len__(self) -> int:
        return len(self.frame)

    def only(self, names: Sequence[str]) -> "Table":
        return Table(select(self.frame, names), self.spec)

    def take(self, rows: Any) -> "Table":
        return Table(self.frame.iloc[rows], self.spec)

    def sample(self, count: int) -> "Table":
        return Table(sample_rows(self.frame, count), self.spec)

    def chunks(self, size: int = _CHUNK_ROWS) -> Iterator["Table"]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def hashes(self) -> pd.Index:
        return row_hashes(self.frame)

    def most_varied(
        self, count: int, kinds: Sequence[Kind] = ("words",), among: Names = None
    ) -> list[str]:
        """Up to ``count`` columns with more values than a small set of categories has."""
        spec, fewest = self.spec, min(FEW_VALUES, len(self) / 2)
        varied = [n for n in spec.of_kinds(*kinds, among=among) if spec[n].distinct >= fewest]
        return sorted(varied, key=lambda name: (-spec[name].distinct, name))[:count]

    def texts(
        self, name: str, *, short: bool = False, limit: int = MAX_CELL_CHARS, trimmed: bool = False
    ) -> list[str]:
        """``short`` rounds numbers to four digits, and ``trimmed`` leaves out boilerplate."""
        if not (trimmed and (opening := self.spec[name].opening)):
            return column_texts(self.frame[name], short=short, limit=limit)
        texts = column_texts(self.frame[name], short=short, limit=limit + opening.length)
        return [text[:limit] for text in opening.remove(texts)]

    def numbers(self, name: str) -> np.ndarray:
        cells, quantity = self.frame[name], self.spec[name].quantity
        assert quantity is not None
        if cells.dtype.kind in "iuf":
            return cells.to_numpy(float, na_value=np.nan)
        return quantity.parse(self.texts(name))

    def dates(self, name: str) -> pd.Series:
        return parse_dates(self.frame[name])
