"""A predictor's fit gives our generators a task, and they give it a report."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.planning.budget import Budget
from autogluon_case.planning.catalogue import DEFAULT_SENTENCE_MODEL
from autogluon_case.plugin.side_column import Columns
from autogluon_case.table.sentences import DEFAULT_TEMPLATE


class CellSettings(NamedTuple):
    """These are the hyperparameters of a CELL model that decide its vectors."""

    encoder: str | os.PathLike[str] = DEFAULT_SENTENCE_MODEL
    template: str = DEFAULT_TEMPLATE
    prompt: str | None = None

    @classmethod
    def of(cls, params: dict[str, Any]) -> "CellSettings":
        return cls(**{name: params[name] for name in cls._fields if name in params})

    @property
    def block_name(self) -> str:
        settings = repr((os.fspath(self.encoder), self.template, self.prompt))
        return f"cells of {hashlib.sha256(settings.encode()).hexdigest()[:12]}"


class Added(NamedTuple):
    """This is what a generator adds to some rows: features, and what it packed for our models."""

    columns: pd.DataFrame
    packed: Columns


@dataclass
class Report:
    """``row_seconds`` is what a model adds for a new row at prediction, if that was asked for."""

    readers: dict[str, list[str]] = field(default_factory=dict)  # Who read which columns.
    columns: list[str] = field(default_factory=list)
    readings: dict[str, str] = field(default_factory=dict)  # Of those that were read, as what.
    of_base: list[str] = field(default_factory=list)  # Those that the other generator kept.
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    row_seconds: float = 0.0
    feeds_probe: bool = False
    columns_are_idle: bool = False  # Its embedding columns add nothing to the table's own.


@dataclass(frozen=True)
class Result:
    """This is one generator's fit: its state and, if asked for, what it added to the rows so
    hashed.
    """

    report: Report
    state: dict[str, Any]
    hashes: pd.Index | None = None
    added: Added | None = None


@dataclass(frozen=True)
class Task:
    """``labels`` covers the training rows, which come first. A held-out row's label is missing.

    Each generator appends to ``results``, and adds its columns' names to ``taken``. With
    ``earlier``, it takes its state from there in place of fitting, as in a trial fit on some of
    the same rows.
    """

    labels: pd.Series | None
    problem_type: str | None = None
    budget: Budget = field(default_factory=Budget)
    num_cpus: int | None = None
    device: str | None = None
    base_options: dict[str, Any] = field(default_factory=dict)
    has_probe: bool = False
    screens_columns: bool = False
    most_features: int | None = None  # That the in-context models of the fit can take.
    cell_settings: list[CellSettings] | None = None  # None without any CELL model.
    wants_row_seconds: bool = False
    is_nested: bool = False
    keeps_rows: bool = False
    fold_keys: np.ndarray | None = None  # Of each row, if groups or times were declared.
    taken: set[str] = field(default_factory=set)
    results: list[Result] = field(default_factory=list)
    earlier: Iterator[Result] | None = None

    def device_for(self, asked: str) -> str:
        """The fit's ``num_gpus`` narrows a generator's own choice."""
        narrows = self.device == "cpu" or asked in ("auto", "cuda")
        return self.device if self.device and narrows else asked
