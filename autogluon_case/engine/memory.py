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
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)  # glibc keeps freed memory otherwise.
