"""Forests under a time limit, on a clock that their trees move on."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble._forest import BaseForest

from autogluon_case.planning import budget
from autogluon_case.planning.sizing import affordable_trees
from tests import tiny

FORESTS = {"RF": {}, "XT": [{"ag_args": {"name_suffix": "Own"}}], "GBM": {"num_boost_round": 5}}


@given(st.integers(10, 10**7), st.floats(1, 1.5), st.floats(1, 3000), st.integers(1, 8))
def test_the_trees_fit_their_share_and_the_trials_cost_little(rows, power, seconds, cores):
    clock = SimpleNamespace(now=0.0)

    def grow(trees, tried):
        clock.now += -(-trees // cores) * 1e-6 * tried**power

    trees = affordable_trees(
        grow, 300, rows, cores, budget.Budget(lambda: clock.now).within(seconds)
    )
    grow(trees, rows)
    assert clock.now <= seconds / 2
    assert trees == 0 or 40 <= trees <= 300
    if 300 / cores * 1e-6 * rows**power < seconds / 4:
        assert trees == 300


@pytest.mark.parametrize("problem", ["binary", "regression"])
@pytest.mark.parametrize(("tree_seconds", "trees"), [(0.1, [300]), (2, range(40, 200)), (50, [])])
def test_forests_are_cut_or_left_out(fit, monkeypatch, problem, tree_seconds, trees):
    clock, grow = SimpleNamespace(now=0.0), BaseForest.fit

    def charged(forest, *args, **options):
        clock.now += tree_seconds * forest.n_estimators
        return grow(forest, *args, **options)

    monkeypatch.setattr(BaseForest, "fit", charged)
    monkeypatch.setattr(budget, "system_clock", lambda: clock.now)
    options = {"hyperparameters": FORESTS, "time_limit": 1000, "raise_on_model_failure": False}
    predictor = fit(tiny.with_target(problem), num_cpus=1, **options)
    names = ["LightGBM", "RandomForest", "ExtraTreesOwn"][: 3 if trees else 1]
    assert predictor.model_names()[:-1] == names
    for name in names[1:]:
        assert predictor.model_info(name)["hyperparameters_fit"]["n_estimators"] in trees


def test_they_keep_their_keys_and_are_not_announced(fit, log):
    options = {"hyperparameters": FORESTS, "time_limit": 1000, "included_model_types": ["RF"]}
    predictor = fit(tiny.table(), init={"verbosity": 2}, **options)
    assert predictor.model_names()[:-1] == ["RandomForest"]
    assert not any("Custom Model Type" in line for line in log)
