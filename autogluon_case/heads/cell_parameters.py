"""This is all that is stored of a cell network: its settings, and what it has learnt."""

from dataclasses import dataclass, field

import numpy as np

from autogluon_case.heads.cell_inputs import FrozenInputs, LearnedInputs


@dataclass
class CellParameters:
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
    centre: float = 0.0
    spread: float = 1.0
