"""Digits, with their marks for decimals and for thousands."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache

from autogluon_case.table.readings.base import SAMPLE
from autogluon_case.table.readings.vocabulary import CURRENCY

MINUS = "-−–—‒‐‑﹣－"
OTHER = {".": ",", ",": "."}
_SPACES = "'’ \xa0\u202f\u2009"
# The 2 of "m2" is no number, and the point of "Rs.5" is no decimal mark.
NUMBER = re.compile(
    rf"((?:\d(?<![mM][23](?!\w))(?<!ft2(?!\w))|\.(?<![\w.]\.)\d)\d*(?:[.,]\d+|[{_SPACES}]\d{{3}}(?!\d))*"
    r"(?:(?:[eEЕ]|×10\^)[-+−]?\d+)?)"
)
STYLES = {
    point: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{2,3}})*[{group}'’\s]\d{{3}})"
        rf"(?:[{point}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for point, group in OTHER.items()
}
# Spellings that only one of the two marks can give.
_TELLS = {
    point: re.compile(
        rf"[{point}](?:\d{{1,2}}|\d{{4,}})(?![.,]?\d)|\d[{group}{_SPACES}]\d{{3}}[{point}]\d"
        rf"|[{group}]\d{{2,3}}[{group}]\d{{3}}|(?<![\d.,])(?:0|\d{{4,}})[{point}]\d"
        rf"|[{point}]\d+(?:[eEЕ][-+−]?\d|×10)"
    )
    for point, group in OTHER.items()
}
DOTTED = re.compile(r"(?<![\d.,])\d+(?:\.\d+)+")
_WHOLE = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?![.,]?\d)")
_PADDED = re.compile(r"\.\d\d0(?!\d)")
_MONEY = re.compile(rf"{CURRENCY}|\bEUR\b")
_ENOUGH_PADDED = 3


def decimal_point(texts: Sequence[str]) -> tuple[str, bool]:
    """Return the mark that a column sets before its decimals, and whether that is in doubt.

    "1,050" and "1.050" tell nothing. Where all marks stand so, a comma sets off thousands. So does
    a point where "2.300" beside "7" shows that these are not padded decimals. In money it is in
    doubt, since fuel is priced to three decimals.
    """
    for column in ("\n".join(texts[:SAMPLE]), "\n".join(texts)):
        points, commas = (len(_TELLS[p].findall(column)) if p in column else 0 for p in ".,")
        if points or commas:
            return "," if commas > points else ".", False
    if "," in column or "." not in column:
        return ".", False
    whole = _WHOLE.findall(column)
    if whole and len(_PADDED.findall(column)) >= _ENOUGH_PADDED:
        return ",", False
    is_money = bool(_MONEY.search(column) and re.search(r"\d\.\d", column))
    is_large = max(map(len, whole)) == 3 if whole else "$" not in column
    return "," if is_money and is_large else ".", is_money


@cache
def reader(point: str) -> Callable[[str], float]:
    """Return a function from digits to their number, or to NaN if they are written otherwise."""
    is_valid, marks = STYLES[point].fullmatch, str.maketrans(point, ".", OTHER[point] + _SPACES)

    def number_of(digits: str) -> float:
        if not digits.isascii():
            digits = digits.replace("×10^", "e").replace("Е", "e").replace("−", "-")
        return float(digits.translate(marks)) if is_valid(digits) else math.nan

    return number_of


def clock_seconds(fields: Sequence[str]) -> float:
    """Return the seconds of hours, minutes, seconds and "a" or "p", any of which may be empty."""
    hours, minutes, seconds = (float(field.replace(",", ".") or 0) for field in fields[:3])
    hours = hours % 12 + 12 * (fields[3].lower() == "p") if fields[3] else hours
    return 3600 * hours + 60 * minutes + seconds


def has_versions(texts: Sequence[str]) -> bool:
    """Tell whether they hold such as 7.12.29, or 5.10 beside 5.9, as no decimals would stand."""
    dotted = {found for text in texts for found in DOTTED.findall(text)}
    minors = {each.split(".")[1] for each in dotted}
    is_ragged = "10" in minors and min(map(len, minors)) == 1 and min(minors - {"0"}) >= "1"
    is_long = [each.count(".") > 1 and not STYLES[","].fullmatch(each) for each in dotted]
    return is_ragged or sum(is_long) > len(dotted) / 4
