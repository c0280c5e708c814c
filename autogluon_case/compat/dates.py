"""Formats 6 to 8 read dates in this way."""

import logging
import math
import re
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.readings.base import Reading, parse_cells
from autogluon_case.table.readings.calendar import Day, from_digits, valid
from autogluon_case.table.readings.dates import HOW_TO_SETTLE, Dates

logger = logging.getLogger("autogluon.case")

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


@record("dates")
@dataclass(frozen=True)
class OldDates(Dates):
    def _parsed(self, cells: pd.Series) -> np.ndarray:
        doubts: list[str] = []

        def read(text: str) -> tuple[float, float]:
            days, seconds = _split(text)
            found = self._moment(days, seconds, 0)
            if math.isnan(found[0]) and days.keys() - {"ymd"}:
                doubts.append(text)
            return found

        found = parse_cells(read, cells, 2, _LONGEST)
        if doubts:
            logger.warning(
                f"Column {cells.name!r} holds dates such as {doubts[0]!r}, and nothing at fit "
                f"told whether the day comes first, so they are read as gaps. {HOW_TO_SETTLE}"
            )
        return found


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


def _split(text: str) -> tuple[dict[str, Day], float]:
    """Return the time, and the day under each order that gives one, or under "" if it is plain."""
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
        return from_digits([field for field in written.group(1, 3, 4) if field], written[2])
    tokens = [token for token in _TOKEN.findall(text.casefold()) if token not in _FILLERS]
    fields, words = ([t for t in tokens if t.isdecimal() == kind] for kind in (True, False))
    if not 0 < len(fields) <= 3 or len(words) > 2:
        return {}
    months = [_month(word) for word in words]
    if len(months) == 2 and None not in months:  # "mar" is a Tuesday too.
        months = [months[1] or months[0]]
    if not months or months == [0]:  # After a weekday, or with 年 and 月 between them.
        is_marked = words or "年" in text or "년" in text
        return from_digits(fields, "-") if is_marked else {}
    if len(months) > 1 or months[0] is None or len(fields) > 2:
        return {}
    if len(fields) == 1:
        # "Apr-21" is how spreadsheets write a month, and "Apr 21" is a day of no year.
        is_year = len(fields[0]) == 4 or text[-3:-2] in ("-", "'") and text[-1].isdigit()
        return valid({"": (fields[0], months[0], 1)}) if is_year else {}
    year, day = fields if len(fields[0]) == 4 else fields[::-1]
    return valid({"": (year, months[0], day)})


def _month(word: str) -> int | None:
    """Return a month's number, or 0 for a weekday.

    Other languages load only for a word that is not English.
    """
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
