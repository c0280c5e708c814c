"""Formats 6 to 8 read a cell as one number in this way."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.compat import units
from autogluon_case.storage.state import record
from autogluon_case.table.readings import numerals
from autogluon_case.table.readings.base import parse_cells
from autogluon_case.table.readings.quantities import Digits, Quantity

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
_ADDING = (units.TIME, units.LENGTH, "mass")
_TRUTHS = {"true": 1.0, "false": 0.0}


class _Written(NamedTuple):
    """``terms`` add up: "1h 30m" has two."""

    sign: int
    before: str
    terms: list[tuple[str, str]]


@record("amount")
@dataclass(frozen=True)
class Amount(Quantity):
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
            total += numerals.reader(self.point)(digits) * (sizes.get(self.dimension, bare) / scale)
        return cell.sign * total if len(cell.terms) == 1 or self.dimension in _ADDING else math.nan


@record("digits")
@dataclass(frozen=True)
class OldDigits(Amount, Digits):
    pass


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
    """Return the seconds of "2:41:07", "3:45", "9:30 pm", ISO's "PT1H30M", and durations as Python
    prints them.
    """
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
