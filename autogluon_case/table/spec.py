"""The spec of a table: how each column is read. It is made once, at fit, and saved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import MAX_CELL_CHARS, column_texts
from autogluon_case.table.column import Column
from autogluon_case.table.frames import cell_hashes, joined_hashes, sample_rows, select
from autogluon_case.table.kinds import Kind
from autogluon_case.table.readings.base import EXACT, FEW_VALUES, Reading
from autogluon_case.table.readings.dates import HOW_TO_SETTLE, DoubtfulDates

MAX_AUTO_COLUMNS = 24
_CHUNK_ROWS = 2048
_TEXT = Column("words")

Names = Sequence[str] | None


@record("spec")
@dataclass(frozen=True)
class TableSpec:
    columns: dict[str, Column]

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def read(self, frame: pd.DataFrame) -> "Table":
        """The one way in for new rows. Markup would be unescaped again by a second pass."""
        return Table(
            _with(frame, {n: self[n].tidy(c) for n, c in frame.items() if n in self}), self
        )

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def read_as(self, *readings: type[Reading], among: Names = None) -> list[str]:
        names = sorted(self.columns if among is None else among)
        return [n for n in names if isinstance(self[n].reading, readings) and self[n].distinct > 1]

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
        others: list[Kind] = ["number", "digit code", "code", "flag", "ids"]
        useful = self.of_kinds("words") or self.of_kinds(*others)
        ordered = sorted(useful, key=lambda name: (self[name].distinct, name))
        return (ordered or list(self.columns))[-MAX_AUTO_COLUMNS:]

    def named(self, columns: str | Names) -> list[str] | None:
        """The columns that a parameter lists, if it is a list."""
        return None if isinstance(columns, str | None) else self.choose(columns)

    def doubts(self) -> list[str]:
        return [
            f"Column {name!r} may have the day or the month first, so only its year and its two "
            f"other numbers are read. {HOW_TO_SETTLE}"
            for name in self.read_as(DoubtfulDates)
        ]

    def free_texts(self, among: Sequence[str]) -> list[str]:
        """All but the categories, whose cells mean something only as a whole."""
        return [name for name in among if self[name].typical is None]

    def typical(self) -> dict[str, Any]:
        """A usual value, or None, for each column that varies."""
        return {name: c.typical for name, c in self.columns.items() if c.kind != "constant"}

    def amounts(self, among: Names = None) -> list[str]:
        """The columns that hold numbers without being typed so."""
        kinds: list[Kind] = ["number", "code", "flag", "words", "ids", "vector"]
        names = sorted(self.of_kinds(*kinds, among=among))
        return [name for name in names if self[name].width and not self[name].is_typed]


@dataclass(frozen=True)
class Table:
    """A tidy frame with its spec. Every encoder gets its cells from here."""

    frame: pd.DataFrame
    spec: TableSpec
    _parsed: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    _hashed: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def judge(cls, frame: pd.DataFrame) -> "Table":
        judged = {name: Column.judge(cells) for name, cells in frame.items()}
        spec = TableSpec({name: column for name, (column, _) in judged.items()})
        return cls(_with(frame, {name: cells for name, (_, cells) in judged.items()}), spec)

    def __len__(self) -> int:
        return len(self.frame)

    def only(self, names: Sequence[str]) -> "Table":
        return Table(select(self.frame, names), self.spec, self._parsed, self._hashed)

    def take(self, rows: Any) -> "Table":
        parsed, hashed = (
            {name: values[rows] for name, values in known.items() if name in self.frame}
            for known in (self._parsed, self._hashed)
        )
        return Table(self.frame.iloc[rows], self.spec, parsed, hashed)

    def sample(self, count: int) -> "Table":
        return Table(sample_rows(self.frame, count), self.spec)

    def chunks(self, size: int = _CHUNK_ROWS) -> Iterator["Table"]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def hashes(self) -> pd.Index:
        """Equal for rows that read alike, whatever their dtypes and the columns' order."""
        self._hashed.update({n: self._cell_hashes(n) for n in self.frame if n not in self._hashed})
        return joined_hashes((self._hashed[name] for name in sorted(self.frame)), len(self))

    def _cell_hashes(self, name: str) -> np.ndarray:
        cells = self.frame[name]
        if not self.spec[name].is_number:
            return cell_hashes(cells)
        numbers = self.numbers(name)[:, 0]
        with np.errstate(over="ignore", invalid="ignore"):
            alike = np.where(numbers % 1 == 0, numbers, numbers.astype(np.float32))
        hashes, gaps = pd.util.hash_array(alike + 0.0), ~(np.abs(numbers) < EXACT)
        hashes[gaps] = cell_hashes(cells[gaps])
        return hashes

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
        """``short`` spells numbers and dates one way, and ``trimmed`` leaves out boilerplate."""
        cells, column = self.frame[name], self.spec.columns.get(name, _TEXT)
        if trimmed and (opening := column.opening):
            texts = column_texts(cells, short=short, limit=limit + opening.length)
            return [text[:limit] for text in opening.remove(texts)]
        is_respelt = (
            cells.dtype.kind not in "iufM" if column.is_typed else short and column.is_number
        )
        if is_respelt and column.reading.is_whole_cell:
            return self.spelt(name, short, limit)
        return column_texts(cells, short=short, limit=limit)

    def spelt(self, name: str, short: bool = False, limit: int = MAX_CELL_CHARS) -> list[str]:
        """A column of numbers or dates in one spelling. Its other cells stay as they are."""
        numbers = self.numbers(name)[:, 0]
        texts = self.spec[name].reading.spell(numbers, short)
        gaps = np.flatnonzero(~(np.abs(numbers) < EXACT))
        others = column_texts(self.frame[name].iloc[gaps], short=short, limit=limit)
        for row, text in zip(gaps, others, strict=True):
            texts[row] = text
        return texts

    def numbers(self, name: str) -> np.ndarray:
        """As many for each row as the column's ``width``."""
        if name not in self._parsed:
            self._parsed[name] = self.spec[name].numbers(self.frame[name])
        return self._parsed[name]


def _with(frame: pd.DataFrame, tidy: dict[str, pd.Series]) -> pd.DataFrame:
    changed = {name: cells for name, cells in tidy.items() if cells is not frame[name]}
    frame = frame.copy(deep=False) if changed else frame
    for name, cells in changed.items():
        frame[name] = cells.array
    return frame
