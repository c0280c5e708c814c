"""The probe as scikit-learn estimators that take a raw frame."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_array, column_or_1d

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.lists import ListEncoder
from autogluon_case.encoders.ngrams import ngram_columns
from autogluon_case.encoders.table import TableEncoder
from autogluon_case.estimators.base import draw_seed, training_frame
from autogluon_case.estimators.parameters import EmbeddingParameters
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.heads.hurdle import head_for
from autogluon_case.heads.outputs import Classes, Output, for_classes
from autogluon_case.heads.shapes import Shaped
from autogluon_case.planning.budget import Budget
from autogluon_case.planning.sizing import size_ngrams, size_probe
from autogluon_case.storage.state import stable_name
from autogluon_case.table.frames import to_pandas
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import as_labels

logger = logging.getLogger("autogluon.case")

_ROWS_AT_ONCE = 10_000


class ProbeEstimator(EmbeddingParameters):
    def _labels(self, y: Any, frame: pd.DataFrame) -> pd.Series:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        y = to_pandas(y)
        labels = as_labels(y if hasattr(y, "iloc") else column_or_1d(y, warn=True), frame)
        if missing := int(labels.isna().sum()):
            raise ValueError(f"y contains NaN: {missing} rows have no label. Leave them out.")
        return labels.astype(object).infer_objects()

    def _fit(
        self,
        X: Any,
        frame: pd.DataFrame,
        labels: pd.Series,
        targets: np.ndarray,
        sample_weight: Any,
        output: Output,
    ) -> None:
        weight = _check_sample_weight(sample_weight, targets, ensure_non_negative=True)
        if not weight.any():
            raise ValueError("Sample weights must hold at least one non-zero number.")
        budget = Budget().within(self.time_limit)
        features, table, transformer = budget.for_features(), Table.judge(frame), None
        named = table.spec.named(self.columns)
        for doubt in table.spec.doubts():
            logger.warning(doubt)
        # The fit draws rows at random, and their order in the frame must not sway it.
        order = np.lexsort((weight, targets, table.hashes()))
        table, labels = table.take(order), labels.iloc[order]
        targets, weight = targets[order], weight[order]
        with self._threads():
            ngrams = size_ngrams(table, ngram_columns(table, named), features)
            typed, lists = TableEncoder.fit(table), ListEncoder.fit(table)
            blocks = ngrams.encode(table) | typed.encode(table) | lists.encode(table)
            if named or table.spec.of_kinds("words"):
                kind = "classification" if isinstance(output, Classes) else "regression"
                own = {"time_limit": None, "target_type": kind, "n_components": 1}
                transformer = CASETransformer(**self.get_params() | own)
                usable = labels.astype(object).where(weight > 0)
                fitted = transformer.fit_table(
                    table, usable, table, for_heads=True, budget=features
                )
                blocks |= fitted[0].blocks
            size = size_probe(blocks, int(np.count_nonzero(weight)), output.n_outputs, budget)
            probe = head_for(output, targets, weight, size, draw_seed(self.random_state))
            probe.fit(blocks, targets, weight, budget)
        self.transformer_, self.probe_ = transformer, probe
        self.ngrams_, self.table_, self.lists_ = ngrams, typed, lists
        self.word_columns_ = table.spec.of_kinds("words", "code", "ids", among=named)
        self._record_columns(X, frame, table.spec)

    def explain(self, X: Any, verbose: bool = True) -> Any:
        """Which words moved each prediction. The same as ``explain(self, X)``."""
        from autogluon_case import explain  # It is built on the estimators.

        return explain(self, X, verbose)

    @property
    def readers_(self) -> pd.DataFrame | None:
        return None if self.transformer_ is None else self.transformer_.readers_

    def _columns_read(self) -> list[str]:
        return list(self.spec_.columns)

    def _predict(self, X: Any, width: tuple[int, ...]) -> np.ndarray:
        chunks = self._fitted_table(X).chunks(_ROWS_AT_ONCE)
        with self._threads():
            parts = [self.probe_.predict(self._blocks(chunk), len(chunk)) for chunk in chunks]
        return np.concatenate([np.empty((0, *width)), *parts])

    def _blocks(self, table: Table) -> Blocks:
        blocks = self.ngrams_.encode(table) | self.table_.encode(table) | self.lists_.encode(table)
        return blocks | self.transformer_.apply(table, True).blocks if self.transformer_ else blocks


@stable_name
class CASEProbeClassifier(ClassifierMixin, ProbeEstimator):
    """Learns classes from a raw frame: words, numbers, categories, dates and gaps.

    It needs no tuning, and its probabilities are calibrated. The parameters are
    ``CASETransformer``'s. A table without words loads no language model.

    Examples
    --------
    >>> import pandas as pd
    >>> names = "oak trout elm cod birch eel pine perch maple carp willow tuna".split()
    >>> probe = CASEProbeClassifier().fit(pd.DataFrame({"name": names}), ["tree", "fish"] * 6)
    >>> probe.predict(pd.DataFrame({"name": ["salmon", "cedar"]})).tolist()
    ['fish', 'tree']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "CASEProbeClassifier":
        frame = training_frame(X)
        labels = self._labels(y, frame)
        check_classification_targets(labels)
        codes, classes = pd.factorize(labels, sort=True)
        if len(classes) < 2:
            raise ValueError(f"y has one class, {classes[0]!r}, and at least two are needed.")
        self._fit(X, frame, labels, codes, sample_weight, for_classes(codes, len(classes)))
        self.classes_ = classes.to_numpy()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X, np.shape(getattr(self, "classes_", ())))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


@stable_name
class CASEProbeRegressor(RegressorMixin, ProbeEstimator):
    """As ``CASEProbeClassifier``, for a numeric target."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "CASEProbeRegressor":
        frame = training_frame(X)
        labels = self._labels(y, frame)
        numbers = check_array(labels, dtype=float, ensure_2d=False, input_name="y")
        self._fit(X, frame, labels, numbers, sample_weight, Shaped())
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X, ())
