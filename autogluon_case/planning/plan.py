"""Picks the dearest candidate that keeps the budget, and steps down if the work falls behind."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from autogluon_case.encoders.base import Cost
from autogluon_case.encoders.run import Run, Runtime, Watch
from autogluon_case.encoders.sets import EncoderSet
from autogluon_case.engine.hub import ModelUnavailableError
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.planning.budget import (
    FIRST_LAYERS,
    LARGER_MODEL_HEADROOM,
    SECONDS_TO_DOWNLOAD,
    SHARES,
    TIMED_ROWS,
    Budget,
    Stopwatch,
)
from autogluon_case.planning.candidates import Reader, Rows, candidates
from autogluon_case.planning.sources import Model, fetch
from autogluon_case.table.spec import Table

_ROWS_WORTH_TIMING, _LONG_JOB_SECONDS = 1000, 30  # For a line on how long it will take.

Result = TypeVar("Result")

logger = logging.getLogger("autogluon.case")


class _FallenBehind(Exception):
    pass


class Notes(list[str]):
    """Lines that are logged now, and kept for a summary."""

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose

    def __call__(self, line: str, level: int = logging.WARNING) -> None:
        self.append(line)
        if self._verbose or level > logging.INFO:
            logger.log(level, f"CASE: {line}")


class Plan:
    def __init__(
        self,
        readers: Sequence[Reader],
        table: Table,
        runtime: Runtime,
        budget: Budget,
        notes: Notes,
        most_rows: int | None = None,
    ) -> None:
        """The work is to embed ``table``, or ``most_rows`` of it."""
        self._readers, self._runtime, self._budget, self.notes = readers, runtime, budget, notes
        table = table.only(list(dict.fromkeys(c for reader in readers for c in reader.columns)))
        hashes = table.hashes()
        first = ~hashes.duplicated()
        self.rows = Rows(int(first.sum()), table.take(first).sample(TIMED_ROWS))
        self._n_rows = min(len(table), most_rows or len(table))
        batch = np.random.default_rng(0).permutation(hashes)[: budget.batch_rows]
        self._distinct_in_batch = len(np.unique(batch)) / len(batch)
        self._candidates = candidates(readers, self.rows)
        self._stopwatch = budget.stopwatch()

    def seconds(self, candidate: EncoderSet | None = None) -> float:
        """For all the rows; by default with the first candidate."""
        cost = self._cost(candidate or self._candidates[0])
        return cost.setup + cost.per_row * cost.new_share * min(self.rows.distinct, self._n_rows)

    def row_seconds(self, candidate: EncoderSet) -> float:
        """For a new row at prediction, measured afresh."""
        return self._row_seconds(candidate, self._budget.stopwatch())

    def prefer(self, model: Model) -> None:
        """In the first reader's place, if time is ample for its download and for its work."""
        budget, (first, *others) = self._budget, self._readers
        if not SECONDS_TO_DOWNLOAD < budget.left < np.inf or budget.row_seconds < np.inf:
            return
        if (spare := -LARGER_MODEL_HEADROOM * self.seconds() + budget.left) > SECONDS_TO_DOWNLOAD:
            try:
                larger = Reader.of(fetch(model, None, budget.within(spare)), first.request)
            except (ModelUnavailableError, TimeBudgetError):
                self.notes(f"{model} could not be fetched.")
            else:
                self._candidates.insert(0, candidates([larger, *others], self.rows)[0])

    def carry_out(self, work: Callable[[EncoderSet, Run], Result]) -> Result:
        reason = ""
        for candidate in self._candidates:
            if objection := self._objection(candidate):
                reason = reason or objection
                continue
            self._announce(candidate)
            try:
                with self._runtime.run(self._n_rows, self._watch(candidate)) as run:
                    result = work(candidate, run)
            except _FallenBehind:
                reason = "the time limit after the work took longer than its trial had shown"
                self._stopwatch = self._budget.stopwatch()
                continue
            if reason:
                wanted = self._candidates[0].describe()
                self.notes(f"To keep {reason}, {candidate.describe()} runs in place of {wanted}.")
            return result
        raise TimeBudgetError(f"even the token embeddings would not keep {reason}")

    def _objection(self, candidate: EncoderSet) -> str:
        budget = self._budget
        if self._runtime.ray_workers and candidate is self._candidates[0]:
            return ""  # This process's speed says nothing of a cluster's.
        if budget.is_limited:
            end = budget.end if (depth := _deepest(candidate)) else budget.last_moment
            if depth and budget.clock() < budget.last_moment:
                latest = self._point_of_no_return()
                end = latest if depth <= FIRST_LAYERS else min(end, latest)
            # The clock is read again after the estimate, which may have loaded the model.
            if budget.clock() >= end or self._padded(candidate) > end - budget.clock():
                return "the time limit"
        is_timed = budget.row_seconds < np.inf
        if is_timed and self._row_seconds(candidate, self._stopwatch) > budget.row_seconds:
            return "infer_limit"
        return ""

    def _cost(self, candidate: EncoderSet) -> Cost:
        return candidate.cost(self.rows.sample, self.rows.distinct, self._runtime, self._stopwatch)

    def _padded(self, candidate: EncoderSet) -> float:
        return self.seconds(candidate) / SHARES["estimate"]

    def _row_seconds(self, candidate: EncoderSet, stopwatch: Stopwatch) -> float:
        batch, size = self.rows.sample, self._budget.batch_rows
        if size < len(batch):  # Rows of typical lengths.
            order = np.argsort([len(ids) for ids in candidate.tokenize(batch)])
            batch = batch.take(order[len(batch) // (2 * size) :: len(batch) // size][:size])
        # A small batch is dearer by the row, so it has timings of its own.
        cost = candidate.cost(
            batch,
            self.rows.distinct,
            replace(self._runtime, cache_dir=None),
            lambda key, work, warm_up=None: stopwatch((key, len(batch)), work, warm_up),
        )
        return cost.per_row * self._distinct_in_batch

    def _announce(self, candidate: EncoderSet) -> None:
        timeable = self._runtime.verbose and not self._runtime.ray_workers
        is_large = timeable and self.rows.distinct >= _ROWS_WORTH_TIMING
        if is_large and (seconds := self.seconds(candidate)) > _LONG_JOB_SECONDS:
            logger.info(f"CASE: {self._n_rows:,} rows will take about {seconds / 60:.1f} min.")

    def _point_of_no_return(self) -> float:
        """The last moment at which depth 0 can start."""
        fallback = next(each for each in self._candidates if not _deepest(each))
        return self._budget.last_moment - self._padded(fallback)

    def _watch(self, candidate: EncoderSet) -> Watch | None:
        """Gives up as soon as the end is out of reach, while depth 0 still is not."""
        if not (self._budget.is_limited and _deepest(candidate)):
            return None
        stop, clock = self._point_of_no_return(), self._budget.clock
        setup = 0.0 if self._runtime.ray_workers else self._cost(candidate).setup
        start = last = clock()
        last_done = 0.0

        def watch(done: float) -> None:
            nonlocal last, last_done
            now = clock()
            if done >= 1 or done <= last_done:
                return
            # The first step holds the setup, which does not come again.
            latest = now - last - (0.0 if last_done else setup)
            step = latest * min(1.0, (1 - done) / (done - last_done))
            last, last_done = now, done
            rest = (now - start - setup) * (1 - done) / done
            is_telling = now - start > SHARES["telling pace"] * (stop - start)
            if now + max(0, step, rest if is_telling else 0) > stop:
                raise _FallenBehind

        return watch


def _deepest(candidate: EncoderSet) -> int:
    return max(part.depth for part in candidate.parts)
