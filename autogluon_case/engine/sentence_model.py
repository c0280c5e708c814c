"""A frozen sentence-transformers model, with a bounded cache that bagging folds share."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import LRUCache

from autogluon_case.engine import hardware
from autogluon_case.engine.loading import reading
from autogluon_case.engine.source import ModelSource

DEFAULT_SENTENCE_MODEL = "intfloat/e5-small-v2"
MAX_SENTENCE_TOKENS = 160
# The e5 cards ask for this prefix on features, but their files do not record it.
_E5 = re.compile(r"e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)

_vectors: LRUCache[tuple[object, ...], np.ndarray] = LRUCache(
    1 << 29, getsizeof=lambda vector: vector.nbytes + 500
)
_lock = threading.Lock()


@dataclass(frozen=True)
class SentenceModel:
    """``prompt=None`` leaves the choice to the model's own files, as is pooling."""

    source: ModelSource
    prompt: str | None

    @classmethod
    def pin(
        cls, model: Any, prompt: str | None = None, revision: str | None = None
    ) -> "SentenceModel":
        source = ModelSource.pin(model, revision)
        return cls(source, "query: " if prompt is None and _E5.search(source.name) else prompt)

    def uncached(self, sentences: Sequence[str]) -> list[str]:
        return [sentence for sentence in sentences if (self, sentence) not in _vectors]

    def encode(
        self, sentences: Sequence[str], device: str = "auto", verbose: bool = False
    ) -> np.ndarray:
        """One vector for each of ``sentences``."""
        with _lock:
            found = {s: _vectors[self, s] for s in sentences if (self, s) in _vectors}
            if new := [s for s in dict.fromkeys(sentences) if s not in found]:
                chosen = hardware.choose_device(device if hardware.is_present(device) else "auto")
                vectors = _load(self.source, str(chosen)).encode(
                    new,
                    prompt=self.prompt,
                    batch_size=64,
                    show_progress_bar=verbose and len(new) > 1000,
                )
                found |= {s: row.copy() for s, row in zip(new, vectors, strict=True)}
                _vectors.update({(self, s): found[s] for s in new})
        return np.stack([found[s] for s in sentences])


@lru_cache(maxsize=2)
def _load(source: ModelSource, device: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError("Cell embeddings need: pip install 'autogluon_case[cells]'") from error
    with reading(source) as folder:
        model = SentenceTransformer(
            folder,
            device=device,
            trust_remote_code=False,
            model_kwargs={"dtype": "float32", "use_safetensors": True},
        )
    model.max_seq_length = min(model.max_seq_length or MAX_SENTENCE_TOKENS, MAX_SENTENCE_TOKENS)
    model.tokenizer.split_special_tokens = True
    if model.tokenizer.pad_token is None:  # Decoder models have none.
        model.tokenizer.pad_token = model.tokenizer.eos_token
    return model
