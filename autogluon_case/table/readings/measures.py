"""Numbers inside short text: "16 GB RAM", "ABV 14%", "12th Gen", "$50k - $70k"."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.readings import units
from autogluon_case.table.readings.base import Values, each_distinct, parse_cells
from autogluon_case.table.readings.numerals import decimal_point, number_of

_LONGEST = 512
_SHORT_CHARS = 200  # Longer text is prose, whose numbers are of anything.
_MOST_OF_A_COLUMN = 8
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.1
_SAME_SHARE = 0.8
_LEAST = ", least"
_DIGIT = re.compile(r"\d")
_CURRENCY = re.compile(units.CURRENCY)
_TOKEN = re.compile(
    r"\d+(?:[.,]\d+)*|fl\.? ?oz|sq\.? ?[a-z]+|km/h|m[23]\b|[a-z]+[²³]?|[^\W\d_]+|''|[^\w\s:=#()-]"
)
_SOMETIMES_WORDS = frozenset(("in", "d", "s", "t", "y", "b", "st", "'", "’", '"', "”"))


@record("measures")
@dataclass(frozen=True)
class Measures:
    """A key names what is measured and, where that is needed, the word beside it."""

    keys: list[str]
    point: str

    @classmethod
    def of(cls, values: Values) -> "Measures | None":
        """The commonest keys, less those that only repeat another."""
        rows = values.rows
        if not rows or np.median([len(text) for text in rows]) > _SHORT_CHARS:
            return None
        rows = [text[:_LONGEST] for text in rows]
        point = decimal_point(rows)
        found = each_distinct(lambda text: _find(text, point), rows)
        counts = Counter(key for row in found for key in row)
        fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(rows))
        common = {
            key: np.array([row.get(key, np.nan) for row in found])
            for key, count in counts.items()
            if count >= fewest
        }

        def rank(key: str) -> tuple[bool, int, bool, int, str]:
            """Of "16 GB RAM, 512 GB SSD", the words tell more than which number is the larger."""
            plain = key.removesuffix(_LEAST)
            has_rivals = (
                plain + _LEAST in common and np.mean(common[plain] > common[plain + _LEAST]) > 0.5
            )
            return "#" in key, -counts[key], bool(has_rivals), len(key), key

        kept: dict[str, np.ndarray] = {}
        for key in sorted(common, key=rank):
            repeats = np.any([common[key] == other for other in kept.values()], axis=0).sum()
            is_new = (
                np.nanmin(common[key]) < np.nanmax(common[key])
                and repeats < _SAME_SHARE * counts[key]
            )
            if is_new and len(kept) < _MOST_OF_A_COLUMN:
                kept[key] = common[key]
        return cls(list(kept), point) if kept else None

    def numbers(self, cells: pd.Series) -> np.ndarray:
        def wanted(text: str) -> list[float]:
            found = _find(text, self.point)
            return [found.get(key, math.nan) for key in self.keys]

        return parse_cells(wanted, cells, len(self.keys), _LONGEST)


def _find(text: str, point: str) -> dict[str, float]:
    """Each number under several keys. Of numbers with one key the largest stays, or the least."""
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
    number = number_of(digits, point)
    return number_of(digits, "," if point == "." else ".") if math.isnan(number) else number


def _unit(before: str, after: list[str], is_joined: bool) -> tuple[str, float, list[str]]:
    """What a number measures, or "#"; its unit's size; and the tokens that are left after it."""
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
