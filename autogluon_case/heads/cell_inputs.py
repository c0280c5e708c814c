"""Blocks become a cell network's inputs: frozen vectors, or the baseline's codes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks, CellVectors
from autogluon_case.storage.state import record

HASHES, NUMBERS = "cells of hashes", "cells of numbers"


@record("frozen cells")
@dataclass(frozen=True)
class FrozenInputs:
    """It has a column's ``means``, and the ``spread`` around them, in the block ``name``."""

    name: str
    means: np.ndarray
    spread: float

    @classmethod
    def fit(cls, blocks: Blocks, name: str) -> "FrozenInputs":
        cells = blocks[name]
        index = cells.index[:: max(1, len(cells.index) // 2048)].T
        means = np.stack([cells.table[column].mean(axis=0, dtype="f4") for column in index])
        variance = np.mean([cells.table[column].var(axis=0, dtype="f4").mean() for column in index])
        return cls(name, means, max(float(np.sqrt(variance)), 1e-4))

    def __call__(self, blocks: Blocks) -> CellVectors:
        return CellVectors(blocks[self.name].index, blocks[self.name].table.astype(np.float32))


@record("learned cells")
@dataclass(frozen=True)
class LearnedInputs:
    """Each cell becomes (category, standardised number). Category 0 is a number, or unseen.

    ``means`` are NaN for the columns that hold no number.
    """

    levels: np.ndarray
    means: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, blocks: Blocks) -> "LearnedInputs":
        numbers = np.ma.masked_invalid(blocks[NUMBERS])
        levels = pd.unique(blocks[HASHES][np.ma.getmaskarray(numbers)])
        spreads = numbers.std(axis=0).filled(1)
        return cls(levels, numbers.mean(axis=0).filled(np.nan), np.where(spreads, spreads, 1))

    def __call__(self, blocks: Blocks) -> CellVectors:
        codes = 1 + pd.Index(self.levels).get_indexer(blocks[HASHES].ravel())
        numbers = (blocks[NUMBERS] - self.means) / self.spreads
        numbers = np.nan_to_num(numbers, posinf=0, neginf=0).clip(-10, 10)
        values = np.stack([codes, numbers.ravel()], axis=1).astype(np.float32)
        return CellVectors(np.arange(codes.size).reshape(numbers.shape), values)
