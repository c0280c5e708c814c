"""The cells that AutoGluon's own generator gets: as they came, unless it would crash or drift."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import WHOLE, cell_text, column_texts
from autogluon_case.table.readings.dates import Dates
from autogluon_case.table.readings.flags import Flag
from autogluon_case.table.readings.lists import Vectors
from autogluon_case.table.spec import Table

_TYPED = "iufbMm"
_MOST_SPELLINGS = 10_000
_CONTAINERS = (list, dict, set, np.ndarray, bytes, bytearray)


@record("stock cells")
@dataclass(frozen=True)
class StockCells:
    """Gives a cell that comes in another type than at fit the form that its column had then.

    ``are_texts`` tells, of each column that was not typed, whether it held only strings. For those
    of flags, numbers and dates, ``spellings`` pairs meanings with cells, the commonest last.
    """

    are_texts: dict[str, bool]
    spellings: dict[str, list[tuple[Any, Any]]]

    @classmethod
    def fit(cls, X: pd.DataFrame, table: Table) -> "StockCells":
        untyped = [name for name in X if X[name].dtype.kind not in _TYPED]
        spellings = {}
        for name in untyped:
            if (meanings := _meanings(table, name)) is not None:
                pairs = pd.DataFrame({"meaning": meanings, "cell": hashable(X[[name]])[name]})
                counts = pairs.astype(object).value_counts(sort=False).sort_values(kind="stable")
                counts = (
                    counts if isinstance(table.spec[name].reading, Flag) else counts[counts > 1]
                )
                spellings[name] = counts.index[-_MOST_SPELLINGS:].tolist()
        return cls({name: _holds_only_text(X[name]) for name in untyped}, spellings)

    def __call__(self, X: pd.DataFrame, table: Table) -> pd.DataFrame:
        frame = X.copy(deep=False)
        for name in X:
            if name in table.spec and (cells := self._changed(X[name], table, name)) is not None:
                frame[name] = cells
        return hashable(frame, is_whole=True)

    def _changed(self, cells: pd.Series, table: Table, name: str) -> Any:
        """Return None if the cells will do as they are."""
        reading, was_text = table.spec[name].reading, self.are_texts.get(name)
        if isinstance(reading, Vectors):
            return np.nan  # AutoGluon cannot take them, and our own columns stand for them.
        if was_text is None:
            if isinstance(reading, Dates):
                return reading.typed(table.numbers(name)[:, 0])
            if isinstance(reading, Flag):
                return table.frame[name]
            return None if cells.dtype.kind in "iufb" else table.numbers(name)[:, 0]
        is_flag, spellings = isinstance(reading, Flag), self.spellings.get(name, [])
        if not (was_text or spellings) or (was_text and not is_flag and _holds_only_text(cells)):
            return None
        values = cells.to_numpy(object, copy=True)
        is_foreign = np.array([isinstance(value, str) != was_text for value in values], bool)
        if is_flag:
            is_foreign = ~cells.astype(object).isin([cell for _, cell in spellings]).to_numpy()
        if not len(rows := np.flatnonzero(is_foreign & cells.notna().to_numpy())):
            return None
        if was_text:
            foreign = hashable(cells.iloc[rows].to_frame(), is_whole=True)[name]
            values[rows] = column_texts(foreign, short=False, limit=WHOLE)
        if spellings:
            known, meanings = dict(spellings), _meanings(table.only([name]).take(rows), name)
            values[rows] = [*map(known.get, np.asarray(meanings), values[rows])]
        return pd.Series(values, cells.index, object)


def _meanings(table: Table, name: str) -> np.ndarray | None:
    """Return a value that all spellings of a cell share, if its column has such values."""
    reading = table.spec[name].reading
    if isinstance(reading, Flag):
        return table.frame[name].to_numpy(object)
    return table.numbers(name)[:, 0] if reading.is_whole_cell else None


def _holds_only_text(cells: pd.Series) -> bool:
    return pd.api.types.infer_dtype(cells.to_numpy(object)[cells.notna()]) in ("string", "empty")


def _whole_text(value: Any) -> str:
    """Return what ``cell_text`` would, with no item of a container left out."""
    if isinstance(value, dict):
        return ", ".join(f"{cell_text(key)}: {_whole_text(item)}" for key, item in value.items())
    if isinstance(value, set | frozenset):
        return ", ".join(sorted(map(_whole_text, value)))
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(_whole_text, value))
    return cell_text(value, limit=WHOLE)


def whole_vectors(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Write vectors out, for one of ours inside another generator, which passes on only text."""
    frame = frame.copy(deep=False)
    for name in table.spec.read_as(Vectors, among=[n for n in frame if n in table.spec]):
        frame[name] = [None if v is None else str(v.tolist()) for v in table.frame[name]]
    return frame


def hashable(frame: pd.DataFrame, is_whole: bool = False) -> pd.DataFrame:
    """Turn lists and bytes into text, since AutoGluon's own generators fail on them."""
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            boxed = np.array([isinstance(value, _CONTAINERS) for value in column], dtype=bool)
            if boxed.any():
                values, cells = column.to_numpy(copy=True), column[boxed]
                values[boxed] = (
                    [*map(_whole_text, cells)] if is_whole else column_texts(cells, short=False)
                )
                frame[name] = values
    return frame


def composed(frame: pd.DataFrame) -> pd.DataFrame:
    """One spelling of each Unicode text, or AutoGluon would take "é" and "e\u0301" for two."""
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        may_hold_text = column.dtype == object or column.dtype in ("string", "category")
        texts = (v for v in column.unique() if isinstance(v, str)) if may_hold_text else ()
        spelt = {t: c for t in texts if (c := unicodedata.normalize("NFC", t)) != t}
        if spelt:
            dtype = "category" if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
            frame[name] = column.astype(object).map(lambda v, s=spelt: s.get(v, v)).astype(dtype)
    return frame
