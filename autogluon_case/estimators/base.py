"""The scikit-learn estimators share this base."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from autogluon_case.planning.budget import Budget
from autogluon_case.storage.stored import Stored
from autogluon_case.table.frames import are_records, as_frame, select, to_pandas
from autogluon_case.table.spec import Table, TableSpec


def training_frame(X: Any) -> pd.DataFrame:
    """Return ``X`` as a frame, or raise as scikit-learn does if it is empty."""
    frame = as_frame(X)
    for count, what in zip(frame.shape, ("sample(s)", "feature(s)"), strict=True):
        if count == 0:
            raise ValueError(
                f"Found 0 {what} (shape={frame.shape}) while a minimum of 1 is required."
            )
    return frame


def judged(frame: pd.DataFrame, columns: Any, budget: Budget | None = None) -> Table:
    """Judge a frame's columns. Where ``columns`` is a list, no other one is looked at."""
    named = None if isinstance(columns, str | None) else [str(name) for name in columns]
    return Table.judge(as_frame(frame, only=named), (budget or Budget()).pace("reading the cells"))


def draw_seed(random_state: Any) -> int:
    """Return an integer seed from anything that scikit-learn takes for a ``random_state``."""
    return int(check_random_state(random_state).randint(2**31 - 1))


class TableEstimator(Stored, BaseEstimator):
    """It takes cells of any kind. Frames are matched by column name, and arrays by position."""

    spec_: TableSpec

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _record_columns(self, X: Any, frame: pd.DataFrame, spec: TableSpec) -> None:
        self._column_names, self.spec_ = list(frame.columns), spec
        self.n_features_in_ = frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in getattr(to_pandas(X), "columns", [None])):
            self.feature_names_in_ = np.array(self._column_names, dtype=object)

    @property
    def readings_(self) -> dict[str, str]:
        """Return how each column was read."""
        read = self._columns_read()
        return {
            n: (n in read and self.spec_[n].describe()) or "nothing" for n in self._column_names
        }

    def _columns_read(self) -> list[str]:
        raise NotImplementedError

    def _fitted_table(self, X: Any) -> Table:
        frame = self._fitted_frame(X)
        return self.spec_.read(frame)

    def _fitted_frame(self, X: Any) -> pd.DataFrame:
        """Return the columns of ``X`` that are read."""
        check_is_fitted(self)
        read = self._columns_read()
        if hasattr(X, "columns") or are_records(X):
            frame = as_frame(X, only=read)
            if are_records(X) and frame.shape[1]:  # A dict may leave out what it lacks.
                frame = frame.reindex(columns=read)
        else:
            frame = as_frame(X)
            if not len(frame):
                frame = frame.reindex(columns=range(self.n_features_in_))
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame.columns = pd.Index(self._column_names)
        return select(frame, read)


class TableTransformer(TransformerMixin, TableEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []  # The output is always a float32 frame.
        return tags
