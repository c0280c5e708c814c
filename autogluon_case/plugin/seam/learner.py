"""As it fits, the learner tells our generators their task, and sets the models and validation."""

import copy
import logging
from typing import Any

import numpy as np
import pandas as pd
from autogluon.core.utils.time import sample_df_for_time_func
from autogluon.tabular.learner import DefaultLearner

from autogluon_case.engine.running import memory
from autogluon_case.planning.budget import TIMED_ROWS, Budget
from autogluon_case.plugin import portfolio
from autogluon_case.plugin.appending import logger, nested
from autogluon_case.plugin.priming import Splits, without_labels_of
from autogluon_case.plugin.seam.access import mixed
from autogluon_case.plugin.seam.job import Job
from autogluon_case.plugin.seam.trainer import CASETrainer
from autogluon_case.plugin.summary import Sample
from autogluon_case.plugin.task import Task
from autogluon_case.table.frames import as_frame, sample_rows
from autogluon_case.table.spec import Table

_FEWEST_CLASS_ROWS = 2  # One to learn from, and one to be validated on.
_JUDGED_ROWS = 2000


class CASELearner(DefaultLearner):
    """It is mixed into the learner's own type for one fit, and saved as that type."""

    stock_type: type
    job: Job
    feature_generator: Any
    trainer_type: Any
    threshold: int
    preprocess_1_time: float

    @classmethod
    def of(cls, learner: Any, job: Job) -> "CASELearner":
        """Return a copy of ``learner``, which has this job until its fit ends."""
        own = copy.copy(learner)
        own.__class__, own.job = mixed(cls, type(learner)), job
        own.trainer_type = mixed(CASETrainer, learner.trainer_type)
        return own

    def _become_stock(self) -> None:
        del self.job
        self.trainer_type, self.__class__ = self.trainer_type.stock_type, self.stock_type

    def save(self) -> None:
        (plain := copy.copy(self))._become_stock()
        if not self.feature_generator.is_fit():
            plain.feature_generator = None  # It may hold prime_from.
        plain.save()

    def _fit(self, X: pd.DataFrame, **options: Any) -> None:
        job = self.job
        # These may still change in general_data_processing, before the trainer reads them.
        job.options = options | {key: dict(options[key]) for key in ("core_kwargs", "aux_kwargs")}
        job.timed_rows = X.tail(TIMED_ROWS)
        if not job.names_models:
            portfolio.drop_uninstalled(options["hyperparameters"], job.filters)
        try:
            super()._fit(X=X, case_job=job, **job.options)
        finally:
            self._become_stock()

    def general_data_processing(self, **options: Any) -> tuple[Any, ...]:
        job, structure, unlabeled = (
            self.job,
            options["validation_structure"],
            options["X_unlabeled"],
        )
        job.splits = Splits(structure, rotates_groups=bool(self.groups))
        self.case_structure = structure  # For the folds of a text report.
        job.n_appended = 0 if unlabeled is None else len(unlabeled)
        options["validation_structure"] = structure and job.splits
        if self._drops_classes_that_the_probe_can_learn(options["X"]):
            self.threshold = _FEWEST_CLASS_ROWS
        *data, folds, sets, groups, splits = super().general_data_processing(**options)
        memory.leave_gpus()
        if logger.isEnabledFor(logging.INFO) and self.problem_type != "softclass":
            job.sample = Sample.of(data[0], data[1], self.problem_type)
        if not job.only_prepares and any(result.report.feeds_probe for result in job.results):
            folds = self._set_models(data[1]) or folds
            if structure is not None and structure.group_on is not None:
                ids = np.atleast_1d(structure.group_on).tolist()
                portfolio.tell_probe(job.options["hyperparameters"], group_columns=ids)
            if not folds and options["X_val"] is None:
                job.refits = job.may_refit and job.adds_probe and self.cache_data
                if job.weights is not None and len(held := job.splits.held_out):
                    # AutoGluon forgets the weights of a holdout that it cuts by group or time.
                    data[2][self.sample_weight] = job.weights.to_numpy()[held]
        return (*data, folds, sets, groups, splits)

    def _drops_classes_that_the_probe_can_learn(self, X: pd.DataFrame) -> bool:
        job = self.job
        may_keep = job.may_keep_rare_classes and portfolio.PROBE in job.our_keys
        if not may_keep or self.problem_type != "multiclass":
            return False
        if not X[self.label].value_counts().between(_FEWEST_CLASS_ROWS, self.threshold - 1).any():
            return False
        others = [self.label, self.sample_weight, self.groups, *self.ignored_columns]
        rows = sample_rows(X, _JUDGED_ROWS).drop(columns=others, errors="ignore")
        spec = Table.judge(as_frame(rows)).spec
        return any(each.reads_any(spec) for each in nested(self.feature_generator, "base"))

    def _set_models(self, y: pd.Series) -> int | None:
        """Return the number of folds, if the fit is to be bagged."""
        job, options = self.job, self.job.options
        portfolio.use_stand_ins(models := options["hyperparameters"], bool(options["time_limit"]))
        if not job.adds_probe:
            return None
        portfolio.add(models, job.added)
        if job.columns_are_idle:
            job.notes.append("The CASE columns add nothing to the table's, so no tree gets them.")
        portfolio.withhold_embedding(models, from_trees=job.columns_are_idle)
        if self.eval_metric is None:
            portfolio.weigh_by_log_loss(options["aux_kwargs"], self.problem_type)
        may_bag = job.may_bag and not portfolio.fine_tunes(models, job.filters)
        suits = may_bag and portfolio.suits_bagging(y, self.problem_type)
        return portfolio.bag(options["core_kwargs"]) if suits else None

    def set_predefined_weights(self, X: pd.DataFrame, y: Any) -> pd.DataFrame:
        """Note the groups and the weights, in the last step that sees their columns."""
        X, names = super().set_predefined_weights(X, y), (self.groups, self.sample_weight)
        self.job.groups, self.job.weights = (X.get(name) if name else None for name in names)
        return X

    def _apply_cleaner_transform(self, *, name: str, **options: Any) -> Any:
        cleaned = super()._apply_cleaner_transform(name=name, **options)
        if name == "val" and cleaned[0] is not None:  # Rows of rare classes are gone by now.
            self.job.n_appended += len(cleaned[0])
        return cleaned

    def fit_transform_features(self, X: pd.DataFrame, y: Any = None, **kwargs: Any) -> pd.DataFrame:
        if (job := self.job).prepared is not None:
            (self.feature_generator, features), job.prepared = job.prepared, None
            return features
        options = job.options
        if kwargs["time_limit"] is None:
            budget = Budget().within(options["time_limit"] or None).for_features()
        else:
            budget = Budget().within(kwargs["time_limit"])
        job.results, batch_rows = [], options["infer_limit_batch_size"]
        self.feature_generator.task = Task(
            self._usable_labels(X, y),
            kwargs["problem_type"],
            budget.for_new_rows(options["infer_limit"], batch_rows),
            job.num_cpus,
            job.device,
            job.base_options,
            has_probe=portfolio.PROBE in job.our_keys,
            screens_columns=job.adds_probe,
            most_features=portfolio.most_features(job.our_keys),
            cell_settings=portfolio.cell_settings(options["hyperparameters"], job.filters),
            wants_row_seconds=batch_rows is not None or logger.isEnabledFor(logging.INFO),
            keeps_rows=job.only_prepares,
            fold_keys=job.splits.fold_keys(X, job.groups),
            results=job.results,
            earlier=None if job.earlier is None else iter(job.earlier),
        )
        features = super().fit_transform_features(X, y, **kwargs)
        if job.only_prepares:
            job.prepared = self.feature_generator, features
        return features

    def _usable_labels(self, X: pd.DataFrame, codes: pd.Series) -> pd.Series:
        """Return the training rows' labels, missing wherever a fold holds the row out."""
        job = self.job
        count = len(codes) - job.n_appended - len(job.splits.held_out)
        labels = self.label_cleaner.inverse_transform(codes.iloc[:count]).astype(object)
        own_folds = (job.options["core_kwargs"]["ag_args_ensemble"] or {}).get("custom_splits")
        trained_on = job.splits.always_trained_on(count, own_folds)
        labels = pd.Series(np.where(trained_on, labels, None), name=self.label)
        if not trained_on.any():
            job.notes.append("Each row is held out in some fold, so none is in the context.")
        if job.held_out is None:
            return labels
        return without_labels_of(job.held_out, X[:count], labels)

    def _update_infer_limit(
        self, X: pd.DataFrame, *, infer_limit_batch_size: int, infer_limit: float | None = None
    ) -> float | None:
        """Add our own timing, since AutoGluon times training rows, whose vectors are cached."""
        rows = X.tail(min(TIMED_ROWS, infer_limit_batch_size))
        self.transform_features(rows)
        embedding = sum(result.report.row_seconds for result in self.job.results)
        left = super()._update_infer_limit(
            sample_df_for_time_func(rows, infer_limit_batch_size),
            infer_limit_batch_size=infer_limit_batch_size,
            infer_limit=None if infer_limit is None else max(1e-9, infer_limit - embedding),
        )
        self.preprocess_1_time += embedding
        if left is not None:
            portfolio.tell_probe(self.job.options["hyperparameters"], row_seconds=left)
        logger.info(f"\tCASE adds {1000 * embedding:.3g} ms to embed each new row.")
        return left
