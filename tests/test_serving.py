import os
import runpy
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor
from safetensors.torch import load_file

from autogluon_case import (
    CASEFeatureGenerator,
    CellFeatureGenerator,
    ModelUnavailableError,
    prompt_text,
    text_report,
)
from autogluon_case.engine.passes.decoder import SharedPrefixDecoder
from autogluon_case.engine.running import memory
from autogluon_case.heads.kernel import KernelHead
from autogluon_case.planning.catalogue import DEFAULT_MODEL, SMALLEST_MODEL
from autogluon_case.plugin.seam import probe_of
from tests import tiny
from tests.conftest import QUICK_TREES

WITH_PROBE = QUICK_TREES | {"CASE-PROBE": {}}
ROWS = tiny.table(24, seed=1)
ELSEWHERE = """
import os, sys, pandas as pd
from concurrent.futures import ThreadPoolExecutor
from autogluon.tabular import TabularPredictor
rows = pd.read_pickle("rows.pkl")
for folder in sys.argv[1:]:
    predictor = TabularPredictor.load(folder)
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(predictor.predict_proba, [rows[n::8] for n in range(8)])
    pd.concat(parts).sort_index().to_pickle(f"{folder}.pkl")
    many = pd.concat([rows.assign(place=f"a new place {n}") for n in range(20)])
    predictor.predict(many)
    if os.fork() == 0:
        predictor.predict(many.assign(name=many["name"] + " and more"))
        os._exit(0)
    assert os.wait()[1] == 0
"""


def weights_in(folder):
    return [key for path in Path(folder).rglob("*.safetensors") for key in load_file(path)]


def test_a_clone_serves_elsewhere_from_threads_and_forks(fit, tmp_path):
    """With no network, no model cache, and the training machine's files gone."""
    local = tmp_path / "training" / "model"
    tiny.model("llama").save_pretrained(local, max_shard_size="60KB")
    tiny.tokenizer().save_pretrained(local)
    options = {"dtype": "float32", "cache_dir": tmp_path / "training" / "cache"}
    network = {"encoder": str(local), "epochs": 2, "width": 8}
    cases = {
        "hub": (CASEFeatureGenerator(depth=2, context_rows=2, **options), WITH_PROBE),
        "sentences": (CASEFeatureGenerator("intfloat/e5-small-v2", depth=1), WITH_PROBE),
        "tokens": (CASEFeatureGenerator(local, depth=0, **options), WITH_PROBE),
        "cells": (
            CellFeatureGenerator(local, base=CASEFeatureGenerator(local, **options)),
            {"CELL-MLP": network},
        ),
    }
    expected, serving = {}, tmp_path / "serving"
    for name, (generator, models) in cases.items():
        predictor = fit(
            tiny.table(40), feature_generator=generator, hyperparameters=models, num_bag_folds=2
        )
        expected[name] = predictor.predict_proba(ROWS)
        shutil.move(predictor.clone_for_deployment(str(tmp_path / "clone")), serving / name)
        assert not weights_in(predictor.path)
        saved = b"".join(path.read_bytes() for path in (serving / name).rglob("learner.pkl"))
        assert os.fsencode(tmp_path / "training") not in saved
    shutil.rmtree(tmp_path / "training")
    assert {key.split(".")[2] for key in weights_in(serving / "hub") if ".layers." in key} == {
        "0",
        "1",
    }
    assert not any(".layer.1." in key for key in weights_in(serving / "sentences"))
    assert "TERMS AND CONDITIONS" in next(serving.glob("hub/case_models/*/LICENSE")).read_text()
    ROWS.to_pickle(serving / "rows.pkl")
    bare = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty"), "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", ELSEWHERE, *cases]
    subprocess.run(command, cwd=serving, env=os.environ | bare, check=True, timeout=600)
    for name, values in expected.items():
        pd.testing.assert_frame_equal(pd.read_pickle(serving / f"{name}.pkl"), values, atol=2e-3)
    assert not (tmp_path / "training").exists()


def test_a_clone_holds_both_models_that_read_prose(fit, tmp_path, monkeypatch):
    X, y = tiny.prose(12)
    predictor = fit(X.assign(kind=y), feature_generator=CASEFeatureGenerator())
    rows = tiny.prose(3, seed=1)[0]
    expected = predictor.transform_features(rows).filter(regex="^case_")
    clone = predictor.clone_for_deployment(str(tmp_path / "clone"))
    memory.release()
    monkeypatch.delattr("autogluon_case.engine.files.hub.snapshot")
    found = TabularPredictor.load(clone).transform_features(rows).filter(regex="^case_")
    assert tiny.relative_error(found, expected) < 1e-3


