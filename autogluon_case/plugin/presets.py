"""Our presets and models are registered at import, since AutoGluon has no entry points."""

from typing import Any

from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config
from autogluon.tabular.configs.presets_configs import tabular_presets_dict
from autogluon.tabular.registry import ag_model_registry

from autogluon_case.encoders.recipes import PAPER_MODEL
from autogluon_case.planning.catalogue import LARGEST_MODELS
from autogluon_case.plugin.cell_generator import CellFeatureGenerator
from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.plugin.models.cells import CellFTModel, CellMLPModel, CellResNetModel
from autogluon_case.plugin.models.ensemble import CASEEnsembleModel
from autogluon_case.plugin.models.foundation import CASETabICLModel, CASETabPFNModel
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.models.stand_ins import STAND_INS

MODELS = (
    CASEProbeModel,
    CASETabICLModel,
    CASETabPFNModel,
    CellMLPModel,
    CellResNetModel,
    CellFTModel,
)


def _beside(stock_preset: str, generator: Any, *models: str) -> dict[str, Any]:
    stock = tabular_presets_dict[stock_preset]
    hyperparameters = get_hyperparameter_config(stock.get("hyperparameters", "default"))
    hyperparameters |= {key: [{}] for key in ("CASE-PROBE", *models)}
    return stock | {"feature_generator": generator, "hyperparameters": hyperparameters}


PRESETS: dict[str, dict[str, Any]] = {
    "case": {"feature_generator": CASEFeatureGenerator()},
    "case_medium": _beside("medium_quality", CASEFeatureGenerator()),
    "case_best": _beside(
        "best_quality", CASEFeatureGenerator(larger_model=LARGEST_MODELS), "CASE-TABICL"
    ),
    "case_extreme": _beside(
        "extreme_quality",
        CASEFeatureGenerator(larger_model=LARGEST_MODELS),
        "CASE-TABICL",
        "CASE-TABPFN",
    ),
    "case_paper": {
        "feature_generator": CASEFeatureGenerator(
            PAPER_MODEL, recipe="paper", tfidf_components=30, force=True
        ),
        "hyperparameters": {"CASE-TABICL": {}, "CASE-PROBE": {}},
    },
    "case_cells": _beside(
        "medium_quality",
        CellFeatureGenerator(base=CASEFeatureGenerator(), n_components=0),
        "CELL-MLP",
        "CELL-RESNET",
        "CELL-FT",
    ),
}


def register() -> None:
    """Add the presets and the models to AutoGluon's registries."""
    tabular_presets_dict.update(PRESETS)
    for model in (*MODELS, CASEEnsembleModel, *STAND_INS.values()):
        if ag_model_registry.exists(model):
            continue
        if earlier := ag_model_registry.key_to_cls_map().get(model.ag_key):  # A second import.
            ag_model_registry.remove(earlier)
        ag_model_registry.add(model)
