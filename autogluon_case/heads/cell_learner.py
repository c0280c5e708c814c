"""This head is a cell network. torch is imported only when it runs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.base import Deadline, Examples, Head
from autogluon_case.heads.cell_parameters import CellParameters
from autogluon_case.storage.state import record


@record("cell learner")
@dataclass
class CellLearner(CellParameters, Head):
    """It trains a network on its ``inputs``, and builds that again from its ``weights``."""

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
