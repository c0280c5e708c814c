"""The training rows' out-of-fold scores are kept for the inspections. No prediction reads them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.row_keys import row_keys
from autogluon_case.storage.state import record
from autogluon_case.table.grams import mixed

Scorer = Callable[[Blocks, int], np.ndarray]


@record("out of fold")
@dataclass(frozen=True)
class OutOfFold:
    """These are the scores of the training rows with these ``keys``, from heads that had not seen
    them.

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
        keys, (distinct, firsts) = row_keys(blocks, len(y)), np.unique(self.keys, True)
        positions = pd.Index(self.labelled_keys).get_indexer(_with_labels(keys, y))
        relabelled = np.append(firsts, -1)[pd.Index(distinct).get_indexer(keys)]
        positions = np.where(positions < 0, relabelled, positions)
        found = self.scores[positions].astype(float)
        if len(others := np.flatnonzero(positions < 0)):
            found[others] = score(blocks.take(others), len(others))
        return found


def _with_labels(keys: np.ndarray, y: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        for column in y.astype(np.float32).reshape(len(y), -1).T:
            keys = mixed(keys + pd.util.hash_array(column + 0))
    return keys
