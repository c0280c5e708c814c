"""The ways in which some models can read one table, from the dearest to the cheapest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from autogluon_case.encoders.run import Runtime
from autogluon_case.encoders.sets import EncoderSet
from autogluon_case.engine.causal import suits_int8
from autogluon_case.engine.loading import text_config
from autogluon_case.engine.sentence import SentenceBackend, count_layers
from autogluon_case.engine.source import ModelSource
from autogluon_case.engine.token_means import TokenMeans
from autogluon_case.planning import budget
from autogluon_case.table.cells import LONG_CELL_CHARS, MAX_CELL_CHARS
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target

RECIPE_SETTINGS = ("columns", "context_rows", "context_tokens", "cell_tokens", "readout")
# Shares of the full depth: for the default model, 25, 16, 9 (terse: 8), 6 and 3 layers. They are
# fixed, so that a repeated run finds its vectors in the cache.
_CAUSAL_DEPTHS = (1.0, 0.64, 0.36, 0.24, 0.12)
# A sentence model's layers are cheaper, and it is trained for the last one: 12, 8, 6, 4 and 2.
_SENTENCE_DEPTHS = (1.0, 0.67, 0.5, 0.33, 0.17)
_FEWEST_CELL_TOKENS = 8
_FEWEST_CONTEXT_TOKENS = 128
_DEPTH_0_CELL_CHARS = (LONG_CELL_CHARS, 1024, 128)


class Rows(NamedTuple):
    """The rows that will be embedded: how many distinct ones there are, and some of those."""

    distinct: int
    sample: Table


@dataclass(frozen=True)
class Request:
    """What the user asks for. ``settings`` override the recipe's; ``dtype`` is the best here."""

    table: Table
    target: Target
    recipe: str
    settings: dict[str, Any]
    depth: int | str
    seed: int
    dtype: str

    @property
    def asks_for_states(self) -> bool:
        return self.recipe != "auto" or self.settings["readout"] is not None


class Reader(ABC):
    """One model on one table. Refuses bad settings before any weights load."""

    layers: int

    def __init__(self, source: ModelSource, request: Request, columns: list[str]) -> None:
        self.source, self.request, self.columns = source, request, columns
        self.pooled = request.table.most_varied(MAX_POOLED_COLUMNS, among=columns)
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
        kind = _SentenceReader if source.is_sentence_model and not as_causal else _CausalReader
        return kind(source, request)

    def encoders(self, rows: Rows) -> list[ModelEncoder]:
        layered = [] if self.request.depth == 0 else list(self._with_layers(rows))
        means = TokenMeans(self.source)
        return layered + [self._cellwise(means, chars) for chars in _DEPTH_0_CELL_CHARS]

    @abstractmethod
    def _with_layers(self, rows: Rows) -> Iterator[ModelEncoder]: ...

    def _cellwise(self, model: SentenceBackend | TokenMeans, chars: int) -> ModelEncoder:
        return CellwiseEncoder(model, self.columns, self.pooled, chars)


class _SentenceReader(Reader):
    def __init__(self, source: ModelSource, request: Request) -> None:
        self.layers, dtype = count_layers(source), request.dtype
        if dtype == "auto" or (dtype == "int8" and not (self.layers and suits_int8(source))):
            dtype = "float32"
        recipe = RECIPES["plain"].override(**request.settings)  # This checks them.
        cell_tokens = request.settings["cell_tokens"]
        self._model = replace(SentenceBackend.at(source), dtype=dtype, cell_tokens=cell_tokens)
        super().__init__(source, request, request.table.spec.choose(recipe.columns))

    def encoders(self, rows: Rows) -> list[ModelEncoder]:
        return super().encoders(rows) if self.layers else [self._at(0)]

    def _with_layers(self, rows: Rows) -> Iterator[ModelEncoder]:
        if self.request.depth != "auto":
            return iter([self._at(int(self.request.depth))])
        work = self.layers * _count_tokens(self._at(self.layers), rows)
        shares = [s for s in _SENTENCE_DEPTHS if s * work <= budget.MOST_SENTENCE_WORK]
        return map(self._at, _depths(shares, self.layers))

    def _at(self, depth: int) -> ModelEncoder:
        layers = depth if depth < self.layers else None
        return self._cellwise(replace(self._model, layers=layers), MAX_CELL_CHARS)


