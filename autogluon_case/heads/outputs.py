"""An output turns labels into the solver's targets, and its scores back into predictions.

Each output is calibrated on scores of rows that the solver did not see.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax

from autogluon_case.heads.matrix_scaling import corrected, fit_matrix_scaling
from autogluon_case.storage.state import record

_FAR = 8  # Times as far from the median as the tail's other values: an error, not a tail.
_LEAST_SPREAD = 0.01  # Of scores. Less is rounding, and must not be magnified.
_RARE = 0.05
_SLOPE_PENALTY, _BIAS_PENALTY = 0.3, 2.0


class Output(ABC):
    """The solver starts from ``signal`` and ``noise`` as the variances of what it is to explain."""

    n_outputs = 1
    signal, noise, noise_range = 0.5, 0.5, (0.005, np.inf)
    revises = False

    @abstractmethod
    def targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def predictions(self, scores: np.ndarray) -> np.ndarray: ...

    def revised(
        self, y: np.ndarray, weight: np.ndarray, fitted: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return new targets and their precision, for an output that ``revises``."""
        raise NotImplementedError

    def calibrate(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        raise NotImplementedError

    def linear(self, scores: np.ndarray) -> np.ndarray:
        """Return the ridge's scores, as estimates of ``targets``."""
        return scores

    def joined(self, own: np.ndarray, blended: np.ndarray) -> np.ndarray:
        """Return what is calibrated, of the ridge's own scores and of those of all the heads."""
        return blended

    def spans(self) -> list[slice]:
        """Return the scores of each target."""
        return [slice(None)]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y))


@record("numbers")
class Numbers(Output):
    def targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        y = np.clip(y.astype(float), *_plausible_range(y.astype(float)))
        self.centre = float(np.average(y, weights=weight))
        size = float(np.abs(y - self.centre).max()) or 1.0  # So that no square overflows.
        self.spread = (
            size * float(np.average(((y - self.centre) / size) ** 2, weights=weight)) ** 0.5 or 1.0
        )
        return ((y - self.centre) / self.spread).astype(np.float32)[:, None]

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] * self.spread + self.centre


@record("quantiles")
class Quantiles(Numbers):
    """Formats 2 to 5 stored the mean, plus the errors on rows with a like prediction."""

    levels: np.ndarray
    knots: list[float]
    errors: np.ndarray

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        means = super().predictions(scores)
        return np.transpose([means + np.interp(means, self.knots, row) for row in self.errors])


