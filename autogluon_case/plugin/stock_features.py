"""AutoGluon's own generators, and frames as they need them."""

import unicodedata

import numpy as np
import pandas as pd
from autogluon.features.generators import AutoMLPipelineFeatureGenerator
from autogluon.features.vectorizers import vectorizer_auto_ml_default

from autogluon_case.planning import budget
from autogluon_case.plugin.task import Task
from autogluon_case.table.cells import column_texts

# AutoGluon's n-grams are dense, and its models copy them as floats. The probe has its own.
_MOST_NGRAM_CELLS = 160_000_000
_NGRAMS_ON_MANY_ROWS = 2000  # The rest take trees three times as long, for .002 of their score.
_CONTAINERS = (list, dict, set, np.ndarray, bytes, bytearray)


def default_generator(task: Task, n_rows: int) -> AutoMLPipelineFeatureGenerator:
    counter = vectorizer_auto_ml_default()
    if task.has_probe:
        most = _NGRAMS_ON_MANY_ROWS if n_rows >= budget.MANY_ROWS else counter.max_features
        counter.max_features = min(most, _MOST_NGRAM_CELLS // n_rows)
    return AutoMLPipelineFeatureGenerator(**{"vectorizer": counter} | task.base_options)


def hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """Lists and bytes become text: AutoGluon's own generators fail on them."""
    frame = frame.copy(deep=False)
    for name in frame.columns[frame.dtypes == "object"]:
        column = frame[name]
        if pd.api.types.infer_dtype(column) != "string":
            boxed = np.array([isinstance(value, _CONTAINERS) for value in column], dtype=bool)
            if boxed.any():
                values = column.to_numpy(copy=True)
                values[boxed] = column_texts(column[boxed], short=False)
                frame[name] = values
    return frame


def composed(frame: pd.DataFrame) -> pd.DataFrame:
    """One spelling of each Unicode text, or AutoGluon would take "é" and "e\u0301" for two."""
    frame = frame.copy(deep=False)
    for name, column in frame.select_dtypes(["object", "string", "category"]).items():
        texts = (value for value in column.unique() if isinstance(value, str))
        spelt = {t: c for t in texts if (c := unicodedata.normalize("NFC", t)) != t}
        if spelt:
            dtype = "category" if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
            frame[name] = column.astype(object).map(lambda v, s=spelt: s.get(v, v)).astype(dtype)
    return frame
