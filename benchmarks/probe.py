"""The probe alone, on cached vectors, beside LightGBM and a tuned ridge. A stopped run resumes.

A table is embedded once, at its largest size here; smaller sizes take its first rows.
"""

import time
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.utils.extmath import safe_sparse_dot

from autogluon_case import CASETransformer
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.ngrams import NgramEncoder, ngram_columns
from autogluon_case.encoders.table import TableEncoder
from autogluon_case.heads.hurdle import head_for
from autogluon_case.heads.outputs import Numbers, for_classes
from autogluon_case.heads.ridge_head import ProbeSize, RidgeHead
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.planning.budget import Budget
from autogluon_case.table.spec import Table
from benchmarks.common import Dataset, load_results, markdown, parser, read_manifest, score, stored

LARGE = ["airbnb_nyc", "spotify", "clothing_reviews", "osha_injuries"]
SIZES = {128: 512, 512: 512, 4000: 16_000, 16_000: 16_000}  # Rows learnt from: rows embedded.
TEST_ROWS = {512: 500, 16_000: 3000}
UNCUT = {"recipe": "plain", "dtype": "float32"}  # The same vectors on every machine.
PENALTIES = [0.1, 0.3, 1, 3, 10]


class Data(NamedTuple):
    blocks: Blocks
    components: np.ndarray
    y: np.ndarray
    n_classes: int
    texts: pd.DataFrame

    def take(self, which: np.ndarray) -> "Data":
        parts = self.blocks.take(which), self.components[which], self.y[which]
        return Data(*parts, self.n_classes, self.texts.iloc[which])


@lru_cache(maxsize=1)
def embedded(
    table: Dataset, rows: int, cache: Path | None, test_rows: int, **options: Any
) -> list[Data]:
    """The training rows and the test rows."""
    train, test = table.split(rows, 0, test_rows)
    labels, is_number = pd.concat([train, test])[table.label], table.problem_type == "regression"
    y = labels.to_numpy(float) if is_number else pd.factorize(labels, sort=True)[0]
    known = Table.judge(train.drop(columns=table.label))
    later = known.spec.read(test)
    kind = "regression" if is_number else "classification"
    case = CASETransformer(cache_dir=cache, target_type=kind, verbose=False, **options)
    parts = (
        case.fit_table(known, train[table.label], known, for_heads=True)[0],
        case.apply(later, True),
    )
    ngrams, typed = NgramEncoder(ngram_columns(known)), TableEncoder.fit(known)
    n_classes = 0 if is_number else y.max() + 1
    return [
        Data(
            part.blocks | ngrams.encode(rows) | typed.encode(rows),
            part.columns,
            own,
            n_classes,
            rows.frame[ngrams.columns],
        )
        for rows, part, own in zip((known, later), parts, np.split(y, [len(train)]), strict=True)
    ]


def probe(train: Data, test: Data) -> Callable[[], np.ndarray]:
    output = for_classes(train.y, train.n_classes) if train.n_classes else TransformedTarget()
    fitted = head_for(
        output, train.y, weight := np.ones(len(train.y)), ProbeSize.full(len(weight)), 0
    )
    fitted.fit(train.blocks, train.y, weight, Budget())
    return lambda: fitted.predict(test.blocks, len(test.y))


def lightgbm(train: Data, test: Data) -> Callable[[], np.ndarray]:
    """On the table and the PCA columns, stopped early on a fifth of the rows."""
    both, none = (
        Blocks.stack([train.blocks, test.blocks]),
        np.empty((len(train.y) + len(test.y), 0)),
    )
    codes = [pd.factorize(hashes)[0] for hashes in both.get("categories", none).T]
    columns = [*codes, both.get("numbers", none), np.vstack([train.components, test.components])]
    X, X_test = np.split(np.column_stack(columns), [len(train.y)])
    held = np.arange(len(X)) % 5 == 0
    held &= np.isin(train.y, train.y[~held]) | (not train.n_classes)
    model: Any = (LGBMClassifier if train.n_classes else LGBMRegressor)(
        n_estimators=2000, learning_rate=0.05, verbose=-1, cat_smooth=20, reg_lambda=1.0
    )
    model.fit(
        X[~held],
        train.y[~held],
        eval_set=[(X[held], train.y[held])],
        categorical_feature=list(range(len(codes))),
        callbacks=[early_stopping(40, verbose=False)],
    )

    def predict() -> np.ndarray:
        if not train.n_classes:
            return model.predict(X_test)
        chances = np.full((len(X_test), train.n_classes), 1e-6)
        chances[:, model.classes_] = model.predict_proba(X_test)
        return chances / chances.sum(axis=1, keepdims=True)

    return predict


