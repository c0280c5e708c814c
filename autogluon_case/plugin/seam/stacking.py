"""Under dynamic stacking the real fit's features are made first, and its trials look them up.

So nothing is embedded twice, the embedding is not squeezed into the trials' quarter of the time,
and a trial that fails leaves the real learner as it was.
"""

import copy
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case.planning.budget import SECONDS_TO_STACK, SHARES, Budget
from autogluon_case.plugin.seam.access import Stock, wraps
from autogluon_case.plugin.seam.job import Job
from autogluon_case.plugin.seam.learner import CASELearner

_AS_GIVEN = ("X", "X_val", "X_unlabeled", "holdout_frac", "num_bag_folds", "num_bag_sets")


@wraps(TabularPredictor, "_dynamic_stacking")
def try_stacking(
    stock: Stock, predictor: Any, ag_fit_kwargs: dict[str, Any], **options: Any
) -> Any:
    """Make the features once, and then run AutoGluon's trial of stacking."""
    learner, fit = predictor._learner, ag_fit_kwargs
    if not isinstance(learner, CASELearner):
        return stock(predictor, ag_fit_kwargs=fit, **options)
    job, limit, budget = learner.job, fit["time_limit"], Budget().within(fit["time_limit"])
    rows, holdout = fit["X"], options.get("holdout_data")
    if holdout is not None:  # The real fit learns from these rows too.
        job.held_out = predictor._validate_fit_data(rows, tuning_data=holdout)[1]
        rows = pd.concat([rows, job.held_out], ignore_index=True)
    trial = copy.deepcopy(learner)
    seconds = budget.stopwatch().once(lambda: _prepare(learner, job, fit | {"X": rows}))
    # A trial has to make the stock features again before it trains anything.
    needed = SECONDS_TO_STACK + 2 * (seconds - sum(r.report.seconds for r in job.results))
    trial.job.earlier, trial.job.whole_limit = job.results, None  # A trial may well fail.
    least = SHARES["fit after trials"] * (limit or 0)
    if limit and (fit["time_limit_preprocessing"] or 0) < 1:  # Seconds come on top of the limit.
        fit["time_limit"] = max(least, budget.left)
    if limit and fit["time_limit"] * options["detection_time_frac"] < needed:
        fit["X"] = rows
        return 0, fit["time_limit"]
    predictor._learner = trial
    try:
        levels, left = stock(predictor, ag_fit_kwargs=fit, **options)
    finally:
        predictor._learner, predictor._trainer = learner, None
    return levels, left if left is None else max(left, least)


def _prepare(learner: Any, job: Job, fit: dict[str, Any]) -> None:
    """Have a copy of the learner make the features.

    The job keeps them for the learner's own fit.
    """
    other = copy.copy(learner)
    other.feature_generator = copy.deepcopy(learner.feature_generator)
    other._validate_fit_input(**fit)
    other.problem_type = other.problem_type or other.infer_problem_type(fit["X"][other.label], True)
    if (seconds := fit["time_limit_preprocessing"]) is not None and seconds < 1:
        seconds = fit["time_limit"] and seconds * fit["time_limit"]
    job.options, job.only_prepares = fit, True
    other.general_data_processing(
        use_bag_holdout=fit["use_bag_holdout"],
        validation_structure=fit.get("validation_structure"),
        time_limit=seconds,
        **{name: fit[name] for name in _AS_GIVEN},
    )
    job.only_prepares = False
