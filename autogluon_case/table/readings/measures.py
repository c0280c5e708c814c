"""Measures are numbers inside short text: "16 GB RAM", "ABV 14%", "12th Gen", "$50k - $70k"."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.readings import numerals, vocabulary
from autogluon_case.table.readings.base import Values, each_distinct, parse_cells

_LONGEST = 512
_SHORT_CHARS = 200  # Longer text is prose, whose numbers are of anything.
_MOST_OF_A_COLUMN = 8
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.1
_SAME_SHARE = 0.8
_LEAST = ", least"
_DIGIT = re.compile(r"\d")
_CURRENCY = re.compile(vocabulary.CURRENCY)
_TOKEN = re.compile(
    r"\d+(?:[.,]\d+)*|fl\.? ?oz|sq\.? ?[a-z]+|km/h|m[23]\b|[a-z]+[²³]?|[^\W\d_]+|''|[^\w\s:=#()-]"
)
_MONEY, _DASH = rf"(?:{vocabulary.CURRENCY}\s?)", f"[{numerals.MINUS}]"
# A dash after a word or a number joins them, and a year in brackets is no loss.
_NEGATIVE = re.compile(
    rf"(?<![^\s(:=,;])(?<![\d%]\s)(?:{_DASH}({_MONEY}?)|({_MONEY}){_DASH})(?=\d)"
    rf"|\(({_MONEY}?)(?=(?:(?<={vocabulary.CURRENCY})[\d.,]+|[\d.,]+[.,]\d\d)\))"
    rf"|(?<![\d.,])(?=[\d.,]+[.,]\d\d(?:{_DASH}| ?cr)(?![^\s,;.]))(?=\d)"
)
_MAY_HAVE_A_SIGN = re.compile(rf"[{numerals.MINUS}(]|cr\b")
_SIGN = "\0"
_MOST_POSITIONS = 4
_SOMETIMES_WORDS = frozenset(("in", "d", "s", "t", "y", "b", "st", "'", "’", '"', "”"))


@record("inner numbers")
@dataclass(frozen=True)
class Measures:
    """A key names what is measured and the word beside it, or a position in a cell of no words."""

    keys: list[str]
    point: str
    has_versions: bool = False

    @classmethod
    def of(cls, values: Values) -> "Measures | None":
        """Keep the commonest keys, less those that only repeat another."""
        rows = values.rows
        if not rows or np.median([len(text) for text in rows]) > _SHORT_CHARS:
            return None
        rows = [text[:_LONGEST] for text in rows]
        measures = cls([], numerals.decimal_point(rows)[0], numerals.has_versions(rows))
        found = each_distinct(measures._find, rows)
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
        return replace(measures, keys=list(kept)) if kept else None

    def numbers(self, cells: pd.Series) -> np.ndarray:
        def wanted(text: str) -> list[float]:
            found = self._find(text)
            return [found.get(key, math.nan) for key in self.keys]

        return parse_cells(wanted, cells, len(self.keys), _LONGEST)

    def _find(self, text: str) -> dict[str, float]:
        """Return each number under several keys. Of those with one key, the largest stays."""
        found: dict[str, float] = {}
        if not _DIGIT.search(text):
            return found
        text = text.casefold()
        if self.has_versions and (version := numerals.DOTTED.search(text)):
            parts = [float(part[:9]) for part in version[0].split(".")[:3]]
            found = {f"version {place}": part for place, part in enumerate(parts)}
            found["version"] = sum(part / 1e5**place for place, part in enumerate(parts)) + 1
        signed = text
        if _MAY_HAVE_A_SIGN.search(text):
            signed = _NEGATIVE.sub(lambda sign: "".join(sign.groups("")) + _SIGN, text)
        tokens, inner = ["", *_TOKEN.findall(signed), "", "", "", ""], []
        for place, digits in enumerate(tokens):
            if digits[:1].isdecimal() and math.isfinite(number := self._number(digits)):
                is_negative = tokens[place - 1] == _SIGN
                after = place + 1 + (is_negative and tokens[place + 1] == "cr")
                around = tokens[place - 1 - is_negative], *tokens[after : after + 3]
                size, keys = _keys(around, digits + around[1] in text)
                inner.append(number := number * (-size if is_negative else size))
                least = keys[0] + _LEAST
                if keys[0] == "#" and len(digits) == 4 and 1900 <= number < 2100:
                    keys = (*keys, "year")
                for key in keys:
                    if key not in found or number > found[key]:
                        found[key] = number
                if least not in found or number < found[least]:
                    found[least] = number
        if len(inner) > 1 and all(len(t) < 2 or vocabulary.known(t) for t in tokens if t.isalpha()):
            found |= dict(zip(map(str, range(_MOST_POSITIONS)), inner, strict=False))
        return found

    def _number(self, digits: str) -> float:
        if digits.isdecimal():
            return float(digits)
        number = numerals.reader(self.point)(digits)
        return numerals.reader(numerals.OTHER[self.point])(digits) if math.isnan(number) else number


@lru_cache(maxsize=1 << 14)
def _keys(around: tuple[str, ...], is_joined: bool) -> tuple[float, tuple]:
    """Return the size of a number's unit and its keys, from the tokens around it."""
    what, size, after = _unit(before := around[0], [*around[1:]], is_joined)
    named = [f"{what} {after[0]}"] * after[0].isalpha() + [f"{before} {what}"] * before.isalpha()
    return size, (what, *named)


def _unit(before: str, after: list[str], is_joined: bool) -> tuple[str, float, list[str]]:
    """Return what a number measures, or "#"; its unit's size; and the tokens that are left after
    it.
    """
    is_money = bool(_CURRENCY.fullmatch(before))
    times = vocabulary.multiples("en").get(after[0], 1.0)
    if times > 1 and (is_money or _CURRENCY.fullmatch(after[1]) or not vocabulary.known(after[0])):
        after = after[1:]
    else:
        times = 1.0
    if is_money:
        return before, times, after
    if (sizes := vocabulary.known(after[0])) and (is_joined or after[0] not in _SOMETIMES_WORDS):
        what = "rank" if "rank" in sizes else next(iter(sizes))
        return what, times * sizes[what], after[1:]
    return "#", times, after
