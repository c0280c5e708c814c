from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from autogluon.tabular import TabularPredictor

from autogluon_case.planning import budget
from autogluon_case.plugin.models import foundation
from tests import tiny
from tests.conftest import QUICK_TREES

KEYS = pytest.mark.parametrize("key", ["CASE-TABICL", "CASE-TABPFN"])


def save_checkpoint(path, key, regression):
    torch.manual_seed(0)
    extra = {}
    if key == "CASE-TABICL":
        from tabicl._model.tabicl import TabICL

        config = {
            "max_classes": 0 if regression else 10,
            "embed_dim": 16,
            "col_num_inds": 4,
            "row_num_cls": 2,
        }
        for part in ("col", "row", "icl"):
            config |= {f"{part}_num_blocks": 1, f"{part}_nhead": 2}
        network = TabICL(**config)
    else:
        from tabpfn.architectures import tabpfn_v2

        config = {
            "max_num_classes": 0 if regression else 10,
            "num_buckets": 20,
            "emsize": 16,
            "nlayers": 1,
            "nhead": 2,
        }
        parsed = tabpfn_v2.parse_config(config)[0]
        network = tabpfn_v2.get_architecture(parsed)
        if regression:
            extra = {"criterion.borders": torch.linspace(-4, 4, 21)}
            extra["criterion.losses_per_bucket"] = torch.zeros(20)
    for weight in network.parameters():
        if not weight.any():  # Layers that start at zero would make predictions constant.
            torch.nn.init.normal_(weight, std=0.3)
    torch.save({"config": config, "state_dict": network.state_dict() | extra}, path)
    return {"checkpoint": str(path), "n_estimators": 1}


@KEYS
@pytest.mark.parametrize(("problem", "folds"), [("multiclass", 2), ("regression", 0)])
def test_case_columns_reach_the_model(fit, tmp_path, key, problem, folds):
    # Fewer features are allowed than there are with the n-grams.
    params = save_checkpoint(tmp_path / "tiny.ckpt", key, problem == "regression") | {
        "ag.max_features": 25
    }
    train = tiny.with_target(problem, 400)
    train["name"] += " " + train["place"] + " " + train["place"]
    predictor = fit(train, hyperparameters={key: params}, num_bag_folds=folds, refit_full=True)
    assert len(predictor.features("transformed")) > 25
    name = predictor.model_names()[0]
    model = predictor._trainer.load_model(name)
    seen = (model.load_child(model.models[0]) if folds else model).features
    assert {"case_0", "size", "place"} <= set(seen)
    assert not any(feature.startswith("__") for feature in seen)

    def predict(source, features, model):
        method = source.predict if problem == "regression" else source.predict_proba
        return method(features, model, transform_features=False).to_numpy()

    features = predictor.transform_features(train.head(20))
    reloaded = TabularPredictor.load(predictor.path)
    for model in (name, f"{name}_FULL"):
        expected = predict(predictor, features, model)
        np.testing.assert_allclose(predict(reloaded, features, model), expected, atol=1e-6)
        moved = features.assign(**{f"case_{i}": -features[f"case_{i}"] for i in range(8)})
        assert np.abs(predict(predictor, moved, model) - expected).max() > 1e-4


@KEYS
@pytest.mark.parametrize("lacking", ["package", "download", "file"])
def test_the_ensemble_goes_on_without_them(fit, monkeypatch, tmp_path, log, key, lacking):
    def offline(*args, **kwargs):
        raise OSError("no network")

    if lacking == "package":
        monkeypatch.setattr(foundation, "find_spec", lambda name: None)
    monkeypatch.setattr("tabicl._sklearn.classifier.hf_hub_download", offline)
    monkeypatch.setattr(
        "tabpfn.model_loading.download_model", lambda *a, **k: [OSError("no network")]
    )
    params = {"checkpoint": str(tmp_path / "absent.ckpt")} if lacking == "file" else {}
    if key == "CASE-TABPFN":
        params["custom_model_dir"] = str(tmp_path)
    predictor = fit(
        tiny.table(), init={"verbosity": 2}, hyperparameters=QUICK_TREES | {key: params}
    )
    assert predictor.model_names() == ["LightGBM", "WeightedEnsemble_L2"]
    advice = "pip install 'autogluon_case[" if lacking == "package" else "download them from"
    assert sum(advice in line for line in log) == 1


