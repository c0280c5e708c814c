"""A head takes blocks and labels, and gives predictions."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np

from autogluon_case.encoders.blocks import Blocks


class TimeBudgetError(RuntimeError):
    """The work cannot be done within the time limit."""


class Deadline(Protocol):
    """This is what a head needs of a ``Budget``."""

    @property
    def left(self) -> float: ...

    def part(self, share: str | float) -> "Deadline": ...


class Examples(NamedTuple):
    blocks: Blocks
    y: np.ndarray
    weight: np.ndarray

    def take(self, rows: Any) -> "Examples":
        return Examples(self.blocks.take(rows), self.y[rows], self.weight[rows])


class WorkingResponse(NamedTuple):
    """This is what the heads of a blend fit by least squares, and each row's fold."""

    targets: np.ndarray
    precision: np.ndarray
    folds: np.ndarray

    def take(self, rows: Any) -> "WorkingResponse":
        return WorkingResponse(self.targets[rows], self.precision[rows], self.folds[rows])


class Head(ABC):
    """It takes the blocks whose roles it knows, and is stored as a record. Classes count from 0."""

    @abstractmethod
    def fit(
        self, blocks: Blocks, y: np.ndarray, weight: np.ndarray, deadline: Deadline
    ) -> None: ...

    @abstractmethod
    def predict(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        """Return numbers, quantiles or class probabilities."""
