"""Probes of formats 6 to 8 remembered their answers for some rows, and must go on giving them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.row_keys import row_keys
from autogluon_case.storage.state import record


@record("recall")
@dataclass(frozen=True)
class RememberedAnswers:
    """A row with one of these ``keys`` gets the share ``trust`` of its answer."""

    keys: np.ndarray
    answers: np.ndarray
    trust: float
    is_exact: bool

    def applied(self, predictions: np.ndarray, blocks: Blocks) -> np.ndarray:
        positions = self._index.get_indexer(row_keys(blocks, len(predictions), self.is_exact))
        known = positions >= 0
        predictions[known] += self.trust * (self.answers[positions[known]] - predictions[known])
        return predictions

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys)
