"""The encoders compared, each under the same AutoGluon fit."""

import string
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

from autogluon_case import CASEFeatureGenerator, CellFeatureGenerator
from autogluon_case.engine.running import memory
from autogluon_case.plugin.portfolio import use_stand_ins
from autogluon_case.table.spec import Table
from benchmarks.common import Dataset, score

SHARED_MODELS: dict[str, Any] = {"GBM": {}, "XT": {}, "LR": {}}
PROBES = [{}, {"embedding": False, "ag_args": {"name_suffix": "NoLM"}}]
CELL_MODELS: dict[str, Any] = {"CELL-MLP": {}, "CELL-RESNET": {}, "CELL-FT": {}}
METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "r2"}
SKRUB_CARDINALITY = 40  # From here, skrub's TableVectorizer treats a column as text.


@dataclass(frozen=True)
class Contender:
    skrub: str | None = None
    case: dict[str, Any] | None = None
    probe: bool = False
    cells: bool = False
    cipher: bool = False
    reverse_columns: bool = False


def ours(**options: Any) -> Contender:
    """As the presets set CASE up: the probe has n-grams of its own."""
    return Contender(case={"tfidf_components": 0, **options}, probe=True)


MAIN = {
    "stock": Contender(),
    "StringEncoder": Contender(skrub="StringEncoder"),
    "e5": Contender(skrub="LLMEncoder"),
    "CASE": ours(),
    "CASE generator": Contender(case={}),
    "paper recipe": Contender(
        case={"recipe": "paper", "context_tokens": 1024, "tfidf_components": 0}
    ),
}
ABLATIONS = {
    "no context": ours(context_rows=0),
    "context 128 tokens": ours(context_tokens=128),
    "context 2048 tokens": ours(context_tokens=2048),
    "360M": ours(model="HuggingFaceTB/SmolLM2-360M"),
    "16 components": ours(n_components=16),
    "64 components": ours(n_components=64),
    "256 components": ours(n_components=256),
    "CASE columns alone": Contender(case={"base": False, "tfidf_components": 0}),
    "context seed 1": ours(random_state=1),
    "context seed 2": ours(random_state=2),
    "columns reversed": replace(ours(), reverse_columns=True),
    "cipher": replace(ours(), cipher=True),
    "cipher, StringEncoder": Contender(skrub="StringEncoder", cipher=True),
    "with cell networks": replace(ours(), cells=True),
}


def run(contender: Contender, table: Dataset, rows: int, seed: int, cache: Path) -> dict[str, Any]:
    train, test = table.split(rows, seed)
    if contender.cipher:
        train, test = (_encipher(frame, table.label) for frame in (train, test))
    memory.vectors.clear()
    start = time.perf_counter()
    if contender.skrub:
        train, test = add_skrub(contender.skrub, train, test, table.label)
    generator: Any = "auto"
    if contender.case is not None:
        options = dict(contender.case)
        if contender.reverse_columns:
            options["columns"] = Table.judge(train.drop(columns=table.label)).spec.choose("auto")[
                ::-1
            ]
        generator = CASEFeatureGenerator(cache_dir=cache, **options)
    models = SHARED_MODELS | ({"CASE-PROBE": PROBES} if contender.probe else {})
    if contender.cells:
        generator, models = (
            CellFeatureGenerator(base=generator, n_components=0),
            models | CELL_MODELS,
        )
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(
            table.label,
            table.problem_type,
            METRICS[table.problem_type],
            f"{folder}/fit",
            verbosity=0,
        ).fit(
            train,
            feature_generator=generator,
            hyperparameters=models,
            num_bag_folds=5,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            fit_weighted_ensemble=False,
            calibrate=False,
        )
        return _scores(predictor, test) | {"seconds": time.perf_counter() - start}


def _scores(predictor: TabularPredictor, test: pd.DataFrame) -> dict[str, float]:
    """The ensemble's score and, as controls, those of parts of it."""
    names = predictor.model_names()
    probes = [name for name in names if "Probe" in name]
    control = [name for name in probes if "NoLM" in name]
    parts = {"score": [name for name in names if name not in control]}
    if probes:
        parts["without_probe"] = [name for name in names if name not in probes]
        parts["probe"] = [name for name in probes if name not in control]
        parts["probe_without_lm"] = control
    features = predictor.transform_features(test)
    predict = predictor.predict_proba if predictor.can_predict_proba else predictor.predict
    scores = {}
    for part, models in parts.items():
        if len(models) > 1:
            models = predictor.fit_weighted_ensemble(models, name_suffix=part)
        scores[part] = score(
            test[predictor.label], predict(features, models[0], transform_features=False)
        )
    return scores


def timed_peer() -> dict[str, Any]:
    """For ``fit``: AutoGluon's default models, with forests that keep the time limit."""
    models = get_hyperparameter_config("default")
    use_stand_ins(models, is_timed=True)
    return {"hyperparameters": models}


def add_skrub(
    encoder: str, train: pd.DataFrame, test: pd.DataFrame, label: str, **settings: Any
) -> list[pd.DataFrame]:
    import skrub

    trains, tests = [train], [test]
    for name in train.drop(columns=label).select_dtypes(object):
        if train[name].nunique() >= SKRUB_CARDINALITY:
            fitted = getattr(skrub, encoder)(random_state=0, **settings)
            trains.append(
                fitted.fit_transform(train[name]).set_axis(train.index).add_prefix("skrub ")
            )
            tests.append(fitted.transform(test[name]).set_axis(test.index).add_prefix("skrub "))
    return [pd.concat(parts, axis=1) for parts in (trains, tests)]


def _encipher(frame: pd.DataFrame, label: str) -> pd.DataFrame:
    """Swap letters one for one, which keeps n-gram statistics and destroys meaning."""
    swapped = "".join(np.random.default_rng(0).permutation(list(string.ascii_lowercase)))
    key = str.maketrans(string.ascii_letters, swapped + swapped.upper())
    texts = frame.drop(columns=label).select_dtypes(object)
    return frame.assign(**{name: texts[name].str.translate(key) for name in texts})
