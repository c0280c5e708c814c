"""Rows run side by side in batches that suit the device, which are halved if memory runs out."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
import torch

from autogluon_case.engine.passes.rows import Row, batching_order, common_start, count_tokens
from autogluon_case.engine.running import hardware, workers

# A batch holds rows end to end, or also their common openings once, or pads them to one length.
Layout = Literal["packed", "shared", "padded"]

_FEWEST_TOKENS = 48
_MOST_SHARING = 3  # A batch's padded size, in budgets.
_MOST_PADDING = 1.5


class Batcher:
    def __init__(self, device: torch.device, width: int, tokens: int | None = None) -> None:
        self.tokens = self._at_first = tokens or hardware.batch_tokens(device, width)

    def run(
        self,
        rows: Sequence[Row],
        compute: Callable[[list[int]], np.ndarray],
        n_workers: int,
        layout: Layout,
        shares_lone_batch: bool = False,
    ) -> np.ndarray:
        """Stack, in the order of ``rows``, what ``compute`` gives for each batch of row numbers."""
        found: dict[int, np.ndarray] = {}
        while left := [index for index in range(len(rows)) if index not in found]:
            waiting = [rows[index] for index in left]
            budget = self._budget(waiting, layout == "shared", n_workers)
            batches = split_into_batches(waiting, budget, layout, self.tokens)
            parts = [[left[i] for i in batch] for batch in batches][::-1]  # The longest first.
            try:
                is_lone = len(parts) == 1 and shares_lone_batch
                with workers.side_by_side(1 if is_lone else n_workers) as spread:
                    spread(lambda part: found.update(zip(part, compute(part), strict=True)), parts)
            except RuntimeError as error:
                self._shrink(error, budget)
        values = np.stack([found[index] for index in range(len(rows))])
        if not np.isfinite(values).all():
            raise FloatingPointError(
                "The model's activations are not finite. Gemma overflows in float16: use "
                "dtype='bfloat16' or 'float32'."
            )
        return values

    def _budget(self, rows: Sequence[Row], share: bool, n_workers: int) -> int:
        """Count the tokens in a batch, so that every worker gets as many batches, of about one
        size.
        """
        tokens, spare = count_tokens(rows, share), max(map(len, rows))
        room = max(self.tokens / 2, self.tokens - spare)
        rounds = math.ceil(tokens / room / n_workers)
        each = tokens // (n_workers * rounds) + spare
        return min(self.tokens, max(_FEWEST_TOKENS, each))

    def _shrink(self, error: RuntimeError, budget: int) -> None:
        # MPS raises no class of its own.
        if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
            raise error
        if budget == 1:
            self.tokens = self._at_first
            raise MemoryError(
                "Out of memory on a single row. Lower context_tokens or cell_tokens, "
                "or use a smaller model."
            ) from error
        self.tokens = budget // 2


def split_into_batches(
    rows: Sequence[Row], budget: int, layout: Layout, room: int = 0
) -> Iterator[list[int]]:
    """Return row numbers in batches of at most ``budget`` tokens, or of one longer row.

    ``room`` is the budget that memory allows, if that is larger.
    """
    most_padded = _MOST_SHARING * max(budget, room)
    batch: list[int] = []
    tokens = longest = 0
    for index in sorted(range(len(rows)), key=lambda index: batching_order(rows[index])):
        row = rows[index]
        shared = common_start(row, rows[batch[-1]]) if layout == "shared" and batch else 0
        tokens, longest = tokens + len(row) - shared, max(longest, len(row))
        is_uneven = layout == "padded" and batch and longest > _MOST_PADDING * len(rows[batch[0]])
        if batch and (tokens > budget or (len(batch) + 1) * longest > most_padded or is_uneven):
            yield batch
            batch, tokens, longest = [], len(row), len(row)
        batch.append(index)
    if batch:
        yield batch
