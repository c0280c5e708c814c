"""TF-IDF of n-grams, which sees the spelling that a small model blurs."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline

from autogluon_case.encoders.base import Blocks
from autogluon_case.text.cells import LONG_CELL_CHARS, column_texts
from autogluon_case.text.columns import TableProfile
from autogluon_case.text.frames import sample_rows
from autogluon_case.text.grams import Unit, count_grams, split_by_length

MAX_FEATURES = 1 << 18
_MAX_COLUMNS = 8
_FIT_ROWS = 10_000
_CHARS_AT_ONCE = 1 << 21


def ngram_columns(profile: TableProfile, among: list[str] | None = None) -> list[str]:
    return profile.most_varied(_MAX_COLUMNS, ("words", "code", "digit code"), among)


def grams_per_row(column: pd.Series, cell_chars: int = LONG_CELL_CHARS) -> float:
    texts = column_texts(column, short=False, limit=cell_chars)
    return sum(count_grams(texts, unit).nnz for unit in get_args(Unit)) / len(texts)


class Tfidf(TransformerMixin, BaseEstimator):
    """A column for each n-gram that was seen, or for the commonest ``max_features``."""

    def __init__(self, unit: Unit, max_features: int) -> None:
        self.unit = unit
        self.max_features = max_features

    def fit_transform(self, texts: Sequence[str], y: Any = None) -> sparse.csr_matrix:
        parts = self._counts(texts)
        rows_with = np.zeros(parts[0].shape[1], dtype=np.int32)
        for part in parts:
            np.add.at(rows_with, part.indices, np.int32(1))
        # Feature 0 is always there, so that a blank column still has one.
        seen = np.union1d(np.flatnonzero(rows_with), [0])
        kept = np.sort(seen[np.argsort(-rows_with[seen], kind="stable")[: self.max_features]])
        self.features_ = pd.Index(kept.astype(np.int32))
        # The last is for any other n-gram, which has no column but still lengthens its row.
        rarity = (1 + len(texts)) / (1 + np.append(rows_with[kept], 1))
        self.idf_ = 1 + np.log(rarity, dtype=np.float32)
        return self._weighted(parts)

    def fit(self, texts: Sequence[str], y: Any = None) -> "Tfidf":
        self.fit_transform(texts)
        return self

    def transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        return self._weighted(self._counts(texts))

    def _counts(self, texts: Sequence[str]) -> list[sparse.csr_matrix]:
        parts = list(split_by_length(texts, _CHARS_AT_ONCE)) or [[]]
        return [count_grams(part, self.unit) for part in parts]

    def _weighted(self, parts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
        for number, counts in enumerate(parts):
            columns = self.features_.get_indexer(counts.indices).astype(np.int32)
            values = (1 + np.log(counts.data)) * self.idf_[columns]
            rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
            values /= np.sqrt(np.bincount(rows, values**2)).astype(np.float32)[rows]
            seen = columns >= 0
            ends = np.append(0, np.cumsum(seen))[counts.indptr]
            shape = (counts.shape[0], len(self.features_))
            parts[number] = sparse.csr_matrix((values[seen], columns[seen], ends), shape)
        return sparse.vstack(parts, format="csr")


class NgramEncoder:
    """Two sparse blocks for each column: characters and words."""

    def __init__(self, cell_chars: int = LONG_CELL_CHARS, max_features: int = MAX_FEATURES) -> None:
        self.cell_chars, self.max_features = cell_chars, max_features
        self.vectorizers: dict[str, dict[str, Any]] = {}

    def fit(self, frame: pd.DataFrame) -> Blocks:
        self.vectorizers = {
            name: {unit: Tfidf(unit, self.max_features) for unit in get_args(Unit)}
            for name in frame.columns
        }
        return self._blocks(frame, "fit_transform")

    def encode(self, frame: pd.DataFrame) -> Blocks:
        return self._blocks(frame, "transform")

    def _blocks(self, frame: pd.DataFrame, method: str) -> Blocks:
        blocks = {}
        for name, vectorizers in self.vectorizers.items():
            texts = column_texts(frame[name], short=False, limit=self.cell_chars)
            for unit, vectorizer in vectorizers.items():
                blocks[f"{unit} of {name}"] = getattr(vectorizer, method)(texts)
        return blocks


class ReducedTfidf:
    """A few dense columns for each varied column."""

    def __init__(self, frame: pd.DataFrame, n_components: int, cell_chars: int) -> None:
        self.cell_chars = cell_chars
        self.pipelines: dict[str, Any] = {}
        for name, column in sample_rows(frame, _FIT_ROWS).items():
            tfidf = Tfidf("characters", 1 << 12)
            weights = tfidf.fit_transform(self._texts(column))
            if weights.shape[1] > 1:
                svd = TruncatedSVD(min(n_components, *weights.shape), random_state=0)
                self.pipelines[name] = make_pipeline(tfidf, svd.fit(weights))

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        parts = [np.empty((len(frame), 0), dtype=np.float32)]
        for name, pipeline in self.pipelines.items():
            texts = self._texts(frame[name])
            pieces = split_by_length([*texts, ""], _CHARS_AT_ONCE)  # SVD refuses no rows at all.
            parts.append(np.vstack([pipeline.transform(piece) for piece in pieces])[:-1])
        return np.hstack(parts)

    def _texts(self, column: pd.Series) -> list[str]:
        return column_texts(column, short=False, limit=self.cell_chars)
