"""The time policy has every share of a limit and every row count. No other code reads a clock."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from autogluon_case.heads.base import TimeBudgetError

# Each is a share of the time that is left when the step begins.
SHARES = {
    # Of a predictor's time_limit:
    "features": 1 / 3,
    "last resort": 0.6,  # For the readers.
    "fit after trials": 0.1,  # At least, however long dynamic stacking took.
    # Of the features' time:
    "n-grams": 1 / 4,  # Of all of it: the probe needs them even if the stock features overran.
    "stock n-grams": 1 / 5,  # Past that they are left out. The probe has its own.
    "download": 1 / 2,  # Of the last resort, if that is longer.
    "spare download": 1 / 3,  # Of that, for a model that the fit can do without.
    # Of the readers' time, or of the bound on work:
    "in doubt": 1 / 4,  # For a large model, or for all of them while the text tells nothing.
    "estimate": 0.85,  # What the work is expected to take, at most.
    "telling pace": 1 / 8,  # The pace of the work is judged each time that this has passed.
    # Of the trainer's time:
    "first turn": 1 / 2,  # Of a family of models.
    "turn of the probe": 3 / 4,  # Unless the readers' columns tell nothing.
    "last first turn": 0.9,
    "summary": 0.05,
    # Of a model's time:
    "probe": 0.9,  # AutoGluon also needs its validation predictions.
    "cell network": 0.9,
    "forest": 1 / 3,  # The models that follow it are often better.
    # Of the probe's time:
    "whether it is 0": 0.5,
    "before it is timed": 0.6,  # Under infer_limit, which may call for a leaner one.
    "scale": 0.15,
    "variances": 0.5,
    "variances on a sample": 0.3,
    "duals": 0.5,
    "coefficients": 0.6,
    "kernel": 0.8,  # The forest has the rest.
    "column weights": 0.15,  # Of that, each time that they are learnt.
    # Of infer_limit, less what is fixed:
    "new row": 1 / 2,  # Between other work, a pass takes up to twice as long as in its trial.
    "token embeddings": 0.1,  # Of the whole of that share, at least: what is fixed is a guess.
    # Of what the features leave of it:
    "probe of a row": 0.8,  # The rest is for the predictor's own work, which AutoGluon leaves out.
}

# Without a limit, minutes on a laptop: in tokens, times the weights that each passes through.
MOST_WORK, GPU_TIMES = 5e13, 50
# Up to here AutoGluon's holdout has under 500 rows: too few to tell the best model by.
MOST_ROWS_BAGGED = 2500
SECONDS_TO_BAG = 120
REFIT_TIMES_FIT = 2.5  # It has more rows, and no validation would show that haste had spoilt it.
OVERTIMES = (0.25, 3)  # Times the limit, in turn, for one model if none was trained.
SECONDS_TO_STACK = 1  # At least, for a trial of dynamic stacking. AutoGluon takes 0 for no limit.
SECONDS_TO_IMPORT = 6
SECONDS_TO_LOAD = 2
# The stock features, our n-grams and the leanest probe are mostly pandas' work, and so in step.
_FIXED_TIMES_STOCK = 8
_SECONDS_WORTH_REFUSING = 2  # Less may be a library's first call, and tells nothing of the pace.
TIMED_ROWS = 256
_MOST_TRIALS, _TRIAL_SECONDS = 5, 0.3

system_clock: Callable[[], float] = time.monotonic


@dataclass(frozen=True)
class Budget:
    """Work is planned to be done by ``end``, and must be by ``last_moment``.

    At prediction a row may take ``row_seconds``, in batches of ``batch_rows``.
    """

    clock: Callable[[], float] = field(default_factory=lambda: system_clock)
    end: float = np.inf
    last_moment: float = np.inf
    row_seconds: float = np.inf
    batch_rows: int = 10_000
    seconds: float = np.inf  # What was left when it was set.

    @property
    def left(self) -> float:
        return self.end - self.clock()

    @property
    def is_limited(self) -> bool:
        return self.end < np.inf

    def within(self, seconds: float | None) -> "Budget":
        if seconds is None:
            return self
        end = self.clock() + seconds
        last_moment, seconds = min(self.last_moment, end), min(self.left, seconds)
        return replace(self, end=min(self.end, end), last_moment=last_moment, seconds=seconds)

    def part(self, share: str | float) -> "Budget":
        """Return a part of what is left, by its name in ``SHARES`` or as a fraction."""
        return self.within((SHARES[share] if isinstance(share, str) else share) * self.left)

    def for_features(self) -> "Budget":
        """Return the features' part of a whole fit's budget."""
        return replace(self.part("features"), last_moment=self.part("last resort").end)

    def for_new_rows(self, infer_limit: float | None, batch_rows: int | None) -> "Budget":
        seconds = SHARES["new row"] * (infer_limit or np.inf)
        return replace(self, row_seconds=seconds, batch_rows=batch_rows or self.batch_rows)

    def beside_stock_features(self, row_seconds: float) -> "Budget":
        fixed = SHARES["new row"] * _FIXED_TIMES_STOCK * row_seconds
        least = SHARES["token embeddings"] * self.row_seconds
        return replace(self, row_seconds=max(self.row_seconds - fixed, least))

    def stopwatch(self) -> "Stopwatch":
        return Stopwatch(self.clock)

    def require(self, seconds: Callable[["Stopwatch"], float], what: str) -> None:
        """Refuse work that has no cheaper form, and would not end in time."""
        if self.is_limited and (needed := seconds(self.stopwatch())) > self.left:
            raise _too_slow(what, needed)

    def pace(self, what: str) -> Callable[[float], bool]:
        """Return a check that takes the share of some work that is done, and may refuse it."""
        start = self.clock()

        def check(done: float) -> bool:
            needed = (self.clock() - start) / done if done else 0
            if needed > max(self.last_moment - start, _SECONDS_WORTH_REFUSING):
                raise _too_slow(what, needed)
            return True

        return check

    def allow_row(self, seconds: float) -> float:
        if seconds > self.row_seconds:
            raise TimeBudgetError(f"a row takes {1000 * seconds:.2g} ms, too long for infer_limit")
        return seconds


def _too_slow(what: str, seconds: float) -> TimeBudgetError:
    return TimeBudgetError(f"{what} needs about {seconds:.0f} s, which are not left")


class Stopwatch:
    """This is the ``Timer`` that costs are measured with."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._rates: dict[Hashable, float] = {}

    def __call__(
        self, key: Hashable, work: Callable[[], float], warm_up: Callable[[], object] | None = None
    ) -> float:
        if key not in self._rates:
            if warm_up:
                warm_up()  # Loading is not throughput.
            # A short trial is repeated: new kernels, fresh memory or one pause can double it.
            rates: list[float] = []
            end = self._clock() + _TRIAL_SECONDS
            while len(rates) < _MOST_TRIALS and (not rates or self._clock() <= end):
                start, units = self._clock(), work()
                rates.append((self._clock() - start) / units)
            self._rates[key] = float(np.median(rates))
        return self._rates[key]

    def once(self, work: Callable[[], object]) -> float:
        start = self._clock()
        work()
        return self._clock() - start


def can_afford_bagging(time_limit: float | None, infer_limit: float | None) -> bool:
    """Tell whether the limits allow several fits of each model, which all run at prediction."""
    return infer_limit is None and (not time_limit or time_limit >= SECONDS_TO_BAG)