class _CausalReader(Reader):
    def __init__(self, source: ModelSource, request: Request) -> None:
        recipe = find_recipe(request.recipe, source).override(**request.settings)
        prompt = Prompt.for_table(request.table, source, recipe, request.target.name, request.seed)
        prompt.row_format()  # Refuses too wide a table.
        int8 = request.dtype == "int8" and recipe.row_format != "paper" and suits_int8(source)
        self._prompt, self.layers = (
            replace(prompt, int8=int8),
            text_config(source).num_hidden_layers,
        )
        self._contexts: dict[tuple[int, int], tuple[Context, np.ndarray]] = {}
        super().__init__(source, request, prompt.columns)

    def _with_layers(self, rows: Rows) -> Iterator[ModelEncoder]:
        request, prompt, settings = self.request, self._prompt, self.request.settings
        sets_context = (settings["context_rows"], settings["context_tokens"]) != (None, None)
        is_chosen = request.asks_for_states or sets_context or _is_tuned(self.source)
        row_format = prompt.recipe.row_format
        if rows.distinct >= budget.MANY_ROWS and row_format == "plain" and not is_chosen:
            prompt = replace(prompt, recipe=RECIPES["terse"].override(**settings))
        full = prompt.readout().depth if request.depth == "auto" else int(request.depth)
        if request.depth != "auto" or settings["readout"] is not None or row_format == "paper":
            return self._with_less_text(replace(prompt, depth=full))
        tokens = _count_tokens(PrimedEncoder(prompt, self._context), rows)
        enough = next(share for count, share in budget.ENOUGH_DEPTH if rows.distinct >= count)
        shares = [s for s in _CAUSAL_DEPTHS if s <= min(enough, budget.MOST_CAUSAL_WORK / tokens)]
        return (
            PrimedEncoder(replace(prompt, depth=d), self._context) for d in _depths(shares, full)
        )

    def _with_less_text(self, prompt: Prompt) -> Iterator[ModelEncoder]:
        """Where the depth is the user's."""
        while True:
            yield PrimedEncoder(prompt, self._context)
            before = prompt.recipe.cell_tokens, prompt.recipe.context_tokens
            floors = _FEWEST_CELL_TOKENS, _FEWEST_CONTEXT_TOKENS
            cell, context = (min(n, max(f, n // 2)) for n, f in zip(before, floors, strict=True))
            if (cell, context) == before:
                return
            recipe = prompt.recipe.override(cell_tokens=cell, context_tokens=context)
            prompt = replace(prompt, recipe=recipe)

    def _context(self, prompt: Prompt) -> tuple[Context, np.ndarray]:
        """Candidates that differ only in depth share one."""
        key = (prompt.recipe.cell_tokens, prompt.recipe.context_tokens)
        if key not in self._contexts:
            chooser = prompt.chooser(self.request.table, self.request.target)
            context = chooser.guarded(prompt.row_format().header())
            self._contexts[key] = context, chooser.rows_with(list(context.guard))
        return self._contexts[key]


def candidates(readers: Sequence[Reader], rows: Rows) -> list[EncoderSet]:
    """The first runs without a limit, has every reader, and depends on the table alone.

    Then the dearest reader gives up depth down to its first layers, and leaves.
    """
    names = [Path(reader.source.name).name for reader in readers]
    names = [f"{n} {i + 1}" if names.count(n) > 1 else n for i, n in enumerate(names)]
    options = {name: reader.encoders(rows) for name, reader in zip(names, readers, strict=True)}
    found = []
    while options:
        members = {name: encoders[0] for name, encoders in options.items()}
        dearest = max(members, key=lambda name: members[name].backend(Runtime()).count_weights())
        first, *others = options.pop(dearest)
        lesser = [each for each in others if not options or each.depth >= budget.FIRST_LAYERS]
        found += [EncoderSet(members | {dearest: each}) for each in (first, *lesser)]
    return found


def _is_tuned(source: ModelSource) -> bool:
    return (source.folder() / RECIPE_FILE).exists()


def _count_tokens(encoder: ModelEncoder, rows: Rows) -> float:
    return rows.distinct * max(1.0, float(np.mean([*map(len, encoder.tokenize(rows.sample))])))


def _depths(shares: Sequence[float], full: int) -> list[int]:
    return list(dict.fromkeys(max(1, round(share * full)) for share in shares))
