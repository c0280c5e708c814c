"""Each head's weight in the blend comes from its scores of rows that it has not seen."""

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

from autogluon_case.heads.base import WorkingResponse

_HOLD = 120.0  # How firmly the weights are held to equal shares, in rows.
_LEAST_LOSS = 1e-3


def weigh_each(scores: np.ndarray, response: WorkingResponse, spans: list[slice]) -> np.ndarray:
    """Return weights for each score. Those in one of the ``spans`` are one target's, and equal."""
    weights = np.empty((len(scores), scores.shape[2]))
    for span in spans:
        own = response._replace(targets=response.targets[:, span])
        weights[:, span] = weigh(scores[:, :, span], own)[:, None]
    return weights if len(spans) > 1 else weights[:, 0]


def weigh(scores: np.ndarray, response: WorkingResponse) -> np.ndarray:
    """Return weights that add up to 1, and stay near equal unless the rows show better."""
    weights = (_by_squares if scores.shape[2] == 1 else _by_log_loss)(
        scores, response, np.full(len(scores), 1 / len(scores))
    )
    return weights / weights.sum()


def _by_squares(scores: np.ndarray, response: WorkingResponse, shares: np.ndarray) -> np.ndarray:
    root = np.sqrt(response.precision / response.precision.mean())[:, None]
    errors, count = ((scores - response.targets) * root).reshape(len(scores), -1).T, len(scores)
    size = np.sqrt(np.mean(errors**2)) + 1e-12
    hold, firm = np.sqrt(_HOLD), 100 * np.sqrt(len(errors))
    matrix = np.vstack([errors / size, hold * np.eye(count), np.full(count, firm)])
    return nnls(matrix, np.r_[np.zeros(len(errors)), hold * shares, firm])[0]


def _by_log_loss(scores: np.ndarray, response: WorkingResponse, shares: np.ndarray) -> np.ndarray:
    """Among many classes, squares would pay a head for bolder scores, which cost nothing."""
    sizes = scores.std(axis=(1, 2)) + 0.01
    scores, y = scores / sizes[:, None, None], response.targets.argmax(axis=1)
    weight, rows = response.precision / response.precision.sum(), np.arange(len(y))
    prior = np.log(np.bincount(y, weight, scores.shape[2]) + 0.5 / len(y))

    def loss(slopes: np.ndarray) -> float:
        log_p = log_softmax(np.tensordot(slopes, scores, 1) + prior, axis=1)
        unequal = np.square(slopes / slopes.sum() - shares).sum()
        return float(np.log(_LEAST_LOSS - weight @ log_p[rows, y]) + _HOLD * unequal / len(y))

    start, bounds = np.full(len(scores), 0.3), [(1e-4, 20)] * len(scores)
    return minimize(loss, start, bounds=bounds, options={"maxiter": 20}).x / sizes
