"""Ridge regression with one penalty per block of features, chosen by marginal likelihood."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.utils.extmath import row_norms, safe_sparse_dot

Block = Any  # A dense or a sparse matrix.

EXACT_ROWS = 1024  # Penalties are chosen on this many rows, and up to here the solution is direct.
_EVIDENCE_STEPS = 8
_PRIOR_STRENGTH = 2.0
_INTERCEPT_VARIANCE = 10.0
_SOLVER_STEPS = 150


class BlockRidge:
    """Predicts numbers, or with ``n_classes`` probabilities calibrated on rows left out."""

    def __init__(self, n_classes: int | None = None, seed: int = 0) -> None:
        self.n_classes = n_classes
        self.seed = seed

    def fit(
        self,
        blocks: Sequence[Block],
        y: np.ndarray,
        weight: np.ndarray | None = None,
        deadline: float = np.inf,
    ) -> "BlockRidge":
        weight = np.ones(len(y)) if weight is None else weight / weight.mean()
        targets = np.eye(self.n_classes)[y] if self.n_classes else y[:, None].astype(float)
        self.centre_ = np.average(targets, axis=0, weights=weight)
        self.spread_ = np.sqrt(np.average((targets - self.centre_) ** 2, 0, weight).mean()) or 1.0
        root = np.sqrt(weight)[:, None]
        targets = root * (targets - self.centre_) / self.spread_
        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(weight > 0))
        few = order[:EXACT_ROWS]

        variances = [_total_variance(block[few]) for block in blocks] + [1 / _INTERCEPT_VARIANCE]
        blocks = _with_intercept(blocks)
        kernels = [
            root[few]
            * safe_sparse_dot(b[few], b[few].T, dense_output=True)
            * root[few].T
            / variance
            for b, variance in zip(blocks, variances, strict=True)
        ]
        shares, noise, inverse = _maximise_evidence(kernels, targets[few], _halfway(deadline))
        self.shares_ = shares[:-1]
        priors = shares / variances
        if len(few) == len(order):
            dual = inverse @ targets[few]
            self.coefs_ = [
                p * (b[few].T @ (root[few] * dual)) for p, b in zip(priors, blocks, strict=True)
            ]
            held, scores = few, (targets[few] - dual / np.diag(inverse)[:, None]) / root[few]
        else:
            if self.n_classes:
                held, without = order[-min(len(order) // 8, 4096) :], root.copy()
                without[held] = 0
                self.coefs_ = _solve(blocks, priors / noise, without, targets, _halfway(deadline))
                scores = self._scores([block[held] for block in blocks[:-1]])
            self.coefs_ = _solve(blocks, priors / noise, root, targets, deadline)
        self.coefs_ = [coef.astype(np.float32) for coef in self.coefs_]
        if self.n_classes:
            self.slope_, self.bias_ = _calibrate(scores, y[held], weight[held])
        return self

    def predict(self, blocks: Sequence[Block]) -> np.ndarray:
        return (self._scores(blocks) * self.spread_ + self.centre_)[:, 0]

    def predict_proba(self, blocks: Sequence[Block]) -> np.ndarray:
        return softmax(self.slope_ * self._scores(blocks) + self.bias_, axis=1)

    def _scores(self, blocks: Sequence[Block]) -> np.ndarray:
        pairs = zip(_with_intercept(blocks), self.coefs_, strict=True)
        return np.sum([block @ coef for block, coef in pairs], axis=0, dtype=float)


def _halfway(deadline: float) -> float:
    return (time.monotonic() + deadline) / 2


def _with_intercept(blocks: Sequence[Block]) -> list[Block]:
    return [*blocks, np.ones((blocks[0].shape[0], 1), dtype=np.float32)]


def _total_variance(block: Block) -> float:
    squares = row_norms(block, squared=True).mean()
    mean = np.asarray(block.mean(axis=0)) if sparse.issparse(block) else block.mean(axis=0)
    variance = float(squares - np.square(mean).sum())
    return variance if variance > 1e-4 * squares else np.inf  # A constant block gets no say.


def _maximise_evidence(
    kernels: list[np.ndarray], targets: np.ndarray, deadline: float
) -> tuple[np.ndarray, float, np.ndarray]:
    """Each kernel's share of the variance, the noise's, and the inverse of their sum.

    MacKay's fixed-point updates, drawn lightly to equal shares. The last kernel's stays at 1.
    """
    stack = torch.from_numpy(np.stack([*kernels, np.eye(len(targets))]))
    flat, y = stack.flatten(1), torch.from_numpy(targets)
    prior = torch.full((len(stack),), 0.5 / (len(kernels) - 1), dtype=torch.float64)
    prior[-2], prior[-1] = 1.0, 0.5

    def invert(shares: torch.Tensor) -> torch.Tensor:
        return torch.cholesky_inverse(torch.linalg.cholesky((shares @ flat).view_as(stack[0])))

    shares = prior
    for _ in range(_EVIDENCE_STEPS):
        inverse = invert(shares)
        dual = inverse @ y
        fitted = shares**2 * (flat @ (dual @ dual.T).flatten()) / y.shape[1]
        freedom = shares * (flat @ inverse.flatten())
        shares = ((fitted + _PRIOR_STRENGTH * prior) / (freedom + _PRIOR_STRENGTH)).clamp(min=1e-3)
        shares[-2] = 1.0
        if time.monotonic() > deadline:
            break
    return shares[:-1].numpy(), float(shares[-1]), invert(shares).numpy()


def _solve(
    blocks: Sequence[Block],
    priors: np.ndarray,
    root: np.ndarray,
    targets: np.ndarray,
    deadline: float,
) -> list[np.ndarray]:
    """Conjugate gradients on all outputs at once, which SciPy's solvers take one at a time."""
    scales, edges = np.sqrt(priors), np.cumsum([block.shape[1] for block in blocks])[:-1]

    def forward(coef: np.ndarray) -> np.ndarray:
        parts = zip(blocks, scales, np.split(coef.astype(np.float32), edges), strict=True)
        return root * sum(scale * (block @ part) for block, scale, part in parts)

    def backward(residual: np.ndarray) -> np.ndarray:
        weighted = (root * residual).astype(np.float32)
        return np.vstack(
            [s * (block.T @ weighted) for block, s in zip(blocks, scales, strict=True)]
        )

    direction = residual = backward(targets)
    coef = np.zeros_like(residual)
    size = first_size = np.square(residual).sum(axis=0) + 1e-30
    for _ in range(_SOLVER_STEPS):
        product = backward(forward(direction)) + direction
        step = size / ((direction * product).sum(axis=0) + 1e-30)
        coef = coef + step * direction
        residual = residual - step * product
        size, previous = np.square(residual).sum(axis=0) + 1e-30, size
        if (size < 1e-8 * first_size).all() or time.monotonic() > deadline:
            break
        direction = residual + size / previous * direction
    return [
        (s * part).astype(np.float32) for s, part in zip(scales, np.split(coef, edges), strict=True)
    ]


def _calibrate(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """One slope and a bias per class. One row's worth of smoothing keeps them finite."""
    n_classes = scores.shape[1]
    truth = weight[:, None] * (np.eye(n_classes)[y] + 1 / (n_classes * len(y))) / weight.sum()

    def loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(params[0] * scores + params[1:], axis=1)
        slope = truth.sum(axis=1, keepdims=True) * np.exp(log_p) - truth
        return -(truth * log_p).sum(), np.r_[(slope * scores).sum(), slope.sum(axis=0)]

    bounds = [(0.05, None)] + [(None, None)] * n_classes
    best = minimize(loss, np.r_[1.0, np.zeros(n_classes)], jac=True, bounds=bounds).x
    return float(best[0]), best[1:]