@record("classes")
class Classes(Output):
    """The probabilities are a softmax of ``slopes @ readings + bias``: see ``_readings``, and
    ``matrix_scaling``.

    Classes count from 0.
    """

    # Labels of 0 and 1 are no bell curve. Where one column nearly decides them, the likelihood
    # would have the noise vanish, and every other block with it.
    noise_range = (0.15, np.inf)
    scaling: np.ndarray | None = None

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.n_outputs = 1 if n_classes == 2 else n_classes  # Two classes' scores are opposites.

    def targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        counts = np.bincount(y, weight, self.n_classes)
        self.prior = (counts + 0.5) / (counts + 0.5).sum()
        centre = counts / counts.sum()
        self.spread = float(np.sqrt((centre * (1 - centre)).mean())) or 1.0
        targets = np.tile((-centre / self.spread).astype(np.float32), (len(y), 1))
        targets[np.arange(len(y)), y] += 1 / self.spread
        return targets[:, -self.n_outputs :]

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Among many small classes, strata would leave a row's own class the best attested."""
        return y if self.n_classes == 2 else super().strata(y)

    def calibrate(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        readings, rows = self._readings(scores), np.arange(len(y))
        sizes = readings.std(axis=1).mean(axis=1) + _LEAST_SPREAD
        readings /= sizes[:, None, None]
        count, start = len(readings), np.log(self.prior)

        def loss(params: np.ndarray) -> tuple[float, np.ndarray]:
            slopes, shift = params[:count], params[count:]
            log_p = log_softmax(np.tensordot(slopes, readings, 1) + start + shift, axis=1)
            error = np.exp(log_p)
            error[rows, y] -= 1
            error *= weight[:, None]
            gradient = np.append(np.tensordot(readings, error, 2), error.sum(axis=0))
            value = -weight @ log_p[rows, y] + penalty @ params**2 / 2
            return value / len(y), (gradient + penalty * params) / len(y)

        # A light penalty towards the frequencies keeps all finite where classes are rare or parted.
        penalty = np.append(np.full(count, _SLOPE_PENALTY), np.full(self.n_classes, _BIAS_PENALTY))
        bounds = [(1e-2, None)] + [(0, None)] * (count - 1) + [(None, None)] * self.n_classes
        first = np.append(np.full(count, 0.3), np.zeros(self.n_classes))
        best = minimize(loss, first, jac=True, bounds=bounds, options={"maxiter": 60}).x
        self.slopes, self.bias = best[:count] / sizes, start + best[count:]
        self.scaling = fit_matrix_scaling(scores, self._logits(scores), y, weight)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return softmax(corrected(self._logits(scores), scores, self.scaling), axis=1)

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        return np.tensordot(self.slopes, self._readings(scores), 1) + self.bias

    def _readings(self, scores: np.ndarray) -> np.ndarray:
        """A score estimates how far a class's probability is from its frequency.

        It is read as it is, and as the logarithm of that probability, softly kept above 0. The
        second tells among rare classes, where a small gap in score is a large one in odds.
        """
        if scores.shape[1] < self.n_classes:
            scores = np.hstack([-scores, scores])
        softness = np.sqrt(self.prior)
        estimates = np.maximum((self.prior + self.spread * scores) / softness, -30)
        probabilities = np.logaddexp(0, estimates)
        return np.stack([scores, np.log(probabilities / np.logaddexp(0, self.prior / softness))])


@record("rare class")
class RareClass(Classes):
    """This is logistic regression, by Newton's steps: each is a ridge fit to revised targets."""

    signal, noise, noise_range = 10.0, 1.0, (1.0, 1.0)
    revises = True

    def __init__(self) -> None:
        super().__init__(2)

    def revised(
        self, y: np.ndarray, weight: np.ndarray, fitted: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        log_odds = np.full(len(y), logit(self.prior[1])) if fitted is None else fitted[:, 0]
        chance = expit(log_odds.astype(float))
        # A floor shortens the step on rows that seem certain, and leaves the end point as it is.
        precision = np.maximum(chance * (1 - chance), np.abs(y - chance) / 4 + 1e-4)
        return (log_odds + (y - chance) / precision).astype(np.float32)[:, None], weight * precision

    def _readings(self, scores: np.ndarray) -> np.ndarray:
        """The log odds may have a second column beside them, of least squares' scores."""
        centred = scores[:, :1] - logit(self.prior[1])
        own = np.hstack([-centred, centred])[None] / 2
        return own if scores.shape[1] == 1 else np.vstack([own, super()._readings(scores[:, 1:])])

    def linear(self, scores: np.ndarray) -> np.ndarray:
        return (expit(scores) - self.prior[1]) / self.spread

    def joined(self, own: np.ndarray, blended: np.ndarray) -> np.ndarray:
        return np.hstack([own, blended])


def for_classes(y: np.ndarray, n_classes: int) -> Classes:
    """Return the output for these classes. Least squares would waste a rare class's few rows."""
    is_rare = n_classes == 2 and min(y.mean(), 1 - y.mean()) < _RARE
    return RareClass() if is_rare else Classes(n_classes)


def _plausible_range(values: np.ndarray) -> tuple[float, float]:
    """Return a range wide enough for a heavy tail, whose largest values have others near them."""
    median, distinct = np.median(values), np.unique(values)
    rank = max(3, len(values) // 500)
    if len(distinct) < 4 * rank:
        return -np.inf, np.inf
    # Counted in rows too: many at a few list prices are no error.
    sides = [
        (part[-rank - 1] - median, median - part[rank]) for part in (distinct, np.sort(values))
    ]
    reach = _FAR * np.max(sides)
    return median - reach, median + reach


def weighted_quantiles(values: np.ndarray, levels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the quantiles at ``levels``, with each value counted by its weight."""
    order = np.argsort(values)
    below = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    return np.interp(levels, below, values[order])
