"""These loops take a token from floats to 8-bit steps while it is in the core's cache.

In torch each of their steps is a pass over a whole batch, and together those take as long as the
matmuls.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy import float32 as f32

from autogluon_case.engine.quantized.compiled import compiled, exp

BLOCK = 32
LARGEST = 127
ZERO = 128  # Steps are unsigned: for signed ones, oneDNN takes a kernel that is far too slow.

_GELU = 2 * (2 / np.pi) ** 0.5


@intrinsic
def _mix_block(_: Any, row: Any, start: Any, block: Any) -> Any:
    """Apply hadamard transforms of ``block`` channels, in place on ``BLOCK`` of them.

    Each step pairs channels within a vector register, which LLVM does not find in a loop.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, lanes = (ir.VectorType(kind, BLOCK) for kind in (ir.FloatType(), ir.IntType(32)))
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), floats.as_pointer())
        values = builder.load(place, align=4)
        for gap in (1 << power for power in range(BLOCK.bit_length() - 1)):
            others = builder.shuffle_vector(values, values, lanes([n ^ gap for n in range(BLOCK)]))
            signed = builder.fmul(values, floats([-1.0 if n & gap else 1.0 for n in range(BLOCK)]))
            is_within = builder.icmp_signed(">", arguments[2], arguments[2].type(gap))
            values = builder.select(is_within, builder.fadd(signed, others), values)
        builder.store(values, place, align=4)
        return context.get_dummy_value()

    return numba.void(row, start, block), write


@compiled
def _quantize(row: np.ndarray, block: int, steps: np.ndarray) -> f32:
    """Mix ``row``, which is padded to whole blocks, and return the size of a step."""
    for start in range(0, len(row), BLOCK):
        _mix_block(row, start, block)  # type: ignore[call-arg]
    # Without their signs, floats are in the order of their bits, and a NaN comes last.
    bits, largest = row.view(np.int32), np.int32(0)
    for channel in range(len(steps)):
        largest = max(largest, np.int32(bits[channel] & 0x7FFFFFFF))
    step = (np.int32(largest).view(f32) + f32(1e-30)) / f32(LARGEST)
    inverse = f32(1) / step
    for channel in range(len(steps)):
        steps[channel] = np.int32(row[channel] * inverse + f32(ZERO + 0.5))
    return step


@compiled
def quantize_rows(
    x: np.ndarray,
    smoothing: np.ndarray,
    block: int,
    steps: np.ndarray,
    step: np.ndarray,
    mean_square: np.ndarray,
) -> None:
    """Fill ``steps``, and for each token ``step`` and ``mean_square``."""
    row = np.zeros(len(smoothing) + -len(smoothing) % BLOCK, f32)
    for token in range(len(x)):
        square = f32(0)
        for channel in range(len(smoothing)):
            square += x[token, channel] * x[token, channel]
            row[channel] = x[token, channel] * smoothing[channel]
        step[token] = _quantize(row, block, steps[token])
        mean_square[token] = square / len(smoothing)


@compiled
def quantize_activated(
    products: np.ndarray,
    step: np.ndarray,
    bias: np.ndarray,
    is_gelu: bool,
    smoothing: np.ndarray,
    block: int,
    steps: np.ndarray,
) -> None:
    """Quantise ``activation(gate)``, times ``up`` if those products lie beside the gate's.

    ``step`` comes with the products' scales, and leaves with those of ``steps``.
    """
    width = len(smoothing)
    row, up_bias = np.zeros(width + -width % BLOCK, f32), bias[width:]
    has_up = len(up_bias) > 0
    slope, bend = (f32(_GELU), f32(0.044715 * _GELU)) if is_gelu else (f32(1), f32(0))
    for token in range(len(products)):
        gates, ups, scale = products[token], products[token, width:], step[token]
        for channel in range(width):
            gate = gates[channel] * scale + bias[channel]
            up = (ups[channel] * scale + up_bias[channel] if has_up else f32(1)) * smoothing[
                channel
            ]
            row[channel] = gate * up / (f32(1) + exp(-gate * (slope + bend * gate * gate)))
        step[token] = _quantize(row, block, steps[token])
