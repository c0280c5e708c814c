"""These functions tell when to trust a prediction, and whether the text was worth it.

Each call takes a ``TabularPredictor`` that has the probe, or a probe estimator. The labels are in
``train`` for the first, and are given as ``y`` for the second.
"""

from typing import Any

import pandas as pd

from autogluon_case.estimators.probe import ProbeEstimator
from autogluon_case.inspection.doubts import doubted_labels
from autogluon_case.inspection.neighbours import nearest_rows, novelty_by_column, novelty_of
from autogluon_case.inspection.probes import EstimatorSubject
from autogluon_case.inspection.report import TextReport, report_on
from autogluon_case.inspection.subject import Subject
from autogluon_case.plugin.subject import PredictorSubject


def text_report(predictor: Any, train: Any, y: Any = None) -> TextReport:
    """Return out-of-fold scores and costs: without the text, with n-grams and with each reader."""
    return report_on(_subject(predictor), train, y)


def novelty(predictor: Any, rows: Any, by_column: bool = False) -> pd.Series | pd.DataFrame:
    """Return how unlike the training rows each is, from 0 to 1. About 5% of usual rows pass 0.95.

    With ``by_column``, it returns a frame that has the same figure for each cell.
    """
    return (novelty_by_column if by_column else novelty_of)(_subject(predictor), rows)


def similar_rows(predictor: Any, rows: Any, among: Any, k: int = 5) -> pd.DataFrame:
    """Return the ``k`` nearest of ``among`` for each of ``rows``, by the learnt similarity."""
    return nearest_rows(_subject(predictor), rows, among, k)


def label_issues(predictor: Any, train: Any, y: Any = None) -> pd.DataFrame:
    """Return each row's ``label``, a ``suggested`` one and the ``doubt``, most doubtful first."""
    return doubted_labels(_subject(predictor), train, y)


def _subject(predictor: Any) -> Subject:
    is_probe = isinstance(predictor, ProbeEstimator)
    return EstimatorSubject(predictor) if is_probe else PredictorSubject(predictor)
