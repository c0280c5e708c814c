"""Numbers typed as text: "$1,234.56", "12,50", "45 kg", "7%"."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autogluon_case.storage.state import record

_PARTS = re.compile(
    r"(?P<sign>[-+−(]?)\s*(?P<before>(?:[A-Z]{0,2}[$¢£¥₠-⃏]|[A-Z]{3}(?=\s)|Rs\.?)?)\s*"
    r"(?P<late_sign>[-−]?)(?P<digits>\.?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+)?)"
    r"\s*(?P<after>[%$¢£¥₠-⃏°]?(?:[^\W\d_]{1,8}[23]?(?:/[^\W\d_]{1,4})?\.?)?)\)?"
)
_STYLES = {
    point: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{2,3}})*[{group}'’\s]\d{{3}})"
        rf"(?:[{point}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_AGREEING = 0.95  # The rest, such as "n/a", become gaps.


@record("quantity")
@dataclass(frozen=True)
class Quantity:
    """How one column writes its numbers."""

    unit: str
    point: str
    grouped: bool = False  # Thousands are set apart.

    @classmethod
    def of(cls, values: Sequence[str]) -> "Quantity | None":
        """None unless the values share one unit and leave no doubt about the decimal mark."""
        units = Counter(_unit(match) for match in map(_PARTS.fullmatch, values) if match)
        if not units:
            return None
        by_point, by_comma = (cls(units.most_common(1)[0][0], point) for point in ".,")
        points, commas = by_point.parse(values), by_comma.parse(values)
        n_points, n_commas = np.isfinite(points).sum(), np.isfinite(commas).sum()
        # "1,050" alone may be either. Without any comma, a point is a decimal point.
        doubt = n_points == n_commas and any("," in value for value in values)
        if doubt or max(n_points, n_commas) < _AGREEING * len(values):
            return None
        grouped = any(re.search(r"\d[,'’\s]\d", value) for value in values)
        return replace(by_point, grouped=grouped) if n_points >= n_commas else by_comma

    @property
    def is_plain(self) -> bool:
        """As a program writes numbers."""
        return self == Quantity("", ".")

    def parse(self, values: Sequence[str]) -> np.ndarray:
        """NaN where a value is written otherwise. A bare number is taken to be in the unit."""
        numbers = {value: self._number(value.strip()) for value in set(values)}
        return np.array([numbers[value] for value in values], dtype=float)

    def _number(self, value: str) -> float:
        match = _PARTS.fullmatch(value) if len(value) < 64 else None
        if not match or _unit(match) not in (self.unit, ""):
            return np.nan
        if not _STYLES[self.point].fullmatch(match["digits"]):
            return np.nan
        number = float(re.sub(rf"[^\deE+\-{self.point}]", "", match["digits"]).replace(",", "."))
        return -number if match["sign"] not in ("", "+") or match["late_sign"] else number


def _unit(match: re.Match[str]) -> str:
    return (match["before"] + match["after"]).lower()
