"""Semantic features for AutoGluon, from a language model primed with labelled rows.

Importing this package registers its presets and models, and wraps a few of AutoGluon's methods.
"""

from autogluon_case import compat as _compat
from autogluon_case.engine.files.hub import ModelUnavailableError
from autogluon_case.estimators.cell_transformer import CellTransformer
from autogluon_case.estimators.classifier import CASEClassifier
from autogluon_case.estimators.probe import CASEProbeClassifier, CASEProbeRegressor
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.plugin import presets as _presets
from autogluon_case.plugin import seam as _seam  # noqa: F401
from autogluon_case.plugin.cell_generator import CellFeatureGenerator
from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.plugin.inspection import explain, grouped_importance, plot_rows, prompt_text
from autogluon_case.plugin.predictor import CASEPredictor
from autogluon_case.plugin.trust import label_issues, novelty, similar_rows, text_report

__version__ = "0.9.0"
__all__ = [
    "CASEClassifier",
    "CASEFeatureGenerator",
    "CASEPredictor",
    "CASEProbeClassifier",
    "CASEProbeRegressor",
    "CASETransformer",
    "CellFeatureGenerator",
    "CellTransformer",
    "ModelUnavailableError",
    "TimeBudgetError",
    "explain",
    "grouped_importance",
    "label_issues",
    "novelty",
    "plot_rows",
    "prompt_text",
    "similar_rows",
    "text_report",
]

_compat.install()
_presets.register()
