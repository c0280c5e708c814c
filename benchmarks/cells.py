"""The cell-embedding paper's protocol: test accuracy with and without the language model."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from autogluon_case import CellTransformer
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.cells import cell_hashes, cell_numbers
from autogluon_case.heads.base import Examples
from autogluon_case.heads.cell_inputs import HASHES, NUMBERS, FrozenInputs, LearnedInputs
from autogluon_case.heads.cell_learner import CellLearner
from autogluon_case.planning.budget import Budget
from autogluon_case.table.spec import Table
from benchmarks.common import Dataset, load_results, markdown, parser, read_manifest, stored

PLOTTED = [("bank_marketing", "month"), ("bank_marketing", "job"), ("pima_diabetes", "Age")]


def measure(table: Dataset, seed: int, width: int) -> dict[str, Any]:
    frame = table.read()
    y, classes = pd.factorize(frame.pop(table.label), sort=True)
    known, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed)
    train, valid = train_test_split(known, test_size=0.2, stratify=y[known], random_state=seed)
    cells, names = Table.judge(frame), list(frame)
    blocks = Blocks(vectors=CellTransformer(dtype="float32").fit(frame).embed(frame))
    blocks |= {HASHES: cell_hashes(cells, names), NUMBERS: cell_numbers(cells, names)}
    taught, held = (Examples(blocks.take(r), y[r], np.ones(len(r))) for r in (train, valid))
    variants: dict[str, FrozenInputs | LearnedInputs] = {
        "LM": FrozenInputs.fit(taught.blocks, "vectors"),
        "base": LearnedInputs.fit(taught.blocks),
    }
    predictions = {}
    for architecture in ("resnet", "mlp", "ft"):
        for variant, inputs in variants.items():
            learner = CellLearner(
                inputs, architecture, len(classes), width, min_delta=0.01, seed=seed
            )
            learner.fit(*taught, Budget(), held)
            found = learner.predict(blocks.take(test), len(test))
            predictions[f"{architecture} {variant}"] = found.argmax(1)
    numbers = pd.get_dummies(frame).to_numpy(float)
    for name, trees in {"RF": RandomForestClassifier, "XGB": XGBClassifier}.items():
        predictions[name] = (
            trees(random_state=seed).fit(numbers[known], y[known]).predict(numbers[test])
        )
    return {"table": table.name} | {
        k: 100 * float(np.mean(p == y[test])) for k, p in predictions.items()
    }


def plot_values(tables: dict[str, Dataset], path: Path) -> None:
    figure, axes = plt.subplots(1, len(PLOTTED), figsize=(12, 3.8), layout="constrained")
    for ax, (table, column) in zip(axes, PLOTTED, strict=True):
        values = tables[table].read()[[column]].drop_duplicates()
        points = PCA(2).fit_transform(np.asarray(CellTransformer().fit(values).embed(values))[:, 0])
        ax.scatter(*points.T, s=8)
        for value, point in zip(values[column], points, strict=True):
            ax.annotate(str(value), point, fontsize=8, parse_math=False)
        ax.set(title=f"{table}: {column}", xticks=[], yticks=[])
        ax.margins(0.15)
    figure.savefig(path, dpi=90)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--width", type=int, default=64)
    args = options.parse_args()
    tables, folder = read_manifest(args.tables), args.out / f"cells-{args.width}"
    for seed in range(args.seeds):
        for table in (table for table in tables.values() if table.group == "cells-paper"):
            stored(folder / f"{table.name} {seed}.json", partial(measure, table, seed, args.width))
    groups = load_results(folder).groupby("table")
    means = groups.mean()
    report = means.map("{:.1f}".format) + groups.std().map(" ± {:.1f}".format)
    report.loc["mean"] = means.mean().map("{:.1f}".format)
    print(markdown(report))
    plot_values(tables, args.out / "cell-values.png")


if __name__ == "__main__":
    main()
