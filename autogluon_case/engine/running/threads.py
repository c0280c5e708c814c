"""This module limits the threads that work may take, torch's too, without importing it."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache

import joblib
from threadpoolctl import ThreadpoolController

from autogluon_case.locking import locked

_most = ContextVar("most threads", default=0)  # Within a limit, under which torch may be imported.


@locked  # A new thread would else inherit the workers' count of one, and keep it.
def count_threads() -> int:
    """Count the threads to use. A container may have the time of only a few of the cores."""
    return min(_count_unlimited(), _most.get() or joblib.cpu_count())


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Limit the threads of torch, BLAS and the tokenizers, whose pool can only be on or off."""
    count, before = min(count or sys.maxsize, count_threads()), _count_unlimited()
    with ExitStack() as undo:
        undo.callback(_most.reset, _most.set(count))
        if count < before:
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(count)
                undo.callback(torch.set_num_threads, before)
            undo.enter_context(_tokenizers_in_turn())
            undo.enter_context(_pools(len(sys.modules)).limit(limits=count, user_api="blas"))
        yield


@lru_cache(maxsize=1)
def _pools(n_modules: int) -> ThreadpoolController:
    """Finding them takes longer than predicting a row, and only an import brings new ones."""
    return ThreadpoolController()


def _count_unlimited() -> int:
    if "torch" in sys.modules:
        import torch  # Waits, if another thread has only begun to import it.

        return torch.get_num_threads()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (int(asked) if asked.isdecimal() else 0) or os.cpu_count() or 1


@contextmanager
def _tokenizers_in_turn() -> Iterator[None]:
    before = os.environ.get("TOKENIZERS_PARALLELISM")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    try:
        yield
    finally:
        os.environ.pop("TOKENIZERS_PARALLELISM", None)  # Unset, it also turns off after a fork.
        if before is not None:
            os.environ["TOKENIZERS_PARALLELISM"] = before
