"""What candidates cost on one table: in seconds under a time limit, and else in counted work."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from autogluon_case.encoders.base import Cost, ModelEncoder
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine import memory
from autogluon_case.planning.budget import (
    GPU_TIMES,
    MOST_WORK,
    SHARES,
    TIMED_ROWS,
    WORTH_OF_LIMIT,
    WORTH_OF_WORK,
    Budget,
)
from autogluon_case.planning.candidates import Candidate, as_set
from autogluon_case.table.spec import Table


class Costs:
    def __init__(
        self, table: Table, runtime: Runtime, budget: Budget, most_rows: int | None = None
    ) -> None:
        """The work is to embed ``table``, or ``most_rows`` of it."""
        self._runtime, self._budget = runtime, budget
        hashes = table.hashes()
        firsts = np.unique(hashes, return_index=True)[1]  # In an order that is not the table's.
        self.distinct, self.sample = len(firsts), table.take(firsts[:TIMED_ROWS])
        self.n_rows = min(len(table), most_rows or len(table))
        batch = np.random.default_rng(0).permutation(hashes)[: budget.batch_rows]
        self._distinct_in_batch = len(np.unique(batch)) / len(batch)
        # This process's speed says nothing of a cluster's.
        self.is_timed = budget.is_limited and not runtime.ray_workers
        self.most_work = MOST_WORK * (GPU_TIMES if runtime.gpu_bytes() else 1)
        self.allowance = max(budget.left, 1e-3) if self.is_timed else self.most_work
        self.worth = WORTH_OF_LIMIT if self.is_timed else WORTH_OF_WORK
        self.read: dict[Candidate, int] = {}  # The rows whose vectors a trial has left.
        self._works: dict[tuple[Candidate, int], float] = {}
        self.time_again()

    def time_again(self) -> None:
        stopwatch = self._budget.stopwatch()

        def cost(each: Candidate) -> Cost:
            return each.encoder().cost(self.sample, self.distinct, self._runtime, stopwatch)

        self.cost, self._stopwatch = cache(cost), stopwatch

    def work(self, candidate: Candidate, n_rows: int | None = None) -> float:
        """For the whole table, or so many distinct rows."""
        if (key := (candidate, n_rows or self.distinct)) not in self._works:
            self._works[key] = candidate.encoder().count_work(self.sample, key[1])
        return self._works[key]

    def of(self, candidates: Sequence[Candidate]) -> float:
        """For the whole table, in the unit of ``allowance``."""
        if not self.is_timed:
            return sum(map(self.work, candidates))
        return sum(c.setup + c.per_row * self.distinct for c in map(self.cost, candidates))

    def seconds(self, candidates: Sequence[Candidate], n_rows: int | None = None) -> float:
        """Of what is still to be read, of all rows or of so many."""
        memory.models.make_room(len(candidates))
        total, n_rows = 0.0, n_rows or min(self.distinct, self.n_rows)
        for each in candidates:
            cost, read = self.cost(each), self.read.get(each, 0)
            total += cost.setup * (not read) + cost.per_row * cost.new_share * max(0, n_rows - read)
        return total

    def padded(self, candidates: Sequence[Candidate], n_rows: int | None = None) -> float:
        return self.seconds(candidates, n_rows) / SHARES["estimate"]

    def keeps_infer_limit(self, candidates: Sequence[Candidate]) -> bool:
        most = self._budget.row_seconds
        return most == np.inf or self.row_seconds(as_set(list(candidates))) <= most

    def row_seconds(self, encoder: ModelEncoder) -> float:
        """For a new row at prediction."""
        batch, size = self.sample, self._budget.batch_rows
        if size < len(batch):  # Rows of typical lengths.
            order = np.argsort([len(ids) for ids in encoder.tokenize(batch)])
            batch = batch.take(order[len(batch) // (2 * size) :: len(batch) // size][:size])
        # A small batch is dearer by the row, so it has timings of its own.
        cost = encoder.cost(
            batch,
            self.distinct,
            replace(self._runtime, cache_dir=None),
            lambda key, work, warm_up=None: self._stopwatch((key, len(batch)), work, warm_up),
        )
        return cost.per_row * self._distinct_in_batch
