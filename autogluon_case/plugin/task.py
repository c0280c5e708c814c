"""What a predictor's fit tells our generators, and what they tell it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from autogluon_case.encoders.plan import Limits


@dataclass
class Report:
    """``row_seconds`` is what a model adds for a new row at prediction, if that was asked for."""

    readers: dict[str, list[str]] = field(default_factory=dict)  # Who read which columns.
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    row_seconds: float = 0.0
    feeds_probe: bool = False


@dataclass(frozen=True)
class Result:
    """One generator's fit: its state, and the columns that it added to the rows so hashed."""

    report: Report
    state: dict[str, Any]
    hashes: pd.Index | None
    added: pd.DataFrame | None


@dataclass(frozen=True)
class Task:
    """``labels`` covers the training rows, which come first. A held-out row's label is missing.

    Each generator appends to ``results``. With ``earlier``, it takes its state from there in place
    of fitting, as in a trial fit on some of the same rows.
    """

    labels: pd.Series | None
    problem_type: str | None = None
    limits: Limits = Limits()
    num_cpus: int | None = None
    device: str | None = None
    base_options: dict[str, Any] = field(default_factory=dict)
    has_probe: bool = False
    wants_row_seconds: bool = False
    is_nested: bool = False
    keeps_rows: bool = False
    results: list[Result] = field(default_factory=list)
    earlier: Iterator[Result] | None = None

    def device_for(self, asked: str) -> str:
        """The fit's ``num_gpus`` narrows a generator's own choice."""
        narrows = self.device == "cpu" or asked in ("auto", "cuda")
        return self.device if self.device and narrows else asked
