"""A sentence-transformers model's vector for each varied column."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import Cost, Run, Runtime, Timer
from autogluon_case.encoders.cellwise import CellwiseEncoder
from autogluon_case.engine.sentence_model import SentenceModel

_TRIAL_TOKENS = 8000
_TRIAL_QUANTILES = np.array([0.125, 0.375, 0.625, 0.875])
_TRIAL_LAYERS = 2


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
        texts.sort(key=len)
        tokens = np.array([len(ids) + 1 for ids in self.token_ids(texts)])
        # A few typical texts, each many times: as in the real work, batches are full and even.
        typical = np.searchsorted(tokens.cumsum(), tokens.sum() * _TRIAL_QUANTILES)
        copies = np.ceil(_TRIAL_TOKENS / len(typical) / tokens[typical]).astype(int)
        numbers = np.repeat(typical, copies)
        trial = [texts[number] for number in numbers]
        layers = min(self.depth, _TRIAL_LAYERS)
        timed = self.model if layers == self.depth else replace(self.model, layers=layers)

        def per_token(name: str, work: Callable[[list[str]], object]) -> float:
            def units() -> float:
                work(trial)
                return float(tokens[numbers].sum())

            return timer((name, self.source), units, lambda: work(trial[:2]))

        tokenising = per_token("sentence tokens", self.token_ids)
        whole = per_token(f"{layers} layers", lambda some: timed.compute(some, runtime.device))
        in_layers = max(whole - tokenising, whole / 2) * max(1, self.depth) / max(1, layers)
        new = 1 - self.model.count_stored(texts, runtime.cache_dir) / len(texts)
        return Cost(0.0, (tokenising + in_layers) * tokens.sum() / len(sample), new)
