"""AutoGluon's own generator is held to the fit's limits here."""

import numpy as np
import pandas as pd
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.common.features.types import S_TEXT
from autogluon.features.generators import (
    AutoMLPipelineFeatureGenerator,
    TextSpecialFeatureGenerator,
)
from autogluon.features.vectorizers import vectorizer_auto_ml_default

from autogluon_case.planning.budget import TIMED_ROWS
from autogluon_case.plugin.task import Task
from autogluon_case.table.frames import sample_rows

# AutoGluon's n-grams are dense, and its models copy them as floats. The probe has its own.
_MOST_NGRAM_CELLS = 160_000_000
_TIMED_CHARS = 200_000
_MANY_ROWS = 4000
_NGRAMS_ON_MANY_ROWS = 2000  # The rest take trees three times as long, for .002 of their score.


def default_generator(task: Task, X: pd.DataFrame) -> AutoMLPipelineFeatureGenerator:
    """Return AutoGluon's default generator, with the text features that the fit can afford."""
    counter, n_rows, options = vectorizer_auto_ml_default(), len(X), {}
    if task.has_probe:
        is_pressed = task.budget.is_limited and n_rows >= _MANY_ROWS
        most = _NGRAMS_ON_MANY_ROWS if is_pressed else counter.max_features
        counter.max_features = min(most, _MOST_NGRAM_CELLS // n_rows)
        if task.budget.is_limited:
            shares = {"ngram": task.budget.part("stock n-grams"), "special": task.budget}
            seconds = _seconds_for_text(X, task)
            late = [kind for kind, share in shares.items() if seconds[kind] > share.left]
            options = {f"enable_text_{kind}_features": False for kind in late}
        if task.budget.row_seconds < np.inf:  # The readers make better use of that time.
            options = {f"enable_text_{kind}_features": False for kind in ("ngram", "special")}
    return AutoMLPipelineFeatureGenerator(**{"vectorizer": counter} | options | task.base_options)


def _seconds_for_text(X: pd.DataFrame, task: Task) -> dict[str, float]:
    """Return about what its n-grams and its counts of characters would take."""
    sample = sample_rows(X, TIMED_ROWS).select_dtypes([object, "string"])
    rows = [" ".join(cell for cell in row if isinstance(cell, str)) for row in sample.to_numpy()]
    texts = [*rows[: 1 + np.searchsorted(np.cumsum([*map(len, rows)]), _TIMED_CHARS)], "no text"]
    counter, watch = vectorizer_auto_ml_default().set_params(min_df=1), task.budget.stopwatch()
    special = TextSpecialFeatureGenerator(bin_features=False, verbosity=0)
    frame, types = (
        pd.DataFrame({"text": texts}),
        FeatureMetadata({"text": "object"}, {S_TEXT: ["text"]}),
    )
    times = len(X) / len(texts)
    return {
        "ngram": 2 * times * watch.once(lambda: counter.fit(texts)),  # It counts all texts twice.
        "special": times
        * watch.once(lambda: special.fit_transform(frame, feature_metadata_in=types)),
    }
