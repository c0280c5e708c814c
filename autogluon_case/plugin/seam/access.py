"""Wrapping AutoGluon's methods, and reaching into a predictor."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from autogluon.features.generators import AbstractFeatureGenerator
from autogluon.tabular import TabularPredictor

from autogluon_case.plugin import portfolio

Wrapper = TypeVar("Wrapper", bound=Callable[..., Any])
Stock = Callable[..., Any]


def wraps(owner: Any, name: str) -> Callable[[Wrapper], Wrapper]:
    """The function runs in place of ``owner.name``, and gets that as its first argument."""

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


def generator_of(predictor: TabularPredictor) -> AbstractFeatureGenerator:
    return predictor._learner.feature_generator


def with_generator(predictor: TabularPredictor, generator: Any) -> TabularPredictor:
    """A shallow copy whose features come from ``generator``."""
    other = copy.copy(predictor)
    other._learner = copy.copy(predictor._learner)
    other._learner.feature_generator = generator
    return other


def our_models(trainer: Any) -> dict[str, Any]:
    """The class of each, by its name. A bag counts as its folds."""
    types = trainer.get_models_attribute_dict("type_inner")
    return {name: kind for name, kind in types.items() if portfolio.is_ours(kind)}
