"""Rows are ranked by how much a model that has not seen them doubts their labels."""

from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.blend import Blend
from autogluon_case.heads.block_head import ENOUGH_ROWS, MOST_CALIBRATED_CELLS
from autogluon_case.heads.hurdle import Hurdle
from autogluon_case.heads.transformed_target import rows_alike
from autogluon_case.inspection.subject import (
    Labels,
    Subject,
    by_target,
    fit_ridge,
    labelled_rows,
    values_of,
)

_HALF_DOUBT = 3.0  # In usual errors.


def doubted_labels(subject: Subject, train: Any, y: Any) -> pd.DataFrame:
    """Return each row's label, a suggested one and the doubt, the most doubtful first."""
    frame, labels = subject.frame(train), subject.labels(train, y)
    unseen = _unseen_predictions(subject, subject.blocks(frame), labels)
    found = [_judged(*pair) for pair in zip(labels, by_target(unseen, labels), strict=True)]
    if len(found) > 1:  # Each row's most doubtful label.
        names = [n if each.given.name is None else each.given.name for n, each in enumerate(labels)]
        every = pd.concat(f.assign(target=[n] * len(f)) for f, n in zip(found, names, strict=True))
        ranked = every.sort_values("doubt", ascending=False, kind="stable")
        found = [ranked[~ranked.index.duplicated()].sort_index()]
    return found[0].set_axis(frame.index).sort_values("doubt", ascending=False, kind="stable")


def _unseen_predictions(subject: Subject, blocks: Blocks, labels: list[Labels]) -> np.ndarray:
    head, y = subject.head, values_of(labels)
    if isinstance(head, Blend | Hurdle) and head.has_all_unseen:
        found = head.predict_unseen(blocks, y)
        is_quantiles = found.ndim == 2 and len(labels) == 1 and labels[0].classes is None
        return np.median(found, axis=1) if is_quantiles else found
    # A limit cut its folds short, or the table is very large. New ridges stand in, part by part.
    width = sum(each.width for each in labels)
    found, rows = np.full((len(y), width), np.nan), labelled_rows(labels)
    count = 1 + len(rows) // min(ENOUGH_ROWS, MOST_CALIBRATED_CELLS // width)
    for some in np.array_split(np.random.default_rng(0).permutation(rows), count):
        own = blocks.take(some)
        ridge = fit_ridge(own, [each.take(some) for each in labels])
        found[some] = ridge.predict_unseen(own, y[some]).reshape(len(some), -1)
    return found


def _judged(labels: Labels, predictions: np.ndarray) -> pd.DataFrame:
    doubt = np.full(len(predictions), np.nan)
    known = np.flatnonzero(~np.isnan(labels.values + predictions[:, 0]))
    if labels.classes is None:
        suggested = pd.Series(predictions[:, 0])
        errors = _in_usual_errors(labels.values[known], predictions[known, 0])
        doubt[known] = errors / (errors + _HALF_DOUBT)
    else:
        best = pd.Series(labels.classes[predictions.argmax(axis=1)])
        suggested = best.where(~np.isnan(predictions[:, 0]))
        doubt[known] = 1 - predictions[known, labels.values[known].astype(int)]
    given = labels.given.reset_index(drop=True)
    return pd.DataFrame({"label": given, "suggested": suggested, "doubt": doubt})


def _in_usual_errors(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Measure errors against the errors of rows with a like prediction, or dear things would fill
    the list.
    """
    errors, bins = np.abs(y - predicted), rows_alike(predicted)
    middles, usual = np.transpose([(np.median(predicted[b]), np.median(errors[b])) for b in bins])
    return errors / (np.interp(predicted, middles, usual) + 0.05 * np.median(errors) + 1e-300)
