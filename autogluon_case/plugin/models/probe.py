"""CASE-PROBE: the probe as an AutoGluon model."""

import logging
import time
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

from autogluon_case.encoders.ngrams import grams_per_row
from autogluon_case.engine.hardware import limit_threads
from autogluon_case.heads.outputs import Numbers, Output, Quantiles, for_classes
from autogluon_case.heads.probe import Probe, Rows, peak_bytes
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.models.base import SideColumnModel
from autogluon_case.text.frames import sample_rows

_TIME_SHARE = 0.5  # AutoGluon also needs its validation predictions, and other models their turn.
_SAMPLE_ROWS = 200

logger = logging.getLogger("autogluon.case")


class CASEProbeModel(SideColumnModel):
    """It is a model, not a feature: a label-fitted column would inflate validation scores.

    Hyperparameters ``embedding``, ``ngrams`` and ``table`` switch those inputs off.
    """

    ag_key = "CASE-PROBE"
    ag_name = "CASEProbe"
    ag_priority = 120  # Quick and usually the best, so a time limit must not cut it.
    reads = (side_columns.VECTORS, side_columns.TEXTS)
    needs = "CASE columns, and CASEFeatureGenerator was not used or was skipped"
    _supported_problem_types = ["binary", "multiclass", "regression", "quantile"]
    _default_auxiliary_params_extra = {"ignored_type_group_special": [S_TEXT_NGRAM]}
    # After the folds, one probe on all the rows: as good as their mean, and a fraction of its size.
    _default_ag_args_ensemble_extra = {"refit_folds": True}

    @classmethod
    def _get_default_ag_args(cls) -> dict[str, Any]:
        return {**super()._get_default_ag_args(), "valid_stacker": True}

    def _set_default_params(self) -> None:
        for name in ("embedding", "ngrams", "table"):
            self._set_default_param_value(name, True)

    def _estimate_memory_usage(self, X: pd.DataFrame, **kwargs: Any) -> int:
        self._choose_columns(X)
        rows = self._preprocess(sample_rows(X, _SAMPLE_ROWS))
        width = sum(block.shape[1] for block in rows.embedding.values()) + len(self.stacked)
        numbers = len(self.numbers) + int(X[self.numbers].isna().any().sum())
        grams = [int(len(X) * grams_per_row(column)) for _, column in rows.texts.items()]
        texts = 3 * len(X) * int(rows.texts.memory_usage(deep=True).sum()) // len(rows.texts)
        categories = 100 * len(X) * len(self.categories)
        n_outputs = self.num_classes if self.problem_type == "multiclass" else 1
        return peak_bytes(len(X), width, numbers, grams, n_outputs) + texts + categories

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        sample_weight: Any = None,
        time_limit: float | None = None,
        num_cpus: int | None = None,
        **kwargs: Any,
    ) -> None:
        deadline = time.monotonic() + (np.inf if time_limit is None else _TIME_SHARE * time_limit)
        weight = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
        self._choose_columns(X)
        seed = self.params["random_state"] or 0
        probe = Probe(self._new_output(y.to_numpy()), self.categories, self.numbers, seed)
        with limit_threads(num_cpus):
            self.model = probe.fit(self.preprocess(X), y.to_numpy(), weight, deadline)
        if probe.was_cut:
            logger.info(f"\tTo keep its time limit, the probe reads {probe.size}.")

    def _new_output(self, y: np.ndarray) -> Output:
        if self.problem_type == "quantile":
            return Quantiles(self.quantile_levels)
        return Numbers() if self.problem_type == "regression" else for_classes(y, self.num_classes)

    def _choose_columns(self, X: pd.DataFrame) -> None:
        features, table = self.feature_metadata.get_features, self.params["table"]
        flags = features(required_special_types=[S_BOOL])
        categories = list(dict.fromkeys(features(valid_raw_types=["category", "bool"]) + flags))
        derived = [S_BOOL, S_STACK, S_TEXT_EMBEDDING_DR, S_TEXT_NGRAM, S_TEXT_SPECIAL]
        numbers = features(valid_raw_types=["int", "float"], invalid_special_types=derived)
        self.categories: list[str] = categories if table else []
        self.numbers: list[str] = numbers if table else []
        self.stacked = features(required_special_types=[S_STACK])
        lacks_vectors = self.params["embedding"] and side_columns.VECTORS not in X
        self.reduced = features(required_special_types=[S_TEXT_EMBEDDING_DR]) * lacks_vectors

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> Rows:
        embedding, texts = {}, X[[]]
        if self.reduced:
            embedding = {"reduced": X[self.reduced].to_numpy(np.float32)}
        elif self.params["embedding"] and side_columns.VECTORS in X:
            embedding = side_columns.unpack_vectors(X[side_columns.VECTORS])
        if self.params["ngrams"] and side_columns.TEXTS in X:
            texts = side_columns.unpack_texts(X[side_columns.TEXTS])
        stacked = X[self.stacked].to_numpy(np.float32) if self.stacked else None
        return Rows(embedding, texts, X[self.categories + self.numbers], stacked)

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        predictions = self.model.predict(self.preprocess(X, **kwargs))
        return predictions[:, 1] if self.problem_type == "binary" else predictions
