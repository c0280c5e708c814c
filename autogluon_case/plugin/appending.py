"""This generator keeps another one's features, and appends its own from the raw cells."""

import copy
import logging
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.common.features.infer_types import get_type_map_raw
from autogluon.common.features.types import S_TEXT_EMBEDDING_DR, S_TEXT_NGRAM
from autogluon.features.generators import AbstractFeatureGenerator

from autogluon_case.engine.running.threads import count_threads, limit_threads
from autogluon_case.locking import LOCK
from autogluon_case.planning.budget import TIMED_ROWS, Budget
from autogluon_case.plugin import side_column
from autogluon_case.plugin.clock_times import on_a_fixed_day
from autogluon_case.plugin.priming import priming_rows
from autogluon_case.plugin.side_column import Carrier, Columns
from autogluon_case.plugin.stock_cells import StockCells, composed, hashable, whole_vectors
from autogluon_case.plugin.stock_features import default_generator
from autogluon_case.plugin.task import Added, Report, Result, Task
from autogluon_case.storage.state import stable_name
from autogluon_case.storage.stored import Stored
from autogluon_case.table.frames import as_frame
from autogluon_case.table.spec import Table, TableSpec
from autogluon_case.table.targets import as_labels

logger = logging.getLogger("autogluon.case")

_HOLDERS = (AbstractFeatureGenerator, list, tuple, dict)


