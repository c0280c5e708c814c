"""The models' vectors become PCA columns for trees, and blocks at full width for heads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks, in_bytes
from autogluon_case.encoders.projection import Projection
from autogluon_case.encoders.run import Run
from autogluon_case.encoders.sets import EncoderSet
from autogluon_case.storage.state import record
from autogluon_case.table.spec import Table

MAX_BLOCK_BYTES = 1 << 28
_FEWEST_COMPONENTS = 64


class Embedded(NamedTuple):
    columns: np.ndarray
    blocks: Blocks  # Empty unless asked for.


class Sample(NamedTuple):
    """These are the distinct rows that a fit has encoded, so that they need not run again."""

    hashes: pd.Index
    vectors: np.ndarray
    widths: dict[str, int]


@record("embedding")
@dataclass(frozen=True)
class Embedding:
    """``narrowing`` takes the place of the blocks for heads, where those would be too large."""

    encoder: EncoderSet
    projection: Projection
    narrowing: Projection | None = None

    @classmethod
    def fit(
        cls,
        encoder: EncoderSet,
        rows: Table,
        blocks: Blocks,
        n_components: int,
        rows_for_heads: int,
    ) -> tuple["Embedding", Sample]:
        """Fit on the ``blocks`` that the encoder gave for those ``rows``."""
        vectors, widths = _side_by_side(blocks)
        first = ~(hashes := rows.only(encoder.columns).hashes()).duplicated()
        projection = Projection.fit(vectors, n_components, encoder.standardize)
        width = max(_FEWEST_COMPONENTS, MAX_BLOCK_BYTES // max(1, rows_for_heads))
        narrowing = _narrowing(vectors, width) if width < vectors.shape[1] else None
        return cls(encoder, projection, narrowing), Sample(hashes[first], vectors[first], widths)

    def apply(
        self, table: Table, run: Run, for_heads: bool = False, sample: Sample | None = None
    ) -> Embedded:
        columns, blocks = [np.empty((0, len(self.projection.components)), np.float32)], []
        for chunk in table.only(self.encoder.columns).chunks():
            vectors, widths = self._encode(chunk, run, sample)
            scaled = self.projection.scaled(vectors)
            columns.append(self.projection.rotated(scaled))
            if for_heads:
                if self.narrowing:
                    scaled = self.narrowing(vectors)
                    widths = {"components": scaled.shape[1]}
                parts = np.split(in_bytes(scaled), np.cumsum([*widths.values()])[:-1], axis=1)
                blocks.append(
                    Blocks(zip((f"embedding of {n}" for n in widths), parts, strict=True))
                )
        return Embedded(np.concatenate(columns), Blocks.stack(blocks))

    def raw(self, table: Table, run: Run) -> np.ndarray:
        vectors, start = np.empty((len(table), len(self.projection.mean)), np.float32), 0
        for chunk in table.chunks():
            vectors[start : start + len(chunk)] = _side_by_side(self.encoder.raw(chunk, run))[0]
            start += len(chunk)
        return vectors

    def _encode(
        self, table: Table, run: Run, sample: Sample | None
    ) -> tuple[np.ndarray, dict[str, int]]:
        if sample is None:
            return _side_by_side(self.encoder.encode(table, run))
        positions = sample.hashes.get_indexer(table.hashes())
        vectors = sample.vectors[positions]
        if (is_new := positions < 0).any():
            vectors[is_new] = _side_by_side(self.encoder.encode(table.take(is_new), run))[0]
        return vectors, sample.widths


def _side_by_side(blocks: Blocks) -> tuple[np.ndarray, dict[str, int]]:
    return np.hstack(list(blocks.values())), {name: b.shape[1] for name, b in blocks.items()}


def _narrowing(vectors: np.ndarray, width: int) -> Projection:
    narrow = Projection.fit(vectors, width, standardize=True)
    # Halfway to white: the last components keep some steps, and the first still count most.
    spread = narrow(vectors).std(axis=0)
    size = np.sqrt(spread * spread.max()) + 1e-12
    return Projection(narrow.mean, narrow.scale, narrow.components / size[:, None])
