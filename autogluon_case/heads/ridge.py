"""This ridge regression has one penalty for each block. docs/probe.md states the method.

The targets are taken to be a sum of random linear functions, one of each block, plus noise. The
variance of a block's function is the inverse of its penalty. In the space of rows, the targets
then have the covariance ``noise / weight + sum(variance * block @ block.T)``. Solving with
that matrix gives each row's *dual*, and the coefficients follow from the duals.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from autogluon_case.encoders.blocks import Block
from autogluon_case.heads.base import Deadline

Operator = Callable[[np.ndarray], np.ndarray]

MOST_DUAL_ROWS = 1 << 15
SKETCH_ROWS = 256
_PRIOR_STRENGTH = 1.5  # In degrees of freedom: how firmly the variances are held to their start.
_LEAST_VARIANCE = 1e-3
_GROWTH, _LONGEST_STRIDE = 2.0, 6.0
_ROUGH, _FINE = (3e-2, 15), (1e-2, 60)  # A solve's tolerance, and its most steps.


class _OutOfTime(Exception):
    pass


class BlockRidge:
    """It holds the training blocks, so it lives only as long as a fit."""

    def __init__(
        self, blocks: Sequence[Block], variances: np.ndarray, noise: float, seed: int
    ) -> None:
        self.blocks, self.variances, self.noise = list(blocks), variances, noise
        self._start, self._rng = np.append(variances, noise), np.random.default_rng(seed)
        # At these scales each block's function has a variance of 1.
        self._scales = np.array([1 / _variance(block) for block in blocks])
        self._n_rows = blocks[0].shape[0]
        count = int(np.clip(16_384 // self._n_rows, 3, 32))
        self._functions = [block @ self._normal(block.shape[1], count) for block in blocks]
        self._errors = self._normal(self._n_rows, count)
        self._last_duals: np.ndarray | None = None
        self._last_step, self._stride = np.zeros(1), np.ones(1)
        self.sketch()

    @property
    def prior_variances(self) -> np.ndarray:
        """Return single coefficients' variances.

        A block's coefficients are this times ``block.T @ duals``.
        """
        return self.variances * self._scales

    def update_variances(
        self,
        targets: np.ndarray,
        weight: np.ndarray,
        noise_range: tuple[float, float],
        deadline: Deadline,
    ) -> np.ndarray:
        """Take one of MacKay's steps up the marginal likelihood, and return the fit before it.

        It solves for the targets, and for made-up ones that the current variances would give. A
        block that explains more of the real ones than of those gets a larger variance.
        """
        real, root = targets.shape[1], np.sqrt(weight, dtype=np.float32)[:, None]
        signal = sum(
            map(np.multiply, self._functions, np.sqrt(self.prior_variances, dtype=np.float32))
        )
        both = np.hstack([targets, signal + self.noise**0.5 * self._errors / root])
        duals = self._last_duals = self.solve(both, weight, deadline, self._last_duals, _ROUGH)
        fitted = with_intercept(self.scores(duals[:, :real]), targets, weight)
        sizes = [np.square(block.T @ duals).sum(axis=0) for block in self.blocks]
        used = np.vstack([self._scales[:, None] * sizes, np.square(duals / root).sum(axis=0)])
        current = np.append(self.variances, self.noise)
        explained = current**2 * used[:, :real].mean(axis=1)
        freedom = current * used[:, real:].mean(axis=1)
        hold = _PRIOR_STRENGTH / real  # Each target is evidence of its own.
        updated = (explained + hold * self._start) / (freedom + hold)
        # Plain steps crawl where a block looks much like noise, so one lengthens while it persists.
        step = np.log(updated / current)
        persists = step * self._last_step > 0
        self._stride = np.where(persists, np.minimum(_GROWTH * self._stride, _LONGEST_STRIDE), 1)
        self._last_step = step
        updated *= np.exp(np.clip((self._stride - 1) * step, -0.5, 0.5))
        self.variances = np.maximum(updated[:-1], _LEAST_VARIANCE)
        self.noise = float(np.clip(updated[-1], *noise_range))
        return fitted

    def solve(
        self,
        targets: np.ndarray,
        weight: np.ndarray,
        deadline: Deadline,
        start: np.ndarray | None = None,
        effort: tuple[float, int] = _FINE,
    ) -> np.ndarray:
        """Return the duals, by conjugate gradients. A row of weight 0 is left out."""
        root = np.sqrt(weight, dtype=np.float32)[:, None]

        def weighted(values: np.ndarray) -> np.ndarray:
            """Centred too, which leaves the intercept free."""
            return root * (values - mean_of(values, weight))

        def covariance(columns: np.ndarray) -> np.ndarray:
            duals = root * columns
            duals -= root**2 * (duals.sum(axis=0, dtype=float) / weight.sum()).astype(np.float32)
            return weighted(self.scores(duals)) + self.noise * columns

        # Shrinking the covariance's few large directions lets the solver end in a few steps.
        directions = weighted(self._sketch)
        sizes, turn = linalg.eigh((directions.T @ directions).astype(float), driver="evd")
        rest = self.noise + weight.mean() * self._unsketched + 1e-5 * sizes[-1]
        directions = directions @ (turn / np.sqrt(sizes + rest)).astype(np.float32)

        def preconditioner(columns: np.ndarray) -> np.ndarray:
            return columns - directions @ (directions.T @ columns)

        right, start = weighted(targets), None if start is None else start / root
        found, was_cut = conjugate_gradients(
            covariance, right, preconditioner, start, effort, deadline
        )
        if was_cut:  # Early duals can be far off. Their best multiple is never worse than none.
            fit = covariance(found) - self.noise * found
            found *= np.vdot(right, fit) / (np.vdot(fit, fit + self.noise * found) + 1e-12)
        return root * found

    def scores(self, duals: np.ndarray) -> np.ndarray:
        """Return the blocks' functions at every training row, added up."""
        total = np.zeros_like(duals)
        for block, variance in zip(self.blocks, self.prior_variances, strict=True):
            total += block @ (block.T @ (float(variance) * duals))
        return total

    def sketch(self) -> None:
        """Make a low-rank factor of the covariance as it stands (Nyström's), for ``solve``."""
        few = self._rng.permutation(self._n_rows)[:SKETCH_ROWS]
        columns, whole = np.zeros((self._n_rows, len(few)), dtype=np.float32), 0.0
        for block, variance in zip(self.blocks, self.prior_variances, strict=True):
            columns += safe_sparse_dot(block, float(variance) * block[few].T, dense_output=True)
            whole += variance * row_norms(block, squared=True).mean()
        self._sketch = columns @ inverse_root(columns[few])
        self._unsketched = max(0.0, float(whole - row_norms(self._sketch, squared=True).mean()))

    def _normal(self, *shape: int) -> np.ndarray:
        return self._rng.standard_normal(shape, dtype=np.float32)


