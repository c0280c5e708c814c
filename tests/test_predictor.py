import functools
import runpy
import sys
import threading
from pathlib import Path

import huggingface_hub
import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

from autogluon_case import CASEFeatureGenerator, CASEPredictor, prompt_text
from autogluon_case.engine.decoder import SharedPrefixDecoder
from autogluon_case.plugin import presets
from autogluon_case.plugin.predictor import _with_presets
from tests import tiny
from tests.conftest import QUICK_TREES

BOTH = pytest.mark.parametrize("kind", [TabularPredictor, CASEPredictor])


@pytest.fixture
def tiny_presets(monkeypatch, llama):
    """The presets as they are, on the tiny model."""

    def small(model=None, **options):
        return CASEFeatureGenerator(llama, dtype="float32", **options | {"larger_model": None})

    monkeypatch.setattr(presets, "CASEFeatureGenerator", small)


def fitted_generator(predictor):
    return predictor._learner.feature_generator


@pytest.mark.parametrize("order", [["best_quality", "case"], ["case", "best_quality"]])
def test_case_joins_a_stock_preset_in_either_order(order):
    options = _with_presets(presets=order)
    assert (options["hyperparameters"], options["auto_stack"]) == ("zeroshot", True)
    assert isinstance(options["feature_generator"], CASEFeatureGenerator)


@pytest.mark.parametrize(
    ("preset", "stock"),
    [
        ("case_medium", "default"),
        ("case_best", "zeroshot"),
        ("case_extreme", "commercial_2026_08_05"),
    ],
)
def test_portfolios_add_to_autogluons(preset, stock):
    portfolio = _with_presets(presets=preset)["hyperparameters"]
    assert set(portfolio) > {*get_hyperparameter_config(stock)}
    assert "CASE-PROBE" in portfolio


def test_each_fit_gets_a_fresh_generator(fit, tiny_presets):
    first = fit(tiny.table(), presets="case", feature_generator=None)
    second = fit(tiny.table().assign(place="moon river"), presets="case", feature_generator=None)
    assert "place" in prompt_text(first)
    assert "place" not in prompt_text(second)


@pytest.mark.parametrize("preset", ["case_medium", "case_best", "case_extreme", "case_paper"])
def test_presets_fit_the_probe(fit, tiny_presets, preset):
    options = {
        "feature_generator": None,
        "hyperparameters": None,
        "included_model_types": ["CASE-PROBE"],
    }
    predictor = fit(tiny.table(), presets=preset, **options)
    assert predictor.model_names()[0].startswith("CASEProbe")
    assert predictor.evaluate(tiny.table(50, seed=1))["accuracy"] > 0.9
    assert ("tfidf_29" in predictor.features("transformed")) == (preset == "case_paper")


@BOTH
def test_the_users_own_settings_win(fit, kind):
    predictor = fit(tiny.table(), kind, presets="case_medium", feature_generator="auto")
    assert predictor.model_names() == ["LightGBM", "WeightedEnsemble_L2"]
    assert "case_0" not in predictor.features("transformed")


def test_real_class_names_from_training_rows_only(fit, generator):
    train = tiny.with_target("multiclass", 200)
    train.loc[:1, "kind"] = "a rare class that is dropped"
    tuning = train.assign(place="tuning")
    predictor = fit(
        train,
        CASEPredictor,
        init={"feature_generator": generator()},
        feature_generator=None,
        tuning_data=tuning,
        unlabeled_data=tuning.drop(columns="kind"),
    )
    lines = prompt_text(predictor).splitlines()[1:]
    rows = {f" {r.place} | {r.name} | kind: {r.kind}" for r in train.itertuples()}
    assert set(lines) <= rows
    assert {line.split(": ")[1] for line in lines} == {"fish", "tree", "giant"}


def test_positive_class_does_not_swap_names(fit):
    lines = prompt_text(
        fit(tiny.table(), CASEPredictor, init={"positive_class": "fish"})
    ).splitlines()[1:]
    assert all(line.endswith("fish") == (line.split()[-4] in tiny.FISH) for line in lines)


def test_ignore_text_num_cpus_and_the_default_probe(fit):
    options = {"hyperparameters": None, "included_model_types": ["CASE-PROBE"], "num_cpus": 1}
    predictor = fit(tiny.table(), CASEPredictor, presets=["ignore_text"], **options)
    assert set(predictor.features("transformed")) == {
        "name",
        "place",
        "size",
        "count",
        *(f"case_{i}" for i in range(8)),
    }
    assert fitted_generator(predictor).num_cpus == 1
    assert "CASEProbe" in TabularPredictor.load(predictor.path).model_names()


def test_one_generator_serves_two_case_predictors(fit, generator):
    shared = generator()
    texts = [
        prompt_text(fit(tiny.table(seed=s), CASEPredictor, feature_generator=shared))
        for s in (0, 1)
    ]
    assert texts[0] != texts[1]


def test_a_second_fit_after_a_failed_one(generator, tmp_path, monkeypatch):
    predictor = CASEPredictor(
        "kind", path=str(tmp_path), verbosity=0, feature_generator=generator()
    )
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SharedPrefixDecoder, "states", lambda *_: 1 / 0)
        predictor.fit(tiny.table(), hyperparameters=QUICK_TREES)
    assert "case_7" in predictor.fit(tiny.table(), hyperparameters=QUICK_TREES).features(
        "transformed"
    )


