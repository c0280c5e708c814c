"""While a learner fits: tells our generators their task, and sets the models and the validation."""

import copy
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from autogluon.core.utils.time import sample_df_for_time_func
from autogluon.tabular.learner import DefaultLearner

from autogluon_case.engine import memory
from autogluon_case.planning.budget import TIMED_ROWS, Budget
from autogluon_case.plugin import portfolio
from autogluon_case.plugin.appending import AppendingGenerator, logger
from autogluon_case.plugin.priming import Splits, without_labels_of
from autogluon_case.plugin.seam.access import Stock, first_probe, our_models, wraps
from autogluon_case.plugin.seam.stock_models import StockModelsOnTrial
from autogluon_case.plugin.summary import Sample, describe_text
from autogluon_case.plugin.task import Result, Task

_JOB = "_case_job"


@dataclass
class Job:
    """One call of ``fit``. The fields after ``base_options`` are filled in as it goes."""

    names_models: bool
    may_bag: bool
    may_skip: bool
    filters: dict[str, Any]
    num_cpus: int
    device: str | None
    base_options: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)  # Of the learner's own fit.
    splits: Splits = field(default_factory=lambda: Splits(None, False))
    groups: pd.Series | None = None
    weights: pd.Series | None = None
    n_appended: int = 0  # Rows after the training rows, in what the generator gets.
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sample: Sample | None = None
    scores: list[str] = field(default_factory=list)  # Lines for the summary.
    timed_rows: pd.DataFrame | None = None
    # For dynamic stacking:
    held_out: pd.DataFrame | None = None
    only_prepares: bool = False
    prepared: tuple[AppendingGenerator, pd.DataFrame] | None = None
    earlier: list[Result] | None = None

    @staticmethod
    def of(learner: Any) -> "Job | None":
        return vars(learner).get(_JOB)

    def attached_to(self, learner: Any) -> Any:
        """A copy of ``learner``, which has this job until its fit ends."""
        vars(learner := copy.copy(learner))[_JOB] = self
        return learner

    @property
    def added(self) -> list[str]:
        """The keys of the models that the fit gains."""
        in_context = self.device != "cpu" and not self.names_models and portfolio.can_run_tabicl()
        keys = [portfolio.PROBE, *[portfolio.TABICL] * in_context] if self.adds_probe else []
        return [key for key in keys if portfolio.is_allowed(key, self.filters)]

    @property
    def adds_probe(self) -> bool:
        fine_tunes = portfolio.fine_tunes(self.options["hyperparameters"], self.filters)
        is_open = fine_tunes or not self.names_models
        return is_open and portfolio.is_allowed(portfolio.PROBE, self.filters)


def _hooks(name: str) -> Callable[[Callable[..., Any]], None]:
    """The function gets the stock method, bound, then the learner and its job, if it has one."""

    def install(hook: Callable[..., Any]) -> None:
        @wraps(DefaultLearner, name)
        def call(stock: Stock, learner: Any, *args: Any, **kwargs: Any) -> Any:
            bound, job = functools.partial(stock, learner), Job.of(learner)
            return hook(bound, learner, job, *args, **kwargs) if job else bound(*args, **kwargs)

    return install


@_hooks("save")
def _save_without_job(stock: Stock, learner: Any, job: Job) -> None:
    del vars(plain := copy.copy(learner))[_JOB]
    if not learner.feature_generator.is_fit():
        plain.feature_generator = None  # It may hold prime_from.
    stock.func(plain)  # type: ignore[attr-defined]


@_hooks("_fit")
def _fit(stock: Stock, learner: Any, job: Job, X: pd.DataFrame, **options: Any) -> None:
    # These may still change in general_data_processing, before the trainer reads them.
    job.options = options | {name: dict(options[name]) for name in ("core_kwargs", "aux_kwargs")}
    job.timed_rows = X.tail(TIMED_ROWS)
    if not job.names_models:
        portfolio.drop_uninstalled(options["hyperparameters"], job.filters)
    if job.may_skip:
        job.options["callbacks"] = []  # Filled once it is known that the probe runs.
    try:
        stock(X=X, **job.options)
        _note_scores(job, learner.load_trainer())
    finally:
        del vars(learner)[_JOB]


@_hooks("general_data_processing")
def _process(stock: Stock, learner: Any, job: Job, **options: Any) -> tuple[Any, ...]:
    structure, unlabeled = options["validation_structure"], options["X_unlabeled"]
    job.splits = Splits(structure, rotates_groups=bool(learner.groups))
    learner.case_structure = structure  # For the folds of a text report.
    job.n_appended = 0 if unlabeled is None else len(unlabeled)
    options["validation_structure"] = structure and job.splits
    *data, folds, sets, groups, splits = stock(**options)
    memory.leave_gpus()
    if logger.isEnabledFor(logging.INFO) and learner.problem_type != "softclass":
        job.sample = Sample.of(data[0], data[1], learner.problem_type)
    if not job.only_prepares and any(result.report.feeds_probe for result in job.results):
        folds = _set_models(learner, job, data[1]) or folds
        if structure is not None and structure.group_on is not None:
            ids = np.atleast_1d(structure.group_on).tolist()
            portfolio.tell_probe(job.options["hyperparameters"], group_columns=ids)
        if not folds and options["X_val"] is None:
            portfolio.learn_the_holdout(job.options["hyperparameters"], learner.sample_weight)
            if job.weights is not None and len(held := job.splits.held_out):
                # AutoGluon forgets the weights of a holdout that it cuts by group or time.
                data[2][learner.sample_weight] = job.weights.to_numpy()[held]
    return (*data, folds, sets, groups, splits)


