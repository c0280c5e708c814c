"""``CellFeatureGenerator`` gives AutoGluon an embedding of each cell."""

import os
from dataclasses import replace
from typing import Any, Literal

import pandas as pd
from autogluon.features.generators import AbstractFeatureGenerator

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.cells import CellEncoder, cell_hashes, cell_model, cell_numbers
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.running import memory
from autogluon_case.estimators.cell_transformer import CellTransformer
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.heads.cell_inputs import HASHES, NUMBERS
from autogluon_case.planning.catalogue import DEFAULT_SENTENCE_MODEL
from autogluon_case.planning.sources import fetch
from autogluon_case.plugin.appending import AppendingGenerator, free_names, logger
from autogluon_case.plugin.task import Added, CellSettings, Report, Task
from autogluon_case.storage.state import stable_name
from autogluon_case.table.sentences import check_template, check_width
from autogluon_case.table.spec import Table


@stable_name
class CellFeatureGenerator(AppendingGenerator):
    """Append PCA columns of each column's cell embeddings, and embed for the CELL models.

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

    def _fit_own(self, rows: Table, labels: Any, table: Table, task: Task, report: Report) -> Added:
        params, spec = self.params, rows.spec
        columns = spec.choose(params["columns"])
        if isinstance(params["columns"], str) and params["columns"] == "all":
            columns = [name for name in columns if spec[name].kind != "identifier"] or columns
        check_width(len(columns))
        self.raw_columns_, self.device_ = columns, task.device_for(params["device"])
        self.encoders_: dict[str, CellEncoder] = {}
        self.transformer_: CellTransformer | None = None
        own = CellSettings(params["model"], params["template"], params["prompt"])
        wanted = [own] * (bool(params["n_components"]) or task.cell_settings is None)
        self.own_block_ = own.block_name
        for settings in {s.block_name: s for s in [*wanted, *(task.cell_settings or [])]}.values():
            revision = params["revision"] if settings.encoder == own.encoder else None
            try:
                encoder = self._encoder(settings, revision, table, task, report)
            except TimeBudgetError as error:
                report.notes.append(f"Cell embeddings are skipped: {error}.")
                logger.warning(f"To keep the limits, {report.notes[-1].lower()}")
            else:
                self.encoders_[settings.block_name] = encoder
        if params["n_components"] and self.own_block_ in self.encoders_:
            runtime = {"device": self.device_, "verbose": self._runtime().verbose}
            self.transformer_ = CellTransformer(**params | runtime | {"columns": columns})
            self.transformer_.fit_table(rows, self.encoders_[self.own_block_])
            count = len(self.transformer_.get_feature_names_out())
            self.cell_columns_ = free_names("cell", count, task.taken)
        return self._added(table)

    def _encoder(
        self, settings: CellSettings, revision: str | None, table: Table, task: Task, report: Report
    ) -> CellEncoder:
        check_template(settings.template)
        source, runtime = fetch(settings.encoder, revision, task.budget), self._runtime()
        model = cell_model(source, settings.prompt, self.params.get("dtype", "auto"), runtime)
        encoder = CellEncoder(model, settings.template, self.raw_columns_)
        earlier = list(self.encoders_.values())

        def seconds(timer: Any) -> float:
            return sum(each.seconds(table, runtime, timer) for each in [*earlier, encoder])

        if not runtime.ray_workers:
            task.budget.require(seconds, "embedding them")
        if task.wants_row_seconds:
            batch, afresh = table.sample(task.budget.batch_rows), replace(runtime, cache_dir=None)
            each_row = encoder.seconds(batch, afresh, task.budget.stopwatch()) / len(batch)
            report.row_seconds = task.budget.allow_row(report.row_seconds + each_row)
        report.readers[model.source.name] = self.raw_columns_
        return encoder

    def _added(self, table: Table) -> Added:
        memory.models.make_room(len(self.encoders_))
        runtime, columns = self._runtime(), table.frame[[]]
        blocks = Blocks({name: e.encode(table, runtime) for name, e in self.encoders_.items()})
        if self.transformer_ is not None:
            values = self.transformer_.project(blocks[self.own_block_])
            columns = pd.DataFrame(values, columns.index, self.cell_columns_)
        blocks[HASHES] = cell_hashes(table, self.raw_columns_)
        blocks[NUMBERS] = cell_numbers(table, self.raw_columns_)
        return Added(columns, self.carrier_.pack(table, blocks))

    def _runtime(self) -> Runtime:
        verbose = self.params["verbose"] and self._shows_progress
        return replace(
            CellTransformer(**self.params).runtime(), device=self.device_, verbose=verbose
        )
