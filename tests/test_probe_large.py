"""The probe past the rows that its dual solver takes, and at a deadline."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import r2_score

from autogluon_case.heads import block_head
from autogluon_case.heads.outputs import Classes, RareClass
from autogluon_case.heads.transformed_target import TransformedTarget
from tests import tiny
from tests.conftest import exhaustive
from tests.test_probe import as_blocks, blocks_and_scores, linear_head, rows, split_fit


@pytest.mark.parametrize("kind", ["numbers", "quantiles", "two", "five", "rare"])
def test_both_solvers_give_one_model(monkeypatch, kind):
    blocks, scores, rng = blocks_and_scores(7000, 5)
    noisy = scores + rng.gumbel(size=scores.shape)
    output, y = {
        "numbers": (TransformedTarget, noisy[:, 0]),
        "quantiles": (lambda: TransformedTarget([0.1, 0.9]), noisy[:, 0]),
        "two": (lambda: Classes(2), noisy[:, :2].argmax(axis=1)),
        "five": (lambda: Classes(5), noisy.argmax(axis=1)),
        "rare": (RareClass, 1 * (rng.random(7000) < expit(scores[:, 0] - 5))),
    }[kind]
    train, test = rows(blocks, slice(6000)), rows(blocks, slice(6000, None))
    expected = linear_head(output(), train, y[:6000]).predict(test)
    monkeypatch.setattr(block_head, "MOST_DUAL_ROWS", 3000)
    assert tiny.relative_error(linear_head(output(), train, y[:6000]).predict(test), expected) < 0.1


def test_kernels_are_kept(monkeypatch):
    monkeypatch.setattr(block_head, "MOST_DUAL_ROWS", 400)
    points = np.random.default_rng(0).normal(size=(1200, 4))
    y, data = points[:, 0] * points[:, 1], as_blocks(vectors=points)
    assert r2_score(y[900:], split_fit(TransformedTarget(), data, y, 900)) > 0.5


@pytest.mark.parametrize("n", [30_000, 100_000, *exhaustive(300_000)])
@pytest.mark.parametrize(("seconds", "least"), [(None, 0.7), (0, 0.05)])
def test_many_rows_of_skewed_features(n, seconds, least):
    """A few features are in most rows, and most in a few, as n-grams are."""
    rng, total = np.random.default_rng(0), n + 2000
    ids = (5000 * rng.random(12 * total) ** 4).astype(int)
    counts = sparse.csr_matrix((np.ones(len(ids), "f4"), ids, range(0, len(ids) + 1, 12)))
    counts.sum_duplicates()
    y = counts @ rng.normal(size=counts.shape[1]) + rng.normal(size=total)
    head = linear_head(TransformedTarget(), {"grams": counts[:n]}, y[:n], seconds)
    assert r2_score(y[n:], head.predict({"grams": counts[n:]})) > least
