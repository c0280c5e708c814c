"""What the model reads of one table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.encoders.context import Budget, ContextChooser, row_key
from autogluon_case.encoders.recipes import Recipe
from autogluon_case.engine.loading import load_tokenizer, text_config, window
from autogluon_case.engine.readout import Query, Readout
from autogluon_case.engine.source import ModelSource
from autogluon_case.text.columns import TableProfile
from autogluon_case.text.formats import FORMATS, RowFormat, Tokens
from autogluon_case.text.frames import CHUNK_ROWS, chunks
from autogluon_case.text.targets import Target

MAX_POOLED_COLUMNS = 4


@dataclass(frozen=True)
class Reader:
    """Holds names and numbers only: the tokenizer is loaded when needed."""

    source: ModelSource
    recipe: Recipe
    columns: list[str]
    pooled_columns: list[str]
    label_name: str
    seed: int
    depth: int | None = None  # Scales the recipe's read-out to end on this layer.
    openings: dict[str, str] | None = None
    int8: bool = False  # What dtype="auto" meant at fit. The vectors differ a little.

    @classmethod
    def for_table(
        cls,
        profile: TableProfile,
        source: ModelSource,
        recipe: Recipe,
        label_name: str | None,
        seed: int,
    ) -> "Reader":
        if label_name is None:
            label_name = FORMATS[recipe.row_format].unnamed_label
        columns = profile.choose(recipe.columns)
        pools_cells = any(pooling == "cells" for _, pooling in recipe.readout)
        pooled = profile.most_varied(MAX_POOLED_COLUMNS, among=columns) if pools_cells else []
        # The paper's checkpoint learnt from cells as they are.
        openings = {} if recipe.row_format == "paper" else profile.openings(columns)
        return cls(source, recipe, columns, pooled, label_name, seed, openings=openings)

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
            self.openings,
        )

    def readout(self) -> Readout:
        depths = [tap for tap in self.recipe.readout if tap[1] != "cells" or self.pooled_columns]
        readout = Readout.at_depths(depths, text_config(self.source).num_hidden_layers)
        return readout if self.depth is None else readout.ending_at(self.depth)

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
