"""Cell embeddings as AutoGluon features."""

import os
from functools import partial
from typing import Any, Literal

import pandas as pd
from autogluon.features.generators import AbstractFeatureGenerator

from autogluon_case.encoders.cells import cell_seconds
from autogluon_case.encoders.plan import Stopwatch, TimeBudgetError, fetch, require_time
from autogluon_case.engine.sentence_model import DEFAULT_SENTENCE_MODEL, SentenceModel
from autogluon_case.estimators.cell_transformer import CellTransformer
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.appending import AppendingGenerator, free_names, logger
from autogluon_case.plugin.task import Report, Task
from autogluon_case.text.columns import TableProfile
from autogluon_case.text.frames import sample_rows
from autogluon_case.text.sentences import check_width


class CellFeatureGenerator(AppendingGenerator):
    """Appends PCA columns of each column's cell embeddings, and hands the CELL models raw text.

    Parameters
    ----------
    model : str or path
        The sentence model behind the appended columns.
    base : feature generator, None or False
        Makes the other features. ``CASEFeatureGenerator()`` puts the two side by side.
    n_components : int
        Columns appended per input column. 0 only serves the CELL models.
    **params
        Any other parameter of ``CellTransformer``.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_SENTENCE_MODEL,
        *,
        base: AbstractFeatureGenerator | Literal[False] | None = None,
        n_components: int = 8,
        verbosity: int = 2,
        **params: Any,
    ) -> None:
        super().__init__(base, verbosity)
        self.params = CellTransformer(model, n_components=n_components, **params).get_params()

    def _fit_columns(
        self, X: pd.DataFrame, task: Task, taken: set[str], report: Report
    ) -> pd.DataFrame:
        rows = X if task.labels is None else X.iloc[: len(task.labels)]
        profile = TableProfile(rows)
        columns = profile.choose(self.params["columns"])
        if self.params["columns"] == "all":
            columns = [name for name in columns if profile[name].kind != "identifier"] or columns
        check_width(len(columns))
        self.raw_columns_ = columns
        self.transformer_: CellTransformer | None = None
        if self.params["n_components"]:
            try:
                self.transformer_ = self._fit_model(X[columns], rows, task, report)
            except TimeBudgetError as error:
                report.notes.append(f"Cell embedding columns are skipped: {error}.")
                logger.warning(f"To keep the limits, {report.notes[-1].lower()}")
            else:
                count = len(self.transformer_.get_feature_names_out())
                self.cell_columns_ = free_names("cell", count, taken)
        return self._columns(X)

    def _fit_model(
        self, X: pd.DataFrame, rows: pd.DataFrame, task: Task, report: Report
    ) -> CellTransformer:
        transformer = CellTransformer(**self.params | {"columns": self.raw_columns_})
        transformer.verbose = transformer.verbose and self._shows_progress
        transformer.device = task.device_for(transformer.device)
        source = fetch(transformer.model, transformer.revision, task.limits)
        model = SentenceModel.at(source, transformer.prompt)
        seconds = partial(
            cell_seconds, model=model, template=transformer.template, device=transformer.device
        )
        require_time(lambda timer: seconds(X, timer=timer), task.limits.deadline, "embedding them")
        if task.wants_row_seconds:
            batch = sample_rows(X, task.limits.batch_rows)
            report.row_seconds = task.limits.allow_row(
                seconds(batch, timer=Stopwatch(), as_new=True) / len(batch)
            )
        report.readers[source.name] = self.raw_columns_
        return transformer.fit(rows)

    def _columns(self, X: pd.DataFrame) -> pd.DataFrame:
        out = X[[]].copy()
        if self.transformer_ is not None:
            self.transformer_.verbose = self.params["verbose"] and self._shows_progress
            out = self.transformer_.transform(X).set_axis(self.cell_columns_, axis=1)
        texts = side_columns.pack_texts(X, self.raw_columns_, short=True)
        return out.assign(**{side_columns.CELLS: pd.Series(texts, dtype=object)})
