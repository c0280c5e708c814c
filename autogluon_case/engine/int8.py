"""Linear maps in 8-bit integers. Every token has a scale of its own.

A few channels of a model's activations are far larger than the rest, which would round to zero.
So part of each channel's size moves into the weights, and a Hadamard matrix then mixes each block
of channels. The weights undo both.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from scipy.linalg import hadamard
from torch import Tensor

from autogluon_case.engine.linear import ACTIVATIONS, TYPICAL_ROWS, Gate, Linear, can_pack

_BLOCK = 32
_LARGEST = 127
_ZERO = 128  # Inputs are unsigned: for signed ones, oneDNN takes a kernel that is far too slow.


@cache
def has_kernels() -> bool:
    """And they are exact on the worst input that we give them."""
    if not can_pack(torch.device("cpu"), torch.float32):
        return False
    weight = torch.full((_BLOCK, _BLOCK), _ZERO // 2, dtype=torch.int8)
    try:
        product = Packed(weight, torch.ones(_BLOCK))(_unsigned(torch.full((2, _BLOCK), _LARGEST)))
    except (AttributeError, RuntimeError):  # This build of torch lacks the operators.
        return False
    return bool((product == _BLOCK * _LARGEST * _ZERO // 2).all())


class Packed:
    def __init__(self, steps: Tensor, scale: Tensor) -> None:
        self._weight = torch.ops.onednn.qlinear_prepack(steps, [TYPICAL_ROWS, steps.shape[1]])
        self._scale, self._zeros = scale, torch.zeros(len(scale), dtype=torch.long)

    def __call__(self, steps: Tensor) -> Tensor:
        weights, output = (self._weight, self._scale, self._zeros, None), (1.0, 0, torch.float32)
        return torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, *weights, *output, "none", [], ""
        )


def _unsigned(steps: Tensor) -> Tensor:
    return steps.to(torch.int8).view(torch.uint8).bitwise_xor_(_ZERO)


class _Maps:
    """Maps of one input, which is rounded once. Without kernels, floats hold the integers."""

    def __init__(self, maps: list[Linear], sample: Tensor) -> None:
        weights = [each.weight.to_dense() for each in maps]
        inputs, columns = _root_mean_square(sample), _root_mean_square(torch.cat(weights))
        block = math.gcd(len(inputs), _BLOCK)
        smoothing = (columns / inputs).sqrt().view(-1, block, 1)
        mixing = torch.tensor(hadamard(block) / block**0.5).to(sample)
        self._mixing = mixing * smoothing
        self._is_packed = sample.device.type == "cpu" and has_kernels()
        self._maps = [self._rounded(_mixed(weight, mixing / smoothing)) for weight in weights]
        self._biases = [each.bias for each in maps]

    def __call__(self, x: Tensor) -> list[Tensor]:
        x = _mixed(x, self._mixing)
        scale = _largest(x).div_(_LARGEST)
        steps = x.mul_(1 / scale).round_()
        steps = _unsigned(steps) if self._is_packed else steps
        outputs = [each(steps).mul_(scale) for each in self._maps]
        return [y if b is None else y.add_(b) for y, b in zip(outputs, self._biases, strict=True)]

    def _rounded(self, weight: Tensor) -> Packed | Linear:
        # AVX2 adds two neighbouring products in 16 bits, so their weights share one range.
        pairs = weight[:, :-1:2] + weight[:, 1::2]
        scale = torch.maximum(_largest(weight), _largest(pairs)) / _LARGEST
        steps = (weight / scale).round_()
        if self._is_packed:
            return Packed(steps.to(torch.int8), scale[:, 0])
        return Linear(steps * scale)


def in_int8(part: Linear | Gate, sample: Tensor) -> Callable[[Tensor], Tensor]:
    """``sample`` is some of the part's input."""
    if isinstance(part, Linear):
        maps = _Maps([part], sample)
        return lambda x: maps(x)[0]
    both, activation = _Maps([part.gate, part.up], sample), ACTIVATIONS[part.activation]

    def gated(x: Tensor) -> Tensor:
        gate, up = both(x)
        return up.mul_(activation(gate))

    return gated


def _mixed(rows: Tensor, blocks: Tensor) -> Tensor:
    """Times the block-diagonal matrix."""
    mixed = rows.new_empty(len(rows), *blocks.shape[:2])
    torch.bmm(rows.view_as(mixed).transpose(0, 1), blocks, out=mixed.transpose(0, 1))
    return mixed.flatten(1)


def _root_mean_square(rows: Tensor) -> Tensor:
    """Of each channel, and never near zero: one that is idle here may not be so in a table."""
    sizes = rows.square().mean(0).sqrt()
    return sizes + 0.1 * sizes.median() + 1e-12


def _largest(rows: Tensor) -> Tensor:
    highest, lowest = rows.amax(1, keepdim=True), rows.amin(1, keepdim=True)
    return torch.maximum(highest, lowest.neg_()).clamp_(min=1e-30)
