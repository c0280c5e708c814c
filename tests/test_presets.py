import functools
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

from autogluon_case import CASEFeatureGenerator, CASEPredictor, prompt_text
from autogluon_case.plugin.seam import with_presets
from tests import tiny

BOTH = pytest.mark.parametrize("kind", [TabularPredictor, CASEPredictor])


@pytest.mark.parametrize("order", [["best_quality", "case"], ["case", "best_quality"]])
def test_case_joins_a_stock_preset_in_either_order(order):
    options = with_presets(presets=order)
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
    portfolio = with_presets(presets=preset)["hyperparameters"]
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


@pytest.mark.parametrize(("limit", "chosen"), [(None, "llama"), (50, "llama"), (1e5, "qwen3")])
def test_a_larger_model_where_the_budget_earns_it(generator, checkpoint, limit, chosen):
    ours = generator(larger_model=checkpoint("qwen3"))
    ours.fit_transform(*tiny.features_and_labels(), time_limit=limit)
    assert ours.transformer_.model_ == str(checkpoint(chosen))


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
