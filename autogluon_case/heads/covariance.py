"""This kernel learns how much each column matters, by marginal likelihood.

It is the sum of the columns' similarities, and of two products of them: where one product counts a
column, rows that differ in it tell little of each other.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from autogluon_case.heads.base import Deadline
from autogluon_case.heads.points import KernelInputs
from autogluon_case.storage.state import record

_BATCH_ROWS = (256, 512)
_BATCHES = 5  # A batch is this part of the rows, within those bounds.
_STEPS, _MOST_STEPS = 20, 160  # For each batch's worth of rows, and in all.
_RATE = 1.6  # Over the root of the steps.
_PRIOR = 1.2  # The spread of a weight's logarithm about its start.
_START = (0.5, 2.0)  # Each product's exponent, between two usual rows.
_LEAST_NOISE = 2e-3
_TILE = 256  # Rows.
_CELLS_AT_ONCE = 1 << 21


@record("covariance")
@dataclass(frozen=True)
class Covariance:
    """``logs`` has a row for each product and one for the sum, and a column for each of the
    points'. Its last column has the products' variances, and the noise's.
    """

    logs: np.ndarray

    @classmethod
    def learn(
        cls,
        points: KernelInputs,
        targets: np.ndarray,
        precision: np.ndarray,
        seed: int,
        deadline: Deadline,
    ) -> "Covariance":
        """Learn the weights by Adam's steps, each on a batch of rows."""
        rng, size = np.random.default_rng(seed), batch_rows(len(points))
        steps, mean, square = min(_MOST_STEPS, _STEPS * len(points) // size), 0.0, 0.0
        evidence = min(len(points) / size, 10) * targets.shape[1] ** 0.5
        for step in range(steps):
            if step == 0 or size < len(points):
                rows = rng.permutation(len(points))[:size]
                batch = points[rows].in_floats()
                distances = batch.distances(batch).reshape(points.n_columns, -1)
            if step == 0:
                logs = start = _start(distances.mean(axis=1))
            gradient = evidence * cls(logs).gradient(distances, targets[rows], precision[rows])
            gradient += (logs - start) / _PRIOR**2
            mean, square = 0.8 * mean + 0.2 * gradient, 0.9 * square + 0.1 * gradient**2
            size_of_gradient = np.sqrt(square / (1 - 0.9 ** (step + 1))) + 1e-2
            stride = mean / (1 - 0.8 ** (step + 1)) / size_of_gradient
            logs = logs - _RATE / steps**0.5 * min(1, 2 - 2 * step / steps) * stride
            if deadline.left < 0:
                break
        return cls(logs)

    @classmethod
    def unlearnt(cls, points: KernelInputs) -> "Covariance":
        """Return a kernel in which all columns count alike. The points are in floats."""
        some = points[: max(_BATCH_ROWS)]
        return cls(_start(some.distances(some).mean(axis=(1, 2))))

    def similarity(self, rows: KernelInputs, others: KernelInputs) -> np.ndarray:
        """Return similarities from 0 to 1, which is that of equal rows."""
        equal = self._parts(np.zeros((rows.n_columns, 1))).sum()
        return (self.between(rows, others) / float(equal)).clip(0, 1)

    @property
    def noise(self) -> float:
        return float(np.exp(self.logs[-1, -1])) + _LEAST_NOISE

    def between(self, rows: KernelInputs, others: KernelInputs, lower: bool = False) -> np.ndarray:
        """Return the kernel between points in floats.

        With ``lower`` they are the same, and only a triangle is made.
        """
        found = np.zeros((len(rows), len(others)), rows.ranks.dtype)
        step = max(_TILE // 4, _CELLS_AT_ONCE // (min(len(rows), _TILE) * rows.n_columns))
        for top in range(0, len(rows), _TILE):
            some = rows[top : top + _TILE]
            width = top + len(some) if lower else len(others)
            for left in range(0, width, step):
                tile = found[top : top + _TILE, left : min(width, left + step)]
                distances = some.distances(others[left : left + tile.shape[1]])
                tile[:] = self._parts(distances.reshape(-1, tile.size)).sum(0).reshape(tile.shape)
        return found

    def _parts(self, distances: np.ndarray) -> np.ndarray:
        """Return each product, and the sum with a constant for the targets' mean."""
        weights = np.exp(self.logs).astype(distances.dtype)
        parts = -weights[:, :-1] @ distances
        parts[:-1] += self.logs[:-1, -1:].astype(distances.dtype)
        np.exp(np.maximum(parts[:-1], -30, out=parts[:-1]), out=parts[:-1])
        parts[-1] += weights[-1, :-1].sum() + 0.1
        return parts

    def gradient(
        self, distances: np.ndarray, targets: np.ndarray, precision: np.ndarray
    ) -> np.ndarray:
        """Return the gradient of one target's negative log likelihood with respect to ``logs``."""
        parts, weights = self._parts(distances), np.exp(self.logs)
        kernel = parts.sum(axis=0).reshape(len(targets), -1)
        inverse = inverted(kernel, self.noise / precision)
        duals = inverse @ targets
        along = (inverse - duals @ duals.T / targets.shape[1]) / 2
        parts[-1] = 1
        parts *= along.ravel()
        totals = parts.sum(axis=1, dtype=float)
        gradient = np.column_stack([-(parts @ distances.T) * weights[:, :-1], totals])
        gradient[-1, :-1] += totals[-1] * weights[-1, :-1]
        gradient[-1, -1] = weights[-1, -1] * (along.diagonal() / precision).sum()
        return gradient


def batch_rows(n_rows: int) -> int:
    """Return the rows of one step. Few will do for a small table, but blur a large one's detail."""
    return min(n_rows, int(np.clip(n_rows // _BATCHES, *_BATCH_ROWS)))


def inverted(kernel: np.ndarray, noises: np.ndarray) -> np.ndarray:
    """Invert the lower triangle of ``kernel`` in place, with ``noises`` added to its diagonal."""
    kernel[np.diag_indices_from(kernel)] += (
        noises + 1e-6 * kernel.diagonal().mean() * len(kernel) ** 0.5
    )
    factor, failed = lapack.spotrf(kernel.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The kernel is not positive definite.")
    inverse = lapack.spotri(factor, overwrite_c=True)[0].T
    for start in range(0, len(inverse), 512):  # The other triangle, without a copy of the whole.
        inverse[start : start + 512, start:] += np.triu(inverse[start:, start : start + 512].T, 1)
    return inverse


def _start(mean_distances: np.ndarray) -> np.ndarray:
    each = 1 / (len(mean_distances) * np.maximum(mean_distances, 0.1))
    return np.log([*([*size * each, 0.25] for size in _START), [*0.25 * each, 0.3]])