@stable_name
class AppendingGenerator(Stored, AbstractFeatureGenerator):
    """It appends nothing itself, and so carries the blocks of those nested in ``base``.

    AutoGluon's generators drop or expose columns that they do not know. So blocks go round them:
    a nested generator leaves its own in the ``_inbox`` of the one around it.
    """

    spec_: TableSpec
    features_in: list[str]
    feature_metadata: FeatureMetadata
    feature_metadata_in: FeatureMetadata
    prime_from: pd.DataFrame | None = None
    label: str | None = None
    stock_cells_: StockCells | None = None  # Formats 1 to 8 have none.
    _inbox: list[tuple["AppendingGenerator", list[Columns]]] | None = None

    def __init__(
        self, base: AbstractFeatureGenerator | Literal[False] | None, verbosity: int
    ) -> None:
        if not (base is None or base is False or isinstance(base, AbstractFeatureGenerator)):
            raise TypeError(f"base must be a feature generator, None or False, got {base!r}.")
        super().__init__(verbosity=verbosity, column_names_as_str=False)
        self.base = base
        self.task: Task | None = None  # For the next fit.
        self._known: Result | None = None

    def _fit_own(self, rows: Table, labels: Any, table: Table, task: Task, report: Report) -> Added:
        """Fit on ``rows``, set ``raw_columns_``, and return what it adds to ``table``."""
        return self._added(table)

    def _added(self, table: Table) -> Added:
        return Added(table.frame[[]], {})

    def _is_embedding(self, name: str) -> bool:
        return True

    def reads_any(self, spec: TableSpec) -> bool:
        """Tell whether it would give the probe anything to read in such a table."""
        return False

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
        frame = as_frame(X)
        if side_column.NAME in frame:
            raise ValueError(f"The column name {side_column.NAME!r} is reserved. Rename it.")
        if y is not None:
            y = as_labels(y, frame).reset_index(drop=True)
        before, rows = copy.copy(self.__dict__), frame.reset_index(drop=True)
        try:
            out = super().fit_transform(rows, y, feature_metadata_in, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise
        needed = {*self.raw_columns_, *(self.base_.features_in if self.base_ else [])}
        self.features_in = [name for name in self.features_in if name in needed]
        self.feature_metadata_in = self.feature_metadata_in.keep_features(self.features_in)
        return self._send(out, self.__dict__.pop("_packed")).set_axis(frame.index, copy=False)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        frame = as_frame(X, only=self.features_in)
        return super().transform(frame.reset_index(drop=True)).set_axis(frame.index, copy=False)

    def _fit_transform(
        self, X: pd.DataFrame, y: pd.Series | None, **kwargs: Any
    ) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        budget = Budget().within(kwargs.get("time_limit"))
        task, self.task = self.task or Task(y, kwargs.get("problem_type"), budget), None
        fewer_cpus = task.num_cpus and task.num_cpus < count_threads()
        self.num_cpus_ = task.num_cpus if fewer_cpus else None
        self.composes_text_, self.reads_lists_, self.carrier_ = True, True, Carrier()
        self.base_ = self._new_base(task, X)
        report, start = Report(), task.budget.clock()
        rows, labels, table = self._judge(X, task)
        if self.base is None:
            self.stock_cells_ = StockCells.fit(X, table)
        report.seconds = task.budget.clock() - start
        declared = None if self.__dict__.pop("_infers_types", False) else self.feature_metadata_in

        def fit_base(frame: pd.DataFrame) -> pd.DataFrame:
            given = None if self.base_.feature_metadata_in else copy.deepcopy(declared)
            out = self.base_.fit_transform(frame, y, given, **kwargs)
            if declared is None:
                self.feature_metadata_in = _with_special_types(self.feature_metadata_in, self.base_)
            dated = self._dated(frame)
            return out if dated is frame else self.base_.transform(dated)

        task.taken.update(X.columns)
        out, packed = self._from_base(X, table, fit_base)
        types = self.base_.feature_metadata.type_group_map_special if self.base_ else {}
        special = copy.deepcopy(dict(types))
        task.taken.update(out.columns)
        if self.base_ and task.budget.row_seconds < np.inf:
            task = replace(task, budget=self._budget_beside_base(X, table, task.budget))
        added = self._fit_or_recall(rows, labels, table, task, report)
        task.taken.update(added.columns)
        self._packed = [*packed, added.packed]
        self.added_columns_ = [name for name in added.columns if self._is_embedding(name)]
        if tags := [name for name in added.columns if name.startswith("tag_")]:
            special.setdefault(S_TEXT_NGRAM, []).extend(tags)
        if self.added_columns_:
            special.setdefault(S_TEXT_EMBEDDING_DR, []).extend(self.added_columns_)
        if added.columns.shape[1]:
            self._correct_the_log(added.columns.shape[1])
        return pd.concat([out, added.columns], axis=1, copy=False), special

    def _transform(self, X: pd.DataFrame) -> pd.DataFrame:
        table = self.spec_.read(X if self.reads_lists_ else hashable(X))
        out, packed = self._from_base(X, table, self._transform_base)
        added = self._add_or_recall(table)
        out = pd.concat([out, added.columns], axis=1, copy=False)
        return self._send(out, [*packed, added.packed])

    def _budget_beside_base(self, X: pd.DataFrame, table: Table, budget: Budget) -> Budget:
        batch = slice(min(budget.batch_rows, 4 * TIMED_ROWS))

        def transform() -> float:
            return len(self._from_base(X[batch], table.take(batch), self._transform_base)[0])

        return budget.beside_stock_features(budget.stopwatch()("stock features", transform))

    def _infer_feature_metadata_in(self, X: pd.DataFrame) -> FeatureMetadata:
        """The base infers the special types, from the columns as it gets them."""
        self._infers_types = True
        return FeatureMetadata(get_type_map_raw(X))

    def _judge(self, X: pd.DataFrame, task: Task) -> tuple[Table, Any, Table]:
        """Return the rows to fit on, their labels, and ``X`` as it is read."""
        if task.earlier is not None:
            self._known = next(task.earlier)
            self.__dict__.update(self._known.state)
            return (table := self.spec_.read(X)), None, table
        frame, labels = priming_rows(X, task.labels, self.prime_from, self.label)
        rows = Table.judge(frame, lambda _: task.budget.left > 0)
        self.spec_ = rows.spec
        is_all = self.prime_from is None and len(rows) == len(X)
        return rows, labels, rows if is_all else self.spec_.read(X)

    def _for_base(self, X: pd.DataFrame, table: Table) -> pd.DataFrame:
        if isinstance(self.base_, AppendingGenerator):
            return X.copy(deep=False)
        if self.stock_cells_:
            X = self.stock_cells_(X, table)
        else:
            from autogluon_case.compat.stock_cells import plainly

            X = hashable(whole_vectors(X, table) if self.base else plainly(table))
        return composed(X) if self.composes_text_ else X

    def _transform_base(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.base_.transform(self._dated(frame))

    def _dated(self, frame: pd.DataFrame) -> pd.DataFrame:
        return on_a_fixed_day(frame, self.base_) if self.base is None else frame

    def _from_base(
        self, X: pd.DataFrame, table: Table, call: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> tuple[pd.DataFrame, list[Columns]]:
        if not self.base_:
            return X[[]], []
        inner = outermost(self.base_) if self.base else []
        inbox: list[tuple[AppendingGenerator, list[Columns]]] = []
        with LOCK if inner else nullcontext():
            try:
                for generator in inner:
                    generator._inbox = inbox  # noqa: SLF001
                out = call(self._for_base(X, table))
            finally:
                for generator in inner:
                    generator._inbox = None  # noqa: SLF001
        # AutoGluon does not call a nested generator again that gave it no feature.
        called = (packed for sender, packed in inbox if sender.features_out or sender is self.base_)
        return out, [each for packed in called for each in packed]

    def _send(self, out: pd.DataFrame, packed: list[Columns]) -> pd.DataFrame:
        if self._inbox is None:
            return side_column.attached(out, packed)
        self._inbox.append((self, packed))
        return out

    def _fit_or_recall(
        self, rows: Table, labels: Any, table: Table, task: Task, report: Report
    ) -> Added:
        if task.earlier is not None and self._known:
            task.results.append(self._known)
            return self._add_or_recall(table)
        start = task.budget.clock()
        self.raw_columns_: list[str] = []
        with limit_threads(self.num_cpus_):
            added = self._fit_own(rows, labels, table, task, report)
        report.seconds += task.budget.clock() - start
        report.notes += self.spec_.doubts()
        report.readings = {name: self.spec_[name].describe() for name in self.raw_columns_}
        report.columns = list(self.spec_.columns)
        report.of_base = self.base_.features_in if self.base_ else []
        state = {k: v for k, v in vars(self).items() if k.endswith("_") and k != "base_"}
        kept = (table.only(self.raw_columns_).hashes(), added) if task.keeps_rows else ()
        task.results.append(Result(report, state, *kept))
        return added

    def _add_or_recall(self, table: Table) -> Added:
        if (known := self._known) and known.hashes is not None and known.added is not None:
            first = np.flatnonzero(~known.hashes.duplicated())
            positions = known.hashes[first].get_indexer(table.only(self.raw_columns_).hashes())
            if (positions >= 0).all():
                rows, (columns, packed) = first[positions], known.added
                packed = {name: [values[row] for row in rows] for name, values in packed.items()}
                return Added(columns.iloc[rows].set_axis(table.frame.index), packed)
        with limit_threads(self.num_cpus_):
            return self._added(table)

    def _new_base(self, task: Task, X: pd.DataFrame) -> Any:
        if not self.base:
            return default_generator(task, X) if self.base is None else None
        base = unfitted_copy(self.base)
        for generator in outermost(base):
            generator.task = replace(task, is_nested=True)
        return base

    def _correct_the_log(self, n_added: int) -> None:
        """The base has just logged that what it dropped is useless, and may be left out."""
        line = f"{type(self).__name__} adds {n_added} columns."
        used = self.base_.features_in if self.base_ else self.raw_columns_
        if rescued := [name for name in self.raw_columns_ if name not in used]:
            line += f" It reads {rescued}, reported as unused above: keep them at prediction."
        if self.verbosity:
            logger.info(self.log_prefix + line)

    def __getstate__(self) -> dict[str, Any]:
        """Once fitted, it is saved with a predictor, which must not carry a user's table."""
        state = super().__getstate__()
        state.pop("_inbox", None)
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


def _with_special_types(own: FeatureMetadata, base: AbstractFeatureGenerator) -> FeatureMetadata:
    special = base.feature_metadata_in.keep_features(
        [name for name in base.feature_metadata_in.get_features() if name in own.type_map_raw]
    )
    return FeatureMetadata(own.type_map_raw, special.type_group_map_special)


def outermost(node: Any) -> list[AppendingGenerator]:
    """Return our generators in ``node``, however another holds them, but not those within ours."""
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
    """Return all of our generators in ``node``: as specified, or ``through`` the fitted bases."""
    return [
        g for top in outermost(node) for g in (top, *nested(getattr(top, through, None), through))
    ]


def unfitted_copy(generator: AbstractFeatureGenerator) -> AbstractFeatureGenerator:
    """Return a copy of a generator that holds no labels of an earlier fit."""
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
    """Return ``stem_0``, ``stem_1``..., with more underscores if a column has such a name."""
    names = [f"{stem}_{number}" for number in range(count)]
    return names if set(taken).isdisjoint(names) else free_names(f"{stem}_", count, taken)
