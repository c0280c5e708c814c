"""An encoder runs a pretrained model: a table goes in, and dense blocks come out."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.run import Run, Runtime
from autogluon_case.engine.backend import Backend
from autogluon_case.engine.files.bundle import Need
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.running.cost import Timer
from autogluon_case.table.spec import Table


class Cost(NamedTuple):
    """The costs are in seconds. ``new_share`` of the rows are not in the disk cache."""

    setup: float
    per_row: float
    new_share: float = 1.0


class ModelEncoder(ABC):
    columns: list[str]

    @abstractmethod
    def backend(self, runtime: Runtime) -> Backend: ...

    @property
    def source(self) -> ModelSource:
        return self.backend(Runtime()).source

    @property
    def depth(self) -> int:
        return self.backend(Runtime()).depth

    def count_weights(self) -> int:
        return self.backend(Runtime()).count_weights()

    @property
    def standardize(self) -> bool:
        """Tell whether its vectors are standardised before PCA."""
        return True

    @property
    def prefix_ids(self) -> list[int]:
        return []

    def context_text(self) -> str:
        return ""

    def need(self, runtime: Runtime) -> Need:
        """Return what a bundle must hold for it."""
        return Need(self.backend(runtime))

    @abstractmethod
    def describe(self) -> str:
        """Say which model runs, how much of it, and on how much of a cell."""

    @abstractmethod
    def cost(self, sample: Table, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        """Return the cost of ``n_rows`` distinct rows like those of ``sample``."""

    @abstractmethod
    def count_work(self, sample: Table, n_rows: int) -> float:
        """Return the cost in tokens times the weights that they pass, which needs no clock."""

    def rows_to_fit(self) -> np.ndarray:
        """Return the training rows that are cheaper to encode in ``fit`` than later."""
        return np.empty(0, dtype=int)

    def fit(self, table: Table, rows: np.ndarray, run: Run) -> Blocks:
        """Fit on the training table, and return the blocks of those ``rows`` of it."""
        return self.encode(table.take(rows), run)

    @abstractmethod
    def encode(self, table: Table, run: Run) -> Blocks:
        """Return the blocks of a table, which has at least one row."""

    def raw(self, table: Table, run: Run) -> Blocks:
        """Return the model's own output, before any correction."""
        return self.encode(table, run)

    @abstractmethod
    def tokenize(self, table: Table) -> list[list[int]]: ...

    @abstractmethod
    def prompts(self, table: Table) -> list[str]:
        """Return all that the model reads for each row."""

    @abstractmethod
    def cut_share(self, sample: Table) -> float:
        """Return the share of rows that are not read to their end."""
