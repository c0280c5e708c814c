import json
import pickle
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor

from autogluon_case import grouped_importance
from autogluon_case.encoders import blocks, embedding
from tests import tiny
from tests.conftest import IN_PROCESS, exhaustive
from tests.stored import freeze, model, more, prepared
from tests.test_life_cycle import NEW, NEW_TEST, auc

STORED = Path(__file__).parent / "stored"
# The first format passes through every migration, and the last is that of the latest release.
VERSIONS = [1, *exhaustive(*range(2, 8)), 8]
IN_PROCESS_FOLDS = {"ag_args_ensemble": IN_PROCESS}
# Processors differ in a float's last digits, by up to a thousandth of the step of a vector's byte.
NUDGES = [sign * size for size in (1e-4, 3e-4, 1e-3, 3e-3) for sign in (1, -1)]
# With dtype="auto", these were frozen in bfloat16. Each format's own release gave this in float32.
IN_FLOAT32 = json.loads((STORED / "two-readers-in-float32.json").read_text())


@pytest.fixture(autouse=True)
def _the_same_floats_on_any_processor(monkeypatch):
    monkeypatch.setattr(
        "autogluon_case.engine.running.hardware._has_bfloat16_instructions", lambda: False
    )


def assert_gives(predict, expected, name, **tolerance):
    """A value on the edge of a byte's step may round either way, so a row may match either."""
    expected, tolerance = np.asarray(expected), {"atol": 2e-3, "rtol": 0} | tolerance
    found = np.array(predict(), float)
    for nudge in NUDGES:
        close = np.isclose(found, expected, **tolerance).reshape(len(found), -1)
        if not (wrong := ~close.all(axis=1)).any():
            break
        shift = np.float32(nudge / blocks._STEPS_PER_DEVIATION)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(embedding, "in_bytes", lambda v, shift=shift: blocks.in_bytes(v + shift))
            found[wrong] = np.asarray(predict())[wrong]
    np.testing.assert_allclose(found, expected, err_msg=name, **tolerance)


def assert_outputs(stored, rows, expected, name):
    assert_gives(lambda: more.outputs(stored, rows), expected, name, rtol=1e-3)


def test_pickles_with_real_models_give_what_they_gave():
    stored = pickle.loads((STORED / "format-1.pkl").read_bytes())
    rows = pd.DataFrame(stored["rows"])
    found = {
        "generator": stored["generator"].transform(rows)[["case_0", "case_1"]],
        "classifier": stored["classifier"].predict_proba(rows),
        "cells": stored["cells"].transform(rows),
    }
    for name, expected in stored["expected"].items():
        assert tiny.relative_error(found[name], expected) < 1e-2, name


@pytest.mark.parametrize("version", VERSIONS[3:])
def test_two_models_in_int8_read_prose_as_they_did(version):
    stored = pickle.loads((STORED / f"prose-{version}.pkl").read_bytes())
    found = stored["transformer"].transform(pd.DataFrame(stored["rows"]))
    assert tiny.relative_error(found, stored["expected"]) < 0.1


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    model.build(folder := tmp_path_factory.mktemp("hub"))
    return str(folder)


@pytest.fixture(params=VERSIONS)
def expected(request, hub, tmp_path, monkeypatch):
    return unpacked(f"predictors-{request.param}", hub, tmp_path, monkeypatch)


