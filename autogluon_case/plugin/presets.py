"""Registers the presets and models. AutoGluon has no entry points for either."""

from collections.abc import Callable
from typing import Any

from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config
from autogluon.tabular.configs.presets_configs import tabular_presets_dict
from autogluon.tabular.registry import ag_model_registry

from autogluon_case.estimators.recipes import PAPER_MODEL
from autogluon_case.plugin.cell_generator import CellFeatureGenerator
from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.plugin.models.cells import CellFTModel, CellMLPModel, CellResNetModel
from autogluon_case.plugin.models.foundation import CASETabICLModel, CASETabPFNModel
from autogluon_case.plugin.models.probe import CASEProbeModel

TIME_SHARE = 1 / 3
LARGER_MODEL = "HuggingFaceTB/SmolLM2-360M"
MODELS = (
    CASEProbeModel,
    CASETabICLModel,
    CASETabPFNModel,
    CellMLPModel,
    CellResNetModel,
    CellFTModel,
)


class FreshPreset(dict[str, Any]):
    """AutoGluon reads a preset through ``items()``; each fit must get its own generator."""

    def __init__(self, build: Callable[[], dict[str, Any]]) -> None:
        super().__init__(build())
        self._build = build

    def items(self) -> Any:
        return self._build().items()


class _ExceptInTrialFits:
    """True, but False in the deep copy of the options that dynamic stacking's trial fit gets."""

    def __deepcopy__(self, memo: Any) -> bool:
        return False


def _features(generator: Any) -> dict[str, Any]:
    return {
        "feature_generator": generator,
        # The only way that the stock predictor tells a generator of the time limit.
        "time_limit_preprocessing": TIME_SHARE,
        # In this process, dynamic stacking's trial fit leaves its vectors for the real one.
        "ds_args": {"memory_safe_fits": False},
        # An error in such a trial fit leaves the stock predictor unable to do the real one.
        "raise_on_no_models_fitted": _ExceptInTrialFits(),
    }


def _portfolio(stock_preset: str, generator: Any, *models: str) -> dict[str, Any]:
    stock = tabular_presets_dict[stock_preset]
    hyperparameters = get_hyperparameter_config(stock.get("hyperparameters", "default"))
    hyperparameters |= {key: [{}] for key in models}
    return stock | _features(generator) | {"hyperparameters": hyperparameters}


def _paper() -> dict[str, Any]:
    generator = CASEFeatureGenerator(PAPER_MODEL, recipe="paper", tfidf_components=30, force=True)
    return _features(generator) | {"hyperparameters": {"CASE-TABICL": {}, "CASE-PROBE": {}}}


def _cells() -> dict[str, Any]:
    generator = CellFeatureGenerator(base=_beside_probe(), n_components=0)
    return _portfolio(
        "medium_quality", generator, "CASE-PROBE", "CELL-MLP", "CELL-RESNET", "CELL-FT"
    )


def _beside_probe(larger_model: str | None = None) -> CASEFeatureGenerator:
    return CASEFeatureGenerator(larger_model=larger_model, tfidf_components=0)


PRESETS: dict[str, Callable[[], dict[str, Any]]] = {
    "case": lambda: _features(CASEFeatureGenerator()),
    "case_medium": lambda: _portfolio("medium_quality", _beside_probe(), "CASE-PROBE"),
    "case_best": lambda: _portfolio(
        "best_quality", _beside_probe(LARGER_MODEL), "CASE-PROBE", "CASE-TABICL"
    ),
    "case_extreme": lambda: _portfolio(
        "extreme_quality", _beside_probe(LARGER_MODEL), "CASE-PROBE", "CASE-TABICL", "CASE-TABPFN"
    ),
    "case_paper": _paper,
    "case_cells": _cells,
}


def register() -> None:
    tabular_presets_dict.update({name: FreshPreset(build) for name, build in PRESETS.items()})
    for model in MODELS:
        if not ag_model_registry.exists(model):
            ag_model_registry.add(model)
