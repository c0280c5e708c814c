"""AutoGluon's own generator gets the cells as they came, unless it would crash or drift."""

import operator
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import TYPED, WHOLE, cell_text, column_texts
from autogluon_case.table.readings.dates import Dates
from autogluon_case.table.readings.flags import Flag
from autogluon_case.table.readings.lists import Vectors
from autogluon_case.table.spec import Table

_MOST_SPELLINGS, _LONGEST = 10_000, 200
_CONTAINERS = (list, dict, set, np.ndarray, bytes, bytearray)


@record("stock cells")
@dataclass(frozen=True)
class StockCells:
    """It gives a cell that comes in another type or spelling than at fit the form that it had then.

    ``are_texts`` tells, of each column that was not typed, whether it held strings. All of its
    cells then become strings, since AutoGluon 1.6.4 cannot sort a mix.
    ``spellings`` has the meaning of each cell that recurred, the cell, and whether no other cell
    had that meaning. The commonest come last.
    """

    are_texts: dict[str, bool]
    spellings: dict[str, list[tuple[Any, Any, bool]]]

    @classmethod
    def fit(cls, X: pd.DataFrame, table: Table) -> "StockCells":
        untyped = [name for name in X if X[name].dtype.kind not in TYPED]
        are_texts, spellings = {name: _holds_text(X[name]) for name in untyped}, {}
        for name in (name for name in untyped if table.spec[name].usual):
            given = hashable(X[[name]], is_whole=True)[name].to_numpy(object)
            codes, cells = pd.factorize(_as_texts(given) if are_texts[name] else given)
            found, rows, counts = np.unique(codes, return_index=True, return_counts=True)
            rows, counts = rows[found >= 0], counts[found >= 0]
            order = np.argsort(counts, kind="stable")[-_MOST_SPELLINGS:]
            if len(order := order[counts[order] > 1 - (table.spec[name].kind == "flag")]):
                meanings = pd.Series(_meanings(table.only([name]).take(rows), name, cells))
                is_alone = ~meanings.duplicated(keep=False)
                spelt = zip(meanings[order], cells[order], is_alone[order], strict=True)
                spellings[name] = [each for each in spelt if pd.notna(each[0])]
        return cls(are_texts, spellings)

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
        return self._respelt(cells, table.only([name]), name, was_text)

    def _respelt(self, cells: pd.Series, table: Table, name: str, was_text: bool) -> Any:
        column, (seen, usual, only) = table.spec[name], self._lookups.get(name, (set(), {}, {}))
        if was_text and column.casing and column.casing.is_sure and not column.had_markup:
            cells = column.casing(cells)
        values = hashable(cells.to_frame(), is_whole=True)[name].to_numpy(object, copy=True)
        is_flag = isinstance(column.reading, Flag)
        is_foreign = np.array([is_flag or isinstance(v, str) != was_text for v in values], bool)
        is_new = cells.notna().to_numpy() & np.array([v not in seen for v in values], bool)
        values = _as_texts(values) if was_text else values
        if seen and len(rows := np.flatnonzero(is_new)):
            meanings = _meanings(table.take(rows), name, values[rows])
            for row, meaning in zip(rows, meanings, strict=True):
                values[row] = (usual if is_foreign[row] else only).get(meaning, values[row])
        is_same = all(map(operator.is_, values, cells.to_numpy(object)))
        return cells if is_same else pd.Series(values, cells.index, object)

    @cached_property
    def _lookups(self) -> dict[str, tuple[set[Any], dict[Any, Any], dict[Any, Any]]]:
        """Return each column's cells, its commonest cell of each meaning, and those that were
        alone.
        """
        return {
            name: (
                {cell for _, cell, _ in spelt},
                {meaning: cell for meaning, cell, _ in spelt},
                {meaning: cell for meaning, cell, is_alone in spelt if is_alone},
            )
            for name, spelt in self.spellings.items()
        }


def _meanings(table: Table, name: str, cells: np.ndarray) -> list[Any]:
    """Return a value that all spellings of a cell share, or NaN."""
    reading = table.spec[name].reading
    if isinstance(reading, Flag):
        return table.frame[name].tolist()
    is_number = reading.is_whole_cell and table.spec[name].kind != "code"  # 5.10 may not be 5.1.
    exact = table.exact(name) if is_number else np.full(len(cells), np.nan)
    texts = column_texts(pd.Series(cells, dtype=object), short=False, limit=_LONGEST + 1)
    keys = (" ".join(text.lower().split()) if len(text) <= _LONGEST else np.nan for text in texts)
    return [key if x != x else x for key, x in zip(keys, exact.tolist(), strict=True)]


def _holds_text(cells: pd.Series) -> bool:
    filled = cells.dropna().tolist()
    return not filled or any(isinstance(cell, str) for cell in filled)


def _as_texts(cells: np.ndarray) -> np.ndarray:
    """Return a copy in which all but the gaps are strings."""
    rows = [n for n in np.flatnonzero(pd.notna(cells)) if not isinstance(cells[n], str)]
    texts = cells.copy()
    texts[rows] = column_texts(pd.Series(cells[rows], dtype=object), short=False, limit=WHOLE)
    return texts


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
                frame[name] = pd.Series(values, frame.index, object)
    return frame


def composed(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each Unicode text one spelling, or AutoGluon would take "é" and "é" for two."""
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        may_hold_text = column.dtype == object or column.dtype in ("string", "category")
        texts = (v for v in column.unique() if isinstance(v, str)) if may_hold_text else ()
        spelt = {t: c for t in texts if (c := unicodedata.normalize("NFC", t)) != t}
        if spelt:
            dtype = "category" if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
            frame[name] = column.astype(object).map(lambda v, s=spelt: s.get(v, v)).astype(dtype)
    return frame
