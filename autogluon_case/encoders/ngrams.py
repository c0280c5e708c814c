"""TF-IDF of character n-grams, which sees the spelling that a small model blurs."""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline

from autogluon_case.text.cells import column_texts
from autogluon_case.text.columns import TableProfile

_MAX_COLUMNS = 8
_FIT_ROWS = 10_000


def ngram_columns(profile: TableProfile, among: list[str] | None = None) -> list[str]:
    return profile.most_varied(_MAX_COLUMNS, ("words", "code", "digit code"), among)


class NgramCounter(HashingVectorizer):
    """No n-gram crosses a space, so each distinct word need be hashed only once."""

    def transform(self, X: Iterable[str]) -> sparse.csr_matrix:
        numbers, words, ends = {"": 0}, array("i"), [0]
        for text in X:
            words.extend(numbers.setdefault(word, len(numbers)) for word in text.split())
            ends.append(len(words))
        ones, shape = np.ones(len(words), self.dtype), (len(ends) - 1, len(numbers))
        counts = sparse.csr_matrix((ones, words, ends), shape) @ super().transform(list(numbers))
        return counts.sorted_indices()


def count_ngrams(n_features: int) -> NgramCounter:
    return NgramCounter(
        analyzer="char_wb",
        ngram_range=(3, 4),
        n_features=n_features,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )


class ReducedTfidf:
    """A few dense columns for each varied column."""

    def __init__(self, frame: pd.DataFrame, n_components: int) -> None:
        if len(frame) > _FIT_ROWS:
            frame = frame.sample(_FIT_ROWS, random_state=0)
        self.pipelines: dict[str, Any] = {
            name: make_pipeline(
                count_ngrams(2**12),
                TfidfTransformer(sublinear_tf=True),
                TruncatedSVD(min(n_components, len(frame)), random_state=0),
            ).fit(column_texts(frame[name], short=False))
            for name in frame.columns
        }

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        parts = [np.empty((len(frame), 0), dtype=np.float32)]
        for name, pipeline in self.pipelines.items():
            codes, distinct = pd.factorize(np.array(column_texts(frame[name], short=False), object))
            pieces = np.array_split(np.append(distinct, ""), 1 + len(distinct) // _FIT_ROWS)
            parts.append(np.vstack([pipeline.transform(piece) for piece in pieces])[codes])
        return np.hstack(parts)
