"""Trains the rest of AutoGluon's default models only if the first ones add to the probe."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from autogluon.core.callbacks import AbstractCallback
from autogluon.core.metrics import log_loss
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

from autogluon_case.planning.budget import SHARES
from autogluon_case.plugin.appending import logger
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.portfolio import is_ours
from autogluon_case.plugin.seam.access import our_models
from autogluon_case.plugin.seam.ensemble import DOUBTFUL, ValidationRows
from autogluon_case.storage.state import stable_name

_ON_TRIAL = 2


@stable_name
class StockModelsOnTrial(AbstractCallback):
    def before_trainer_fit(self, trainer: Any, **kwargs: Any) -> None:
        self._is_out_of_fold = kwargs["y_val"] is None
        self._y = np.asarray(kwargs["y" if self._is_out_of_fold else "y_val"])
        self._adds: bool | None = None

    def _before_model_fit(
        self, trainer: Any, model: Any, *, stack_name: str = "core", **kwargs: Any
    ) -> tuple[bool, bool]:
        ours = our_models(trainer)
        probes = [name for name, kind in ours.items() if kind is CASEProbeModel]
        is_stock = not is_ours(type(getattr(model, "model_base", None) or model))
        if not (probes and is_stock and stack_name == "core"):
            return False, False
        stock = [name for name in trainer.get_model_names(stack_name="core") if name not in ours]
        if len(stock) < _ON_TRIAL:
            model._user_params_aux.setdefault("max_time_limit_ratio", SHARES["model on trial"])
        elif self._adds is None:
            self._adds = not self._gain(trainer, [probes[0], *stock]) <= DOUBTFUL  # It may be NaN.
            if not self._adds:
                logger.info(
                    f"CASE skips the other stock models: {' and '.join(stock)} add nothing to the "
                    "probe. callbacks=[] trains them all."
                )
        return False, self._adds is False

    def _gain(self, trainer: Any, names: list[str]) -> float:
        """Of their ensemble over the first. Where it cannot be told, there may be any."""
        load = (
            trainer.get_model_oof if self._is_out_of_fold else trainer._load_model_y_pred_proba_val
        )
        metric = log_loss if trainer.eval_metric.name == "accuracy" else trainer.eval_metric
        selection = EnsembleSelection(
            1, trainer.problem_type, metric, quantile_levels=trainer.quantile_levels
        )
        with suppress(ValueError, FileNotFoundError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            predictions = np.array([load(name) for name in names])
            return ValidationRows(selection, predictions, self._y, None).gain_in_errors(0)
        return np.inf
