"""Scaling and PCA, kept as plain arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

_EXACT_UP_TO = 600


class Embedded(NamedTuple):
    vectors: np.ndarray
    prefixes: np.ndarray  # The prefix that each row was embedded against.


@dataclass(frozen=True)
class Projection:
    """``shifts`` is what each spare prefix adds to a vector, which would mark context rows."""

    shifts: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(
        cls, sample: Embedded, shifts: np.ndarray, n_components: int, standardize: bool
    ) -> "Projection":
        """Gives fewer components when there are too few distinct rows to span them."""
        vectors = sample.vectors - shifts[sample.prefixes]
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = vectors - mean
        spread = centred.std(axis=0)
        scale = np.where(spread > 1e-6 * np.abs(mean), spread, np.float32(1))
        distinct = len({row.tobytes() for row in vectors})
        count = min(n_components, distinct - 1, vectors.shape[1])
        if count == 0:
            return cls(shifts, mean, scale, np.zeros((1, len(mean)), dtype=np.float32))
        solver = "full" if min(vectors.shape) <= _EXACT_UP_TO else "randomized"
        pca = PCA(count, svd_solver=solver, random_state=0)
        pca.fit(centred / scale if standardize else centred)
        return cls(shifts, mean, scale, pca.components_ if standardize else pca.components_ * scale)

    def scaled(self, rows: Embedded) -> np.ndarray:
        return (rows.vectors - self.shifts[rows.prefixes] - self.mean) / self.scale

    def __call__(self, rows: Embedded) -> np.ndarray:
        # In float64, so that a row's result does not depend on how many rows come with it.
        return (self.scaled(rows) @ self.components.T.astype(np.float64)).astype(np.float32)
