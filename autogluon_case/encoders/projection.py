"""Dense blocks are scaled and reduced by PCA, which is stored as plain arrays."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA

from autogluon_case.storage.state import record

SAMPLE_ROWS = 4096  # Scaling and PCA are fitted on this many.
_EXACT_UP_TO = 600
_CACHED_ROWS = 128  # Their float64 copy stays in the processor's cache.


@record("projection")
@dataclass(frozen=True)
class Projection:
    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, n_components: int, standardize: bool) -> "Projection":
        """Gives fewer components when there are too few distinct rows to span them."""
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = vectors - mean
        spread = centred.std(axis=0)
        scale = np.where(spread > 1e-6 * np.abs(mean), spread, np.float32(1))
        distinct = len({row.tobytes() for row in vectors})
        count = min(n_components, distinct - 1, vectors.shape[1])
        if count == 0:
            return cls(mean, scale, np.zeros((1, len(mean)), dtype=np.float32))
        solver = "full" if min(vectors.shape) <= _EXACT_UP_TO else "randomized"
        pca = PCA(count, svd_solver=solver, random_state=0)
        pca.fit(centred / scale if standardize else centred)
        return cls(mean, scale, pca.components_ if standardize else pca.components_ * scale)

    def scaled(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors - self.mean
        return np.divide(centred, self.scale, out=centred)

    def rotated(self, scaled: np.ndarray) -> np.ndarray:
        # In float64, so that a row's result does not depend on how many rows come with it.
        components = self.components.T.astype(np.float64)
        parts = np.split(scaled, range(_CACHED_ROWS, len(scaled), _CACHED_ROWS))
        return np.concatenate([part @ components for part in parts]).astype(np.float32)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.rotated(self.scaled(vectors))