def test_tabpfn_stays_within_ten_classes(fit, tmp_path):
    train = tiny.table(300)
    train["kind"] = train["name"].str.split().str[-1]
    params = save_checkpoint(tmp_path / "tiny.ckpt", "CASE-TABPFN", regression=False)
    predictor = fit(train, hyperparameters=QUICK_TREES | {"CASE-TABPFN": params})
    assert "CASETabPFN" not in predictor.model_names()


@pytest.mark.parametrize(("fixed", "per_row", "fits"), [(100, 0.01, True), (1, 0.4, False)])
def test_only_a_prediction_that_would_overrun_is_not_started(
    tmp_path, monkeypatch, fixed, per_row, fits
):
    from autogluon.core.utils.exceptions import TimeLimitExceeded
    from tabicl import TabICLClassifier

    now, predict = [0.0], TabICLClassifier.predict

    def charge(self, X):
        now[0] += fixed + per_row * self.n_samples_in_
        return predict(self, X)

    monkeypatch.setattr(budget, "system_clock", lambda: now[0])
    monkeypatch.setattr(TabICLClassifier, "predict", charge)
    params = save_checkpoint(tmp_path / "tiny.ckpt", "CASE-TABICL", regression=False)
    model = foundation.CASETabICLModel(path=str(tmp_path), hyperparameters=params)
    rows = {"X": tiny.table(2000)[["size", "count"]], "y": pd.Series(np.arange(2000) % 2)}
    with nullcontext() if fits else pytest.raises(TimeLimitExceeded):
        assert model.fit(**rows, time_limit=500).model.n_samples_in_ == 2000


@KEYS
def test_offline_they_are_skipped_without_a_request(fit, monkeypatch, tmp_path, log, key):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    asked = []
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: asked.append(host) or [])
    params = {"custom_model_dir": str(tmp_path)} if key == "CASE-TABPFN" else {}
    models = QUICK_TREES | {key: params}
    predictor = fit(tiny.table(), init={"verbosity": 2}, hyperparameters=models)
    assert predictor.model_names() == ["LightGBM", "WeightedEnsemble_L2"]
    assert sum("download them from" in line for line in log) == 1
    assert not asked


@KEYS
def test_a_deployed_predictor_needs_no_checkpoint(fit, tmp_path, key):
    params = save_checkpoint(tmp_path / "tiny.ckpt", key, regression=False)
    predictor = fit(tiny.table(), hyperparameters={key: params}, num_bag_folds=2)
    expected = predictor.predict_proba(tiny.table(9))
    path = predictor.clone_for_deployment(str(tmp_path / "clone"))
    (tmp_path / "tiny.ckpt").unlink()
    TabularPredictor.load(path).save_space(reduce_children=True)  # It saves every model again.
    pd.testing.assert_frame_equal(
        TabularPredictor.load(path).predict_proba(tiny.table(9)), expected
    )


@pytest.mark.parametrize(("n_numbers", "count"), [(0, 30), (420, 10)])
def test_they_get_components_of_each_text_column_within_their_limit(
    fit, generator, tmp_path, n_numbers, count
):
    params = save_checkpoint(tmp_path / "tiny.ckpt", "CASE-TABPFN", regression=False)
    train = tiny.table(60).assign(note=tiny.made_up(60, 4))
    train = train.join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(60, n_numbers))).add_prefix("n")
    )
    models = {"CASE-TABPFN": params, "CASE-PROBE": {}}
    predictor = fit(
        train, feature_generator=generator(tfidf_components=None), hyperparameters=models
    )
    seen = predictor._trainer.load_model("CASETabPFN").features
    for stem in ("tfidf_", "text_"):
        assert 2 * count <= sum(name.startswith(stem) for name in seen) <= 2 * 30
    assert len(seen) <= 500


@pytest.mark.parametrize("num_gpus", [0, "auto"])
def test_beside_a_card_the_line_adds_tabicl(fit, monkeypatch, log, num_gpus):
    monkeypatch.setattr("autogluon_case.plugin.portfolio.can_run_tabicl", lambda: True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    options = {"included_model_types": ["CASE-PROBE", "CASE-TABICL"], "num_bag_folds": 0}
    fit(tiny.table(60), init={"verbosity": 2}, hyperparameters=None, num_gpus=num_gpus, **options)
    assert any("CASETabICL" in line for line in log) is (num_gpus == "auto")
