"""Dense blocks are scaled and reduced by PCA, which is stored as plain arrays."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils.extmath import randomized_svd

from autogluon_case.storage.state import record

SAMPLE_ROWS = 4096  # Scaling and PCA are fitted on this many.
_QUICK_ROWS = 2000
_EXACT_UP_TO = 600
_CACHED_ROWS = 128  # Their float64 copy stays in the processor's cache.

Axes = tuple[np.ndarray | np.float32, np.ndarray]  # A mean, and principal components.


@record("projection")
@dataclass(frozen=True)
class Projection:
    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, n_components: int, standardize: bool) -> "Projection":
        """Fit the PCA. It has fewer components where too few distinct rows span them."""
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = vectors - mean
        spread = centred.std(axis=0)
        scale = np.where(spread > 1e-6 * np.abs(mean), spread, np.float32(1))
        distinct = len({row.tobytes() for row in vectors})
        count = min(n_components, distinct - 1, vectors.shape[1])
        if count == 0:
            return cls(mean, scale, np.zeros((1, len(mean)), dtype=np.float32))
        components = _components(centred / scale if standardize else centred, count)
        return cls(mean, scale, components if standardize else components * scale)

    def scaled(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors - self.mean
        return np.divide(centred, self.scale, out=centred)

    def rotated(self, scaled: np.ndarray) -> np.ndarray:
        return along(scaled, (np.float32(0), self.components))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.rotated(self.scaled(vectors))


def principal_axes(block: np.ndarray, count: int) -> Axes:
    """Return the mean and roughly the first principal components, from a sample of the rows."""
    sample = block[:: 1 + len(block) // _QUICK_ROWS].astype(np.float32)
    mean = sample.mean(axis=0)
    return mean, _components(sample - mean, min(count, *sample.shape), is_rough=True)


def along(block: np.ndarray, axes: Axes) -> np.ndarray:
    """Project rows on the axes, in float64, so that a row's result does not depend on its batch."""
    mean, components = axes[0], axes[1].T.astype(np.float64)
    parts = np.split(block, range(_CACHED_ROWS, len(block), _CACHED_ROWS))
    return np.vstack([(part - mean) @ components for part in parts]).astype(np.float32)


def _components(centred: np.ndarray, count: int, is_rough: bool = False) -> np.ndarray:
    if not is_rough and min(centred.shape) <= _EXACT_UP_TO:
        return PCA(count, svd_solver="full").fit(centred).components_
    return randomized_svd(centred, count, n_iter=2 if is_rough else "auto", random_state=0)[2]
