"""A column is judged on all of its cells, in any order, and never on labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.casing import Casing
from autogluon_case.table.cells import TYPED, WHOLE, cell_text, column_texts
from autogluon_case.table.kinds import Kind, Opening, kind_and_opening
from autogluon_case.table.readings import markup
from autogluon_case.table.readings.base import FEW_VALUES, SAMPLE, Reading, Values, span_of
from autogluon_case.table.readings.dates import Dates
from autogluon_case.table.readings.flags import Flag
from autogluon_case.table.readings.lists import CONTAINERS, Tags, Vectors, are_grouped_ids
from autogluon_case.table.readings.measures import Measures
from autogluon_case.table.readings.objects import Objects
from autogluon_case.table.readings.quantities import Digits, Quantity
from autogluon_case.table.readings.quantity_columns import quantity_of
from autogluon_case.table.readings.vocabulary import TIME
from autogluon_case.table.usual import Usual

_FEW_STRAYS = 5
_KINDS_IN_WORDS = {"words": "text", "code": "codes", "digit code": "codes", "flag": "categories"}


@record("column")
@dataclass(frozen=True)
class Column:
    """``typical`` is a usual value, of a column that holds no free text."""

    kind: Kind
    distinct: int = 0
    mean_chars: float = 0.0
    reading: Reading = Reading()
    opening: Opening | None = None
    measures: Measures | None = None
    strips_markup: bool = False
    had_markup: bool = False
    is_typed: bool = False  # It came as numbers, dates or booleans, which AutoGluon reads too.
    typical: Any = None
    keeps_links: bool = False
    casing: Casing | None = None
    usual: Usual | None = None

    @classmethod
    def judge(cls, cells: pd.Series) -> tuple["Column", pd.Series, np.ndarray | None]:
        """Return the column, its cells made tidy, and their numbers if it has parsed them."""
        if cells.dtype.kind in TYPED:
            column = _typed(cells.dropna())
            usual = Usual.of_numbers(column.values(cells))
            return replace(column, usual=usual), column.tidy(cells), None
        if vectors := Vectors.of(cells):
            return cls("vector", int(cells.count()), reading=vectors), vectors.tidy(cells), None
        values, plain = _values(cells), cells
        if strips := not markup.holds_code(values):
            plain = markup.without_markup(cells, keeps_links=False)
            values = values if plain is cells else _values(plain)
        reading = _reading(values, plain)
        # A link around a number, a date or a tag would spoil its reading.
        keeps_links = type(reading) is Reading
        if keeps_links and plain is not cells and any(map(markup.may_have_links, cells)):
            values = _values(plain := markup.without_markup(cells, keeps_links))
        casing = Casing.of(values, plain) if strips and type(reading) in (Reading, Tags) else None
        tidy = reading.tidy(casing(plain) if casing else plain)
        values = values if tidy is plain else _values(tidy)
        column = replace(
            _described(values, len(cells), reading),
            strips_markup=strips,
            had_markup=plain is not cells,
            keeps_links=keeps_links,
            casing=casing,
        )
        return column._with_usual(values, tidy)

    def _with_usual(
        self, values: Values, tidy: pd.Series
    ) -> tuple["Column", pd.Series, np.ndarray | None]:
        if not self.reading.is_whole_cell:
            gaps = 1 - values.counts.sum() / max(1, len(tidy))
            usual = Usual.of_texts(values.rows, gaps, self.minds_capitals)
            return replace(self, usual=usual), tidy, None
        numbers = self.numbers(tidy)
        strays = _values(tidy[np.isnan(numbers[:, 0])])
        usual = Usual.of_numbers(numbers[:, 0], strays.n_telling / values.counts.sum())
        # Strays that do not recur cannot be categories, so the n-grams read the column too.
        is_code = self.kind == "number" and (strays.counts == 1).sum() > _FEW_STRAYS
        return replace(self, usual=usual, kind="code" if is_code else self.kind), tidy, numbers

    def tidy(self, cells: pd.Series) -> pd.Series:
        if cells.dtype.kind not in TYPED:
            cells = markup.without_markup(cells, self.keeps_links) if self.strips_markup else cells
            cells = self.casing(cells) if self.casing else cells
        return self.reading.tidy(cells)

    @property
    def minds_capitals(self) -> bool:
        """A cell in capitals is read otherwise, since the fit left doubt of what it stands for."""
        return self.casing is not None and not self.casing.restores_capitals

    @property
    def is_number(self) -> bool:
        """Tell whether each cell is one number or date, and no code."""
        return self.kind == "number" and self.reading.is_whole_cell

    @property
    def width(self) -> int:
        return self.reading.width + (len(self.measures.keys) if self.measures else 0)

    def numbers(self, cells: pd.Series) -> np.ndarray:
        found = self.reading.numbers(cells)
        return np.hstack([found, self.measures.numbers(cells)]) if self.measures else found

    def values(self, cells: pd.Series) -> np.ndarray:
        """Return each cell's first number. That of a flag is 0 or 1."""
        return (self.reading if self.reading.width else Quantity()).numbers(cells)[:, 0]

    def describe(self) -> str:
        """Say how the column is read, or return "" if it holds nothing to read."""
        if self.kind in ("constant", "identifier"):
            return ""
        kind, reading = _KINDS_IN_WORDS.get(self.kind, "categories"), self.reading.describe()
        both = reading and self.kind in ("words", "code", "digit code")
        what = f"{kind} and {reading}" if both else reading or kind
        return (
            what + " out of markup" * self.had_markup + " with numbers inside" * bool(self.measures)
        )