def unpacked(archive, hub, tmp_path, monkeypatch):
    """What the stored things gave. They are unpacked in the working folder."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", hub)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    with tarfile.open(STORED / f"{archive}.tar.xz") as files:
        files.extractall(filter="data")
    found = json.loads(Path("expected.json").read_text())
    return found | {"rows": pd.DataFrame(found["rows"])}


def load(name):
    return TabularPredictor.load(
        name, verbosity=0, require_version_match=False, require_py_version_match=False
    )


def assert_same(predictor, expected, name):
    stored = expected["predictors"][name]

    def predict():
        found = freeze.outputs(predictor, expected["rows"])
        return np.column_stack([found[model_name] for model_name in stored])

    assert_gives(predict, np.column_stack(list(stored.values())), str(list(stored)))


@pytest.mark.parametrize("name", freeze.predictors())
def test_predictors_predict_the_same_also_when_saved_again(expected, name):
    if name not in expected["predictors"]:
        pytest.skip("of a kind that came after this format")
    predictor = load(name)
    assert_same(predictor, expected, name)
    predictor.save()
    assert_same(load(name), expected, name)


@pytest.mark.parametrize("name", ["case-bagged", "skipped", "cells"])
def test_predictors_go_on_learning_from_their_stored_rows(expected, name):
    predictor = load(name)
    predictor.fit_extra({"CASE-PROBE": {}}, fit_weighted_ensemble=False, **IN_PROCESS_FOLDS)
    predictor.refit_full(set_best_to_refit_full=False)
    assert_same(predictor, expected, name)
    scores = predictor.leaderboard(tiny.table(60, seed=2)).set_index("model")["score_test"]
    assert (scores.filter(like="Probe") > 0.7).sum() == 4


def test_estimators_and_the_disk_cache(expected, embedded):
    estimators, rows = pickle.loads(Path("estimators.pkl").read_bytes()), expected["rows"]
    for name in (name for name in expected if name.endswith("classifier")):
        assert_gives(partial(estimators[name].predict_proba, rows), expected[name], name, atol=1e-4)
    found = estimators["transformer"].transform(rows)
    np.testing.assert_allclose(found, expected["transformer"], atol=1e-5)
    assert not embedded
    if "int8" in expected:
        assert tiny.relative_error(estimators["int8"].embed(rows), expected["int8"]) < 0.1
    assert "case_3" in estimators["unfitted"].fit_transform(*tiny.features_and_labels(20))


@pytest.mark.parametrize("version", VERSIONS[3:])
def test_the_less_usual_things_too(version, hub, tmp_path, monkeypatch):
    expected = unpacked(f"more-{version}", hub, tmp_path, monkeypatch)
    stored = pickle.loads(Path("estimators.pkl").read_bytes())
    if str(version) in IN_FLOAT32:
        expected["estimators"]["two readers"] = IN_FLOAT32[str(version)]
    for estimators in (stored, pickle.loads(pickle.dumps(stored))):
        for name, values in expected["estimators"].items():
            assert_outputs(estimators[name], expected["rows"], values, name)
    for name, values in expected["predictors"].items():
        assert_outputs(load(name), expected["rows"], values, name)


@pytest.mark.parametrize("fault", ["a scale", "the rounding"])
def test_a_slightly_wrong_migration_is_caught(fault, hub, tmp_path, monkeypatch):
    expected = unpacked("more-8", hub, tmp_path, monkeypatch)
    stored = pickle.loads(Path("estimators.pkl").read_bytes())["regressor"]
    projection = stored.transformer_.embedding_.projection
    if fault == "a scale":
        projection.scale[:] *= 1.005
    else:
        projection.mean[:] += 0.1 * projection.scale / blocks._STEPS_PER_DEVIATION
    with pytest.raises(AssertionError, match="regressor"):
        assert_outputs(stored, expected["rows"], expected["estimators"]["regressor"], "regressor")


@pytest.mark.parametrize("version", VERSIONS[4:])
def test_exports_are_read_as_they_were_at_fit(version, hub, tmp_path, monkeypatch):
    expected = unpacked(f"exports-{version}", hub, tmp_path, monkeypatch)
    stored = pickle.loads(Path("estimators.pkl").read_bytes()) | {"predictor": load("predictor")}
    for name, values in expected["outputs"].items():
        assert_outputs(stored[name], expected["rows"], values, name)


@pytest.mark.parametrize("version", VERSIONS[7:])
def test_a_clone_of_prepared_models_runs_as_it_did(version, hub, tmp_path, monkeypatch):
    expected = unpacked(f"prepared-{version}", hub, tmp_path, monkeypatch)
    assert len(list(Path("clone").rglob("prepared-*"))) == 4
    found = prepared.outputs(load("clone"), expected["rows"])
    for name, values in expected["outputs"].items():
        assert tiny.relative_error(found[name], values) < 0.1, name


def test_a_bagged_probe_of_format_4_learns_from_extra_rows(hub, tmp_path, monkeypatch):
    unpacked("predictors-4", hub, tmp_path, monkeypatch)
    predictor = load("case-bagged")
    predictor.refit_full(train_data_extra=NEW)
    assert auc(predictor, NEW_TEST) > 0.9
    assert "n-grams" in grouped_importance(predictor, NEW_TEST, num_shuffle_sets=2).index
