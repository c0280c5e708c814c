"""The time policy. No other code reads a clock or a budget to choose what is encoded."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable
from concurrent import futures
from contextlib import closing
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import Cost, ModelEncoder, Run, Runtime
from autogluon_case.encoders.ladder import Ladder, Rows
from autogluon_case.engine.hub import HubUnreachableError, ModelUnavailableError
from autogluon_case.engine.source import ModelSource
from autogluon_case.text.cells import LONG_CELL_CHARS, column_texts
from autogluon_case.text.frames import row_hashes, sample_rows, select
from autogluon_case.text.grams import count_afresh

_TIME_SHARE = 1 / 3  # Of a predictor's time_limit.
_LAST_RESORT_SHARE = 0.6  # For the first layers, and rather than throw work away.
_FIRST_LAYERS = 9  # They add more than the models that their time would train.
_INFER_SHARE = 2 / 3
_MARGIN = 0.85
_IMPORT_SECONDS = 4
_DOWNLOAD_SECONDS = 60
_LARGER_MODEL_HEADROOM = 8
_SECONDS_TO_BAG = 120
_TIMED_ROWS = 256
_MOST_TRIALS, _TRIAL_SECONDS = 5, 0.3
_SOLVER_PASSES = 50  # Over the blocks: the fewest that give a sound probe.
_FOREST_SHARE = 1 / 3  # Of the time left: the models that follow it are often better.
_FEWEST_TREES = 40  # As in AutoGluon's own forests.
_FIRST_TREE_ROWS = 1000
_MANY_ROWS = 1000
_LONG_JOB_SECONDS = 30

Model = str | os.PathLike[str]
Result = TypeVar("Result")

logger = logging.getLogger("autogluon.case")


class TimeBudgetError(RuntimeError):
    """The table cannot be embedded within the time limit."""


class _FallenBehind(Exception):
    pass


@dataclass(frozen=True)
class Limits:
    """Work is planned to end by ``deadline``, and must end by ``last_moment``.

    At prediction a row may take ``row_seconds``, in batches of ``batch_rows``.
    """

    deadline: float = np.inf
    last_moment: float = np.inf
    row_seconds: float = np.inf
    batch_rows: int = 10_000

    @classmethod
    def of_predictor(
        cls,
        time_limit: float | None,
        preprocessing_limit: float | None,
        infer_limit: float | None,
        batch_rows: int | None,
    ) -> "Limits":
        """The features' part of AutoGluon's limits, from now."""
        limits = cls(row_seconds=_INFER_SHARE * (infer_limit or np.inf))
        limits = replace(limits, batch_rows=batch_rows or cls.batch_rows)
        if preprocessing_limit is not None or not time_limit:
            return limits.within(preprocessing_limit)
        now = time.monotonic()
        return replace(
            limits,
            deadline=now + _TIME_SHARE * time_limit,
            last_moment=now + _LAST_RESORT_SHARE * time_limit,
        )

    def within(self, seconds: float | None) -> "Limits":
        end = np.inf if seconds is None else time.monotonic() + seconds
        return replace(
            self, deadline=min(self.deadline, end), last_moment=min(self.last_moment, end)
        )

    def allow_row(self, seconds: float) -> float:
        if seconds > self.row_seconds:
            raise TimeBudgetError(f"a row takes {1000 * seconds:.2g} ms, too long for infer_limit")
        return seconds


def can_afford_bagging(time_limit: float | None, infer_limit: float | None) -> bool:
    """Bagging fits each model several times, and runs them all at prediction."""
    return infer_limit is None and (not time_limit or time_limit >= _SECONDS_TO_BAG)


class Stopwatch:
    """The ``Timer`` that encoders measure their cost with."""

    def __init__(self) -> None:
        self._rates: dict[Hashable, float] = {}

    def __call__(
        self, key: Hashable, work: Callable[[], float], warm_up: Callable[[], object]
    ) -> float:
        if key not in self._rates:
            warm_up()  # Loading is not throughput.
            # A short trial is repeated: new kernels, fresh memory or one pause can double it.
            rates, end = [], time.monotonic() + _TRIAL_SECONDS
            for _ in range(_MOST_TRIALS):
                start, units = time.monotonic(), work()
                rates.append((time.monotonic() - start) / units)
                if time.monotonic() > end:
                    break
            self._rates[key] = float(np.median(rates))
        return self._rates[key]


def require_time(seconds: Callable[[Stopwatch], float], deadline: float, what: str) -> None:
    """Refuse work that has no cheaper form, and would pass the deadline."""
    if deadline < np.inf and (needed := seconds(Stopwatch())) > deadline - time.monotonic():
        raise TimeBudgetError(f"{what} needs about {needed:.0f} s, which are not left")


@dataclass(frozen=True)
class ProbeSize:
    """How much a probe reads: its rows, its kernels' landmarks, and each cell's characters."""

    rows: int
    landmarks: int
    cell_chars: int = LONG_CELL_CHARS

    FEWEST_LANDMARKS: ClassVar = 256
    FEWEST_CHARS: ClassVar = 128
    FEWEST_ROWS: ClassVar = 512

    def __str__(self) -> str:
        kernels = f"kernels on {self.landmarks:,} of them" if self.landmarks else "no kernel"
        return f"{self.rows:,} rows with {kernels}, and {self.cell_chars:,} characters of a cell"


def size_probe(
    size: ProbeSize, texts: pd.DataFrame, width: int, n_outputs: int, deadline: float
) -> ProbeSize:
    """Halves the dearest part until the rest fits. The solver itself stops when it must."""
    if deadline == np.inf:
        return size
    sample = sample_rows(texts, _TIMED_ROWS)
    cells = [
        t for _, c in sample.items() for t in column_texts(c, short=False, limit=size.cell_chars)
    ]
    lengths, trial = np.array([len(text) + 8 for text in cells]), [t[:200] for t in cells[:100]]
    square, timer = np.ones((384, 384), dtype=np.float32), Stopwatch()
    per_flop = timer("matmul", lambda: 2 * len(square @ square) ** 3, lambda: square @ square)
    per_char = timer("n-grams", lambda: count_afresh(trial), lambda: None) if cells else 0.0
    solving = _SOLVER_PASSES * max(n_outputs, 24)  # Narrow products are bound by memory.
    while True:
        chars = np.minimum(lengths, size.cell_chars).sum() / max(1, len(sample))
        landmarks = min(size.rows, size.landmarks)
        counting = size.rows * chars * per_char * (3 + solving / 1200)
        kernels = size.rows * landmarks * (2 * width + 4 * landmarks + 6 * solving) * per_flop
        linear = size.rows * width * (4 * solving + 2000) * per_flop
        if counting + kernels + linear <= deadline - time.monotonic():
            return size
        longest = min(size.cell_chars, lengths.max(initial=0))
        if longest > size.FEWEST_CHARS and counting > kernels:
            size = replace(size, cell_chars=max(size.FEWEST_CHARS, int(longest) // 2))
        elif landmarks:
            fewer = landmarks // 2
            size = replace(size, landmarks=fewer if fewer >= size.FEWEST_LANDMARKS else 0)
        elif size.rows > size.FEWEST_ROWS:
            size = replace(size, rows=max(size.FEWEST_ROWS, int(0.8 * size.rows)))
        else:
            return size


def affordable_trees(
    grow: Callable[[int, int], object], trees: int, rows: int, at_once: int, seconds: float
) -> int:
    """How many ``trees`` fit, or 0. ``grow(trees, rows)`` is timed on more and more rows."""
    budget, tried = _FOREST_SHARE * seconds, _FIRST_TREE_ROWS
    while True:
        tried, start = min(tried, rows), time.monotonic()
        grow(at_once, tried)
        spent = max(time.monotonic() - start, 1e-6)
        budget -= spent
        # A tree's time grows at least with its rows, and at most with their square.
        most = int(budget / spent * tried / rows) * at_once
        if most * tried / rows >= trees:
            return trees
        if most < min(trees, _FEWEST_TREES) and (tried > _FIRST_TREE_ROWS or tried == rows):
            return 0
        if tried == rows:
            return min(trees, most)
        tried *= 4


def fetch(
    model: Model, revision: str | None, limits: Limits, is_needed: bool = True
) -> ModelSource:
    """Get the model's files, or give up at the deadline and leave the download running.

    A model that the fit can do without gets a part of that time.
    """
    if limits.deadline == np.inf:
        return ModelSource.pin(model, revision)
    start_up = 0 if "transformers.modeling_utils" in sys.modules else _IMPORT_SECONDS
    now = time.monotonic() + start_up
    if now >= limits.last_moment:
        raise TimeBudgetError("no time is left to load the model")
    download: futures.Future[ModelSource] = futures.Future()

    def pin() -> None:
        try:
            download.set_result(ModelSource.pin(model, revision))
        except Exception as error:
            download.set_exception(error)

    threading.Thread(target=pin, daemon=True).start()  # A pool's thread would block the exit.
    patience = max(limits.deadline - now, (limits.last_moment - now) / 2)
    if not futures.wait([download], patience if is_needed else patience / 3).done:
        raise TimeBudgetError(f"{model} is still being fetched")
    if isinstance(error := download.exception(), HubUnreachableError):
        raise TimeBudgetError(f"the hub does not answer. {error}") from error
    return download.result()


class Plan:
    """Picks the dearest rung that keeps the limits, and steps down if the work falls behind."""

    def __init__(
        self,
        ladder: Ladder,
        frame: pd.DataFrame,
        runtime: Runtime,
        limits: Limits,
        most_rows: int | None = None,
    ) -> None:
        """The work is to embed ``frame``, or ``most_rows`` of it."""
        self._runtime, self._limits = runtime, limits
        frame = select(frame, ladder.columns)
        hashes = row_hashes(frame)
        first = ~hashes.duplicated()
        self.rows = Rows(int(first.sum()), sample_rows(frame[first], _TIMED_ROWS))
        self._n_rows = min(len(frame), most_rows or len(frame))
        batch = np.random.default_rng(0).permutation(hashes)[: limits.batch_rows]
        self._distinct_in_batch = len(np.unique(batch)) / len(batch)
        self._rungs = ladder.rungs(self.rows)
        self._stopwatch = Stopwatch()
        self.notes: list[str] = []

    def note(self, line: str, level: int = logging.WARNING) -> None:
        """Logged now, and kept for a summary."""
        self.notes.append(line)
        if self._runtime.verbose or level > logging.INFO:
            logger.log(level, f"CASE: {line}")

    def seconds(self, encoder: ModelEncoder | None = None) -> float:
        """For all the rows; by default on the first rung."""
        cost = self._cost(encoder or self._rungs[0])
        return cost.setup + cost.per_row * cost.new_share * min(self.rows.distinct, self._n_rows)

    def row_seconds(self, encoder: ModelEncoder) -> float:
        """For a new row at prediction, measured afresh."""
        return self._row_seconds(encoder, Stopwatch())

    def prefer(self, model: Model, ladder: Callable[[ModelSource], Ladder]) -> None:
        """Put a larger model on top, if time is ample for its download and for its work."""
        limits = self._limits
        if not _DOWNLOAD_SECONDS < limits.deadline - time.monotonic() < np.inf:
            return
        spare = limits.deadline - _LARGER_MODEL_HEADROOM * self.seconds() - time.monotonic()
        if spare > _DOWNLOAD_SECONDS and limits.row_seconds == np.inf:
            try:
                larger = ladder(fetch(model, None, limits.within(spare)))
            except (ModelUnavailableError, TimeBudgetError):
                self.note(f"{model} could not be fetched.")
            else:
                self._rungs.insert(0, larger.rungs(self.rows)[0])

    def carry_out(self, work: Callable[[ModelEncoder, Run], Result]) -> Result:
        reason = ""
        for encoder in self._rungs:
            if objection := self._objection(encoder):
                reason = reason or objection
                continue
            self._announce(encoder)
            try:
                with closing(Run(self._runtime, self._n_rows, self._watch(encoder))) as run:
                    result = work(encoder, run)
            except _FallenBehind:
                reason, self._stopwatch = (
                    "the time limit on a machine that slowed down",
                    Stopwatch(),
                )
                continue
            if reason:
                first = self._rungs[0]
                other = "" if first.source == encoder.source else f"{first.source.name} with "
                self.note(
                    f"To keep {reason}, {encoder.source.name} runs with {encoder.describe()}, in "
                    f"place of {other}{first.describe()}."
                )
            return result
        raise TimeBudgetError(f"even the token embeddings would not keep {reason}")

    def _objection(self, encoder: ModelEncoder) -> str:
        limits = self._limits
        if self._runtime.ray_workers and encoder is self._rungs[0]:
            return ""  # This process's speed says nothing of a cluster's.
        if limits.deadline < np.inf:
            end = limits.deadline if encoder.depth else limits.last_moment
            if 0 < encoder.depth <= _FIRST_LAYERS:
                end = max(end, self._point_of_no_return())
            # The clock is read again after the estimate, which may have loaded the model.
            if time.monotonic() >= end or self.seconds(encoder) > _MARGIN * (
                end - time.monotonic()
            ):
                return "the time limit"
        if limits.row_seconds < np.inf and (
            self._row_seconds(encoder, self._stopwatch) > limits.row_seconds
        ):
            return "infer_limit"
        return ""

    def _cost(self, encoder: ModelEncoder) -> Cost:
        return encoder.cost(self.rows.sample, self.rows.distinct, self._runtime, self._stopwatch)

    def _row_seconds(self, encoder: ModelEncoder, stopwatch: Stopwatch) -> float:
        batch, size = self.rows.sample, self._limits.batch_rows
        if size < len(batch):  # Rows of typical lengths.
            order = np.argsort([len(ids) for ids in encoder.tokenize(batch)])
            batch = batch.iloc[order[len(batch) // (2 * size) :: len(batch) // size][:size]]
        runtime = replace(self._runtime, cache_dir=None)
        # A small batch is dearer by the row, so it has timings of its own.
        cost = encoder.cost(
            batch,
            self.rows.distinct,
            runtime,
            lambda key, work, warm_up: stopwatch((key, len(batch)), work, warm_up),
        )
        return cost.per_row * self._distinct_in_batch

    def _announce(self, encoder: ModelEncoder) -> None:
        timeable = self._runtime.verbose and not self._runtime.ray_workers
        if timeable and self.rows.distinct >= _MANY_ROWS:
            seconds = self.seconds(encoder)
            if seconds > _LONG_JOB_SECONDS:
                logger.info(f"CASE: {self._n_rows:,} rows will take about {seconds / 60:.1f} min.")

    def _point_of_no_return(self) -> float:
        """The last moment at which depth 0 can start."""
        fallback = next(rung for rung in self._rungs if not rung.depth)
        return self._limits.last_moment - self.seconds(fallback) / _MARGIN

    def _watch(self, encoder: ModelEncoder) -> Callable[[float], None]:
        """Gives up as soon as the end is out of reach, while depth 0 still is not."""
        if self._limits.deadline == np.inf or not encoder.depth:
            return lambda done: None
        stop = self._point_of_no_return()
        setup = 0.0 if self._runtime.ray_workers else self._cost(encoder).setup
        start = last = time.monotonic()
        last_done = 0.0

        def watch(done: float) -> None:
            nonlocal last, last_done
            now = time.monotonic()
            if done >= 1 or done <= last_done:
                return
            step = (now - last) * min(1.0, (1 - done) / (done - last_done))
            last, last_done = now, done
            rest = (now - start - setup) * (1 - done) / done
            is_telling = now - start > (stop - start) / 4
            if now + max(step, rest if is_telling else 0) > stop:
                raise _FallenBehind

        return watch
