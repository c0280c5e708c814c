"""A frozen linear map uses oneDNN's packed weights and fused follow-ups where it can."""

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
    """Tell whether oneDNN can pack weights of this type on this device."""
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


def normalise(x: Tensor, eps: float, weight: Tensor | None = None) -> Tensor:
    """Return the RMS norm of ``x``, in float32."""
    x = x.float()
    scale = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    x = x * scale.square_().div_(x.shape[-1]).add_(eps).rsqrt_()
    return x if weight is None else x.mul_(weight)


class Normalised(NamedTuple):
    """This is a map of its input scaled to a root mean square of one."""

    linear: Linear
    eps: float

    def to(self, dtype: torch.dtype) -> "Normalised":
        return self._replace(linear=self.linear.to(dtype))

    def __call__(self, x: Tensor) -> Tensor:
        return self.linear(normalise(x, self.eps).to(self.linear.weight.dtype))


class FeedForward(NamedTuple):
    """This is a gated block, which normalises its input too."""

    gate: Linear
    up: Linear
    down: Linear
    activation: str
    eps: float

    def to(self, dtype: torch.dtype) -> "FeedForward":
        return self._replace(
            gate=self.gate.to(dtype), up=self.up.to(dtype), down=self.down.to(dtype)
        )

    def hidden(self, x: Tensor) -> Tensor:
        x = normalise(x, self.eps).to(self.up.weight.dtype)
        return self.gate(x, self.activation).mul_(self.up(x))

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(self.hidden(x))
