"""AutoGluon's weighted ensemble is kept near the probe, unless the validation rows show better.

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
from autogluon_case.storage.state import stable_name
from autogluon_case.storage.stored import Stored

_RESAMPLES = 40
_MOST_ROWS = 10_000
_SELECTED = 10  # Models, with repeats, in each trial ensemble.
_DOUBTFUL, _CLEAR = 1.0, 3.0  # Gains, in standard errors.


@stable_name
class CASEEnsembleModel(Stored, GreedyWeightedEnsembleModel):
    """It moves from the best of the hyperparameter ``probes`` towards AutoGluon's own weights.

    It goes as far as those gain in cross-validation (James-Stein shrinkage), and ``reason`` says
    why. With ``rows_are_counts``, it stays on the probe. ``free_weights`` are AutoGluon's.
    """

    ag_key = "CASE-ENSEMBLE"
    model: Any
    base_model_names: list[str]
    free_weights: dict[str, float]
    reason = "the metric cannot tell how surely they gain over the probe"

    def _get_model_params(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        params = super()._get_model_params(*args, **kwargs)
        return {k: v for k, v in params.items() if k not in ("probes", "rows_are_counts")}

    def _fit(self, X: Any, y: Any, **options: Any) -> None:
        if self.model is not None:
            return super()._fit(X, y, **options)
        names, predictions = list(self.base_model_names), np.array(self.preprocess(X, y=y))
        super()._fit(X, y, **options)
        self.free_weights = self._get_model_weights()
        free = np.array([self.free_weights.get(name, 0.0) for name in names])
        rows = _Validation(self.model, predictions, np.asarray(y), options.get("sample_weight"))
        # A metric may refuse a resample, such as one of a single class, or warn of it.
        with suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            probes = map(names.index, self.params["probes"])
            probe = min(probes, key=lambda number: rows.error(predictions[number]))
            share, self.reason = self._share_held(rows, probe, free[probe] == 1)
            weights = share * np.eye(len(names))[probe] + (1 - share) * free
            self.base_model_names, self.weights_ = self.remove_zero_weight_models(names, weights)
            rows.selection.weights_ = self.weights_
            self.features = self._set_stack_columns(self.base_model_names)
        return None

    def _share_held(self, rows: "_Validation", probe: int, is_best: bool) -> tuple[float, str]:
        """Return the share that the probe has whatever AutoGluon's weights are, and the reason."""
        if self.params.get("rows_are_counts"):
            return 1, "the rows are counts of each label, which mislead a validation split"
        if is_best or (gain := rows.gain_in_errors(probe)) <= _DOUBTFUL:
            return 1, "no mix of the models beats the probe by a standard error in cross-validation"
        reason = f"a mix of them beats the probe by {gain:.1f} standard errors in cross-validation"
        return (_DOUBTFUL / gain) ** 2 if gain <= _CLEAR else 0, reason


class _Validation:
    """These are the validation rows, with each model's predictions and AutoGluon's fitted
    selection.
    """

    def __init__(self, selection: Any, predictions: np.ndarray, y: np.ndarray, weight: Any) -> None:
        self.selection, self.predictions, self.y = selection, predictions, y
        self.weight = None if weight is None else np.asarray(weight)

    def error(self, found: np.ndarray, rows: Any = slice(None)) -> float:
        metric, weight = self.selection.metric, self._weight_of(rows)
        return self.selection._calculate_regret(self.y[rows], found[rows], metric, weight)  # noqa: SLF001

    def gain_in_errors(self, probe: int) -> float:
        """Return what an ensemble weighed on other rows gains over the probe."""
        rng, alone = np.random.default_rng(0), self.predictions[probe]
        rows = rng.permutation(len(self.y))[:_MOST_ROWS]
        folds, found = deal_folds(self.y[rows], 0), alone.copy()
        for fold in np.unique(folds):
            held, others = rows[folds == fold], rows[folds != fold]
            own, weight = copy.deepcopy(self.selection), self._weight_of(others)
            own.ensemble_size = _SELECTED
            own.fit(list(self.predictions[:, others]), self.y[others], sample_weight=weight)
            found[held] = own.predict_proba(self.predictions[:, held])

        def gain(some: np.ndarray) -> float:
            return self.error(alone, some) - self.error(found, some)

        spread = np.nanstd([gain(rng.choice(rows, len(rows))) for _ in range(_RESAMPLES)])
        if np.isnan(spread + (found_gain := gain(rows))):
            raise ValueError("The metric is undefined on these rows.")
        return found_gain / spread if spread else np.inf * np.sign(found_gain or -1)

    def _weight_of(self, rows: Any) -> np.ndarray | None:
        return None if self.weight is None else self.weight[rows]
