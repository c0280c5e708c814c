"""A raw frame as the categories and numbers that ``TableEncoder`` reads."""

import numpy as np
import pandas as pd

from autogluon_case.text.cells import column_texts
from autogluon_case.text.columns import TableProfile, is_typed
from autogluon_case.text.quantities import Quantity

_SAMPLE_ROWS = 1000
_LEVEL_CHARS = 256
_DATE_PARTS = ("month", "day", "dayofweek", "hour")


class TypedColumns:
    """Each column is judged by its values, so that another dtype gives the same result."""

    def __init__(self, profile: TableProfile) -> None:
        self.quantities: dict[str, Quantity] = {}
        self.dates: list[str] = []
        self.levels: dict[str, pd.Index] = {}
        postcodes = profile.of_kinds("digit code")
        for name, column in profile.frame.items():
            if column.dtype.kind in "iuf":
                quantity: Quantity | None = Quantity("", ".")
            elif is_typed(column):
                quantity = None
            else:
                texts = [t for t in column_texts(column.dropna()[:_SAMPLE_ROWS], short=False) if t]
                quantity = profile[name].quantity or Quantity.of(texts)
            if quantity:
                self.quantities[name] = quantity
            elif _holds_dates(column):
                self.dates.append(name)
            if name in postcodes or not (quantity or name in self.dates):
                counts = _levels(column).value_counts()
                # A level seen once is the n-grams' to read.
                self.levels[name] = counts.index[counts > 1].sort_values()
        self.categories = [f"level of {name}" for name in self.levels]
        self.numbers = [f"value of {name}" for name in self.quantities]
        self.numbers += [f"{p} of {name}" for name in self.dates for p in ("time", *_DATE_PARTS)]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.quantities, *self.dates, *self.levels]))

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        values = [levels.get_indexer(_levels(frame[n])) for n, levels in self.levels.items()]
        values += [_numbers(frame[name], quantity) for name, quantity in self.quantities.items()]
        for name in self.dates:
            dates = _dates(frame[name])
            values.append((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy())
            values += [getattr(dates.dt, part).to_numpy(float) for part in _DATE_PARTS]
        columns = dict(zip(self.categories + self.numbers, values, strict=True))
        return pd.DataFrame(columns, index=range(len(frame)))


def _levels(column: pd.Series) -> pd.Series:
    return pd.Series(column_texts(column, short=False, limit=_LEVEL_CHARS), dtype=object)


def _numbers(column: pd.Series, quantity: Quantity) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return quantity.parse(column_texts(column, short=False))


def _dates(column: pd.Series) -> pd.Series:
    """Only the unambiguous spelling, year first, is read from text."""
    if column.dtype.kind == "M":
        return pd.to_datetime(column.astype(object), utc=True)
    return pd.to_datetime(_levels(column), format="ISO8601", utc=True, errors="coerce")


def _holds_dates(column: pd.Series) -> bool:
    sample = column.dropna()[:_SAMPLE_ROWS]
    return len(sample) > 0 and _dates(sample).notna().mean() >= 0.95
