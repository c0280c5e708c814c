"""Rows that look alike: copies of a record, separate observations, and counts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

from autogluon_case import CASEProbeClassifier, CASEProbeRegressor
from autogluon_case.heads.base import Examples
from autogluon_case.heads.copies import observations
from autogluon_case.heads.outputs import Classes
from tests import tiny
from tests.test_probe import as_blocks, split_fit

pytestmark = pytest.mark.whole_heads


@pytest.fixture
def classifier(llama):
    return CASEProbeClassifier(llama, depth=0)


def noisy(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"name": tiny.made_up(n, 4, seed), "size": rng.normal(size=n)})
    return X, 1 * (rng.random(n) < expit(X["size"].to_numpy()))


def names(count):
    return np.array([f"{words} {n}" for n, words in enumerate(tiny.made_up(count, 2))], object)


@given(st.integers(0, 999), st.integers(1, 300), st.integers(1, 4), st.sampled_from([0, 0.3, 1]))
def test_no_weight_is_lost_or_moved_to_another_row_or_label(seed, n_levels, most, noise):
    rng = np.random.default_rng(seed)
    levels = rng.integers(n_levels, size=400)
    y = np.where(rng.random(400) < noise, rng.integers(3, size=400), levels % 3)
    rows = np.unique(3 * levels + y, return_index=True)[1] if seed % 2 else np.arange(400)
    given = Examples(as_blocks(levels=levels), y, rng.integers(0, most + 1, 400) / 3).take(rows)

    def totals(blocks, y, weight):
        return np.bincount(3 * blocks["categories"][:, 0].astype(int) + y, weight, 900)

    np.testing.assert_allclose(totals(*observations(given)), totals(*given))


def test_copies_count_as_one_row(classifier):
    (X, y), (new, truth) = noisy(200), noisy(500, seed=1)
    once = log_loss(truth, classifier.fit(X, y).predict_proba(new))
    often = classifier.fit(pd.concat([X] * 5), np.tile(y, 5))
    assert log_loss(truth, often.predict_proba(new)) < once + 0.02


def test_names_that_recur_are_learnt(classifier):
    rng = np.random.default_rng(0)
    classes, rows = rng.choice(3, 100, p=[0.6, 0.3, 0.1]), rng.integers(100, size=600)
    X, y = names(100)[rows].tolist(), classes[rows]
    assert classifier.fit(X, y).score(X, y) > 0.95


def test_rows_that_only_look_alike_are_no_copies():
    rng = np.random.default_rng(0)
    levels, chances = rng.integers(60, size=1600), rng.random(60)
    y = 1 * (rng.random(1600) < chances[levels])
    found = split_fit(Classes(2), as_blocks(levels=levels), y, 1200)
    assert np.abs(found[:, 1] - chances[levels[1200:]]).mean() < 0.1


def test_one_large_group_does_not_make_copies_of_the_others(classifier):
    rng = np.random.default_rng(0)
    rows = rng.integers(1, 201, 2000) * (rng.random(2000) > 0.3)
    X, y = names(201)[rows].tolist(), 1 * (rng.random(2000) < 0.5) * (rows > 0)
    found = classifier.fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    assert log_loss(y[1000:], found) < log_loss(y[1000:], np.full(1000, y.mean())) - 0.1


def test_a_price_that_is_paid_now_and_then_is_predicted_by_its_chance(llama):
    rng = np.random.default_rng(0)
    prices, rows = rng.lognormal(3, 0.8, 60), rng.integers(60, size=1000)
    y = prices[rows] * (rng.random(1000) < 0.25)
    probe = CASEProbeRegressor(llama, depth=0).fit(names(60)[rows].tolist(), y)
    assert tiny.relative_error(probe.predict(names(60).tolist()), prices / 4) < 0.3


@pytest.mark.parametrize("scale", [1, 0.013])
def test_counts_as_weights_give_what_the_rows_written_out_give(classifier, scale):
    rng = np.random.default_rng(0)
    counts = 1 + rng.binomial(20, rng.random(30))
    X, y, weight = np.tile(names(30), 2), np.repeat([1, 0], 30), np.append(counts, 22 - counts)
    counted = classifier.fit(X.tolist(), y, scale * weight).predict_proba(names(30).tolist())
    classifier.fit(np.repeat(X, weight).tolist(), np.repeat(y, weight))
    assert np.abs(counted - classifier.predict_proba(names(30).tolist())).mean() < 0.03
    assert np.abs(counted[:, 1] - counts / 22).mean() < 0.06


def test_idle_words_of_a_row_that_was_held_twice_have_their_usual_effect(classifier):
    X, y = noisy(200)
    effects = []
    for rows in (np.arange(200), np.r_[:200, :10]):
        words = classifier.fit(X.iloc[rows], y[rows]).explain(X[:10], verbose=False).words
        effects.append(words.query("column == 'name'")["effect"].abs().mean())
    assert effects[1] < 2 * effects[0]
