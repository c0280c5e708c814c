"""Reads the table with the chosen candidates, or cheaper ones where the budget is not kept."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from autogluon_case.encoders.run import Run, Runtime, Watch
from autogluon_case.encoders.sets import EncoderSet
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.planning import budget
from autogluon_case.planning.allowance import Allowance
from autogluon_case.planning.budget import FIRST_LAYERS, SHARES, Budget
from autogluon_case.planning.candidates import Candidate, Kept, as_set
from autogluon_case.planning.costs import Costs
from autogluon_case.planning.evidence import Evidence, trial_rows
from autogluon_case.planning.sources import Roster
from autogluon_case.planning.trial import Trial
from autogluon_case.table.spec import Table

_ROWS_WORTH_TIMING, _LONG_JOB_SECONDS = 1000, 30  # For a line on how long it will take.

Result = TypeVar("Result")

logger = logging.getLogger("autogluon.case")


class _FallenBehind(Exception):
    pass


class Plan:
    def __init__(
        self,
        roster: Roster,
        table: Table,
        runtime: Runtime,
        budget: Budget,
        most_rows: int | None = None,
    ) -> None:
        """The work is to embed ``table``, or ``most_rows`` of it."""
        self._roster, self._runtime, self._budget = roster, runtime, budget
        self.notes = roster.notes
        columns = dict.fromkeys(name for reader in roster.usual for name in reader.columns)
        self.costs = Costs(table.only(list(columns)), runtime, budget, most_rows)
        self.readers: list[dict[str, Any]] = []  # Each that was tried or kept, with its figures.
        self._has_evidence, self._most_seconds = False, np.inf

    def choose(self) -> Kept:
        """By a trial, where there is a choice and enough labels to tell."""
        roster, request = self._roster, self._roster.request
        if any(reader.has_fixed_depth for reader in roster.usual):
            return self._usual()
        count = budget.count_trial_rows(self.costs.distinct, self._budget)
        rows = trial_rows(request.table, request.target, request.seed)[:count]
        if len(rows) < budget.FEWEST_TRIAL_ROWS or not self._is_worth_a_trial():
            return self._usual()
        allowance = Allowance(self.costs, len(rows), self._seconds_left)
        trial = Trial(evidence := Evidence(request, rows), allowance, roster)
        idle = self._budget.within(SHARES["idle text"] * self._budget.seconds)

        def is_idle(kept: Kept) -> bool:
            return self.costs.is_timed and request.for_heads and evidence.text_is_idle(kept)

        with suppress(_FallenBehind), self._runtime.run(0, self._stop_in_time()) as run:
            trial.run(run, lambda kept: idle.left < budget.SECONDS_TO_LOAD and is_idle(kept))
        self.readers, self._has_evidence = trial.record(), True
        if is_idle(trial.kept):
            self._most_seconds = SHARES["idle text"] * self._budget.seconds
        if not self.readers:
            self.notes("To keep the limits, no layer runs: the readers' token embeddings do.")
        if roster.named:
            return sorted(trial.kept, key=lambda each: roster.in_order(each.reader))
        return sorted(trial.kept, key=self.costs.work, reverse=True)

    def carry_out(self, work: Callable[[EncoderSet, Run], Result]) -> Result:
        reason, wanted = "", self.choose()
        for kept in self._ladder(wanted):
            if objection := self._objection(kept, kept is wanted):
                reason = reason or objection
                continue
            self._announce(kept)
            try:
                with self._runtime.run(self.costs.n_rows, self._watch(kept)) as run:
                    works = [*map(self.costs.work, kept)]
                    result = work(encoders := as_set(kept), replace(run, works=works))
            except _FallenBehind:
                reason = "the time limit after the work took longer than its trial had shown"
                self.costs.time_again()
                continue
            if reason:
                lost = as_set(wanted).describe()
                self.notes(f"To keep {reason}, {encoders.describe()} runs in place of {lost}.")
            self._mark(kept)
            return result
        raise TimeBudgetError(f"even the token embeddings would not keep {reason}")

    def _usual(self) -> Kept:
        """Each usual reader at the most layers that the bound on work allows."""
        kept = []
        for reader in self._roster.usual:
            options = [reader.at(depth) for depth in reader.depths]
            if not reader.has_fixed_depth:
                options = [
                    each for each in options if self.costs.work(each) <= self.costs.most_work
                ]
            kept.append([*options, reader.at(0)][0])
        return kept

    def _is_worth_a_trial(self) -> bool:
        """With only the user's own models, it can but save time, and there must be some to save."""
        roster, costs = self._roster, self.costs
        if self._seconds_left() <= 0:
            return False
        if len(roster.entries) > len(roster.named):
            return True
        usual = [reader.at(reader.depths[0]) for reader in roster.usual]
        return costs.of(usual) > SHARES["worth a trial"] * costs.allowance

    def _ladder(self, kept: Kept) -> Iterator[Kept]:
        """The dearest reader gives up depth, and leaves: early, if another does its job."""
        yield kept
        while kept:
            dearest = max(kept, key=self.costs.work)
            others = [each for each in kept if each is not dearest]
            for lesser in dearest.reader.fallbacks(dearest):
                if lesser.depth >= FIRST_LAYERS or not any(_covers(o, lesser) for o in others):
                    yield [lesser if each is dearest else each for each in kept]
            if kept := others:
                yield kept

    def _objection(self, kept: Kept, is_wanted: bool) -> str:
        limit, depth = self._budget, _deepest(kept)
        if self._runtime.ray_workers and is_wanted:
            return ""
        if limit.is_limited:
            end = limit.end if depth else limit.last_moment
            if depth and limit.clock() < limit.last_moment:
                latest = self._point_of_no_return()
                end = latest if depth <= FIRST_LAYERS or self._has_evidence else min(end, latest)
            # The clock is read again after the estimate, which may have loaded the model.
            if limit.clock() >= end or self.costs.padded(kept) > end - limit.clock():
                return "the time limit"
            if depth and self.costs.padded(kept) > self._most_seconds:
                return "time for other models, as the text seems to tell nothing"
        return "" if self.costs.keeps_infer_limit(kept) else "infer_limit"

    def _mark(self, kept: Kept) -> None:
        for each in kept:
            if not any(each.describe().items() <= row.items() for row in self.readers):
                self.readers.append(each.describe() | {"cost": self.costs.work(each) / 1e12})
        for row in self.readers:
            row["kept"] = any(each.describe().items() <= row.items() for each in kept)

    def _announce(self, kept: Kept) -> None:
        timeable = self._runtime.verbose and not self._runtime.ray_workers
        is_large = timeable and self.costs.distinct >= _ROWS_WORTH_TIMING
        if is_large and (seconds := self.costs.seconds(kept)) > _LONG_JOB_SECONDS:
            logger.info(f"CASE: {self.costs.n_rows:,} rows will take about {seconds / 60:.1f} min.")

    def _point_of_no_return(self) -> float:
        """The last moment at which depth 0 can start."""
        return self._budget.last_moment - self.costs.padded([self._roster.usual[0].at(0)])

    def _seconds_left(self) -> float:
        limit = self._budget
        return self._point_of_no_return() - limit.clock() if limit.is_limited else np.inf

    def _stop_in_time(self) -> Watch:
        stop = self._budget.clock() + self._seconds_left()

        def watch(done: float) -> None:
            if self._budget.clock() > stop:
                raise _FallenBehind

        return watch

    def _watch(self, kept: Kept) -> Watch | None:
        """Gives up as soon as the end is out of reach, while depth 0 still is not."""
        if not (self._budget.is_limited and _deepest(kept)):
            return None
        stop, clock = self._point_of_no_return(), self._budget.clock
        costs = [] if self._runtime.ray_workers else map(self.costs.cost, kept)
        setup, start = sum(cost.setup for cost in costs), (last := clock())
        last_done, distinct_share = 0.0, min(1, self.costs.distinct / self.costs.n_rows)

        def watch(done: float) -> None:
            nonlocal last, last_done
            now = clock()
            if done >= 1 or done <= last_done:
                return
            # The first step holds the setup, which does not come again.
            step = (now - last) * min(1.0, (1 - done) / (done - last_done)) * bool(last_done)
            last, last_done = now, done
            rest = (now - start - setup) * (1 - done) / done * distinct_share
            is_telling = now - start > SHARES["telling pace"] * (stop - start)
            if now + max(step, rest if is_telling else 0) > stop:
                raise _FallenBehind

        return watch


def _covers(one: Candidate, other: Candidate) -> bool:
    """Whether it reads the other's varied columns, and with layers if the other does."""
    has_columns = set(other.reader.pooled(other.columns)) <= set(one.columns)
    return has_columns and bool(one.depth or not other.depth)


def _deepest(kept: Kept) -> int:
    return max(each.depth for each in kept)
