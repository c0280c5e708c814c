"""The probe: a row's embedding, its n-grams and the table's own columns, read by one head."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import Blocks
from autogluon_case.encoders.ngrams import MAX_FEATURES, NgramEncoder
from autogluon_case.encoders.plan import ProbeSize, size_probe
from autogluon_case.encoders.table import SPLINES, TableEncoder
from autogluon_case.heads.block_head import MOST_CALIBRATED_CELLS, BlockHead
from autogluon_case.heads.outputs import Output
from autogluon_case.heads.ridge import MOST_DUAL_ROWS, SKETCH_ROWS
from autogluon_case.heads.terms import Kernel, Linear

_LANDMARKS = 2048
_MOST_KERNEL_CELLS = 1 << 27
_MOST_COEFFICIENTS = 1 << 24  # Of one block of n-grams.
_SHARPNESS = 2.0
_WORDS_PRIOR = 0.1  # In short cells, words mostly repeat what the characters tell.


class Rows(NamedTuple):
    """``stacked`` holds other models' predictions."""

    embedding: Blocks
    texts: pd.DataFrame
    table: pd.DataFrame
    stacked: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(
            {name: block[rows] for name, block in self.embedding.items()},
            self.texts.iloc[rows],
            self.table.iloc[rows],
            None if self.stacked is None else self.stacked[rows],
        )


class Probe:
    """``categories`` and ``numbers`` name columns of the table."""

    def __init__(
        self,
        output: Output,
        categories: Sequence[str],
        numbers: Sequence[str],
        seed: int = 0,
    ) -> None:
        self.head, self.table = BlockHead(output, seed), TableEncoder(categories, numbers)

    def fit(
        self, rows: Rows, y: np.ndarray, weight: np.ndarray | None = None, deadline: float = np.inf
    ) -> "Probe":
        weight = np.ones(len(y)) if weight is None else weight
        n_outputs = self.head.output.n_outputs
        width = sum(block.shape[1] for block in rows.embedding.values())
        width += (1 + SPLINES) * len(self.table.numbers)
        full = ProbeSize(int(np.count_nonzero(weight)), _landmarks(len(y)))
        size = size_probe(full, rows.texts, width, n_outputs, deadline)
        rng = np.random.default_rng(self.head.seed)
        if size.rows < len(y):
            kept = np.sort(rng.permutation(np.flatnonzero(weight))[: size.rows])
            rows, y, weight = rows.take(kept), y[kept], weight[kept]
        self.size, self.was_cut = size, size != full
        self.ngrams = NgramEncoder(size.cell_chars, _max_features(n_outputs))
        blocks = _given(rows) | self.ngrams.fit(rows.texts) | self.table.fit(rows.table)
        if not blocks:
            blocks = {"nothing": np.zeros((len(y), 1), dtype=np.float32)}
        terms: list[Linear | Kernel] = [
            Linear(name, _WORDS_PRIOR if name.startswith("words of") else 1.0) for name in blocks
        ]
        landmarks = rng.permutation(len(y))[: size.landmarks]
        embedding = [name for name in blocks if name.startswith("embedding")]
        table = [name for name in ("categories", "numbers") if name in blocks]
        if size.landmarks and embedding:
            terms.append(Kernel(embedding, landmarks, _SHARPNESS, by_angle=True))
        if size.landmarks and table:
            fewer = landmarks[: max(size.landmarks // 2, min(size.landmarks, _LANDMARKS // 2))]
            terms.append(Kernel(table, fewer, _SHARPNESS, by_angle=False))
        self.head.fit(blocks, terms, y, weight, deadline)
        return self

    def predict(self, rows: Rows) -> np.ndarray:
        """Numbers, quantiles or class probabilities."""
        # In float64, so that a row's result on a plain table does not depend on its batch.
        table = {name: block.astype(float) for name, block in self.table.encode(rows.table).items()}
        blocks = _given(rows) | self.ngrams.encode(rows.texts) | table
        return self.head.predict(blocks | {"nothing": np.zeros((len(rows.table), 1), np.float32)})


def peak_bytes(
    n_rows: int, embedding: int, n_numbers: int, grams: Sequence[int], n_outputs: int
) -> int:
    """What a fit takes at most. ``grams`` has each text column's count of n-grams, in all rows."""
    landmarks = min(n_rows, _landmarks(n_rows))
    dense = embedding + (1 + SPLINES) * n_numbers
    held = 4 * n_rows * (1.25 * dense + 1.5 * landmarks) + 8 * sum(grams)
    # N-grams repeat, so their vocabulary grows more slowly than their count.
    features = [min(count, 30 * count**0.6, 2 * _max_features(n_outputs)) for count in grams]
    coefficients = 4 * n_outputs * (dense + 2 * landmarks + sum(features))
    remembered = min(4 * sum(grams) + 800 * n_rows * len(grams), 1 << 27)
    counting = 16 * max(grams, default=0) + (36e6 + min(60 * sum(grams), 35e6) if grams else 0)
    splining = 60 * n_numbers * min(n_rows, 10_000)
    kernels = 28 * landmarks**2 + 14 * landmarks * (embedding + n_numbers)
    dual_rows = min(n_rows, MOST_DUAL_ROWS)
    solving = 20 * dual_rows * min(n_rows, SKETCH_ROWS) + coefficients
    solving += 56 * max(12 * dual_rows, n_rows * n_outputs)
    if n_rows > dual_rows:  # The sample's copy, and the solver's vectors and Gram matrices.
        solving += int(2 * held * dual_rows / n_rows) + 7 * coefficients + 8 * dense**2
    calibrating = 60 * min(n_rows * n_outputs, MOST_CALIBRATED_CELLS + n_rows * n_outputs / 5)
    passing = max(counting, splining, kernels, solving, coefficients + calibrating)
    return int(held + remembered + passing + 10e6)


def _given(rows: Rows) -> Blocks:
    blocks = {f"embedding {number}": b for number, b in enumerate(rows.embedding.values())}
    return blocks if rows.stacked is None else blocks | {"stacked": rows.stacked}


def _landmarks(n_rows: int) -> int:
    affordable = _MOST_KERNEL_CELLS // n_rows
    return min(_LANDMARKS, affordable) if affordable >= ProbeSize.FEWEST_LANDMARKS else 0


def _max_features(n_outputs: int) -> int:
    return min(MAX_FEATURES, _MOST_COEFFICIENTS // n_outputs)
