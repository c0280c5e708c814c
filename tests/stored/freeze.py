"""Saves what users store, with its predictions: ``python -m tests.stored.freeze VERSION``."""

import json
import os
import pickle
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from autogluon.features.generators import AutoMLPipelineFeatureGenerator, BulkFeatureGenerator
from autogluon.tabular import TabularPredictor
from huggingface_hub import constants

from autogluon_case import (
    CASEClassifier,
    CASEFeatureGenerator,
    CASEPredictor,
    CASEProbeClassifier,
    CASETransformer,
    CellFeatureGenerator,
)
from tests import tiny
from tests.stored import exports, model, more, prepared

TREES = {"GBM": {"num_boost_round": 5}}
PROBE = TREES | {"CASE-PROBE": {}}
BAGGED = {"num_bag_folds": 2, "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"}}
FOREST = {"hyperparameters": {"CASE-PROBE": {}, "XT": {"n_estimators": 3}}}
SMALL = {"dtype": "float32", "n_components": 4}


def case(**options):
    return CASEFeatureGenerator(model.NAME, **SMALL | {"tfidf_components": 0} | options)


def predictors():
    """Name: (class, problem, generator, options)."""
    network = {"encoder": model.NAME, "width": 8, "epochs": 2}
    networks = {"CELL-MLP": network | {"encoder": None}, "CELL-RESNET": network, "CELL-FT": network}
    cells = CellFeatureGenerator(model.NAME, base=case(), n_components=2)
    nested = BulkFeatureGenerator([[AutoMLPipelineFeatureGenerator(), case(base=False)]])
    stock, ours = TabularPredictor, CASEPredictor
    return {
        "stock": (stock, "binary", case(), {}),
        "stock-bagged": (stock, "regression", case(), BAGGED | {"presets": "case"}),
        "case": (ours, "multiclass", case(), {}),
        "case-bagged": (ours, "binary", case(), BAGGED),
        "tfidf": (stock, "regression", case(tfidf_components=2), {}),
        "skipped": (ours, "binary", case(time_limit=1e-6), {}),
        "no-words": (ours, "binary", case(), {"hyperparameters": TREES}),
        "paper": (stock, "binary", case(recipe="paper"), {}),
        "terse": (stock, "regression", case(recipe="terse"), {"time_limit": 1000, **FOREST}),
        "nested": (stock, "binary", nested, {}),
        "cells": (ours, "binary", cells, {"hyperparameters": networks | PROBE}),
    }


def outputs(predictor, rows):
    predict = predictor.predict_proba if predictor.can_predict_proba else predictor.predict
    return {name: predict(rows, name).to_numpy().tolist() for name in predictor.model_names()}


def ordered_classifier():
    """Its classes are steps of a number, so it learns a matrix scaling."""
    X = tiny.features_and_labels(400, seed=3)[0]
    number = X.select_dtypes("number").iloc[:, 0].rank(pct=True)
    noisy = number + np.random.RandomState(0).normal(0, 0.15, len(X))
    fitted = CASEProbeClassifier(model.NAME, depth=0).fit(
        X, np.digitize(noisy, [0.2, 0.4, 0.6, 0.8])
    )
    assert fitted.probe_.output.scaling is not None
    return fitted


def freeze():
    # Some rows are in the context, and so read spare prefixes.
    X, y = tiny.features_and_labels(60)
    rows = tiny.features_and_labels(8, seed=1)[0].to_dict("records") + X[:8].to_dict("records")
    rows = type(X)(rows)
    expected = {"rows": rows.to_dict("list"), "predictors": {}}
    for name, (kind, problem, generator, options) in predictors().items():
        train = tiny.with_target(problem, 60)
        if name == "no-words":
            train = train.drop(columns=["name", "place"])
        predictor = kind("kind", path=name, verbosity=0).fit(
            train, feature_generator=generator, **{"hyperparameters": PROBE} | options
        )
        expected["predictors"][name] = outputs(predictor, rows)
        # This file lists every installed package.
        metadata = Path(name, "metadata.json")
        metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"packages": {}}))
    codes = (y == "fish").astype(int)
    estimators = {
        "classifier": CASEClassifier(model.NAME, dtype="float32").fit(X, y),
        "paper classifier": CASEClassifier(model.NAME, dtype="float32", recipe="paper").fit(
            X, codes
        ),
        "transformer": CASETransformer(model.NAME, cache_dir="cache", **SMALL).fit(X[:20], y[:20]),
        "unfitted": case(),
    }
    estimators["int8"] = CASETransformer(model.NAME, dtype="int8").fit(X[:20], y[:20])
    expected["int8"] = estimators["int8"].embed(rows).tolist()
    estimators["probe classifier"] = CASEProbeClassifier(model.NAME, depth=0).fit(X, y)
    estimators["ordered classifier"] = ordered_classifier()
    Path("estimators.pkl").write_bytes(pickle.dumps(estimators))
    expected["transformer"] = estimators["transformer"].transform(rows).to_numpy().tolist()
    for name in (name for name in estimators if name.endswith("classifier")):
        expected[name] = estimators[name].predict_proba(rows).tolist()
    Path("expected.json").write_text(json.dumps(expected))


def freeze_prose(target):
    """With the real models that ``"auto"`` pairs."""
    fitted, rows = (
        CASETransformer(n_components=2, dtype="int8").fit(*tiny.prose(6)),
        tiny.prose(8, 1)[0],
    )
    stored = {"transformer": fitted, "rows": rows.to_dict("list")}
    with target.open("xb") as file:
        pickle.dump(stored | {"expected": fitted.transform(rows).to_numpy().tolist()}, file)


if __name__ == "__main__":
    target = Path(__file__).resolve()
    freeze_prose(target.with_name(f"prose-{sys.argv[1]}.pkl"))
    with tempfile.TemporaryDirectory() as hub:
        model.build(hub)
        constants.HF_HUB_CACHE, constants.HF_HUB_OFFLINE = hub, True
        for name, save in (
            ("predictors", freeze),
            ("more", more.freeze),
            ("exports", exports.freeze),
            ("prepared", prepared.freeze),
        ):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                save()
                with tarfile.open(target.with_name(f"{name}-{sys.argv[1]}.tar.xz"), "x:xz") as file:
                    file.add(".")
