"""The probe as scikit-learn estimators that take a raw frame."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_array, column_or_1d

from autogluon_case.encoders import packing
from autogluon_case.encoders.ngrams import ngram_columns
from autogluon_case.encoders.plan import Limits
from autogluon_case.encoders.typed import TypedColumns
from autogluon_case.estimators.base import draw_seed, training_frame
from autogluon_case.estimators.explanation import Explanation, explain_rows
from autogluon_case.estimators.parameters import EmbeddingParameters
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.heads.outputs import Classes, Numbers, Output, for_classes
from autogluon_case.heads.probe import Probe, Rows
from autogluon_case.text.columns import TableProfile, typical_values
from autogluon_case.text.frames import chunks, to_pandas
from autogluon_case.text.targets import as_labels

_ROWS_AT_ONCE = 10_000


class _ProbeEstimator(EmbeddingParameters):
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
        deadline = Limits().within(self.time_limit).deadline
        profile = TableProfile(frame)
        named = None if isinstance(self.columns, str | None) else profile.choose(self.columns)
        transformer, packed = None, []
        with self._threads():
            if named or profile.of_kinds("words"):
                kind = "classification" if isinstance(output, Classes) else "regression"
                own = {"time_limit": None, "target_type": kind, "n_components": 1}
                transformer = CASETransformer(**self.get_params() | own)
                limits = Limits.of_predictor(self.time_limit, None, None, None)
                usable = labels.astype(object).where(weight > 0)
                embedded, _ = transformer.fit_table(
                    profile, usable, frame, pack=True, limits=limits
                )
                packed = embedded.packed
            texts, typed = ngram_columns(profile, named), TypedColumns(profile)
            probe = Probe(output, typed.categories, typed.numbers, draw_seed(self.random_state))
            probe.fit(_rows(frame, packed, texts, typed), targets, weight, deadline)
        self.transformer_, self.probe_ = transformer, probe
        self.text_columns_, self.typed_columns_ = texts, typed
        self.word_columns_ = profile.of_kinds("words", "code", among=named)
        self.typical_ = typical_values(frame)
        self._record_columns(X, frame)

    def explain(self, X: Any, verbose: bool = True) -> Explanation:
        """Which words moved each prediction. The same as ``explain(self, X)``."""
        frame = self._fitted_frame(X)
        frame = frame[[name for name in self._column_names if name in frame]]
        return explain_rows(self._labelled, frame, self.word_columns_, self.typical_, verbose)

    def _labelled(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        if not hasattr(self, "classes_"):
            return pd.Series(self._predict(frame, ()))
        return pd.DataFrame(self._predict(frame, self.classes_.shape), columns=self.classes_)

    def _columns_read(self) -> list[str]:
        return self.typed_columns_.columns

    def _predict(self, X: Any, width: tuple[int, ...]) -> np.ndarray:
        frame, parts = self._fitted_frame(X), [np.empty((0, *width))]
        with self._threads():
            for chunk in chunks(frame, _ROWS_AT_ONCE):
                packed = self.transformer_.apply(chunk, True).packed if self.transformer_ else []
                rows = _rows(chunk, packed, self.text_columns_, self.typed_columns_)
                parts.append(self.probe_.predict(rows))
        return np.concatenate(parts)


def _rows(frame: pd.DataFrame, packed: list[bytes], texts: list[str], typed: TypedColumns) -> Rows:
    return Rows(packing.unpack(packed) if packed else {}, frame[texts], typed(frame))


class CASEProbeClassifier(ClassifierMixin, _ProbeEstimator):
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


class CASEProbeRegressor(RegressorMixin, _ProbeEstimator):
    """As ``CASEProbeClassifier``, for a numeric target."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "CASEProbeRegressor":
        frame = training_frame(X)
        labels = self._labels(y, frame)
        numbers = check_array(labels, dtype=float, ensure_2d=False, input_name="y")
        self._fit(X, frame, labels, numbers, sample_weight, Numbers())
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X, ())
