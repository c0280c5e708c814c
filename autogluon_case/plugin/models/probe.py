"""CASE-PROBE is the probe as an AutoGluon model."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from autogluon.common.features.types import (
    S_BOOL,
    S_STACK,
    S_TEXT_EMBEDDING_DR,
    S_TEXT_NGRAM,
    S_TEXT_SPECIAL,
)
from autogluon.core.utils.time import sample_df_for_time_func

from autogluon_case.encoders import ngrams
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.base import Examples
from autogluon_case.heads.blend import Blend
from autogluon_case.heads.hurdle import Hurdle, head_for
from autogluon_case.heads.outputs import Output, for_classes
from autogluon_case.heads.probe_memory import peak_bytes
from autogluon_case.heads.ridge_head import STEPS_DOWN, ProbeSize
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.planning.budget import SHARES, TIMED_ROWS, Budget
from autogluon_case.planning.sizing import size_probe
from autogluon_case.plugin.models.base import HeadModel
from autogluon_case.storage.state import stable_name
from autogluon_case.table.cells import text_hashes
from autogluon_case.table.frames import sample_rows

logger = logging.getLogger("autogluon.case")

_OF_THE_MEAN = ("root_mean_squared_error", "mean_squared_error", "r2", "pearsonr")


@stable_name
class CASEProbeModel(HeadModel):
    """It is a model, not a feature: a label-fitted column would inflate validation scores.

    Hyperparameters ``embedding``, ``ngrams`` and ``table`` switch those inputs off.
    """

    model: Blend | Hurdle
    _steps_down = 0  # Taken to keep infer_limit.

    ag_key = "CASE-PROBE"
    ag_name = "CASEProbe"
    ag_priority = 120  # Quick and usually the best, so a time limit must not cut it.
    roles = ("embedding", "vectors", *ngrams.ROLES)
    needs = "CASE columns, and CASEFeatureGenerator was not used or was skipped"
    time_share = "probe"
    _supported_problem_types = ["binary", "multiclass", "regression", "quantile"]
    _default_auxiliary_params_extra = {"ignored_type_group_special": [S_TEXT_NGRAM]}
    # One probe on all the rows is as good as the folds' mean, and a fraction of its size.
    _default_ag_args_ensemble_extra = {"use_child_oof": True}

    def _set_default_params(self) -> None:
        for name, value in {"embedding": True, "ngrams": True, "table": True, "folds": 5}.items():
            self._set_default_param_value(name, value)

    def _fit(  # type: ignore[override]
        self, X: pd.DataFrame, y: pd.Series, time_limit: float | None = None, **kwargs: Any
    ) -> None:
        budget, most = Budget().within(time_limit), self.params.get("row_seconds")
        self._steps_down = self.params.get("steps_down", 0)
        while True:
            can_step = most is not None and self._steps_down < STEPS_DOWN
            share = budget.part("before it is timed") if can_step else budget
            super()._fit(X, y, time_limit=share.left if share.is_limited else None, **kwargs)
            seconds = 0.0 if most is None else self._time_a_row(X, budget)
            if not can_step or seconds <= SHARES["probe of a row"] * most:
                break
            self._steps_down += 1
        if self._steps_down:
            self.params_trained["steps_down"] = self._steps_down  # So that a refit is as lean.
        logger.info(f"\tThe probe blends {self.model.describe()}.")
        if self._is_cut:
            logger.info(f"\tTo keep the limits, the probe reads {self.model.size}.")

    @property
    def rows_are_counts(self) -> bool:
        """Tell whether it found a row for each label, with that label's count as the weight."""
        blend = self.model.whether if isinstance(self.model, Hurdle) else self.model
        return isinstance(blend, Blend) and blend.wrote_out_counts

    def _time_a_row(self, X: pd.DataFrame, budget: Budget) -> float:
        """AutoGluon takes this figure over. Its own would count the first call, which is slow."""
        batch = self.params_aux.get("predict_1_batch_size") or 1
        rows = sample_df_for_time_func(X, min(batch, 4 * TIMED_ROWS))

        def predict() -> float:
            return len(self.predict(rows))

        self.predict_1_time = budget.stopwatch()("probe", predict, predict)
        return self.predict_1_time

    def _fit_head(
        self, train: Examples, valid: Examples | None, budget: Budget, gpu: bool
    ) -> Blend | Hurdle:
        size = self._size(train, budget).quicker(self._steps_down)
        self._is_cut = size != ProbeSize.full(int(np.count_nonzero(train.weight)))
        seed = self.params["random_state"] or 0
        head = head_for(self._new_output(train.y), train.y, train.weight, size, seed)
        head.fit(*train, budget)
        return head

    def _size(self, train: Examples, budget: Budget) -> ProbeSize:
        n_outputs = self._new_output(train.y).n_outputs
        return size_probe(train.blocks, int(np.count_nonzero(train.weight)), n_outputs, budget)

    def _new_output(self, y: np.ndarray) -> Output:
        if self.problem_type == "quantile":
            return TransformedTarget(list(self.quantile_levels))
        if self.problem_type != "regression":
            return for_classes(y, self.num_classes)
        metric = self.stopping_metric
        return TransformedTarget(loss=None if metric.name in _OF_THE_MEAN else metric.error)

    def _estimate_memory_usage(self, X: pd.DataFrame, **kwargs: Any) -> int:
        self._choose_inputs(X)
        n_outputs = self.num_classes if self.problem_type == "multiclass" else 1
        return peak_bytes(self._preprocess(sample_rows(X, TIMED_ROWS)), len(X), n_outputs)

    def _choose_inputs(self, X: pd.DataFrame) -> None:
        super()._choose_inputs(X)
        features, table = self.feature_metadata.get_features, self.params["table"]
        flags = features(required_special_types=[S_BOOL])
        categories = list(dict.fromkeys(features(valid_raw_types=["category", "bool"]) + flags))
        derived = [S_BOOL, S_STACK, S_TEXT_EMBEDDING_DR, S_TEXT_NGRAM, S_TEXT_SPECIAL]
        numbers = features(valid_raw_types=["int", "float"], invalid_special_types=derived)
        ids = self.params.get("group_columns", ())  # A trend in them is luck, to a new group.
        self.categories: list[str] = [name for name in categories if table and name not in ids]
        self.numbers: list[str] = [name for name in numbers if table and name not in ids]
        self.stacked = features(required_special_types=[S_STACK])
        lacks_vectors = self.params["embedding"] and not self.carrier.unpack(X[:1], ["embedding"])
        self.reduced = features(required_special_types=[S_TEXT_EMBEDDING_DR]) * lacks_vectors

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> Blocks:
        roles = ("embedding",) * self.params["embedding"] + ngrams.UNITS * self.params["ngrams"]
        roles += ("tags", "vectors") if self.params["table"] else ()
        blocks = self.carrier.unpack(X, (*roles, "places"))
        for name, columns in (("embedding of columns", self.reduced), ("stacked", self.stacked)):
            if columns:
                blocks[name] = X[columns].to_numpy(np.float32)
        if self.categories:
            hashes = [text_hashes(X[name].astype(str).to_numpy()) for name in self.categories]
            blocks["categories"] = np.column_stack(hashes)
        if self.numbers:
            blocks["numbers"] = X[self.numbers].to_numpy(float, na_value=np.nan)
        return blocks