def _values(cells: pd.Series) -> Values:
    return Values.of(column_texts(cells, short=False, limit=WHOLE))


def _reading(values: Values, cells: pd.Series) -> Reading:
    """Earlier readings are the stricter."""
    if sum(isinstance(cell, CONTAINERS) for cell in cells.tolist()) > values.counts.sum() / 2:
        return Tags.of(values, are_typed=True) or Reading()
    if objects := Objects.among(cells, values):
        return objects
    amount = None if are_grouped_ids(values) else Digits.of(values) or quantity_of(values)
    dates = Dates.of(values) if not amount or amount.has_ranges else None  # 2021-04 is no range.
    found = Flag.of(values, cells) or dates or amount or Tags.of(values, are_typed=False)
    return found or Reading()


def _described(values: Values, n_rows: int, reading: Reading) -> Column:
    n_filled = int(values.counts.sum())
    is_unique = len(values) >= max(FEW_VALUES, 0.98 * n_filled)
    kind, opening = kind_and_opening(sorted(values.sample), is_unique, n_rows)
    kind = _kind_under(reading, kind)
    has_text = kind in ("words", "code", "flag", "number") and type(reading) in (Reading, Tags)
    if kind == "number" and reading.may_be_codes(values):
        kind, has_text = "code", not getattr(reading, "has_ranges", False)
    is_few = type(reading) is Reading and len(values) < min(FEW_VALUES, n_filled / 2)
    is_whole = kind in ("number", "digit code", "flag") or (kind in ("words", "code") and is_few)
    is_repeated = is_whole and values.counts.max() > 1
    return Column(
        kind,
        len(values),
        float(np.mean([len(text) for text in values.rows] or 0)),
        reading,
        Opening.of(opening) if opening and kind == "words" else None,
        Measures.of(values) if has_text else None,
        typical=values.texts[values.counts.argmax()] if is_repeated else None,
    )


def _kind_under(reading: Reading, kind: Kind) -> Kind:
    """Return what the look of the text suggested, overruled by what it has turned out to hold."""
    if kind == "constant":
        return kind
    if isinstance(reading, Tags):
        return "ids" if reading.are_ids and kind != "words" else "words"
    if isinstance(reading, Flag):
        return "flag"
    is_bare = isinstance(reading, Quantity) and not reading.dimension
    return (
        "number"
        if reading.width and not (is_bare and kind in ("identifier", "digit code"))
        else kind
    )


def _typed(filled: pd.Series) -> Column:
    """Only a sample is written out as text: a table may have thousands of such columns."""
    kind = filled.dtype.kind
    ordered = filled.sort_values()
    distinct = ordered.drop_duplicates()
    # AutoGluon reads no durations, and no dates beyond its nanoseconds.
    is_beyond = kind == "M" and any(
        not 1677 < day.year < 2262 for day in (*ordered.head(1), *ordered.tail(1))
    )
    typical = ordered.iloc[len(filled) // 2] if len(filled) else None
    known: dict[str, Any] = {"is_typed": kind != "m" and not is_beyond, "typical": typical}
    reading: Reading = Dates() if kind == "M" else Quantity(TIME)
    if kind not in "Mm":
        reading = Quantity(span=span_of(distinct.to_numpy(float)))
    if len(distinct) < 2:
        return Column("constant", len(distinct), reading=reading, **known)
    if kind in "iufb" and distinct.tolist()[:3] == [0, 1]:
        return Column("flag", 2, reading=Flag(*((False, True) if kind == "b" else (0, 1))), **known)
    is_unique = len(distinct) >= max(FEW_VALUES, 0.98 * len(filled))
    if kind in "Mm" or _are_plain(distinct.to_numpy(float), is_unique):
        return Column("number", len(distinct), reading=reading, **known)
    some = distinct.iloc[np.linspace(0, len(distinct) - 1, min(SAMPLE, len(distinct))).astype(int)]
    found = kind_and_opening(sorted(map(cell_text, some.tolist())), is_unique, len(filled))[0]
    return Column(_kind_under(reading, found), len(distinct), reading=reading, **known)


def _are_plain(distinct: np.ndarray, is_unique: bool) -> bool:
    """Tell whether they cannot be postcodes or ids."""
    is_whole = distinct == np.round(distinct)
    may_be_codes = (is_whole & (distinct >= 10**4) & (distinct < 10**6)).any()
    return not (may_be_codes or (is_unique and is_whole.all()))
