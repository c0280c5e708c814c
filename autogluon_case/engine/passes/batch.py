"""A batch lays its rows end to end, without padding."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from autogluon_case.engine.passes.rows import Row, common_start

Result = TypeVar("Result")


class Batch:
    """With ``share``, the tokens that a row opens with in common with the one before are held once.

    A causal model gives them the same states in both rows.
    """

    def __init__(self, rows: Sequence[Row], share: bool = False) -> None:
        self.rows = rows
        self.longest = max(map(len, rows))
        ids: list[int] = []
        slots: list[int] = []
        grid: list[list[int]] = []
        for number, row in enumerate(rows):
            shared = common_start(row, rows[number - 1]) if share and number else 0
            tokens = grid[-1][:shared] if shared else []
            tokens += range(len(ids), len(ids) + len(row) - shared)
            grid.append(tokens + tokens[-1:] * (self.longest - len(row)))
            slots += range(number * self.longest + shared, number * self.longest + len(row))
            ids += row[shared:]
        self.ids = torch.tensor(ids)
        self.grid = torch.tensor(grid)  # Each row's tokens; a shorter row repeats its last.
        self.grid_slot = torch.tensor(slots)  # Each token's first place in the flattened grid.
        self.row_of, self.offset = self.grid_slot // self.longest, self.grid_slot % self.longest
        self.last = self.grid[:, -1]
        self.branch: Tensor | None = None
        self._kept: dict[tuple[object, ...], Any] = {}

    def fork(self, tails: Sequence[int]) -> None:
        """Treat each row's last tokens as alternative endings of these lengths.

        Each ending continues the row's trunk, and sees no other ending. Rows must not share.
        """
        lengths = torch.tensor(tails, dtype=torch.long)
        ending = torch.repeat_interleave(lengths)
        tokens = self.last[:, None] + torch.arange(1 - len(ending), 1)
        self.branch = torch.zeros_like(self.ids)
        self.branch[tokens] = ending + 1
        self.offset[tokens] -= (lengths.cumsum(0) - lengths)[ending]

    def kept(self, make: Callable[..., Result], *settings: object) -> Result:
        """Return ``make(self, *settings)``, which is made once for all the layers."""
        if (key := (make, *settings)) not in self._kept:
            self._kept[key] = make(self, *settings)
        return self._kept[key]
