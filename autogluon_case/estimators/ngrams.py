"""TF-IDF of character n-grams, which sees the spelling that a small model blurs."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline

from autogluon_case.text.cells import column_texts
from autogluon_case.text.columns import most_varied

_MAX_COLUMNS = 8


def ngram_columns(frame: pd.DataFrame) -> list[str]:
    return most_varied(frame, _MAX_COLUMNS, kinds=("words", "digit code"))


def count_ngrams(n_features: int) -> HashingVectorizer:
    return HashingVectorizer(
        analyzer="char_wb",
        ngram_range=(3, 4),
        n_features=n_features,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )


class ReducedTfidf:
    """A few dense columns for each varied column: the paper's companion to CASE."""

    def __init__(self, frame: pd.DataFrame, n_components: int) -> None:
        self.pipelines: dict[str, Any] = {
            name: make_pipeline(
                count_ngrams(2**12),
                TfidfTransformer(sublinear_tf=True),
                TruncatedSVD(min(n_components, len(frame)), random_state=0),
            ).fit(column_texts(frame[name], short=False))
            for name in ngram_columns(frame)
        }

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        parts = [
            pipeline.transform(column_texts(frame[name], short=False) or [""])[: len(frame)]
            for name, pipeline in self.pipelines.items()
        ]
        return np.hstack([np.empty((len(frame), 0), dtype=np.float32), *parts])
