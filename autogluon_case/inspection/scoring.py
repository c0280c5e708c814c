"""Sets of blocks are scored out of fold on the same rows, with intervals that pair them."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.blend import Blend
from autogluon_case.heads.hurdle import Hurdle
from autogluon_case.inspection.subject import Labels, by_target, fit_ridge, values_of
from autogluon_case.planning.budget import Budget

TEXT_ROLES = ("embedding", "characters", "words")
_RESAMPLES = 200
_LEVELS = (0.025, 0.975)


class Estimate(NamedTuple):
    """This is a figure, and what it was on each resample of the rows."""

    value: float
    resampled: np.ndarray

    def over(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.resampled, _LEVELS)
        return float(low), float(high)

    @property
    def is_clear(self) -> bool:
        return self.interval[0] > 0


class Scorer:
    """Every row has its labels. ``fold_keys`` keep groups and times together in the folds."""

    def __init__(
        self,
        labels: list[Labels],
        fold_keys: np.ndarray | None = None,
        budget: Budget | None = None,
    ) -> None:
        self._labels, self._budget, self.n_rows = labels, budget, len(labels[0].values)
        self._fold_keys = Blocks() if fold_keys is None else Blocks(places=fold_keys[:, None])
        draws = np.random.default_rng(0).integers(self.n_rows, size=(_RESAMPLES, self.n_rows))
        self._draws = np.vstack([np.arange(self.n_rows), draws])

    @property
    def metric(self) -> str:
        return " and ".join(dict.fromkeys(map(_metric, self._labels)))

    def __call__(self, blocks: Blocks) -> tuple[Estimate, Blend | Hurdle]:
        """Score these blocks. With several targets, the score is their mean."""
        head = fit_ridge(
            blocks := blocks.without("places") | self._fold_keys, self._labels, self._budget
        )
        found = by_target(head.predict_unseen(blocks, values_of(self._labels)), self._labels)
        if not blocks.without("places"):  # All that is left would be the luck of the folds' means.
            found = [np.tile(each.mean(axis=0), (self.n_rows, 1)) for each in found]
        scores = np.mean([*map(self._scores, self._labels, found)], axis=0)
        return Estimate(float(scores[0]), scores[1:]), head

    def _scores(self, labels: Labels, predictions: np.ndarray) -> np.ndarray:
        y, metric = labels.values[self._draws], _metric(labels)
        if metric == "accuracy":
            return (predictions.argmax(axis=1)[self._draws] == y).mean(axis=1)
        found = predictions[:, -1][self._draws]
        if metric == "R²":
            return 1 - np.square(y - found).mean(axis=1) / (y.var(axis=1) + 1e-300)
        ranks, count = rankdata(found, axis=1) - (self.n_rows + 1) / 2, y.sum(axis=1)
        return 0.5 + (ranks * y).sum(axis=1) / np.maximum(count * (self.n_rows - count), 1)


def headline(metric: str, n_rows: int, without: Estimate, with_text: Estimate) -> str:
    """Return one sentence on whether the text helped, with the gain's interval."""
    gain = with_text.over(without)
    low, high = gain.interval
    verdict = "helped" if gain.is_clear else "did not help measurably"
    return (
        f"The text {verdict}: out-of-fold {metric} on "
        f"{n_rows:,} rows is {with_text.value:.3f} with it and {without.value:.3f} without, a gain "
        f"of {gain.value:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
    )


def _metric(labels: Labels) -> str:
    return "R²" if labels.classes is None else "AUC" if len(labels.classes) == 2 else "accuracy"
