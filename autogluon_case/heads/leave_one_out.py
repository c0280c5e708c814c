"""A quick stand-in for the probe compares readers on a sample of rows.

It is kernel ridge with a weight for each block, and its leave-one-out errors have a closed form.
"""

from collections.abc import Collection

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.utils.extmath import safe_sparse_dot

from autogluon_case.encoders.blocks import Block, Blocks, in_floats, role_of
from autogluon_case.encoders.ngrams import Tfidf
from autogluon_case.heads.covariance import inverted
from autogluon_case.heads.table_features import TableFeatures

_STEPS = 5
_LEAST_NOISE = 0.03
_HOLD = 1.0  # In degrees of freedom: how firmly a weight is held to its start.
_MOST_FEATURES = 1 << 18


class LeaveOneOutRidge:
    """``known`` has the blocks that the probe reads in any case."""

    def __init__(self, known: Blocks, targets: np.ndarray) -> None:
        self._labels = targets
        self._targets = (targets - targets.mean(axis=0)).astype(np.float32)
        self._targets /= self._targets.std() + 1e-12
        counts = known.of("characters", "tags")
        features = {n: Tfidf.fit(block, _MOST_FEATURES)(block) for n, block in counts.items()}
        features |= TableFeatures.fit(known)(known).of("categories", "numbers")
        features |= {name: in_floats(block) for name, block in known.of("vectors").items()}
        self._kernels = {name: _kernel(block) for name, block in features.items()}
        self._known = list(self._kernels)

    def add(self, name: str, vectors: np.ndarray) -> None:
        self._kernels[name] = _kernel((vectors - vectors.mean(0)) / (vectors.std(0) + 1e-6))

    def errors(self, names: Collection[str], reads_ngrams: bool = True) -> np.ndarray:
        """Return each row's squared error when it is left out, with those blocks too.

        Chance makes 1.
        """
        known = [name for name in self._known if reads_ngrams or role_of(name) != "characters"]
        targets, n_rows, names = self._targets, len(self._targets), [*known, *names]
        if not names:
            return np.square(targets * n_rows / (n_rows - 1)).mean(axis=1)
        kernels = np.array([self._kernels[name].ravel() for name in names])
        weights = start = np.append(np.full(len(kernels), 0.5 / len(kernels)), 0.5)
        for step in range(_STEPS + 1):
            # The constant leaves the mean free.
            whole = (weights[:-1].astype(np.float32) @ kernels).reshape(n_rows, -1) + 1
            inverse = inverted(whole, weights[-1:])
            duals = inverse @ targets
            if step < _STEPS:  # MacKay's, lengthened.
                outer = duals @ duals.T / targets.shape[1]
                both = np.array([outer.ravel(), inverse.ravel()])
                used, free = np.column_stack([both @ kernels.T, [outer.trace(), inverse.trace()]])
                hold = _HOLD / targets.shape[1] ** 0.5
                updated = (weights**2 * used + hold * start) / (weights * free + hold)
                weights = np.maximum(weights * (updated / weights).clip(1e-3) ** 1.5, 1e-4)
                weights[-1] = max(weights[-1], _LEAST_NOISE)
        misses = duals / inverse.diagonal()[:, None]
        if self._labels.dtype == bool and self._labels.shape[1] > 2:
            return _calibrated_errors(targets - misses, self._labels)
        return np.square(misses).mean(axis=1)


def _calibrated_errors(scores: np.ndarray, is_class: np.ndarray) -> np.ndarray:
    """Return the errors of a softmax at its best temperature.

    Among many classes, raw scores are far too timid.
    """
    scores, truth = scores / (scores.std() + 1e-9), is_class.astype(np.float32)

    def errors(slope: float) -> np.ndarray:
        return np.square(softmax(slope * scores, axis=1) - truth).sum(axis=1)

    best = minimize_scalar(lambda x: errors(x).mean(), bounds=(0, 8), options={"xatol": 0.01})
    return errors(best.x) / truth.var(axis=0).sum()


def _kernel(block: Block) -> np.ndarray:
    """Return a kernel that is linear and RBF in equal parts, centred, with a variance of 1."""
    dots = np.asarray(safe_sparse_dot(block, block.T, dense_output=True), dtype=np.float32)
    distances = np.add.outer(dots.diagonal(), dots.diagonal()) - 2 * dots
    if (usual := distances.mean()) <= 1e-4 * dots.diagonal().mean() + 1e-12:
        return np.zeros_like(dots)
    kernel = -distances / usual
    if not sparse.issparse(block):
        kernel += np.exp(2 * kernel)
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    return kernel / kernel.diagonal().mean()
