"""``HeadModel`` makes an AutoGluon model of a head."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.common.utils.cv_splitter import CVSplitter
from autogluon.core.models import AbstractModel
from autogluon.core.utils import normalize_pred_probas
from autogluon.core.utils.exceptions import ConstraintViolationError, TimeLimitExceeded

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.engine.backend import Backend
from autogluon_case.engine.running.threads import limit_threads
from autogluon_case.heads.base import Examples, Head, TimeBudgetError
from autogluon_case.planning.budget import Budget
from autogluon_case.plugin import side_column
from autogluon_case.storage.stored import Stored

if TYPE_CHECKING:
    from autogluon_case.compat.recall import RememberedAnswers

_FIRST_LEVELS_SEED = 1  # So the folds are those of the models beside it.


def skip(reason: str) -> Exception:
    """Return an error that AutoGluon reports in one line before it goes on."""
    return ConstraintViolationError(reason, reason=reason)


class HeadModel(Stored, AbstractModel):
    """A subclass names the ``roles`` of the blocks that it reads, and fits a head on them.

    With the hyperparameter ``folds``, it gives a bag out-of-fold predictions, and keeps one head
    that has learnt from all rows.
    """

    roles: tuple[str, ...]
    needs: str
    time_share: str
    held_out: "RememberedAnswers | None" = None  # Only formats 6 to 8 have one.
    _folds: list[tuple[np.ndarray, Head]] = []  # The rows that each head has not seen.

    seed_name = "random_state"
    _supported_problem_types = ["binary", "multiclass", "regression"]
    _default_auxiliary_params_extra: dict[str, Any] = {
        "drop_unique": False,
        "error_if_no_features": False,
        "max_batch_size": 10_000,
    }
    # Folds are too quick to repay a worker's start.
    _default_ag_args_ensemble_extra: dict[str, Any] = {"fold_fitting_strategy": "sequential_local"}

    def _fit_head(self, train: Examples, valid: Examples | None, budget: Budget, gpu: bool) -> Head:
        raise NotImplementedError

    def _choose_inputs(self, X: pd.DataFrame) -> None:
        if side_column.NAME in X:
            self.carrier = side_column.Carrier()
        else:
            from autogluon_case.compat.side_columns import carrier_of

            self.carrier = carrier_of(self.params)

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> Blocks:
        return self.carrier.unpack(X, self.roles)

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        X_val: pd.DataFrame | None = None,
        y_val: pd.Series | None = None,
        time_limit: float | None = None,
        **kwargs: Any,
    ) -> None:
        budget = Budget().within(time_limit).part(self.time_share)
        gpu = bool(kwargs.get("num_gpus"))
        self._choose_inputs(X)
        train, valid = self._examples(X, y, kwargs.get("sample_weight")), None
        if X_val is not None and "folds" not in self.params:
            valid = self._examples(X_val, y_val, kwargs.get("sample_weight_val"))
        splits = self._splits(y) if X_val is None else []
        self._folds = []
        try:
            with limit_threads(kwargs.get("num_cpus")):
                for number, (rows, held) in enumerate(splits):
                    share = budget.part(1 / (1 + len(splits) - number))
                    self._folds.append((held, self._fit_head(train.take(rows), None, share, gpu)))
                self.model = self._fit_head(train, valid, budget, gpu)
        except TimeBudgetError as error:
            raise TimeLimitExceeded from error
        if "folds" in self.params:
            self.params_trained["folds"] = 0  # A refit is not scored.

    def _splits(self, y: pd.Series) -> list[list[np.ndarray]]:
        if not (folds := min(self.params.get("folds", 0), len(y))):
            return []
        stratify = self.problem_type in ("binary", "multiclass")
        splitter = CVSplitter(n_splits=folds, random_state=_FIRST_LEVELS_SEED, stratify=stratify)
        splits = splitter.split(None, y.reset_index(drop=True))
        return [[np.asarray(rows) for rows in split] for split in splits if len(split[1])]

    def _examples(self, X: pd.DataFrame, y: Any, weight: Any) -> Examples:
        weight = np.ones(len(X)) if weight is None else np.asarray(weight, dtype=float)
        return Examples(self.preprocess(X), np.asarray(y), weight)

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        found = self.model.predict(blocks := self.preprocess(X, **kwargs), len(X))
        return self._in_ag_form(self.held_out.applied(found, blocks) if self.held_out else found)

    def predict_proba_oof(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        """Predict the training rows out of fold.

        The bag takes this call's time for a prediction's.
        """
        blocks, folds, self._folds = self.preprocess(X), self._folds, []
        found = np.concatenate([head.predict(blocks.take(rows), len(rows)) for rows, head in folds])
        found = self._in_ag_form(found[np.argsort(np.concatenate([rows for rows, _ in folds]))])
        if self.normalize_pred_probas:
            found = normalize_pred_probas(found, self.problem_type)
        return found.astype(np.float32)

    def _in_ag_form(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 1] if self.problem_type == "binary" else predictions

    def prepare_to_deploy(self) -> list[Backend]:
        """Return the pretrained models that must travel with it."""
        return self.carrier.backends if hasattr(self, "carrier") else []

    def set_contexts(self, path_context: str) -> None:
        if hasattr(self, "carrier"):
            self.carrier.move(Path(self.path).resolve(), Path(path_context).resolve())
        super().set_contexts(path_context)

    def _more_tags(self) -> dict[str, bool]:
        # A bag asks before the fit, and a tuning trial after it.
        return {"can_refit_full": True, "valid_oof": self.model is None or bool(self._folds)}

    def _update_feature_metadata(
        self, X: pd.DataFrame, feature_metadata: FeatureMetadata
    ) -> FeatureMetadata:
        known = feature_metadata.type_map_raw
        claimed = {name: "object" for name in self._side_columns(X) if name not in known}
        return feature_metadata.join_metadata(FeatureMetadata(claimed))

    def _side_columns(self, X: pd.DataFrame) -> list[str]:
        if side_column.NAME in X:
            return [side_column.NAME]
        from autogluon_case.compat.side_columns import columns_of

        return [name for name in columns_of(self.roles) if name in X]

    def validate_fit_args(self, X: pd.DataFrame, **kwargs: Any) -> None:
        if not self._side_columns(X):
            raise skip(f"it needs {self.needs}")
        super().validate_fit_args(X=X, **kwargs)
