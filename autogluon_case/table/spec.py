"""A table's spec says how each column is read. It is made once, at fit, and saved."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import MAX_CELL_CHARS, TYPED, column_texts
from autogluon_case.table.column import Column
from autogluon_case.table.frames import cell_hashes, joined_hashes, sample_rows, select
from autogluon_case.table.kinds import Kind
from autogluon_case.table.readings.base import EXACT, FEW_VALUES, Reading, is_placeholder
from autogluon_case.table.usual import CHARS

logger = logging.getLogger("autogluon.case")

MAX_AUTO_COLUMNS = 24
_CHUNK_ROWS = 2048
_CHECKED_ROWS = 200
_TEXT, _UNREAD = Column("words"), Column("identifier")

Names = Sequence[str] | None


@record("spec")
@dataclass(frozen=True)
class TableSpec:
    columns: dict[str, Column]

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def read(self, frame: pd.DataFrame) -> "Table":
        """Tidy new rows, once: a second pass would unescape markup again."""
        tidy = {name: self[name].tidy(cells) for name, cells in frame.items() if name in self}
        table = Table(_with(frame, tidy), self)
        for name in tidy.keys() - self._warned:
            if warning := table.change_in(name):
                self._warned.add(name)
                logger.warning(warning)
        return table

    @cached_property
    def _warned(self) -> set[str]:
        return set()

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
        """Return the columns that a parameter lists, if it is a list."""
        return None if isinstance(columns, str | None) else self.choose(columns)

    def doubts(self) -> list[str]:
        doubts = {name: self[name].reading.doubt() for name in self.read_as(Reading)}
        return [f"Column {name!r} {doubt}" for name, doubt in doubts.items() if doubt]

    def free_texts(self, among: Sequence[str]) -> list[str]:
        """Return all but the categories, whose cells mean something only as a whole."""
        return [name for name in among if self[name].typical is None]

    def typical(self) -> dict[str, Any]:
        """Return a usual value, or None, for each column that varies."""
        return {name: c.typical for name, c in self.columns.items() if c.kind != "constant"}

    def amounts(self, among: Names = None) -> list[str]:
        """Return the columns that hold numbers without being typed so."""
        kinds: list[Kind] = ["number", "digit code", "code", "flag", "words", "ids", "vector"]
        names = sorted(self.of_kinds(*kinds, among=among))
        return [name for name in names if self[name].width and not self[name].is_typed]


@dataclass(frozen=True)
class Table:
    """A table is a tidy frame with its spec. Every encoder gets its cells from here."""

    frame: pd.DataFrame
    spec: TableSpec
    _parsed: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    _hashed: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def judge(
        cls, frame: pd.DataFrame, has_time: Callable[[float], bool] = lambda done: True
    ) -> "Table":
        """``has_time`` is told what share is done. Where it says no, a column is left unread."""
        untyped = [name for name in frame if frame[name].dtype.kind not in TYPED]
        done = {name: number / len(untyped) for number, name in enumerate(untyped)}
        judged = {}
        for name, cells in frame.items():
            is_late = name in done and not has_time(done[name])
            judged[name] = (_UNREAD, cells, None) if is_late else Column.judge(cells)
        spec = TableSpec({name: column for name, (column, _, _) in judged.items()})
        parsed = {name: found for name, (_, _, found) in judged.items() if found is not None}
        return cls(
            _with(frame, {name: cells for name, (_, cells, _) in judged.items()}), spec, parsed
        )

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

    def rows_by_content(self, count: int) -> np.ndarray:
        """Return at most ``count`` rows, which are the same ones in whatever order they came."""
        order = np.argsort(self.hashes(), kind="stable")
        return order[np.linspace(0, len(self) - 1, min(len(self), count)).astype(int)]

    def chunks(self, size: int = _CHUNK_ROWS) -> Iterator["Table"]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def hashes(self) -> pd.Index:
        """Hash each row.

        Rows that read alike are equal, whatever their dtypes and the columns' order.
        """
        self._hashed.update({n: self._cell_hashes(n) for n in self.frame if n not in self._hashed})
        return joined_hashes((self._hashed[name] for name in sorted(self.frame)), len(self))

    def _cell_hashes(self, name: str) -> np.ndarray:
        cells = self.frame[name]
        if not self.spec[name].is_number:
            return cell_hashes(cells)
        numbers = self.exact(name)
        with np.errstate(over="ignore", invalid="ignore"):
            alike = np.where(numbers % 1 == 0, numbers, numbers.astype(np.float32))
        hashes, gaps = pd.util.hash_array(alike + 0.0), ~(np.abs(numbers) < EXACT)
        hashes[gaps] = cell_hashes(cells[gaps])
        return hashes

    def most_varied(
        self, count: int, kinds: Sequence[Kind] = ("words",), among: Names = None
    ) -> list[str]:
        """Return up to ``count`` columns with more values than a small set of categories has."""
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
        """Return a column of numbers or dates in one spelling. Its other cells stay as they are."""
        numbers = self.exact(name)
        texts = self.spec[name].reading.spell(numbers, short)
        gaps = np.flatnonzero(~(np.abs(numbers) < EXACT))
        others = column_texts(self.frame[name].iloc[gaps], short=short, limit=limit)
        for row, text in zip(gaps, others, strict=True):
            texts[row] = text
        return texts

    def numbers(self, name: str) -> np.ndarray:
        """Return as many numbers for each row as the column's ``width``."""
        if name not in self._parsed:
            self._parsed[name] = self.spec[name].numbers(self.frame[name])
        return self._parsed[name]

    def exact(self, name: str) -> np.ndarray:
        """Return the number of each cell that is no more than one number or date, and else NaN."""
        return self.spec[name].reading.exact(self.numbers(name))

    def novelty(self, name: str) -> np.ndarray:
        """Return, from 0 to 1, how unlike the column's training cells each cell is."""
        column = self.spec[name]
        if (usual := column.usual) is None or column.kind == "identifier":
            return np.zeros(len(self))
        if usual.words is None:
            return usual.novelty(column.values(self.frame[name]))
        return usual.novelty(usual.new_words(self.texts(name, limit=CHARS)))

    def change_in(self, name: str) -> str:
        """Return a warning if many of a column's cells cannot be read as they were at fit."""
        column, cells = self.spec[name], self.frame[name]
        is_typed = column.is_typed and cells.dtype.kind in TYPED
        if (usual := column.usual) is None or is_typed or column.kind in ("identifier", "constant"):
            return ""
        some = cells.iloc[:: 1 + len(cells) // _CHECKED_ROWS]
        texts = [text.strip() for text in column_texts(some, short=False, limit=CHARS)]
        filled = [n for n, text in enumerate(texts) if text and not is_placeholder(text)]
        if usual.words is None:
            are_unread = np.isnan(column.values(some))
        else:
            are_unread = usual.are_unread(texts, column.minds_capitals)
        unread = [texts[n] for n in filled if are_unread[n]]
        if not usual.is_exceeded(len(unread), len(filled)):
            return ""
        return (
            f"Column {name!r} has changed since the fit: {len(unread) / len(filled):.0%} of its "
            f"cells cannot be read as they were then, such as {unread[0][:60]!r}."
        ) + column.reading.advice(unread[0])


def _with(frame: pd.DataFrame, tidy: dict[str, pd.Series]) -> pd.DataFrame:
    changed = {name: cells for name, cells in tidy.items() if cells is not frame[name]}
    frame = frame.copy(deep=False) if changed else frame
    for name, cells in changed.items():
        frame[name] = cells
    return frame
