"""A cell network as a head. torch is imported only when it runs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.base import Deadline, Examples, Head
from autogluon_case.heads.cell_inputs import FrozenInputs, LearnedInputs
from autogluon_case.storage.state import record


@record("cell learner")
@dataclass
class CellLearner(Head):
    """``n_classes=None`` is regression. ``device`` is where it trains; it predicts on the CPU."""

    inputs: FrozenInputs | LearnedInputs
    architecture: str
    n_classes: int | None
    width: int = 64
    epochs: int = 100
    patience: int = 10
    min_delta: float = 0.0
    learning_rate: float = 1e-3
    batch_size: int = 64
    device: str = "cpu"
    seed: int = 0
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    best_epoch: int = 0
    _network: Any = field(default=None, repr=False)

    def fit(
        self,
        blocks: Blocks,
        y: np.ndarray,
        weight: np.ndarray,
        deadline: Deadline,
        valid: Examples | None = None,
    ) -> None:
        from autogluon_case.heads import cell_training

        self.centre, self.spread = float(y.mean()), float(y.std()) or 1.0
        cell_training.fit(self, Examples(blocks, y, weight), valid, deadline)

    def predict(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        from autogluon_case.heads import cell_training

        if self._network is None:
            self._network = cell_training.trained_network(self)
        outputs = cell_training.outputs_of(self._network, self.inputs(blocks))
        if self.n_classes:
            return outputs.softmax(dim=1).numpy()
        return outputs[:, 0].numpy() * self.spread + self.centre
