"""A sentence-transformers model's vector for each varied column."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import Cost, Run, Runtime, Timer
from autogluon_case.encoders.cellwise import CellwiseEncoder
from autogluon_case.engine.sentence_model import SentenceModel

_TRIAL_TOKENS = 3000
_TRIAL_LAYERS = 3


@dataclass
class SentenceEncoder(CellwiseEncoder):
    model: SentenceModel
    depth: int

    @property
    def layers_loaded(self) -> int | None:
        return self.model.layers

    def describe(self) -> str:
        return f"a depth of {self.depth}" if self.depth else "static embeddings"

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        return self.model.token_ids(texts)

    def embed(self, texts: list[str], run: Run) -> np.ndarray:
        return self.model.encode(texts, run.runtime.device, cache_dir=run.runtime.cache_dir)

    def cut_share(self, sample: pd.DataFrame) -> float:
        lengths = [list(map(len, self.token_ids(texts))) for texts in self.texts(sample).values()]
        return float((np.max(lengths, axis=0) >= self.model.max_tokens).mean())

    def cost(self, sample: pd.DataFrame, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        texts = list(dict.fromkeys(t for block in self.texts(sample).values() for t in block))
        texts = [texts[number] for number in np.random.default_rng(0).permutation(len(texts))]
        tokens = np.array([len(ids) + 1 for ids in self.token_ids(texts)])
        count = 1 + int(np.searchsorted(tokens.cumsum(), _TRIAL_TOKENS))
        layers = min(self.depth, _TRIAL_LAYERS)
        timed = self.model if layers == self.depth else replace(self.model, layers=layers)

        def compute(size: int) -> float:
            timed.compute(texts[:size], runtime.device)
            return max(1, layers) * tokens[:size].sum()

        per_layer = timer("sentences", lambda: compute(count), lambda: compute(1))
        new = 1 - self.model.count_stored(texts, runtime.cache_dir) / len(texts)
        return Cost(0.0, max(1, self.depth) * per_layer * tokens.sum() / len(sample), new)
