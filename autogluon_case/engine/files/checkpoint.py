"""A model's files are read here without transformers or torch, which take seconds to import."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from autogluon_case.engine.files import hub
from autogluon_case.engine.files.hub import ModelUnavailableError
from autogluon_case.engine.files.loading import text_config
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.locking import guard_forks, locked

TOKENIZER = "tokenizer.json"
_SIZES = ("num_hidden_layers", "hidden_size", "max_position_embeddings", "vocab_size")
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Sizes(NamedTuple):
    layers: int
    width: int
    window: int  # The longest sequence that the model reads.
    tokens: int
    bytes_stored: int  # For each weight.


class DirectTokenizer:
    """It does as much of a tokenizer of transformers as the plain and terse formats use."""

    def __init__(self, source: ModelSource) -> None:
        self.backend_tokenizer = own_tokenizer(source)

    def __call__(self, text: str) -> dict[str, list[int]]:
        return {"input_ids": self.backend_tokenizer.encode(text).ids}

    @property
    def bos_token_id(self) -> int | None:
        self.backend_tokenizer.no_padding()
        return next(iter(self("")["input_ids"]), None)

    def decode(self, ids: list[int]) -> str:
        return self.backend_tokenizer.decode(ids, skip_special_tokens=False)


@lru_cache(maxsize=16)
def sizes_of(source: ModelSource) -> Sizes:
    """Return a model's sizes, from transformers where it has names of its own for them."""
    config = settings_of(source, "config.json")
    is_half = "16" in str(config.get("dtype") or config.get("torch_dtype"))
    if "text_config" in config or not all(config.get(name) for name in _SIZES):
        config = {name: getattr(text_config(source), name, None) for name in _SIZES}
    layers, width, window, tokens = (config[name] for name in _SIZES)
    return Sizes(layers, width, window or 2048, tokens or 0, 2 if is_half else 4)


def settings_of(source: ModelSource, name: str) -> Any:
    """Return one of a model's JSON files, or an empty dict if it has none of that name."""
    path = source.folder() / name
    with _explained(source, path):
        return json.loads(path.read_bytes()) if path.exists() else {}


def is_direct(source: ModelSource) -> bool:
    """Tell whether a model's tokenizer and weights are just what their files hold."""
    folder, config = source.folder(), settings_of(source, "config.json")
    is_changed = config.get("quantization_config") or (folder / "adapter_config.json").exists()
    return (folder / TOKENIZER).exists() and not is_changed


@lru_cache(maxsize=16)
@locked
def own_tokenizer(source: ModelSource) -> Tokenizer:
    """Load a model's tokenizer straight from its file."""
    guard_forks()
    with _explained(source, path := source.folder() / TOKENIZER):
        return Tokenizer.from_file(str(path))


def weights_of(source: ModelSource) -> dict[str, np.ndarray]:
    """Map the weights into memory, to be read through ``floats``, since numpy has no bfloat16."""
    folder, found = source.folder(), dict[str, np.ndarray]()
    for path in (folder / name for name in hub.weight_files(folder)):
        with _explained(source, path):
            file = np.asarray(np.memmap(path, mode="r"))
            start = 8 + int.from_bytes(file[:8].tobytes(), "little")
            for name, entry in json.loads(file[8:start].tobytes()).items():
                if dtype := _DTYPES.get(entry.get("dtype")):
                    own = file[start:][slice(*entry["data_offsets"])]
                    found[name] = own.view(dtype).reshape(entry["shape"])
    return found


def floats(stored: np.ndarray) -> np.ndarray:
    """Return a copy in float32, of which bfloat16 is the upper half."""
    if stored.dtype == np.uint16:
        return np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
    return stored.astype(np.float32)


@contextmanager
def _explained(source: ModelSource, path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise ModelUnavailableError(
            f"Could not load {source.name!r} (revision {source.revision}): {path.name} is damaged "
            f"or missing. Download or save it again. {error}"
        ) from error
