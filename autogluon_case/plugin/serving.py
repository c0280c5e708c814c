"""A fitted predictor's models: where they are, loading them, and packing them for elsewhere."""

import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.bundle import write_bundle
from autogluon_case.engine.source import BUNDLES, ModelSource
from autogluon_case.plugin.appending import AppendingGenerator, nested
from autogluon_case.plugin.cell_generator import CellFeatureGenerator

_TIED_TO_A_MACHINE = {"cache_dir": None, "ray_workers": None}


def fitted_generators(generator: Any) -> list[AppendingGenerator]:
    return [found for found in nested(generator, "base_") if found.is_fit()]


def sources_of(generator: Any) -> list[ModelSource]:
    return [encoder.source for encoder in _encoders(generator)]


def warm_up(predictor: TabularPredictor, generator: Any, models: list[str]) -> None:
    """Sends one row, which no cache can hold, through the features and the models."""
    row = pd.DataFrame(np.nan, [0], predictor.original_features).astype(object)
    for transformer in _transformers(generator):
        words = dict.fromkeys(transformer.columns_, uuid.uuid4().hex)
        transformer.transform(pd.DataFrame(words, [0]))
    # A user's own generator may refuse a blank row. It then warms up on the first real one.
    with suppress(KeyError, TypeError, ValueError):
        predictor.predict_multi(row.infer_objects(), models=models)


def pack(folder: Path, generator: Any, models: list[Any]) -> None:
    """Puts the weights in ``folder``, and cuts the generator's and the models' ties."""
    backends = [encoder.backend(Runtime()) for encoder in _encoders(generator)]
    backends += [backend for model in models for backend in model.prepare_to_deploy()]
    needs = [(backend.source, backend.layers_loaded) for backend in backends]
    for source in {source for source, _ in needs}:
        counts = [layers for other, layers in needs if other == source]
        most = None if None in counts else max(filter(None, counts))
        write_bundle(source, most, folder / BUNDLES / source.bundle_name)
    for source, _ in needs:
        if source.is_local:
            vars(source)["name"] = Path(source.name).name
        source.look_near(folder, folder)
    for holder in [*fitted_generators(generator), *nested(generator, "base")]:
        _untie(getattr(holder, "params", {}))
        _untie(holder.__dict__)
    for transformer in _transformers(generator):
        for settings in (vars(transformer), *vars(transformer).get("trial_", ())):
            _untie(settings)


def _untie(settings: dict[str, Any]) -> None:
    settings |= {name: value for name, value in _TIED_TO_A_MACHINE.items() if name in settings}
    for name in {"model", "larger_model"} & settings.keys():
        settings[name] = _without_folder(settings[name])


def _without_folder(model: Any) -> Any:
    if isinstance(model, list | tuple):
        return [_without_folder(each) for each in model]
    return Path(model).name if model and Path(model).is_absolute() else model


def _encoders(generator: Any) -> list[Any]:
    encoders: list[Any] = []
    for each in fitted_generators(generator):
        if isinstance(each, CellFeatureGenerator):
            encoders += each.encoders_.values()
            encoders += [each.transformer_.encoder_] if each.transformer_ else []
        elif transformer := getattr(each, "transformer_", None):
            encoders += transformer.encoder_.parts
    return encoders


def _transformers(generator: Any) -> list[Any]:
    found = (getattr(each, "transformer_", None) for each in fitted_generators(generator))
    return [transformer for transformer in found if transformer is not None]
