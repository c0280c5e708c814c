"""Matrix scaling learns what one class's score tells of the others.

Least squares scores each class alone, so it cannot know that a text which looks like five stars
is sooner four than one. A small logistic regression on the scores learns that.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from autogluon_case.heads.gain import Gain

_MOST_CLASSES = 200  # The work grows with their square.
_MOST_CELLS = 1 << 18  # Rows times classes.
_FEWEST_ROWS = 30
_PENALTIES = (1000.0, 100.0, 10.0, 1.0)
_FOLDS = 3
_STEPS = 30


def fit_matrix_scaling(
    scores: np.ndarray, logits: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> np.ndarray | None:
    """Return the matrix for ``corrected``, shrunk towards zero as hard as held-out rows ask.

    None if they gain nothing clear from any.
    """
    n_classes = logits.shape[1]
    if not 2 < n_classes <= _MOST_CLASSES or len(y) < _FEWEST_ROWS:
        return None
    rows = np.random.default_rng(0).permutation(len(y))[: _MOST_CELLS // n_classes]
    size = np.append(1, np.full(n_classes, scores.std() + 1e-12))
    inputs = (_beside_one(scores[rows]) / size).astype(np.float32)
    logits, y, weight = logits[rows].astype(np.float32), y[rows], weight[rows]

    def losses(part: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_p = log_softmax(logits[part] + inputs[part] @ matrix.astype(np.float32), axis=1)
        return -weight[part] * log_p[np.arange(len(part)), y[part]], log_p

    def fit(part: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            values, log_p = losses(part, flat.reshape(start.shape))
            error = np.exp(log_p)
            error[np.arange(len(part)), y[part]] -= 1
            error *= weight[part, None]
            gradient = (inputs[part].T @ error).ravel() + penalty * flat
            return (values.sum() + penalty * flat @ flat / 2) / len(part), gradient / len(part)

        options = {"maxiter": _STEPS, "ftol": 1e-5}
        found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return found.x.reshape(start.shape)

    everyone, zero = np.arange(len(y)), np.zeros((n_classes + 1, n_classes))
    folds = np.array_split(everyone, _FOLDS)
    matrices, before = [zero] * _FOLDS, losses(everyone, zero)[0]
    best, best_penalty = Gain(0.0, 0.0), 0.0
    for penalty in _PENALTIES:
        pairs = zip(folds, matrices, strict=True)
        matrices = [fit(np.delete(everyone, held), penalty, start) for held, start in pairs]
        pairs = zip(folds, matrices, strict=True)
        gain = Gain.between(before, np.concatenate([losses(*pair)[0] for pair in pairs]))
        if gain.mean <= best.mean:
            break
        best, best_penalty = gain, penalty
    if best.less(1) <= 0:
        return None
    return fit(everyone, best_penalty, np.mean(matrices, axis=0)) / size[:, None]


def corrected(logits: np.ndarray, scores: np.ndarray, matrix: np.ndarray | None) -> np.ndarray:
    """Add to the logits what the matrix makes of the scores."""
    return logits if matrix is None else logits + _beside_one(scores) @ matrix


def _beside_one(scores: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(scores)), scores])