def conjugate_gradients(
    times: Operator,
    right: np.ndarray,
    preconditioner: Operator,
    start: np.ndarray | None,
    effort: tuple[float, int],
    deadline: Deadline,
) -> tuple[np.ndarray, bool]:
    """Solve ``times(x) = right``. Return ``x``, and whether the deadline cut the search."""

    def flat(operator: Operator) -> LinearOperator:
        size = (right.size, right.size)
        return LinearOperator(size, lambda x: operator(x.reshape(right.shape)).ravel(), dtype="f4")

    def watch(current: np.ndarray) -> None:
        if deadline.left < 0:
            raise _OutOfTime(current)

    first = None if start is None else start.ravel()
    options = {
        "rtol": effort[0],
        "maxiter": effort[1],
        "M": flat(preconditioner),
        "callback": watch,
    }
    try:
        return cg(flat(times), right.ravel(), first, **options)[0].reshape(right.shape), False
    except _OutOfTime as cut:
        return cut.args[0].reshape(right.shape), True


def with_intercept(scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Shift the scores so that their weighted mean is the targets'."""
    return scores + mean_of(targets - scores, weight)


def mean_of(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weighted mean of the rows."""
    return (weight / weight.sum()).astype(np.float32) @ values


def inverse_root(kernel: np.ndarray) -> np.ndarray:
    """Return ``R`` such that ``R @ R.T`` inverts ``kernel``, which may have repeated rows."""
    kernel = kernel.astype(np.float64)
    kernel[np.diag_indices_from(kernel)] += 1e-3 * kernel.diagonal().mean() + 1e-12
    lower, _ = linalg.lapack.dtrtri(linalg.cholesky(kernel, lower=True), lower=True)
    return lower.T.astype(np.float32)


def _variance(block: Block) -> float:
    squares = float(row_norms(block, squared=True).mean(dtype=np.float64))
    mean = block.mean(axis=0) if sparse.issparse(block) else block.mean(axis=0, dtype=np.float64)
    variance = squares - float(np.square(np.asarray(mean)).sum())
    return variance if variance > 1e-4 * squares else np.inf  # A constant block gets no say.
