"""``CASEPredictor`` is short for a ``TabularPredictor`` with ``CASEFeatureGenerator()``."""

from typing import Any

from autogluon.tabular import TabularPredictor

from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.storage.state import stable_name


@stable_name
class CASEPredictor(TabularPredictor):
    """This is a ``TabularPredictor`` whose features come from ``CASEFeatureGenerator`` by default.

    Parameters
    ----------
    feature_generator : feature generator, optional
        It yields to one given to ``fit``, and wins over a preset's.
    *args, **kwargs
        As for ``TabularPredictor``.
    """

    default_generator_type = CASEFeatureGenerator

    def __init__(
        self, label: str, *args: Any, feature_generator: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(label, *args, **kwargs)
        self._given_generator = feature_generator
