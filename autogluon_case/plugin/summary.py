"""A few lines of the log sum up a fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case.inspection.report import FEWEST_ROWS, scored_rows
from autogluon_case.inspection.scoring import TEXT_ROLES, Scorer, headline
from autogluon_case.inspection.subject import Labels
from autogluon_case.planning.budget import Budget
from autogluon_case.plugin.appending import logger
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.plugin.task import Report

_MOST_NAMES = 30
_HEADLINE_ROWS, _HEADLINE_SECONDS = 600, 0.5


class Sample(NamedTuple):
    """These are some training rows as the models get them, for the headline of a text report."""

    features: pd.DataFrame
    labels: Labels

    @classmethod
    def of(cls, X: pd.DataFrame, y: pd.Series, problem_type: str) -> "Sample":
        classes = np.unique(y) if problem_type in ("binary", "multiclass") else None
        values = y.to_numpy(float) if classes is None else np.searchsorted(classes, y) * 1.0
        rows = scored_rows([labels := Labels(y, values, classes)], _HEADLINE_ROWS)
        return cls(X.iloc[rows], labels.take(rows))


def describe_text(probe: CASEProbeModel, sample: Sample, budget: Budget) -> list[str]:
    """Return a line on whether the text helped, unless that fails or takes more than its time."""
    with never_fatal("a part of its summary"):
        blocks, n_rows = probe.preprocess(sample.features), len(sample.features)
        if n_rows >= FEWEST_ROWS and blocks.of(*TEXT_ROLES) and budget.left > _HEADLINE_SECONDS:
            fold_keys = blocks["places"][:, 0] if "places" in blocks else None
            scorer = Scorer([sample.labels], fold_keys, budget)
            both = [scorer(each)[0] for each in (blocks.without(*TEXT_ROLES), blocks)]
            return [headline(scorer.metric, n_rows, *both)] if budget.left > 0 else []
    return []


@contextmanager
def never_fatal(what: str) -> Iterator[None]:
    """Turn an error in work that a fit can do without into a warning."""
    try:
        yield
    except Exception as error:
        logger.warning(f"CASE leaves out {what}: {error!r}")


def log_summary(
    predictor: TabularPredictor,
    reports: list[Report],
    scores: list[str],
    notes: list[str],
    rows: pd.DataFrame,
) -> None:
    """Log the summary. ``rows`` are some of the training rows, to time a prediction on."""
    readers = [
        f"{reader}: {_some(columns)}"
        for report in reports
        for reader, columns in report.readers.items()
        if columns
    ]
    lines = _how_columns_were_read(reports)
    if readers:
        lines.append(f"Read in {sum(r.seconds for r in reports):.1f} s by {'; '.join(readers)}")
    if readers and scores and _can_predict(predictor):
        with never_fatal("a part of its summary"):
            rate = 1 / _row_seconds(predictor, rows, reports)
            shown = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
            lines.append(f"Prediction on new rows, embedding included: about {shown} rows/s")
    lines += scores
    lines += [note for report in reports for note in report.notes] + notes
    logger.info("\n\t".join(["CASE summary:", *lines]))


def describe_gains(readers: pd.DataFrame) -> list[str]:
    """Return a line on what each reader added to those before it, if that was measured."""
    parts = [
        f"{Path(row.model).name} at depth {row.depth} {row.gain:+.3f} ± {row.error:.3f}"
        + (", kept" if row.kept else "")
        for row in readers.dropna(subset="gain").itertuples()
    ]
    return [f"The readers' gains in explained variance: {'; '.join(parts)}."] * bool(parts)


def _how_columns_were_read(reports: list[Report]) -> list[str]:
    readings = {name: what for report in reports for name, what in report.readings.items()}
    groups: dict[str, list[str]] = {}
    for name, what in readings.items():
        groups.setdefault(what or "text", []).append(name)
    others = list(
        dict.fromkeys(n for report in reports for n in report.columns if n not in readings)
    )
    kept = {name for report in reports for name in report.of_base}
    lines = {
        "Columns read as": "; ".join(f"{what}: {_some(names)}" for what, names in groups.items()),
        "Left to AutoGluon's own features:": _some([name for name in others if name in kept]),
        "Read by nothing:": _some([name for name in others if name not in kept]),
    }
    return [f"{heading} {names}" for heading, names in lines.items() if names]


def _can_predict(predictor: TabularPredictor) -> bool:
    """Tell whether it can. It cannot if the folds were thrown away, and no model was refit."""
    able = predictor.model_names(can_infer=True)
    return bool(able) and predictor.model_best in able


def _row_seconds(predictor: TabularPredictor, rows: pd.DataFrame, reports: list[Report]) -> float:
    """The rows' vectors are in memory, so the model's own time is added."""
    predictor.transform_features(rows)
    seconds = Budget().stopwatch().once(lambda: predictor.predict(rows))
    return seconds / len(rows) + sum(report.row_seconds for report in reports)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{names[:_MOST_NAMES]}{more}" if names else ""
