"""Attention of many rows to one prefix, whose keys and values are held once.

Queries are (tokens, key heads, queries per key head, width). Keys and values are
(tokens, key heads, width). Queries and keys come already scaled.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from autogluon_case.engine import fused
from autogluon_case.engine.batch import Batch
from autogluon_case.engine.linear import Linear, can_pack

TILE = 512
_QUERY_BLOCK = 3072
_TILES_IN_LOW_PRECISION = 4
_SHIFT = 56.0
_SUM_COLUMNS = 16  # One would do; oneDNN works in blocks of 16.


class PrefixAttention:
    """One layer's view of the prefix."""

    def __init__(self, window: int | None) -> None:
        self.window = window
        self.length = 0
        self._store: Tensor | None = None  # Keys and values, as (2, heads, tokens, width).
        self._tiles: list[list[tuple[Linear, Linear]]] = []
        self._origin: Tensor | None = None  # The first key, where tiles stand in for the store.

    def extend(self, key: Tensor, value: Tensor) -> None:
        """Append to the prefix. All but the last call must bring ``TILE`` tokens."""
        if self.length == 0 and self.window is None and can_pack(key.device, key.dtype):
            self._origin = key[0].clone()
        if self._origin is None:
            new = torch.stack([key, value]).transpose(1, 2)
            store = new if self._store is None else torch.cat([self._store, new], dim=2)
            self._store = store[:, :, -(self.window or 0) :].contiguous()
        else:
            self._tiles.append(_pack(key - self._origin, value))
            self._store = None
        self.length += len(key)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, batch: Batch) -> Tensor:
        """Threads may call it at once."""
        if self._origin is not None:
            key = key - self._origin  # Softmax does not notice a shift of all keys.
            output = self._tile_by_tile(query, key, value, batch) if batch.branch is None else None
            if output is not None:
                return output
            if self._store is None:
                tiles = [_unpack(tile) for tile in self._tiles]
                self._store = torch.cat(tiles, dim=2)[:, :, : self.length]
        return fused.attend(query, key, value, self._store, batch, self.window)

    def _tile_by_tile(
        self, query: Tensor, key: Tensor, value: Tensor, batch: Batch
    ) -> Tensor | None:
        """x86: two packed matmuls a tile, with no pass over the scores between them.

        oneDNN fuses a sigmoid into a matmul, but not an exponential. Far below zero they are
        equal, so scores are taken relative to the first key's and lowered by ``_SHIFT``. The
        columns of ones beside the values sum the weights. A sum too large for the two functions
        to agree gives None.
        """
        tokens, heads, group, width = query.shape
        query = query.transpose(0, 1).contiguous()
        total = _within_rows(query, key, _beside_ones(value), batch)
        if len(self._tiles) > _TILES_IN_LOW_PRECISION:
            total = total.float()
        for head in range(heads):
            blocks = (part[head].flatten(0, 1).split(_QUERY_BLOCK) for part in (query, total))
            for block, sums in zip(*blocks, strict=True):
                for tile in self._tiles:
                    scores, mix = tile[head]
                    sums += mix(scores(block, "sigmoid"))
        total = total.transpose(0, 1)
        weight = total[..., width, None]
        if not weight.max() < torch.finfo(query.dtype).eps / 4:
            return None
        return torch.div(
            total[..., :width], weight, out=query.new_empty(tokens, heads, group, width)
        )


def _pack(key: Tensor, value: Tensor) -> list[tuple[Linear, Linear]]:
    """For each head, the maps from queries to scores and from weights to sums."""
    # Zero values pad the tile to a size that the kernels like.
    padding = (0, 0, 0, 0, 0, -len(key) % 32)
    key, value = F.pad(key, padding), F.pad(_beside_ones(value), padding)
    shift = key.new_full((len(key),), -_SHIFT)
    return [(Linear(key[:, h], shift), Linear(value[:, h].T)) for h in range(key.shape[1])]


def _unpack(tile: list[tuple[Linear, Linear]]) -> Tensor:
    keys = torch.stack([scores.weight.to_dense() for scores, _ in tile])
    values = torch.stack([mix.weight.to_dense()[:-_SUM_COLUMNS].T for _, mix in tile])
    return torch.stack([keys, values])


def _beside_ones(value: Tensor) -> Tensor:
    return F.pad(value, (0, _SUM_COLUMNS), value=1.0)


def _within_rows(query: Tensor, key: Tensor, value: Tensor, batch: Batch) -> Tensor:
    """Causal attention in each row, shifted and not normalised. Heads lead in ``query``."""
    heads, _, group, width = query.shape
    rows, longest = batch.grid.shape
    query, key, value = (
        part.index_select(1, batch.grid.flatten()).view(heads * rows, -1, part.shape[-1])
        for part in (query, key.transpose(0, 1), value.transpose(0, 1))
    )
    causal = batch.kept(_causal, group, query.dtype)
    sums = torch.bmm(query, key.mT).exp_().mul_(causal).bmm(value)
    return sums.view(heads, rows * longest, group, -1).index_select(1, batch.grid_slot)


def _causal(batch: Batch, group: int, dtype: torch.dtype) -> Tensor:
    weights = torch.full((batch.longest, batch.longest), math.exp(-_SHIFT), dtype=dtype)
    return weights.tril_().repeat_interleave(group, dim=0)
