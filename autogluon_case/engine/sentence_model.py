"""A frozen sentence-transformers model, with a bounded cache that bagging folds share."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import LRUCache
from tqdm.auto import tqdm

from autogluon_case.engine import hardware, workers
from autogluon_case.engine.disk_cache import DiskCache
from autogluon_case.engine.loading import reading, shortened, text_config
from autogluon_case.engine.source import ModelSource
from autogluon_case.locking import LOCK

DEFAULT_SENTENCE_MODEL = "intfloat/e5-small-v2"
MAX_SENTENCE_TOKENS = 160
_BATCHES_AT_ONCE = 2
# The e5 cards ask for this prefix on features, but their files do not record it.
_E5 = re.compile(r"e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)

Folder = str | os.PathLike[str] | None

_vectors: LRUCache[tuple[object, ...], np.ndarray] = LRUCache(
    1 << 29, getsizeof=lambda vector: vector.nbytes + 500
)


def is_sentence_model(source: ModelSource) -> bool:
    return (source.folder() / "modules.json").exists()


@dataclass(frozen=True)
class SentenceModel:
    """``prompt=None`` leaves the choice to the model's own files, as is pooling.

    With ``layers``, only the first so many are loaded.
    """

    source: ModelSource
    prompt: str | None
    layers: int | None = None

    @classmethod
    def pin(
        cls, model: Any, prompt: str | None = None, revision: str | None = None
    ) -> "SentenceModel":
        return cls.at(ModelSource.pin(model, revision), prompt)

    @classmethod
    def at(cls, source: ModelSource, prompt: str | None = None) -> "SentenceModel":
        return cls(source, "query: " if prompt is None and _E5.search(source.name) else prompt)

    def count_layers(self) -> int:
        """0 for a static model, and for any other whose transformer is not at the folder's top."""
        modules = (self.source.folder() / "modules.json").read_text(encoding="utf-8")
        is_transformer = (
            'Transformer"' in modules and (self.source.folder() / "config.json").exists()
        )
        return text_config(self.source).num_hidden_layers if is_transformer else 0

    @property
    def max_tokens(self) -> float:
        with LOCK:
            return _load(self.source, self.layers, "cpu").max_seq_length

    def token_ids(self, sentences: Sequence[str]) -> list[list[int]]:
        with LOCK:
            tokenizer = _load(self.source, self.layers, "cpu").tokenizer
            if hasattr(tokenizer, "encode_batch"):
                return [e.ids for e in tokenizer.encode_batch(sentences, add_special_tokens=False)]
            options = {"truncation": True, "max_length": self.max_tokens}
            return tokenizer(list(sentences), **options)["input_ids"] if sentences else []

    def uncached(self, sentences: Sequence[str]) -> list[str]:
        return [sentence for sentence in sentences if (self, sentence) not in _vectors]

    def count_stored(self, sentences: Sequence[str], cache_dir: Folder) -> int:
        return len(DiskCache(cache_dir).get(self._keys(sentences))) if cache_dir else 0

    def encode(
        self,
        sentences: Sequence[str],
        device: str = "auto",
        verbose: bool = False,
        cache_dir: Folder = None,
    ) -> np.ndarray:
        """One vector for each of ``sentences``."""
        with LOCK:
            found = {s: _vectors[self, s] for s in sentences if (self, s) in _vectors}
            if cache_dir:
                keys = dict(zip(self._keys(sentences), sentences, strict=True))
                stored = DiskCache(cache_dir).get(list(keys))
                found |= {keys[key]: vector for key, vector in stored.items()}
            if new := [s for s in dict.fromkeys(sentences) if s not in found]:
                vectors = self.compute(new, device, verbose)
                found |= {s: row.copy() for s, row in zip(new, vectors, strict=True)}
                _vectors.update({(self, s): found[s] for s in new})
            if cache_dir:
                DiskCache(cache_dir).put({k: found[s] for k, s in keys.items() if k not in stored})
        return np.stack([found[s] for s in sentences])

    def compute(self, sentences: Sequence[str], device: str, verbose: bool = False) -> np.ndarray:
        """Past the caches."""
        chosen = hardware.choose_device(hardware.if_present(device))
        order = np.argsort([len(sentence) for sentence in sentences])
        with LOCK, hardware.limit_threads(None):
            model = _load(self.source, self.layers, str(chosen))
            batch = 64 if chosen.type == "cuda" else 16  # Less padding.
            count = workers.count(chosen, next(model.parameters()).shape[-1])
            size = min(_BATCHES_AT_ONCE * batch, -(-len(order) // (2 * count)))
            # The first goes alone: it changes the tokenizer's settings, which threads cannot do.
            first, *pieces = np.split(order, range(1, len(order), size))
            bar = tqdm(total=len(order), disable=not verbose or len(order) <= 1000)

            def encode(numbers: np.ndarray) -> np.ndarray:
                texts = [sentences[number] for number in numbers]
                vectors = model.encode(
                    texts, prompt=self.prompt, batch_size=batch, show_progress_bar=False
                )
                bar.update(len(texts))
                return vectors

            with bar, workers.side_by_side(count) as spread:
                vectors = [encode(first), *reversed(spread(encode, pieces[::-1]))]
        return np.concatenate(vectors)[np.argsort(order)]

    def _keys(self, sentences: Sequence[str]) -> list[bytes]:
        settings = (self.source.revision, self.prompt, self.layers)
        keys = (repr((*settings, sentence)).encode() for sentence in sentences)
        return [hashlib.blake2b(key, digest_size=20).digest() for key in keys]


def unload() -> None:
    _vectors.clear()
    unload_weights()


def unload_weights() -> None:
    _load.cache_clear()


@lru_cache(maxsize=2)
def _load(source: ModelSource, layers: int | None, device: str) -> Any:
    from sentence_transformers import SentenceTransformer

    with reading(source) as folder:
        model = SentenceTransformer(
            folder,
            device=device,
            trust_remote_code=False,
            model_kwargs={"dtype": "float32", "use_safetensors": True},
            config_kwargs=shortened(text_config(source), layers) if layers else None,
        )
    if hasattr(model.tokenizer, "encode_batch"):  # A static model's, from the tokenizers library.
        model.tokenizer.encode_special_tokens = True
        return model
    model.max_seq_length = min(model.max_seq_length or MAX_SENTENCE_TOKENS, MAX_SENTENCE_TOKENS)
    model.tokenizer.split_special_tokens = True
    if model.tokenizer.pad_token is None:  # Decoder models have none.
        model.tokenizer.pad_token = model.tokenizer.eos_token
    return model
