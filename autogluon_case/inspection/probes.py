"""Looking into a fitted probe estimator."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score

from autogluon_case.encoders.blocks import Blocks, role_of
from autogluon_case.estimators.probe import ProbeEstimator
from autogluon_case.inspection.explanation import Explanation, explain_rows
from autogluon_case.table.targets import as_labels

OTHERS = "other features"
GROUPS = {"embedding": "CASE", "characters": "n-grams", "words": "n-grams"}  # By a block's role.
GROUPS |= {"tags": "tags", "vectors": "vectors"}


def explain_probe(probe: ProbeEstimator, X: Any, verbose: bool) -> Explanation:
    def predict(frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        if hasattr(probe, "classes_"):
            return pd.DataFrame(probe.predict_proba(frame), columns=probe.classes_)
        return pd.Series(probe.predict(frame))

    frame = probe._fitted_table(X).frame
    return explain_rows(predict, frame, probe.word_columns_, probe.spec_.typical(), verbose)


def probe_importance(
    probe: ProbeEstimator, X: Any, y: Any, num_shuffle_sets: int = 5
) -> pd.DataFrame:
    """The fall in ``probe.score`` when each group of blocks is shuffled."""
    table = probe._fitted_table(X)
    blocks, truth = probe._blocks(table), as_labels(y, table).tolist()
    groups = {name: GROUPS.get(role_of(name), OTHERS) for name in blocks}

    def score(group: str | None = None, seed: int = 0) -> float:
        order = np.random.default_rng(seed).permutation(len(table))
        shuffled = Blocks({n: b[order] if groups[n] == group else b for n, b in blocks.items()})
        found = probe.probe_.predict(shuffled, len(table))
        if hasattr(probe, "classes_"):
            return float(accuracy_score(truth, probe.classes_[found.argmax(axis=1)].tolist()))
        return float(r2_score(truth, found))

    seeds = range(num_shuffle_sets)
    scores = {group: [score(group, seed) for seed in seeds] for group in set(groups.values())}
    falls = score() - pd.DataFrame(scores)
    found = pd.DataFrame({"importance": falls.mean(), "stddev": falls.std(), "n": len(falls)})
    return found.sort_index().sort_values("importance", ascending=False, kind="stable")
