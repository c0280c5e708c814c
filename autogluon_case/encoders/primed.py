"""This encoder takes a causal model's hidden states after a prefix of labelled rows."""

from itertools import groupby
from typing import Protocol

import numpy as np

from autogluon_case.encoders.base import Cost, ModelEncoder
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.context import Context, row_key
from autogluon_case.encoders.prompt import Prompt
from autogluon_case.encoders.run import Run, Runtime
from autogluon_case.engine.causal import CausalBackend
from autogluon_case.engine.files.bundle import Need
from autogluon_case.engine.files.checkpoint import sizes_of
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.readout import Query
from autogluon_case.engine.running.cost import Timer, measure
from autogluon_case.engine.running.embedder import Embedder
from autogluon_case.storage.state import record
from autogluon_case.table.spec import Table

_TRIAL_PREFIX = 512
_INT8_WIDTHS, _FLOAT_WIDTHS = 1.5, 4  # A prefix of so many times the width doubles the work.

Routed = list[tuple[int, Query]]  # Each row's prefix number and tokens.


class Contexts(Protocol):
    """It chooses contexts from the training table."""

    def chosen(self, prompt: Prompt) -> tuple[Context, np.ndarray]:
        """Return the context, and the rows that it guards."""

    def rough(self, prompt: Prompt) -> Context:
        """Return one of about its size, which is quick to find in any table."""


