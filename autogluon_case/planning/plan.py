"""On the ladder, each model reads in turn with the layers that fit, and useless ones leave.

docs/readers.md states the policy.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from autogluon_case.encoders.base import ModelEncoder
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.projection import SAMPLE_ROWS
from autogluon_case.encoders.run import Run, Runtime
from autogluon_case.encoders.sets import EncoderSet
from autogluon_case.engine.files.hub import ModelUnavailableError
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.planning.budget import SECONDS_TO_IMPORT, SECONDS_TO_LOAD, SHARES, Budget
from autogluon_case.planning.candidates import Candidate, Reader, member_names
from autogluon_case.planning.catalogue import BERT_MODELS, Entry, entry_of
from autogluon_case.planning.costs import Costs, FallenBehind
from autogluon_case.planning.evidence import CLEAR, Evidence, labelled_rows
from autogluon_case.planning.sources import CandidateModels
from autogluon_case.table.spec import Table

_ROWS_WORTH_TIMING, _LONG_JOB_SECONDS = 1000, 30  # For a line on how long it will take.

Result = TypeVar("Result")

logger = logging.getLogger("autogluon.case")


class Rung(NamedTuple):
    """A rung is a way of reading, its fitted encoder, and its blocks of the fit's rows."""

    way: Candidate
    encoder: ModelEncoder
    blocks: Blocks

    @property
    def name(self) -> str:
        return self.way.reader.source.name


