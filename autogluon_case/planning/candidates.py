"""A model can read one table in several ways, which differ in depth and in cost."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autogluon_case.encoders.base import ModelEncoder
from autogluon_case.encoders.cellwise import CellwiseEncoder
from autogluon_case.encoders.context import Context
from autogluon_case.encoders.primed import PrimedEncoder
from autogluon_case.encoders.prompt import MAX_POOLED_COLUMNS, Prompt
from autogluon_case.encoders.recipes import RECIPE_FILE, RECIPES, find_recipe
from autogluon_case.encoders.sets import EncoderSet
from autogluon_case.engine.bert_backend import BertBackend
from autogluon_case.engine.causal import may_suit_int8, runs_on_our_decoder
from autogluon_case.engine.files.checkpoint import TOKENIZER, sizes_of
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.files.token_table import has_table
from autogluon_case.engine.sentence import SentenceBackend, count_layers
from autogluon_case.engine.token_means import TokenMeans
from autogluon_case.planning.budget import TIMED_ROWS
from autogluon_case.planning.catalogue import entry_of
from autogluon_case.table.cells import LONG_CELL_CHARS, MAX_CELL_CHARS
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target

RECIPE_SETTINGS = ("columns", "context_rows", "context_tokens", "cell_tokens", "readout")
# Shares of the full depth, for a model that the catalogue does not list. They are fixed, so that a
# repeated run finds its vectors in the cache.
_CAUSAL_DEPTHS = (1.0, 0.64, 0.36, 0.24, 0.12)
_SENTENCE_DEPTHS = (1.0, 0.67, 0.5, 0.33, 0.17)
_ADDED_TOKENS = 6  # A sentence model's marks and prompt.
_FEWEST_CELL_TOKENS = 8
_FEWEST_CONTEXT_TOKENS = 128
_DEPTH_0_CELL_CHARS = (None, 1024, 128)
_ROUGH_ROWS = 2000


@dataclass(frozen=True)
class Request:
    """This is what the user asks for.

    ``settings`` override the recipe's; ``dtype`` is the best here.
    """

    table: Table
    target: Target
    recipe: str
    settings: dict[str, Any]
    depth: int | str
    seed: int
    dtype: str
    for_heads: bool = False  # They have n-grams and categories of the columns that are read, too.
    has_int8: bool = False  # Beside AMX a causal model takes bfloat16, but a BERT still takes int8.
    more_targets: tuple[Target, ...] = ()  # They judge readers, but are in no context.

    @property
    def columns(self) -> list[str]:
        asked = self.settings["columns"]
        return self.table.spec.choose("auto" if asked is None else asked)

    @property
    def asks_for_states(self) -> bool:
        return self.recipe != "auto" or self.settings["readout"] is not None

    def rounds(self, source: ModelSource) -> bool:
        """Tell whether a model's token embeddings are read from its files, in int8."""
        return self.dtype == "int8" and may_suit_int8(source) and has_table(source)


class Candidate(NamedTuple):
    """This is one way to read the table. None is the usual count of tokens."""

    reader: "Reader"
    depth: int
    columns: tuple[str, ...]
    cell_tokens: int | None = None  # At depth 0, characters.
    context_tokens: int | None = None
    is_terse: bool = False
    keeps_ends: bool = False  # A long cell loses its middle, and not its end.

    def encoder(self) -> ModelEncoder:
        """Return a new encoder, to be fitted."""
        return self.reader.encoder(self)

    def describe(self) -> dict[str, Any]:
        """Return its row of ``readers_``."""
        encoder = self.encoder()
        recipe = encoder.prompt.recipe if isinstance(encoder, PrimedEncoder) else None
        model = getattr(encoder, "model", None)
        own = model.tokens_read if isinstance(model, SentenceBackend) else None
        return {
            "model": self.reader.source.name,
            "depth": self.depth,
            "columns": list(self.columns),
            "cell_tokens": recipe.cell_tokens if recipe else own if self.depth else None,
            "context_tokens": recipe.context_tokens if recipe else 0,
        }


