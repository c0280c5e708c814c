"""Which hidden states make up a row's vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from autogluon_case.engine.batch import Batch

POOLINGS = ("last", "mean", "cells")


class Tap(NamedTuple):
    """After ``layer`` (from 1): the last token, the mean of all, or the mean of each span."""

    layer: int
    pooling: Literal["last", "mean", "cells"]


class Query(NamedTuple):
    """A row's tokens, and the (start, stop) spans that ``"cells"`` pools."""

    ids: Sequence[int]
    spans: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Readout:
    taps: tuple[Tap, ...]

    @classmethod
    def at_depths(cls, depths: Sequence[tuple[float, str]], n_layers: int) -> "Readout":
        """From (fraction of the model's depth, pooling) pairs."""
        return cls(tuple(Tap(max(1, round(d * n_layers)), p) for d, p in depths))  # type: ignore[arg-type]

    @property
    def depth(self) -> int:
        return max(tap.layer for tap in self.taps)

    @property
    def ends_on_last_token(self) -> bool:
        return all(tap.pooling == "last" for tap in self.taps if tap.layer == self.depth)

    def ending_at(self, depth: int) -> "Readout":
        """The same taps, moved in proportion."""
        layers = (max(1, round(tap.layer * depth / self.depth)) for tap in self.taps)
        return Readout(tuple(t._replace(layer=n) for t, n in zip(self.taps, layers, strict=True)))

    def block_names(self, n_spans: int) -> list[str]:
        poolings = (p for _, p in self.taps for _ in range(n_spans if p == "cells" else 1))
        return [f"{pooling} {number}" for number, pooling in enumerate(poolings)]

    def pool(self, states: dict[int, Tensor], batch: Batch, queries: Sequence[Query]) -> Tensor:
        blocks, by_row = [], cache(lambda layer: states[layer][batch.grid])
        for layer, pooling in self.taps:
            state = states[layer]
            if pooling == "last":
                already_cut = layer == self.depth and self.ends_on_last_token
                blocks.append((state if already_cut else state[batch.last]).cpu())
                continue
            for_row = (lambda q: q.spans) if pooling == "cells" else (lambda q: [(0, len(q.ids))])
            spans = torch.tensor([for_row(query) for query in queries], dtype=torch.long)
            blocks.append(_span_means(by_row(layer), spans).flatten(1).cpu())
        return torch.cat(blocks, dim=1)


def _span_means(rows: Tensor, spans: Tensor) -> Tensor:
    start, stop = spans.to(rows.device)[..., None].unbind(2)
    token = torch.arange(rows.shape[1], device=rows.device)
    return ((start <= token) & (token < stop)).float() @ rows / (stop - start)
