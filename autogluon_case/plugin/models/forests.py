"""AutoGluon's forests, held to their time limit.

The stock ones look at the clock only for multiclass labels or when memory is short. Embedding
columns, with a distinct value in every row, can make them take several times the whole fit's limit.
"""

import copy
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from autogluon.core.utils.exceptions import TimeLimitExceeded
from autogluon.tabular.models import RFModel, XTModel

from autogluon_case.encoders.plan import affordable_trees

logger = logging.getLogger("autogluon.case")
# AutoGluon would announce each forest as a custom model, which the user never asked for.
logging.getLogger("autogluon.tabular.trainer.model_presets.presets").addFilter(
    lambda record: __name__ not in record.getMessage()
)


class TimedRFModel(RFModel):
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
            end, wanted = time.monotonic() + time_limit, self.params["n_estimators"]
            grow = self._trial(X, y, num_cpus)
            trees = affordable_trees(grow, wanted, len(X), max(1, num_cpus), end - time.monotonic())
            del grow  # It holds a copy of the table.
            if not trees:
                raise TimeLimitExceeded
            if trees < wanted:
                logger.info(f"\tTo keep its time limit, the forest grows {trees} trees.")
            self._trees, time_limit = trees, end - time.monotonic()
        super()._fit(X, y, num_cpus, time_limit, **kwargs)

    def _trial(self, X: pd.DataFrame, y: pd.Series, num_cpus: int) -> Callable[[int, int], object]:
        """Grows so many trees on so many rows, and does nothing else that takes time."""
        order = np.random.default_rng(0).permutation(len(X))
        labels = y.iloc[order]
        matrix = copy.deepcopy(self).preprocess(X.iloc[order], y=labels)
        params = {"n_jobs": num_cpus, **self._get_model_params()}

        def grow(trees: int, rows: int) -> object:
            forest = self._get_model_type()(**params | {"n_estimators": trees})
            return forest.fit(matrix[:rows], labels.iloc[:rows])

        return grow


class TimedXTModel(TimedRFModel, XTModel):
    pass


TIMED = {"RF": TimedRFModel, "XT": TimedXTModel}
