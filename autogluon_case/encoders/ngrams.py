"""N-grams see the spelling that a small model blurs. Here they are counted and weighted."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.storage.state import record
from autogluon_case.table.cells import LONG_CELL_CHARS
from autogluon_case.table.grams import Unit, count_grams
from autogluon_case.table.spec import Names, Table

UNITS = get_args(Unit)
ROLES = (*UNITS, "tags")  # Of all blocks of counts.
_MAX_COLUMNS = 8
_FIT_ROWS = 10_000
_REDUCED_FEATURES = 1 << 12
_ENTRIES_AT_ONCE = 1 << 22


def ngram_columns(table: Table, among: Names = None) -> list[str]:
    """Return the most varied columns of words or codes, whose n-grams are counted."""
    return table.most_varied(_MAX_COLUMNS, ("words", "code", "digit code"), among)


@record("n-gram encoder")
@dataclass(frozen=True)
class NgramEncoder:
    """It makes two blocks of counts for each column: characters and words."""

    columns: list[str]
    cell_chars: int = LONG_CELL_CHARS
    trims: bool = False  # Leaves out a column's boilerplate.

    def encode(self, table: Table) -> Blocks:
        blocks = Blocks()
        for name in self.columns:
            texts = table.texts(name, limit=self.cell_chars, trimmed=self.trims)
            blocks |= {f"{unit} of {name}": count_grams(texts, unit) for unit in UNITS}
        return blocks


@record("tf-idf")
@dataclass(frozen=True)
class Tfidf:
    """There is a column for each of ``features``.

    The last ``idf`` is for any other n-gram, which has no column but still lengthens its row.
    """

    features: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit(cls, counts: sparse.csr_matrix, max_features: int) -> "Tfidf":
        """Keep the n-grams that most rows have."""
        # Feature 0 is always there, so that a blank column still has one.
        seen, rows_with = np.unique(np.append(counts.indices, np.int32(0)), return_counts=True)
        rows_with[0] -= 1
        kept = np.sort(np.argsort(-rows_with, kind="stable")[:max_features])
        rarity = (1 + counts.shape[0]) / (1 + np.append(rows_with[kept], 1))
        return cls(seen[kept].astype(np.int32), 1 + np.log(rarity, dtype=np.float32))

    def __call__(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        step = max(1, counts.shape[0] * _ENTRIES_AT_ONCE // max(1, counts.nnz))
        if step >= counts.shape[0]:
            return self._weighted(counts)
        parts = (counts[start : start + step] for start in range(0, counts.shape[0], step))
        return sparse.vstack([self._weighted(part) for part in parts], format="csr")

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.features)

    def _weighted(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        columns = self._index.get_indexer(counts.indices).astype(np.int32)
        values = (1 + np.log(counts.data, dtype=np.float32)) * self.idf[columns]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        values /= np.sqrt(np.bincount(rows, values**2)).astype(np.float32)[rows]
        seen = columns >= 0
        ends = np.append(0, np.cumsum(seen))[counts.indptr]
        shape = (counts.shape[0], len(self.features))
        return sparse.csr_matrix((values[seen], columns[seen], ends), shape)


@record("reduced tf-idf")
@dataclass(frozen=True)
class ReducedTfidf:
    """It makes a few dense columns for each block of character counts."""

    steps: dict[str, tuple[Tfidf, np.ndarray]]

    @classmethod
    def fit(cls, blocks: Blocks, n_components: int) -> "ReducedTfidf":
        steps = {}
        for name, counts in blocks.of("characters").items():
            counts = counts[np.random.default_rng(0).permutation(counts.shape[0])[:_FIT_ROWS]]
            tfidf = Tfidf.fit(counts, _REDUCED_FEATURES)
            if (weights := tfidf(counts)).shape[1] > 1:
                svd = TruncatedSVD(min(n_components, *weights.shape), random_state=0)
                steps[name] = tfidf, svd.fit(weights).components_
        return cls(steps)

    def __call__(self, blocks: Blocks) -> list[np.ndarray]:
        return [tfidf(blocks[name]) @ axes.T for name, (tfidf, axes) in self.steps.items()]
