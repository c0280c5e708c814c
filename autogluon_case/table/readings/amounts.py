"""Cells that are one number, however it is written: "$1.2M", "12,50", "512 MB", "3h 05m"."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import column_texts
from autogluon_case.table.readings import units
from autogluon_case.table.readings.base import (
    EXACT,
    Reading,
    Values,
    agree,
    parse_cells,
    with_texts,
)
from autogluon_case.table.readings.numerals import decimal_point, number_of

_LONGEST = 64
_HEAD = re.compile(
    r"[~≈<>≤≥]?\s*(?P<sign>[-+−(]?)\s*"
    rf"(?P<before>(?:[A-Z]{{0,2}}{units.CURRENCY}|[A-Z]{{3}}(?=\s)|Rs\.?)?)\s*(?P<late>[-−]?)"
)
_WORD = rf"(?:[^\W\d_]|[%°\"'’”″′/+]|\.(?=[a-z])|{units.CURRENCY})+(?:(?<=m)[23]\b|(?<=ft)2\b)?\.?"
_TERM = re.compile(
    r"(\.?\d+(?:[.,'’ \xa0\u202f\u2009]\d+)*(?:[eE][-+]?\d+)?)\s*"
    rf"({_WORD}(?: (?!and\b){_WORD}){{0,2}})?(?:,? and |, |\)|-|\s)*"
)
_FEET = re.compile(r"(\d)\s?['’′]\s?(\d\d?(?:\.\d)?)(?:''|[\"”″])?")
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(-?)(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)(?:\s*([ap])\.?m\.?)?", re.I
)
_ISO = re.compile(r"P(?=.*\d)(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+\.?\d*)S)?)?")
_ISO_SECONDS = (604_800, 86_400, 3600, 60, 1)
_DECADE = re.compile(r"(?:19|20)?\d0s")
_ADDING = (units.TIME, units.LENGTH, "mass")
_TRUTHS = {"true": 1.0, "false": 0.0}


class _Written(NamedTuple):
    """``terms`` add up: "1h 30m" has two."""

    sign: int
    before: str
    terms: list[tuple[str, str]]

    @property
    def dimensions(self) -> set[str]:
        first, *more = (set(units.meanings(self.before, after)) for _, after in self.terms)
        return first.intersection(*more, _ADDING) if more else first


@record("amount")
@dataclass(frozen=True)
class Amount(Reading):
    """Numbers come out in the column's commonest ``unit``, of that ``size``; times in seconds."""

    dimension: str = ""
    unit: str = ""
    size: float = 1.0
    point: str = "."

    width, is_whole_cell = 1, True

    @classmethod
    def of(cls, values: Values) -> "Amount | None":
        texts = values.telling
        cells = [cell for cell in map(_written, texts) if cell]
        if not agree(len(cells), len(texts)) or all(map(_DECADE.fullmatch, texts)):
            return None
        dimension = _commonest_dimension(cells)
        spelt = Counter(cell.terms[-1][1] for cell in cells)
        sizes = ((unit, units.known(unit).get(dimension)) for unit, _ in spelt.most_common())
        unit, size = next(((unit, size) for unit, size in sizes if size), (dimension, 1.0))
        amount = cls(dimension, unit, size, decimal_point(values.texts))
        n_read = sum(not math.isnan(amount._number(text)) for text in texts)
        return amount if agree(n_read, len(texts)) else None

    def numbers(self, cells: pd.Series) -> np.ndarray:
        if cells.dtype.kind == "m":
            return cells.dt.total_seconds().to_numpy(float, na_value=np.nan)[:, None]
        if cells.dtype.kind in "iufb":
            return cells.to_numpy(float, na_value=np.nan)[:, None] * self._bare
        found = parse_cells(self._number, cells, 1, _LONGEST)
        if self.point == ",":  # A number among the texts was written out with a point.
            for row, value in enumerate(cells.tolist()):
                found[row] = value * self._bare if isinstance(value, float) else found[row]
        return found

    def spell(self, numbers: np.ndarray, short: bool) -> list[str]:
        unit = " s" if self.is_time else f" {self.unit}".rstrip()
        texts = column_texts(pd.Series(numbers).where(np.abs(numbers) < EXACT), short=short)
        return [text and text + unit for text in texts]

    def describe(self) -> str:
        if self.is_time:
            return "durations"
        comma = " with a decimal comma" * (self.point == ",")
        return f"numbers in {self.unit}{comma}" if self.unit else f"numbers{comma}"

    @property
    def is_time(self) -> bool:
        return self.dimension == units.TIME

    @property
    def _bare(self) -> float:
        return self.size if self.is_time else 1.0

    def _number(self, text: str) -> float:
        if not (cell := _written(text)):
            return _TRUTHS.get(text.casefold(), math.nan)
        total, scale = 0.0, 1.0 if self.is_time else self.size
        for digits, after in cell.terms:
            sizes = units.meanings(cell.before, after)
            bare = self.size * sizes.get("", math.nan) if len(cell.terms) == 1 else math.nan
            total += number_of(digits, self.point) * (sizes.get(self.dimension, bare) / scale)
        return cell.sign * total if len(cell.terms) == 1 or self.dimension in _ADDING else math.nan


