"""Formats up to 8 may run a sentence model in int8 within transformers' own pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from autogluon_case.engine.passes.linear import Linear
from autogluon_case.engine.quantized.int8 import Map, calibration_ids
from autogluon_case.engine.running import threads, workers


class _Module(torch.nn.Module):
    """It stands in for a ``Linear`` of transformers. Its first input calibrates it."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._map: Callable[[Tensor], Tensor] = Linear(linear.weight, linear.bias)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        y = self._map(rows)
        if isinstance(self._map, Linear):
            self._map = Map.of([self._map], rows)
        return y.view(*x.shape[:-1], -1)


def round_layers(bert: Any, most_tokens: int) -> None:
    """Turn the linear maps in the layers of transformers' ``bert`` to int8."""
    for name, module in list(bert.encoder.named_modules()):
        if isinstance(module, torch.nn.Linear):
            bert.encoder.set_submodule(name, _Module(module))
    with workers.side_by_side(threads.count_threads()), torch.no_grad():
        bert(torch.tensor([calibration_ids(bert.config.vocab_size)[:most_tokens]]))
