"""What the models that read side columns share."""

from typing import Any

import pandas as pd
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.core.models import AbstractModel
from autogluon.core.utils.exceptions import ConstraintViolationError

from autogluon_case.engine.source import ModelSource
from autogluon_case.estimators.stored import Stamped


def skip(reason: str) -> Exception:
    """AutoGluon reports this kind of error in one line, and goes on."""
    return ConstraintViolationError(reason, reason=reason)


class SideColumnModel(Stamped, AbstractModel):
    reads: tuple[str, ...]
    needs: str

    seed_name = "random_state"
    _supported_problem_types = ["binary", "multiclass", "regression"]
    _default_auxiliary_params_extra: dict[str, Any] = {
        "drop_unique": False,
        "error_if_no_features": False,
        "max_batch_size": 10_000,
    }
    # Folds in one process share caches, and are too quick to repay a worker's start.
    _default_ag_args_ensemble_extra: dict[str, Any] = {"fold_fitting_strategy": "sequential_local"}

    @classmethod
    def _get_default_ag_args(cls) -> dict[str, Any]:
        return {**super()._get_default_ag_args(), "valid_stacker": False}

    def prepare_to_deploy(self) -> list[ModelSource]:
        """The pretrained models that must travel with it."""
        return []

    def _more_tags(self) -> dict[str, bool]:
        return {"can_refit_full": True}

    def _update_feature_metadata(
        self, X: pd.DataFrame, feature_metadata: FeatureMetadata
    ) -> FeatureMetadata:
        known = feature_metadata.type_map_raw
        claimed = {name: "object" for name in self.reads if name in X and name not in known}
        return feature_metadata.join_metadata(FeatureMetadata(claimed))

    def validate_fit_args(self, X: pd.DataFrame, **kwargs: Any) -> None:
        if not any(name in X for name in self.reads):
            raise skip(f"it needs {self.needs}")
        super().validate_fit_args(X=X, **kwargs)
