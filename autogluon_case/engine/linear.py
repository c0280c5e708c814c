"""A frozen linear map that uses oneDNN's packed weights and fused follow-ups where it can."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

TYPICAL_ROWS = 1024
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "swish": lambda x: F.silu(x, inplace=True),
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "sigmoid": torch.sigmoid,
}


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    # Packed kernels are only tested on x86.
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32


class Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.packed = can_pack(weight.device, weight.dtype)
        self.weight = weight.detach().contiguous()
        self.bias = None if bias is None else bias.detach()
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, TYPICAL_ROWS)

    def to(self, dtype: torch.dtype) -> "Linear":
        return Linear(
            self.weight.to_dense().to(dtype), None if self.bias is None else self.bias.to(dtype)
        )

    def __call__(self, x: Tensor, activation: str = "none") -> Tensor:
        if not self.packed:
            return ACTIVATIONS[activation](F.linear(x, self.weight, self.bias))
        variant = "tanh" if activation == "gelu" else ""
        return torch.ops.mkldnn._linear_pointwise(
            x, self.weight, self.bias, activation, [], variant
        )


class Gate(NamedTuple):
    """The first half of a gated feed-forward block."""

    gate: Linear
    up: Linear
    activation: str

    def to(self, dtype: torch.dtype) -> "Gate":
        return Gate(self.gate.to(dtype), self.up.to(dtype), self.activation)

    def __call__(self, x: Tensor) -> Tensor:
        return self.gate(x, self.activation).mul_(self.up(x))
