"""Unseen intents that ``novelty`` stops, flipped labels that are found, and ten targets' cost."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from autogluon_case import CASEProbeClassifier, CASEProbeRegressor, label_issues, novelty
from autogluon_case.engine.running import memory
from benchmarks.common import parser, read_manifest, stored
from benchmarks.speed import timed

KNOWN, TEST_ROWS, KEPT = 100, 20, 0.9  # Intents, rows of each, and the share of known rows.
FLIPPED, TARGETS = 0.05, 10


def unseen_intents(tables: Path, n_rows: int) -> dict[str, Any]:
    table = read_manifest(tables)["clinc150"]
    X = table.read().sample(frac=1, random_state=0)
    y = X.pop(table.label)
    is_known, turns = y.isin(y.unique()[:KNOWN]), y.groupby(y).cumcount()
    train, test = is_known & turns.between(TEST_ROWS, TEST_ROWS + n_rows - 1), turns < TEST_ROWS
    probe = CASEProbeClassifier(verbose=False).fit(X[train], y[train])
    found = {"novelty": novelty(probe, X[test]), "top": -probe.predict_proba(X[test]).max(axis=1)}
    known = is_known[test].to_numpy()
    stopped = {n: np.mean(v[~known] > np.quantile(v[known], KEPT)) for n, v in found.items()}
    odd = pd.DataFrame({X.columns[0]: ["", "qzx vvk 93jf wpl"]})
    return stopped | {
        "known rows above .95": np.mean(found["novelty"][known] > 0.95),
        "empty and garbled": novelty(probe, odd).tolist(),
    }


def flipped_labels(tables: Path) -> dict[str, Any]:
    folder, rng = tables / "published", np.random.default_rng(0)
    entries = json.loads((folder / "tables.json").read_text(encoding="utf-8"))
    rows = json.loads((folder / "banking77.folds.json").read_text())["folds"][0]["train"]
    X = pd.read_parquet(folder / "banking77.parquet").iloc[rows].reset_index(drop=True)
    label = next(entry["label"] for entry in entries if entry["name"] == "banking77")
    codes, classes = pd.factorize(X.pop(label))
    wrong = rng.permutation(len(X))[: round(FLIPPED * len(X))]
    codes[wrong] = (codes[wrong] + rng.integers(1, len(classes), len(wrong))) % len(classes)
    fitting, probe = timed(partial(CASEProbeClassifier(verbose=False).fit, X, classes[codes]))
    seconds, found = timed(partial(label_issues, probe, X, classes[codes]))
    share = found.index[: len(wrong)].isin(wrong).mean()
    return {"found": share, "seconds": seconds, "fit seconds": fitting}


def several_targets(tables: Path, depth: int | str) -> dict[str, Any]:
    """Of a song's numbers, from its words and its other columns."""
    train, test = read_manifest(tables)["spotify"].split(1000, 0)
    names = train.select_dtypes("number").nunique().nlargest(TARGETS).index.tolist()
    X, rows = train.drop(columns=names), test.drop(columns=names)

    def fit(targets: str | list[str]) -> tuple[float, float]:
        memory.vectors.clear()
        probe = CASEProbeRegressor(depth=depth, verbose=False)
        seconds, _ = timed(partial(probe.fit, X, train[targets]))
        return seconds, r2_score(test[targets], probe.predict(rows))

    fit(names[0])  # Loads the models.
    together, apart = fit(names), np.mean([fit(name) for name in names[: 2 if depth else None]], 0)
    found = {"targets": len(names), "times one": together[0] / apart[0], "R² together": together[1]}
    return found if depth else found | {"R² apart": apart[1]}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", default=["novelty", "labels", "targets"])
    args = options.parse_args()
    parts = {f"novelty {n}": partial(unseen_intents, args.tables, n) for n in (5, 100)}
    parts["labels"] = partial(flipped_labels, args.tables)
    parts |= {f"targets {d}": partial(several_targets, args.tables, d) for d in (0, 25, "auto")}
    for name, work in parts.items():
        if any(name.startswith(part) for part in args.parts):
            print(name, stored(args.out / "trust" / f"{name}.json", work))


if __name__ == "__main__":
    main()
