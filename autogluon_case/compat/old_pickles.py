"""Pickles of formats 1 to 4 name our classes by their files. This keeps those names loadable.

Any class will do for an inner object, since ``migrations`` reads only its name and attributes.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
from autogluon.tabular.learner import DefaultLearner
from scipy.interpolate import BSpline

from autogluon_case.storage.state import PACKAGE

_SCIPY_HELPERS = "scipy._lib.array_api_compat"
_NETWORKS = "CellNetwork FrozenCells LearnedCells _FTTransformer _Residual"
_CLASSES = {
    "encoders.context": "Context",
    "encoders.embedding": "Embedding",
    "encoders.ngrams": "NgramEncoder ReducedTfidf Tfidf",
    "encoders.paired": "PairedEncoder",
    "encoders.plan": "ProbeSize",
    "encoders.primed": "PrimedEncoder",
    "encoders.projection": "Projection",
    "encoders.reader": "Reader",
    "encoders.recipes": "Recipe",
    "encoders.sentence": "SentenceEncoder",
    "encoders.table": "TableEncoder",
    "encoders.tokens": "TokenEncoder",
    "encoders.typed": "TypedColumns",
    "engine.sentence_model": "SentenceModel",
    "engine.source": "ModelSource",
    "estimators.block_ridge": "BlockRidge",
    "estimators.cell_inputs": "FrozenInputs LearnedInputs",
    "estimators.cell_learner": "CellLearner",
    "estimators.cell_networks": _NETWORKS,
    "estimators.cell_transformer": "CellTransformer",
    "estimators.classifier": "CASEClassifier",
    "estimators.context": "Context",
    "estimators.ngrams": "NgramCounter ReducedTfidf",
    "estimators.probe": "CASEProbeClassifier CASEProbeRegressor",
    "estimators.projection": "Projection",
    "estimators.reader": "Reader",
    "estimators.recipes": "Recipe",
    "estimators.transformer": "CASETransformer",
    "heads.block_head": "BlockHead",
    "heads.cell_inputs": "FrozenInputs LearnedInputs",
    "heads.cell_learner": "CellLearner",
    "heads.cell_networks": _NETWORKS,
    "heads.outputs": "Classes Numbers Quantiles RareClass",
    "heads.probe": "Probe",
    "heads.terms": "Kernel Linear",
    "plugin.appending": "AppendingGenerator",
    "plugin.cell_generator": "CellFeatureGenerator",
    "plugin.generator": "CASEFeatureGenerator",
    "plugin.learner": "CASELearner",
    "plugin.models.cells": "CellFTModel CellMLPModel CellResNetModel",
    "plugin.models.forests": "TimedRFModel TimedXTModel",
    "plugin.models.foundation": "CASETabICLModel CASETabPFNModel",
    "plugin.models.probe": "CASEProbeModel",
    "plugin.portfolio": "_StockCount",
    "plugin.predictor": "CASEPredictor",
    "text": "",
    "text.quantities": "Quantity",
}


def install() -> None:
    """Give each old name a class: today's of that name if there is one, or else an empty one."""
    stable = vars(import_module(PACKAGE)) | {"CASELearner": DefaultLearner}
    for path, names in _CLASSES.items():
        module = sys.modules.setdefault(f"{PACKAGE}.{path}", ModuleType(f"{PACKAGE}.{path}"))
        for name in names.split():
            vars(module).setdefault(name, stable.get(name.lstrip("_")) or type(name, (), {}))
    if not find_spec(_SCIPY_HELPERS):
        _open_old_splines()


def _open_old_splines() -> None:
    """These pickles hold SciPy's splines, and from release 1.18 it cannot open its earlier ones."""
    path, stock = f"{_SCIPY_HELPERS}.numpy._aliases", BSpline.__setstate__
    vars(sys.modules.setdefault(path, ModuleType(path)))["asarray"] = np.asarray

    def set_state(spline: BSpline, state: Any) -> None:
        if isinstance(state, dict):
            parts = (state.get(name, state.get(f"_{name}")) for name in ("t", "c", "k"))
            state = BSpline.construct_fast(*parts, state["extrapolate"]).__getstate__()
        stock(spline, state)

    BSpline.__setstate__ = set_state
