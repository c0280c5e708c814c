"""These are AutoGluon's own models under their own names, mended for a fit with our columns.

Each is registered under a key of its own, but a portfolio lists it under the stock model's key.
"""

import copy
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from autogluon.common.features.types import S_TEXT_EMBEDDING_DR
from autogluon.core.utils.exceptions import TimeLimitExceeded
from autogluon.tabular.models import MultiModalPredictorModel, RFModel, XTModel

from autogluon_case.planning.budget import Budget
from autogluon_case.planning.sizing import affordable_trees
from autogluon_case.storage.state import stable_name

logger = logging.getLogger("autogluon.case")


@stable_name
class TimedRFModel(RFModel):
    """The stock forests look at the clock only for multiclass labels or when memory is short.

    Embedding columns, with a distinct value in every row, can make them take several times the
    whole fit's limit.
    """

    ag_key = "CASE-RF"
    _trees: int | None = None  # As many as the time limit allows.

    def _get_model_params(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        params = super()._get_model_params(*args, **kwargs)
        return params | {"n_estimators": self._trees} if self._trees else params

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        num_cpus: int = 1,
        time_limit: float | None = None,
        **kwargs: Any,
    ) -> None:
        if time_limit is not None:
            budget, wanted = Budget().within(time_limit), self.params["n_estimators"]
            grow = self._trial(X, y, num_cpus)
            trees = affordable_trees(grow, wanted, len(X), max(1, num_cpus), budget)
            del grow  # It holds a copy of the table.
            if not trees:
                raise TimeLimitExceeded
            if trees < wanted:
                logger.info(f"\tTo keep its time limit, the forest grows {trees} trees.")
            self._trees, time_limit = trees, budget.left
        super()._fit(X, y, num_cpus, time_limit, **kwargs)

    def _trial(self, X: pd.DataFrame, y: pd.Series, num_cpus: int) -> Callable[[int, int], object]:
        """Return a function that only grows so many trees on so many rows."""
        order = np.random.default_rng(0).permutation(len(X))
        labels = y.iloc[order]
        matrix = copy.deepcopy(self).preprocess(X.iloc[order], y=labels)
        params = {"n_jobs": num_cpus, **self._get_model_params()}

        def grow(trees: int, rows: int) -> object:
            forest = self._get_model_type()(**params | {"n_estimators": trees})
            return forest.fit(matrix[:rows], labels.iloc[:rows])

        return grow


@stable_name
class TimedXTModel(TimedRFModel, XTModel):
    ag_key = "CASE-XT"


@stable_name
class FineTunedModel(MultiModalPredictorModel):
    """It reads the raw text, so not our embedding of it, and runs without a GPU too."""

    ag_key = "CASE-AUTOMM"
    minimum_num_gpus = 0
    gpu_required = False

    def _get_default_auxiliary_params(self) -> dict[str, Any]:
        params = super()._get_default_auxiliary_params()
        ignored = [*params["ignored_type_group_special"], S_TEXT_EMBEDDING_DR]
        return params | {"ignored_type_group_special": ignored}


TIMED = {"RF": TimedRFModel, "XT": TimedXTModel}
FINE_TUNED = {"AG_AUTOMM": FineTunedModel}
STAND_INS = TIMED | FINE_TUNED