@pytest.mark.parametrize("start_in", ["after", "."])
def test_a_predictor_and_its_model_move_together(fit, tmp_path, monkeypatch, start_in):
    tiny.save(tmp_path / "before" / "model", seed=4)
    monkeypatch.chdir(tmp_path / "before")
    models = {"CASE-PROBE": {}, "CELL-MLP": {"encoder": "model", "epochs": 1, "width": 8}}
    generator = CellFeatureGenerator(
        base=CASEFeatureGenerator("model", dtype="float32"), n_components=0
    )
    predictor = fit(
        tiny.table(), init={"path": "saved"}, feature_generator=generator, hyperparameters=models
    )
    expected = predictor.predict_proba_multi(ROWS)
    monkeypatch.chdir(tmp_path)
    Path("before").rename("after")
    monkeypatch.chdir(start_in)
    memory.release()
    moved = TabularPredictor.load(str(tmp_path / "after" / "saved"))
    for name, found in moved.predict_proba_multi(ROWS).items():
        pd.testing.assert_frame_equal(found, expected[name], atol=2e-3)
    assert weights_in(moved.clone_for_deployment(str(tmp_path / "far" / "clone")))


def test_persist_loads_and_primes_and_unpersist_lets_go(fit, generator, tmp_path, monkeypatch):
    ours = generator(cache_dir=tmp_path)
    predictor = TabularPredictor.load(fit(tiny.table(), feature_generator=ours).path)
    for number in range(2):
        predictor.unpersist()
        assert not memory.models
        assert predictor.persist()
        with monkeypatch.context() as patch:
            patch.delattr(SharedPrefixDecoder, "prime")
            assert len(predictor.predict(ROWS.assign(place=f"moon {number}"))) == len(ROWS)


def test_the_example_service(fit):
    predictor = fit(tiny.table(), hyperparameters=WITH_PROBE)
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/serve.py"))
    client = example["create_app"](predictor.path).test_client()
    answer = client.post("/predict", json=ROWS.to_dict("records")).json
    assert answer == {"predictions": predictor.predict(ROWS).tolist()}
    assert "place" in client.post("/predict", json=[{"name": "oak"}]).json["error"]
    assert client.post("/predict", json={"name": "oak"}).status_code == 400


def test_the_service_runs_waiting_rows_together_and_keeps_their_faults_apart(fit, monkeypatch):
    predictor = fit(tiny.with_target("regression"), hyperparameters=WITH_PROBE)
    expected, sizes = predictor.predict(ROWS).tolist(), []
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/serve.py"))
    batches, rows = example["Batches"](predictor), ROWS.to_dict("records")
    requests = [[row] for row in rows] + [[{"name": "oak"}], [rows[0] | {"name": object()}]]

    def predict(frame, stock=predictor.predict):
        while not sizes and len(frame) + len(batches._waiting) < len(requests):
            time.sleep(0.01)
        sizes.append(len(frame))
        return stock(frame)

    monkeypatch.setattr(predictor, "predict", predict)
    with ThreadPoolExecutor(len(requests)) as pool:
        *good, lacking, unreadable = [pool.submit(batches.predict, each) for each in requests]
    assert [answer.result()[0] for answer in good] == pytest.approx(expected, abs=1e-2)
    assert "place" in str(lacking.exception()) and "as text" in str(unreadable.exception())
    assert max(sizes) > 20


LOADED = """
import sys, pandas as pd
from autogluon.tabular import TabularPredictor
import autogluon_case

def heavy():
    return sorted({"torch", "transformers", "sentence_transformers", "numba"} & set(sys.modules))

assert not heavy(), heavy()
rows = pd.read_pickle("rows.pkl")
for folder in sys.argv[1:]:
    predictor = TabularPredictor.load(folder)
    predictor.persist()
    alone = [predictor.predict_proba(rows[n : n + 1]) for n in range(len(rows))]
    pd.to_pickle((pd.concat(alone), heavy()), f"{folder}.pkl")
    predictor.unpersist()
"""


def test_a_new_process_imports_only_what_runs_and_rounds_nothing(fit, tmp_path):
    """With the real models. Each row comes alone, and gets what it got in a batch."""
    generators = {
        "saved": CASEFeatureGenerator(depth=0),
        "tokens": CASEFeatureGenerator(depth=0, dtype="int8"),
        "layers": CASEFeatureGenerator([DEFAULT_MODEL, SMALLEST_MODEL], depth=2, dtype="int8"),
    }
    train, expected = tiny.table(40), {}
    rows = pd.concat([ROWS[:6], train[:6]], ignore_index=True)  # Some have a spare prefix.
    for name, generator in generators.items():
        predictor = fit(train, feature_generator=generator, hyperparameters={"CASE-PROBE": {}})
        expected[name] = predictor.predict_proba(rows)
        copy = predictor.clone if name == "saved" else predictor.clone_for_deployment
        copy(str(tmp_path / name))
    rows.to_pickle(tmp_path / "rows.pkl")
    subprocess.run([sys.executable, "-c", LOADED, *generators], cwd=tmp_path, check=True)
    for name, values in expected.items():
        found, imported = pd.read_pickle(tmp_path / f"{name}.pkl")
        pd.testing.assert_frame_equal(found, values, atol=1e-3)
        assert imported == ["numba", "torch"] * (name == "layers")
    files = list((tmp_path / "layers").rglob("*.safetensors"))
    assert all(f.name.startswith("prepared-") and f.stat().st_mode & 0o044 for f in files)


