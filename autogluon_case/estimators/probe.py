"""These estimators fit the probe on a raw frame."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_is_fitted,
    column_or_1d,
)

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.lists import ListEncoder
from autogluon_case.encoders.ngrams import ngram_columns
from autogluon_case.encoders.table import TableEncoder
from autogluon_case.estimators.base import draw_seed, judged, training_frame
from autogluon_case.estimators.parameters import EmbeddingParameters
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.heads.hurdle import head_for
from autogluon_case.heads.outputs import Classes, Output, for_classes
from autogluon_case.heads.several import Several, together
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.planning.budget import Budget
from autogluon_case.planning.sizing import size_ngrams, size_probe
from autogluon_case.storage.state import stable_name
from autogluon_case.table.frames import to_pandas
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import as_labels, label_columns

logger = logging.getLogger("autogluon.case")

_ROWS_AT_ONCE = 10_000


class ProbeEstimator(EmbeddingParameters):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _labels(self, y: Any, frame: pd.DataFrame) -> list[pd.Series]:
        """Return the labels of each target."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        columns = map(to_pandas, label_columns(y))
        labels = [
            as_labels(c if hasattr(c, "iloc") else column_or_1d(c, warn=True), frame)
            for c in columns
        ]
        if missing := int(np.any([own.isna() for own in labels], axis=0).sum()):
            raise ValueError(f"y contains NaN: {missing} rows have no label. Leave them out.")
        return [own.astype(object).infer_objects() for own in labels]

    def _fit(
        self,
        X: Any,
        frame: pd.DataFrame,
        labels: list[pd.Series],
        targets: np.ndarray,
        sample_weight: Any,
        output: Output,
    ) -> None:
        weight = _check_sample_weight(sample_weight, targets, ensure_non_negative=True)
        if not weight.any():
            raise ValueError("Sample weights must hold at least one non-zero number.")
        budget = Budget().within(self.time_limit)
        features, transformer = budget.for_features(), None
        table = judged(frame, None, features)
        named = table.spec.named(self.columns)
        for doubt in table.spec.doubts():
            logger.warning(doubt)
        # The fit draws rows at random, and their order in the frame must not sway it.
        order = np.lexsort((weight, *targets.reshape(len(targets), -1).T, table.hashes()))
        usable = pd.DataFrame({n: own.to_numpy(object) for n, own in enumerate(labels)})
        usable.iloc[weight == 0] = None
        usable.columns = pd.Index([own.name for own in labels], dtype=object)
        table, targets, weight = table.take(order), targets[order], weight[order]
        with self._threads():
            ngrams = size_ngrams(table, ngram_columns(table, named), features)
            typed, lists = TableEncoder.fit(table), ListEncoder.fit(table)
            blocks = ngrams.encode(table) | typed.encode(table) | lists.encode(table)
            if named or table.spec.of_kinds("words"):
                kind = "classification" if is_classifier(self) else "regression"
                own = {"time_limit": None, "target_type": kind, "n_components": 1}
                transformer = CASETransformer(**self.get_params() | own)
                fitted = transformer.fit_table(
                    table, usable.iloc[order], table, for_heads=True, budget=features
                )
                blocks |= fitted[0].blocks
            size = size_probe(blocks, int(np.count_nonzero(weight)), output.n_outputs, budget)
            probe = head_for(output, targets, weight, size, draw_seed(self.random_state))
            probe.fit(blocks, targets, weight, budget)
        self.transformer_, self.probe_, self.n_outputs_ = transformer, probe, len(labels)
        self.ngrams_, self.table_, self.lists_ = ngrams, typed, lists
        self.word_columns_ = table.spec.of_kinds("words", "code", "ids", among=named)
        self._record_columns(X, frame, table.spec)

    def explain(self, X: Any, verbose: bool = True) -> Any:
        """Return which words moved each prediction, as ``explain(self, X)`` does."""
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
    """Learn classes from a raw frame: words, numbers, categories, dates and gaps.

    It needs no tuning, and its probabilities are calibrated. The parameters are
    ``CASETransformer``'s. A table without words loads no language model. ``y`` may have a column
    for each of several targets.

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
        for own in labels:
            check_classification_targets(own)
        codes, classes = zip(*(pd.factorize(own, sort=True) for own in labels), strict=True)
        if max(map(len, classes)) < 2:
            raise ValueError(f"y has one class, {classes[0][0]!r}, and at least two are needed.")
        if len(labels) == 1:
            self._fit(
                X, frame, labels, codes[0], sample_weight, for_classes(codes[0], len(classes[0]))
            )
        else:
            output = Several([Classes(len(own)) for own in classes])
            self._fit(X, frame, labels, np.transpose(codes), sample_weight, output)
        self.classes_: Any = (
            [own.to_numpy() for own in classes] if len(labels) > 1 else classes[0].to_numpy()
        )
        return self

    def predict_proba(self, X: Any) -> Any:
        """Return the classes' probabilities, or a list of them for several targets."""
        check_is_fitted(self)
        found = self._apart(self._predict(X, (sum(map(len, self._classes())),)))
        return found if len(found) > 1 else found[0]

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._decided(self._predict(X, (sum(map(len, self._classes())),)))

    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _apart(self, chances: np.ndarray) -> list[np.ndarray]:
        return np.split(chances, np.cumsum([*map(len, self._classes())])[:-1], axis=1)

    def _decided(self, chances: np.ndarray) -> np.ndarray:
        pairs = zip(self._classes(), self._apart(chances), strict=True)
        best = [classes[own.argmax(axis=1)] for classes, own in pairs]
        return pd.DataFrame(dict(enumerate(best))).to_numpy() if len(best) > 1 else best[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@stable_name
class CASEProbeRegressor(RegressorMixin, ProbeEstimator):
    """Learn a numeric target from a raw frame, as ``CASEProbeClassifier`` learns classes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "CASEProbeRegressor":
        frame = training_frame(X)
        labels = self._labels(y, frame)
        options = {"dtype": float, "ensure_2d": False, "input_name": "y"}
        numbers = np.transpose([check_array(own, **options) for own in labels])
        output = together([TransformedTarget() for _ in labels])
        self._fit(
            X, frame, labels, numbers if len(labels) > 1 else numbers[:, 0], sample_weight, output
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._predict(X, (self.n_outputs_,) * (self.n_outputs_ > 1))
