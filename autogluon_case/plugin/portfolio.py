"""These functions choose a fit's models and its validation, where the user has not."""

from collections.abc import Mapping
from importlib.util import find_spec
from itertools import product
from typing import Any

import pandas as pd
from autogluon.common.features.types import S_TEXT_AS_CATEGORY, S_TEXT_EMBEDDING_DR, S_TEXT_NGRAM
from autogluon.core.callbacks import EarlyStoppingCountCallback

from autogluon_case.planning.budget import MOST_ROWS_BAGGED, can_afford_bagging
from autogluon_case.plugin.appending import logger
from autogluon_case.plugin.models.cells import CellModel
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.models.stand_ins import FINE_TUNED, STAND_INS
from autogluon_case.plugin.presets import MODELS
from autogluon_case.plugin.task import CellSettings
from autogluon_case.storage.state import stable_name

PROBE, TABICL = "CASE-PROBE", "CASE-TABICL"
BAG_FOLDS = 5
_EXTRAS = {"CAT": "catboost", "XGB": "xgboost", "FASTAI": "fastai"}  # Of autogluon.tabular.
_NETWORKS, _TREES = ("NN_TORCH", "FASTAI"), ("GBM", "CAT", "XGB", "RF", "XT")
_VALIDATION_OPTIONS = (
    "tuning_data",
    "holdout_frac",
    "num_bag_folds",
    "num_bag_sets",
    "num_stack_levels",
    "validation_structure",
    "validation_size_curves",
    "hyperparameter_tune_kwargs",
    "core_kwargs",
)
_VALIDATION_SWITCHES = ("auto_stack", "use_bag_holdout", "dynamic_stacking", "learning_curves")


def _levels(hyperparameters: dict[Any, Any]) -> dict[Any, dict[Any, Any]]:
    """Return the models of each stack level, whether or not the user wrote them by level."""
    levels = {k: v for k, v in hyperparameters.items() if k == "default" or isinstance(k, int)}
    return levels or {"default": hyperparameters}


def _first_level(hyperparameters: dict[Any, Any]) -> dict[Any, Any]:
    levels = _levels(hyperparameters)
    return levels.get(1, levels.get("default", hyperparameters))


def add(hyperparameters: dict[Any, Any], keys: list[str]) -> None:
    """Add these models to the first level, unless they are there."""
    for key in keys:
        _first_level(hyperparameters).setdefault(key, [{}])


def can_run_tabicl() -> bool:
    """Tell whether TabICL is installed beside a GPU. On a CPU it is too slow to add unasked."""
    import torch

    return find_spec("tabicl") is not None and torch.cuda.is_available()


def most_features(keys: list[str]) -> int | None:
    """Return the lowest limit on features among these models, if any has one."""
    return min(
        (m.most_features for m in MODELS if m.ag_key in keys and hasattr(m, "most_features")),
        default=None,
    )


def tell_probe(hyperparameters: dict[Any, Any], **own: Any) -> None:
    """Give every probe these hyperparameters, where the user has set no others."""
    models = _first_level(hyperparameters)
    for key in models.keys() & {PROBE, CASEProbeModel}:
        models[key] = [own | config for config in _as_list(models[key])]


def use_stand_ins(hyperparameters: dict[Any, Any], is_timed: bool) -> None:
    """Swap our stand-ins in. They keep the stock keys, by which AutoGluon orders and filters."""
    kinds = STAND_INS if is_timed else FINE_TUNED
    for models in _levels(hyperparameters).values():
        for key in kinds.keys() & models.keys():
            models[key] = [
                config | {"ag_args": {"model_type": kinds[key], **(config.get("ag_args") or {})}}
                for config in _as_list(models[key])
            ]


def withhold_embedding(hyperparameters: dict[Any, Any], from_trees: bool) -> None:
    """Keep our embedding columns from AutoGluon's networks, as it keeps its n-grams from them.

    A network cannot pass over a column that tells little. Trees can, but lose time and a little
    score on columns that tell nothing.
    """
    ignored = dict.fromkeys(_NETWORKS, [S_TEXT_NGRAM, S_TEXT_AS_CATEGORY, S_TEXT_EMBEDDING_DR])
    ignored |= dict.fromkeys(_TREES * from_trees, [S_TEXT_EMBEDDING_DR])
    for models in _levels(hyperparameters).values():
        for key in models.keys() & ignored.keys():
            own = {"ignored_type_group_special": ignored[key]}
            models[key] = [
                config | {"ag_args_fit": own | (config.get("ag_args_fit") or {})}
                for config in _as_list(models[key])
            ]


def drop_uninstalled(hyperparameters: dict[Any, Any], options: Mapping[str, Any]) -> None:
    """Drop a stock portfolio's models that are not installed, as each would fail with a warning."""
    levels, named = _levels(hyperparameters).values(), options.get("included_model_types") or []
    lacking = [key for key, extra in _EXTRAS.items() if key not in named and not find_spec(extra)]
    dropped = {key for key in lacking for models in levels if models.pop(key, None) is not None}
    if extras := ",".join(sorted(_EXTRAS[key] for key in dropped if is_allowed(key, options))):
        logger.info(f"For more stock models: pip install 'autogluon.tabular[{extras}]'")


