"""A frozen sentence-transformers model, with a bounded cache that bagging folds share."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import LRUCache
from tqdm.auto import tqdm

from autogluon_case.engine import hardware, int8, workers
from autogluon_case.engine.disk_cache import DiskCache
from autogluon_case.engine.loading import reading, shortened, text_config
from autogluon_case.engine.source import ModelSource
from autogluon_case.locking import LOCK

DEFAULT_SENTENCE_MODEL = "intfloat/e5-small-v2"
MAX_SENTENCE_TOKENS = 160
_CHARS_A_TOKEN = 4
_MOST_PADDING = 1.5
# The e5 cards ask for this prefix on features, but their files do not record it.
_E5 = re.compile(r"e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)

Folder = str | os.PathLike[str] | None

_vectors: LRUCache[tuple[object, ...], np.ndarray] = LRUCache(
    1 << 29, getsizeof=lambda vector: vector.nbytes + 500
)
_tokenizers: LRUCache[ModelSource, tuple[Any, float]] = LRUCache(2)


def is_sentence_model(source: ModelSource) -> bool:
    return (source.folder() / "modules.json").exists()


@dataclass(frozen=True)
class SentenceModel:
    """``prompt=None`` leaves the choice to the model's own files, as is pooling.

    With ``layers``, only the first so many are loaded. With ``int8``, they run on the CPU.
    """

    source: ModelSource
    prompt: str | None
    layers: int | None = None
    int8: bool = False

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

    def suits_int8(self) -> bool:
        """Its accuracy was measured on BERT's architecture."""
        config = text_config(self.source) if self.count_layers() else None
        return bool(config and config.model_type == "bert" and config.hidden_size >= int8.NARROWEST)

    @property
    def max_tokens(self) -> float:
        return self._reading()[1]

    def token_ids(self, sentences: Sequence[str]) -> list[list[int]]:
        with LOCK:
            tokenizer, most = self._reading()
            if hasattr(tokenizer, "encode_batch"):
                return [e.ids for e in tokenizer.encode_batch(sentences, add_special_tokens=False)]
            options = {"truncation": True, "max_length": most}
            return tokenizer(list(sentences), **options)["input_ids"] if sentences else []

    def _reading(self) -> tuple[Any, float]:
        """The tokenizer and the most tokens read, which every depth of a model has in common."""
        with LOCK:
            if self.source not in _tokenizers:
                model = _load(self.source, self.layers, "cpu", self.int8)
                _tokenizers[self.source] = model.tokenizer, model.max_seq_length
            return _tokenizers[self.source]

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
        chosen = hardware.choose_device("cpu" if self.int8 else hardware.if_present(device))
        order = np.argsort(lengths := np.array([len(sentence) for sentence in sentences]))
        with LOCK, hardware.limit_threads(None):
            model = _load(self.source, self.layers, str(chosen), self.int8)
            width = next(model.parameters()).shape[-1]
            count, budget = workers.count(chosen, width), hardware.batch_tokens(chosen, width)
            # The first goes alone: it changes the tokenizer's settings, which threads cannot do.
            first, pieces = order[:1], _batches(order[1:], lengths[order[1:]], budget, count)
            bar = tqdm(total=len(order), disable=not verbose or len(order) <= 1000)

            def encode(numbers: Iterable[int]) -> np.ndarray:
                texts = [sentences[number] for number in numbers]
                vectors = model.encode(
                    texts, prompt=self.prompt, batch_size=len(texts), show_progress_bar=False
                )
                bar.update(len(texts))
                return vectors

            with bar, workers.side_by_side(count) as spread:
                vectors = [encode(first), *reversed(spread(encode, pieces[::-1]))]
        return np.concatenate(vectors)[np.argsort(order)]

    def _keys(self, sentences: Sequence[str]) -> list[bytes]:
        settings = (self.source.revision, self.prompt, self.layers, *["int8"] * self.int8)
        keys = (repr((*settings, sentence)).encode() for sentence in sentences)
        return [hashlib.blake2b(key, digest_size=20).digest() for key in keys]


def _batches(numbers: np.ndarray, chars: np.ndarray, budget: int, count: int) -> list[list[int]]:
    """Of texts that come by length: little padding, and a few texts spread over all workers."""
    tokens = np.minimum(chars / _CHARS_A_TOKEN + 4, MAX_SENTENCE_TOKENS)
    budget = min(budget, tokens.sum() / count / 2)
    batches: list[list[int]] = []
    shortest = 0.0
    for number, size in zip(numbers, tokens, strict=True):
        if not batches or len(batches[-1]) * size > budget or size > _MOST_PADDING * shortest:
            batches.append([])
            shortest = size
        batches[-1].append(number)
    return batches


def unload() -> None:
    _vectors.clear()
    unload_weights()


def unload_weights() -> None:
    _load.cache_clear()
    _tokenizers.clear()


@lru_cache(maxsize=2)
def _load(source: ModelSource, layers: int | None, device: str, in_int8: bool) -> Any:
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
    if in_int8:
        bert = model[0].auto_model
        with workers.side_by_side(hardware.count_threads()):
            int8.convert_layers(bert, bert.encoder, model.max_seq_length)
    return model
