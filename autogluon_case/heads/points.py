"""Rows are points here, and each column has a similarity of its own, from 1 to about 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr
from sklearn.utils.extmath import row_norms

from autogluon_case.encoders.blocks import Block, Blocks
from autogluon_case.encoders.projection import Axes, along, principal_axes
from autogluon_case.storage.state import record
from autogluon_case.table.grams import mixed

SKETCH = 384
COMPONENTS = 96
MOST_COLUMNS = 64  # Of numbers, or of categories. More are compared all at once.


@record("points")
@dataclass(frozen=True)
class KernelInputs:
    """Ranks are alike by their difference, levels by being equal, and directions by their cosine.

    Directions are kept at a byte a dimension, and compared ``in_floats``.
    """

    ranks: np.ndarray
    levels: np.ndarray
    directions: list[np.ndarray]

    def __len__(self) -> int:
        return len(self.ranks)

    def __getitem__(self, rows: Any) -> "KernelInputs":
        return KernelInputs(self.ranks[rows], self.levels[rows], [d[rows] for d in self.directions])

    @property
    def n_columns(self) -> int:
        return self.ranks.shape[1] + self.levels.shape[1] + len(self.directions)

    def in_floats(self, dtype: Any = np.float32) -> "KernelInputs":
        blocks = (block.astype(dtype) for block in self.directions)
        units = [block / np.maximum(row_norms(block), 1)[:, None] for block in blocks]
        return KernelInputs(self.ranks.astype(dtype), self.levels, units)

    def distances(self, other: "KernelInputs") -> np.ndarray:
        """Return one less each column's similarity, as (columns, these rows, the other's rows)."""
        found = np.empty((self.n_columns, len(self), len(other)), self.ranks.dtype)
        layers = iter(found)
        for own, others in zip(self.ranks.T, other.ranks.T.copy(), strict=True):
            np.abs(np.subtract(own[:, None], others, out=(layer := next(layers))), out=layer)
        for own, others in zip(self.levels.T, other.levels.T.copy(), strict=True):
            np.not_equal(own[:, None], others, out=next(layers))
        for own, others in zip(self.directions, other.directions, strict=True):
            np.subtract(1, np.matmul(own, others.T, out=(layer := next(layers))), out=layer)
        return found


@record("placing")
@dataclass(frozen=True)
class KernelInputEncoder:
    """It makes points of a probe's features."""

    axes: dict[str, Axes]

    @classmethod
    def fit(cls, features: Blocks) -> "KernelInputEncoder":
        dense = features.of("embedding", "vectors").items()
        return cls({name: principal_axes(block, COMPONENTS) for name, block in dense})

    def __call__(self, features: Blocks, n_rows: int) -> KernelInputs:
        ranks = ndtr(features.get("numbers", np.empty((n_rows, 0))))
        levels = features.get("levels", np.empty((n_rows, 0), np.int32))
        directions = [along(features[name], axes) for name, axes in self.axes.items()]
        counts = (features.of("characters") or features.of("words")) | features.of("tags")
        directions += [sketch(block) for block in counts.values()]
        if ranks.shape[1] > MOST_COLUMNS:
            ranks, directions = ranks[:, :0], [*directions, sketch(ranks - 0.5)]
        if levels.shape[1] > MOST_COLUMNS:
            levels, directions = levels[:, :0], [*directions, sketch(features["categories"])]
        return KernelInputs(ranks.astype(np.float32), levels, [*map(_in_bytes, directions)])


def sketch(block: Block) -> np.ndarray:
    """Add features up in fewer columns, with random signs. That keeps cosines, roughly."""
    if block.shape[1] <= SKETCH:
        return (block.toarray() if sparse.issparse(block) else block).astype(np.float32)
    block = sparse.csr_matrix(block)
    hashes = mixed(block.indices + 1) >> np.uint64(40)
    signed = block.data * (1 - 2 * (hashes & np.uint64(1)).astype(np.float32))
    columns = ((hashes >> np.uint64(1)) % np.uint64(SKETCH)).astype(np.int32)
    return sparse.csr_matrix((signed, columns, block.indptr), (block.shape[0], SKETCH)).toarray()


def _in_bytes(block: np.ndarray) -> np.ndarray:
    largest = np.abs(block).max(axis=1, keepdims=True)
    return np.rint(block * (127 / np.maximum(largest, 1e-3))).astype(np.int8)
