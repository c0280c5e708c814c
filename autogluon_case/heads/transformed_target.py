"""A numeric target is learnt on a scale that suits it, and mapped back to what is asked."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtri

from autogluon_case.heads.outputs import Numbers, weighted_quantiles
from autogluon_case.storage.state import record

Loss = Callable[[np.ndarray, np.ndarray], float]  # Of labels and predictions.

AIMS = ("mean", "median", "mean of logarithms", "relative median")
_LEVELS = (np.arange(64) + 0.5) / 64
_ROWS_PER_BIN = 200
_MOST_BINS = 10
_HEADROOM = float(np.log(4))  # A trend may lead to four times the largest label.
_ALIKE = 0.98  # A scale so correlated with the last one is not worth a trial.


@record("shaped numbers")
class TransformedTarget(Numbers):
    """It learns ``asinh(y / knee)``, which is ``y`` well below the knee and its logarithm above it.

    The errors made on unseen rows with a like score stand for the target's distribution. From that
    comes the ``aim``: quantiles at some levels, or whichever of ``AIMS`` a ``loss`` likes best.
    """

    headroom = 0.0  # Formats 6 to 8 have none.

    def __init__(
        self, aim: str | Sequence[float] = "mean", loss: Loss | None = None, knee: float = np.inf
    ) -> None:
        self.aim, self._loss, self.knee = aim, loss, knee

    def on(self, knee: float) -> "TransformedTarget":
        return TransformedTarget(self.aim, self._loss, knee)

    def targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        self.floor = float(y.min()) / 2 if y.min() >= 0 else -np.inf
        self.ceiling, self.headroom = float(np.abs(self._warped(y)).max()), _HEADROOM
        return super().targets(self._warped(y), weight)

    def calibrate(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        centres, self.gain = super().predictions(scores), 1.0
        errors, bins = self._warped(y) - centres, rows_alike(centres)
        self.knots = np.array([centres[rows].mean() for rows in bins])
        self.errors = np.array(
            [weighted_quantiles(errors[rows], _LEVELS, weight[rows]) for rows in bins]
        )
        if self.knee < np.inf and self.floor >= 0:
            # A few quantiles miss the far tail, which counts in a mean.
            self.gain = float(weight @ y / (weight @ self._aimed(scores, "mean") + 1e-300))
        if self._loss is not None and isinstance(self.aim, str):
            aims = AIMS if self.floor >= 0 else AIMS[:2]
            losses = [self._loss(y, self._aimed(scores, aim)) for aim in aims]
            self.aim = aims[int(np.argmin(losses))]

    def predictions(self, scores: np.ndarray, nonzero: np.ndarray | None = None) -> np.ndarray:
        """``nonzero`` is the chance that a row has such a value at all, and not 0."""
        return self._aimed(scores, self.aim, nonzero)

    def losses(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return each row's loss: its squared error for a mean, and else its distribution's."""
        size = np.abs(y).max()
        if self.aim == "mean" and self._loss is None:
            return weight * ((y - self.predictions(scores)) / size) ** 2
        misses = (y[:, None] - self._values(scores)) / size
        return weight * np.maximum(_LEVELS * misses, (_LEVELS - 1) * misses).mean(axis=1)

    def _aimed(
        self, scores: np.ndarray, aim: str | Sequence[float], nonzero: np.ndarray | None = None
    ) -> np.ndarray:
        chance = np.ones(len(scores)) if nonzero is None else nonzero
        if aim == "mean" and self.knee == np.inf:
            return chance * np.maximum(super().predictions(scores), self.floor)
        values = self._values(scores)
        if aim == "mean":
            return chance * np.maximum(self.gain * values.mean(axis=1), self.floor)
        if aim == "mean of logarithms":
            return np.expm1(chance * np.log1p(values).mean(axis=1))
        if aim == "relative median":
            shares = np.cumsum(1 / np.maximum(values, 1e-9 * values[:, -1:] + 1e-300), axis=1)
            found = values[np.arange(len(values)), (shares < shares[:, -1:] / 2).sum(axis=1)]
            return found * (chance > 0.5)  # An error relative to 0 is undefined: as for a median.
        levels = np.array([0.5] if isinstance(aim, str) else aim)
        among = 1 - (1 - levels) / np.maximum(chance[:, None], 1e-9)  # The level above the zeros.
        place = np.clip(among * len(_LEVELS) - 0.5, 0, len(_LEVELS) - 1.001)
        low, high = (np.take_along_axis(values, place.astype(int) + n, axis=1) for n in (0, 1))
        found = np.where(among > 0, low + (high - low) * (place % 1), 0)
        return found[:, 0] if isinstance(aim, str) else found

    def _values(self, scores: np.ndarray) -> np.ndarray:
        """Return equally likely values for each row, in rising order."""
        centres = super().predictions(scores)
        errors = np.transpose([np.interp(centres, self.knots, row) for row in self.errors.T])
        values = centres[:, None] + errors
        if self.knee < np.inf:
            most = np.abs(centres[:, None]).clip(self.ceiling, self.ceiling + self.headroom)
            values = self.knee * np.sinh(values.clip(-most, most))
        return np.maximum(values, self.floor)

    def _warped(self, y: np.ndarray) -> np.ndarray:
        return y.astype(float) if self.knee == np.inf else np.arcsinh(y / self.knee)


def rows_alike(predicted: np.ndarray) -> list[np.ndarray]:
    """Split the rows into rising bins, each with rows enough to tell its errors by."""
    count = np.clip(len(predicted) // _ROWS_PER_BIN, 1, _MOST_BINS)
    return np.array_split(np.argsort(predicted), count)


def knees(y: np.ndarray) -> list[float]:
    """Return the scales worth a trial: raw, and for a long tail a milder warp and the logarithm."""
    sizes, found = np.abs(y[y != 0]).astype(float), [np.inf]
    if len(np.unique(sizes)) < 3:
        return found
    y, bell = np.sort(y), ndtri((np.arange(len(y)) + 0.5) / len(y))
    last = raw = y / sizes.max()
    for knee in (float(np.quantile(sizes, 0.75)), float(np.quantile(sizes, 0.05)) / 2):
        likeness = np.corrcoef([warped := np.arcsinh(y / knee), last, raw, bell])
        if likeness[0, 1] < _ALIKE and likeness[0, 3] > likeness[2, 3]:
            found, last = [*found, knee], warped
    return found
