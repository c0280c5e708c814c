"""Digits, with their marks for decimals and for thousands."""

import math
import re
from collections.abc import Sequence

STYLES = {
    point: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{2,3}})*[{group}'’\s]\d{{3}})"
        rf"(?:[{point}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_AS_FLOAT = {
    ".": str.maketrans("", "", ",'’ \xa0\u202f\u2009"),
    ",": str.maketrans(",", ".", ".'’ \xa0\u202f\u2009"),
}
# Spellings that only one of the two marks can give.
_TELLS = {
    point: re.compile(
        rf"[{point}](?:\d{{1,2}}|\d{{4,}})(?![.,]?\d)|\d[{group}'’ \xa0\u202f]\d{{3}}[{point}]\d"
        rf"|[{group}]\d{{2,3}}[{group}]\d{{3}}|(?<![\d.,])(?:0|\d{{4,}})[{point}]\d"
    )
    for point, group in (".,", ",.")
}
_WHOLE = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?![.,]?\d)")
_PADDED = re.compile(r"\.\d\d0(?!\d)")
_MONEY = re.compile(r"[$¢£¥₠-⃏]|\bEUR\b")
_ENOUGH_PADDED = 3


def decimal_point(texts: Sequence[str]) -> str:
    """The mark that a column sets before its decimals.

    "1,050" and "1.050" tell nothing. Where all marks stand so, a comma sets off thousands. So does
    a point in money, or where "2.300" beside "7" shows that these are not padded decimals.
    """
    column = "\n".join(texts)
    if "," not in column and "." not in column:
        return "."
    points, commas = (len(_TELLS[point].findall(column)) for point in ".,")
    if points or commas:
        return "," if commas > points else "."
    is_uneven = len(_PADDED.findall(column)) >= _ENOUGH_PADDED and _WHOLE.search(column)
    return "," if "," not in column and (is_uneven or _MONEY.search(column)) else "."


def number_of(digits: str, point: str) -> float:
    """NaN if they are written otherwise."""
    if not STYLES[point].fullmatch(digits):
        return math.nan
    try:
        return float(digits.translate(_AS_FLOAT[point]))
    except ValueError:  # Some other kind of space.
        return math.nan
