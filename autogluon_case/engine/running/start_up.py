"""Importing torch or numba makes many objects, which Python searches for garbage in vain."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the garbage collector, whose search is about a third of an import's time."""
    if was_on := gc.isenabled():  # Else another thread may be about to turn it on.
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
