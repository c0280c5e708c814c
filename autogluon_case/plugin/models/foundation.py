"""CASE-TABICL and CASE-TABPFN are AutoGluon's wrappers, kept from the n-grams and on time."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.common.features.types import S_TEXT_NGRAM
from autogluon.core.models import AbstractModel
from autogluon.core.utils.exceptions import TimeLimitExceeded
from autogluon.tabular.models.tabicl.tabicl_model import TabICLModel
from autogluon.tabular.models.tabpfnv2.tabpfnv2_5_model import RealTabPFNv2Model
from huggingface_hub import constants

from autogluon_case.engine.backend import Backend
from autogluon_case.planning.budget import Budget
from autogluon_case.plugin.models.base import skip
from autogluon_case.storage.state import stable_name

_TRIAL_ROWS = (64, 64, 256)  # The first only warms up.
_ATTENTION_ROWS = 4000  # From about here, the cost grows with the square of the rows.


def _extrapolated(trials: list[float], n_rows: int) -> float:
    """A prediction has a fixed cost, and only the rest grows with the training rows."""
    (few, more), (quick, slow) = _TRIAL_ROWS[-2:], trials[-2:]
    per_row = max(0.0, slow - quick) / (more - few)
    return slow + per_row * (n_rows * (1 + n_rows / _ATTENTION_ROWS) - more)


class _InContextModel(AbstractModel):
    """The hyperparameter ``checkpoint`` names a local weights file."""

    package: str
    weights_url: str
    most_features: int  # As in AutoGluon's wrapper.
    _default_auxiliary_params_extra = {"ignored_type_group_special": [S_TEXT_NGRAM]}

    def _checkpoint_params(self, checkpoint: Path) -> dict[str, Any]:
        raise NotImplementedError

    def _must_download(self) -> bool:
        """This is asked only of a library that does not itself honour the hub's offline mode."""
        return False

    def _get_model_params(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        params = dict(super()._get_model_params(*args, **kwargs))
        if (checkpoint := params.pop("checkpoint", None)) is not None:
            params |= self._checkpoint_params(Path(checkpoint).expanduser().resolve())
        return params

    def validate_fit_args(
        self, X: pd.DataFrame, feature_metadata: FeatureMetadata | None = None, **kwargs: Any
    ) -> None:
        if find_spec(self.package) is None:
            raise skip(f"it needs `pip install 'autogluon_case[{self.package}]'`")
        # AutoGluon counts the features before it drops those that the model ignores.
        if self.is_initialized():
            X = X[self.features]
        elif feature_metadata is not None:  # A bag is asking, on behalf of its folds.
            X = X[feature_metadata.get_features(invalid_special_types=[S_TEXT_NGRAM])]
        super().validate_fit_args(X=X, feature_metadata=feature_metadata, **kwargs)

    def _estimate_memory_usage(self, X: pd.DataFrame, **kwargs: Any) -> int:
        return int(super()._estimate_memory_usage(X=X[self.features], **kwargs))

    def _fit(
        self, X: pd.DataFrame, y: pd.Series, time_limit: float | None = None, **kwargs: Any
    ) -> None:
        budget = Budget().within(time_limit)
        if time_limit is not None and len(X) > 2 * _TRIAL_ROWS[-1]:
            # All the work is in predicting, which AutoGluon does not stop: time small ones first.
            trials = [self._time(X.iloc[:rows], y.iloc[:rows], **kwargs) for rows in _TRIAL_ROWS]
            if _extrapolated(trials, len(X)) > budget.left:
                raise TimeLimitExceeded
        self._fit_or_skip(X, y, **kwargs)

    def _time(self, X: pd.DataFrame, y: pd.Series, **kwargs: Any) -> float:
        self._fit_or_skip(X, y, **kwargs)
        return Budget().stopwatch().once(lambda: self.model.predict(self.preprocess(X.iloc[:32])))

    def prepare_to_deploy(self) -> list[Backend]:
        if getattr(self, "_shared_state", None):  # From AutoGluon 1.6.4, models share weights.
            from autogluon.core.models.abstract.shared_weights import ensure_network

            ensure_network(self)
            self._shared_state = None  # It now owns them, and so saves them.
        return []

    def _fit_or_skip(self, X: pd.DataFrame, y: pd.Series, **kwargs: Any) -> None:
        advice = f"download them from {self.weights_url} and set the hyperparameter `checkpoint`"
        checkpoint = self.params.get("checkpoint")
        if checkpoint is not None and not Path(checkpoint).expanduser().is_file():
            raise skip(f"its weights are not at {checkpoint}: {advice}")
        if checkpoint is None and constants.HF_HUB_OFFLINE and self._must_download():
            raise skip(f"the hub is offline, and its weights are not here: {advice}")
        try:
            super()._fit(X=X, y=y, **kwargs)
        except (OSError, RuntimeError, ValueError) as error:
            if checkpoint is None and (isinstance(error, OSError) or "download" in str(error)):
                raise skip(f"its weights could not be fetched: {advice}") from error
            raise


@stable_name
class CASETabICLModel(_InContextModel, TabICLModel):
    ag_key = "CASE-TABICL"
    ag_name = "CASETabICL"
    package = "tabicl"
    most_features = 2000
    weights_url = "https://huggingface.co/jingang/TabICL"
    holds_weights = False

    def _checkpoint_params(self, checkpoint: Path) -> dict[str, Any]:
        return {"model_path": str(checkpoint), "allow_auto_download": False}

    def prepare_to_deploy(self) -> list[Backend]:
        self.holds_weights = True
        return super().prepare_to_deploy()

    def save(self, *args: Any, **kwargs: Any) -> str:
        if self.holds_weights and self.model is not None:
            self.model._save_model_weights = True  # TabICL's own flag, which no pickle keeps.  # noqa: SLF001
        return str(super().save(*args, **kwargs))


@stable_name
class CASETabPFNModel(_InContextModel, RealTabPFNv2Model):
    """It runs version 2, whose licence asks only for attribution."""

    ag_key = "CASE-TABPFN"
    ag_name = "CASETabPFN"
    package = "tabpfn"
    most_features = 500
    weights_url = "https://huggingface.co/Prior-Labs"
    # The parent's quantile path skips preprocessing, and so the dropping of columns.
    _supported_problem_types = ["binary", "multiclass", "regression"]

    def _checkpoint_params(self, checkpoint: Path) -> dict[str, Any]:
        return {"custom_model_dir": str(checkpoint.parent), "zip_model_path": [checkpoint.name] * 2}

    def _must_download(self) -> bool:
        params = self._get_model_params()
        folder = params.pop("custom_model_dir", self.custom_model_dir)
        path = self._resolve_model_path(
            hps=params, is_classification=self.problem_type != "regression", custom_model_dir=folder
        )
        return path is None or not Path(path).exists()
