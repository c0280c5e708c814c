"""A short timed pass tells how long a back end would take."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from autogluon_case.engine.backend import Backend
from autogluon_case.engine.passes.rows import Row, batching_order
from autogluon_case.engine.running import memory

_SECONDS_TO_QUANTIZE = 4e-8  # One weight. Floats load in no time to speak of.
_LIKE_PREFIXES = 200  # Tokens.


class Timer(Protocol):
    def __call__(
        self, key: Hashable, work: Callable[[], float], warm_up: Callable[[], object] | None = None
    ) -> float:
        """Return the seconds for each unit of ``work``, which returns its units and may be
        repeated.

        It is timed once for each key.
        """


class Speed(NamedTuple):
    """Times are in seconds. ``tokens`` is the count in all the items."""

    loading: float
    per_token: float
    tokens: int


def measure(
    backend: Backend, prefix: Row, items: Sequence[Any], timer: Timer, in_full: bool = False
) -> Speed:
    """Time a back end on some items. Unless ``in_full``, a few layers stand for all."""
    timed = backend if in_full else backend.for_timing()
    tokens = np.array(timed.count_tokens(items))
    # Neighbours in batching order, around the typical token: as in the real work, batches are even.
    order = sorted(
        range(len(items)), key=lambda n: (tokens[n], batching_order(timed.shape(items[n])))
    )
    ends = tokens[order].cumsum()
    first, last = np.searchsorted(ends, (ends[-1] + timed.trial_tokens * np.array([-1, 1])) / 2)
    numbers = order[first : last + 1]
    trial, key = [items[n] for n in numbers], (type(timed), timed.source, timed.depth)

    def rate(name: str, work: Callable[[Sequence[Any]], object]) -> float:
        def units() -> float:
            work(trial)
            return float(tokens[numbers].sum())

        return timer((name, key), units, lambda: work(trial[:1]))

    whole = rate(
        f"embedding after {len(prefix) // _LIKE_PREFIXES}", lambda some: timed.embed(prefix, some)
    )
    in_layers = max(whole - rate("tokenising", timed.count_tokens), whole / 2)
    more_layers = backend.depth / timed.depth - 1 if timed.depth else 0
    must_quantize = backend.dtype == "int8" and backend.model_key() not in memory.models
    loading = must_quantize * _SECONDS_TO_QUANTIZE * backend.count_weights()
    return Speed(loading, whole + in_layers * more_layers, int(tokens.sum()))
