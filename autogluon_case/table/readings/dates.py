"""Dates are read in any common spelling.

dateutil and pandas settle day against month cell by cell, and two-digit years by today's date. Here
the column settles them once.
"""

import datetime
import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.readings.base import FEW_VALUES, Reading, Values, agree, parse_cells
from autogluon_case.table.readings.calendar import LONGEST, Day, split

HOW_TO_SETTLE = "Convert it with pd.to_datetime(column, dayfirst=True), or False."
_VERSION = re.compile(r"(?:0|[1-9]\d?)\.(?:0|[1-9]\d?)\.\d\d?")
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MOST_AGAINST = 0.05
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_DAY = 86_400
# As far as pandas' nanoseconds reach, in seconds.
_FIRST, _LAST = (math.trunc(edge.value / 1e9) for edge in (pd.Timestamp.min, pd.Timestamp.max))


@record("moments")
@dataclass(frozen=True)
class Dates(Reading):
    """Its numbers are the seconds since 1970 in UTC, the month, the day, the weekday and the hour.

    ``order`` is for cells such as 03/04/2021. It is "" where the column had none. A column that
    ``has_ends``, such as 9:30-17:00, also gives the seconds that each lasts.
    """

    order: str = ""
    has_ends: bool = False

    is_whole_cell = True

    @classmethod
    def of(cls, values: Values) -> "Reading | None":
        cells = [*map(split, values.telling)]
        if not agree(sum(bool(days) for days, _, _ in cells), len(cells)):
            return None
        orders = Counter(len(days) for days, _, _ in cells if days and "" not in days)
        if orders and orders[1] < FEW_VALUES:  # Any other cell may settle the order.
            cells = [*map(split, values.texts)]
        distinct = {frozenset(days.items()) for days, _, _ in cells if days}
        order = _order([*map(dict, distinct)])
        return DoubtfulDates() if order is None else cls(order, any(cell[2] for cell in cells))

    @property
    def width(self) -> int:  # type: ignore[override]
        return 5 + self.has_ends

    def may_be_codes(self, values: Values) -> bool:
        texts = values.telling
        return agree(sum(map(bool, map(_VERSION.fullmatch, texts))), len(texts))

    def numbers(self, cells: pd.Series) -> np.ndarray:
        seconds, lasts = self._seconds(cells).T
        seconds = np.where(_are_placeholders(seconds), np.nan, seconds)
        known, moments = ~np.isnan(seconds), _moments(seconds)
        days, months = moments.astype("M8[D]"), moments.astype("M8[M]")
        month, day = months.astype(int) % 12 + 1, (days - months).astype(int) + 1
        parts = [seconds, month, day, (days.astype(int) + 3) % 7, seconds % _DAY // 3600, lasts]
        return np.where(known[:, None], np.column_stack(parts[: self.width]), np.nan)

    def exact(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(numbers[:, 5:].any(axis=1), np.nan, numbers[:, 0])

    def _seconds(self, cells: pd.Series) -> np.ndarray:
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            cells = cells.dt.tz_convert(None)
        if not (isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "M"):
            return self._parsed(cells)
        seconds = (cells.to_numpy("M8[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return np.column_stack([seconds, np.zeros(len(cells))])

    def _parsed(self, cells: pd.Series) -> np.ndarray:
        return parse_cells(lambda text: self._moment(*split(text)), cells, 2, LONGEST)

    @staticmethod
    def typed(seconds: np.ndarray) -> np.ndarray:
        """Convert seconds to pandas' nanoseconds, which hold nothing before 1678."""
        return _moments(seconds.clip(_FIRST, _LAST)).astype("M8[ns]")

    def spell(self, numbers: np.ndarray, short: bool) -> list[str]:
        texts = np.datetime_as_string(_moments(numbers), "s").tolist()
        ending = "T00:00:00" if short else ""
        return [text.removesuffix(ending).replace("NaT", "").replace("T", " ") for text in texts]

    def describe(self) -> str:
        return f"dates, {_ORDERS[self.order]}" if self.order else "dates"

    def advice(self, cell: str) -> str:
        is_open = len(split(cell)[0]) > 1 and not self.order
        return f" Nothing at fit told whether the day comes first. {HOW_TO_SETTLE}" * is_open

    def _moment(self, days: dict[str, Day], seconds: float, lasts: float) -> tuple[float, float]:
        if (day := days.get(self.order)) is None:
            if len(possible := {day for order, day in days.items() if order != "ymd"}) != 1:
                return math.nan, math.nan
            (day,) = possible
        return (datetime.date(*day).toordinal() - _EPOCH) * _DAY + seconds, lasts


@record("doubtful moments")
@dataclass(frozen=True)
class DoubtfulDates(Reading):
    """The day or the month may come first. The numbers are the year, those two, and the time."""

    width = 4
    may_be_codes = Dates.may_be_codes

    def numbers(self, cells: pd.Series) -> np.ndarray:
        return parse_cells(lambda text: self._fields(*split(text)[:2]), cells, 4, LONGEST)

    def describe(self) -> str:
        return "dates in doubt"

    def doubt(self) -> str:
        return (
            "may have the day or the month first, so only its year and its two other numbers are "
            f"read. {HOW_TO_SETTLE}"
        )

    @staticmethod
    def _fields(days: dict[str, Day], seconds: float) -> tuple[float, ...]:
        if "mdy" in days:
            return *days["mdy"], seconds
        if "dmy" in days:
            return days["dmy"][0], days["dmy"][2], days["dmy"][1], seconds
        return (days[""][0], math.nan, math.nan, seconds) if "" in days else (math.nan,) * 4


def _order(cells: list[dict[str, Day]]) -> str | None:
    """Return the order that the distinct days bear out, or None if two are possible."""
    open_cells = [cell for cell in cells if "" not in cell]
    fits = Counter(order for cell in open_cells for order in cell)
    if fits["ymd"] >= max(fits["dmy"], fits["mdy"], 1):
        years, _, days = (
            set(part) for part in zip(*(c["ymd"] for c in open_cells if "ymd" in c), strict=True)
        )
        if fits["ymd"] > max(fits["dmy"], fits["mdy"]) or len(years) < 28 <= len(days):
            return "ymd"
    only = Counter(
        o for c in open_cells for o in ("dmy", "mdy") if {"dmy", "mdy"} & c.keys() == {o}
    )
    for order, other in (("dmy", "mdy"), ("mdy", "dmy")):
        if only[order] and only[other] <= _MOST_AGAINST * only[order]:
            return order
    doubts = sum(len({*cell.values()} - {cell.get("ymd")}) > 1 for cell in open_cells)
    return "" if doubts <= _MOST_AGAINST * len(cells) else None


def _moments(seconds: np.ndarray) -> np.ndarray:
    microseconds = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return np.where(np.isnan(seconds), np.datetime64("NaT", "us"), microseconds.astype("M8[us]"))


def _are_placeholders(seconds: np.ndarray) -> np.ndarray:
    """Mark dates far in the future, or long ago at the turn of a century.

    Other old dates are history.
    """
    if not (found := (seconds > _LAST) | (seconds < _FIRST)).any():
        return found
    near = _moments(seconds[found] + 2 * _DAY)
    year, days = near.astype("M8[Y]"), near.astype("M8[D]")
    is_round = ((year.astype(int) + 1970) % 100 <= 1) & ((days - year).astype(int) < 4)
    found[found] = is_round | (seconds[found] > 0)
    return found
