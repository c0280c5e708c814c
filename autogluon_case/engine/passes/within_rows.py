"""On a CPU, causal attention within rows runs for just the tokens that ask, with no padding."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import float32 as f32

from autogluon_case.engine.quantized.compiled import compiled, exp

_AT_ONCE = 4  # Keys, so that a query is read once for several.


@cache
def attention(width: int) -> Callable[..., f32]:
    """Return the loop, compiled for one width of head so that it unrolls."""

    @compiled
    def attend(
        head: int,
        key: np.ndarray,
        value: np.ndarray,
        grid: np.ndarray,
        query: np.ndarray,
        slots: np.ndarray,
        earlier: np.ndarray,
        earlier_scale: float,
        output: np.ndarray,
    ) -> f32:
        """Fills one key head of ``output``, and gives the largest sum of weights, ``exp(score)``.

        ``slots`` are the queries' places in ``grid``. ``earlier`` holds their weighted sums over
        the prefix, followed by the sum of those weights. It and ``query`` hold that head alone.
        """
        longest, (count, group, _) = grid.shape[1], query.shape
        seen, weights = np.empty(longest + _AT_ONCE, np.uint64), np.empty(longest + _AT_ONCE, f32)
        largest, scale = f32(0), f32(earlier_scale)
        for token in range(count):
            row, length = slots[token] // longest, slots[token] % longest + 1
            for n in range(length + _AT_ONCE):
                seen[n] = grid[row, min(n, length - 1)]
            for member in range(group):
                for n in range(0, length, _AT_ONCE):
                    a, b, c, d = seen[n], seen[n + 1], seen[n + 2], seen[n + 3]
                    wa = wb = wc = wd = f32(0)
                    for i in range(width):
                        q = query[token, member, i]
                        wa, wb = wa + q * key[a, head, i], wb + q * key[b, head, i]
                        wc, wd = wc + q * key[c, head, i], wd + q * key[d, head, i]
                    weights[n], weights[n + 1], weights[n + 2], weights[n + 3] = wa, wb, wc, wd
                total = scale * earlier[token, member, width]
                for n in range(length):
                    weights[n] = exp(weights[n])
                    total += weights[n]
                largest, inverse = max(largest, total), f32(1) / total
                for n in range(length + _AT_ONCE):
                    weights[n] = weights[n] * inverse if n < length else f32(0)
                share = scale * inverse
                for i in range(width):
                    output[token, head, member, i] = share * earlier[token, member, i]
                for n in range(0, length, _AT_ONCE):
                    a, b, c, d = seen[n], seen[n + 1], seen[n + 2], seen[n + 3]
                    wa, wb, wc, wd = weights[n], weights[n + 1], weights[n + 2], weights[n + 3]
                    for i in range(width):
                        some = wa * value[a, head, i] + wb * value[b, head, i]
                        more = wc * value[c, head, i] + wd * value[d, head, i]
                        output[token, head, member, i] += some + more
        return largest

    return attend
