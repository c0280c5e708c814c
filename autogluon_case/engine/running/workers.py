"""Each core runs one single-threaded task.

Threads that share a small matmul wait for each other at its end. When other work takes one's core,
all stand still, thousands of times a second.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from autogluon_case.engine.running.threads import count_threads

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]

_WIDE = 1536  # From this width a matmul is long enough to share, and a lone task too long not to.


def count(device: torch.device, width: int) -> int:
    """Return how many batches should run side by side."""
    return count_threads() if device.type == "cpu" and width < _WIDE else 1


def in_turn(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Map ``work`` over the items in this thread, with no gradients."""
    with torch.inference_mode():
        return [work(item) for item in items]


@contextmanager
def side_by_side(workers: int) -> Iterator[Map]:
    """Yield a ``map``. The threads end with the block, so none is there to be lost in a fork."""
    if workers == 1:
        yield in_turn
        return

    def spread(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        if len(items := list(items)) < 2:
            return in_turn(work, items)
        return list(pool.map(torch.inference_mode()(work), items))

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(workers, "case", torch.set_num_threads, (1,))
    try:
        yield spread
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
