"""The less usual things that users store. ``freeze`` saves them from format 4 on."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer

from autogluon_case import (
    CASEFeatureGenerator,
    CASEProbeClassifier,
    CASEProbeRegressor,
    CASETransformer,
    CellFeatureGenerator,
    CellTransformer,
)
from tests import tiny
from tests.stored import model

BOILERPLATE = "Thank you for writing to us about the "
PROBE = {"hyperparameters": {"CASE-PROBE": {}}}


def table(n, seed=0):
    """A column of each kind that is read in a way of its own."""
    frame, rng = tiny.table(n, seed), np.random.default_rng(seed)
    return frame.assign(
        note=BOILERPLATE + frame["name"],
        price=[f"${1000 + 90 * size:,.2f}" for size in frame["size"]],
        day=pd.date_range("2024-01-01", periods=n).strftime("%Y-%m-%d"),
        postcode=rng.choice([f"{10_000 + 731 * k}" for k in range(25)], n),
        code=[f"K{rng.integers(40)}.{rng.integers(3)}" for _ in range(n)],
        size=frame["size"].mask(rng.random(n) < 0.1),
        flag=rng.random(n) < 0.5,
    )


def outputs(stored, rows):
    if isinstance(stored, TabularPredictor):
        predict = stored.predict_proba if stored.can_predict_proba else stored.predict
        return np.column_stack([predict(rows, name) for name in stored.model_names()])
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(stored, m))
    found = getattr(stored, method)(rows)
    return found.filter(regex="^c...?_") if isinstance(found, pd.DataFrame) else found


def predictors(train):
    def fit(path, generator, rows=train, init=None, **options):
        predictor = TabularPredictor("kind", path=path, verbosity=0, **init or {})
        return predictor.fit(rows, feature_generator=generator, **PROBE | options)

    def case(name=model.NAME, **options):
        return CASEFeatureGenerator(name, dtype="float32", n_components=4, **options)

    numbers = train.assign(kind=train["count"] + 9.0 * (train["kind"] == "fish"))
    quantiles = {"problem_type": "quantile", "quantile_levels": [0.2, 0.8]}
    stacked = {"num_bag_folds": 2, "num_stack_levels": 1}
    stacked["ag_args_ensemble"] = {"fold_fitting_strategy": "sequential_local"}
    network = {"encoder": "causal", "width": 8, "epochs": 2}
    cells = fit(
        "cells",
        CellFeatureGenerator("sentence", n_components=1),
        hyperparameters={"CELL-MLP": network},
    )
    cells.clone_for_deployment("cells clone")
    shutil.rmtree("cells")
    return [
        fit("sentence model", case("sentence")),
        fit("quantiles", case(depth=0), numbers, quantiles),
        fit("stacked", case("causal"), **stacked),
        fit("two generators", case(depth=0, base=case())),
        TabularPredictor.load(fit("to clone", case("causal")).clone_for_deployment("clone")),
        TabularPredictor.load("cells clone"),
    ]


def few_values():
    """It reads these columns cell by cell."""
    columns = {"columns": ["place", "postcode", "flag"], "n_components": 3}
    fitted = CASETransformer("sentence", **columns).fit(table(400).drop(columns="kind"))
    assert not fitted.encoder_.parts[0].joins_rest
    return fitted


def estimators(train):
    X, y = train.drop(columns="kind"), train["kind"]
    options = {"model": model.NAME, "depth": 0}
    generator = CASEFeatureGenerator(**options, tfidf_components=2)
    generator.fit_transform(X, y)
    return {
        "two readers": CASEProbeRegressor([model.NAME, "sentence"], dtype="float32").fit(
            X, X["count"]
        ),
        "few values": few_values(),
        "rare class": CASEProbeClassifier(**options).fit(X, np.arange(len(X)) < 3),
        "many classes": CASEProbeClassifier(**options).fit(X, np.arange(len(X)) % 40),
        "regressor": CASEProbeRegressor(model.NAME, dtype="float32").fit(X, X["count"]),
        "no words": CASEProbeRegressor().fit(X[["size", "day", "flag"]], X["count"]),
        "sentence model": CASETransformer("sentence", depth=2, n_components=3).fit(X),
        "cell transformer": CellTransformer("sentence", n_components=1).fit(X),
        "generator": generator,
    }


def freeze():
    shutil.copytree(snapshot_download(model.NAME), "causal")
    SentenceTransformer("causal").save("sentence", create_model_card=False)
    train, rows = table(80), pd.concat([table(80)[:6], table(6, seed=1)], ignore_index=True)
    fitted, saved = estimators(train), predictors(train)
    shutil.rmtree("to clone")
    Path("estimators.pkl").write_bytes(pickle.dumps(fitted))
    expected = {
        "estimators": {name: np.asarray(outputs(e, rows)).tolist() for name, e in fitted.items()},
        "predictors": {Path(p.path).name: outputs(p, rows).tolist() for p in saved},
    }
    for metadata in Path().glob("*/metadata.json"):  # It lists every installed package.
        metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"packages": {}}))
    Path("expected.json").write_text(json.dumps(expected | {"rows": rows.to_dict("list")}))
