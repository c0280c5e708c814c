"""These functions find a fitted predictor's readers, load them, and pack them for elsewhere."""

import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.files.bundle import Need, write_bundle
from autogluon_case.engine.files.source import BUNDLES, ModelSource
from autogluon_case.plugin.appending import AppendingGenerator, nested
from autogluon_case.plugin.cell_generator import CellFeatureGenerator

_TIED_TO_A_MACHINE = {"cache_dir": None, "ray_workers": None}


def fitted_generators(generator: Any) -> list[AppendingGenerator]:
    """Return all of our fitted generators within ``generator``."""
    return [found for found in nested(generator, "base_") if found.is_fit()]


def sources_of(generator: Any) -> list[ModelSource]:
    """Return the source of every model that a generator runs."""
    return [encoder.source for encoder, _ in _encoders(generator)]


def warm_up(predictor: TabularPredictor, generator: Any, models: list[str]) -> None:
    """Send a row that no cache can hold through the readers, and a usual one through all."""
    specs = (each.spec_ for each in fitted_generators(generator))
    usual = {name: column.typical for spec in specs for name, column in spec.columns.items()}
    row = pd.DataFrame([[usual.get(name) for name in predictor.original_features]])
    row.columns = pd.Index(predictor.original_features)
    for transformer in _transformers(generator):
        words = dict.fromkeys(transformer.columns_, uuid.uuid4().hex)
        transformer.transform(pd.DataFrame(words, [0]))
    # A user's own generator may refuse one without text. It then warms up on the first real one.
    with suppress(KeyError, TypeError, ValueError):
        predictor.predict_multi(row, models=models)


def pack(folder: Path, generator: Any, models: list[Any]) -> None:
    """Put the weights in ``folder``, and cut the generator's and the models' ties."""
    needs = [encoder.need(runtime) for encoder, runtime in _encoders(generator)]
    needs += [Need(backend) for model in models for backend in model.prepare_to_deploy()]
    sources = [need.backend.source for need in needs]
    for source in set(sources):
        own = [need for need in needs if need.backend.source == source]
        write_bundle(own, folder / BUNDLES / source.bundle_name)
    for source in sources:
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


def _encoders(generator: Any) -> list[tuple[Any, Runtime]]:
    """Return each encoder, with the dtype that it is asked to run in."""
    encoders: list[tuple[Any, Runtime]] = []
    for each in fitted_generators(generator):
        if isinstance(each, CellFeatureGenerator):
            own = [each.transformer_.encoder_] if each.transformer_ else []
            encoders += [(encoder, Runtime()) for encoder in (*each.encoders_.values(), *own)]
        elif transformer := getattr(each, "transformer_", None):
            encoders += [(p, Runtime(dtype=transformer.dtype)) for p in transformer.encoder_.parts]
    return encoders


def _transformers(generator: Any) -> list[Any]:
    found = (getattr(each, "transformer_", None) for each in fitted_generators(generator))
    return [transformer for transformer in found if transformer is not None]
