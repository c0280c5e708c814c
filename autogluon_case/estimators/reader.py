"""What the model reads of one table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.engine.loading import load_tokenizer, text_config, window
from autogluon_case.engine.readout import Query, Readout
from autogluon_case.engine.source import ModelSource
from autogluon_case.estimators.context import Budget, ContextChooser, row_key
from autogluon_case.estimators.recipes import Recipe
from autogluon_case.text.columns import choose_columns, most_varied
from autogluon_case.text.formats import FORMATS, RowFormat, Tokens
from autogluon_case.text.targets import Target

CHUNK_ROWS = 2048
MAX_POOLED_COLUMNS = 4


def chunks(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (frame.iloc[start : start + CHUNK_ROWS] for start in range(0, len(frame), CHUNK_ROWS))


@dataclass(frozen=True)
class Reader:
    """Holds names and numbers only: the tokenizer is loaded when needed."""

    source: ModelSource
    recipe: Recipe
    columns: list[str]
    pooled_columns: list[str]
    label_name: str
    seed: int

    @classmethod
    def for_table(
        cls, frame: pd.DataFrame, source: ModelSource, recipe: Recipe, label_name: str, seed: int
    ) -> "Reader":
        columns = choose_columns(frame, recipe.columns)
        pools_cells = any(pooling == "cells" for _, pooling in recipe.readout)
        pooled = most_varied(frame[columns], MAX_POOLED_COLUMNS) if pools_cells else []
        return cls(source, recipe, columns, pooled, label_name, seed)

    @property
    def row_tokens(self) -> int:
        # The header is as long as a row at worst, and one context row must fit too.
        return min(self.recipe.row_tokens, window(self.source) * 3 // 10)

    def row_format(self) -> RowFormat:
        return FORMATS[self.recipe.row_format](
            load_tokenizer(self.source),
            self.columns,
            self.label_name,
            self.recipe.cell_tokens,
            self.row_tokens,
        )

    def readout(self) -> Readout:
        depths = [tap for tap in self.recipe.readout if tap[1] != "cells" or self.pooled_columns]
        return Readout.at_depths(depths, text_config(self.source).num_hidden_layers)

    def queries(self, frame: pd.DataFrame) -> list[Query]:
        row_format = self.row_format()
        pooled = [self.columns.index(name) for name in self.pooled_columns]
        return [
            Query(row_format.query(cells), row_format.spans(cells, pooled) if pooled else ())
            for cells in row_format.cells(frame)
        ]

    def chooser(self, frame: pd.DataFrame, target: Target, reserve: int = 0) -> ContextChooser:
        """``reserve`` is room in the window for tokens after the query."""
        row_format = self.row_format()
        described = np.empty((len(frame), 2), dtype=np.int64)
        for number, chunk in enumerate(chunks(frame)):
            described[number * CHUNK_ROWS :][: len(chunk)] = [
                (row_key(ids, self.seed), len(ids)) for ids in row_format.queries(chunk)
            ]

        def write(rows: np.ndarray) -> list[Tokens]:
            queries, labels = row_format.queries(frame.iloc[rows]), target.tokens(rows, row_format)
            return [query + label for query, label in zip(queries, labels, strict=True)]

        header = len(row_format.header())
        tokens = self.recipe.context_tokens
        most = min(tokens * self.recipe.context_stretch, self.longest_prefix - reserve)
        budget = Budget(self.recipe.context_rows, min(tokens, most) - header, most - header)
        keys, lengths = described.T
        costs = lengths + target.longest_labels(row_format)
        return ContextChooser(keys, lengths, target.codes, costs, budget, write)

    @property
    def longest_prefix(self) -> int:
        return window(self.source) - self.row_tokens
