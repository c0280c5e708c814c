"""The AutoGluon feature generator."""

import os
from typing import Any, Literal

import numpy as np
import pandas as pd
from autogluon.features.generators import AbstractFeatureGenerator

from autogluon_case.encoders.embedding import Embedded
from autogluon_case.encoders.ngrams import ReducedTfidf, ngram_columns
from autogluon_case.encoders.plan import Plan, TimeBudgetError
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.appending import AppendingGenerator, free_names, logger
from autogluon_case.plugin.priming import priming_rows
from autogluon_case.plugin.task import Report, Task
from autogluon_case.text.cells import LONG_CELL_CHARS, column_texts
from autogluon_case.text.columns import MAX_AUTO_COLUMNS, TableProfile
from autogluon_case.text.quantities import Quantity

_TFIDF_COMPONENTS = 20
_TARGET_TYPES = {
    "binary": "classification",
    "multiclass": "classification",
    "regression": "regression",
    "quantile": "regression",
}


class CASEFeatureGenerator(AppendingGenerator):
    """AutoGluon's own features, plus ``case_0``, ``case_1``... from a ``CASETransformer``.

    Given to a ``TabularPredictor``, it is a specification: the fit works on a copy, and adds the
    model ``CASE-PROBE``.

    Parameters
    ----------
    model : str or path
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
    larger_model : str or path
        Used in place of ``model`` when a time limit is known and leaves ample room.
    tfidf_components : int or None
        Also appends this many TF-IDF columns for each varied text column, for the trees. None is
        20, or 0 beside ``CASE-PROBE``, which has n-grams of its own.
    verbosity : int
        As in AutoGluon's generators.
    **params
        Any other parameter of ``CASETransformer``.

    Attributes
    ----------
    transformer_ : CASETransformer or None
        None if the language model was skipped.
    depth_ : int or None
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "auto",
        *,
        base: AbstractFeatureGenerator | Literal[False] | None = None,
        prime_from: pd.DataFrame | None = None,
        label: str | None = None,
        force: bool = False,
        larger_model: str | os.PathLike[str] | None = None,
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

    def _fit_columns(
        self, X: pd.DataFrame, task: Task, taken: set[str], report: Report
    ) -> pd.DataFrame:
        self.transformer_: CASETransformer | None = None
        self.tfidf_: ReducedTfidf | None = None
        self.text_columns_: list[str] = []
        self.quantities_: dict[str, Quantity] = {}
        self.text_chars_ = LONG_CELL_CHARS
        self.word_columns_: list[str] = []
        self.taken_ = sorted(n for n in taken if n.startswith(("case_", "tfidf_", "number_")))
        rows, labels = priming_rows(X, task.labels, self.prime_from, self.label)
        profile, columns = TableProfile(rows), self.params["columns"]
        named = None if isinstance(columns, str | None) else profile.choose(columns)
        alone = self.base is False and not task.is_nested
        embeds = bool(self.force or named or alone or profile.of_kinds("words"))
        self.word_columns_ = profile.of_kinds("words", "code", among=named)
        quantities = profile.quantities(named)
        odd_numbers = not all(quantity.is_plain for quantity in quantities.values())
        if not (embeds or odd_numbers or profile.of_kinds("code")):
            report.notes.append("No column holds words, so nothing is added.")
            logger.info("CASE is skipped: no column holds words (force=True runs it).")
            return self._assemble(X, None)
        self.text_columns_, self.quantities_ = ngram_columns(profile, named), quantities
        embedded = self._fit_model(X, profile, labels, task, report) if embeds else None
        self.carries_vectors_ = embedded is not None
        if (components := self.tfidf_components) is None:
            # Without a column of its own, a nested generator would not be called again.
            components = 0 if task.has_probe and embedded else _TFIDF_COMPONENTS
        if components:
            self.tfidf_ = ReducedTfidf(rows[self.text_columns_], components, self.text_chars_)
        report.readers |= {"n-grams": self.text_columns_, "as numbers": list(quantities)}
        report.feeds_probe = bool(embedded or self.text_columns_ or quantities)
        self.raw_columns_ = list(dict.fromkeys(c for read in report.readers.values() for c in read))
        return self._assemble(X, embedded)

    def _fit_model(
        self, X: pd.DataFrame, profile: TableProfile, labels: Any, task: Task, report: Report
    ) -> Embedded | None:
        transformer = CASETransformer(**self.params)
        transformer.verbose = transformer.verbose and self._shows_progress
        transformer.device = task.device_for(transformer.device)
        if transformer.target_type == "auto":
            transformer.target_type = _TARGET_TYPES.get(task.problem_type or "", "auto")
        try:
            embedded, plan = transformer.fit_table(
                profile, labels, X, pack=True, limits=task.limits, larger_model=self.larger_model
            )
        except TimeBudgetError as error:
            report.notes.append(f"The language model is skipped: {error}.")
            logger.warning(f"CASE is skipped to keep the time limit: {error}.")
            return None
        self.transformer_ = transformer
        for part in transformer.encoder_.parts:
            report.readers[f"{part.source.name} (depth {part.depth})"] = part.columns
        report.notes += plan.notes + _what_is_cut(transformer, plan, profile)
        if task.wants_row_seconds:
            report.row_seconds = plan.row_seconds(transformer.encoder_)
        return embedded

    def _columns(self, X: pd.DataFrame) -> pd.DataFrame:
        if self.transformer_ is None:
            return self._assemble(X, None)
        self.transformer_.verbose = self.params["verbose"] and self._shows_progress
        return self._assemble(X, self.transformer_.apply(X, self.carries_vectors_))

    def _assemble(self, X: pd.DataFrame, embedded: Embedded | None) -> pd.DataFrame:
        numbers = [q.parse(column_texts(X[n], short=False)) for n, q in self.quantities_.items()]
        parts = {
            "case": embedded.columns if embedded else None,
            "tfidf": self.tfidf_.transform(X) if self.tfidf_ else None,
            "number": np.column_stack(numbers) if numbers else None,
        }
        frames = [
            pd.DataFrame(values, X.index, free_names(stem, values.shape[1], self.taken_))
            for stem, values in parts.items()
            if values is not None
        ]
        out = pd.concat([X[[]], *frames], axis=1, copy=False)
        if embedded and self.carries_vectors_:
            out[side_columns.VECTORS] = pd.Series(embedded.packed, X.index, dtype=object)
        if self.text_columns_ or self.quantities_:  # The probe runs where it finds this column.
            texts = side_columns.pack_texts(
                X, self.text_columns_, short=False, limit=self.text_chars_
            )
            out[side_columns.TEXTS] = pd.Series(texts, X.index, dtype=object)
        return out

    def _is_embedding(self, name: str) -> bool:
        return not name.startswith("number_")


def _what_is_cut(transformer: CASETransformer, plan: Plan, profile: TableProfile) -> list[str]:
    notes = []
    if share := transformer.encoder_.cut_share(plan.rows.sample):
        notes.append(f"The model reads only the start of about {max(share, 0.01):.0%} of the rows.")
    unread = [name for name in profile.of_kinds("words") if name not in transformer.columns_]
    if unread and transformer.columns in (None, "auto"):
        notes.append(f"The model reads {MAX_AUTO_COLUMNS} columns at most, and not {unread}.")
    if narrowing := transformer.embedding_.narrowing:
        notes.append(f"To save memory, the probe reads {len(narrowing.components)} components.")
    return notes