def _set_models(learner: Any, job: Job, y: pd.Series) -> int | None:
    """Returns the number of folds, if the fit is to be bagged."""
    options, models = job.options, job.options["hyperparameters"]
    portfolio.use_stand_ins(models, is_timed=bool(options["time_limit"]))
    if not job.adds_probe:
        return None
    portfolio.add(models, job.added)
    if job.may_skip:
        options["callbacks"].append(StockModelsOnTrial())
    if learner.eval_metric is None:
        portfolio.weigh_by_log_loss(options["aux_kwargs"], learner.problem_type)
    may_bag = job.may_bag and not portfolio.fine_tunes(models, job.filters)
    suits = may_bag and portfolio.suits_bagging(y, learner.problem_type)
    return portfolio.bag(options["core_kwargs"]) if suits else None


@_hooks("set_predefined_weights")
def _note_groups(stock: Stock, learner: Any, job: Job, X: pd.DataFrame, y: Any) -> pd.DataFrame:
    """The last step that sees their column, and the weights'."""
    X = stock(X, y)
    job.groups, job.weights = (X[n] if n else None for n in (learner.groups, learner.sample_weight))
    return X


@_hooks("_apply_cleaner_transform")
def _count_tuning_rows(stock: Stock, learner: Any, job: Job, *, name: str, **kwargs: Any) -> Any:
    cleaned = stock(name=name, **kwargs)
    if name == "val" and cleaned[0] is not None:  # Rows of rare classes are gone by now.
        job.n_appended += len(cleaned[0])
    return cleaned


@_hooks("fit_transform_features")
def _set_task(
    stock: Stock, learner: Any, job: Job, X: pd.DataFrame, y: Any = None, **kwargs: Any
) -> pd.DataFrame:
    if job.prepared is not None:
        (learner.feature_generator, features), job.prepared = job.prepared, None
        return features
    options, models = job.options, job.options["hyperparameters"]
    if kwargs["time_limit"] is None:
        budget = Budget().within(options["time_limit"] or None).for_features()
    else:
        budget = Budget().within(kwargs["time_limit"])
    job.results, batch_rows = [], options["infer_limit_batch_size"]
    learner.feature_generator.task = Task(
        _usable_labels(learner, job, X, y),
        kwargs["problem_type"],
        budget.for_new_rows(options["infer_limit"], batch_rows),
        job.num_cpus,
        job.device,
        job.base_options,
        has_probe=job.adds_probe or portfolio.PROBE in portfolio.our_keys(models, job.filters),
        most_features=portfolio.most_features(
            [*portfolio.our_keys(models, job.filters), *job.added]
        ),
        cell_settings=portfolio.cell_settings(models, job.filters),
        wants_row_seconds=batch_rows is not None or logger.isEnabledFor(logging.INFO),
        keeps_rows=job.only_prepares,
        places=job.splits.places(X, job.groups),
        results=job.results,
        earlier=None if job.earlier is None else iter(job.earlier),
    )
    features = stock(X, y, **kwargs)
    if job.only_prepares:
        job.prepared = learner.feature_generator, features
    return features


def _usable_labels(learner: Any, job: Job, X: pd.DataFrame, codes: pd.Series) -> pd.Series:
    """The training rows' class names or numbers, missing wherever a fold holds the row out."""
    count = len(codes) - job.n_appended - len(job.splits.held_out)
    labels = learner.label_cleaner.inverse_transform(codes.iloc[:count]).astype(object)
    own_folds = (job.options["core_kwargs"]["ag_args_ensemble"] or {}).get("custom_splits")
    trained_on = job.splits.always_trained_on(count, own_folds)
    labels = pd.Series(np.where(trained_on, labels, None), name=learner.label)
    if not trained_on.any():
        job.notes.append("Each row is held out in some fold, so none is in the context.")
    return labels if job.held_out is None else without_labels_of(job.held_out, X[:count], labels)


@_hooks("_update_infer_limit")
def _add_embedding_time(
    stock: Stock,
    learner: Any,
    job: Job,
    X: pd.DataFrame,
    *,
    infer_limit_batch_size: int,
    infer_limit: float | None = None,
) -> float | None:
    """AutoGluon times training rows, whose vectors we remember. So our own timing is added."""
    rows = X.tail(min(TIMED_ROWS, infer_limit_batch_size))
    learner.transform_features(rows)
    embedding = sum(result.report.row_seconds for result in job.results)
    left = stock(
        sample_df_for_time_func(rows, infer_limit_batch_size),
        infer_limit_batch_size=infer_limit_batch_size,
        infer_limit=None if infer_limit is None else max(1e-9, infer_limit - embedding),
    )
    learner.preprocess_1_time += embedding
    if left is not None:
        portfolio.tell_probe(job.options["hyperparameters"], row_seconds=left)
    logger.info(f"\tCASE adds {1000 * embedding:.3g} ms to embed each new row.")
    return left


def _note_scores(job: Job, trainer: Any) -> None:
    """Now, before ``keep_only_best`` deletes the other models."""
    ours = our_models(trainer)
    best = trainer.model_best
    if (score := trainer.get_models_attribute_dict("val_score").get(best)) is not None:
        job.scores = [f"Validation {trainer.eval_metric.name}: {score:.4f} ({best})"]
    if job.sample and (probe := first_probe(trainer)):
        job.scores += describe_text(probe, job.sample)
    asked = portfolio.our_keys(job.options["hyperparameters"], job.filters)
    if missing := [key for key in asked if key not in {kind.ag_key for kind in ours.values()}]:
        job.notes.append(f"Not trained, for the reasons above: {', '.join(missing)}.")
