"""Models that read only columns get a few principal components of each text's embedding."""

from dataclasses import dataclass

import numpy as np

from autogluon_case.encoders.blocks import Blocks, in_floats
from autogluon_case.encoders.projection import SAMPLE_ROWS, Projection
from autogluon_case.storage.state import record


def cell_blocks(blocks: Blocks) -> Blocks:
    """Return the blocks of single columns, unless one is the only block of the embedding."""
    embedding = blocks.of("embedding")
    return Blocks({n: b for n, b in embedding.items() if ", cells " in n and len(embedding) > 1})


@record("cell components")
@dataclass(frozen=True)
class CellComponents:
    projections: dict[str, Projection]

    @classmethod
    def fit(cls, blocks: Blocks, count: int) -> "CellComponents":
        samples = {
            n: in_floats(b[:: 1 + len(b) // SAMPLE_ROWS]) for n, b in cell_blocks(blocks).items()
        }
        return cls({n: Projection.fit(sample, count, False) for n, sample in samples.items()})

    def __call__(self, blocks: Blocks) -> list[np.ndarray]:
        if not blocks:  # Of no rows.
            return [np.empty((0, len(p.components)), "f4") for p in self.projections.values()]
        return [project(in_floats(blocks[name])) for name, project in self.projections.items()]