class Plan:
    def __init__(
        self,
        models: CandidateModels,
        table: Table,
        runtime: Runtime,
        budget: Budget,
        most_rows: int | None = None,
    ) -> None:
        """The work is to embed ``table``, or ``most_rows`` of it."""
        self._models, self._runtime, self._request = models, runtime, models.request
        self.notes, readers = models.notes, models.named or [models.main]
        columns = list(dict.fromkeys(name for reader in readers for name in reader.columns))
        self.costs = Costs(table.only(columns), runtime, budget, most_rows)
        self.rows = self._request.table.only(columns).rows_by_content(SAMPLE_ROWS)
        self.readers: list[dict[str, Any]] = []  # Each that has read, with its figures.
        self._rungs: list[Rung] = []
        self._has_varied_text = bool(models.main.pooled(models.main.columns))

    def carry_out(self, work: Callable[[EncoderSet, Blocks, Run], Result]) -> Result:
        """``work`` gets the encoders that stay and their blocks of ``rows``, and reads the rest."""
        with self._runtime.run(0) as run:
            for ways, most in self._turns():
                try:
                    self._climb(ways, run, most)
                except (MemoryError, ModelUnavailableError) as error:
                    if (reader := ways[0].reader) in (self._models.main, *self._models.named):
                        raise
                    self._models.pass_over(reader.source.name, error)
            self._drop_the_useless()
            while True:
                reason = "" if self._rungs else self._climb(self._models.main.shallow_ways(), run)
                if not self._rungs:
                    raise TimeBudgetError(f"even the token embeddings would not keep {reason}")
                try:
                    return self._finish(work, run)
                except FallenBehind:
                    dearest = max(self._rungs, key=lambda rung: self.costs.work(rung.way))
                    self._rungs.remove(dearest)
                    ways = self._ways(dearest.way.reader)
                    self._climb(ways[ways.index(dearest.way) :], run, has_failed=True)

    def estimate_seconds(self) -> float:
        """Return the seconds of a fit in which no reader leaves, and no large one joins."""
        left, chosen = self.costs.allowance, list[Candidate]()
        for ways, _ in self._turns():
            fitting = (
                way for way in ways if way.reader.has_fixed_depth or self.costs.of(way) <= left
            )
            if way := next(fitting, None):
                left, chosen = left - self.costs.of(way), [*chosen, way]
        return sum(map(self.costs.seconds, chosen or self._models.main.shallow_ways()[:1]))

    def _turns(self) -> Iterator[tuple[list[Candidate], float]]:
        """Yield each reader's ways when its turn comes, with the most that it may cost."""
        models, costs = self._models, self.costs
        for ways in sorted(map(self._ways, models.named), key=lambda ways: costs.work(ways[0])):
            yield ways, np.inf
        for entry in models.entries:
            most = np.inf
            if self._rungs and (
                entry.is_large or (self._evidence and self._judged().text_is_idle())
            ):
                most = SHARES["in doubt"] * costs.allowance - costs.spent * (not entry.is_large)
            reader = models.open(entry) if self._is_worth_opening(entry, most) else None
            # A causal model would read a few values again and again, for each row.
            if reader and (self._has_varied_text or not (self._rungs and reader.may_be_terse)):
                yield self._ways(reader), most

    def _ways(self, reader: Reader) -> list[Candidate]:
        """The user's own models keep their recipe, and read at depth 0 if no layer fits."""
        if reader in self._models.named or not reader.layers:
            return [*reader.deep_ways(is_ours=False), *reader.shallow_ways()]
        return reader.deep_ways(is_ours=not reader.has_fixed_depth)

    def _is_worth_opening(self, entry: Entry, most: float) -> bool:
        """Loading a model takes time too, and a large one needs the one before it to have paid."""
        seconds = SECONDS_TO_LOAD + SECONDS_TO_IMPORT * (entry.name not in BERT_MODELS)
        left = min(most, self._left()) - seconds * self.costs.is_timed
        if not entry.is_large:
            if not (is_worth := left > 0 or self._request.depth != "auto"):
                self.notes(f"To keep the limits, no layer of {entry.name} runs.", logging.INFO)
            return is_worth
        if not (self._rungs and self._has_varied_text):
            return False
        last = self._rungs[-1]
        times = entry.megabytes / (entry_of(last.name).megabytes or np.inf)
        if left < times * self.costs.of(last.way) or not self._evidence:
            return False
        return self._judged().gain(last.name, [rung.name for rung in self._rungs]).less(CLEAR) > 0

    def _climb(
        self, ways: Sequence[Candidate], run: Run, most: float = np.inf, has_failed: bool = False
    ) -> str:
        """Read in the first of the ways that fits. It returns why the very first did not."""
        reason, read = "", ""
        for way in ways:
            try:
                if has_failed and way is ways[0]:
                    raise FallenBehind
                if not (objection := self._objection(way, most)):
                    read = self._read(way, run).encoder.describe()
                    break
                reason = reason or objection
            except FallenBehind:
                reason = "the time limit after the work took longer than its timing had shown"
                self.costs.time_again()
        if reason:
            is_users = ways[0].reader in self._models.named or ways[0].reader.has_fixed_depth
            wanted = ways[0].encoder().describe()
            outcome = f"{read} runs in place of {wanted}" if read else f"{wanted} does not run"
            line = f"To keep {reason}, {outcome}."
            self.notes(line, logging.WARNING if is_users and self.costs.is_timed else logging.INFO)
        return reason

    def _objection(self, way: Candidate, most: float) -> str:
        costs = self.costs
        if costs.is_timed:
            # The clock is read again after the estimate, which may have loaded the model.
            if self._left(way) <= 0 or costs.of(way) > self._left(way):
                return "the time limit"
        elif way.depth and not way.reader.has_fixed_depth and costs.of(way) > self._left():
            return "the bound on work"
        if costs.of(way) > most:
            return "time for other models, as this one seems to add little"
        ways = [*(rung.way for rung in self._rungs), way]
        return "" if costs.keeps_infer_limit(ways) else "infer_limit"

    def _left(self, way: Candidate | None = None) -> float:
        """Return what the readers so far leave. Layers also leave time to fall back on depth 0."""
        ways, costs = [rung.way for rung in self._rungs], self.costs
        if not costs.is_timed:
            return costs.allowance - costs.spent
        spare = 0.0 if way and not way.depth else costs.of(self._models.main.at(0))
        return costs.seconds_left - spare - sum(costs.rest(each, len(self.rows)) for each in ways)

    def _read(self, way: Candidate, run: Run) -> Rung:
        encoder, costs = way.encoder(), self.costs
        if self._runtime.verbose and not self._runtime.ray_workers:
            _announce(way, costs)
        # Rows with a prefix of their own are cheaper now than later, and stay in the cache.
        rows = np.append(self.rows, np.setdiff1d(encoder.rows_to_fit(), self.rows))
        share = min(1.0, len(self.rows) / costs.n_distinct)
        watch = costs.watch([way], self._left(way), share) if costs.is_timed else None
        blocks = encoder.fit(self._request.table, rows, run.anew(len(rows), watch))
        self._rungs.append(rung := Rung(way, encoder, blocks.take(slice(len(self.rows)))))
        costs.note_read(way)
        self.readers.append(way.describe() | {"cost": costs.work(way) / 1e12})
        return rung

    @cached_property
    def _labelled(self) -> np.ndarray:
        request = self._request
        table, target = request.table.take(self.rows), request.target.take(self.rows)
        return labelled_rows(table, target, request.seed)

    @cached_property
    def _evidence(self) -> Evidence | None:
        """There is none where too few rows have a label."""
        if not len(self._labelled):
            return None
        request, rows = self._request, self.rows[self._labelled]
        targets = (request.target, *request.more_targets)
        return Evidence(request.table, targets, rows, () if request.for_heads else request.columns)

    def _judged(self) -> Evidence:
        """Return the evidence, with every reader so far."""
        assert self._evidence
        for rung in self._rungs:
            if rung.name not in self._evidence:
                self._evidence.add(rung.name, rung.blocks.take(self._labelled))
        return self._evidence

    def _drop_the_useless(self) -> None:
        if len(self._rungs) < 2 or not self._models.entries or not self._evidence:
            return
        evidence, names = self._judged(), [rung.name for rung in self._rungs]
        for count, row in enumerate(self.readers, start=1):
            gain = evidence.gain(row["model"], names[:count])
            row |= {"score": evidence.score(names[:count]), "gain": gain.mean, "error": gain.error}
        main = self._models.main.source.name
        usual = main if main in names else names[-1]
        useful = evidence.useful(
            names, usual, [reader.source.name for reader in self._models.named]
        )
        self._rungs = [rung for rung in self._rungs if rung.name in useful]

    def _finish(self, work: Callable[[EncoderSet, Blocks, Run], Result], run: Run) -> Result:
        """The user's models stand in their order, and others from the dearest."""
        costs, named = self.costs, self._models.named

        def place(rung: Rung) -> tuple[int, float]:
            reader = rung.way.reader
            return named.index(reader) if reader in named else len(named), -costs.work(rung.way)

        ways, encoders, blocks = zip(*sorted(self._rungs, key=place), strict=True)
        encoder = EncoderSet(
            dict(zip(member_names(ways), encoders, strict=True)), [*map(costs.work, ways)]
        )
        for row in self.readers:
            row["kept"] = any(way.describe().items() <= row.items() for way in ways)
        watch = None
        if costs.is_timed and costs.n_distinct > len(self.rows):
            spare = costs.of(self._models.main.at(0))
            watch = costs.watch(ways, costs.seconds_left - spare, is_set_up=True)
        own = run.anew(max(0, costs.n_rows - len(self.rows)), watch)
        return work(encoder, encoder.joined(blocks), own)


def _announce(way: Candidate, costs: Costs) -> None:
    is_large = costs.n_distinct >= _ROWS_WORTH_TIMING
    if is_large and (seconds := costs.seconds(way)) > _LONG_JOB_SECONDS:
        name = way.reader.source.name
        logger.info(
            f"CASE: {costs.n_rows:,} rows will take about {seconds / 60:.1f} min in {name}."
        )
