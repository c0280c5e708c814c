"""A generator that keeps another one's features and appends its own, made from raw cells."""

import copy
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.common.features.types import S_TEXT_EMBEDDING_DR
from autogluon.features.generators import AbstractFeatureGenerator, AutoMLPipelineFeatureGenerator

from autogluon_case.estimators.stored import Stamped
from autogluon_case.plugin import side_columns
from autogluon_case.text.cells import column_texts
from autogluon_case.text.frames import as_frame
from autogluon_case.text.targets import as_labels

logger = logging.getLogger("autogluon.case")

_CONTAINERS = (list, dict, set, np.ndarray, bytes, bytearray)


@dataclass(frozen=True)
class Task:
    """What is known of the fit. ``labels`` covers the first rows: those that may be learnt from."""

    labels: pd.Series | None
    problem_type: str | None
    deadline: float | None


class AppendingGenerator(Stamped, AbstractFeatureGenerator):
    features_in: list[str]
    feature_metadata: FeatureMetadata
    feature_metadata_in: FeatureMetadata

    def __init__(
        self, base: AbstractFeatureGenerator | Literal[False] | None, verbosity: int
    ) -> None:
        if not (base is None or base is False or isinstance(base, AbstractFeatureGenerator)):
            raise TypeError(f"base must be a feature generator, None or False, got {base!r}.")
        super().__init__(verbosity=verbosity, column_names_as_str=False)
        self.base = base
        self.base_options: dict[str, Any] = {}  # For the default base.
        self.num_cpus: int | None = None
        self._reuse_steps = 0

    def _fit_columns(self, X: pd.DataFrame, task: Task, taken: set[str]) -> pd.DataFrame:
        """The new columns, whose names avoid ``taken``. Must set ``raw_columns_``."""
        raise NotImplementedError

    def _columns(self, X: pd.DataFrame) -> pd.DataFrame:
        raise NotImplementedError

    def fit_transform(
        self,
        X: pd.DataFrame,
        y: pd.Series | None = None,
        feature_metadata_in: FeatureMetadata | None = None,
        **kwargs: Any,
    ) -> pd.DataFrame:
        if self._is_fit:
            raise self._reuse_error()
        frame = _hashable(as_frame(X))
        if reserved := [name for name in side_columns.ALL if name in frame]:
            raise ValueError(f"The column names {reserved} are reserved. Rename them.")
        if y is not None:
            y = as_labels(y, frame).reset_index(drop=True)
        before = copy.copy(self.__dict__)
        try:
            out = super().fit_transform(
                frame.reset_index(drop=True), y, feature_metadata_in, **kwargs
            )
        except BaseException:
            self.__dict__ = before
            raise
        hidden = [name for name in side_columns.ALL if name in out]
        self.feature_metadata = self.feature_metadata.remove_features(hidden)
        needed = {*self.raw_columns_, *(self.base_.features_in if self.base_ else [])}
        self.features_in = [name for name in self.features_in if name in needed]
        self.feature_metadata_in = self.feature_metadata_in.keep_features(self.features_in)
        self._reuse_steps = 0
        return out.set_axis(frame.index, copy=False)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        frame = as_frame(X)
        out = super().transform(frame.reset_index(drop=True))
        self._reuse_steps = 2 if self._reuse_steps == 1 else 0
        return out.set_axis(frame.index, copy=False)

    # AutoGluon never refits a fitted generator. It calls is_fit(), transform() and
    # print_feature_metadata_info(), in that order, and would go on with the old table's context.
    def is_fit(self) -> bool:
        self._reuse_steps = int(self._is_fit)
        return bool(self._is_fit)

    def print_feature_metadata_info(self, log_level: int = 20) -> None:
        reused, self._reuse_steps = self._reuse_steps == 2, 0
        if reused:
            raise self._reuse_error()
        super().print_feature_metadata_info(log_level)

    def _reuse_error(self) -> Exception:
        name = type(self).__name__
        return ValueError(f"This {name} is already fit to a table. Make a new {name} for each fit.")

    def _fit_transform(
        self, X: pd.DataFrame, y: pd.Series | None, **kwargs: Any
    ) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        limit = kwargs.get("time_limit")
        deadline = None if limit is None else time.monotonic() + limit
        task = Task(kwargs.get("training_labels", y), kwargs.get("problem_type"), deadline)
        self.raw_columns_: list[str] = []
        self.base_ = self._new_base()
        special: dict[str, list[str]] = {}
        out = X[[]]
        if self.base_:
            if not isinstance(self.base_, AppendingGenerator):
                kwargs.pop("training_labels", None)
            metadata = None if self.base_.feature_metadata_in else self.feature_metadata_in
            out = self.base_.fit_transform(X.copy(deep=False), y, copy.deepcopy(metadata), **kwargs)
            special = copy.deepcopy(dict(self.base_.feature_metadata.type_group_map_special))
        added = self._fit_columns(X, task, {*X.columns, *out.columns})
        self.added_columns_ = [name for name in added if name not in side_columns.ALL]
        if self.added_columns_:
            special[S_TEXT_EMBEDDING_DR] = (
                special.get(S_TEXT_EMBEDDING_DR, []) + self.added_columns_
            )
            self._report(self.base_.features_in if self.base_ else self.raw_columns_)
        return pd.concat([out, added], axis=1, copy=False), special

    def _report(self, read_by_base: list[str]) -> None:
        """The base has just logged that what it dropped is useless, and may be left out."""
        line = f"{type(self).__name__} adds {len(self.added_columns_)} columns."
        if rescued := [n for n in dict.fromkeys(self.raw_columns_) if n not in read_by_base]:
            line += f" It reads {rescued}, reported as unused above: keep them at prediction."
        self._log(logging.INFO, line)

    def _transform(self, X: pd.DataFrame) -> pd.DataFrame:
        X = _hashable(X)
        out = self.base_.transform(X.copy(deep=False)) if self.base_ else X[[]]
        return pd.concat([out, self._columns(X)], axis=1, copy=False)

    def _new_base(self) -> Any:
        if self.base is None:
            return AutoMLPipelineFeatureGenerator(**self.base_options)
        if not self.base:
            return None
        base = copy.deepcopy(self.base)
        if isinstance(base, AppendingGenerator):
            base.base_options, base.num_cpus = self.base_options, base.num_cpus or self.num_cpus
        return base

    @staticmethod
    def get_default_infer_features_in_args() -> dict[str, Any]:
        return {}

    @property
    def _shows_progress(self) -> bool:
        return self.verbosity >= 2 and logger.isEnabledFor(logging.INFO)


def free_names(stem: str, count: int, taken: Iterable[str]) -> list[str]:
    """``stem_0``, ``stem_1``..., with more underscores if a user's column has such a name."""
    names = [f"{stem}_{number}" for number in range(count)]
    return names if set(taken).isdisjoint(names) else free_names(f"{stem}_", count, taken)


def _hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """Lists and bytes become text: AutoGluon's own generators fail on them."""
    frame = frame.copy(deep=False)
    for name in frame.columns[frame.dtypes == "object"]:
        column = frame[name]
        if pd.api.types.infer_dtype(column) != "string":
            boxed = np.array([isinstance(value, _CONTAINERS) for value in column], dtype=bool)
            if boxed.any():
                values = column.to_numpy(copy=True)
                values[boxed] = column_texts(column[boxed], short=False)
                frame[name] = values
    return frame
