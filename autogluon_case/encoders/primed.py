"""A causal model's hidden states, after a prefix of labelled rows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, groupby, islice

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import Blocks, Cost, ModelEncoder, Run, Runtime, Timer
from autogluon_case.encoders.context import ANCHOR_ROWS, Context, group_count, row_key
from autogluon_case.encoders.reader import Reader
from autogluon_case.engine.backbone import EngineSpec, layers_to_load
from autogluon_case.engine.embedder import Embedder
from autogluon_case.engine.loading import load_tokenizer, text_config
from autogluon_case.engine.readout import Query

_TRIAL_TOKENS = 2000
_TRIAL_LAYERS = 3
_TRIAL_PREFIX = 512
_SECONDS_TO_ROUND = 4e-8  # One weight, to int8.

Routed = list[tuple[int, Query]]  # Each row's prefix number and tokens.


class PrimedEncoder(ModelEncoder):
    """``choose_context`` gives the training table's context, and the rows that it guards."""

    context: Context
    shifts: np.ndarray  # What each spare prefix adds to a vector, which would mark context rows.

    def __init__(
        self, reader: Reader, choose_context: Callable[[Reader], tuple[Context, np.ndarray]] | None
    ) -> None:
        self.reader, self._choose_context = reader, choose_context
        self.source, self.columns = reader.source, reader.columns
        self.standardize = reader.recipe.standardize

    @property
    def depth(self) -> int:  # type: ignore[override]
        return self.reader.readout().depth

    @property
    def prefix_ids(self) -> list[int]:
        return self.context.prefixes[0].tolist()

    @property
    def layers_loaded(self) -> int | None:
        return layers_to_load(self.source, self.depth)

    def describe(self) -> str:
        return f"a depth of {self.depth}, cells of up to {self.reader.recipe.cell_tokens} tokens"

    def fit(self, frame: pd.DataFrame, sample: pd.DataFrame, run: Run) -> Blocks:
        assert self._choose_context is not None
        self.context, guarded = self._choose_context(self.reader)
        self._choose_context = None  # It holds the table.
        # With the guarded rows in the sample, no later chunk has a spare prefix primed again.
        keys, routed = self._route(frame.loc[sample.index.union(frame.index[guarded])])
        anchors = self.reader.queries(frame.iloc[self.context.anchors])
        count = len(self.context.prefixes)
        run.expect(count * len(anchors))
        # In one go, so that each prefix is primed once.
        vectors = self._compute(routed + [(n, row) for n in range(count) for row in anchors], run)
        own, extra = vectors[: len(keys)], vectors[len(keys) :]
        run.kept.update(zip(keys, own, strict=True))
        means = extra.reshape(count, len(anchors), own.shape[1]).sum(axis=1) / max(1, len(anchors))
        self.shifts = means - means[0]
        return self._blocks(own - self.shifts[[number for number, _ in routed]])

    def encode(self, frame: pd.DataFrame, run: Run) -> Blocks:
        vectors, routed = self._vectors(frame, run)
        return self._blocks(vectors - self.shifts[[number for number, _ in routed]])

    def raw(self, frame: pd.DataFrame, run: Run) -> Blocks:
        return self._blocks(self._vectors(frame, run)[0])

    def tokenize(self, frame: pd.DataFrame) -> list[list[int]]:
        return self.reader.row_format().queries(frame)

    def prompts(self, frame: pd.DataFrame) -> list[str]:
        decode = load_tokenizer(self.source).decode
        prefixes = self.context.prefixes
        return [decode([*prefixes[n].tolist(), *row.ids]) for n, row in self._route(frame)[1]]

    def cut_share(self, sample: pd.DataFrame) -> float:
        return float(np.mean(self.reader.row_format().are_cut(sample)))

    def cost(self, sample: pd.DataFrame, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        reader, fitted = self.reader, self._choose_context is None
        queries = reader.queries(sample)
        row = float(np.mean([len(query.ids) for query in queries]))
        tokenising = timer(
            ("tokenising", reader.recipe.cell_tokens),
            lambda: len(reader.queries(sample)),
            lambda: None,
        )
        trial = queries[: max(1, round(_TRIAL_TOKENS / row))]
        if fitted:
            rate = _layer_seconds(_spec(reader, runtime), self.prefix_ids, trial, timer)
            return Cost(0.0, tokenising + row * self.depth * rate)
        length = min(reader.recipe.context_tokens, reader.longest_prefix)
        length = min(length, int(row * min(reader.recipe.context_rows, n_rows / 2)))
        rows = cycle(token for query in queries for token in query.ids)
        stand_in = [*reader.row_format().header(), *islice(rows, min(length, _TRIAL_PREFIX))]
        # A few layers tell the speed of all, and load in a moment.
        shallow = _spec(replace(reader, depth=min(self.depth, _TRIAL_LAYERS)), runtime)
        per_token = self.depth * _layer_seconds(shallow, stand_in, trial, timer)
        # Attention to a longer prefix, against the layers' other work.
        width = 4 * text_config(self.source).hidden_size
        per_token *= max(1, (width + length) / (width + len(stand_in)))
        tokens = min(ANCHOR_ROWS, 4 * n_rows) * row + (1 + group_count(length)) * length
        new = self._new_share(queries, runtime)
        loading = _SECONDS_TO_ROUND * _spec(reader, runtime).weights_to_round() if new else 0.0
        # Every row is tokenised twice: once to choose the context.
        return Cost(
            loading + 2 * n_rows * tokenising + new * tokens * per_token, row * per_token, new
        )

    def _new_share(self, queries: list[Query], runtime: Runtime) -> float:
        if runtime.cache_dir is None or self._choose_context is None:
            return 1.0
        context, _ = self._choose_context(self.reader)
        main = [q for q in queries if row_key(q.ids, self.reader.seed) not in context.guard]
        embedder, spec = Embedder(runtime.cache_dir), _spec(self.reader, runtime)
        return 1 - embedder.count_stored(spec, context.prefixes[0].tolist(), main) / max(
            1, len(main)
        )

    def _vectors(self, frame: pd.DataFrame, run: Run) -> tuple[np.ndarray, Routed]:
        keys, routed = self._route(frame)
        new = {key: row for key, row in zip(keys, routed, strict=True) if key not in run.kept}
        run.advance(sum(key not in run.kept for key in keys) - len(new))
        rows = self._compute(list(new.values()), run) if new else np.empty(0)
        computed = dict(zip(new, rows, strict=True))
        return np.stack([computed[key] if key in new else run.kept[key] for key in keys]), routed

    def _route(self, frame: pd.DataFrame) -> tuple[list[int], Routed]:
        """The leak guard: a row that is in the context goes to a prefix that lacks it."""
        queries = self.reader.queries(frame)
        keys = [row_key(query.ids, self.reader.seed) for query in queries]
        return keys, [(self.context.guard.get(k, 0), q) for k, q in zip(keys, queries, strict=True)]

    def _compute(self, routed: Routed, run: Run) -> np.ndarray:
        # The main prefix goes last, so that it stays primed.
        order = sorted(range(len(routed)), key=lambda row: -routed[row][0])
        jobs = [
            (self.context.prefixes[prefix].tolist(), [routed[row][1] for row in rows])
            for prefix, rows in groupby(order, key=lambda row: routed[row][0])
        ]
        spec = _spec(self.reader, run.runtime)
        return run.embedder.embed(spec, jobs, run.advance)[np.argsort(order)]

    def _blocks(self, vectors: np.ndarray) -> Blocks:
        names = self.reader.readout().block_names(len(self.reader.pooled_columns))
        return dict(zip(names, np.split(vectors, len(names), axis=1), strict=True))


def _layer_seconds(spec: EngineSpec, prefix: list[int], trial: list[Query], timer: Timer) -> float:
    """For one token in one layer."""

    def embed() -> float:
        spec.embed(prefix, trial)
        return spec.readout.depth * sum(len(query.ids) for query in trial)

    return timer(("layers", spec.source), embed, lambda: spec.embed(prefix, trial[:1]))


def _spec(reader: Reader, runtime: Runtime) -> EngineSpec:
    dtype = "int8" if reader.int8 and runtime.dtype == "auto" else runtime.dtype
    return EngineSpec(reader.source, reader.readout(), runtime.device, dtype, runtime.num_cpus)
