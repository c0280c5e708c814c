"""A read-out says which hidden states make up a row's vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

POOLINGS = ("last", "mean", "cells")


class Tap(NamedTuple):
    """After ``layer`` (from 1), a tap takes the last token, or the mean of all or of each span."""

    layer: int
    pooling: Literal["last", "mean", "cells"]


class Query(NamedTuple):
    """A query is a row's tokens, and the (start, stop) spans that ``"cells"`` pools."""

    ids: Sequence[int]
    spans: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Readout:
    taps: tuple[Tap, ...]

    @classmethod
    def at_depths(cls, depths: Sequence[tuple[float, str]], n_layers: int) -> "Readout":
        """Make one from (fraction of the model's depth, pooling) pairs."""
        return cls(tuple(Tap(max(1, round(d * n_layers)), p) for d, p in depths))  # type: ignore[arg-type]

    @property
    def depth(self) -> int:
        return max(tap.layer for tap in self.taps)

    @property
    def ends_on_last_token(self) -> bool:
        return all(tap.pooling == "last" for tap in self.taps if tap.layer == self.depth)

    def ending_at(self, depth: int) -> "Readout":
        """Return the same taps, moved in proportion."""
        layers = (max(1, round(tap.layer * depth / self.depth)) for tap in self.taps)
        return Readout(tuple(t._replace(layer=n) for t, n in zip(self.taps, layers, strict=True)))

    def block_names(self, n_spans: int) -> list[str]:
        poolings = (p for _, p in self.taps for _ in range(n_spans if p == "cells" else 1))
        return [f"{pooling} {number}" for number, pooling in enumerate(poolings)]
