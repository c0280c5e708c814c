"""AutoGluon's forests, held to their time limit.

The stock ones look at the clock only for multiclass labels or when memory is short. Embedding
columns, with a distinct value in every row, can make them take several times the whole fit's limit.
"""

import copy
import logging
import time
from typing import Any

import pandas as pd
from autogluon.core.utils.exceptions import TimeLimitExceeded
from autogluon.tabular.models import RFModel, XTModel

from autogluon_case.encoders.plan import affordable_trees

logger = logging.getLogger("autogluon.case")


class TimedRFModel(RFModel):
    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        num_cpus: int = 1,
        time_limit: float | None = None,
        **kwargs: Any,
    ) -> None:
        def grow(trees: int, rows: int) -> None:
            trial = copy.deepcopy(self)
            trial.params["n_estimators"] = trees
            step = -(-len(X) // rows)
            RFModel._fit(trial, X.iloc[::step], y.iloc[::step], num_cpus)

        if time_limit is not None:
            end, wanted = time.monotonic() + time_limit, self.params["n_estimators"]
            trees = affordable_trees(grow, wanted, len(X), max(1, num_cpus), time_limit)
            if not trees:
                raise TimeLimitExceeded
            if trees < wanted:
                logger.info(f"\tTo keep its time limit, the forest grows {trees} trees.")
            self.params["n_estimators"], time_limit = trees, end - time.monotonic()
        super()._fit(X, y, num_cpus, time_limit, **kwargs)


class TimedXTModel(TimedRFModel, XTModel):
    pass


TIMED = {"RF": TimedRFModel, "XT": TimedXTModel}
