"""Ridge regression with one penalty for each block. docs/probe.md states the method.

The targets are taken to be a sum of random linear functions, one of each block, plus noise. A
block's *share* is the variance of its function; the inverse of its penalty. In the space of rows,
the targets then have the covariance ``noise * I + sum(share * block @ block.T)``. Solving with
that matrix gives each row's *dual* weight, and the coefficients follow from those.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from autogluon_case.encoders.base import Block

SKETCH_ROWS = 256
_MOST_SKETCH_CELLS = 1 << 26
_SHARE_STEPS = 8
_PRIOR_STRENGTH = 1.5  # In degrees of freedom: how firmly the shares are held to their priors.
_LEAST_SHARE = 1e-3
_CELLS_TO_CHOOSE_ON = 1 << 16  # Of the targets; past that, a few mixtures of them stand in.
_ROUGH, _FINE = (3e-2, 15), (1e-2, 60)  # A solve's tolerance, and its most steps.


class _OutOfTime(Exception):
    pass


class BlockRidge:
    """Holds the training blocks, so it lives only as long as a fit.

    Shares start in proportion to ``priors``.
    """

    def __init__(
        self, blocks: Sequence[Block], priors: Sequence[float], weight: np.ndarray, seed: int
    ) -> None:
        self.blocks, self.weight = list(blocks), weight
        self._rng = np.random.default_rng(seed)
        # At these scales each block's function has a variance of 1.
        self._scales = np.array([1 / _variance(block) for block in blocks])
        self.shares, self.noise = 0.5 * np.divide(priors, sum(priors)), 0.5
        self._sketch = self._new_sketch()

    def choose_shares(self, targets: np.ndarray, least_noise: float, deadline: float) -> None:
        """Raises the marginal likelihood, by MacKay's updates.

        Each step solves for the targets, and for made-up ones that the current shares would give.
        A block that explains more of the real ones than of those gets a larger share.
        """
        n_rows, n_outputs = targets.shape
        if n_outputs > (most := int(np.clip(_CELLS_TO_CHOOSE_ON // n_rows, 5, 32))):
            mixed = targets @ self._normal(n_outputs, most)
            targets = mixed * (targets.std() / (mixed.std() + 1e-12))
        n_real, n_made_up = targets.shape[1], int(np.clip(16_384 // n_rows, 3, 32))
        root = np.sqrt(self.weight, dtype=np.float32)[:, None]
        functions = [block @ self._normal(block.shape[1], n_made_up) for block in self.blocks]
        errors = self._normal(n_rows, n_made_up) / root
        prior, duals = np.append(self.shares, self.noise), None
        for step in range(_SHARE_STEPS):
            if time.monotonic() > deadline:
                break
            made_up = sum(map(np.multiply, functions, np.sqrt(self.variances, dtype=np.float32)))
            both = np.hstack([targets, made_up + float(self.noise) ** 0.5 * errors])
            duals = self.solve(both, self.weight, deadline, duals, _ROUGH)
            sizes = [np.square(block.T @ duals).sum(axis=0) for block in self.blocks]
            used = np.vstack([self._scales[:, None] * sizes, np.square(duals / root).sum(axis=0)])
            current = np.append(self.shares, self.noise)
            explained = current**2 * used[:, :n_real].mean(axis=1)
            freedom = current * used[:, n_real:].mean(axis=1)
            updated = (explained + _PRIOR_STRENGTH * prior) / (freedom + _PRIOR_STRENGTH)
            self.shares = np.maximum(updated[:-1], _LEAST_SHARE)
            self.noise = max(updated[-1], least_noise)
            if step == 2 and time.monotonic() < deadline:  # By now they have moved the most.
                self._sketch = self._new_sketch()

    def solve(
        self,
        targets: np.ndarray,
        weight: np.ndarray,
        deadline: float,
        start: np.ndarray | None = None,
        effort: tuple[float, int] = _FINE,
    ) -> np.ndarray:
        """The dual weights, by conjugate gradients. A row of weight 0 is left out."""
        root = np.sqrt(weight, dtype=np.float32)[:, None]
        shape, noise = targets.shape, float(self.noise)

        def weighted(values: np.ndarray) -> np.ndarray:
            """Centred too, which leaves the intercept free."""
            return root * (values - mean_of(values, weight))

        # Shrinking the covariance's few large directions lets the solver end in a few steps.
        directions, rest = weighted(self._sketch[0]), noise + self._sketch[1]
        sizes, turn = linalg.eigh((directions.T @ directions).astype(float))
        rest += 1e-5 * sizes[-1]  # Beyond what float32 resolves.
        directions = directions @ (turn / np.sqrt(sizes + rest)).astype(np.float32)

        def covariance(flat: np.ndarray) -> np.ndarray:
            columns = flat.reshape(shape)
            duals = root * columns
            duals -= root**2 * (duals.sum(axis=0, dtype=float) / weight.sum()).astype(np.float32)
            return (weighted(self.fitted(duals)) + noise * columns).ravel()

        def rough_inverse(flat: np.ndarray) -> np.ndarray:
            columns = flat.reshape(shape)
            return (columns - directions @ (directions.T @ columns)).ravel()

        def watch(current: np.ndarray) -> None:
            nonlocal found
            found = current
            if time.monotonic() > deadline:
                raise _OutOfTime

        size, found = (targets.size, targets.size), np.zeros(targets.size, dtype=np.float32)
        with suppress(_OutOfTime):
            found, _ = cg(
                LinearOperator(size, covariance, dtype=np.float32),
                weighted(targets).ravel(),
                None if start is None else (start / root).ravel(),
                rtol=effort[0],
                maxiter=effort[1],
                M=LinearOperator(size, rough_inverse, dtype=np.float32),
                callback=watch,
            )
        return root * found.reshape(shape)

    def fitted(self, duals: np.ndarray) -> np.ndarray:
        """What these dual weights predict for every training row, up to an intercept."""
        total = np.zeros_like(duals)
        for block, variance in zip(self.blocks, self.variances, strict=True):
            total += block @ (block.T @ (float(variance) * duals))
        return total

    @property
    def variances(self) -> np.ndarray:
        """A block's coefficients are its variance times ``block.T @ duals``."""
        return self.shares * self._scales

    def _normal(self, *shape: int) -> np.ndarray:
        return self._rng.standard_normal(shape, dtype=np.float32)

    def _new_sketch(self) -> tuple[np.ndarray, float]:
        """A low-rank factor of the covariance (Nyström's), and the variance that it misses."""
        n_rows = len(self.weight)
        few = self._rng.permutation(n_rows)[: min(SKETCH_ROWS, _MOST_SKETCH_CELLS // n_rows)]
        columns, whole = np.zeros((n_rows, len(few)), dtype=np.float32), 0.0
        for block, variance in zip(self.blocks, self.variances, strict=True):
            columns += safe_sparse_dot(block, float(variance) * block[few].T, dense_output=True)
            whole += variance * row_norms(block, squared=True).mean()
        factor = columns @ inverse_root(columns[few])
        return factor, max(0.0, float(whole - row_norms(factor, squared=True).mean()))


def mean_of(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return (weight / weight.sum()).astype(np.float32) @ values


def inverse_root(kernel: np.ndarray) -> np.ndarray:
    """``R`` such that ``R @ R.T`` is the inverse of ``kernel``, which may have repeated rows."""
    kernel = kernel.astype(np.float64)
    kernel[np.diag_indices_from(kernel)] += 1e-3 * kernel.diagonal().mean() + 1e-12
    lower, _ = linalg.lapack.dtrtri(linalg.cholesky(kernel, lower=True), lower=True)
    return lower.T.astype(np.float32)


def _variance(block: Block) -> float:
    squares = float(row_norms(block, squared=True).mean(dtype=np.float64))
    mean = block.mean(axis=0) if sparse.issparse(block) else block.mean(axis=0, dtype=np.float64)
    variance = squares - float(np.square(np.asarray(mean)).sum())
    return variance if variance > 1e-4 * squares else np.inf  # A constant block gets no say.