class Reader(ABC):
    """A reader is one model on one table. It refuses bad settings before any weights load."""

    layers: int
    has_fixed_depth: bool
    may_be_terse = False

    def __init__(self, source: ModelSource, request: Request, columns: list[str]) -> None:
        self.source, self.request, self.columns = source, request, tuple(columns)
        depth = request.depth
        whole = isinstance(depth, Integral) and not isinstance(depth, bool)
        if depth != "auto" and not (whole and 0 <= int(depth) <= self.layers):
            raise ValueError(
                f"depth must be 'auto' or a number of layers from 0 to {self.layers}, which "
                f"{source.name} has, got {depth!r}."
            )

    @staticmethod
    def of(source: ModelSource, request: Request, is_alone: bool = True) -> "Reader":
        as_causal = (is_alone and request.asks_for_states) or _is_tuned(source)
        kind = _SentenceReader if source.is_sentence_model and not as_causal else CausalReader
        return kind(source, request)

    @cached_property
    def depths(self) -> list[int]:
        """Return the depths that run layers, from the deepest."""
        if self.request.depth != "auto":
            return [int(self.request.depth)] * (self.request.depth != 0)
        full, shares = self._full_depth()
        if self.has_fixed_depth:
            return [full] * bool(full)
        by_shares = dict.fromkeys(max(1, round(share * full)) for share in shares)
        return list(entry_of(self.source.name).layers or by_shares)

    def at(self, depth: int) -> Candidate:
        return Candidate(self, depth, self.columns)

    def deep_ways(self, is_ours: bool) -> list[Candidate]:
        """Return the ways that run layers, from the dearest. A user's model keeps its recipe."""
        ways = [self.at(depth)._replace(keeps_ends=is_ours) for depth in self.depths]
        if is_ours and self.may_be_terse:  # Its context is not stretched to cover many classes.
            tokens = RECIPES["terse"].context_tokens
            return [way._replace(is_terse=True, context_tokens=tokens) for way in ways]
        return ways

    def shallow_ways(self) -> list[Candidate]:
        """Return the ways that run none, each with less of a cell than the one before."""
        chars = _DEPTH_0_CELL_CHARS if self.layers else _DEPTH_0_CELL_CHARS[:1]
        return [Candidate(self, 0, self.columns, count) for count in chars]

    def pooled(self, columns: tuple[str, ...]) -> list[str]:
        """Return the columns that get a block of their own."""
        varied = self.request.table.most_varied(MAX_POOLED_COLUMNS, among=self.columns)
        return [name for name in varied if name in columns]

    def encoder(self, candidate: Candidate) -> ModelEncoder:
        if candidate.depth or not self.layers:
            return self._with_layers(candidate)
        chars = candidate.cell_tokens or LONG_CELL_CHARS
        return self._cellwise(self._token_means, candidate, chars)

    @cached_property
    def _token_means(self) -> TokenMeans:
        return TokenMeans.at(self.source, self.request.rounds(self.source))

    @abstractmethod
    def _full_depth(self) -> tuple[int, tuple[float, ...]]: ...

    @abstractmethod
    def _with_layers(self, candidate: Candidate) -> ModelEncoder: ...

    def _cellwise(
        self, model: SentenceBackend | TokenMeans, candidate: Candidate, chars: int
    ) -> CellwiseEncoder:
        columns = candidate.columns
        return CellwiseEncoder(model, list(columns), self.pooled(columns), chars)


class _SentenceReader(Reader):
    def __init__(self, source: ModelSource, request: Request) -> None:
        self.layers = count_layers(source)
        dtype = "int8" if request.has_int8 and request.dtype == "auto" else request.dtype
        model = SentenceBackend.at(source)
        own = (
            BertBackend.like(model)
            if self.layers and replace(request, dtype=dtype).rounds(source)
            else None
        )
        RECIPES["plain"].override(**request.settings)  # This checks them.
        self._model = own or replace(model, dtype="float32" if dtype in ("auto", "int8") else dtype)
        self.has_fixed_depth = request.depth != "auto" or not self.layers
        super().__init__(source, request, request.columns)

    def _full_depth(self) -> tuple[int, tuple[float, ...]]:
        return self.layers, _SENTENCE_DEPTHS

    def _with_layers(self, candidate: Candidate) -> ModelEncoder:
        model = replace(
            self._model,
            layers=candidate.depth if candidate.depth < self.layers else None,
            cell_tokens=candidate.cell_tokens or self.request.settings["cell_tokens"],
        )
        encoder = self._cellwise(model, candidate, MAX_CELL_CHARS)
        if candidate.keeps_ends and (self.source.folder() / TOKENIZER).exists():
            tokens = model.tokens_read - _ADDED_TOKENS * (model.tokens_read != model.cell_tokens)
            encoder = replace(encoder, cell_chars=LONG_CELL_CHARS, end_tokens=tokens)
        return replace(encoder, joins_rest=self._joins_rest)

    @cached_property
    def _joins_rest(self) -> bool:
        """Join the other columns, unless that doubles the work, as it may for few values."""
        table = self.request.table.only(self.columns)
        joined = self._cellwise(self._model, self.at(self.layers), MAX_CELL_CHARS)
        if len(joined.columns) - len(joined.pooled_columns) < 2:
            return True
        sample = table.take(table.rows_by_content(TIMED_ROWS))
        apart = replace(joined, joins_rest=False)
        return joined.count_work(sample, len(table)) <= 2 * apart.count_work(sample, len(table))


