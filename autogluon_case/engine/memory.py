"""Giving back what the process holds of models and vectors."""

import ctypes
import gc
import sys

import torch

from autogluon_case.engine import backbone, embedder, loading, sentence_model
from autogluon_case.locking import locked


@locked
def release() -> None:
    backbone.unload()
    sentence_model.unload()
    embedder.recent_vectors.clear()
    loading.load_token_embeddings.cache_clear()
    _collect()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)  # glibc keeps freed memory otherwise.


@locked
def leave_gpus() -> None:
    """For the models that train next. Vectors stay, and the weights load again when needed."""
    if torch.cuda.is_initialized() or _uses_mps():
        backbone.unload()
        sentence_model.unload_weights()
        _collect()


def _uses_mps() -> bool:
    return torch.backends.mps.is_available() and torch.mps.current_allocated_memory() > 0


def _collect() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if _uses_mps():
        torch.mps.empty_cache()
