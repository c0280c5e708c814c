"""These loops run between BERT's matmuls. Each takes one's products, and every token's scale."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32 as f32

from autogluon_case.engine.quantized.compiled import compiled, exp

LANES = 16  # A head's width must be a multiple.
_ROWS = 6  # Of a tile. Its sums fill AVX2's registers.


@intrinsic
def _tile(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any, depth: Any) -> Any:
    """Write the tile of ``left[:, :depth] @ right[:depth]`` at that row and column into ``out``.

    The sums stay in registers, which LLVM does not find in a loop. BLAS is too slow to start.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, (row, column, depth) = ir.VectorType(ir.FloatType(), LANES), arguments[3:]
        rows = [builder.add(row, row.type(n)) for n in range(_ROWS)]
        first_lane = ir.VectorType(ir.IntType(32), LANES)(None)

        def place(number: int, *index: Any) -> Any:
            kind = signature.args[number]
            array = context.make_array(kind)(context, builder, arguments[number])
            found = cgutils.get_item_pointer(context, builder, kind, array, index)
            return builder.bitcast(found, vector.as_pointer()) if number else found

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            values = builder.load(place(1, loop.index, column), align=4)
            for own, total in zip(rows, sums, strict=True):
                factor = builder.load(place(0, own, loop.index))
                factors = builder.insert_element(vector(None), factor, ir.IntType(32)(0))
                factors = builder.shuffle_vector(factors, factors, first_lane)
                product = builder.fmul(factors, values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for own, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), place(2, own, column), align=4)
        return context.get_dummy_value()

    return numba.void(left, right, out, numba.intp, numba.intp, numba.intp), write


@compiled
def attend(
    products: np.ndarray,
    step: np.ndarray,
    bias: np.ndarray,
    ends: np.ndarray,
    longest: int,
    width: int,
    output: np.ndarray,
) -> None:
    """Attend within each text, which lies between two ``ends``. A head is ``width`` wide."""
    whole, padded = output.shape[1], longest + -longest % LANES
    queries, keys = np.zeros((longest + _ROWS, width), f32), np.zeros((width, padded), f32)
    values, scores = np.zeros((longest, width), f32), np.zeros((_ROWS, padded), f32)
    sums, totals = np.zeros((_ROWS, width), f32), np.zeros(_ROWS, f32)
    for text in range(len(ends) - 1):
        start, length = ends[text], ends[text + 1] - ends[text]
        columns = length + -length % LANES
        for first in range(0, whole, width):
            # Unsigned, so that no index is checked for counting from the end.
            q, k, v = np.uint64(first), np.uint64(first + whole), np.uint64(first + 2 * whole)
            for n in range(length):
                token, scale = np.uint64(start + n), step[start + n]
                for i in range(np.uint64(width)):
                    queries[n, i] = products[token, q + i] * scale + bias[q + i]
                    values[n, i] = products[token, v + i] * scale + bias[v + i]
                for i in range(np.uint64(width)):
                    # The keys' bias would move all of a query's scores alike.
                    keys[i, n] = products[token, k + i] * scale
            for top in range(0, length, _ROWS):
                some, count = queries[top:], min(_ROWS, length - top)
                for column in range(0, columns, LANES):
                    _tile(some, keys, scores, 0, column, width)  # type: ignore[call-arg]
                for n in range(count):
                    totals[n] = _exponentiate(scores[n], length, columns)
                for column in range(0, width, LANES):
                    _tile(scores, values, sums, 0, column, length)  # type: ignore[call-arg]
                for n in range(count):
                    token, inverse = np.uint64(start + top + n), f32(1) / totals[n]
                    for i in range(np.uint64(width)):
                        output[token, q + i] = sums[n, i] * inverse


@compiled
def _exponentiate(scores: np.ndarray, length: int, padded: int) -> f32:
    """The first ``length`` of a row become softmax weights, but for their sum, which it gives."""
    # Integers are compared many at a time, and a negative float's bits run backwards.
    bits, most, total = scores.view(np.int32), np.int32(-(2**31)), f32(0)
    for n in range(length):
        most = max(most, np.int32(bits[n] ^ (bits[n] >> 31 & 0x7FFFFFFF)))
    largest = np.int32(most ^ (most >> 31 & 0x7FFFFFFF)).view(f32)
    for n in range(padded):
        scores[n] = exp(scores[n] - largest) * f32(np.int32(n) < np.int32(length))
        total += scores[n]
    return total


@compiled
def add_and_normalise(
    products: np.ndarray,
    step: np.ndarray,
    bias: np.ndarray,
    norm: np.ndarray,
    eps: float,
    x: np.ndarray,
) -> None:
    """Write the layer norm of their sum with ``x`` into ``x``. ``norm`` is weights, then bias."""
    width = x.shape[1]
    for token in range(len(x)):
        total, square, scale = f32(0), f32(0), step[token]
        for i in range(width):
            x[token, i] += products[token, i] * scale + bias[i]
            total += x[token, i]
        mean = total / f32(width)
        for i in range(width):
            square += (x[token, i] - mean) * (x[token, i] - mean)
        inverse = f32(1) / np.sqrt(square / f32(width) + f32(eps))
        for i in range(width):
            x[token, i] = (x[token, i] - mean) * inverse * norm[0, i] + norm[1, i]