@BOTH
def test_dynamic_stacking_does_not_embed_twice(fit, embedded, kind):
    options = {"presets": "case", "num_bag_folds": 2, "num_stack_levels": 1}
    fit(tiny.table(400), kind, **options)
    once = len(embedded)
    embedded.clear()
    fit(tiny.table(400, seed=1), kind, dynamic_stacking=True, **options)
    assert len(embedded) < 1.3 * once


def test_a_failed_trial_fit_does_not_end_the_fit(fit, monkeypatch):
    post_fit, calls = CASEPredictor._post_fit, []

    def fails_first(self, **kwargs):
        calls.append(None)
        return post_fit(self, **kwargs) if len(calls) > 1 else 1 / 0

    monkeypatch.setattr(CASEPredictor, "_post_fit", fails_first)
    predictor = fit(
        tiny.table(), CASEPredictor, dynamic_stacking=True, num_bag_folds=2, num_stack_levels=1
    )
    assert len(TabularPredictor.load(predictor.path).predict(tiny.table(5))) == 5


def test_a_trial_fit_without_models_does_not_end_a_stock_predictors_fit(fit, log):
    options = {"presets": "case", "dynamic_stacking": True, "num_bag_folds": 2}
    options |= {"num_stack_levels": 1, "init": {"verbosity": 1}, "raise_on_model_failure": None}

    def needing(rows):  # The trial fit has 178 of the 200 rows.
        return {"CASE-PROBE": {"ag_args_fit": {"min_rows": rows}}}

    predictor = fit(tiny.table(200), hyperparameters=needing(190), **options)
    assert any("did not successfully train any models" in line for line in log)
    assert len(TabularPredictor.load(predictor.path).predict(tiny.table(5))) == 5
    with pytest.raises(RuntimeError, match="No models were trained"):
        fit(tiny.table(200), hyperparameters=needing(500), **options)


def test_a_slow_download_does_not_use_up_the_time(fit, log, monkeypatch):
    finished = threading.Event()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: finished.wait(60))
    slow = CASEFeatureGenerator("some/model", time_limit=5)
    try:
        predictor = fit(tiny.table(), init={"verbosity": 1}, feature_generator=slow)
    finally:
        finished.set()
    assert any("some/model is still being fetched" in line for line in log)
    assert len(predictor.predict(tiny.table(5))) == 5


@pytest.mark.parametrize(("kind", "preset"), [(TabularPredictor, "case"), (CASEPredictor, None)])
def test_the_generator_gets_a_third_of_the_time(fit, kind, preset):
    predictor = fit(tiny.table(), kind, presets=preset, time_limit=3000)
    assert 900 < fitted_generator(predictor).transformer_.time_limit <= 1000


def test_without_time_case_is_skipped_and_the_probe_goes_on(fit, generator, log):
    options = {
        "feature_generator": generator(time_limit=1e-3),
        "hyperparameters": {"CASE-PROBE": {}},
    }
    predictor = fit(tiny.table(), init={"verbosity": 1}, **options)
    assert any("skipped to keep the time limit" in line for line in log)
    assert "case_0" not in predictor.features("transformed")
    assert predictor.evaluate(tiny.table(50, seed=1))["accuracy"] > 0.9


@pytest.mark.parametrize(("limit", "chosen"), [(None, "llama"), (50, "llama"), (1e5, "qwen3")])
def test_a_larger_model_where_the_budget_earns_it(generator, checkpoint, limit, chosen):
    ours = generator(larger_model=checkpoint("qwen3"))
    ours.fit_transform(*tiny.features_and_labels(), time_limit=limit)
    assert ours.transformer_.model == checkpoint(chosen)


@BOTH
def test_infer_limit_is_timed_on_real_embedding(fit, embedded, monkeypatch, kind):
    train, shares = tiny.table(300).drop_duplicates(["name", "place"]), []

    def count(f, args):
        embedded.clear()
        f(*args)
        shares.append(len(embedded) / len(args[0]))
        return 1e-3

    monkeypatch.setattr("autogluon.tabular.learner.default_learner.time_func", count)
    fit(
        train,
        kind,
        infer_limit=1.0,
        infer_limit_batch_size=10_000 if kind is CASEPredictor else 200,
    )
    assert shares == [1.0]


@pytest.mark.parametrize("problem", ["binary", "regression"])
def test_kaggle_example(llama, tmp_path, monkeypatch, problem):
    train = tiny.with_target(problem).replace({"fish": "07", "tree": "7x"})
    ids = ["007", "NA", "1e5", "", "a,b", "12345678901234567890123"]
    train.assign(id=train["kind"]).to_csv(tmp_path / "train.csv", index=False)
    train.head(6).drop(columns="kind").assign(id=ids).to_csv(tmp_path / "test.csv", index=False)
    monkeypatch.chdir(tmp_path)
    quick = functools.partialmethod(CASEPredictor.fit, included_model_types=["CASE-PROBE"])
    monkeypatch.setattr(CASEPredictor, "fit", quick)
    monkeypatch.setattr(
        sys, "argv", f"kaggle train.csv test.csv --id id --label kind --model {llama}".split()
    )
    runpy.run_path(str(Path(__file__).parents[1] / "examples/kaggle.py"), run_name="__main__")
    submission = pd.read_csv("submission.csv", dtype=str, keep_default_na=False)
    assert submission["id"].tolist() == ids
    expected = train["kind"].head(6).tolist()
    assert submission["kind"].astype(train["kind"].dtype).tolist() == (
        expected if problem == "binary" else pytest.approx(expected, abs=0.7)
    )
    assert (
        "id"
        not in TabularPredictor.load(
            str(next(tmp_path.glob("AutogluonModels/*")))
        ).original_features
    )
