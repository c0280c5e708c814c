"""Cell embeddings as AutoGluon features."""

import os
from typing import Any, Literal

import pandas as pd
from autogluon.features.generators import AbstractFeatureGenerator

from autogluon_case.engine.sentence_model import DEFAULT_SENTENCE_MODEL, SentenceModel
from autogluon_case.estimators.budget import TimeBudgetError
from autogluon_case.estimators.cell_inputs import FrozenInputs
from autogluon_case.estimators.cell_transformer import CellTransformer
from autogluon_case.plugin import side_columns
from autogluon_case.plugin.appending import AppendingGenerator, Task, free_names, logger
from autogluon_case.text.columns import choose_columns, profile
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

    def _fit_columns(self, X: pd.DataFrame, task: Task, taken: set[str]) -> pd.DataFrame:
        rows = X if task.labels is None else X.loc[task.labels.dropna().index]
        columns = choose_columns(rows, self.params["columns"])
        if self.params["columns"] == "all":
            columns = [
                name for name in columns if profile(rows[name]).kind != "identifier"
            ] or columns
        check_width(len(columns))
        self.raw_columns_ = columns
        self.transformer_: CellTransformer | None = None
        if self.params["n_components"] and self._has_time(X[columns], task):
            self.transformer_ = CellTransformer(**self.params | {"columns": columns})
            self.transformer_.verbose = self.params["verbose"] and self._shows_progress
            count = len(self.transformer_.fit(rows).get_feature_names_out())
            self.cell_columns_ = free_names("cell", count, taken)
        return self._columns(X)

    def _has_time(self, X: pd.DataFrame, task: Task) -> bool:
        if task.deadline is None:
            return True
        model = SentenceModel.pin(*(self.params[name] for name in ("model", "prompt", "revision")))
        try:
            FrozenInputs(model, self.params["template"], self.params["device"]).check_time(
                X, task.deadline
            )
        except TimeBudgetError as error:
            logger.warning(f"Cell embedding columns are skipped to keep the time limit: {error}.")
            return False
        return True

    def _columns(self, X: pd.DataFrame) -> pd.DataFrame:
        out = X[[]].copy()
        if self.transformer_ is not None:
            self.transformer_.verbose = self.params["verbose"] and self._shows_progress
            out = self.transformer_.transform(X).set_axis(self.cell_columns_, axis=1)
        texts = side_columns.pack_texts(X, self.raw_columns_, short=True)
        return out.assign(**{side_columns.CELLS: pd.Series(texts, dtype=object)})
