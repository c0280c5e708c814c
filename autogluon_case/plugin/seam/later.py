"""These wrappers load, serve, deploy and refit a fitted predictor."""

import copy
from pathlib import Path
from typing import Any

from autogluon.tabular import TabularPredictor
from autogluon.tabular.trainer import abstract_trainer

from autogluon_case.engine.running import memory
from autogluon_case.plugin import serving
from autogluon_case.plugin.appending import outermost
from autogluon_case.plugin.seam.access import (
    Stock,
    folds_of,
    generator_of,
    mixed,
    our_models,
    wraps,
)
from autogluon_case.plugin.seam.trainer import CASETrainer


@wraps(TabularPredictor, "_set_post_fit_vars")
def find_models(stock: Stock, predictor: Any, *args: Any, **kwargs: Any) -> None:
    """Find a moved predictor's readers. ``load`` calls this after a pickle has imported us."""
    stock(predictor, *args, **kwargs)
    if (trainer := predictor._trainer) is not None and outermost(generator_of(predictor)):
        trainer.__class__ = mixed(CASETrainer, type(trainer))
    for source in serving.sources_of(generator_of(predictor)):
        source.look_near(Path(predictor.path), Path(predictor._learner.path_context_og))


@wraps(TabularPredictor, "persist")
def persist(stock: Stock, predictor: Any, *args: Any, **kwargs: Any) -> list[str]:
    """Load the readers together with the models."""
    names = stock(predictor, *args, **kwargs)
    if outermost(generator_of(predictor)):
        serving.warm_up(predictor, generator_of(predictor), names)
    return names


@wraps(TabularPredictor, "unpersist")
def unpersist(stock: Stock, predictor: Any, *args: Any, **kwargs: Any) -> list[str]:
    """Free the readers once no model is held in memory."""
    names = stock(predictor, *args, **kwargs)
    if outermost(generator_of(predictor)) and not predictor.model_names(persisted=True):
        memory.release()
    return names


@wraps(TabularPredictor, "clone_for_deployment")
def deploy(
    stock: Stock, predictor: Any, path: str, *, return_clone: bool = False, **kwargs: Any
) -> Any:
    """Make a clone that carries the weights of its readers."""
    has_ours = predictor.is_fit and (
        outermost(generator_of(predictor)) or our_models(predictor._trainer)
    )
    if not has_ours:
        return stock(predictor, path, return_clone=return_clone, **kwargs)
    cloned = stock(predictor, path, return_clone=True, **kwargs)
    generator, trainer = generator_of(cloned), cloned._trainer
    # The model may have moved with the original, and the clone lies elsewhere.
    originals = serving.sources_of(generator_of(predictor))
    for source, original in zip(serving.sources_of(generator), originals, strict=True):
        vars(source)["places"] = original.places
    models = [fold for name in our_models(trainer) for fold in folds_of(trainer.load_model(name))]
    serving.pack(Path(cloned.path), generator, models)
    for model in models:
        model.save()
    cloned.save(silent=True)
    return cloned if return_clone else cloned.path


@wraps(abstract_trainer, "_detached_refit_single_full")
def refit(stock: Stock, *, _self: Any, model: Any, kwargs: dict[str, Any], **options: Any) -> Any:
    """Refit a bag of one model on new rows, where AutoGluon would only copy it."""
    if kwargs.get("X_pseudo") is not None and model in our_models(_self):
        model = copy.copy(_self.load_model(model))
        if hasattr(model, "_bagged_mode"):
            model._bagged_mode = True
    return stock(_self=_self, model=model, kwargs=kwargs, **options)