@record("digits")
@dataclass(frozen=True)
class Digits(Amount):
    """Codes of one length, whose leading zeros a file's reader may have dropped."""

    length: int = 0

    @classmethod
    def of(cls, values: Values) -> "Digits | None":
        texts = values.telling
        lengths = {len(text) if text.isdigit() else 0 for text in texts}
        if len(lengths) == 1 and min(lengths) > 1 and any(text[0] == "0" for text in values.texts):
            return cls(length=min(lengths))
        return None

    def tidy(self, cells: pd.Series) -> pd.Series:
        texts = column_texts(cells, short=False)
        return with_texts(cells, [t.zfill(self.length) if t.isdigit() else t for t in texts])


def _written(text: str) -> _Written | None:
    if len(text) >= _LONGEST:
        return None
    if (":" in text or text.startswith("P")) and (seconds := _seconds(text)) is not None:
        digits = f"{abs(seconds) * 1e6:.0f}e-6"  # With no mark that the column may read otherwise.
        return _Written(-1 if seconds < 0 else 1, "", [(digits, "s")])
    if feet := _FEET.fullmatch(text):
        return _Written(1, "", [(feet[1], "ft"), (feet[2], "in")])
    head = _HEAD.match(text)
    assert head is not None
    place, terms = head.end(), []
    while term := _TERM.match(text, place):
        terms.append((term[1], term[2] or ""))
        place = term.end()
    if not terms or place < len(text):
        return None
    if len(terms) == 2 and terms[0][1] == "h" and not terms[1][1]:  # "2h30"
        terms[1] = terms[1][0], "min"
    is_negative = head["sign"] not in ("", "+") or head["late"]
    return _Written(-1 if is_negative else 1, head["before"], terms)


def _seconds(text: str) -> float | None:
    """Of "2:41:07", "3:45", "9:30 pm", ISO's "PT1H30M", and durations as Python prints them."""
    if iso := _ISO.fullmatch(text):
        return sum(float(n) * size for n, size in zip(iso.groups("0"), _ISO_SECONDS, strict=True))
    if not (clock := _CLOCK.fullmatch(text)):
        return None
    days, sign, *fields, half = clock.groups("")
    if half and not fields[0]:
        fields = [*fields[1:], ""]
    hours, minutes, seconds = (float(field.replace(",", ".") or 0) for field in fields)
    hours = hours % 12 + 12 * (half.lower() == "p") if half else hours
    return 86_400 * int(days or 0) + (3600 * hours + 60 * minutes + seconds) * (-1 if sign else 1)


def _commonest_dimension(cells: list[_Written]) -> str:
    """What most cells can measure. "m" is minutes beside "h", and millions beside "k"."""
    votes = Counter(dimension for cell in cells for dimension in cell.dimensions)
    counts, most = votes.pop("", 0), max(votes.values(), default=0)
    best = [dimension for dimension, count in votes.items() if count == most]
    if not best:
        return ""
    marked = [cell for cell in cells if cell.before or cell.terms[0][1]]
    if counts and all("" in cell.dimensions for cell in marked) and _are_multiples(cells):
        return ""
    return units.LENGTH if units.LENGTH in best else min(best)


def _are_multiples(cells: list[_Written]) -> bool:
    """Of letters that may be units too: "40M" and "1B" are, and so is "1.2m" beside "780"."""
    by_letter: dict[str, list[float]] = {}
    for digits, after in (cell.terms[0] for cell in cells):
        by_letter.setdefault(after, []).append(len(re.split("[.,]", digits)[0]))
    bare, letters = by_letter.pop("", []), {letter.casefold() for letter in by_letter}
    if len(letters) > 1 and letters != {"m", "mm"} or set(by_letter) == {"M"}:
        return True
    lettered = [count for counts in by_letter.values() for count in counts]
    return bool(bare and np.mean(bare) > np.mean(lettered) + 0.5)
