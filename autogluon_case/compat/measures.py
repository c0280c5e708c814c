"""Formats 6 to 8 read the numbers inside text in this way."""

import math
import re
from dataclasses import dataclass

from autogluon_case.compat import units
from autogluon_case.storage.state import record
from autogluon_case.table.readings import numerals
from autogluon_case.table.readings.measures import Measures

_LEAST = ", least"
_DIGIT = re.compile(r"\d")
_CURRENCY = re.compile(units.CURRENCY)
_TOKEN = re.compile(
    r"\d+(?:[.,]\d+)*|fl\.? ?oz|sq\.? ?[a-z]+|km/h|m[23]\b|[a-z]+[²³]?|[^\W\d_]+|''|[^\w\s:=#()-]"
)
_SOMETIMES_WORDS = frozenset(("in", "d", "s", "t", "y", "b", "st", "'", "’", '"', "”"))


@record("measures")
@dataclass(frozen=True)
class OldMeasures(Measures):
    def _find(self, text: str) -> dict[str, float]:
        return _find(text, self.point)


def _find(text: str, point: str) -> dict[str, float]:
    """Return each number under several keys.

    Of numbers with one key the largest stays, or the least.
    """
    found: dict[str, float] = {}
    if not _DIGIT.search(text):
        return found
    text = text.casefold()
    tokens = ["", *_TOKEN.findall(text), "", "", ""]
    for place, digits in enumerate(tokens):
        if digits[:1].isdecimal() and math.isfinite(number := _number(digits, point)):
            before, *after = tokens[place - 1], *tokens[place + 1 : place + 4]
            what, size, after = _unit(before, after, is_joined=digits + after[0] in text)
            number *= size
            keys = [what]
            keys += [f"{what} {after[0]}"] * after[0].isalpha() + [
                f"{before} {what}"
            ] * before.isalpha()
            keys += ["year"] * (what == "#" and len(digits) == 4 and 1900 <= number < 2100)
            for key in keys:
                found[key] = max(number, found.get(key, number))
            found[what + _LEAST] = min(number, found.get(what + _LEAST, number))
    return found


def _number(digits: str, point: str) -> float:
    number = numerals.reader(point)(digits)
    return numerals.reader(numerals.OTHER[point])(digits) if math.isnan(number) else number


def _unit(before: str, after: list[str], is_joined: bool) -> tuple[str, float, list[str]]:
    """Return what a number measures, or "#"; its unit's size; and the tokens that are left after
    it.
    """
    is_money = bool(_CURRENCY.fullmatch(before))
    times = units.MULTIPLES.get(after[0], 1.0)
    if times > 1 and (is_money or _CURRENCY.fullmatch(after[1]) or not units.known(after[0])):
        after = after[1:]
    else:
        times = 1.0
    if is_money:
        return before, times, after
    if (sizes := units.known(after[0])) and (is_joined or after[0] not in _SOMETIMES_WORDS):
        what = "rank" if "rank" in sizes else next(iter(sizes))
        return what, times * sizes[what], after[1:]
    return "#", times, after
