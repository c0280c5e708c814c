"""Trains a cell network, with early stopping."""

import copy
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from autogluon_case.encoders.cells import CellVectors
from autogluon_case.encoders.plan import TimeBudgetError
from autogluon_case.heads.cell_inputs import FrozenInputs, LearnedInputs
from autogluon_case.heads.cell_networks import CellNetwork

_CELLS_AT_ONCE = 16_384


class Examples(NamedTuple):
    texts: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None = None


@dataclass
class CellLearner:
    """``n_classes=None`` is regression. Classes are numbered from 0."""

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

    def fit(
        self, train: Examples, valid: Examples | None = None, deadline: float = np.inf
    ) -> "CellLearner":
        self.centre_, self.spread_ = float(train.y.mean()), float(train.y.std()) or 1.0
        cells = self.inputs(train.texts)
        held = None if valid is None else (self.inputs(valid.texts), *self._targets(valid))
        with torch.random.fork_rng([] if self.device == "cpu" else [torch.device(self.device)]):
            torch.manual_seed(self.seed)
            first = self.inputs.first_layer(cells, self.width)
            self.network_ = CellNetwork(first, self.architecture, self.n_classes or 1).to(
                self.device
            )
            self._train(cells, *self._targets(train), held, deadline)
        self.network_.cpu()  # So that it opens without a GPU.
        return self

    def predict(self, texts: pd.DataFrame) -> np.ndarray:
        return self._outputs(self.inputs(texts))[:, 0].numpy() * self.spread_ + self.centre_

    def predict_proba(self, texts: pd.DataFrame) -> np.ndarray:
        return self._outputs(self.inputs(texts)).softmax(dim=1).numpy()

    def _train(
        self,
        cells: CellVectors,
        y: Tensor,
        weight: Tensor,
        held: tuple[CellVectors, Tensor, Tensor] | None,
        deadline: float,
    ) -> None:
        index, table = (torch.from_numpy(a).to(self.device) for a in (cells.index, cells.table))
        y, weight = y.to(self.device), weight.to(self.device)
        optimizer = torch.optim.AdamW(self.network_.parameters(), self.learning_rate, fused=True)

        def finishes_epoch() -> bool:
            self.network_.train()
            # Even batches: batch norm cannot take a last one of a single row.
            for rows in torch.randperm(len(y)).tensor_split(max(1, len(y) // self.batch_size)):
                if time.monotonic() > deadline:
                    return False
                optimizer.zero_grad()
                self._loss(self.network_(index[rows], table), y[rows], weight[rows]).backward()
                optimizer.step()
            return True

        best_loss, best_state, self.best_epoch_ = np.inf, None, 0
        for epoch in range(1, self.epochs + 1):
            if not finishes_epoch():
                break
            loss = -epoch if held is None else float(self._loss(self._outputs(held[0]), *held[1:]))
            if loss < best_loss - self.min_delta:
                best_loss, self.best_epoch_ = loss, epoch
                best_state = copy.deepcopy(self.network_.state_dict())
            if epoch - self.best_epoch_ >= self.patience:
                break
        if best_state is None:
            raise TimeBudgetError("there was no time for one epoch")
        self.network_.load_state_dict(best_state)

    def _targets(self, examples: Examples) -> tuple[Tensor, Tensor]:
        weight = np.ones(len(examples.y)) if examples.weight is None else examples.weight
        if self.n_classes:
            y = torch.tensor(examples.y, dtype=torch.long)
        else:
            y = torch.tensor((examples.y - self.centre_) / self.spread_, dtype=torch.float32)
        return y, torch.tensor(weight / weight.mean(), dtype=torch.float32)

    def _loss(self, outputs: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        if self.n_classes:
            return (weight * F.cross_entropy(outputs, y, reduction="none")).mean()
        return (weight * (outputs[:, 0] - y) ** 2).mean()

    def _outputs(self, cells: CellVectors) -> Tensor:
        device = self.network_.cells.identity.device
        index, table = (torch.from_numpy(a).to(device) for a in (cells.index, cells.table))
        self.network_.eval()
        with torch.no_grad():
            parts = index.split(max(1, _CELLS_AT_ONCE // index.shape[1]))
            return torch.cat([self.network_(part, table).cpu() for part in parts])
