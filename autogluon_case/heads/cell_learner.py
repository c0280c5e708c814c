"""Trains a cell network, with early stopping."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from autogluon_case.encoders.blocks import Blocks, CellVectors
from autogluon_case.heads.base import Deadline, Examples, Head, TimeBudgetError
from autogluon_case.heads.cell_inputs import FrozenInputs, LearnedInputs
from autogluon_case.heads.cell_networks import CellNetwork
from autogluon_case.storage.state import record

_CELLS_AT_ONCE = 16_384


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

    def fit(
        self,
        blocks: Blocks,
        y: np.ndarray,
        weight: np.ndarray,
        deadline: Deadline,
        valid: Examples | None = None,
    ) -> None:
        self.centre, self.spread = float(y.mean()), float(y.std()) or 1.0
        with torch.random.fork_rng([] if self.device == "cpu" else [torch.device(self.device)]):
            torch.manual_seed(self.seed)
            network = self._new_network().to(self.device)
            self._train(network, Examples(blocks, y, weight), valid, deadline)

    def predict(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        outputs = _outputs(self._network, self.inputs(blocks))
        if self.n_classes:
            return outputs.softmax(dim=1).numpy()
        return outputs[:, 0].numpy() * self.spread + self.centre

    @cached_property
    def _network(self) -> CellNetwork:
        with torch.random.fork_rng([]):
            network = self._new_network()
        network.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()})
        return network

    def _new_network(self) -> CellNetwork:
        first = self.inputs.first_layer(self.width)
        return CellNetwork(first, self.architecture, self.n_classes or 1)

    def _train(
        self, network: CellNetwork, train: Examples, valid: Examples | None, deadline: Deadline
    ) -> None:
        index, table = _tensors(self.inputs(train.blocks), self.device)
        y, weight = (each.to(self.device) for each in self._targets(train))
        held = None if valid is None else (self.inputs(valid.blocks), *self._targets(valid))
        optimizer = torch.optim.AdamW(network.parameters(), self.learning_rate, fused=True)

        def finishes_epoch() -> bool:
            network.train()
            # Even batches: batch norm cannot take a last one of a single row.
            for rows in torch.randperm(len(y)).tensor_split(max(1, len(y) // self.batch_size)):
                if deadline.left < 0:
                    return False
                optimizer.zero_grad()
                self._loss(network(index[rows], table), y[rows], weight[rows]).backward()
                optimizer.step()
            return True

        best_loss, self.best_epoch = np.inf, 0
        for epoch in range(1, self.epochs + 1):
            if not finishes_epoch():
                break
            loss = float(self._loss(_outputs(network, held[0]), *held[1:])) if held else -epoch
            if loss < best_loss - self.min_delta:
                best_loss, self.best_epoch = loss, epoch
                self.weights = {n: w.cpu().numpy().copy() for n, w in network.state_dict().items()}
            if epoch - self.best_epoch >= self.patience:
                break
        if not self.best_epoch:
            raise TimeBudgetError("there was no time for one epoch")

    def _targets(self, examples: Examples) -> tuple[Tensor, Tensor]:
        if self.n_classes:
            y = torch.tensor(examples.y, dtype=torch.long)
        else:
            y = torch.tensor((examples.y - self.centre) / self.spread, dtype=torch.float32)
        return y, torch.tensor(examples.weight / examples.weight.mean(), dtype=torch.float32)

    def _loss(self, outputs: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        if self.n_classes:
            return (weight * F.cross_entropy(outputs, y, reduction="none")).mean()
        return (weight * (outputs[:, 0] - y) ** 2).mean()


def _tensors(cells: CellVectors, device: str | torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(cells.index).to(device), torch.from_numpy(cells.table).to(device)


def _outputs(network: CellNetwork, cells: CellVectors) -> Tensor:
    index, table = _tensors(cells, network.cells.identity.device)
    network.eval()
    with torch.no_grad():
        parts = index.split(max(1, _CELLS_AT_ONCE // index.shape[1]))
        return torch.cat([network(part, table).cpu() for part in parts])
