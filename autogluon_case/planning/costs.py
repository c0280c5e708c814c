"""A way of reading is priced in seconds under a time limit, and else in work."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from autogluon_case.encoders.base import Cost, ModelEncoder
from autogluon_case.encoders.run import Runtime, Watch
from autogluon_case.engine.running import memory
from autogluon_case.planning.budget import GPU_TIMES, MOST_WORK, SHARES, TIMED_ROWS, Budget
from autogluon_case.planning.candidates import Candidate, as_set
from autogluon_case.table.spec import Table


class FallenBehind(Exception):
    """The work would not end in time."""


class Costs:
    """``allowance``, ``spent`` and ``of`` are in one unit: seconds if it ``is_timed``."""

    def __init__(
        self, table: Table, runtime: Runtime, budget: Budget, most_rows: int | None = None
    ) -> None:
        """The work is to embed ``table``, or ``most_rows`` of it."""
        self._runtime, self._budget = runtime, budget
        hashes = table.hashes()
        firsts = np.unique(hashes, return_index=True)[1]  # In an order that is not the table's.
        self.distinct, self.sample = len(firsts), table.take(firsts[:TIMED_ROWS])
        self.n_rows = min(len(table), most_rows or len(table))
        self.n_distinct = min(self.distinct, self.n_rows)
        batch = np.random.default_rng(0).permutation(hashes)[: budget.batch_rows]
        self._distinct_in_batch = len(np.unique(batch)) / len(batch)
        # This process's speed says nothing of a cluster's.
        self.is_timed = budget.is_limited and not runtime.ray_workers
        most_work = MOST_WORK * (GPU_TIMES if runtime.gpu_bytes() else 1)
        self.allowance = self.seconds_left if self.is_timed else most_work
        self._read: list[Candidate] = []
        self.work = cache(lambda way: way.encoder().count_work(self.sample, self.distinct))
        self.time_again()

    def time_again(self) -> None:
        stopwatch = self._budget.stopwatch()

        def cost(way: Candidate) -> Cost:
            return way.encoder().cost(self.sample, self.distinct, self._runtime, stopwatch)

        self.cost, self._stopwatch = cache(cost), stopwatch

    def note_read(self, way: Candidate) -> None:
        self._read.append(way)
        memory.models.make_room(len(self._read))

    @property
    def seconds_left(self) -> float:
        return self._budget.last_moment - self._budget.clock()

    @property
    def spent(self) -> float:
        return (
            self.allowance - self.seconds_left if self.is_timed else sum(map(self.of, self._read))
        )

    def of(self, way: Candidate) -> float:
        """Return the cost of the whole table, with a margin on a timing."""
        return self.seconds(way) / SHARES["estimate"] if self.is_timed else self.work(way)

    def seconds(self, way: Candidate) -> float:
        cost = self.cost(way)
        return cost.setup + cost.per_row * cost.new_share * self.n_distinct

    def rest(self, way: Candidate, n_read: int) -> float:
        """Return the seconds, with their margin, of the rows after so many."""
        if n_read >= self.n_distinct:
            return 0.0
        cost = self.cost(way)
        return cost.per_row * cost.new_share * (self.n_distinct - n_read) / SHARES["estimate"]

    def watch(
        self, ways: Sequence[Candidate], seconds: float, share: float = 1.0, is_set_up: bool = False
    ) -> Watch | None:
        """Return a check that gives up as soon as the work would not end in so many ``seconds``.

        The pass that it watches is a ``share`` of that work. Depth 0 is never given up.
        """
        if not any(way.depth for way in ways):
            return None
        clock, setup = self._budget.clock, 0.0 if is_set_up else self.cost(ways[0]).setup
        start = clock()
        last = since = (setup, 0.0)  # The seconds spent and the share done: at a step, at a check.

        def watch(done: float) -> None:
            nonlocal last, since
            if done >= 1 or done <= last[1]:
                return
            spent = clock() - start
            needed = (spent - last[0]) * min(1.0, (1 - done) / (done - last[1])) * bool(last[1])
            if spent - since[0] > SHARES["telling pace"] * seconds:
                pace = (spent - since[0]) / (done - since[1]) * self.n_distinct / self.n_rows
                needed, since = max(needed, pace * (1 / share - done)), (spent, done)
            last = spent, done
            if spent + needed > seconds:
                raise FallenBehind

        return watch

    def keeps_infer_limit(self, candidates: Sequence[Candidate]) -> bool:
        most = self._budget.row_seconds
        return most == np.inf or self.row_seconds(as_set(list(candidates))) <= most

    def row_seconds(self, encoder: ModelEncoder) -> float:
        """Return the seconds of a new row at prediction."""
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
