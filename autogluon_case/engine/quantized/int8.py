"""These linear maps work in 8-bit integers. Every token has a scale of its own.

A few channels of a model's activations are far larger than the rest, which would round to zero.
So part of each channel's size moves into the weights, and a Hadamard matrix then mixes each block
of channels. The weights undo both.
"""

import math
from abc import ABC, abstractmethod
from functools import cache

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor

from autogluon_case.engine.passes.linear import (
    TYPICAL_ROWS,
    FeedForward,
    Linear,
    Normalised,
    can_pack,
    normalise,
)
from autogluon_case.engine.quantized.quantize import (
    BLOCK,
    LARGEST,
    ZERO,
    quantize_activated,
    quantize_rows,
)

_CALIBRATION_TOKENS = 192


@cache
def has_kernels() -> bool:
    """Tell whether torch has int8 kernels here that are exact on the worst input we give them."""
    if not can_pack(torch.device("cpu"), torch.float32):
        return False
    weight = torch.full((BLOCK, BLOCK), ZERO // 2, dtype=torch.int8)
    steps = torch.full((2, BLOCK), ZERO + LARGEST, dtype=torch.uint8)
    try:
        product = Packed(weight, torch.ones(BLOCK))(steps)
    except (AttributeError, RuntimeError):  # This build of torch lacks the operators.
        return False
    return bool((product == BLOCK * LARGEST * ZERO // 2).all())


class Packed:
    """It multiplies 8-bit steps. Without kernels, floats hold the integers."""

    def __init__(self, steps: Tensor, scale: Tensor, has_kernels: bool = True) -> None:
        self.scale, self._zeros = scale.clone(), torch.zeros(len(scale), dtype=torch.long)
        self._floats = None if has_kernels else Linear(steps * scale[:, None])
        if has_kernels:
            self._weight = torch.ops.onednn.qlinear_prepack(steps, [TYPICAL_ROWS, steps.shape[1]])

    def __call__(self, steps: Tensor) -> Tensor:
        if self._floats:
            return self._floats(steps.float().sub_(ZERO))
        weights, output = (self._weight, self.scale, self._zeros, None), (1.0, 0, torch.float32)
        return torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, ZERO, *weights, *output, "none", [], ""
        )

    def steps(self) -> Tensor:
        if self._floats:
            return (self._floats.weight.to_dense() / self.scale[:, None]).round_().to(torch.int8)
        return self._weight.to_dense().T


class Quantized(ABC):
    @abstractmethod
    def __call__(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """Return the part's output. ``onto`` is added in the pass that rescales it."""


class Map(Quantized):
    """It runs several maps of one input, side by side. With ``eps``, they normalise it first."""

    def __init__(
        self,
        steps: Tensor,
        scale: Tensor,
        smoothing: Tensor,
        bias: Tensor | None = None,
        eps: float | None = None,
    ) -> None:
        self.product, self._eps = Packed(steps, scale, has_kernels()), eps
        self.smoothing, self.block = smoothing.numpy().copy(), math.gcd(len(smoothing), BLOCK)
        self.shift = np.zeros(len(scale), np.float32) if bias is None else bias.numpy().copy()
        self.bias = None if bias is None else torch.from_numpy(self.shift)

    @classmethod
    def of(cls, maps: list[Linear], sample: Tensor, eps: float | None = None) -> "Map":
        weight = torch.cat([each.weight.to_dense() for each in maps])
        inputs = _root_mean_square(sample if eps is None else normalise(sample, eps))
        smoothing, block = (_root_mean_square(weight) / inputs).sqrt(), math.gcd(len(inputs), BLOCK)
        mixing = torch.tensor(hadamard(block) / block**0.5).to(sample)
        mixed = ((weight / smoothing).view(len(weight), -1, block) @ mixing).flatten(1)
        biases = [each.bias for each in maps if each.bias is not None]
        bias = torch.cat(biases) if biases else None
        return cls(*_rounded(mixed), smoothing / block**0.5, bias, eps)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that make it again."""
        own = {"steps": self.product.steps().numpy(), "scale": self.product.scale.numpy()}
        return (
            own
            | {"smoothing": self.smoothing}
            | ({} if self.bias is None else {"bias": self.shift})
        )

    def quantize(self, x: Tensor) -> tuple[Tensor, np.ndarray]:
        """Return the steps, and each token's scale."""
        steps, sizes = torch.empty(x.shape, dtype=torch.uint8), np.empty((2, len(x)), np.float32)
        quantize_rows(x.contiguous().numpy(), self.smoothing, self.block, steps.numpy(), *sizes)
        scale, square = sizes
        return steps, scale if self._eps is None else scale / np.sqrt(square + self._eps)

    def activated_for(
        self, down: "Map", x: Tensor, is_gelu: bool = True
    ) -> tuple[Tensor, np.ndarray]:
        """Return its activated output as ``down.quantize`` would.

        Of two maps, the first is a gate.
        """
        steps, scale = self.quantize(x)
        products = self.product(steps).numpy()
        steps = torch.empty(len(x), len(down.smoothing), dtype=torch.uint8)
        quantize_activated(
            products, scale, self.shift, is_gelu, down.smoothing, down.block, steps.numpy()
        )
        return steps, scale

    def apply(self, steps: Tensor, scale: np.ndarray, onto: Tensor | None) -> Tensor:
        y, scales = self.product(steps), torch.from_numpy(scale)[:, None]
        if self.bias is not None:
            onto = self.bias if onto is None else onto + self.bias
        return y.mul_(scales) if onto is None else torch.addcmul(onto, y, scales, out=y)

    def __call__(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        return self.apply(*self.quantize(x), onto)


class Gated(Quantized):
    def __init__(self, both: Map, down: Map, is_gelu: bool) -> None:
        self.both, self.down, self.is_gelu = both, down, is_gelu

    def __call__(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        return self.down.apply(*self.both.activated_for(self.down, x, self.is_gelu), onto)


def in_int8(part: Linear | Normalised | FeedForward, sample: Tensor) -> Quantized:
    """Return a part in int8, calibrated on a ``sample`` of its input."""
    if isinstance(part, FeedForward):
        both = Map.of([part.gate, part.up], sample, part.eps)
        return Gated(both, Map.of([part.down], part.hidden(sample)), part.activation == "gelu")
    if isinstance(part, Normalised):
        return Map.of([part.linear], sample, part.eps)
    return Map.of([part], sample)


def calibration_ids(vocabulary: int) -> list[int]:
    """Return random tokens, which show the large channels as well as text does, in any language."""
    common = max(vocabulary // 4, 1)  # Most vocabularies are in order of frequency.
    return np.random.RandomState(0).randint(common, size=_CALIBRATION_TOKENS).tolist()


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the steps, and each row's scale."""
    # AVX2 adds two neighbouring products in 16 bits, so their weights share one range.
    pairs = weight[:, :-1:2] + weight[:, 1::2]
    scale = torch.maximum(_largest(weight), _largest(pairs)) / LARGEST
    return (weight / scale).round_().to(torch.int8), scale[:, 0]


def _root_mean_square(rows: Tensor) -> Tensor:
    """Return each channel's size, floored: one that is idle here may not be so in a table."""
    sizes = rows.square().mean(0).sqrt()
    return sizes + 0.1 * sizes.median() + 1e-12


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(1, keepdim=True).clamp_(min=1e-30)
