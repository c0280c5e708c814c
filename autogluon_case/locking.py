"""Models, tokenizers and caches share one lock, so that threads and forked workers can serve."""

import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A model uses every core, so threads lose little by taking turns.
LOCK = threading.RLock()
_OMP_PAUSE_SOFT = 1


def locked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function hold the lock while it runs."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with LOCK:
            return function(*args, **kwargs)

    return call


@cache
def guard_forks() -> None:
    """From now on, a fork waits for work in progress, and its child can compute."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork, after_in_parent=LOCK.release, after_in_child=LOCK.release
        )


def _before_fork() -> None:
    LOCK.acquire()
    # GNU OpenMP's threads do not survive a fork, and the child would wait for them for ever.
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if hasattr(library.dynlib, "omp_pause_resource_all"):
            library.dynlib.omp_pause_resource_all(_OMP_PAUSE_SOFT)
