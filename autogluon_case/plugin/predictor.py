"""A TabularPredictor with CASE built in."""

import copy
from typing import Any

from autogluon.common.utils.decorators import apply_presets
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config
from autogluon.tabular.configs.presets_configs import tabular_presets_alias, tabular_presets_dict

from autogluon_case.plugin.appending import AppendingGenerator
from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.plugin.learner import CASELearner


class CASEPredictor(TabularPredictor):
    """Primes with real class names and training rows only, and keeps the time limit.

    Unless ``fit`` is given ``hyperparameters``, ``CASE-PROBE`` joins the preset's models.

    Parameters
    ----------
    feature_generator : feature generator, optional
        Copied for the fit. It yields to one given to ``fit``, and wins over a preset's.
    *args, **kwargs
        As for ``TabularPredictor``.
    """

    _learner: Any
    _trainer: Any

    def __init__(
        self, label: str, *args: Any, feature_generator: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(label, *args, **{"learner_type": CASELearner, **kwargs})
        self._given_generator = feature_generator

    def fit(
        self,
        train_data: Any,
        tuning_data: Any = None,
        time_limit: float | None = None,
        presets: Any = None,
        hyperparameters: Any = None,
        **kwargs: Any,
    ) -> "CASEPredictor":
        given = {"time_limit": time_limit, "presets": presets, "hyperparameters": hyperparameters}
        own = {"feature_generator": self._given_generator} | given
        options = _with_presets(**{k: v for k, v in own.items() if v is not None} | kwargs)
        if hyperparameters is None and not options.get("_experimental_dynamic_hyperparameters"):
            portfolio = options.get("hyperparameters", "default")
            if isinstance(portfolio, str):
                portfolio = get_hyperparameter_config(portfolio)
            options["hyperparameters"] = {"CASE-PROBE": [{}], **portfolio}
        generator = copy.deepcopy(options.get("feature_generator", CASEFeatureGenerator()))
        if isinstance(generator, AppendingGenerator):
            generator.base_options = dict(options.get("_feature_generator_kwargs") or {})
            if isinstance(options.get("num_cpus"), int):
                generator.num_cpus = options["num_cpus"]
        options["feature_generator"] = generator
        options["ds_args"] = {"memory_safe_fits": False, **(options.get("ds_args") or {})}
        before = self.__dict__ | {"_learner": copy.copy(self._learner)}
        self._given_generator = None  # It may hold prime_from, which must not be saved.
        try:
            return super().fit(train_data, tuning_data, **options)
        except BaseException:
            if not self._learner.is_fit:
                self.__dict__ = before
            raise

    def _sub_fit_memory_save_wrapper(self, *args: Any, **kwargs: Any) -> Any:
        """A trial fit of dynamic stacking that fails must not leave the learner fitted."""
        learner, trainer = copy.deepcopy(self._learner), self._trainer
        try:
            return super()._sub_fit_memory_save_wrapper(*args, **kwargs)
        finally:
            self._learner, self._trainer = learner, trainer


@apply_presets(tabular_presets_dict, tabular_presets_alias)
def _with_presets(**options: Any) -> dict[str, Any]:
    return options
