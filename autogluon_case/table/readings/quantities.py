"""A quantity is read however it is written: "$1.2M", "12,50", "<5", "20 - 30 min"."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from operator import mul

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import column_texts
from autogluon_case.table.readings import numerals
from autogluon_case.table.readings import vocabulary as words
from autogluon_case.table.readings.base import (
    EXACT,
    Reading,
    Values,
    parse_cells,
    with_texts,
)
from autogluon_case.table.readings.grammar import LONGEST, STRICT, Form, Side, form_of, split

_UNREAD = (math.nan,) * 3
_ADDING = (words.TIME, words.LENGTH, words.MASS, "")
_TRUTHS = {"true": (1.0, 1.0, 0.0), "false": (0.0, 0.0, 0.0)}
_BEYOND = 1e-4  # "<5" lies below 5 by this share of it.

Term = tuple[str, str]  # The words before a number, and those after it.
Ends = tuple[float, float, float]  # The first number, the last, and the code of the bound.


@record("quantities")
@dataclass(frozen=True)
class Quantity(Reading):
    """Its first number is the value in the column's ``unit``, of that ``size``. Times are seconds.

    Where the fit saw any, a range's two ends follow, the code of a bound, and the value under the
    other decimal mark. ``sizes`` pins the words that the fit saw. A column without any word has the
    ``span`` within which a unit may be added.
    """

    dimension: str = ""
    unit: str = ""
    size: float = 1.0
    point: str = "."
    language: str = "en"
    sizes: dict[str, float] = field(default_factory=dict)
    span: tuple[float, float] | None = None
    has_ranges: bool = False
    has_bounds: bool = False
    doubts_point: bool = False

    is_whole_cell = is_amount = True

    @property
    def width(self) -> int:  # type: ignore[override]
        return 1 + 2 * self.has_ranges + self.has_bounds + self.doubts_point

    @property
    def is_time(self) -> bool:
        return self.dimension == words.TIME

    def numbers(self, cells: pd.Series) -> np.ndarray:
        first, last, bound = self._ends(cells, self.point).T
        with np.errstate(invalid="ignore"):
            value = np.where(first == last, first, first / 2 + last / 2)
            step = np.sign(bound) * _BEYOND * (np.abs(value) + (value == 0))
            found = [np.where(np.abs(bound) == STRICT, value + step, value)]
        found += [first, last] * self.has_ranges + [bound] * self.has_bounds
        if self.doubts_point:
            found.append(self._ends(cells, numerals.OTHER[self.point])[:, 0])
        return np.column_stack(found)

    def exact(self, numbers: np.ndarray) -> np.ndarray:
        is_exact = numbers[:, 1] == numbers[:, 2] if self.has_ranges else True
        is_exact &= numbers[:, 1 + 2 * self.has_ranges] == 0 if self.has_bounds else True
        return np.where(is_exact, numbers[:, 0], np.nan)

    def may_be_codes(self, values: Values) -> bool:
        """Ranges may be scores or telephone numbers, and 5.10 beside 5.9 may be a version."""
        n_ranges = self.has_ranges and sum(len(split(text)[1]) > 1 for text in values.sample)
        return n_ranges > len(values.sample) / 2 or numerals.has_versions(values.sample)

    def spell(self, numbers: np.ndarray, short: bool) -> list[str]:
        unit = " s" if self.is_time else f" {self.unit}".rstrip()
        texts = column_texts(pd.Series(numbers).where(np.abs(numbers) < EXACT), short=short)
        return [text and text + unit for text in texts]

    def describe(self) -> str:
        what = "durations" if self.is_time else f"numbers in {self.unit}".removesuffix(" in ")
        comma = " with a decimal comma" * (self.point == "," and not self.is_time)
        return what + comma + ", ranges" * self.has_ranges + ", bounds" * self.has_bounds

    def doubt(self) -> str:
        taken = "thousands" if self.point == "," else "decimals"
        doubt = f"may have its points before decimals or thousands, and is read as {taken} first."
        return doubt * self.doubts_point

    def _ends(self, cells: pd.Series, point: str) -> np.ndarray:
        bare = self.size if self.is_time else 1.0
        if cells.dtype.kind in "iufbm":
            typed = cells.dt.total_seconds() if cells.dtype.kind == "m" else cells
            value = typed.to_numpy(float, na_value=np.nan) * (1 if typed is not cells else bare)
            return np.column_stack([value, value, np.where(np.isnan(value), np.nan, 0)])
        found = parse_cells(self.reader(point), cells, 3, LONGEST)
        if point == ",":  # A number among the texts was written out with a point.
            for row, value in enumerate(cells.tolist()):
                if isinstance(value, float | np.floating) and value == value:
                    found[row] = value * bare, value * bare, 0
        return found

    def reader(self, point: str) -> Callable[[str], Ends]:
        """Return a function that reads one cell's text, with that decimal mark."""
        plan_of, number_of = cache(self._plan), numerals.reader(point)

        def read(text: str) -> Ends:
            gaps, digits = split(text)
            if not (plan := plan_of(gaps)):
                return _TRUTHS.get(text.casefold(), _UNREAD)
            bound, factors, more, unshared, span = plan
            values = [*map(number_of, digits)]
            first = last = sum(map(mul, values, factors))
            if more:
                last = sum(map(mul, values[len(factors) :], more))
                first = values[0] * unshared if unshared and first > last else first
            is_read = first == first and last == last and (not span or span[0] <= first <= span[1])
            return (first, last, bound) if is_read else _UNREAD

        return read

    def _plan(self, gaps: tuple[str, ...]) -> tuple | None:
        """Return the bound, each side's factors, the factor of "900" in "900-1.2k", and a span."""
        if not (form := form_of(gaps)):
            return None
        sides = [self._factors(side) for side in _shared(form)]
        if not all(sides):
            return None
        unshared = self._factors(form.sides[0]) if not form.sides[0].after[-1] else []
        is_counted = words.multiple(form.sides[-1].after[-1], self.language)[0] > 1
        is_added = self.span and any("" not in words.meanings(*t, "en") for t in terms_of(form))
        more = sides[1] if len(sides) > 1 else []
        return form.bound, sides[0], more, sum(unshared) * is_counted, is_added and self.span

    def _factors(self, side: Side) -> list[float]:
        """Return none unless each word is understood. Only falling units add up."""
        sizes = [self._size(side.before, after) for after in side.after]
        adds = self.dimension in _ADDING and all(side.after) and not self.span
        falls = all(one > other for one, other in zip(sizes, sizes[1:], strict=False))
        if not all(sizes) or (len(sizes) > 1 and not (adds and falls)):
            return []
        return [side.sign * size / (1.0 if self.is_time else self.size) for size in sizes]

    def _size(self, before: str, after: str) -> float:
        if not (before or after):
            return self.size
        if size := self.sizes.get(f"{before}\0{after}"):
            return size
        meant = words.meanings(before, after, self.language)
        if self.span and not self.dimension:  # A unit has been added to bare numbers.
            is_unit = words.known(after) or not any(
                words.multiple(after, language)[1] != after for language in words.ALL
            )
            counted = words.multiple(after, "en")
            return bool(meant) * (1.0 if is_unit else counted[0] * (counted[1] != after))
        return meant.get(self.dimension) or self.size * meant.get("", 0)


@record("digit codes")
@dataclass(frozen=True)
class Digits(Quantity):
    """These are codes of one length, whose leading zeros a file's reader may have dropped."""

    length: int = 0

    @classmethod
    def of(cls, values: Values) -> "Digits | None":
        lengths = {len(text) if text.isdigit() else 0 for text in values.telling}
        if len(lengths) == 1 and min(lengths) > 1 and any(text[0] == "0" for text in values.texts):
            return cls(length=min(lengths))
        return None

    def tidy(self, cells: pd.Series) -> pd.Series:
        texts = column_texts(cells, short=False)
        return with_texts(cells, [t.zfill(self.length) if t.isdigit() else t for t in texts])


def _shared(form: Form) -> list[Side]:
    """In "$50-70k", each side takes the words that only the other has."""
    first, last = form.sides[0], form.sides[-1]
    after = last.after[-1:] if first.after == ("",) else first.after
    return [first._replace(after=after), last._replace(before=last.before or first.before)][
        : len(form.sides)
    ]


def terms_of(form: Form) -> list[Term]:
    """Return the words before and after each number of a form."""
    return [(side.before, after) for side in _shared(form) for after in side.after]
