"""Rows known by their content: copies among the training rows, and rows with a set answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.storage.state import record
from autogluon_case.table.grams import mixed

Scorer = Callable[[Blocks, int], np.ndarray]

_FEWEST_DISTINCT = 40
_DIMENSIONS = 32  # Of a vector, that tell it from any other.
_CELLS_AT_ONCE = 1 << 20
_AGREEMENT = 0.9  # Beyond chance.


@record("recall")
@dataclass(frozen=True)
class Recall:
    """A row with one of these ``keys`` gets the share ``trust`` of its answer."""

    keys: np.ndarray
    answers: np.ndarray
    trust: float
    is_exact: bool

    @classmethod
    def of(
        cls, blocks: Blocks, answers: np.ndarray, trust: float = 1.0, is_exact: bool = True
    ) -> "Recall":
        """Of rows that are alike, the first one's answer counts."""
        keys, firsts = np.unique(row_keys(blocks, len(answers), is_exact), return_index=True)
        return cls(keys, answers[firsts], trust, is_exact)

    def applied(self, predictions: np.ndarray, blocks: Blocks) -> np.ndarray:
        places = self._index.get_indexer(row_keys(blocks, len(predictions), self.is_exact))
        known = places >= 0
        predictions[known] += self.trust * (self.answers[places[known]] - predictions[known])
        return predictions

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys)


@record("out of fold")
@dataclass(frozen=True)
class OutOfFold:
    """The scores of the training rows with these ``keys``, from heads that had not seen them.

    It ``is_whole`` if every row that the heads learnt from is sure to be found again.
    """

    keys: np.ndarray
    labelled_keys: np.ndarray  # A copy with another label may have been scored by this row's.
    scores: np.ndarray
    is_whole: bool

    @classmethod
    def of(cls, keys: np.ndarray, y: np.ndarray, scores: np.ndarray, is_whole: bool) -> "OutOfFold":
        labelled, firsts = np.unique(_with_labels(keys, y), return_index=True)
        return cls(keys[firsts], labelled, scores[firsts].astype(np.float16), is_whole)

    def completed(self, blocks: Blocks, y: np.ndarray, score: Scorer) -> np.ndarray:
        """A row is found even if its label has changed since. Any other row gets its ``score``."""
        keys, (distinct, firsts) = row_keys(blocks, len(y), False), np.unique(self.keys, True)
        places = pd.Index(self.labelled_keys).get_indexer(_with_labels(keys, y))
        relabelled = np.append(firsts, -1)[pd.Index(distinct).get_indexer(keys)]
        found = self.scores[places := np.where(places < 0, relabelled, places)].astype(float)
        if len(others := np.flatnonzero(places < 0)):
            found[others] = score(blocks.take(others), len(others))
        return found


def _with_labels(keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        for column in y.astype(np.float32).reshape(len(y), -1).T:
            keys = mixed(keys + pd.util.hash_array(column + 0))
    return keys


def steady(blocks: Blocks) -> Blocks:
    """Those that a row has to the last digit, in any batch and on any machine."""
    return blocks.without("embedding", "stacked", "places")


def row_keys(blocks: Blocks, n_rows: int, is_exact: bool) -> np.ndarray:
    """Unless ``is_exact``, blocks that are not steady count only if there are no others."""
    keys, blocks = np.zeros(n_rows, np.uint64), blocks.without("places")
    for _, block in sorted((blocks if is_exact else steady(blocks) or blocks).items()):
        if sparse.issparse(block):
            entries = mixed(mixed(block.indices) + block.data.astype(np.uint64))
            keys = mixed(keys + np.diff(np.append(np.uint64(0), entries.cumsum())[block.indptr]))
            continue
        columns = (
            block[:, :: 1 + block.shape[1] // _DIMENSIONS] if block.dtype == np.int8 else block
        )
        for start in range(0, columns.shape[1], step := 1 + _CELLS_AT_ONCE // max(1, n_rows)):
            cells = np.nan_to_num(columns[:, start : start + step].T, nan=np.pi) + 0
            for hashes in pd.util.hash_array(cells.ravel()).reshape(cells.shape):
                keys = mixed(keys + hashes)
    return keys


def copies(keys: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float] | None:
    """A number for each distinct row with its label, and how surely a row's copy has its label.

    None unless rows that look alike nearly always agree. If they do not, each is an observation
    of its own, as in a table of a few categories.
    """
    y = y if y.ndim == 1 else np.unique(y, axis=0, return_inverse=True)[1].ravel()
    groups, labels = pd.factorize(keys)[0], pd.factorize(y)[0]
    same = pd.factorize(groups * (labels.max() + 1) + labels)[0]

    def pairs(codes: np.ndarray) -> float:
        sizes = np.bincount(codes).astype(float)
        return float(sizes @ (sizes - 1))

    n_repeats = len(keys) - groups.max() - 1
    if not n_repeats or groups.max() < _FEWEST_DISTINCT:
        return None
    chance = pairs(labels) / (len(y) * (len(y) - 1))
    agreement = pairs(same) / pairs(groups)
    if agreement - chance <= _AGREEMENT * (1 - chance):
        return None
    return same, agreement * n_repeats / (n_repeats + 1)