@pytest.fixture
def prepared_clone(fit, tmp_path):
    generator = CASEFeatureGenerator(depth=2, dtype="int8")
    predictor = fit(tiny.table(40), feature_generator=generator, hyperparameters={"CASE-PROBE": {}})
    clone = predictor.clone_for_deployment(str(tmp_path / "clone"))
    yield predictor, clone
    memory.release()


def test_a_prepared_clone_starts_primed_and_can_be_cloned_and_inspected(
    prepared_clone, tmp_path, monkeypatch
):
    predictor, folder = prepared_clone
    expected, prompt = predictor.predict_proba(ROWS), prompt_text(predictor, ROWS[:1])
    memory.release()
    monkeypatch.delattr("autogluon_case.engine.files.hub.snapshot")
    monkeypatch.delattr("autogluon_case.engine.quantized.int8.Map.of")
    clone = TabularPredictor.load(folder)
    with monkeypatch.context() as patch:
        patch.delattr(SharedPrefixDecoder, "prime")
        clone.predict(ROWS.assign(place="moon"))
    assert prompt_text(clone, ROWS[:1]) == prompt
    assert text_report(clone, tiny.table(40)).helped
    again = clone.clone_for_deployment(str(tmp_path / "again"))
    shutil.rmtree(folder)
    memory.release()
    found = TabularPredictor.load(again).predict_proba(ROWS)
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_damage_to_prepared_weights_is_caught(prepared_clone):
    path = next(Path(prepared_clone[1]).rglob("prepared-decoder*"))
    with path.open("r+b") as file:
        file.seek(-1000, os.SEEK_END)
        file.write(b"damage")
    memory.release()
    with pytest.raises(ModelUnavailableError, match="prepared-decoder.*damaged"):
        TabularPredictor.load(prepared_clone[1]).predict(ROWS)


def test_persist_warns_of_nothing(fit, log):
    train = tiny.table().assign(wild=[True, False] * 60, day=pd.date_range("2020", periods=120))
    predictor = TabularPredictor.load(fit(train, hyperparameters=WITH_PROBE).path, verbosity=2)
    log.clear()
    predictor.persist()
    assert log and not [line for line in log if "WARNING" in line or "null" in line]


def test_infer_limit_makes_the_probe_leaner_and_keeps_it(fit, clock, monkeypatch):
    def slow(*args, stock=KernelHead.scores):
        clock.now += 100
        return stock(*args)

    monkeypatch.setattr(KernelHead, "scores", slow)
    for limit, has_kernel in ((1000, True), (10, False)):
        options = {"hyperparameters": WITH_PROBE, "infer_limit_batch_size": 1}
        predictor = fit(tiny.table(), infer_limit=limit, **options)
        assert bool(probe_of(predictor).model.kernel) == has_kernel


def test_under_infer_limit_a_model_that_only_ties_does_not_displace_the_probe(fit):
    train = tiny.table()
    train["tell"] = 1.0 * (train["kind"] == train["kind"].iloc[0])
    train["kind"] = train["tell"].map({0: "no", 1: "yes"})
    predictor = fit(train, hyperparameters=WITH_PROBE, infer_limit=100, infer_limit_batch_size=1)
    assert set(predictor.leaderboard()["score_val"]) == {1.0}
    assert predictor.model_best == "WeightedEnsemble_L2"
    assert "CASEProbe" in predictor._trainer.get_minimum_model_set(predictor.model_best)


def test_where_not_all_models_fit_infer_limit_the_probe_stays(fit):
    trainer = fit(tiny.table(), hyperparameters=WITH_PROBE, infer_limit=100)._trainer
    for name, score in (("CASEProbe", 0.8), ("LightGBM", 0.9)):
        trainer.model_graph.nodes[name].update(val_score=score, predict_1_child_time=1.0)
    names = ["CASEProbe", "LightGBM"]
    for limit, kept in ((3, names), (1.5, names[:1]), (0.5, [])):
        assert trainer._filter_base_models_via_infer_limit(names, infer_limit=limit) == kept
