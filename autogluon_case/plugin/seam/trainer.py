"""Beside the probe, a trainer shares out the time among the models, and refits them."""

import logging
from typing import Any

from autogluon_case.planning.budget import OVERTIMES, REFIT_TIMES_FIT, SHARES, Budget
from autogluon_case.plugin.appending import logger
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.models.stand_ins import STAND_INS
from autogluon_case.plugin.portfolio import type_of
from autogluon_case.plugin.seam.access import first_probe
from autogluon_case.plugin.seam.ensembling import Ensembling
from autogluon_case.plugin.seam.job import Job
from autogluon_case.plugin.summary import describe_text, never_fatal

_NO_TIME = 0.01  # Of its limit. With less left, AutoGluon starts no model.


class CASETrainer(Ensembling):
    """It is mixed into the trainer's own type, and saved as that type."""

    stock_type: type
    model_best: Any
    _job: Job | None = None  # During the first fit.

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "_job"}
        return object.__new__, (self.stock_type,), state

    def fit(self, *, case_job: Job, time_limit: float | None, **options: Any) -> None:
        self._job, budget = case_job, Budget().within(time_limit)
        if time_limit is not None:  # AutoGluon gives up at once if no time is left.
            time_limit = max(time_limit, 1e-3)
        try:
            super().fit(time_limit=time_limit, **options)
            case_job.note_scores(self)
            if case_job.refits and self.model_best:
                self._learn_the_holdout(budget, options["core_kwargs"]["total_resources"])
            if logger.isEnabledFor(logging.INFO) and (line := self.describe_best()):
                logger.info(line)
        finally:
            del self._job

    def construct_model_templates(self, hyperparameters: Any, **options: Any) -> Any:
        """Under a time limit, put each family's first model before any family's second."""
        models, fit_options = super().construct_model_templates(hyperparameters, **options)
        job, kinds = self._job, [*map(type_of, models)]
        is_tuned = any(own["hyperparameter_tune_kwargs"] for own in fit_options.values())
        if job and job.options["time_limit"] and CASEProbeModel in kinds and not is_tuned:
            firsts = [models[kinds.index(kind)] for kind in dict.fromkeys(kinds)]
            probe = models[kinds.index(CASEProbeModel)]
            models = firsts + [model for model in models if model not in firsts]
            job.turns = {model.name: SHARES["first turn"] for model in firsts}
            if not job.columns_are_idle:
                job.turns[probe.name] = SHARES["turn of the probe"]
            # The last family leaves time only for second turns, so it may take more.
            job.turns[firsts[-1].name] = SHARES["last first turn"] if models != firsts else 1
        return models, fit_options

    def stack_new_level_core(self, *args: Any, **options: Any) -> list[str]:
        """If our work has left too little time for any model, give one more than stock had."""
        names, job = super().stack_new_level_core(*args, **options), self._job
        if job and job.whole_limit and not self.get_model_names() and self._ran_out_of_time():
            logger.warning("CASE left too little time for any model, so the fit runs overtime.")
            job.is_overtime = True
            for share in OVERTIMES:  # A model such as the probe takes all that it is given.
                seconds = share * job.whole_limit
                if names := super().stack_new_level_core(
                    *args, **options | {"time_limit": seconds}
                ):
                    break
            job.is_overtime = False
        return names

    def _ran_out_of_time(self) -> bool:
        errors = [each["exc_type"] for each in self._models_failed_to_train_errors.values()]
        return "TimeLimitExceeded" in errors or self.time_left < _NO_TIME * self._time_limit

    def _train_single_full(self, X: Any, y: Any, model: Any, **options: Any) -> list[str]:
        if (job := self._job) is None:
            return super()._train_single_full(X, y, model, **options)
        if job.is_overtime and self.get_model_names():
            return []
        if options.get("time_limit") is not None and not job.is_overtime:
            options["time_limit"] *= job.turns.get(model.name, 1)
        names = super()._train_single_full(X, y, model, **options)
        if job.sample and (probe := first_probe(self)):  # Now, while the limit still counts it.
            budget = Budget().within(self.time_left).part("summary")
            job.text_lines, job.sample = describe_text(probe, job.sample, budget), None
        return names

    def _learn_the_holdout(self, budget: Budget, resources: dict[str, Any]) -> None:
        """Refit the best model on all rows, if there is time."""
        best = self.model_best
        if REFIT_TIMES_FIT * self.get_model_attribute_full(best, "fit_time") > budget.left:
            return
        logger.info(f"CASE refits {best} with the holdout; refit_full=False turns that off.")
        limit = budget.left if budget.is_limited else None
        with never_fatal("the refit"):
            refits = self.refit_ensemble_full(best, total_resources=resources, time_limit=limit)
            self.model_best = refits[best]

    def get_feature_importance(self, model: Any = None, X: Any = None, **options: Any) -> Any:
        """Without rows of the user's, judge the model that has not learnt the holdout."""
        if X is None and model is None:
            model = self.model_refit_map(inverse=True).get(self.model_best)
        return super().get_feature_importance(model, X, **options)

    def compile(self, *args: Any, **options: Any) -> list[str]:
        """Give a stand-in its stock model's settings, which AutoGluon finds by the exact class."""
        if configs := options.get("compiler_configs"):
            ours = {
                kind: configs[key]
                for name, kind in STAND_INS.items()
                for key in configs
                if key == name or (isinstance(key, type) and getattr(key, "ag_key", None) == name)
            }
            options["compiler_configs"] = ours | configs
        return super().compile(*args, **options)
