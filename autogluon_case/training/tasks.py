"""Prediction tasks are drawn from tables, and written as inference writes a context."""

import csv
import logging
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
from torch.utils.data import Dataset

from autogluon_case.encoders.prompt import Prompt
from autogluon_case.encoders.recipes import Recipe
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.table.spec import Table, TableSpec
from autogluon_case.table.targets import Target
from autogluon_case.training.corpus import TrainingTable

IGNORED = -100
MAX_ROWS = 256
_LONGEST_LABEL_CHARS = 40

logger = logging.getLogger("autogluon.case")

Sample = dict[str, list[int]]


def target_candidates(table: Table) -> list[str]:
    """Return the columns but for constants, identifiers, prose, and names that hardly repeat."""

    def suits(name: str) -> bool:
        found, column = table.spec[name], table.frame[name]
        if found.kind in ("constant", "identifier") or found.mean_chars > _LONGEST_LABEL_CHARS:
            return False
        if Target.read(column, table.frame).numbers is not None:
            return True
        return found.distinct <= max(2, column.count() / 2)

    return [name for name in table.frame.columns if suits(name)]


class Tasks(Dataset[Sample]):
    """Sample ``i`` depends only on the seed and ``i``, so any process can resume at any step.

    ``labels`` repeats ``input_ids`` on target tokens and is ``IGNORED`` elsewhere.
    """

    def __init__(
        self,
        tables: list[TrainingTable],
        source: ModelSource,
        recipe: Recipe,
        max_tokens: int,
        size: int,
        seed: int,
    ) -> None:
        self.tables, self.source, self.max_tokens = tables, source, max_tokens
        # Room for the header and at least two rows.
        self.recipe = replace(recipe, row_tokens=min(recipe.row_tokens, max_tokens // 4))
        self.size, self.seed = size, seed
        self.skipped: set[str] = set()

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Sample:
        if index >= self.size:
            raise IndexError(index)
        rng = np.random.default_rng([self.seed, index])
        start = int(rng.integers(max(1, len(self.tables))))
        for number in chain(range(start, len(self.tables)), range(start)):
            if sample := self.try_table(self.tables[number], rng):
                return sample
        raise ValueError("None of the tables gives a prediction task.")

    def try_table(self, table: TrainingTable, rng: np.random.Generator) -> Sample | None:
        try:
            return self._draw(table.sample(MAX_ROWS, rng), rng)
        except (
            OSError,
            ValueError,
            TypeError,
            LookupError,
            NotImplementedError,
            csv.Error,
        ) as error:
            if table.name not in self.skipped:
                self.skipped.add(table.name)
                logger.warning(f"Skipping the table {table.name}: {error}")
            return None

    def _draw(self, frame: pd.DataFrame, rng: np.random.Generator) -> Sample:
        table = Table.judge(frame)
        candidates = target_candidates(table) if frame.shape[1] > 1 else []
        if not candidates:
            raise ValueError("it has no column to predict from another")
        label = candidates[rng.integers(len(candidates))]
        columns = {name: c for name, c in table.spec.columns.items() if name != label}
        features = Table(table.frame.drop(columns=label), TableSpec(columns))
        target = Target.read(frame[label], features)
        row_format = Prompt.for_table(
            features, self.source, self.recipe, target.name, 0
        ).row_format()
        rows = np.flatnonzero(target.codes >= 0)
        ids = row_format.header()
        labels = [IGNORED] * len(ids)
        queries = row_format.queries(features.take(rows))
        for query, answer in zip(queries, target.tokens(rows, row_format), strict=True):
            if len(ids) + len(query) + len(answer) > self.max_tokens:
                break
            ids += query + answer
            labels += [IGNORED] * len(query) + answer
        if labels[-1] == IGNORED:
            raise ValueError(f"no row fits in max_tokens={self.max_tokens}")
        return {"input_ids": ids, "labels": labels}
