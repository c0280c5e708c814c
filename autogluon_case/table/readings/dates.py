"""Dates, in any common spelling.

dateutil and pandas settle day against month cell by cell, and two-digit years by today's date. Here
the column settles them once.
"""

import datetime
import logging
import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.readings.base import Reading, Values, agree, parse_cells

logger = logging.getLogger("autogluon.case")

HOW_TO_SETTLE = "Convert it with pd.to_datetime(column, dayfirst=True), or False."
_LONGEST = 64
_LOCALES = "en es fr de it pt nl sv da nb pl cs ru uk tr id"
_TIME = re.compile(
    r"(?:(?<=\d)T|(?<![\d:+]))(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:\s*([ap])\.?m\b\.?)?"
    r"(?:\s*(?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?(?!\w))?",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,4})(?:\2 ?(\d{1,4}))?\.?")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_FILLERS = frozenset(
    "st nd rd th er of the at on de del à um г года 年 月 日 년 월 일 "  # noqa: SIM905
    "est edt cst cdt mst mdt pst pdt cet cest bst ist jst".split()
)
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MOST_AGAINST = 0.05
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_DAY = 86_400
# As far as pandas' nanoseconds reach, in seconds.
_FIRST, _LAST = (math.trunc(edge.value / 1e9) for edge in (pd.Timestamp.min, pd.Timestamp.max))

Day = tuple[int, int, int]  # The year, the month and the day.


