"""Depth 0: the mean of a model's token embeddings. No layer runs. Its items are texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import numpy as np
import torch

from autogluon_case.engine.backend import Backend
from autogluon_case.engine.batch import Row
from autogluon_case.engine.loading import is_plain, load_model, load_tokenizer
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.storage.state import record
from autogluon_case.table.formats import encode_texts
from autogluon_case.table.grams import split_by_length

_CHARS_AT_ONCE = 1 << 20


@record("token means")
@dataclass(frozen=True)
class TokenMeans(Backend):
    is_worth_caching: ClassVar = False
    trial_tokens: ClassVar = 12_000
    max_tokens: ClassVar = None

    @property
    def depth(self) -> int:
        return 0

    @property
    def layers_loaded(self) -> int | None:
        return 1 if is_plain(self.source) else None

    def resolve(self) -> tuple[torch.device, torch.dtype]:
        return torch.device("cpu"), torch.float32

    def load(self) -> torch.Tensor:
        if self.source.is_sentence_model:  # It may hold only the encoder of its architecture.
            first = SentenceBackend(self.source, layers=1, device="cpu", dtype="float32")
            model = first.load()[0].auto_model
        else:
            model = load_model(self.source, torch.float32, layers=1)
        embedding = model.get_input_embeddings()
        with torch.no_grad():  # Through the module, which may be scaled or adapted.
            return embedding(torch.arange(len(embedding.weight)))

    def compute(self, prefix: Row, items: Sequence[str]) -> np.ndarray:
        table, means = self.model(), []
        for part in split_by_length(items, _CHARS_AT_ONCE):
            rows = self.token_ids(part)
            ids = torch.from_numpy(np.fromiter(chain.from_iterable(rows), dtype=np.int64))
            offsets = torch.from_numpy(np.cumsum([0, *map(len, rows[:-1])]))
            means.append(torch.nn.functional.embedding_bag(ids, table, offsets, mode="mean"))
        return torch.cat(means).numpy()

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        # A word has one token after a space, and another without.
        spaced = [" ".join(["", *text.split()]) for text in texts]
        return encode_texts(load_tokenizer(self.source), spaced)

    def shape(self, item: str) -> Row:
        return range(len(item) // 4 + 1)
