"""Keeps AutoGluon's ensemble near the probe, unless the validation rows clearly show better.

The probe is a blend already, and mostly the best model. Weights that are chosen freely on a few
hundred rows follow their luck, and the ensemble then scores under it.
"""

import copy
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from autogluon.core.models import GreedyWeightedEnsembleModel

from autogluon_case.heads.folds import deal_folds
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.seam.access import Stock, wraps

_RESAMPLES = 40
_MOST_ROWS = 10_000
_SELECTED = 10  # Models, with repeats, in each trial ensemble.
DOUBTFUL, _CLEAR = 1.0, 3.0  # Gains, in standard errors.


@wraps(GreedyWeightedEnsembleModel, "_fit")
def weigh(stock: Stock, model: Any, X: Any, y: Any, **options: Any) -> None:
    names = list(model.base_model_names)
    probes = [n for n, name in enumerate(names) if name.startswith(CASEProbeModel.ag_name)]
    if not probes or model.is_fit() or type(model) is not GreedyWeightedEnsembleModel:
        return stock(model, X, y, **options)
    predictions = np.array(model.preprocess(X, y=y))
    stock(model, X, y, **options)
    free = np.array([model._get_model_weights().get(name, 0.0) for name in names])
    rows = ValidationRows(model.model, predictions, np.asarray(y), options.get("sample_weight"))
    # A metric may refuse a resample, such as one of a single class, or warn of it.
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        weights = _held_to_probe(rows, free, probes)
        model.base_model_names, model.weights_ = model.remove_zero_weight_models(names, weights)
        model.model.weights_ = model.weights_
        model.features = model._set_stack_columns(model.base_model_names)
    return None


class ValidationRows:
    """The validation rows, with each model's predictions and AutoGluon's fitted selection."""

    def __init__(self, selection: Any, predictions: np.ndarray, y: np.ndarray, weight: Any) -> None:
        self.selection, self.predictions, self.y = selection, predictions, y
        self.weight = None if weight is None else np.asarray(weight)

    def error(self, found: np.ndarray, metric: Any, rows: Any = slice(None)) -> float:
        return self.selection._calculate_regret(self.y[rows], found[rows], metric, self._of(rows))

    def gain_in_errors(self, probe: int) -> float:
        """Of an ensemble weighed on other rows, over the probe, in its standard errors."""
        rng, metric = np.random.default_rng(0), self.selection.metric
        rows = rng.permutation(len(self.y))[:_MOST_ROWS]
        folds, found = deal_folds(self.y[rows], 0), self.predictions[probe].copy()
        for fold in np.unique(folds):
            held, others = rows[folds == fold], rows[folds != fold]
            own = copy.deepcopy(self.selection)
            own.ensemble_size = _SELECTED
            own.fit(
                list(self.predictions[:, others]), self.y[others], sample_weight=self._of(others)
            )
            found[held] = own.predict_proba(self.predictions[:, held])

        def gain(some: np.ndarray) -> float:
            return self.error(self.predictions[probe], metric, some) - self.error(
                found, metric, some
            )

        spread = np.nanstd([gain(rng.choice(rows, len(rows))) for _ in range(_RESAMPLES)])
        return gain(rows) / spread if spread else np.inf * np.sign(gain(rows) or -1)

    def _of(self, rows: Any) -> np.ndarray | None:
        return None if self.weight is None else self.weight[rows]


def _held_to_probe(rows: ValidationRows, free: np.ndarray, probes: list[int]) -> np.ndarray:
    """From the probe towards the ``free`` weights, as far as the evidence goes (James-Stein)."""
    probe = min(probes, key=lambda n: rows.error(rows.predictions[n], rows.selection.metric))
    if free[probe] == 1 or (gain := rows.gain_in_errors(probe)) > _CLEAR:
        return free
    return free + (DOUBTFUL / max(DOUBTFUL, gain)) ** 2 * (np.eye(len(free))[probe] - free)