@record("dates")
@dataclass(frozen=True)
class Dates(Reading):
    """Its numbers are the seconds since 1970 in UTC, the month, the day, the weekday and the hour.

    ``order`` is for cells such as 03/04/2021. It is "" where the column had none.
    """

    order: str = ""

    width, is_whole_cell = 5, True

    @classmethod
    def of(cls, values: Values) -> "Reading | None":
        texts = values.telling
        if not agree(sum(bool(_split(text)[0]) for text in texts), len(texts)):
            return None
        days = {*(frozenset(_split(text)[0].items()) for text in values.texts)} - {frozenset()}
        order = _order([dict(day) for day in days])
        return DoubtfulDates() if order is None else cls(order)

    def numbers(self, cells: pd.Series) -> np.ndarray:
        seconds = self._seconds(cells)
        known, moments = ~np.isnan(seconds), _moments(seconds)
        days, months = moments.astype("M8[D]"), moments.astype("M8[M]")
        month, day = months.astype(int) % 12 + 1, (days - months).astype(int) + 1
        parts = [seconds, month, day, (days.astype(int) + 3) % 7, seconds % _DAY // 3600]
        return np.where(known[:, None], np.column_stack(parts), np.nan)

    def _seconds(self, cells: pd.Series) -> np.ndarray:
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            cells = cells.dt.tz_convert(None)
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "M":
            seconds = (cells.to_numpy("M8[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        else:
            doubts: list[str] = []
            seconds = parse_cells(lambda text: self._moment(text, doubts), cells, 1, _LONGEST)[:, 0]
            if doubts:
                logger.warning(
                    f"Column {cells.name!r} holds dates such as {doubts[0]!r}, and nothing at fit "
                    f"told whether the day comes first, so they are read as gaps. {HOW_TO_SETTLE}"
                )
        return np.where(_are_placeholders(seconds), np.nan, seconds)

    @staticmethod
    def typed(seconds: np.ndarray) -> np.ndarray:
        """In pandas' nanoseconds, which hold nothing before 1678."""
        return _moments(seconds.clip(_FIRST, _LAST)).astype("M8[ns]")

    def spell(self, numbers: np.ndarray, short: bool) -> list[str]:
        texts = np.datetime_as_string(_moments(numbers), "s").tolist()
        ending = "T00:00:00" if short else ""
        return [text.removesuffix(ending).replace("NaT", "").replace("T", " ") for text in texts]

    def describe(self) -> str:
        return f"dates, {_ORDERS[self.order]}" if self.order else "dates"

    def _moment(self, text: str, doubts: list[str]) -> float:
        days, seconds = _split(text)
        if (day := days.get(self.order)) is None:
            if len(possible := {day for order, day in days.items() if order != "ymd"}) != 1:
                doubts += [text] * bool(possible)
                return math.nan
            (day,) = possible
        return (datetime.date(*day).toordinal() - _EPOCH) * _DAY + seconds


@record("doubtful dates")
@dataclass(frozen=True)
class DoubtfulDates(Reading):
    """The day or the month may come first. The numbers are the year and those two, as written."""

    width = 3

    def numbers(self, cells: pd.Series) -> np.ndarray:
        return parse_cells(self._fields, cells, self.width, _LONGEST)

    def describe(self) -> str:
        return "dates in doubt"

    @staticmethod
    def _fields(text: str) -> tuple[float, float, float]:
        days = _split(text)[0]
        if "mdy" in days:
            return days["mdy"]
        if "dmy" in days:
            return days["dmy"][0], days["dmy"][2], days["dmy"][1]
        return days[""][0] if "" in days else math.nan, math.nan, math.nan


def _order(cells: list[dict[str, Day]]) -> str | None:
    """The order that the distinct days bear out, or None if two are possible."""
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


def _split(text: str) -> tuple[dict[str, Day], float]:
    """The day under each order that can give one, or under "" if it is plain; and the time."""
    if len(text) >= _LONGEST:
        return {}, 0.0
    if ":" not in text or not (time := _TIME.search(text)):
        return _days(text), 0.0
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = time.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    zone = int(sign + zone_hours) * 60 + int(sign + (zone_minutes or "0")) if sign else 0
    since_midnight = (hour * 60 + int(minutes) - zone) * 60 + float(seconds or 0)
    return _days(f"{text[: time.start()]} {text[time.end() :]}".strip(" ,")), since_midnight


@lru_cache(maxsize=1 << 16)
def _days(text: str) -> dict[str, Day]:
    if written := _NUMERIC.fullmatch(text):
        return _from_digits([field for field in written.group(1, 3, 4) if field], written[2])
    tokens = [token for token in _TOKEN.findall(text.casefold()) if token not in _FILLERS]
    fields, words = ([t for t in tokens if t.isdecimal() == kind] for kind in (True, False))
    if not 0 < len(fields) <= 3 or len(words) > 2:
        return {}
    months = [_month(word) for word in words]
    if len(months) == 2 and None not in months:  # "mar" is a Tuesday too.
        months = [months[1] or months[0]]
    if not months or months == [0]:  # After a weekday, or with 年 and 月 between them.
        is_marked = words or "年" in text or "년" in text
        return _from_digits(fields, "-") if is_marked else {}
    if len(months) > 1 or months[0] is None or len(fields) > 2:
        return {}
    if len(fields) == 1:
        # "Apr-21" is how spreadsheets write a month, and "Apr 21" is a day of no year.
        is_year = len(fields[0]) == 4 or text[-3:-2] in ("-", "'") and text[-1].isdigit()
        return _valid({"": (fields[0], months[0], 1)}) if is_year else {}
    year, day = fields if len(fields[0]) == 4 else fields[::-1]
    return _valid({"": (year, months[0], day)})


def _from_digits(fields: list[str], mark: str) -> dict[str, Day]:
    if len(fields) == 2:  # "2021.04" is a number, and "2020-21" a season.
        month, year = sorted(fields, key=len)
        return _valid({"": (year, month, 1)}) if len(year) == 4 and mark != "." else {}
    if len(fields) != 3:
        return {}
    one, two, three = fields
    if len(one) == 4:
        return _valid({"": (one, two, three)})
    return _valid({"dmy": (three, two, one), "mdy": (three, one, two), "ymd": (one, two, three)})


def _valid(readings: dict[str, tuple[str, str | int, str | int]]) -> dict[str, Day]:
    found = {}
    for order, (year, month, day) in readings.items():
        if len(year) in (2, 4) and len(str(day)) <= 2:
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # As in POSIX.
            try:
                found[order] = datetime.date(century + int(year), int(month), int(day)).timetuple()[
                    :3
                ]
            except (OverflowError, ValueError):
                continue
    return found


def _month(word: str) -> int | None:
    """0 for a weekday. Other languages are loaded only when a word is not English."""
    return next((names[word] for names in map(_names, _LOCALES.split()) if word in names), None)


@cache
def _names(language: str) -> dict[str, int]:
    from babel import Locale

    locale, names = Locale(language), {"sept": 9, "tues": 0, "thur": 0, "thurs": 0}
    for kind, is_month in ((locale.days, False), (locale.months, True)):
        for styles in (kind["format"], kind["stand-alone"]):
            for number, name in (*styles["wide"].items(), *styles["abbreviated"].items()):
                names[name.casefold().rstrip(".")] = number * is_month
    return names


def _moments(seconds: np.ndarray) -> np.ndarray:
    microseconds = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return np.where(np.isnan(seconds), np.datetime64("NaT", "us"), microseconds.astype("M8[us]"))


def _are_placeholders(seconds: np.ndarray) -> np.ndarray:
    """Far in the future, or long ago at the turn of a century. Other old dates are history."""
    if not (found := (seconds > _LAST) | (seconds < _FIRST)).any():
        return found
    near = _moments(seconds[found] + 2 * _DAY)
    year, days = near.astype("M8[Y]"), near.astype("M8[D]")
    is_round = ((year.astype(int) + 1970) % 100 <= 1) & ((days - year).astype(int) < 4)
    found[found] = is_round | (seconds[found] > 0)
    return found
