"""At depth 0 no layer runs, and a text's vector is the mean of its tokens' embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import numpy as np
from scipy import sparse

from autogluon_case.engine.backend import Backend
from autogluon_case.engine.files import checkpoint, prepared
from autogluon_case.engine.files.loading import is_plain, load_model, load_tokenizer
from autogluon_case.engine.files.prepared import Prepared
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.files.token_table import NAME, TokenTable, has_table, token_table
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.storage.state import record
from autogluon_case.table.formats import encode_texts
from autogluon_case.table.grams import split_by_length

_CHARS_AT_ONCE = 1 << 20


@record("token means")
@dataclass(frozen=True)
class TokenMeans(Backend):
    """One that ``is_direct`` reads the model's files itself, and needs no torch."""

    is_direct: bool = False

    is_worth_caching: ClassVar = False
    trial_tokens: ClassVar = 12_000
    max_tokens: ClassVar = None

    @classmethod
    def at(cls, source: ModelSource, in_int8: bool) -> "TokenMeans":
        is_direct = (in_int8 and prepared.is_held(source, NAME)) or has_table(source)
        return cls(source, is_direct, dtype="int8" if is_direct and in_int8 else "float32")

    @property
    def depth(self) -> int:
        return 0

    @property
    def layers_loaded(self) -> int | None:
        return 0 if self.is_direct else 1 if is_plain(self.source) else None

    def model_key(self) -> tuple[object, ...]:
        return type(self), self.source, self.is_direct, self.dtype

    def load(self) -> TokenTable:
        if self.is_direct:
            return token_table(self.source, self.dtype == "int8")
        import torch

        if self.source.is_sentence_model:  # It may hold only the encoder of its architecture.
            first = SentenceBackend(self.source, layers=1, device="cpu", dtype="float32")
            model = first.load()[0].auto_model
        else:
            model = load_model(self.source, torch.float32, layers=1)
        embedding = model.get_input_embeddings()
        with torch.no_grad():  # Through the module, which may be scaled or adapted.
            return TokenTable(embedding(torch.arange(len(embedding.weight))).numpy())

    def prepared(self, contexts: Sequence[Sequence[Row]]) -> dict[str, Prepared]:
        return self.model().prepared() if self.dtype == "int8" else {}

    def compute(self, prefix: Row, items: Sequence[str]) -> np.ndarray:
        table, means = self.model(), []
        for part in split_by_length(items, _CHARS_AT_ONCE):
            rows = self.token_ids(part)
            ids = np.fromiter(chain.from_iterable(rows), dtype=np.int32)
            distinct, positions = np.unique(ids, return_inverse=True)
            ends = np.cumsum([0, *map(len, rows)])
            counts = (np.ones(len(ids), np.float32), positions, ends)
            sums = sparse.csr_matrix(counts, (len(rows), len(distinct))) @ table.of(distinct)
            means.append(np.divide(sums, np.diff(ends).clip(1).astype("f4")[:, None], out=sums))
        return np.concatenate(means)

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        # A word has one token after a space, and another without.
        spaced = [" ".join(["", *text.split()]) for text in texts]
        load = checkpoint.own_tokenizer if self.is_direct else load_tokenizer
        return encode_texts(load(self.source), spaced)

    def shape(self, item: str) -> Row:
        return range(len(item) // 4 + 1)
