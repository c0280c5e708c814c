"""A primed model and a sentence model on one table. The probe learns how much to trust each."""

from contextlib import closing
from dataclasses import dataclass, replace

import pandas as pd

from autogluon_case.encoders.base import Blocks, Cost, ModelEncoder, Run, Runtime, Timer


@dataclass
class PairedEncoder(ModelEncoder):
    """It reports as ``main``, which does most of the work."""

    main: ModelEncoder
    partner: ModelEncoder

    def __post_init__(self) -> None:
        self.source, self.columns, self.depth = self.main.source, self.main.columns, self.main.depth

    @property
    def parts(self) -> list[ModelEncoder]:
        return [self.main, self.partner]

    @property
    def layers_loaded(self) -> int | None:
        return self.main.layers_loaded

    @property
    def prefix_ids(self) -> list[int]:
        return self.main.prefix_ids

    def describe(self) -> str:
        return f"{self.main.describe()}, beside {self.partner.source.name}"

    def cost(self, sample: pd.DataFrame, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        costs = [part.cost(sample, n_rows, runtime, timer) for part in self.parts]
        per_row = sum(cost.per_row for cost in costs)
        new = sum(cost.per_row * cost.new_share for cost in costs)
        return Cost(sum(cost.setup for cost in costs), per_row, new / per_row if per_row else 1.0)

    def fit(self, frame: pd.DataFrame, sample: pd.DataFrame, run: Run) -> Blocks:
        self.main.fit(frame, sample, run)  # Keeps its vectors, so they are not made again.
        return self.encode(sample, run)

    def encode(self, frame: pd.DataFrame, run: Run) -> Blocks:
        return self.main.encode(frame, run) | self._partners(frame, run)

    def raw(self, frame: pd.DataFrame, run: Run) -> Blocks:
        return self.main.raw(frame, run) | self._partners(frame, run)

    def tokenize(self, frame: pd.DataFrame) -> list[list[int]]:
        return self.main.tokenize(frame)

    def prompts(self, frame: pd.DataFrame) -> list[str]:
        return self.main.prompts(frame)

    def cut_share(self, sample: pd.DataFrame) -> float:
        return self.main.cut_share(sample)

    def _partners(self, frame: pd.DataFrame, run: Run) -> Blocks:
        # In a run of its own, so that a row counts once.
        with closing(Run(replace(run.runtime, verbose=False), len(frame))) as own:
            blocks = self.partner.encode(frame, own)
        return {f"partner's {name}": block for name, block in blocks.items()}
