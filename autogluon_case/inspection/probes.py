"""These functions look into a fitted probe estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from autogluon_case.encoders.blocks import Blocks, role_of
from autogluon_case.estimators.probe import ProbeEstimator
from autogluon_case.inspection.explanation import Explanation, explain_rows
from autogluon_case.inspection.subject import Labels, Subject, by_target, values_of
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import as_labels, label_columns

OTHERS = "other features"
GROUPS = {"embedding": "CASE", "characters": "n-grams", "words": "n-grams"}  # By a block's role.
GROUPS |= {"tags": "tags", "vectors": "vectors"}


class EstimatorSubject(Subject):
    def __init__(self, probe: ProbeEstimator) -> None:
        check_is_fitted(probe)
        self._probe, self.head = probe, probe.probe_
        self.transformer, self.ngrams = probe.transformer_, probe.ngrams_

    def frame(self, rows: Any) -> pd.DataFrame:
        return self._probe._fitted_frame(rows)

    def table(self, frame: pd.DataFrame) -> Table:
        return self._probe.spec_.read(frame)

    def blocks(self, frame: pd.DataFrame) -> Blocks:
        with self._probe._threads():
            return self._probe._blocks(self.table(frame))

    def labels(self, rows: Any, y: Any) -> list[Labels]:
        if y is None:
            raise TypeError("A probe estimator needs the labels, after the rows: (probe, X, y).")
        probe, frame, columns = self._probe, self.frame(rows), label_columns(y)
        if len(columns) != probe.n_outputs_:
            raise ValueError(f"y has {len(columns)} targets, and the probe has {probe.n_outputs_}.")
        classes = probe._classes() if is_classifier(probe) else [None] * len(columns)
        return [
            Labels.read(as_labels(c, frame), own) for c, own in zip(columns, classes, strict=True)
        ]


def explain_probe(probe: ProbeEstimator, X: Any, verbose: bool) -> Explanation:
    """Return which words moved a probe's predictions for ``X``."""
    check_is_fitted(probe)
    if probe.n_outputs_ > 1:
        raise ValueError("explain takes a probe of one target. Fit one on the target in question.")

    def predict(frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        if hasattr(probe, "classes_"):
            return pd.DataFrame(probe.predict_proba(frame), columns=probe.classes_)
        return pd.Series(probe.predict(frame))

    frame = probe._fitted_table(X).frame
    texts = probe.spec_.free_texts(probe.word_columns_)
    return explain_rows(predict, frame, texts, probe.spec_.typical(), verbose)


def probe_importance(
    probe: ProbeEstimator, X: Any, y: Any, num_shuffle_sets: int = 5
) -> pd.DataFrame:
    """Return the fall in ``probe.score`` when each group of blocks is shuffled."""
    table = probe._fitted_table(X)
    blocks, labels = probe._blocks(table), EstimatorSubject(probe).labels(X, y)
    truth = values_of(labels)
    groups = {name: GROUPS.get(role_of(name), OTHERS) for name in blocks}

    def score(group: str | None = None, seed: int = 0) -> float:
        order = np.random.default_rng(seed).permutation(len(table))
        shuffled = Blocks({n: b[order] if groups[n] == group else b for n, b in blocks.items()})
        found = probe.probe_.predict(shuffled, len(table))
        if is_classifier(probe):
            best = np.transpose([each.argmax(axis=1) for each in by_target(found, labels)])
            return float((best == truth).all(axis=1).mean())
        return float(r2_score(truth, found))

    seeds = range(num_shuffle_sets)
    scores = {group: [score(group, seed) for seed in seeds] for group in set(groups.values())}
    falls = score() - pd.DataFrame(scores)
    found = pd.DataFrame({"importance": falls.mean(), "stddev": falls.std(), "n": len(falls)})
    return found.sort_index().sort_values("importance", ascending=False, kind="stable")