class CausalReader(Reader):
    def __init__(self, source: ModelSource, request: Request) -> None:
        settings = request.settings
        recipe = find_recipe(request.recipe, source).override(**settings)
        prompt = Prompt.for_table(request.table, source, recipe, request.target.name, request.seed)
        is_paper = recipe.row_format == "paper"
        self._prompt = replace(prompt, is_direct=not is_paper and request.rounds(source))
        self._prompt.row_format()  # Refuses too wide a table.
        self.layers = sizes_of(source).layers
        self.has_fixed_depth = (
            request.depth != "auto" or settings["readout"] is not None or is_paper
        )
        sets_context = (settings["context_rows"], settings["context_tokens"]) != (None, None)
        is_chosen = request.asks_for_states or sets_context or _is_tuned(source)
        self.may_be_terse = recipe.row_format == "plain" and not is_chosen
        self._contexts: dict[str, tuple[Context, np.ndarray]] = {}
        super().__init__(source, request, prompt.columns)

    def deep_ways(self, is_ours: bool) -> list[Candidate]:
        """Where the depth is the user's, text gives way."""
        ways = super().deep_ways(is_ours)
        before = self._prompt.recipe.cell_tokens, self._prompt.recipe.context_tokens
        while self.has_fixed_depth and ways:
            floors = _FEWEST_CELL_TOKENS, _FEWEST_CONTEXT_TOKENS
            cell, context = (min(n, max(f, n // 2)) for n, f in zip(before, floors, strict=True))
            if (cell, context) == before:
                break
            ways.append(ways[0]._replace(cell_tokens=cell, context_tokens=context))
            before = cell, context
        return ways

    def chosen(self, prompt: Prompt) -> tuple[Context, np.ndarray]:
        return self._context(prompt, len(self.request.table))

    def rough(self, prompt: Prompt) -> Context:
        return self._context(prompt, min(len(self.request.table), _ROUGH_ROWS))[0]

    def _context(self, prompt: Prompt, n_rows: int) -> tuple[Context, np.ndarray]:
        """Candidates that differ only in depth share one."""
        if (key := repr((prompt.recipe, prompt.columns, n_rows))) not in self._contexts:
            table, target = self.request.table, self.request.target
            if n_rows < len(table):
                rows = table.only(self.columns).rows_by_content(n_rows)
                table, target = table.take(rows), target.take(rows)
            chooser = prompt.chooser(table, target)
            context = chooser.guarded(prompt.row_format().header())
            self._contexts[key] = context, chooser.rows_with(list(context.guard))
        return self._contexts[key]

    @cached_property
    def _runs_in_int8(self) -> bool:
        """This is asked late, since it imports transformers."""
        is_paper = self._prompt.recipe.row_format == "paper"
        is_asked = self.request.dtype == "int8" and not is_paper
        return is_asked and may_suit_int8(self.source) and runs_on_our_decoder(self.source)

    def _full_depth(self) -> tuple[int, tuple[float, ...]]:
        return self._prompt.readout().depth, _CAUSAL_DEPTHS

    def _with_layers(self, candidate: Candidate) -> ModelEncoder:
        recipe, columns = self._prompt.recipe, candidate.columns
        if candidate.is_terse:
            recipe = RECIPES["terse"].override(**self.request.settings)
        prompt = replace(
            self._prompt,
            recipe=recipe.override(
                cell_tokens=candidate.cell_tokens, context_tokens=candidate.context_tokens
            ),
            columns=list(columns),
            pooled_columns=[name for name in self._prompt.pooled_columns if name in columns],
            depth=candidate.depth,
            int8=self._runs_in_int8,
            keeps_ends=candidate.keeps_ends and recipe.row_format != "paper",
        )
        return PrimedEncoder(prompt, self)


def member_names(ways: Sequence[Candidate]) -> list[str]:
    """Return the names of their models in an ``EncoderSet``."""
    names = [Path(way.reader.source.name).name for way in ways]
    return [f"{n} {i + 1}" if names.count(n) > 1 else n for i, n in enumerate(names)]


def as_set(ways: Sequence[Candidate]) -> EncoderSet:
    """Return new encoders of these ways."""
    return EncoderSet({n: way.encoder() for n, way in zip(member_names(ways), ways, strict=True)})


def _is_tuned(source: ModelSource) -> bool:
    return (source.folder() / RECIPE_FILE).exists()
