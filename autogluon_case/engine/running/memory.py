"""This module holds the process's models and vectors, and gives their memory back."""

import ctypes
import gc
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from cachetools import LRUCache

from autogluon_case.engine.files import checkpoint, loading, token_table
from autogluon_case.locking import locked

_VECTOR_BYTES = 1 << 28
_ENTRY_OVERHEAD = 3000  # Its Python objects, and the freed heap that a small, lasting block pins.
_SPARE_MODELS = 2  # Beside those that one table needs: one being timed, or another predictor's.


class LoadedModels(dict[Hashable, Any]):
    """The least recently used goes first."""

    _room = 1 + _SPARE_MODELS

    def make_room(self, count: int) -> None:
        """Make room for so many that read one table, which would else push each other out."""
        self._room = max(self._room, count + _SPARE_MODELS)

    def get_or_load(self, key: Hashable, load: Callable[[], Any]) -> Any:
        while key not in self and len(self) >= self._room:
            del self[next(iter(self))]
        self[key] = self.pop(key) if key in self else load()
        return self[key]


models = LoadedModels()
vectors: LRUCache[bytes, np.ndarray] = LRUCache(
    _VECTOR_BYTES, getsizeof=lambda vector: vector.nbytes + _ENTRY_OVERHEAD
)


@locked
def release() -> None:
    """Drop every model, tokenizer and cached vector."""
    vectors.clear()
    loading.load_tokenizer.cache_clear()  # It remembers the words that it has read.
    checkpoint.own_tokenizer.cache_clear()
    _unload()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)  # glibc keeps freed memory otherwise.


@locked
def leave_gpus() -> None:
    """Free the GPUs for the models that train next. The weights load again when needed."""
    if _gpus_in_use():
        _unload()


def _gpus_in_use() -> list[Any]:
    """Return torch's module for each kind of GPU in use."""
    if not (torch := sys.modules.get("torch")):
        return []
    uses_mps = torch.backends.mps.is_available() and torch.mps.current_allocated_memory() > 0
    return [torch.cuda] * torch.cuda.is_initialized() + [torch.mps] * uses_mps


def _unload() -> None:
    gpus = _gpus_in_use()
    models.clear()
    token_table.token_table.cache_clear()
    gc.collect()
    for gpu in gpus:
        gpu.empty_cache()
