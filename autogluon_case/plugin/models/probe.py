"""CASE-PROBE: a regularised linear head on the full-width embedding."""

import time
from typing import Any

import numpy as np
import pandas as pd
from autogluon.common.features.types import (
    S_BOOL,
    S_TEXT_EMBEDDING_DR,
    S_TEXT_NGRAM,
    S_TEXT_SPECIAL,
)
from scipy.special import ndtri
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, SplineTransformer

from autogluon_case.encoders.ngrams import count_ngrams
from autogluon_case.engine.hardware import limit_threads
from autogluon_case.heads.block_ridge import EXACT_ROWS, Block, BlockRidge
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.models.base import SideColumnModel

MAX_ROWS = 50_000
_HASHED_NGRAMS = 2**15


class CASEProbeModel(SideColumnModel):
    """Beside the embedding it sees n-grams, categories and numbers, each with its own penalty.

    It is a model, not a feature: a label-fitted column would inflate validation scores.
    Hyperparameters ``embedding``, ``ngrams`` and ``table`` switch those inputs off.
    """

    ag_key = "CASE-PROBE"
    ag_name = "CASEProbe"
    ag_priority = 120  # Quick and usually the best, so a time limit must not cut it.
    reads = (side_columns.VECTORS, side_columns.TEXTS)
    needs = "CASE columns, and CASEFeatureGenerator was not used or was skipped"
    _default_auxiliary_params_extra = {"ignored_type_group_special": [S_TEXT_NGRAM]}

    def _set_default_params(self) -> None:
        for name in ("embedding", "ngrams", "table"):
            self._set_default_param_value(name, True)

    def _estimate_memory_usage(self, X: pd.DataFrame, **kwargs: Any) -> int:
        row = sum(len(X[name].iloc[0]) for name in self.reads if name in X)
        return 8 * row * min(len(X), MAX_ROWS) + 400 * min(len(X), EXACT_ROWS) ** 2

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        sample_weight: Any = None,
        time_limit: float | None = None,
        num_cpus: int | None = None,
        **kwargs: Any,
    ) -> None:
        deadline = time.monotonic() + (np.inf if time_limit is None else 0.7 * time_limit)
        seed = self.params["random_state"] or 0
        rows = np.sort(np.random.default_rng(seed).permutation(len(X))[:MAX_ROWS])
        weight = None if sample_weight is None else np.asarray(sample_weight, dtype=float)[rows]
        blocks = self.preprocess(X.iloc[rows], is_train=True)
        n_classes = None if self.problem_type == "regression" else self.num_classes
        with limit_threads(num_cpus):
            self.model = BlockRidge(n_classes, seed).fit(
                blocks, y.to_numpy()[rows], weight, deadline
            )

    def _preprocess(self, X: pd.DataFrame, is_train: bool = False, **kwargs: Any) -> list[Block]:
        if is_train:
            self._encoders: dict[str, Any] = {}

        def encode(name: str, encoder: Any, values: Any) -> Block:
            if is_train:
                self._encoders[name] = encoder.fit(values)
            return self._encoders[name].transform(values).astype(np.float32)

        def features(**kinds: Any) -> list[str]:
            return self.feature_metadata.get_features(**kinds)

        blocks = []
        if self.params["embedding"] and side_columns.VECTORS in X:
            blocks += side_columns.unpack_vectors(X[side_columns.VECTORS]).values()
        elif self.params["embedding"] and (
            reduced := features(required_special_types=[S_TEXT_EMBEDDING_DR])
        ):
            blocks.append(X[reduced].to_numpy(np.float32))
        if self.params["ngrams"] and side_columns.TEXTS in X:
            for name, texts in side_columns.unpack_texts(X[side_columns.TEXTS]).items():
                counts = count_ngrams(_HASHED_NGRAMS).transform(texts)
                blocks.append(encode(f"ngrams {name}", TfidfTransformer(sublinear_tf=True), counts))
        if not self.params["table"]:
            return blocks
        flags = features(required_special_types=[S_BOOL])
        if categories := list(
            dict.fromkeys(features(valid_raw_types=["category", "bool"]) + flags)
        ):
            one_hot = OneHotEncoder(handle_unknown="ignore")
            blocks.append(encode("categories", one_hot, X[categories].astype(str).to_numpy()))
        derived = [S_BOOL, S_TEXT_EMBEDDING_DR, S_TEXT_SPECIAL]
        if numbers := features(valid_raw_types=["int", "float"], invalid_special_types=derived):
            values = X[numbers].to_numpy(float, na_value=np.nan)
            ranking = make_pipeline(
                SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
                QuantileTransformer(n_quantiles=min(100, len(X)), random_state=0),
            )
            ranks = encode("ranks", ranking, np.where(np.isfinite(values), values, np.nan))
            splines = SplineTransformer(degree=2, knots=np.linspace(np.zeros(ranks.shape[1]), 1, 5))
            blocks += [ndtri(ranks.clip(0.002, 0.998)), encode("splines", splines, ranks)]
        return blocks
