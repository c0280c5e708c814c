"""Skewed, positive and zero-laden targets, and what each metric asks for."""

import numpy as np
import pandas as pd
import pytest
from autogluon.core.metrics import make_scorer
from sklearn.metrics import mean_pinball_loss, r2_score, root_mean_squared_log_error

from autogluon_case import CASEProbeRegressor
from autogluon_case.heads.transformed_target import AIMS, TransformedTarget
from tests import tiny
from tests.test_probe import as_blocks, fitted, split_fit

TRAIN, SPREAD = 700, 0.8
PROBE = {"CASE-PROBE": {}}


def prices(n=TRAIN + 3000):
    """The numbers, the median price of each row, and its price."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, 3))
    medians = 100 * np.exp(0.7 * points[:, 0] + 0.5 * points[:, 1])
    return points, medians, medians * rng.lognormal(0, SPREAD, n)


def test_skewed_prices_get_a_positive_and_unbiased_mean():
    points, medians, y = prices()
    found, means = (
        split_fit(TransformedTarget(), as_blocks(numbers=points), y, TRAIN),
        medians * np.exp(SPREAD**2 / 2),
    )
    assert found.min() > 0
    assert found.mean() == pytest.approx(means[TRAIN:].mean(), rel=0.1)
    assert np.median(np.abs(np.log(found / means[TRAIN:]))) < 0.15


def test_a_skewed_target_that_adds_up_stays_on_its_scale():
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(8, size=(1500, 2)), np.array([0, 1, 2, 3, 5, 8, 40, 200.0])
    y = effects[levels].sum(axis=1) + rng.normal(size=1500)
    data = as_blocks() | {"categories": levels.astype(np.uint64)}
    head = fitted(TransformedTarget(), data, y)
    assert head.output.knee == np.inf


@pytest.mark.parametrize(
    ("metric", "times"),
    [
        ("mae", 1),
        ("rmse", np.exp(SPREAD**2 / 2)),
        ("mape", np.exp(-(SPREAD**2))),
        (make_scorer("own", root_mean_squared_log_error, optimum=0, greater_is_better=False), 1),
    ],
    ids=["mae", "rmse", "mape", "rmsle"],
)
def test_the_probe_predicts_what_the_metric_asks_for(fit, generator, metric, times):
    points, medians, y = prices(TRAIN + 300)
    frame = pd.DataFrame(points).add_prefix("n").assign(name=tiny.table(len(y))["name"], kind=y)
    ours = generator(depth=0)
    predictor = fit(
        frame[:TRAIN], init={"eval_metric": metric}, feature_generator=ours, hyperparameters=PROBE
    )
    assert np.median(predictor.predict(frame[TRAIN:]) / medians[TRAIN:]) == pytest.approx(
        times, rel=0.15
    )


def test_quantiles_of_skewed_prices_are_near_the_best_possible():
    points, medians, y = prices()
    found = split_fit(TransformedTarget([0.1, 0.5, 0.9]), as_blocks(numbers=points), y, TRAIN)
    for level, z, own in zip([0.1, 0.5, 0.9], [-1.2816, 0, 1.2816], found.T, strict=True):
        best = mean_pinball_loss(y[TRAIN:], medians[TRAIN:] * np.exp(z * SPREAD), alpha=level)
        assert mean_pinball_loss(y[TRAIN:], own, alpha=level) < 1.06 * best


@pytest.mark.parametrize("aim", ["mean", [0.25, 0.75]])
def test_many_zeros(aim):
    points, medians, _ = prices(TRAIN + 500)
    chance = np.select([points[:, 2] < -0.5, points[:, 2] < 0.5], [0, 0.5], 1)
    y = medians * (np.random.default_rng(1).random(len(chance)) < chance)
    found = split_fit(TransformedTarget(aim), as_blocks(numbers=points), y, TRAIN)
    expected = (
        chance * medians
        if aim == "mean"
        else np.transpose([chance == 1, chance > 0]) * medians[:, None]
    )
    assert found.min() >= 0
    assert np.median(np.abs(found - expected[TRAIN:]).T / medians[TRAIN:]) < 0.08


@pytest.mark.parametrize("aim", AIMS)
def test_every_aim_predicts_a_sure_zero(aim):
    points, medians, _ = prices(TRAIN + 200)
    found = split_fit(
        TransformedTarget(aim), as_blocks(numbers=points), medians * (points[:, 2] > 0), TRAIN
    )
    assert np.median((found / medians[TRAIN:])[points[TRAIN:, 2] < -0.5]) < 0.02


def test_a_few_high_list_prices_are_learnt():
    rng = np.random.default_rng(0)
    levels = rng.integers(15, size=1300)
    y = np.where(levels < 3, 1000.0 + 500 * levels, rng.uniform(5, 30, 1300))
    assert (
        r2_score(y[1000:], split_fit(TransformedTarget(), as_blocks(levels=levels), y, 1000)) > 0.98
    )


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_targets_of_any_size(size):
    points, medians, _ = prices(300)
    found = CASEProbeRegressor().fit(points[:200], size * medians[:200]).predict(points[200:])
    assert r2_score(medians[200:], found / size) > 0.8
