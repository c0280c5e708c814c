"""These functions train a cell network, with early stopping, and run it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from autogluon_case.encoders.blocks import CellVectors
from autogluon_case.heads.base import Deadline, Examples, TimeBudgetError
from autogluon_case.heads.cell_inputs import FrozenInputs
from autogluon_case.heads.cell_parameters import CellParameters
from autogluon_case.heads.networks import CellNetwork, FrozenCells, LearnedCells

_CELLS_AT_ONCE = 16_384


def fit(
    learner: CellParameters, train: Examples, valid: Examples | None, deadline: Deadline
) -> None:
    """Train the network, and set the learner's ``weights`` and ``best_epoch``."""
    with torch.random.fork_rng([] if learner.device == "cpu" else [torch.device(learner.device)]):
        torch.manual_seed(learner.seed)
        _train(learner, _new_network(learner).to(learner.device), train, valid, deadline)


def trained_network(learner: CellParameters) -> CellNetwork:
    """Build the network from its stored weights."""
    with torch.random.fork_rng([]):
        network = _new_network(learner)
    network.load_state_dict({name: torch.tensor(w) for name, w in learner.weights.items()})
    return network


def _new_network(learner: CellParameters) -> CellNetwork:
    inputs, width = learner.inputs, learner.width
    first = (
        FrozenCells(torch.tensor(inputs.means), inputs.spread, width)
        if isinstance(inputs, FrozenInputs)
        else LearnedCells(len(inputs.means), len(inputs.levels), width)
    )
    return CellNetwork(first, learner.architecture, learner.n_classes or 1)


def _train(
    learner: CellParameters,
    network: CellNetwork,
    train: Examples,
    valid: Examples | None,
    deadline: Deadline,
) -> None:
    index, table = _tensors(learner.inputs(train.blocks), learner.device)
    y, weight = (each.to(learner.device) for each in _targets(learner, train))
    held = None if valid is None else (learner.inputs(valid.blocks), *_targets(learner, valid))
    optimizer = torch.optim.AdamW(network.parameters(), learner.learning_rate, fused=True)

    def finishes_epoch() -> bool:
        network.train()
        # Even batches: batch norm cannot take a last one of a single row.
        for rows in torch.randperm(len(y)).tensor_split(max(1, len(y) // learner.batch_size)):
            if deadline.left < 0:
                return False
            optimizer.zero_grad()
            _loss(learner, network(index[rows], table), y[rows], weight[rows]).backward()
            optimizer.step()
        return True

    best_loss, learner.best_epoch = np.inf, 0
    for epoch in range(1, learner.epochs + 1):
        if not finishes_epoch():
            break
        loss = float(_loss(learner, outputs_of(network, held[0]), *held[1:])) if held else -epoch
        if loss < best_loss - learner.min_delta:
            best_loss, learner.best_epoch = loss, epoch
            learner.weights = {n: w.cpu().numpy().copy() for n, w in network.state_dict().items()}
        if epoch - learner.best_epoch >= learner.patience:
            break
    if not learner.best_epoch:
        raise TimeBudgetError("there was no time for one epoch")


def _targets(learner: CellParameters, examples: Examples) -> tuple[Tensor, Tensor]:
    if learner.n_classes:
        y = torch.tensor(examples.y, dtype=torch.long)
    else:
        y = torch.tensor((examples.y - learner.centre) / learner.spread, dtype=torch.float32)
    return y, torch.tensor(examples.weight / examples.weight.mean(), dtype=torch.float32)


def _loss(learner: CellParameters, outputs: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    if learner.n_classes:
        return (weight * F.cross_entropy(outputs, y, reduction="none")).mean()
    return (weight * (outputs[:, 0] - y) ** 2).mean()


def _tensors(cells: CellVectors, device: str | torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(cells.index).to(device), torch.from_numpy(cells.table).to(device)


def outputs_of(network: CellNetwork, cells: CellVectors) -> Tensor:
    """Run the network on some rows, in batches of a bounded size."""
    index, table = _tensors(cells, network.cells.identity.device)
    network.eval()
    with torch.no_grad():
        parts = index.split(max(1, _CELLS_AT_ONCE // index.shape[1]))
        return torch.cat([network(part, table).cpu() for part in parts])
