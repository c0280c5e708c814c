"""Depth 0: the mean of a model's token embeddings. No layer runs."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import torch

from autogluon_case.encoders import packing
from autogluon_case.encoders.base import SAMPLE_ROWS, Cost, Run, Runtime, Timer
from autogluon_case.encoders.cellwise import CellwiseEncoder
from autogluon_case.encoders.projection import Projection
from autogluon_case.engine.loading import is_plain, load_token_embeddings, load_tokenizer
from autogluon_case.text.formats import encode_texts
from autogluon_case.text.grams import split_by_length

_CHARS_AT_ONCE = 1 << 20
_TRIAL_CHARS = 50_000
_PCA_PASSES = 8  # Fitting it takes as long as applying it so many times.


@dataclass
class TokenEncoder(CellwiseEncoder):
    depth = 0

    @property
    def layers_loaded(self) -> int | None:
        return 1 if is_plain(self.source) else None

    def describe(self) -> str:
        return f"token embeddings only, cells of up to {self.cell_chars:,} characters"

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        # A word has one token after a space, and another without.
        spaced = [" ".join(["", *text.split()]) for text in texts]
        return encode_texts(load_tokenizer(self.source), spaced)

    def embed(self, texts: list[str], run: Run) -> np.ndarray:
        table, means = load_token_embeddings(self.source), []
        for part in split_by_length(texts, _CHARS_AT_ONCE):
            rows = self.token_ids(part)
            ids = torch.from_numpy(np.fromiter(chain.from_iterable(rows), dtype=np.int64))
            offsets = torch.from_numpy(np.cumsum([0, *map(len, rows[:-1])]))
            means.append(torch.nn.functional.embedding_bag(ids, table, offsets, mode="mean"))
        return torch.cat(means).numpy()

    def cut_share(self, sample: pd.DataFrame) -> float:
        lengths = [[len(text) for text in texts] for texts in self.texts(sample).values()]
        return float((np.max(lengths, axis=0) >= self.cell_chars).mean())

    def cost(self, sample: pd.DataFrame, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        chars = np.array([len(prompt) + 1 for prompt in self.prompts(sample)])
        count = 1 + int(np.searchsorted(chars.cumsum(), _TRIAL_CHARS))

        def encode(rows: int) -> float:
            with closing(Run(Runtime(), rows)) as run:
                self.encode(sample.head(rows), run)
            return float(chars[:rows].sum())

        def project() -> float:
            """At this depth, what follows the model counts too."""
            width = len(self.texts(sample.head(1))) * load_token_embeddings(self.source).shape[1]
            ones = np.ones((len(sample), width), np.float32)
            projection = Projection(ones[0], ones[0], ones[:32])
            projection.rotated(scaled := projection.scaled(ones))
            return len(packing.pack(scaled, {"all": width}))

        per_char = timer(("tokens", self.cell_chars), lambda: encode(count), lambda: encode(1))
        reading, afterwards = per_char * chars.mean(), timer("projecting", project, project)
        setup = min(n_rows, SAMPLE_ROWS) * (reading + _PCA_PASSES * afterwards)
        return Cost(setup, reading + afterwards)
