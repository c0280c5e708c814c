"""A generator that keeps another one's features and appends its own, made from raw cells."""

import copy
import logging
import time
import unicodedata
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.common.features.types import S_TEXT_EMBEDDING_DR
from autogluon.features.generators import AbstractFeatureGenerator, AutoMLPipelineFeatureGenerator
from autogluon.features.vectorizers import vectorizer_auto_ml_default

from autogluon_case.encoders.plan import Limits
from autogluon_case.encoders.recipes import MANY_ROWS
from autogluon_case.engine.hardware import limit_threads
from autogluon_case.estimators.stored import Stamped
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.task import Report, Result, Task
from autogluon_case.text.cells import column_texts
from autogluon_case.text.columns import typical_values
from autogluon_case.text.frames import as_frame, row_hashes
from autogluon_case.text.targets import as_labels

logger = logging.getLogger("autogluon.case")

# AutoGluon's n-grams are dense, and its models copy them as floats. The probe has its own.
_MOST_NGRAM_CELLS = 160_000_000
_NGRAMS_ON_MANY_ROWS = 2000  # The rest take trees three times as long, for .002 of their score.
_CONTAINERS = (list, dict, set, np.ndarray, bytes, bytearray)
_HOLDERS = (AbstractFeatureGenerator, list, tuple, dict)

# AutoGluon's generators drop or expose columns that they do not know. So side columns go round
# them: each of ours leaves its own here, and the outermost appends them all.
_sides: ContextVar[list[tuple["AppendingGenerator", pd.DataFrame]]] = ContextVar("side columns")


