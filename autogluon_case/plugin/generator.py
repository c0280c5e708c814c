"""``CASEFeatureGenerator`` is the one line that users add to AutoGluon."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from autogluon.common.features.types import S_TEXT_NGRAM
from autogluon.features.generators import AbstractFeatureGenerator

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.components import CellComponents, cell_blocks
from autogluon_case.encoders.embedding import Embedded
from autogluon_case.encoders.lists import ListEncoder
from autogluon_case.encoders.ngrams import NgramEncoder, ReducedTfidf, ngram_columns
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.planning.evidence import add_nothing
from autogluon_case.planning.plan import Plan
from autogluon_case.planning.sizing import size_ngrams
from autogluon_case.planning.sources import Model
from autogluon_case.plugin.appending import AppendingGenerator, free_names, logger
from autogluon_case.plugin.summary import describe_gains
from autogluon_case.plugin.task import Added, Report, Task
from autogluon_case.storage.state import stable_name
from autogluon_case.table.cells import LONG_CELL_CHARS
from autogluon_case.table.readings.dates import Dates
from autogluon_case.table.spec import MAX_AUTO_COLUMNS, Table, TableSpec
from autogluon_case.table.targets import Target

_COMPONENTS, _COMPONENTS_IN_CONTEXT = 20, 30
_STEMS = ("case_", "tfidf_", "text_", "number_", "tag_", "vector_")
_TARGET_TYPES = {
    "binary": "classification",
    "multiclass": "classification",
    "regression": "regression",
    "quantile": "regression",
}


@stable_name
class CASEFeatureGenerator(AppendingGenerator):
    """Make autoGluon's own features, plus ``case_0``, ``case_1``... from a ``CASETransformer``.

    Given to a ``TabularPredictor``, it is a specification: the fit works on a copy, and adds the
    model ``CASE-PROBE``.

    Parameters
    ----------
    model : str, path, or a list of those
        As for ``CASETransformer``.
    base : feature generator, None or False
        Makes the other features. None is AutoGluon's default, and False leaves them out.
    prime_from : DataFrame
        The rows, label included, to take the context and the projection from. Never saved with
        a predictor.
    label : str
        The label's column in ``prime_from``, if it is not the only column that the features lack.
    force : bool
        Runs the language model even on a table without words.
    larger_model : str, path, or a list of those
        Reads after the other models, if there is time, and stays if it adds to them.
    tfidf_components : int or None
        Appends this many components of each varied text column, from its n-grams (``tfidf_0``...)
        and from the reader (``text_0``...). None is 30 beside TabICL or TabPFN, 0 beside the
        probe, and else 20.
    verbosity : int
        As in AutoGluon's generators.
    **params
        Any other parameter of ``CASETransformer``.

    Attributes
    ----------
    transformer_ : CASETransformer or None
        None if the language model was skipped.
    depth_ : int or None
    readers_ : DataFrame or None
        As for ``CASETransformer``.
    """

    def __init__(
        self,
        model: Model | Sequence[Model] = "auto",
        *,
        base: AbstractFeatureGenerator | Literal[False] | None = None,
        prime_from: pd.DataFrame | None = None,
        label: str | None = None,
        force: bool = False,
        larger_model: Model | Sequence[Model] | None = None,
        tfidf_components: int | None = None,
        verbosity: int = 2,
        **params: Any,
    ) -> None:
        super().__init__(base, verbosity)
        self.params = CASETransformer(model, **params).get_params()
        self.prime_from = prime_from
        self.label = label
        self.force = force
        self.larger_model = larger_model
        self.tfidf_components = tfidf_components

    @property
    def depth_(self) -> int | None:
        return None if self.transformer_ is None else self.transformer_.depth_

    @property
    def readers_(self) -> pd.DataFrame | None:
        return None if self.transformer_ is None else self.transformer_.readers_

    def reads_any(self, spec: TableSpec) -> bool:
        is_asked = self.force or not isinstance(self.params["columns"], str | None)
        return bool(is_asked or spec.amounts() or spec.of_kinds("words", "code", "ids", "vector"))

    def _fit_own(self, rows: Table, labels: Any, table: Table, task: Task, report: Report) -> Added:
        self.transformer_: CASETransformer | None = None
        self.tfidf_: ReducedTfidf | None = None
        self.ngrams_, self.feeds_probe_ = NgramEncoder([]), False
        self.cells_ = CellComponents({})
        self.has_places_ = task.fold_keys is not None
        self.taken_ = sorted(name for name in task.taken if name.startswith(_STEMS))
        spec, alone = rows.spec, self.base is False and not task.is_nested
        named = spec.named(self.params["columns"])
        embeds = bool(self.force or named or alone or spec.of_kinds("words"))
        self.word_columns_ = spec.of_kinds("words", "code", "ids", among=named)
        self.amounts_, self.lists_ = spec.amounts(named), ListEncoder.fit(rows, named)
        if not (embeds or self.reads_any(spec)):
            report.notes.append("No column holds words, so nothing is added.")
            logger.info("CASE is skipped: no column holds words (force=True runs it).")
            return self._added(table)
        texts = ngram_columns(rows, named)
        self.ngrams_ = size_ngrams(table, texts, task.budget)
        if (chars := self.ngrams_.cell_chars) < LONG_CELL_CHARS:
            report.notes.append(f"To keep the limits, n-grams read {chars:,} characters of a cell.")
        counts = self.ngrams_.encode(table)
        embedded = self._fit_model(rows, labels, table, task, report) if embeds else None
        self._fit_components(rows, embedded, counts, task)
        report.readers["n-grams"] = self.ngrams_.columns
        read = [*report.readers.values(), self.amounts_, self.lists_.columns]
        self.raw_columns_ = list(dict.fromkeys(name for names in read for name in names))
        report.feeds_probe = self.feeds_probe_ = bool(self.raw_columns_)
        added = self._assemble(table, embedded, counts, task.fold_keys)
        columns = added.columns[[*filter(self._is_embedding, added.columns)]].to_numpy()
        if task.screens_columns and columns.size and task.labels is not None:
            own = table.take(slice(len(task.labels)))
            target = Target.read(
                task.labels, own, _TARGET_TYPES.get(task.problem_type or "", "auto")
            )
            report.columns_are_idle = add_nothing(columns, own, target)
        return added

    def _fit_components(
        self, rows: Table, embedded: Embedded | None, counts: Blocks, task: Task
    ) -> None:
        vectors = embedded.blocks if embedded else Blocks()
        if (count := self.tfidf_components) is None:
            count = self._default_components(rows, vectors, task)
        if count > 0:
            is_primed = self.prime_from is not None
            own = self.ngrams_.encode(rows) if is_primed else counts.take(slice(len(rows)))
            self.tfidf_ = ReducedTfidf.fit(own, count)
            self.cells_ = CellComponents.fit(vectors, count)

    def _default_components(self, rows: Table, vectors: Blocks, task: Task) -> int:
        """Count each text column's components.

        Beside the probe, which has its own, they only slow trees.
        """
        if task.most_features is None:
            # Without a column of its own, a nested generator would not be called again.
            return 0 if task.has_probe and vectors else _COMPONENTS
        stock = self.base_.feature_metadata.get_features if self.base_ else lambda **_: rows.frame
        taken = len(list(stock(invalid_special_types=[S_TEXT_NGRAM]))) + self.params["n_components"]
        taken += sum(rows.spec[name].width for name in self.amounts_)
        taken += sum(len(each.components) for each in self.lists_.vectors.values())
        n_blocks = max(1, len(cell_blocks(vectors)) + len(self.ngrams_.columns))
        return min(_COMPONENTS_IN_CONTEXT, (task.most_features - taken) // n_blocks)

    def _fit_model(
        self, rows: Table, labels: Any, table: Table, task: Task, report: Report
    ) -> Embedded | None:
        transformer = CASETransformer(**self.params)
        transformer.verbose = transformer.verbose and self._shows_progress
        transformer.device = task.device_for(transformer.device)
        if transformer.target_type == "auto":
            transformer.target_type = _TARGET_TYPES.get(task.problem_type or "", "auto")
        try:
            embedded, plan = transformer.fit_table(
                rows,
                labels,
                table,
                for_heads=True,
                budget=task.budget,
                larger_model=self.larger_model,
            )
        except TimeBudgetError as error:
            report.notes.append(f"The language model is skipped: {error}.")
            logger.warning(f"CASE is skipped to keep the time limit: {error}.")
            return None
        self.transformer_ = transformer
        for part in transformer.encoder_.parts:
            report.readers[f"{part.source.name} (depth {part.depth})"] = part.columns
        report.notes += (
            plan.notes + describe_gains(transformer.readers_) + _what_is_cut(transformer, plan)
        )
        if task.wants_row_seconds:
            report.row_seconds = plan.costs.row_seconds(transformer.encoder_)
        return embedded

    def _added(self, table: Table) -> Added:
        embedded = None
        if self.transformer_ is not None:
            self.transformer_.verbose = self.params["verbose"] and self._shows_progress
            embedded = self.transformer_.apply(table, for_heads=True)
        return self._assemble(table, embedded, self.ngrams_.encode(table))

    def _assemble(
        self,
        table: Table,
        embedded: Embedded | None,
        counts: Blocks,
        fold_keys: np.ndarray | None = None,
    ) -> Added:
        lists, empty = self.lists_.encode(table), table.frame[[]]
        parts = {
            "case": [embedded.columns] if embedded else [],
            "tfidf": self.tfidf_(counts) if self.tfidf_ else [],
            "text": self.cells_(embedded.blocks) if embedded else [],
            "number": [self._numbers(table, name) for name in self.amounts_],
            "tag": self.lists_.commonest_tags(lists),
            "vector": self.lists_.components(lists),
        }
        frames = [
            pd.DataFrame(values, empty.index, free_names(stem, values.shape[1], self.taken_))
            for stem, values in ((stem, np.hstack(p)) for stem, p in parts.items() if p)
        ]
        blocks = (embedded.blocks if embedded else Blocks()) | counts | lists
        if self.has_places_:
            blocks["places"] = (np.full(len(table), np.nan) if fold_keys is None else fold_keys)[
                :, None
            ]
        packed = self.carrier_.pack(table, blocks) if self.feeds_probe_ else {}
        return Added(pd.concat([empty, *frames], axis=1, copy=False), packed)

    def _numbers(self, table: Table, name: str) -> np.ndarray:
        """In formats 1 to 8, AutoGluon's own generator gets our dates and makes their parts."""
        is_old = self.base is None and self.stock_cells_ is None
        has_parts = is_old and isinstance(table.spec[name].reading, Dates)
        return table.numbers(name)[:, : 1 if has_parts else None]

    def _is_embedding(self, name: str) -> bool:
        return not name.startswith(("number_", "tag_"))


def _what_is_cut(transformer: CASETransformer, plan: Plan) -> list[str]:
    notes = []
    if share := transformer.encoder_.cut_share(plan.costs.sample):
        notes.append(f"The model reads only part of about {max(share, 0.01):.0%} of the rows.")
    chosen = transformer.spec_.choose("auto")
    unread = [name for name in transformer.spec_.of_kinds("words") if name not in chosen]
    if unread and transformer.columns in (None, "auto"):
        notes.append(f"The model reads {MAX_AUTO_COLUMNS} columns at most, and not {unread}.")
    if narrowing := transformer.embedding_.narrowing:
        notes.append(f"To save memory, the probe reads {len(narrowing.components)} components.")
    return notes
