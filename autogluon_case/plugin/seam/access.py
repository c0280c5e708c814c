"""These functions wrap AutoGluon's methods, and reach into a predictor."""

import copy
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from autogluon.features.generators import AbstractFeatureGenerator
from autogluon.tabular import TabularPredictor

from autogluon_case.plugin import portfolio
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.priming import Splits

Wrapper = TypeVar("Wrapper", bound=Callable[..., Any])
Stock = Callable[..., Any]


def wraps(owner: Any, name: str) -> Callable[[Wrapper], Wrapper]:
    """Run the decorated function in place of ``owner.name``, which is its first argument."""

    def install(wrapper: Wrapper) -> Wrapper:
        current = getattr(owner, name)
        stock = getattr(current, "before_case", current)  # A second import replaces the first.

        @functools.wraps(stock)
        def call(*args: Any, **kwargs: Any) -> Any:
            return wrapper(stock, *args, **kwargs)

        vars(call)["before_case"] = stock
        setattr(owner, name, call)
        return wrapper

    return install


def mixed(ours: type, stock: type) -> type:
    """Return a type with our methods over those of ``stock``, which may be a user's own."""
    if issubclass(stock, ours):
        return stock
    return type(stock.__name__, (ours, stock), {"stock_type": stock})


def generator_of(predictor: TabularPredictor) -> AbstractFeatureGenerator:
    """Return a predictor's fitted feature generator."""
    return predictor._learner.feature_generator


def with_generator(predictor: TabularPredictor, generator: Any) -> TabularPredictor:
    """Return a shallow copy whose features come from ``generator``."""
    other = copy.copy(predictor)
    other._learner = copy.copy(predictor._learner)
    other._learner.feature_generator = generator
    return other


def folds_of(model: Any) -> list[Any]:
    """Return the models in a bag, or a list of the one model."""
    return [*map(model.load_child, model.models)] if hasattr(model, "models") else [model]


def probe_of(predictor: TabularPredictor) -> CASEProbeModel | None:
    """Return a predictor's probe, if it has one."""
    return first_probe(predictor._trainer)


def first_probe(trainer: Any) -> CASEProbeModel | None:
    """Return one of the first level, and one that predicts if any does. In a bag, a fold's."""
    able = trainer.get_model_names(level=1, can_infer=True)
    names = [n for n, kind in our_models(trainer).items() if kind is CASEProbeModel and n in able]
    used = (
        trainer.get_minimum_model_set(trainer.model_best)
        if trainer.model_best in trainer.get_model_names()
        else []
    )
    names.sort(key=lambda name: name not in used)
    return folds_of(trainer.load_model(names[0]))[0] if names else None


def fold_keys_in(predictor: TabularPredictor, rows: pd.DataFrame) -> np.ndarray | None:
    """Return each row's group or time, if the fit was told of any and the rows have the column."""
    learner = predictor._learner
    splits = Splits(getattr(learner, "case_structure", None), rotates_groups=False)
    with suppress(KeyError):
        return splits.fold_keys(rows, rows[learner.groups] if learner.groups else None)
    return None


def our_models(trainer: Any) -> dict[str, Any]:
    """Return the class of each of our models by its name. A bag counts as its folds."""
    types = trainer.get_models_attribute_dict("type_inner")
    return {name: kind for name, kind in types.items() if portfolio.is_ours(kind)}
