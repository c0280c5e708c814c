"""A model's token embeddings are held in floats, or in bytes with a scale for every token."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from autogluon_case.engine.files import checkpoint, prepared
from autogluon_case.engine.files.prepared import Prepared
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.locking import locked

NAME = "tokens"
# Of the architectures that take their embeddings as they are stored.
_KEYS = dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), "embed_tokens.weight")
_KEYS["bert"] = "embeddings.word_embeddings.weight"
_TOKENS_AT_ONCE = 512


class TokenTable(NamedTuple):
    values: np.ndarray
    scales: np.ndarray | None = None

    def of(self, ids: np.ndarray) -> np.ndarray:
        rows = self.values[ids].astype(np.float32, copy=False)
        return rows if self.scales is None else np.multiply(rows, self.scales[ids], out=rows)

    def prepared(self) -> dict[str, Prepared]:
        return {NAME: Prepared(self._asdict(), {})}


def has_table(source: ModelSource) -> bool:
    """Tell whether ``token_table`` can read a model's embeddings."""
    return checkpoint.is_direct(source) and _key(source) is not None


@lru_cache(maxsize=4)
@locked
def token_table(source: ModelSource, in_int8: bool) -> TokenTable:
    """Load a model's token embeddings, from its bundle or its checkpoint."""
    if in_int8 and (held := prepared.read(source, NAME)):
        return TokenTable(**held.arrays)
    stored = checkpoint.weights_of(source)[str(_key(source))]
    if not in_int8:
        return TokenTable(checkpoint.floats(stored))
    count, width = stored.shape
    values, scales = np.empty((count, width), np.int8), np.empty((count, 1), np.float32)
    for start in range(0, count, _TOKENS_AT_ONCE):
        rows = slice(start, start + _TOKENS_AT_ONCE)
        floats = checkpoint.floats(stored[rows])
        scales[rows] = np.abs(floats).max(axis=1, keepdims=True) / 127 + 1e-30
        values[rows] = np.rint(floats / scales[rows])
    return TokenTable(values, scales)


def _key(source: ModelSource) -> str | None:
    ending = _KEYS.get(checkpoint.settings_of(source, "config.json").get("model_type"))
    names = checkpoint.weights_of(source) if ending else ()
    return next((name for name in names if ending in (name, name.partition(".")[2])), None)
