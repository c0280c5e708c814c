"""A model's blocks, as PCA columns for trees and packed at full width for heads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.encoders import packing
from autogluon_case.encoders.base import SAMPLE_ROWS, Blocks, ModelEncoder, Run
from autogluon_case.encoders.projection import Projection
from autogluon_case.text.frames import chunks

MAX_PACKED_BYTES = 1 << 28
_FEWEST_PACKED = 64


class Embedded(NamedTuple):
    columns: np.ndarray
    packed: list[bytes]  # Empty unless asked for.


@dataclass(frozen=True)
class Embedding:
    """``narrowing`` takes the place of the blocks for heads, where those would be too large."""

    encoder: ModelEncoder
    projection: Projection
    narrowing: Projection | None = None

    @classmethod
    def fit(
        cls,
        encoder: ModelEncoder,
        frame: pd.DataFrame,
        n_components: int,
        run: Run,
        rows_to_pack: int = 0,
    ) -> "Embedding":
        frame = frame.reset_index(drop=True)
        drawn = np.sort(np.random.default_rng(0).permutation(len(frame))[:SAMPLE_ROWS])
        vectors = _side_by_side(encoder.fit(frame, frame.iloc[drawn], run))
        projection = Projection.fit(vectors, n_components, encoder.standardize)
        width = max(_FEWEST_PACKED, MAX_PACKED_BYTES // max(1, rows_to_pack))
        if width >= vectors.shape[1]:
            return cls(encoder, projection)
        narrow = Projection.fit(vectors, width, standardize=True)
        # Halfway to white: the last components keep some steps, and the first still count most.
        spread = narrow(vectors).std(axis=0)
        size = np.sqrt(spread * spread.max()) + 1e-12
        components = narrow.components / size[:, None]
        return cls(encoder, projection, Projection(narrow.mean, narrow.scale, components))

    def apply(self, frame: pd.DataFrame, run: Run, pack: bool = False) -> Embedded:
        columns, packed = np.empty((len(frame), len(self.projection.components)), np.float32), []
        start = 0
        for chunk in chunks(frame):
            blocks = self.encoder.encode(chunk, run)
            vectors = _side_by_side(blocks)
            scaled = self.projection.scaled(vectors)
            columns[start : start + len(chunk)] = self.projection.rotated(scaled)
            start += len(chunk)
            if pack and self.narrowing:
                widths = {"components": len(self.narrowing.components)}
                packed += packing.pack(self.narrowing(vectors), widths)
            elif pack:
                widths = {name: block.shape[1] for name, block in blocks.items()}
                packed += packing.pack(scaled, widths)
        return Embedded(columns, packed)

    def raw(self, frame: pd.DataFrame, run: Run) -> np.ndarray:
        vectors, start = np.empty((len(frame), len(self.projection.mean)), np.float32), 0
        for chunk in chunks(frame):
            vectors[start : start + len(chunk)] = _side_by_side(self.encoder.raw(chunk, run))
            start += len(chunk)
        return vectors


def _side_by_side(blocks: Blocks) -> np.ndarray:
    return np.hstack(list(blocks.values()))
