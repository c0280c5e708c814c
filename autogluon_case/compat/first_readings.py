"""Formats 1 to 5 read numbers and dates in this way, and what was fitted with them still does."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import MAX_CELL_CHARS, column_texts
from autogluon_case.table.readings.base import Reading, parse_cells
from autogluon_case.table.readings.numerals import STYLES

_PARTS = re.compile(
    r"(?P<sign>[-+−(]?)\s*(?P<before>(?:[A-Z]{0,2}[$¢£¥₠-⃏]|[A-Z]{3}(?=\s)|Rs\.?)?)\s*"
    r"(?P<late_sign>[-−]?)(?P<digits>\.?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+)?)"
    r"\s*(?P<after>[%$¢£¥₠-⃏°]?(?:[^\W\d_]{1,8}[23]?(?:/[^\W\d_]{1,4})?\.?)?)\)?"
)


@record("quantity")
@dataclass(frozen=True)
class OneUnit(Reading):
    unit: str
    point: str

    width, is_amount = 1, True

    def numbers(self, cells: pd.Series) -> np.ndarray:
        if cells.dtype.kind in "iuf":
            return cells.to_numpy(float, na_value=np.nan)[:, None]
        return parse_cells(self._number, cells, 1, MAX_CELL_CHARS)

    def _number(self, value: str) -> float:
        match = _PARTS.fullmatch(value) if len(value) < 64 else None
        if not match or (match["before"] + match["after"]).lower() not in (self.unit, ""):
            return np.nan
        if not STYLES[self.point].fullmatch(match["digits"]):
            return np.nan
        number = float(re.sub(rf"[^\deE+\-{self.point}]", "", match["digits"]).replace(",", "."))
        return -number if match["sign"] not in ("", "+") or match["late_sign"] else number


@record("iso dates")
@dataclass(frozen=True)
class IsoDates(Reading):
    width = 5

    def numbers(self, cells: pd.Series) -> np.ndarray:
        if cells.dtype.kind == "M":
            dates = pd.to_datetime(cells.astype(object), utc=True)
        else:
            texts = pd.Series(column_texts(cells, short=False, limit=200), dtype=object)
            dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        parts = [(dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()]
        parts += [getattr(dates.dt, part) for part in ("month", "day", "dayofweek", "hour")]
        return np.column_stack([part.to_numpy(float) for part in parts])
