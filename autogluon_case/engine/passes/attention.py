"""Many rows attend to one prefix, whose keys and values are held once.

Queries are (tokens, key heads, queries per key head, width). Keys and values are
(tokens, key heads, width). Queries and keys come already scaled.
"""

import math
from functools import reduce
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from autogluon_case.engine.passes import fused, within_rows
from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.linear import Linear, can_pack

TILE = 512
_SCORES_AT_ONCE = 3 << 19  # They stay in a cache.
_SHIFT = 56.0
_SUM_COLUMNS = 16  # One would do; oneDNN works in blocks of 16.


class PrefixAttention:
    """This is one layer's view of the prefix."""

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

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, batch: Batch, last_only: bool = False
    ) -> Tensor:
        """Attend for every token, or each row's last. Threads may call it at once."""
        asking = batch.last if last_only else slice(None)
        if self._origin is not None:
            key = key - self._origin  # Softmax does not notice a shift of all keys.
            if batch.branch is None:
                output = self._tile_by_tile(query[asking], key, value, batch, asking)
                if output is not None:
                    return output
            if self._store is None:
                tiles = [_unpack(tile) for tile in self._tiles]
                self._store = torch.cat(tiles, dim=2)[:, :, : self.length]
        return fused.attend(query, key, value, self._store, batch, self.window)[asking]

    def _tile_by_tile(
        self, query: Tensor, key: Tensor, value: Tensor, batch: Batch, asking: Tensor | slice
    ) -> Tensor | None:
        """On x86, run two packed matmuls a tile, with no pass over the scores between them.

        oneDNN fuses a sigmoid into a matmul, but not an exponential. Far below zero they are
        equal, so scores are taken relative to the first key's and lowered by ``_SHIFT``. The
        columns of ones beside the values sum the weights. A sum too large for the two functions
        to agree gives None.
        """
        output, slots = torch.empty(query.shape), batch.grid_slot[asking].numpy()
        rows = [part.contiguous().numpy() for part in (key.float(), value.float(), batch.grid)]
        attend = within_rows.attention(query.shape[-1])
        step = _SCORES_AT_ONCE // (query.shape[2] * min(self.length, TILE))
        for head, start in product(range(query.shape[1]), range(0, len(query), step)):
            block = slice(start, start + step)
            queries = query[block, head].contiguous()
            maps = (tile[head] for tile in self._tiles)
            parts = (mix(scores(queries, "sigmoid")) for scores, mix in maps)
            sums = reduce(Tensor.add_, parts, next(parts).float())
            asked = (queries.float().numpy(), slots[block], sums.numpy(), math.exp(_SHIFT))
            largest = attend(head, *rows, *asked, output[block].numpy())
            if not largest < math.exp(_SHIFT) * torch.finfo(query.dtype).eps / 4:
                return None
        return output.to(query.dtype)


def _pack(key: Tensor, value: Tensor) -> list[tuple[Linear, Linear]]:
    """Return each head's maps from queries to scores, and from weights to sums."""
    # Zero values pad the tile to a size that the kernels like.
    padding = (0, 0, 0, 0, 0, -len(key) % 16)
    key, value = F.pad(key, padding), F.pad(F.pad(value, (0, _SUM_COLUMNS), value=1.0), padding)
    shift = key.new_full((len(key),), -_SHIFT)
    return [(Linear(key[:, h], shift), Linear(value[:, h].T)) for h in range(key.shape[1])]


def _unpack(tile: list[tuple[Linear, Linear]]) -> Tensor:
    keys = torch.stack([scores.weight.to_dense() for scores, _ in tile])
    values = torch.stack([mix.weight.to_dense()[:-_SUM_COLUMNS].T for _, mix in tile])
    return torch.stack([keys, values])
