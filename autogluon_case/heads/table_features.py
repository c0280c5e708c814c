"""Categories become one-hot columns. Numbers become their ranks, made normal and as splines.

Ranks need no scaling, and no outlier sways them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.special import ndtri

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.storage.state import record

SPLINES = 6  # For each number.
_BASIS = BSpline(np.linspace(-0.5, 1.5, SPLINES + 3), np.eye(SPLINES), 2)
_FIT_ROWS = 10_000
_QUANTILES = 100
_FAR = 8  # Times the training range. A value so far outside it is an error or a placeholder.


@record("table features")
@dataclass(frozen=True)
class TableFeatures:
    """``medians`` fill gaps, and the columns ``with_gaps`` gain a flag that is ranked too."""

    levels: list[np.ndarray]
    medians: np.ndarray
    with_gaps: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def fit(cls, blocks: Blocks) -> "TableFeatures":
        levels = [np.unique(column) for column in blocks.get("categories", np.empty((0, 0))).T]
        values = blocks.get("numbers", np.empty((1, 0)))
        values = values[np.random.default_rng(0).permutation(len(values))[:_FIT_ROWS]]
        gaps = ~np.isfinite(values)
        medians = np.ma.median(np.ma.array(values, mask=gaps), axis=0).filled(0)
        with_gaps = np.flatnonzero(gaps.any(axis=0))
        steps = np.linspace(0, 1, min(_QUANTILES, len(values)))
        quantiles = np.quantile(_filled(values, medians, with_gaps), steps, axis=0)
        return cls(levels, medians, with_gaps, quantiles)

    def __call__(self, blocks: Blocks) -> Blocks:
        features = Blocks()
        if self.levels:
            pairs = zip(self.levels, blocks["categories"].T, strict=True)
            codes = np.column_stack([pd.Index(known).get_indexer(found) for known, found in pairs])
            features["categories"] = self._one_hot(codes)
            features["levels"] = codes.astype(np.int32)
        if len(self.medians):
            filled = _filled(blocks["numbers"], self.medians, self.with_gaps)
            ranks = np.empty(filled.shape, np.float32)
            splines = np.empty((*filled.shape, SPLINES), np.float32)
            for number, quantiles in enumerate(self.quantiles.T):
                ranks[:, number] = _ranks(filled[:, number], quantiles)
                splines[:, number] = _BASIS(ranks[:, number])
            features["numbers"] = ndtri(ranks.clip(0.002, 0.998))
            features["splines"] = splines.reshape(len(filled), -1)
        return features

    def mirrored(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that leave the training range, with their numbers mirrored into it."""
        low, high = self.quantiles[[0, -1], : numbers.shape[1]]
        edge = numbers.clip(low, high)
        with np.errstate(over="ignore", invalid="ignore"):
            is_outside = (numbers != edge) & (np.abs(numbers - edge) < _FAR * (high - low))
            rows = np.flatnonzero(is_outside.any(axis=1))
            return rows, np.where(is_outside[rows], (edge - numbers + edge)[rows], numbers[rows])

    def _one_hot(self, codes: np.ndarray) -> sparse.csr_matrix:
        *starts, width = np.cumsum([0, *map(len, self.levels)])
        seen = codes >= 0
        ends = np.append(0, seen.sum(axis=1).cumsum())
        ones = np.ones(ends[-1], np.float32)
        return sparse.csr_matrix((ones, (codes + starts)[seen], ends), (len(codes), width))


def _filled(values: np.ndarray, medians: np.ndarray, with_gaps: np.ndarray) -> np.ndarray:
    gaps = ~np.isfinite(values)
    return np.hstack([np.where(gaps, medians, values), gaps[:, with_gaps]])


def _ranks(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """A repeated value gets the middle of its ranks, unless it is the least or the greatest."""
    steps = np.linspace(0, 1, len(quantiles))
    last = np.interp(values, quantiles, steps)
    first = np.interp(-values, -quantiles[::-1], steps[::-1])
    ranks = np.where(values == quantiles[-1], 1, (first + last) / 2)
    return np.where(values == quantiles[0], 0, ranks)
