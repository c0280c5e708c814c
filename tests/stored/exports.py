"""What was fitted on columns whose reading has changed. ``freeze`` saves it from format 5 on."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator, CASEProbeRegressor, CASETransformer
from tests import spellings, tiny
from tests.stored import model, more


def table(n, seed=0):
    frame, rng = tiny.table(n, seed), np.random.default_rng(seed)
    days = pd.date_range("2021-01-01", periods=n)
    return pd.DataFrame(
        {
            "page": frame["name"].map(spellings.in_markup),
            "us": days.strftime("%m/%d/%Y"),
            "iso": days.strftime("%Y-%m-%d"),
            "doubt": [f"01/{1 + k % 12:02}/2020" for k in range(n)],
            "views": [spellings.abridged(x) for x in rng.integers(3000, size=n)],
            "pay": [f"${x}M" if x < 95 else "$1B" for x in rng.integers(100, size=n)],
            "length": [spellings.clock(s) for s in rng.integers(9000, size=n)],
            "title": [f"phone {gb} GB" for gb in rng.integers(1, 99, n)],
            "ids": [rng.integers(20, size=3).tolist() for _ in range(n)],
            "vector": rng.normal(size=(n, 6)).round(2).tolist(),
            "long": ["x " * 200 + place for place in frame["place"]],
            "zip": rng.choice(["01234", "04321", "98765"], n),
            "flag": rng.integers(2, size=n),
            "kind": frame["size"] + 5 * (frame["kind"] == "fish"),
        }
    )


def freeze():
    train, rows = table(80), pd.concat([table(80)[:6], table(6, seed=1)], ignore_index=True)
    X, y = train.drop(columns="kind"), train["kind"]
    options = {"model": model.NAME, "dtype": "float32", "n_components": 3}
    stored = {
        "probe": CASEProbeRegressor(**options, depth=0).fit(X, y),
        "transformer": CASETransformer(**options, columns="all").fit(X, y),
    }
    Path("estimators.pkl").write_bytes(pickle.dumps(stored))
    stored["predictor"] = TabularPredictor("kind", path="predictor", verbosity=0).fit(
        train,
        feature_generator=CASEFeatureGenerator(**options, depth=0),
        hyperparameters={"CASE-PROBE": {}, "XT": {"n_estimators": 3}},
    )
    metadata = Path("predictor/metadata.json")  # It lists every installed package.
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"packages": {}}))
    outputs = {name: np.asarray(more.outputs(s, rows)).tolist() for name, s in stored.items()}
    Path("expected.json").write_text(json.dumps({"outputs": outputs, "rows": rows.to_dict("list")}))