@record("primed encoder")
class PrimedEncoder(ModelEncoder):
    context: Context
    shifts: np.ndarray  # What each spare prefix adds to a vector, which would mark context rows.
    _contexts: Contexts | None = None  # Until the fit: it holds the table.

    def __init__(self, prompt: Prompt, contexts: Contexts) -> None:
        self.prompt, self.columns, self._contexts = prompt, prompt.columns, contexts

    @property
    def source(self) -> ModelSource:
        return self.prompt.source

    @property
    def standardize(self) -> bool:
        return self.prompt.recipe.standardize

    @property
    def prefix_ids(self) -> list[int]:
        return self.context.prefixes[0].tolist()

    def backend(self, runtime: Runtime) -> CausalBackend:
        dtype = "int8" if self.prompt.int8 and runtime.dtype == "auto" else runtime.dtype
        readout, rounds_tokens = self.prompt.readout(), self.prompt.is_direct
        return runtime.place(CausalBackend(self.source, readout, rounds_tokens, dtype=dtype))

    def need(self, runtime: Runtime) -> Need:
        return Need(self.backend(runtime), [ids.tolist() for ids in self.context.prefixes])

    def context_text(self) -> str:
        return str(self.prompt.tokenizer().decode(self.prefix_ids))

    def describe(self) -> str:
        cells = f"{self.prompt.recipe.cell_tokens} tokens of a cell"
        return f"{self.source.name} at a depth of {self.depth} ({cells})"

    def rows_to_fit(self) -> np.ndarray:
        """Return the guarded rows, so that no later chunk has a spare prefix primed again."""
        assert self._contexts is not None
        return self._contexts.chosen(self.prompt)[1]

    def fit(self, table: Table, rows: np.ndarray, run: Run) -> Blocks:
        assert self._contexts is not None
        self.context, self._contexts = self._contexts.chosen(self.prompt)[0], None
        routed, count = self._route(table.take(rows)), len(self.context.prefixes)
        anchors = self.prompt.queries(table.take(self.context.anchors))
        run.expect(count * len(anchors))
        # In one go, so that each prefix is primed once.
        vectors = self._compute(routed + [(n, row) for n in range(count) for row in anchors], run)
        own, extra = vectors[: len(routed)], vectors[len(routed) :]
        means = extra.reshape(count, len(anchors), own.shape[1]).sum(axis=1) / max(1, len(anchors))
        self.shifts = means - means[0]
        return self._blocks(own - self.shifts[[number for number, _ in routed]])

    def encode(self, table: Table, run: Run) -> Blocks:
        routed = self._route(table)
        return self._blocks(self._compute(routed, run) - self.shifts[[n for n, _ in routed]])

    def raw(self, table: Table, run: Run) -> Blocks:
        return self._blocks(self._compute(self._route(table), run))

    def tokenize(self, table: Table) -> list[list[int]]:
        return self.prompt.row_format().queries(table)

    def prompts(self, table: Table) -> list[str]:
        decode, prefixes = self.prompt.tokenizer().decode, self.context.prefixes
        return [decode([*prefixes[n].tolist(), *row.ids]) for n, row in self._route(table)]

    def cut_share(self, sample: Table) -> float:
        return float(np.mean(self.prompt.row_format().are_cut(sample)))

    def cost(self, sample: Table, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        prompt, backend = self.prompt, self.backend(runtime)
        queries = prompt.queries(sample)
        row = float(np.mean([len(query.ids) for query in queries]))
        key = ("rows", self.source, prompt.recipe.cell_tokens)
        tokenising = timer(key, lambda: len(prompt.queries(sample)))
        if self._contexts is None:
            speed = measure(backend, self.prefix_ids, queries, timer, in_full=True)
            return Cost(0.0, tokenising + row * speed.per_token)
        context = self._contexts.rough(prompt)
        prefix = context.prefixes[0].tolist()
        speed = measure(backend, prefix[:_TRIAL_PREFIX], queries, timer)
        per_token = speed.per_token / self._attending(min(len(prefix), _TRIAL_PREFIX))
        setup_tokens, row_tokens = self._tokens(context, row)
        new = 1.0
        if runtime.cache_dir is not None:
            context = self._contexts.chosen(prompt)[0]
            main = [q for q in queries if row_key(q.ids, prompt.seed) not in context.guard]
            new = Embedder(runtime.cache_dir).share_new(backend, context.prefixes[0].tolist(), main)
        # Every row is tokenised twice: once to choose the context.
        setup = speed.loading * bool(new) + 2 * n_rows * tokenising + new * setup_tokens * per_token
        return Cost(setup, row_tokens * per_token, new)

    def count_work(self, sample: Table, n_rows: int) -> float:
        context = self._contexts.rough(self.prompt) if self._contexts else self.context
        setup, row = self._tokens(context, float(np.mean([*map(len, self.tokenize(sample))])))
        return (setup + n_rows * row) * self.count_weights()

    def _tokens(self, context: Context, row: float) -> tuple[float, float]:
        """Return the work of the prefixes with their anchors, and of a row, in tokens with no
        prefix.
        """
        row *= self._attending(len(context.prefixes[0]))
        priming = sum(len(ids) * self._attending(len(ids) / 2) for ids in context.prefixes)
        return priming + len(context.prefixes) * len(context.anchors) * row, row

    def _attending(self, length: float) -> float:
        """Return how much dearer a token is after a prefix of that ``length``."""
        width = sizes_of(self.source).width
        return 1 + length / (width * (_INT8_WIDTHS if self.prompt.int8 else _FLOAT_WIDTHS))

    def _route(self, table: Table) -> Routed:
        """Guard against leaks: send a row that is in the context to a prefix that lacks it."""
        guard, seed = self.context.guard, self.prompt.seed
        return [(guard.get(row_key(q.ids, seed), 0), q) for q in self.prompt.queries(table)]

    def _compute(self, routed: Routed, run: Run) -> np.ndarray:
        # The main prefix goes last, so that it stays primed.
        order = sorted(range(len(routed)), key=lambda row: -routed[row][0])
        jobs = [
            (self.context.prefixes[prefix].tolist(), [routed[row][1] for row in rows])
            for prefix, rows in groupby(order, key=lambda row: routed[row][0])
        ]
        return run.embed(self.backend(run.runtime), jobs, len(routed))[np.argsort(order)]

    def _blocks(self, vectors: np.ndarray) -> Blocks:
        names = self.prompt.readout().block_names(len(self.prompt.pooled_columns))
        return Blocks(zip(names, np.split(vectors, len(names), axis=1), strict=True))
