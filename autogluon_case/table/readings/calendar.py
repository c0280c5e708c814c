"""A cell may mean several days, and a time of day. Each language's words come from Babel."""

import datetime
import re
from collections.abc import Mapping
from functools import cache, lru_cache

from babel import Locale
from babel.dates import format_time, tokenize_pattern

from autogluon_case.table.readings.numerals import clock_seconds
from autogluon_case.table.readings.vocabulary import LANGUAGES

LONGEST = 128
_HOURS: dict[str, float] = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "cst": -6}
_HOURS |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "cet": 1, "cest": 2, "bst": 1}
_HOURS |= {"cdt": -5, "ist": 5.5, "jst": 9}
_CLOCK = r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?:\s*([ap])\.?\s?m\b\.?)?"
_TIME = re.compile(r"(?:(?<=\d)T|(?<![\d:+]))(?:[01]?\d|2[0-4]):[0-5]\d")
_START = re.compile(rf"T?{_CLOCK}(?:\s*({'|'.join(_HOURS)})(?![a-z]))?", re.I)
_OFFSET = re.compile(r"\s?([-+−])(0?\d|1[0-4])(?::?(00|30|45))?(?![:\d]|\s*[ap]\.?m)")
_UNTIL = re.compile(rf"\s*(?:[-–—]|to)\s*{_CLOCK}", re.I)
_DOTTED_TIME = re.compile(r"(\d\D*\s\d\d?)\.(\d\d)(?:\.(\d\d))?(?![\d.])")
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,4})(?:\2 ?(\d{1,4}))?\.?")
_TOKEN = re.compile(r"\d+|[\u3040-\ud7ff]|[^\W\d_\u3040-\ud7ff]+|[^\s\w,.'’/()-]")
_NO_MONTH = 0  # It stands for a weekday, or for a word such as "of".
_INFORMAL = dict.fromkeys("st nd rd th er of the at on tues thur thurs".split(), _NO_MONTH)  # noqa: SIM905
# These join a date to its time, and Babel has none of them.
_ELSE = dict.fromkeys("à um uhr kl às alle ore om a la las o в года".split(), _NO_MONTH)  # noqa: SIM905

Day = tuple[int, int, int]  # The year, the month and the day.


def split(text: str) -> tuple[dict[str, Day], float, float]:
    """Return the day under each order that gives one, the seconds into it, and those it lasts.

    A day that is plain stands under the order "".
    """
    if len(text) >= LONGEST:
        return {}, 0.0, 0.0
    if ":" not in text and "." in text:
        text = _DOTTED_TIME.sub(lambda time: ":".join(filter(None, time.groups())), text, 1)
    if (colon := text.find(":")) < 0 or not (time := _TIME.search(text, max(0, colon - 3))):
        return _days(text), 0.0, 0.0
    day, rest = text[: time.start()], text[time.start() :]
    start, lasts, end = _time_of_day(rest)
    return _days(f"{day} {rest[end:]}".strip(" ,")), start, lasts


@lru_cache(maxsize=1 << 17)
def _time_of_day(text: str) -> tuple[float, float, int]:
    """Return the time in UTC that a text opens with, the seconds that it lasts, and its end."""
    time = _START.match(text)
    assert time is not None
    *clock, zone = time.groups("")
    start, hours, end = clock_seconds(clock), _HOURS.get(zone.lower(), 0), time.end()
    offset, until = _OFFSET.match(text, end), _UNTIL.match(text, end)
    if offset and (text[0] == "T" or clock[2] or zone or not until):  # "9:30-12:00" is a range.
        hours = (int(offset[2]) + int(offset[3] or 0) / 60) * (1 if offset[1] == "+" else -1)
        return start - 3600 * hours, 0.0, offset.end()
    lasts = (clock_seconds(until.groups("")) - start) % 86_400 if until else 0.0
    return start - 3600 * hours, lasts, until.end() if until else end


@lru_cache(maxsize=1 << 16)
def _days(text: str) -> dict[str, Day]:
    if written := _NUMERIC.fullmatch(text):
        return from_digits([field for field in written.group(1, 3, 4) if field], written[2])
    tokens = _TOKEN.findall(text.casefold())
    fields, words = ([t for t in tokens if t.isdecimal() == kind] for kind in (True, False))
    if not 0 < len(fields) <= 3 or not words or (month := _month(tuple(words))) is None:
        return {}
    if month == _NO_MONTH or len(fields) == 3:  # "mar" is a Tuesday too.
        return from_digits(fields, "-") if month == _NO_MONTH or words == ["mar"] else {}
    if len(fields) == 1:
        # "Apr-21" is how spreadsheets write a month, and "Apr 21" is a day of no year.
        is_year = len(fields[0]) == 4 or (text[-3:-2] in ("-", "'") and text[-1].isdigit())
        return valid({"": (fields[0], month, 1)}) if is_year else {}
    year, day = fields if len(fields[0]) == 4 else fields[::-1]
    return valid({"": (year, month, day)})


def from_digits(fields: list[str], mark: str) -> dict[str, Day]:
    """Return the day that a date's numeric fields give under each order."""
    if len(fields) == 2:  # "2021.04" is a number, and "2020-21" a season.
        month, year = sorted(fields, key=len)
        return valid({"": (year, month, 1)}) if len(year) == 4 and mark != "." else {}
    if len(fields) != 3:
        return {}
    one, two, three = fields
    if len(one) == 4:
        return valid({"": (one, two, three)})
    return valid({"dmy": (three, two, one), "mdy": (three, one, two), "ymd": (one, two, three)})


def valid(readings: dict[str, tuple[str, str | int, str | int]]) -> dict[str, Day]:
    """Keep the orders whose year, month and day are in the calendar."""
    found = {}
    for order, (year, month, day) in readings.items():
        if len(year) in (2, 4) and len(str(day)) <= 2:
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # As in POSIX.
            try:
                date = datetime.date(century + int(year), int(month), int(day))
            except (OverflowError, ValueError):
                continue
            found[order] = date.year, date.month, date.day
    return found


@lru_cache(maxsize=4096)
def _month(words: tuple[str, ...]) -> int | None:
    """Return the month that they name, in the first language that knows every one of them."""
    for names in map(_names, LANGUAGES):
        if all(word in names for word in words):
            months = [word for word in words if names[word]]
            if len(months) < 2 or (len(months) == 2 and months[0] == "mar"):
                return names[months[-1]] if months else _NO_MONTH
    return None


@cache
def _names(language: str) -> dict[str, int]:
    locale = Locale(language)
    patterns = [*locale.date_formats.values(), *locale.datetime_formats.values()]
    idle = [
        str(text)
        for each in patterns
        for kind, text in tokenize_pattern(str(each))
        if kind == "chars"
    ]
    idle += [
        format_time(datetime.datetime(2000, 1, 1), "z zzzz", locale=locale),
        *(name for _, name in _spelt(locale.days)),
    ]
    names = {
        word: _NO_MONTH for word in _TOKEN.findall(" ".join(idle).casefold()) if word.isalpha()
    }
    months = ((number, _TOKEN.findall(name.casefold())) for number, name in _spelt(locale.months))
    names |= {words[0]: number for number, words in months if len(words) == 1}
    return names | _INFORMAL | {"sept": 9} if language == "en" else _names("en") | _ELSE | names


def _spelt(names: Mapping) -> list[tuple[int, str]]:
    styles = (names[use][width] for use in names for width in ("wide", "abbreviated"))
    return [pair for style in styles for pair in style.items()]
