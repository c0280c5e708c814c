"""A text report shows what the text adds to a table, step by step, and what each step costs."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.folds import some_rows
from autogluon_case.inspection import report_page
from autogluon_case.inspection.scoring import TEXT_ROLES, Estimate, Scorer, headline
from autogluon_case.inspection.subject import Labels, Subject, labelled_rows
from autogluon_case.inspection.text_parts import Part, text_parts
from autogluon_case.planning.budget import TIMED_ROWS, Budget
from autogluon_case.storage.state import to_plain

MOST_ROWS, FEWEST_ROWS = 3000, 20
_MUCH_FASTER = 2.0


@dataclass(frozen=True)
class TextReport:
    """``steps`` and ``columns`` are frames, which docs/trust.md describes."""

    helped: bool
    headline: str
    verdict: str
    metric: str
    steps: pd.DataFrame
    columns: pd.DataFrame

    def to_html(self) -> str:
        """Return a whole page, which needs no other file and runs no script."""
        return report_page.page(self._repr_html_())

    def _repr_html_(self) -> str:
        return report_page.body(self.headline, self.verdict, self.metric, self.steps, self.columns)

    def __repr__(self) -> str:
        tables = (f.round(3).to_string() for f in (self.steps, self.columns) if len(f))
        return "\n\n".join([self.headline, *tables, self.verdict])


class _Step(NamedTuple):
    """It reads the table and these ``parts``. Its gain is over the step ``before``."""

    name: str
    parts: list[Part]
    score: Estimate
    before: Estimate | None
    row_seconds: float
    megabytes: float

    def line(self) -> dict[str, float]:
        gain = _figures("gain", "gain_", self.score.over(self.before)) if self.before else {}
        costs = {"rows_per_second": 1 / self.row_seconds, "megabytes": self.megabytes}
        return _figures("score", "", self.score) | gain | costs


def report_on(subject: Subject, train: Any, y: Any) -> TextReport:
    """Make the text report of a probe, on a sample of its training rows."""
    labels = subject.labels(train, y)
    rows = scored_rows(labels, MOST_ROWS)
    if len(rows) < FEWEST_ROWS:
        raise ValueError(f"A report needs {FEWEST_ROWS} labelled rows, and there are {len(rows)}.")
    fold_keys, frame = subject.fold_keys(train), subject.frame(train).iloc[rows]
    blocks = subject.blocks(frame)
    scorer = Scorer(
        [each.take(rows) for each in labels], None if fold_keys is None else fold_keys[rows]
    )
    plain, steps = blocks.without(*TEXT_ROLES), list[_Step]()

    def add(name: str, parts: list[Part], before: _Step | None) -> _Step:
        own = Blocks(plain | {n: block for part in parts for n, block in part.blocks.items()})
        score, head = scorer(own)
        count, timer = min(TIMED_ROWS, len(rows)), Budget().stopwatch()
        some = own.take(slice(count))
        seconds = timer(name, lambda: len(head.predict(some, count)))
        seconds += sum(part.row_seconds for part in parts)
        size = len(pickle.dumps(to_plain(head))) / 1e6 + sum(part.megabytes for part in parts)
        steps.append(_Step(name, parts, score, before and before.score, max(seconds, 1e-9), size))
        return steps[-1]

    ngrams, readers, at_depth_0 = text_parts(subject, subject.table(frame), blocks)
    last = first = add("table", [], None)
    if ngrams:
        last = add("+ n-grams", [ngrams], last)
    if at_depth_0:
        add(f"+ {at_depth_0.name}, in place of the readers", [*last.parts, at_depth_0], last)
    for reader in readers:
        last = add(f"+ {reader.name}", [*last.parts, reader], last)
    parts, added = [*last.parts, *filter(None, [at_depth_0])], {}
    for name in dict.fromkeys(name for part in parts for name in part.of_columns):
        own = {n: part.blocks[n] for part in parts for n in part.of_columns.get(name, ())}
        added[name] = _figures("gain", "gain_", scorer(plain | own)[0].over(first.score))
    gains = ["gain", "gain_low", "gain_high"]
    lines = pd.DataFrame.from_dict({step.name: step.line() for step in steps}, orient="index")
    lines = lines.reindex(columns=["score", "low", "high", *gains, "rows_per_second", "megabytes"])
    columns = pd.DataFrame(list(added.values()), pd.Index(list(added), name="column"), gains)
    return TextReport(
        last.score.over(first.score).is_clear,
        headline(scorer.metric, len(rows), first.score, last.score),
        _verdict(steps),
        scorer.metric,
        lines.rename_axis("step"),
        columns.sort_values("gain", ascending=False),
    )


def scored_rows(labels: list[Labels], most: int) -> np.ndarray:
    """Return at most so many labelled rows, with some of every class."""
    rows = labelled_rows(labels)
    strata = np.zeros(len(rows)) if labels[0].classes is None else labels[0].values[rows]
    return rows[some_rows(strata, most, seed=0)] if len(rows) > most else rows


def _figures(name: str, stem: str, estimate: Estimate) -> dict[str, float]:
    low, high = estimate.interval
    return {name: estimate.value, f"{stem}low": low, f"{stem}high": high}


def _verdict(steps: list[_Step]) -> str:
    table, whole = steps[0], steps[-1]
    if whole is table:
        return "The text did not help: no column was read as text."
    if not whole.score.over(table.score).is_clear:
        return (
            "The text did not help measurably. Without its text columns the table scores as well, "
            f"and is read {whole.row_seconds / table.row_seconds:,.0f} times as fast."
        )
    settable = [s for s in steps[1:-1] if s.parts[-1].model]
    for step in sorted(settable, key=lambda step: step.row_seconds):
        speed, loss = whole.row_seconds / step.row_seconds, whole.score.over(step.score)
        if speed >= _MUCH_FASTER and not loss.is_clear:
            return (
                f"{_setting(step.parts)} would be about {speed:,.0f} times as fast at no "
                f"measurable loss: at most {max(0, loss.interval[1]):.3f}, at 95%."
            )
    if not settable:
        return "The text is worth reading, and no setting here is much faster."
    return "The readers are worth their cost: every much faster step scores clearly lower."


def _setting(parts: list[Part]) -> str:
    readers = [part for part in parts if part.model]
    names = [Path(p.model).name if Path(p.model).is_absolute() else p.model for p in readers]
    is_alone = len(names) == 1
    return f"model={names[0]!r}, depth={readers[0].depth}" if is_alone else f"model={names!r}"
