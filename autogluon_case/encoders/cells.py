"""One frozen sentence embedding for each cell."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import Timer
from autogluon_case.engine.sentence_model import SentenceModel
from autogluon_case.text.sentences import cell_sentences

_TRIAL_SENTENCES = 64


@dataclass(frozen=True)
class CellVectors:
    """Cell ``(i, j)`` has the vector ``table[index[i, j]]``. ``np.asarray`` writes them all out."""

    index: np.ndarray
    table: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.index.shape, self.table.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.table[self.index], dtype=dtype)


def embed_cells(
    frame: pd.DataFrame, model: SentenceModel, template: str, device: str, verbose: bool = False
) -> CellVectors:
    index, sentences = cell_sentences(frame, template)
    # With no rows, one sentence still tells the width.
    return CellVectors(index, model.encode(sentences or [""], device, verbose)[: len(sentences)])


def cell_seconds(
    frame: pd.DataFrame,
    model: SentenceModel,
    template: str,
    device: str,
    timer: Timer,
    as_new: bool = False,
) -> float:
    """What ``embed_cells`` would take: now, or ``as_new``, without the vectors in memory."""
    sentences = cell_sentences(frame, template)[1]
    if not as_new and len(sentences := model.uncached(sentences)) <= 2 * _TRIAL_SENTENCES:
        return 0.0
    trial = sentences[:: max(1, len(sentences) // _TRIAL_SENTENCES)]
    each = timer(
        "cells", lambda: len(model.compute(trial, device)), lambda: model.compute([""], device)
    )
    return each * len(sentences)
