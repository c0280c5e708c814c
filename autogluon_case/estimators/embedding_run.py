"""One pass over a table: tokenise, send each row to its prefix, embed."""

import time
from collections import ChainMap
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from autogluon_case.engine.embedder import Embedder
from autogluon_case.engine.readout import Query
from autogluon_case.estimators.budget import TimeBudgetError
from autogluon_case.estimators.context import Context, row_key
from autogluon_case.estimators.projection import Embedded
from autogluon_case.estimators.reader import Reader, chunks


class EmbeddingRun:
    def __init__(
        self,
        reader: Reader,
        context: Context,
        embedder: Embedder,
        n_rows: int,
        verbose: bool,
        deadline: float | None = None,
    ) -> None:
        self.reader, self.context, self.embedder = reader, context, embedder
        self.deadline = deadline
        self._kept: dict[int, np.ndarray] = {}
        self._bar = tqdm(total=n_rows, desc="CASE", unit=" rows", delay=2, disable=not verbose)

    def close(self) -> None:
        self._bar.close()
        self.embedder.close()

    def stream(self, frame: pd.DataFrame) -> Iterator[Embedded]:
        return (self.embed(chunk) for chunk in chunks(frame))

    def embed(self, frame: pd.DataFrame) -> Embedded:
        keys, pairs = self._route(frame)
        new = {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in self._kept}
        self._bar.update(sum(key not in self._kept for key in keys) - len(new))
        known = ChainMap(dict(zip(new, self._compute(list(new.values())), strict=True)), self._kept)
        return Embedded(np.stack([known[key] for key in keys]), np.array([n for n, _ in pairs]))

    def embed_sample(
        self, sample: pd.DataFrame, anchors: pd.DataFrame
    ) -> tuple[Embedded, np.ndarray]:
        """The sample's vectors, kept for this run, and each prefix's shift from the main one."""
        keys, pairs = self._route(sample)
        count, queries = len(self.context.prefixes), self.reader.queries(anchors)
        extra = [(prefix, query) for prefix in range(count) for query in queries]
        self._bar.total += len(extra)
        vectors = self._compute(pairs + extra)  # In one go, so that each prefix is primed once.
        self._kept.update(zip(keys, vectors[: len(keys)], strict=True))
        means = vectors[len(keys) :].reshape(count, len(queries), vectors.shape[1]).sum(axis=1)
        means /= max(1, len(queries))
        return Embedded(vectors[: len(keys)], np.array([n for n, _ in pairs])), means - means[0]

    def _route(self, frame: pd.DataFrame) -> tuple[list[int], list[tuple[int, Query]]]:
        """Each row's key, and its (prefix number, query)."""
        queries = self.reader.queries(frame)
        keys = [row_key(query.ids, self.reader.seed) for query in queries]
        return keys, [(self.context.guard.get(k, 0), q) for k, q in zip(keys, queries, strict=True)]

    def _compute(self, pairs: list[tuple[int, Query]]) -> np.ndarray:
        if not pairs:
            return np.empty((0, 0))
        # The main prefix goes last, so that it stays primed.
        order = sorted(range(len(pairs)), key=lambda row: -pairs[row][0])
        jobs = [
            (self.context.prefixes[prefix].tolist(), [pairs[row][1] for row in rows])
            for prefix, rows in groupby(order, key=lambda row: pairs[row][0])
        ]
        return self.embedder.embed(jobs, self._advance)[np.argsort(order)]

    def _advance(self, rows: int) -> None:
        self._bar.update(rows)
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeBudgetError("embedding ran slower than its first rows promised")