class AppendingGenerator(Stamped, AbstractFeatureGenerator):
    """Appends nothing itself, and so carries the side columns of those nested in ``base``."""

    features_in: list[str]
    feature_metadata: FeatureMetadata
    feature_metadata_in: FeatureMetadata
    prime_from: pd.DataFrame | None = None

    def __init__(
        self, base: AbstractFeatureGenerator | Literal[False] | None, verbosity: int
    ) -> None:
        if not (base is None or base is False or isinstance(base, AbstractFeatureGenerator)):
            raise TypeError(f"base must be a feature generator, None or False, got {base!r}.")
        super().__init__(verbosity=verbosity, column_names_as_str=False)
        self.base = base
        self.task: Task | None = None  # For the next fit.
        self._known: Result | None = None

    def _fit_columns(
        self, X: pd.DataFrame, task: Task, taken: set[str], report: Report
    ) -> pd.DataFrame:
        """The new columns, whose names avoid ``taken``. Sets ``raw_columns_`` to those it reads."""
        return X[[]]

    def _columns(self, X: pd.DataFrame) -> pd.DataFrame:
        return X[[]]

    def _is_embedding(self, name: str) -> bool:
        return True

    def fit_transform(
        self,
        X: pd.DataFrame,
        y: pd.Series | None = None,
        feature_metadata_in: FeatureMetadata | None = None,
        **kwargs: Any,
    ) -> pd.DataFrame:
        if self.is_fit():
            name = type(self).__name__
            raise ValueError(f"This {name} is already fit to a table. Make a new {name}.")
        frame = _hashable(as_frame(X))
        if reserved := [name for name in side_columns.ALL if name in frame]:
            raise ValueError(f"The column names {reserved} are reserved. Rename them.")
        if y is not None:
            y = as_labels(y, frame).reset_index(drop=True)
        before, fit = copy.copy(self.__dict__), super().fit_transform
        try:
            out = self._with_sides(frame, lambda rows: fit(rows, y, feature_metadata_in, **kwargs))
        except BaseException:
            self.__dict__ = before
            raise
        needed = {*self.raw_columns_, *(self.base_.features_in if self.base_ else [])}
        self.features_in = [name for name in self.features_in if name in needed]
        self.feature_metadata_in = self.feature_metadata_in.keep_features(self.features_in)
        return out

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return self._with_sides(as_frame(X, only=self.features_in), super().transform)

    def _with_sides(
        self, frame: pd.DataFrame, features: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> pd.DataFrame:
        rows = frame.reset_index(drop=True)
        if _sides.get(None) is not None:
            return features(rows).set_axis(frame.index, copy=False)
        token = _sides.set([])
        try:
            out, left = features(rows), _sides.get()
        finally:
            _sides.reset(token)
        # AutoGluon does not call a nested generator again that gave it no feature.
        kept = (part for owner, part in left if owner is self or owner.features_out)
        sides = {name: column for part in kept for name, column in part.items()}
        return pd.concat([out, *sides.values()], axis=1, copy=False).set_axis(
            frame.index, copy=False
        )

    def _fit_transform(
        self, X: pd.DataFrame, y: pd.Series | None, **kwargs: Any
    ) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        limits = Limits().within(kwargs.get("time_limit"))
        task, self.task = self.task or Task(y, kwargs.get("problem_type"), limits), None
        fewer_cpus = task.num_cpus and task.num_cpus < torch.get_num_threads()
        self.num_cpus_ = task.num_cpus if fewer_cpus else None
        self.composes_text_, self.typical_ = True, typical_values(X)
        self.base_ = self._new_base(task, len(X))
        special: dict[str, list[str]] = {}
        out = X[[]]
        if self.base_:
            metadata = None if self.base_.feature_metadata_in else self.feature_metadata_in
            out = self.base_.fit_transform(_composed(X), y, copy.deepcopy(metadata), **kwargs)
            special = copy.deepcopy(dict(self.base_.feature_metadata.type_group_map_special))
        added = self._leave_sides(self._fit_own(X, task, {*X.columns, *out.columns}))
        self.added_columns_ = [name for name in added if self._is_embedding(name)]
        if self.added_columns_:
            special[S_TEXT_EMBEDDING_DR] = (
                special.get(S_TEXT_EMBEDDING_DR, []) + self.added_columns_
            )
            self._correct_the_log()
        return pd.concat([out, added], axis=1, copy=False), special

    def _fit_own(self, X: pd.DataFrame, task: Task, taken: set[str]) -> pd.DataFrame:
        if task.earlier is not None:
            self._known = next(task.earlier)
            self.__dict__.update(self._known.state)
            task.results.append(self._known)
            return self._own_columns(X)
        start, report = time.monotonic(), Report()
        self.raw_columns_: list[str] = []
        with limit_threads(self.num_cpus_):
            added = self._fit_columns(X, task, taken, report)
        report.seconds = time.monotonic() - start
        state = {k: v for k, v in vars(self).items() if k.endswith("_") and k != "base_"}
        if task.keeps_rows:
            hashes = row_hashes(X[self.raw_columns_])
            first = ~hashes.duplicated()
            task.results.append(Result(report, state, hashes[first], added[first]))
        else:
            task.results.append(Result(report, state, None, None))
        return added

    def _transform(self, X: pd.DataFrame) -> pd.DataFrame:
        X = _hashable(X)
        out = X[[]]
        if self.base_:
            out = self.base_.transform(_composed(X) if self.composes_text_ else X.copy(deep=False))
        return pd.concat([out, self._leave_sides(self._own_columns(X))], axis=1, copy=False)

    def _own_columns(self, X: pd.DataFrame) -> pd.DataFrame:
        if (known := self._known) and known.hashes is not None and known.added is not None:
            rows = known.hashes.get_indexer(row_hashes(X[self.raw_columns_]))
            if (rows >= 0).all():
                return known.added.iloc[rows].set_axis(X.index)
        with limit_threads(self.num_cpus_):
            return self._columns(X)

    def _leave_sides(self, added: pd.DataFrame) -> pd.DataFrame:
        is_side = added.columns.isin(side_columns.ALL)
        _sides.get().append((self, added.loc[:, is_side]))
        return added.loc[:, ~is_side]

    def _new_base(self, task: Task, n_rows: int) -> Any:
        if self.base is None:
            counter = vectorizer_auto_ml_default()
            if task.has_probe:
                most = _NGRAMS_ON_MANY_ROWS if n_rows >= MANY_ROWS else counter.max_features
                counter.max_features = min(most, _MOST_NGRAM_CELLS // n_rows)
            return AutoMLPipelineFeatureGenerator(**{"vectorizer": counter} | task.base_options)
        if not self.base:
            return None
        base = unfitted_copy(self.base)
        for generator in outermost(base):
            generator.task = replace(task, is_nested=True)
        return base

    def _correct_the_log(self) -> None:
        """The base has just logged that what it dropped is useless, and may be left out."""
        line = f"{type(self).__name__} adds {len(self.added_columns_)} columns."
        used = self.base_.features_in if self.base_ else self.raw_columns_
        if rescued := [name for name in self.raw_columns_ if name not in used]:
            line += f" It reads {rescued}, reported as unused above: keep them at prediction."
        if self.verbosity:
            logger.info(self.log_prefix + line)

    def __getstate__(self) -> dict[str, Any]:
        """Once fitted, it is saved with a predictor, which must not carry a user's table."""
        state = super().__getstate__()
        if self.is_fit():
            # deepcopy takes None from this memo in the place of each table.
            tables = {id(inner.prime_from): None for inner in nested(self.base, "base")}
            state |= {"prime_from": None, "_known": None, "base": copy.deepcopy(self.base, tables)}
        return state

    @staticmethod
    def get_default_infer_features_in_args() -> dict[str, Any]:
        return {}

    @property
    def _shows_progress(self) -> bool:
        return self.verbosity >= 2 and logger.isEnabledFor(logging.INFO)


def outermost(node: Any) -> list[AppendingGenerator]:
    """Our generators in ``node``, however another generator holds them, but not within ours."""
    found, seen, waiting = [], set(), [node]
    while waiting:
        node = waiting.pop(0)
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, AppendingGenerator):
            found.append(node)
        elif isinstance(node, _HOLDERS):
            held = vars(node) if isinstance(node, AbstractFeatureGenerator) else node
            parts = held.values() if isinstance(held, dict) else held
            waiting += [part for part in parts if isinstance(part, _HOLDERS)]
    return found


def nested(node: Any, through: Literal["base", "base_"]) -> list[AppendingGenerator]:
    """All of our generators in ``node``: as specified, or ``through`` the fitted bases."""
    return [
        g for top in outermost(node) for g in (top, *nested(getattr(top, through, None), through))
    ]


def unfitted_copy(generator: AbstractFeatureGenerator) -> AbstractFeatureGenerator:
    if not generator.is_fit():
        return copy.deepcopy(generator)
    if not isinstance(generator, AppendingGenerator):
        if not outermost(generator):
            return copy.deepcopy(generator)
        raise ValueError(
            f"This {type(generator).__name__} is already fit, so its context holds another fit's "
            "labels. Pass one that is not fitted."
        )
    fresh = object.__new__(type(generator))
    fresh.__dict__.update({k: v for k, v in vars(generator).items() if not k.endswith("_")})
    AppendingGenerator.__init__(fresh, generator.base, generator.verbosity)
    return fresh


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


def _composed(frame: pd.DataFrame) -> pd.DataFrame:
    """One spelling of each Unicode text, or AutoGluon would take "é" and "e\u0301" for two."""
    frame = frame.copy(deep=False)
    for name, column in frame.select_dtypes(["object", "string", "category"]).items():
        texts = (value for value in column.unique() if isinstance(value, str))
        spelt = {t: c for t in texts if (c := unicodedata.normalize("NFC", t)) != t}
        if spelt:
            dtype = "category" if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
            frame[name] = column.astype(object).map(lambda v, s=spelt: s.get(v, v)).astype(dtype)
    return frame
