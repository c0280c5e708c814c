"""A job holds what one call of ``fit`` has been told, and what it has found so far."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from autogluon_case.plugin import portfolio
from autogluon_case.plugin.appending import AppendingGenerator
from autogluon_case.plugin.priming import Splits
from autogluon_case.plugin.seam.access import our_models
from autogluon_case.plugin.summary import Sample
from autogluon_case.plugin.task import Result


@dataclass
class Job:
    """The fields after ``base_options`` are filled in as the fit goes."""

    names_models: bool
    may_bag: bool
    may_refit: bool
    may_keep_rare_classes: bool
    whole_limit: float | None
    filters: dict[str, Any]
    num_cpus: int
    device: str | None
    base_options: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)  # Of the learner's own fit.
    splits: Splits = field(default_factory=lambda: Splits(None, False))
    groups: pd.Series | None = None
    weights: pd.Series | None = None
    n_appended: int = 0  # Rows after the training rows, in what the generator gets.
    refits: bool = False
    turns: dict[str, float] = field(default_factory=dict)  # Each model's share of the time left.
    is_overtime: bool = False
    # For the summary:
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sample: Sample | None = None
    scores: list[str] = field(default_factory=list)
    text_lines: list[str] = field(default_factory=list)
    timed_rows: pd.DataFrame | None = None
    # For dynamic stacking:
    held_out: pd.DataFrame | None = None
    only_prepares: bool = False
    prepared: tuple[AppendingGenerator, pd.DataFrame] | None = None
    earlier: list[Result] | None = None

    @property
    def added(self) -> list[str]:
        """Return the keys of the models that the fit gains."""
        in_context = self.device != "cpu" and not self.names_models and portfolio.can_run_tabicl()
        keys = [portfolio.PROBE, *[portfolio.TABICL] * in_context] if self.adds_probe else []
        return [key for key in keys if portfolio.is_allowed(key, self.filters)]

    @property
    def adds_probe(self) -> bool:
        fine_tunes = portfolio.fine_tunes(self.options["hyperparameters"], self.filters)
        is_open = fine_tunes or not self.names_models
        return is_open and portfolio.is_allowed(portfolio.PROBE, self.filters)

    @property
    def our_keys(self) -> list[str]:
        """Return the keys of those of our models that the fit is to train."""
        asked = portfolio.our_keys(self.options["hyperparameters"], self.filters)
        return list(dict.fromkeys([*asked, *self.added]))

    @property
    def columns_are_idle(self) -> bool:
        return all(result.report.columns_are_idle for result in self.results)

    def note_scores(self, trainer: Any) -> None:
        """Note them before a refit, which has none, and before ``keep_only_best`` deletes any."""
        best = trainer.model_best
        if (score := trainer.get_models_attribute_dict("val_score").get(best)) is not None:
            self.scores = [f"Validation {trainer.eval_metric.name}: {score:.4f} ({best})"]
        trained = {kind.ag_key for kind in our_models(trainer).values()}
        asked = portfolio.our_keys(self.options["hyperparameters"], self.filters)
        if missing := [key for key in asked if key not in trained]:
            self.notes.append(f"Not trained, for the reasons above: {', '.join(missing)}.")
