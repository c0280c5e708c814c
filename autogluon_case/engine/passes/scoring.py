"""Alternative endings get their log-probabilities from one reading of each row."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from autogluon_case.engine.causal import runs_on_our_decoder
from autogluon_case.engine.files.loading import load_model, text_config
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.backbone import Backbone
from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.linear import Linear
from autogluon_case.engine.passes.rows import Row
from autogluon_case.locking import locked

_POSITIONS_AT_ONCE = 128


class Scorer:
    def __init__(self, source: ModelSource, device: torch.device, dtype: torch.dtype) -> None:
        config = text_config(source)
        if not runs_on_our_decoder(source):
            raise ValueError(
                f"CASEClassifier supports Llama, Mistral, Qwen and Gemma 3 models, "
                f"with no adapter or quantisation, and not this {config.model_type!r} one."
            )
        model = load_model(source, dtype, head=True)
        self.head = Linear(model.lm_head.weight.to(device))
        self.softcap = getattr(config, "final_logit_softcapping", None)
        self.depth, self.device = config.num_hidden_layers, device
        self.backbone = Backbone(model.model, self.depth, device)

    def log_probabilities(
        self, prefix: Row, rows: Sequence[Row], endings: Sequence[Row]
    ) -> np.ndarray:
        """Return the log-probability of each whole ending after each row, as (rows, endings)."""
        tails = [ending[:-1] for ending in endings]
        tail = [token for tokens in tails for token in tokens]
        # Position 0 is the trunk's last token, which predicts every ending's first.
        starts = np.cumsum([1] + [len(tokens) for tokens in tails])
        positions = [
            p for s, t in zip(starts, tails, strict=False) for p in [0, *range(s, s + len(t))]
        ]
        targets = torch.tensor([token for ending in endings for token in ending])
        owner = torch.repeat_interleave(torch.tensor([len(ending) for ending in endings]))

        def read(primed: Any, batch: Batch, _: list[int]) -> torch.Tensor:
            batch.fork([len(tokens) for tokens in tails])
            states = self.backbone.decoder.states(primed, batch, [self.depth])[self.depth]
            states = states[(batch.last[:, None] - len(tail) + torch.tensor(positions)).flatten()]
            wanted = targets.repeat(len(batch.rows))
            parts = zip(
                states.split(_POSITIONS_AT_ONCE), wanted.split(_POSITIONS_AT_ONCE), strict=True
            )
            steps = torch.cat([self._log_probability(*part) for part in parts]).view(
                len(batch.rows), -1
            )
            return torch.zeros(len(steps), len(endings)).index_add_(1, owner, steps)

        return self.backbone.run(prefix, [[*row, *tail] for row in rows], read, share=False)

    def _log_probability(self, states: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.head(states.to(self.device, self.backbone.dtype)).float()
        if self.softcap:
            logits = self.softcap * torch.tanh(logits / self.softcap)
        return logits.log_softmax(-1).gather(1, tokens.to(self.device)[:, None])[:, 0].cpu()


load_scorer = locked(lru_cache(maxsize=1)(Scorer))
