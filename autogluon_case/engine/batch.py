"""Rows laid end to end, without padding."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import torch
from torch import Tensor

Row = Sequence[int]


class Batch:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.ids = torch.tensor(list(chain.from_iterable(rows)))
        self.lengths = torch.tensor([len(row) for row in rows])
        self.last = self.lengths.cumsum(0) - 1
        self.first = self.last + 1 - self.lengths
        self.row_of = torch.repeat_interleave(self.lengths)
        self.offset = torch.arange(len(self.ids)) - self.first[self.row_of]
        self.longest = int(self.lengths.max())
        self.branch: Tensor | None = None
        self._masks: dict[tuple[object, ...], Tensor] = {}

    def fork(self, tails: Sequence[int]) -> None:
        """Treat each row's last tokens as alternative endings of these lengths.

        Each ending continues the row's trunk, and sees no other ending.
        """
        lengths = torch.tensor(tails, dtype=torch.long)
        ending = torch.repeat_interleave(lengths)
        tokens = self.last[:, None] + torch.arange(1 - len(ending), 1)
        self.branch = torch.zeros_like(self.ids)
        self.branch[tokens] = ending + 1
        self.offset[tokens] -= (lengths.cumsum(0) - lengths)[ending]

    @cached_property
    def grid(self) -> Tensor:
        """Token indices as (rows, longest); a shorter row repeats its last token."""
        return torch.minimum(self.first[:, None] + torch.arange(self.longest), self.last[:, None])

    @cached_property
    def grid_slot(self) -> Tensor:
        """Each token's place in the flattened grid."""
        return self.row_of * self.longest + self.offset

    def mask(
        self, prefix: int, window: int | None, device: torch.device, dtype: torch.dtype
    ) -> Tensor:
        """What each token may see of ``prefix`` tokens and then the batch, as 0 or -inf."""
        key = (prefix, window, device, dtype)
        if key not in self._masks:
            row, offset = self.row_of.to(device), self.offset.to(device)
            position = torch.cat([torch.arange(-prefix, 0, device=device), offset])
            hidden = position > offset[:, None]
            hidden[:, prefix:] |= row != row[:, None]
            if self.branch is not None:
                branch = self.branch.to(device)
                hidden[:, prefix:] |= (branch != 0) & (branch != branch[:, None])
            if window:
                hidden |= position <= offset[:, None] - window
            # CUDA's fused kernel copies a mask whose rows are not aligned to 16.
            mask = torch.zeros(len(row), -(-len(position) // 16) * 16, device=device, dtype=dtype)
            self._masks[key] = mask[:, : len(position)].masked_fill_(hidden, -torch.inf)
        return self._masks[key]


def split_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Row numbers in batches of like length and at most ``budget`` tokens, or one longer row."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
