"""The ways in which one model can read one table, from the dearest to the cheapest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import ModelEncoder
from autogluon_case.encoders.context import Context
from autogluon_case.encoders.paired import PairedEncoder
from autogluon_case.encoders.primed import PrimedEncoder
from autogluon_case.encoders.reader import MAX_POOLED_COLUMNS, Reader
from autogluon_case.encoders.recipes import MANY_ROWS, RECIPE_FILE, RECIPES, find_recipe
from autogluon_case.encoders.sentence import SentenceEncoder
from autogluon_case.encoders.tokens import TokenEncoder
from autogluon_case.engine.backbone import suits_int8
from autogluon_case.engine.loading import text_config
from autogluon_case.engine.sentence_model import SentenceModel, is_sentence_model
from autogluon_case.engine.source import ModelSource
from autogluon_case.text.cells import LONG_CELL_CHARS, MAX_CELL_CHARS
from autogluon_case.text.columns import TableProfile
from autogluon_case.text.targets import Target

# Shares of the full depth: for the default model, 25, 16, 9 (terse: 8), 6 and 3 layers. They are
# fixed, so that a repeated run finds its vectors in the cache.
_RUNGS = (1.0, 0.64, 0.36, 0.24, 0.12)
# A sentence model's layers are cheaper, and it is trained for the last one: 12, 8, 6, 4 and 2.
_SENTENCE_RUNGS = (1.0, 0.67, 0.5, 0.33, 0.17)
# From so many distinct rows on, more depth than this share adds little (docs/accuracy.md).
_ENOUGH_DEPTH = ((4000, 0.36), (2000, 0.64), (0, 1.0))
_MOST_WORK = 16e6 / 25  # Tokens times the share of the depth: minutes on a laptop.
_MOST_SENTENCE_WORK = 20e6  # Tokens times layers, which take as long.
_SHALLOWEST_PAIRED = 9
_FEWEST_CELL_TOKENS = 8
_FEWEST_CONTEXT_TOKENS = 128
_SHORT_CELL_CHARS = (1024, 128)


@dataclass(frozen=True)
class Rows:
    """The rows that will be embedded: how many distinct ones there are, and some of those."""

    distinct: int
    sample: pd.DataFrame


class Ladder:
    """``settings`` override the recipe's. ``depth`` is "auto" or a number of layers.

    A ``partner`` reads beside the deeper rungs, and in place of the others.
    """

    def __init__(
        self,
        source: ModelSource,
        profile: TableProfile,
        target: Target,
        recipe: str,
        settings: dict[str, Any],
        depth: int | str,
        seed: int,
        prefers_int8: bool,
        partner: "Ladder | None" = None,
    ) -> None:
        self._partner = partner
        self._source, self._frame, self._target, self._depth = source, profile.frame, target, depth
        self._contexts: dict[tuple[int, int], tuple[Context, np.ndarray]] = {}
        chosen = find_recipe(recipe, source).override(**settings)
        self._reader = Reader.for_table(profile, source, chosen, target.name, seed)
        self.columns = self._reader.columns
        self._pooled = profile.most_varied(MAX_POOLED_COLUMNS, among=self.columns)
        self._openings = profile.openings(self.columns)
        asks_for_states = recipe != "auto" or settings.get("readout") is not None
        tuned = (source.folder() / RECIPE_FILE).exists()
        sets_context = any(settings.get(n) is not None for n in ("context_rows", "context_tokens"))
        may_be_terse = chosen.row_format == "plain" and not (
            asks_for_states or tuned or sets_context
        )
        self._on_large_tables = RECIPES["terse"].override(**settings) if may_be_terse else chosen
        self._sentence_model = None
        if is_sentence_model(source) and not (asks_for_states or tuned):
            model = SentenceModel.at(source)
            self._sentence_model = replace(model, int8=prefers_int8 and model.suits_int8())
            self._layers = model.count_layers()
        else:
            self._reader.row_format()  # Refuses too wide a table before any weights load.
            self._layers = text_config(source).num_hidden_layers
            if prefers_int8 and chosen.row_format != "paper" and suits_int8(source):
                self._reader = replace(self._reader, int8=True)
        own_readout = settings.get("readout") is not None or chosen.row_format == "paper"
        self._keeps_depth = depth != "auto" or own_readout
        whole = isinstance(depth, Integral) and not isinstance(depth, bool)
        if depth != "auto" and not (whole and 0 <= int(depth) <= self._layers):
            raise ValueError(
                f"depth must be 'auto' or a number of layers from 0 to {self._layers}, "
                f"got {depth!r}."
            )

    def rungs(self, rows: Rows) -> list[ModelEncoder]:
        """The first is what runs without a limit. It depends on the table alone."""
        own = self._own_rungs(rows)
        if self._partner is None:
            return own
        alone = self._partner.rungs(rows)
        deeper = (rung for rung in own if rung.depth >= _SHALLOWEST_PAIRED)
        return [*(PairedEncoder(rung, alone[0]) for rung in deeper), *alone]

    def _own_rungs(self, rows: Rows) -> list[ModelEncoder]:
        reader = self._reader
        if self._sentence_model and not self._layers:
            return [self._at(0, reader)]
        if rows.distinct >= MANY_ROWS:
            reader = replace(reader, recipe=self._on_large_tables)
        if not self._keeps_depth:
            layered = [self._at(depth, reader) for depth in self._depths(rows, reader)]
        elif depth := self._full(reader) if self._depth == "auto" else int(self._depth):
            layered = [self._at(depth, reader), *self._with_less_text(depth, reader)]
        else:
            layered = []
        return [
            *layered,
            *(
                TokenEncoder(self._source, self.columns, self._pooled, self._openings, chars)
                for chars in (LONG_CELL_CHARS, *_SHORT_CELL_CHARS)
            ),
        ]

    def _full(self, reader: Reader) -> int:
        return self._layers if self._sentence_model else reader.readout().depth

    def _depths(self, rows: Rows, reader: Reader) -> list[int]:
        full = self._full(reader)
        sample = self._at(full, reader).tokenize(rows.sample)
        tokens = rows.distinct * np.mean([len(ids) for ids in sample])
        if self._sentence_model:
            shares = [s for s in _SENTENCE_RUNGS if s * full * tokens <= _MOST_SENTENCE_WORK]
        else:
            enough = next(share for count, share in _ENOUGH_DEPTH if rows.distinct >= count)
            shares = [s for s in _RUNGS if s <= enough and s * tokens <= _MOST_WORK]
        return list(dict.fromkeys(max(1, round(share * full)) for share in shares))

    def _at(self, depth: int, reader: Reader) -> ModelEncoder:
        if self._sentence_model is None:
            return PrimedEncoder(replace(reader, depth=depth), self._context)
        model = replace(self._sentence_model, layers=depth if depth < self._layers else None)
        table = (self.columns, self._pooled, self._openings)
        return SentenceEncoder(self._source, *table, MAX_CELL_CHARS, model, depth)

    def _with_less_text(self, depth: int, reader: Reader) -> Iterator[ModelEncoder]:
        recipe = reader.recipe
        while not self._sentence_model and (
            recipe.cell_tokens > _FEWEST_CELL_TOKENS
            or recipe.context_tokens > _FEWEST_CONTEXT_TOKENS
        ):
            recipe = recipe.override(
                cell_tokens=_halve(recipe.cell_tokens, _FEWEST_CELL_TOKENS),
                context_tokens=_halve(recipe.context_tokens, _FEWEST_CONTEXT_TOKENS),
            )
            yield PrimedEncoder(replace(reader, recipe=recipe, depth=depth), self._context)

    def _context(self, reader: Reader) -> tuple[Context, np.ndarray]:
        """Rungs that differ only in depth share one."""
        key = (reader.recipe.cell_tokens, reader.recipe.context_tokens)
        if key not in self._contexts:
            chooser = reader.chooser(self._frame, self._target)
            context = chooser.guarded(reader.row_format().header())
            self._contexts[key] = context, chooser.rows_with(list(context.guard))
        return self._contexts[key]


def _halve(value: int, floor: int) -> int:
    return min(value, max(floor, value // 2))
