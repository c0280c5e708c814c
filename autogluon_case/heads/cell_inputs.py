"""From cell text to a network's first layer: frozen vectors, or the baseline's codes."""

import numpy as np
import pandas as pd
import torch

from autogluon_case.encoders.cells import CellVectors, embed_cells
from autogluon_case.engine.sentence_model import SentenceModel
from autogluon_case.heads.cell_networks import FrozenCells, LearnedCells
from autogluon_case.text.sentences import check_template


class FrozenInputs:
    def __init__(self, model: SentenceModel, template: str, device: str) -> None:
        check_template(template)
        self.model, self.template, self.device = model, template, device

    def __call__(self, texts: pd.DataFrame) -> CellVectors:
        return embed_cells(texts, self.model, self.template, self.device)

    def first_layer(self, cells: CellVectors, width: int) -> FrozenCells:
        index = cells.index[:: max(1, len(cells.index) // 2048)].T
        means = np.stack([cells.table[column].mean(axis=0) for column in index])
        variance = np.mean([cells.table[column].var(axis=0).mean() for column in index])
        return FrozenCells(torch.from_numpy(means), max(float(np.sqrt(variance)), 1e-4), width)


class LearnedInputs:
    """Each value as (category number, standardised number). Category 0 is a number or unseen."""

    def __init__(self, texts: pd.DataFrame) -> None:
        self.scales: dict[str, tuple[float, float]] = {}
        self.categories: dict[tuple[str, str], int] = {}
        for name, column in texts.items():
            numbers = _numbers(column)
            if numbers.notna().sum() > 0.9 * (column != "").sum():
                self.scales[name] = numbers.mean(), numbers.std(ddof=0) or 1.0
                column = column[numbers.isna()]
            for value in column.unique():
                self.categories[name, value] = len(self.categories) + 1

    def __call__(self, texts: pd.DataFrame) -> CellVectors:
        values = np.zeros((*texts.shape, 2), dtype=np.float32)
        for position, (name, column) in enumerate(texts.items()):
            values[:, position, 0] = [self.categories.get((name, value), 0) for value in column]
            if name in self.scales:
                mean, spread = self.scales[name]
                values[:, position, 1] = (
                    ((_numbers(column) - mean) / spread).fillna(0).clip(-10, 10)
                )
        return CellVectors(np.arange(texts.size).reshape(texts.shape), values.reshape(-1, 2))

    def first_layer(self, cells: CellVectors, width: int) -> LearnedCells:
        return LearnedCells(cells.index.shape[1], len(self.categories), width)


def _numbers(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column, errors="coerce").replace([np.inf, -np.inf], np.nan)
