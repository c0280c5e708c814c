"""AutoGluon's own generator, held to the fit's limits."""

import numpy as np
import pandas as pd
from autogluon.features.generators import AutoMLPipelineFeatureGenerator
from autogluon.features.vectorizers import vectorizer_auto_ml_default

from autogluon_case.planning.budget import TIMED_ROWS
from autogluon_case.plugin.task import Task
from autogluon_case.table.frames import sample_rows

# AutoGluon's n-grams are dense, and its models copy them as floats. The probe has its own.
_MOST_NGRAM_CELLS = 160_000_000
_MANY_ROWS = 4000
_NGRAMS_ON_MANY_ROWS = 2000  # The rest take trees three times as long, for .002 of their score.


def default_generator(task: Task, X: pd.DataFrame) -> AutoMLPipelineFeatureGenerator:
    counter, n_rows, options = vectorizer_auto_ml_default(), len(X), {}
    if task.has_probe:
        is_pressed = task.budget.is_limited and n_rows >= _MANY_ROWS
        most = _NGRAMS_ON_MANY_ROWS if is_pressed else counter.max_features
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
