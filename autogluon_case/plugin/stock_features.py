"""AutoGluon's own generators, and frames as they need them."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from autogluon.features.generators import AutoMLPipelineFeatureGenerator
from autogluon.features.vectorizers import vectorizer_auto_ml_default

from autogluon_case.planning.budget import TIMED_ROWS
from autogluon_case.plugin.task import Task
from autogluon_case.table.cells import column_texts
from autogluon_case.table.frames import sample_rows
from autogluon_case.table.readings.amounts import Amount
from autogluon_case.table.readings.base import with_texts
from autogluon_case.table.readings.dates import Dates, DoubtfulDates
from autogluon_case.table.readings.flags import Flag
from autogluon_case.table.readings.lists import Vectors
from autogluon_case.table.spec import Table

# AutoGluon's n-grams are dense, and its models copy them as floats. The probe has its own.
_MOST_NGRAM_CELLS = 160_000_000
_MANY_ROWS = 4000
_NGRAMS_ON_MANY_ROWS = 2000  # The rest take trees three times as long, for .002 of their score.
_CONTAINERS = (list, dict, set, np.ndarray, bytes, bytearray)


def default_generator(task: Task, X: pd.DataFrame) -> AutoMLPipelineFeatureGenerator:
    counter, n_rows, options = vectorizer_auto_ml_default(), len(X), {}
    if task.has_probe:
        most = _NGRAMS_ON_MANY_ROWS if n_rows >= _MANY_ROWS else counter.max_features
        counter.max_features = min(most, _MOST_NGRAM_CELLS // n_rows)
        if (
            task.budget.is_limited
            and _seconds_to_count(X, task) > task.budget.part("stock n-grams").left
        ):
            options = {"enable_text_ngram_features": False}
        if task.budget.row_seconds < np.inf:  # The readers make better use of that time.
            options = {f"enable_text_{kind}_features": False for kind in ("ngram", "special")}
    return AutoMLPipelineFeatureGenerator(**{"vectorizer": counter} | options | task.base_options)


def _seconds_to_count(X: pd.DataFrame, task: Task) -> float:
    """AutoGluon counts all texts twice."""
    sample = sample_rows(X, TIMED_ROWS).select_dtypes([object, "string"])
    texts = [" ".join(cell for cell in row if isinstance(cell, str)) for row in sample.to_numpy()]
    counter = vectorizer_auto_ml_default().set_params(min_df=1)
    seconds = task.budget.stopwatch().once(lambda: counter.fit([*texts, "no text"]))
    return 2 * seconds * len(X) / len(sample)


def plainly(table: Table) -> pd.DataFrame:
    """Each column as our spec reads it, so that AutoGluon neither guesses at it nor fails on it."""
    frame = table.frame.copy(deep=False)
    for name in table.frame:
        if name in table.spec and (plain := _plain(table, name)) is not None:
            frame[name] = plain
    return frame


def _plain(table: Table, name: str) -> Any:
    """Text or typed as it was at fit, or None if the cells will do as they are."""
    column, cells = table.spec[name], table.frame[name]
    reading, is_typed_now = column.reading, cells.dtype.kind in "iufb"
    if isinstance(reading, Vectors):
        return np.nan  # Our own columns stand for it.
    if isinstance(reading, Dates):
        seconds = table.numbers(name)[:, 0]
        return (
            reading.typed(seconds)
            if column.is_typed
            else with_texts(cells, reading.spell(seconds, False))
        )
    if isinstance(reading, DoubtfulDates) or (isinstance(reading, Amount) and reading.is_time):
        return table.numbers(name)[:, 0]  # It would take "2:41:07" for a time of today.
    if isinstance(reading, Amount) and column.is_typed:
        return None if is_typed_now else table.numbers(name)[:, 0]
    if column.is_number:
        return with_texts(cells, table.spelt(name))
    was_text = column.strips_markup and not isinstance(reading, Flag)
    return with_texts(cells, table.texts(name)) if was_text and is_typed_now else None


def whole_vectors(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """For one of ours inside another generator, which passes on only text."""
    frame = frame.copy(deep=False)
    for name in table.spec.read_as(Vectors, among=[n for n in frame if n in table.spec]):
        frame[name] = [None if v is None else str(v.tolist()) for v in table.frame[name]]
    return frame


def hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """Lists and bytes become text: AutoGluon's own generators fail on them."""
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            boxed = np.array([isinstance(value, _CONTAINERS) for value in column], dtype=bool)
            if boxed.any():
                values = column.to_numpy(copy=True)
                values[boxed] = column_texts(column[boxed], short=False)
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
