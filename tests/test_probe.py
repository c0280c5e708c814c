import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.metrics import r2_score

from autogluon_case.encoders.ngrams import count_ngrams
from autogluon_case.heads import block_ridge
from autogluon_case.heads.block_ridge import BlockRidge
from autogluon_case.plugin import side_columns
from tests import tiny


def blocks_and_scores(n, n_outputs=1):
    """A dense and a sparse block that matter, and a wide one that does not."""
    rng = np.random.default_rng(0)
    dense, noise = rng.normal(size=(n, 10)), rng.normal(size=(n, 300))
    one_hot = sparse.csr_matrix(np.eye(8)[rng.integers(8, size=n)])
    scores = dense @ rng.normal(size=(10, n_outputs)) / 2 + one_hot @ rng.normal(
        size=(8, n_outputs)
    )
    return [block.astype(np.float32) for block in (dense, one_hot, noise)], scores, rng


def rows(blocks, part):
    return [block[part] for block in blocks]


@pytest.mark.parametrize("exact_rows", [1024, 100])
def test_regression_ignores_a_useless_block(monkeypatch, exact_rows):
    monkeypatch.setattr(block_ridge, "EXACT_ROWS", exact_rows)
    blocks, scores, rng = blocks_and_scores(700)
    y = 1e6 + scores[:, 0] + 0.5 * rng.normal(size=700)
    model = BlockRidge().fit(rows(blocks, np.s_[:400]), y[:400])
    assert r2_score(1e6 + scores[400:, 0], model.predict(rows(blocks, np.s_[400:]))) > 0.97
    assert model.shares_[2] < model.shares_[0] / 10


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n", [600, 3000])
def test_probabilities_are_calibrated(n, n_classes):
    blocks, scores, rng = blocks_and_scores(n + 3000, n_classes)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    found = (
        BlockRidge(n_classes)
        .fit(rows(blocks, np.s_[:n]), y[:n])
        .predict_proba(rows(blocks, np.s_[n:]))
    )
    assert abs(found.max(axis=1).mean() - (found.argmax(axis=1) == y[n:]).mean()) < 0.04
    assert np.abs(found - softmax(scores[n:], axis=1)).mean() < 0.07


@pytest.mark.parametrize("exact_rows", [1024, 100])
def test_rows_without_weight_do_not_count(monkeypatch, exact_rows):
    monkeypatch.setattr(block_ridge, "EXACT_ROWS", exact_rows)
    blocks, scores, _ = blocks_and_scores(600)
    trusted = np.arange(600) % 2 == 0
    model = BlockRidge().fit(blocks, np.where(trusted, scores[:, 0], 50), trusted.astype(float))
    assert r2_score(scores[:, 0], model.predict(blocks)) > 0.97


def test_a_passed_deadline_still_gives_a_useful_model():
    blocks, scores, _ = blocks_and_scores(700)
    model = BlockRidge().fit(rows(blocks, np.s_[:400]), scores[:400, 0], deadline=0)
    assert r2_score(scores[400:, 0], model.predict(rows(blocks, np.s_[400:]))) > 0.9


@given(st.lists(st.text("abAΣς İ\t\xa0\0語"), min_size=1))
def test_counting_by_word_gives_the_ngrams_of_the_text(texts):
    counter = count_ngrams(64)
    expected = HashingVectorizer(**counter.get_params()).transform(texts)
    np.testing.assert_array_equal(counter.transform(texts).toarray(), expected.toarray())


def test_past_the_size_limit_the_probe_reads_the_reduced_columns(fit, generator, monkeypatch):
    monkeypatch.setattr("autogluon_case.plugin.generator.MAX_CARRIED_BYTES", 100)
    only_embedding = {"CASE-PROBE": {"ngrams": False, "table": False}}
    predictor = fit(
        tiny.table(300),
        feature_generator=generator(n_components=48),
        hyperparameters=only_embedding,
    )
    assert side_columns.VECTORS not in predictor.transform_features(tiny.table(5))
    assert predictor.evaluate(tiny.table(100, seed=1))["accuracy"] > 0.7
