"""A prompt says what a causal model reads of one table, and where its states are taken."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autogluon_case.encoders.context import ContextChooser, Room, row_key
from autogluon_case.encoders.recipes import Recipe
from autogluon_case.engine.files.checkpoint import DirectTokenizer, sizes_of
from autogluon_case.engine.files.loading import load_tokenizer
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.readout import Query, Readout
from autogluon_case.storage.state import record
from autogluon_case.table.formats import FORMATS, RowFormat, Tokens
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target

MAX_POOLED_COLUMNS = 4


@record("prompt")
@dataclass(frozen=True)
class Prompt:
    """It holds names and numbers only: the tokenizer is loaded when needed."""

    source: ModelSource
    recipe: Recipe
    columns: list[str]
    pooled_columns: list[str]
    label_name: str
    seed: int
    depth: int | None = None  # Scales the recipe's read-out to end on this layer.
    int8: bool = False  # What dtype="auto" meant at fit. The vectors differ a little.
    # Its tokenizer and token embeddings are read without transformers, and int8 rounds those too.
    is_direct: bool = False
    keeps_ends: bool = False  # A long cell loses its middle, and not its end.

    @classmethod
    def for_table(
        cls, table: Table, source: ModelSource, recipe: Recipe, label_name: str | None, seed: int
    ) -> "Prompt":
        if label_name is None:
            label_name = FORMATS[recipe.row_format].unnamed_label
        columns = table.spec.choose(recipe.columns)
        pools_cells = any(pooling == "cells" for _, pooling in recipe.readout)
        pooled = table.most_varied(MAX_POOLED_COLUMNS, among=columns) if pools_cells else []
        return cls(source, recipe, columns, pooled, label_name, seed)

    @property
    def row_tokens(self) -> int:
        # The header is as long as a row at worst, and one context row must fit too.
        return min(self.recipe.row_tokens, sizes_of(self.source).window * 3 // 10)

    @property
    def longest_prefix(self) -> int:
        return sizes_of(self.source).window - self.row_tokens

    def tokenizer(self) -> Any:
        return (DirectTokenizer if self.is_direct else load_tokenizer)(self.source)

    def row_format(self) -> RowFormat:
        sizes = self.recipe.cell_tokens, self.row_tokens, self.keeps_ends
        tokenizer = self.tokenizer()
        return FORMATS[self.recipe.row_format](tokenizer, self.columns, self.label_name, *sizes)

    def readout(self) -> Readout:
        depths = [tap for tap in self.recipe.readout if tap[1] != "cells" or self.pooled_columns]
        readout = Readout.at_depths(depths, sizes_of(self.source).layers)
        return readout if self.depth is None else readout.ending_at(self.depth)

    def queries(self, table: Table) -> list[Query]:
        row_format = self.row_format()
        pooled = [self.columns.index(name) for name in self.pooled_columns]
        return [
            Query(row_format.query(cells), row_format.spans(cells, pooled) if pooled else ())
            for cells in row_format.cells(table)
        ]

    def chooser(self, table: Table, target: Target, reserve: int = 0) -> ContextChooser:
        """``reserve`` is room in the window for tokens after the query."""
        row_format = self.row_format()
        queries = (ids for chunk in table.chunks() for ids in row_format.queries(chunk))
        described = ((row_key(ids, self.seed), len(ids)) for ids in queries)
        pairs: np.ndarray = np.fromiter(described, np.dtype((np.int64, 2)), len(table))
        keys, lengths = pairs.T

        def write(rows: np.ndarray) -> list[Tokens]:
            queries, labels = row_format.queries(table.take(rows)), target.tokens(rows, row_format)
            return [query + label for query, label in zip(queries, labels, strict=True)]

        header, tokens = len(row_format.header()), self.recipe.context_tokens
        most = min(tokens * self.recipe.context_stretch, self.longest_prefix - reserve)
        room = Room(self.recipe.context_rows, min(tokens, most) - header, most - header)
        costs = lengths + target.longest_labels(row_format)
        return ContextChooser(keys, lengths, target.codes, costs, room, write)
