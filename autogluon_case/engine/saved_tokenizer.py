"""A tokenizer as transformers set it up, kept so that a bundle is read without transformers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from autogluon_case.engine import prepared
from autogluon_case.engine.loading import load_tokenizer
from autogluon_case.engine.prepared import Prepared
from autogluon_case.engine.source import ModelSource
from autogluon_case.locking import guard_forks

_NAME = "tokenizer"


class SavedTokenizer:
    """What the plain and terse formats use of one of transformers'."""

    def __init__(self, held: Prepared) -> None:
        self.backend_tokenizer = Tokenizer.from_buffer(held.arrays["json"].tobytes())
        self.bos_token_id = held.settings["bos_token_id"]

    def __call__(self, text: str) -> dict[str, list[int]]:
        return {"input_ids": self.backend_tokenizer.encode(text).ids}

    def decode(self, ids: Sequence[int]) -> str:
        return self.backend_tokenizer.decode(ids, skip_special_tokens=False)


def tokenizer_of(source: ModelSource) -> Any:
    """The saved one, where a bundle holds it."""
    return load_saved(source) if prepared.is_held(source, _NAME) else load_tokenizer(source)


def prepared_tokenizer(source: ModelSource) -> dict[str, Prepared]:
    tokenizer = tokenizer_of(source)
    text = np.frombuffer(tokenizer.backend_tokenizer.to_str().encode(), np.uint8)
    return {_NAME: Prepared({"json": text}, {"bos_token_id": tokenizer.bos_token_id})}


@lru_cache(maxsize=16)
def load_saved(source: ModelSource) -> SavedTokenizer:
    guard_forks()
    held = prepared.read(source, _NAME)
    assert held is not None
    return SavedTokenizer(held)
