import pytest
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

from autogluon_case import CASEFeatureGenerator, CASEPredictor, prompt_text
from autogluon_case.plugin.seam import with_presets
from tests import tiny
from tests.conftest import exhaustive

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


@pytest.mark.parametrize("rows", [500, *exhaustive(5000)])
@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (["case_medium"], "medium_quality"),
        (["case_best"], "best_quality"),
        (["case_extreme"], "extreme_quality"),
        (["noncommercial", "case"], "noncommercial"),
    ],
    ids=str,
)
def test_the_stock_presets_models_are_still_trained(
    fit, tiny_presets, monkeypatch, ours, stock, rows
):
    """Quick models stand in for the portfolio, under the preset's own callbacks."""
    monkeypatch.setattr("autogluon_case.heads.ridge_head._LANDMARKS", 64)
    monkeypatch.setattr("autogluon_case.heads.blend.FEWEST_ROWS", 10**9)  # The ridge is alone.
    quick = {"hyperparameters": {"DUMMY": [{"ag_args": {"name_suffix": n}} for n in "abcd"]}}
    options = {"feature_generator": None, "hyperparameters": None, "dynamic_stacking": False}
    options |= {"num_stack_levels": 0, "num_bag_folds": 2, "fit_weighted_ensemble": False}
    theirs, mine = (
        set(fit(tiny.table(rows), presets=[*preset, quick], **options).model_names())
        for preset in ([stock], ours)
    )
    assert theirs
    assert mine == theirs | {"CASEProbe_BAG_L1"}