def fine_tunes(hyperparameters: dict[Any, Any], options: Mapping[str, Any]) -> bool:
    """Tell whether the fit is to fine-tune a text model."""
    return any(
        key in _first_level(hyperparameters) and is_allowed(key, options) for key in FINE_TUNED
    )


def cell_settings(
    hyperparameters: dict[Any, Any], options: Mapping[str, Any]
) -> list[CellSettings] | None:
    """Return what the CELL models need embedded. Every choice of a search space counts."""
    kinds = [m for m in MODELS if issubclass(m, CellModel) and is_allowed(m.ag_key, options)]
    configs = [
        config
        for models in _levels(hyperparameters).values()
        for key in (*kinds, *(kind.ag_key for kind in kinds))
        for config in _as_list(models.get(key, []))
    ]
    spaces = ([getattr(v, "data", [v]) for v in CellSettings.of(config)] for config in configs)
    found = [CellSettings(*values) for space in spaces for values in product(*space)]
    return [settings for settings in found if settings.encoder is not None] if found else None


def _as_list(configs: Any) -> list[dict[str, Any]]:
    return configs if isinstance(configs, list) else [configs]


def is_allowed(key: str, options: Mapping[str, Any]) -> bool:
    """Tell whether the lists of included and excluded model types admit ``key``."""
    included = options.get("included_model_types")
    if included is not None:
        return key in included
    return key not in (options.get("excluded_model_types") or [])


def our_keys(hyperparameters: dict[Any, Any], options: Mapping[str, Any]) -> list[str]:
    """Return the keys of those of our models that the fit is to train."""
    asked = _first_level(hyperparameters)
    keys = (model.ag_key for model in MODELS if model.ag_key in asked or model in asked)
    return [key for key in keys if is_allowed(key, options)]


def leaves_validation_open(given: Mapping[str, Any], options: Mapping[str, Any]) -> bool:
    """Tell whether we may choose the validation. ``options`` is ``given`` with presets applied."""
    return (
        given.get("auto_stack") is None
        and all(options.get(name) is None for name in _VALIDATION_OPTIONS)
        and not any(options.get(name) for name in _VALIDATION_SWITCHES)
        and can_afford_bagging(options.get("time_limit"), options.get("infer_limit"))
    )


def leaves_refit_open(given: Mapping[str, Any], options: Mapping[str, Any]) -> bool:
    """Tell whether we may decide on a refit, since the user named no models and no refit."""
    names = ("refit_full", "set_best_to_refit_full")
    return given.get("hyperparameters") is None and all(options.get(n) is None for n in names)


def suits_bagging(y: pd.Series, problem_type: str) -> bool:
    """Tell whether a table is small, and has rows enough of its classes for each fold."""
    if not 4 * BAG_FOLDS <= len(y) <= MOST_ROWS_BAGGED:
        return False
    # Each fold must learn from every class, and a binary one must be scored on both.
    fewest = {"binary": BAG_FOLDS, "multiclass": 2}.get(problem_type, 0)
    counts = y.value_counts()
    return not fewest or (counts.min() >= fewest and counts.max() >= BAG_FOLDS)


def bag(core_kwargs: dict[str, Any]) -> int:
    """Set up bagging and return the folds' count. They are too small to repay Ray's start."""
    in_process = {"fold_fitting_strategy": "sequential_local"}
    core_kwargs["ag_args_ensemble"] = in_process | (core_kwargs["ag_args_ensemble"] or {})
    logger.info(f"CASE bags this small table in {BAG_FOLDS} folds; num_bag_folds=0 turns that off.")
    return BAG_FOLDS


def weigh_by_log_loss(aux_kwargs: dict[str, Any], problem_type: str) -> None:
    """Have the ensemble weighed by log loss. Accuracy moves in steps, and so follows luck."""
    if problem_type in ("binary", "multiclass"):
        given = aux_kwargs.get("ag_args_fit") or {}
        aux_kwargs["ag_args_fit"] = {"stopping_metric": "log_loss"} | given


def uncounted(callback: Any) -> Any:
    """Keep our models out of the count of a preset that stops after so many."""
    if isinstance(callback, list | tuple) and callback[0] == "EarlyStoppingCountCallback":
        return StockCount(**callback[1])
    return callback


@stable_name
class StockCount(EarlyStoppingCountCallback):
    def before_model_fit(self, trainer: Any, model: Any, **kwargs: Any) -> tuple[bool, bool]:
        self._is_ours = is_ours(type_of(model))
        if self._is_ours:
            return False, False
        return super().before_model_fit(trainer=trainer, model=model, **kwargs)

    def after_model_fit(self, trainer: Any, **kwargs: Any) -> bool:
        return not self._is_ours and super().after_model_fit(trainer=trainer, **kwargs)


def type_of(model: Any) -> type:
    """Return the class of a model that is not fitted yet. A bag counts as its folds."""
    return type(getattr(model, "model_base", None) or model)


def is_ours(model_type: type) -> bool:
    """Tell whether a model's class is one of ours."""
    return issubclass(model_type, MODELS)