def ridge(train: Data, test: Data) -> Callable[[], np.ndarray]:
    """On the probe's blocks at equal variance. Its penalty and temperature are cross-validated."""
    inputs = RidgeHead(Numbers(), ProbeSize.full(len(train.y)))
    blocks, later = inputs.fit_features(train.blocks), inputs.features(test.blocks)
    n = len(train.y)
    kernel, cross = np.ones((n, n), np.float32), np.ones((len(test.y), n), np.float32)
    for name, block in blocks.without("levels").items():
        own = safe_sparse_dot(block, block.T, dense_output=True)
        scale = 1 / len(blocks) / max(1e-6, float(own.diagonal().mean() - own.mean()))
        kernel += scale * own
        cross += scale * safe_sparse_dot(later[name], block.T, dense_output=True)
    targets = np.eye(train.n_classes)[train.y] if train.n_classes else train.y[:, None]
    centre = targets.mean(axis=0)
    targets = (targets - centre).astype(np.float32)

    def solve(penalty: float, rows: Any, others: np.ndarray) -> np.ndarray:
        model = KernelRidge(alpha=penalty, kernel="precomputed")
        return model.fit(kernel[rows][:, rows], targets[rows]).predict(others[:, rows])

    folds = list(KFold(5).split(targets))[: 5 if n < 2000 else 1]
    held = np.concatenate([rows for _, rows in folds])
    unseen = {p: np.vstack([solve(p, a, kernel[b]) for a, b in folds]) for p in PENALTIES}
    best = min(PENALTIES, key=lambda penalty: np.square(unseen[penalty] - targets[held]).sum())
    found = solve(best, slice(None), cross) + centre
    if not train.n_classes:
        return lambda: found[:, 0]

    def loss(slope: float) -> float:
        chances = softmax(slope * (unseen[best] + centre), axis=1)
        return log_loss(train.y[held], chances, labels=range(train.n_classes))

    slope = minimize_scalar(loss, bounds=(0, 100)).x
    return lambda: softmax(slope * found, axis=1)


HEADS = {"probe": probe, "ridge": ridge, "LightGBM": lightgbm}


def judge(head: Callable[[Data, Data], Any], train: Data, test: Data) -> dict[str, Any]:
    start = time.perf_counter()
    predict = head(train, test)
    result = {"seconds": time.perf_counter() - start}
    found, truth = predict(), pd.Series(test.y)
    if not train.n_classes:
        return result | {"score": score(truth, pd.Series(found))}
    return result | {
        "score": score(truth, pd.DataFrame(found)),
        "log loss": log_loss(truth, found, labels=range(train.n_classes)),
        "accuracy": float((found.argmax(axis=1) == test.y).mean()),
    }


def measure(name: str, table: Dataset, rows: int, out: Path) -> dict[str, Any]:
    size = SIZES[rows]
    train, test = embedded(table, size, out / "vectors", TEST_ROWS[size], **UNCUT)
    found = judge(HEADS[name], train.take(np.arange(rows)), test)
    return {"head": name, "table": table.name, "rows": rows} | found


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--heads", nargs="*", choices=HEADS, default=list(HEADS))
    options.add_argument("--rows", type=int, nargs="*", choices=SIZES, default=list(SIZES))
    args = options.parse_args()
    warnings.simplefilter("ignore")
    tables = read_manifest(args.tables)
    small = [table for table in tables.values() if table.group == "semantic"]
    for size, chosen in ((512, small), (16_000, [tables[name] for name in LARGE])):
        jobs = (
            (n, t, r) for t in chosen for r in args.rows for n in args.heads if SIZES[r] == size
        )
        for name, table, rows in jobs:
            path = args.out / "probe" / f"{table.name} {rows} {name}.json"
            stored(path, partial(measure, name, table, rows, args.out))
    results = load_results(args.out / "probe")
    measures = ["score", "log loss", "accuracy", "seconds"]
    print(markdown(results.groupby(["rows", "head"])[measures].mean()))
    print(markdown(results.query("rows > 512").set_index(["table", "rows", "head"])[measures]))


if __name__ == "__main__":
    main()
