"""The probe's head, on made-up blocks and tables."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from autogluon.common.features.feature_metadata import FeatureMetadata
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder

from autogluon_case import CASEProbeClassifier
from autogluon_case.encoders.blocks import Blocks, in_bytes
from autogluon_case.encoders.ngrams import UNITS
from autogluon_case.heads.block_head import BlockHead
from autogluon_case.heads.folds import deal_folds
from autogluon_case.heads.hurdle import head_for
from autogluon_case.heads.matrix_scaling import fit_matrix_scaling
from autogluon_case.heads.outputs import Classes, for_classes
from autogluon_case.heads.ridge import BlockRidge
from autogluon_case.heads.ridge_head import ProbeSize
from autogluon_case.heads.terms import Linear
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.planning.budget import Budget
from autogluon_case.plugin import side_column
from autogluon_case.plugin.models.probe import CASEProbeModel
from autogluon_case.storage.state import from_plain, to_plain
from autogluon_case.table import grams
from tests import tiny
from tests.conftest import exhaustive


def blocks_and_scores(n, n_outputs=1):
    """A dense and a sparse block that matter, and a wide one that does not."""
    rng = np.random.default_rng(0)
    dense, noise = rng.normal(size=(n, 10)), rng.normal(size=(n, 300))
    one_hot = sparse.csr_matrix(np.eye(8)[rng.integers(8, size=n)])
    scores = dense @ rng.normal(size=(10, n_outputs)) / 2 + one_hot @ rng.normal(
        size=(8, n_outputs)
    )
    blocks = {"dense": dense, "one hot": one_hot, "noise": noise}
    return {name: block.astype(np.float32) for name, block in blocks.items()}, scores, rng


def rows(blocks, part):
    return {name: block[part] for name, block in blocks.items()}


def linear_head(output, blocks, y, seconds=None):
    head, weight = BlockHead(output), np.ones(len(y))
    folds, budget = deal_folds(output.strata(y), 0), Budget().within(seconds)
    some, scores = head.fit(blocks, [*map(Linear, blocks)], y, weight, budget, folds)
    output.calibrate(scores, y[some], weight[some])
    head.predict = lambda new: output.predictions(head.scores(new))
    return head


def as_blocks(vectors=None, texts=None, levels=None, numbers=None):
    blocks = Blocks() if vectors is None else Blocks({"embedding of x": vectors.astype("f4")})
    if texts is not None:
        blocks |= {f"{unit} of text": grams.count_grams(texts, unit) for unit in UNITS}
    if levels is not None:
        blocks["categories"] = levels[:, None].astype(np.uint64)
    return blocks if numbers is None else blocks | {"numbers": numbers}


def fitted(output, blocks, y, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    probe = head_for(output, y, weight, ProbeSize.full(np.count_nonzero(weight)), 0)
    probe.fit(blocks, y, weight, Budget())
    return probe


def split_fit(output, data, y, n):
    return fitted(output, data.take(np.s_[:n]), y[:n]).predict(data.take(np.s_[n:]), len(y) - n)


def test_the_solver_agrees_with_the_direct_solution():
    blocks, scores, rng = blocks_and_scores(400, 3)
    weight, targets = rng.uniform(0.5, 2, 400), scores.astype(np.float32)
    ridge = BlockRidge(list(blocks.values()), np.array([0.2, 0.2, 0.1]), 0.5, seed=0)
    weight = weight * (np.arange(400) >= 100)
    duals = ridge.solve(targets, weight, Budget(), effort=(1e-5, 100))
    dense = [block.toarray() if sparse.issparse(block) else block for block in blocks.values()]
    kernel = sum(v * b @ b.T for v, b in zip(ridge.prior_variances, dense, strict=True)) + 1e6
    exact = np.linalg.solve(kernel[100:, 100:] + np.diag(ridge.noise / weight[100:]), scores[100:])
    assert not duals[:100].any()
    assert tiny.relative_error(duals[100:], exact) < 1e-3


def test_regression_ignores_a_useless_block():
    blocks, scores, rng = blocks_and_scores(700)
    y = 1e6 + scores[:, 0] + 0.5 * rng.normal(size=700)
    head = linear_head(TransformedTarget(), rows(blocks, np.s_[:400]), y[:400])
    assert r2_score(1e6 + scores[400:, 0], head.predict(rows(blocks, np.s_[400:]))) > 0.97
    assert head.variances[2] < head.variances[0] / 10


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n", [600, 3000])
def test_probabilities_are_calibrated(n, n_classes):
    blocks, scores, rng = blocks_and_scores(n + 3000, n_classes)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    head = linear_head(Classes(n_classes), rows(blocks, np.s_[:n]), y[:n])
    found = head.predict(rows(blocks, np.s_[n:]))
    assert abs(found.max(axis=1).mean() - (found.argmax(axis=1) == y[n:]).mean()) < 0.04
    assert np.abs(found - softmax(scores[n:], axis=1)).mean() < 0.07


def test_a_block_that_looks_like_noise_still_gets_its_variance():
    """As n-grams of long text do: each row has many features, and shares few with another."""
    rng = np.random.default_rng(0)
    wide = sparse.random(
        1500, 3000, 0.02, "csr", np.float32, rng, lambda size: rng.normal(size=size)
    )
    blocks = {"wide": wide} | {
        f"noise {n}": rng.normal(size=(1500, 20)).astype("f4") for n in range(8)
    }
    head = linear_head(TransformedTarget(), blocks, wide @ rng.normal(size=3000))
    assert head.variances[0] > 0.7


def test_rows_without_weight_do_not_count():
    blocks, scores, _ = blocks_and_scores(600)
    trusted = np.arange(600) % 2 == 0
    data = as_blocks(blocks["dense"], levels=blocks["one hot"].indices)
    probe = fitted(TransformedTarget(), data, np.where(trusted, scores[:, 0], 50), trusted * 1.0)
    assert r2_score(scores[:, 0], probe.predict(data, 600)) > 0.97


def test_weights_move_the_probabilities():
    data, y = as_blocks(np.zeros((400, 1))), np.arange(400) % 2
    found = fitted(Classes(2), data, y, 1 + 8.0 * y).predict(data, 400)
    assert found[0, 1] == pytest.approx(0.9, abs=0.02)


def test_a_passed_deadline_still_gives_a_useful_model():
    blocks, scores, _ = blocks_and_scores(700)
    head = linear_head(TransformedTarget(), rows(blocks, np.s_[:400]), scores[:400, 0], seconds=0)
    assert r2_score(scores[400:, 0], head.predict(rows(blocks, np.s_[400:]))) > 0.9


@pytest.mark.parametrize("n", [500, *exhaustive(3000)])
@pytest.mark.parametrize("where", ["embedding", "table"])
def test_kernels_learn_what_no_line_can(where, n):
    points = np.random.default_rng(0).normal(size=(n + 500, 4))
    y = (points[:, 0] * points[:, 1] > 0).astype(int)
    data = as_blocks(points) if where == "embedding" else as_blocks(numbers=points)
    found = split_fit(Classes(2), data, y, n)
    assert roc_auc_score(y[n:], found[:, 1]) > 0.95


def clusters(n, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n)
    return as_blocks(rng.normal(size=(n_classes, 64))[y] + 2.2 * rng.normal(size=(n, 64))), y


@pytest.mark.parametrize(
    "sizes", [[500, 2048, 2049], *exhaustive([500, 1024, 1025, 2048, 2049, 4000])]
)
def test_many_classes_have_no_cliff_and_are_calibrated(sizes):
    data, y = clusters(6000, 100)
    test, truth, accuracies = data.take(np.arange(4000, 6000)), y[4000:], []
    for n in sizes:
        found = fitted(Classes(100), data.take(np.arange(n)), y[:n]).predict(test, 2000)
        accuracies.append((found.argmax(axis=1) == truth).mean())
        assert abs(found.max(axis=1).mean() - accuracies[-1]) < 0.06
    assert np.diff(accuracies).min() > -0.015
    assert accuracies[-1] > accuracies[0] + 0.2


def test_ordered_classes_tell_of_their_neighbours():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 20)).astype(np.float32)
    y = np.digitize(x[:, :4].sum(axis=1) / 2 + 0.3 * rng.normal(size=3000), [-1, -0.3, 0.3, 1])
    head = linear_head(Classes(5), {"x": x[:1000]}, y[:1000])
    best = LogisticRegressionCV().fit(x[:1000], y[:1000]).predict_proba(x[1000:])
    assert log_loss(y[1000:], head.predict({"x": x[1000:]})) < log_loss(y[1000:], best) + 0.05


@pytest.mark.parametrize(("n", "n_classes"), [(60, 3), (500, 5), (500, 40)])
def test_a_matrix_scaling_is_seldom_found_in_noise(n, n_classes):
    rng, even, weight = np.random.default_rng(0), np.zeros((n, n_classes)), np.ones(n)
    found = [
        fit_matrix_scaling(
            rng.normal(size=even.shape), even, rng.integers(n_classes, size=n), weight
        )
        for _ in range(20)
    ]
    assert sum(matrix is not None for matrix in found) <= 5


def test_rare_positives_are_as_well_judged_as_by_a_tuned_logistic_regression():
    losses = []
    for seed, (width, slope, offset) in enumerate([(20, 2, 7.5), (20, 1, 5.5), (200, 2, 7.5)] * 3):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(9100, width))
        y = (rng.random(9100) < expit(slope * points[:, :2].sum(axis=1) - offset)).astype(int)
        search = GridSearchCV(
            LogisticRegression(), {"C": np.logspace(-4, 4, 10)}, scoring="neg_log_loss", cv=3
        )
        peer = search.fit(points[:1100], y[:1100])
        ours = split_fit(for_classes(y[:1100], 2), as_blocks(points), y, 1100)
        losses.append([log_loss(y[1100:], p) for p in (ours, peer.predict_proba(points[1100:]))])
    ours, theirs = np.mean(losses, axis=0)
    assert ours <= theirs


@pytest.mark.parametrize("size", [1000, *exhaustive(-1e9)])
def test_one_wild_target_does_no_harm(size):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, 50))
    y = points[:, 0] + rng.normal(size=4000)
    y[7] = size
    assert r2_score(y[3000:], split_fit(TransformedTarget(), as_blocks(points), y, 3000)) > 0.4


@pytest.mark.parametrize("seed", range(5))
def test_honest_heavy_tails_are_left_whole(seed):
    rng, output = np.random.default_rng(seed), TransformedTarget()
    prices = rng.lognormal(3, 1.2, 3000)
    for y in (prices, prices * (rng.random(3000) < 0.02)):
        targets = output.targets(y, np.ones(3000))
        np.testing.assert_allclose(output.predictions(targets), y, atol=1e-2)


def test_a_category_with_20000_levels(monkeypatch):
    monkeypatch.setattr("autogluon_case.heads.ridge_head._LANDMARKS", 256)
    monkeypatch.setattr("autogluon_case.heads.kernel.WINDOW_ROWS", 1024)
    rng = np.random.default_rng(0)
    levels = rng.integers(20_000, size=55_000)
    y = rng.normal(size=20_000)[levels] + rng.normal(size=55_000)
    data = as_blocks(rng.normal(size=(55_000, 8)), levels=levels)
    one_hot = OneHotEncoder().fit_transform(levels[:, None])
    peer = Ridge(1.0).fit(one_hot[:50_000], y[:50_000]).score(one_hot[50_000:], y[50_000:])
    assert r2_score(y[50_000:], split_fit(TransformedTarget(), data, y, 50_000)) > peer - 0.003


def test_quantiles_cover_and_follow_the_spread():
    rng = np.random.default_rng(0)
    points = rng.uniform(1, 5, size=(4000, 1))
    y = points[:, 0] * (1 + 0.2 * rng.normal(size=4000))
    found = split_fit(TransformedTarget([0.1, 0.5, 0.9]), as_blocks(numbers=points), y, 2000)
    for part in (points[2000:, 0] < 2, points[2000:, 0] > 4):
        covered = (y[2000:, None] < found)[part].mean(axis=0)
        np.testing.assert_allclose(covered, [0.1, 0.5, 0.9], atol=0.05)


@pytest.mark.parametrize("n", [100, 1000, *exhaustive(5000)])
def test_random_labels_score_at_chance_in_every_block(n):
    rng = np.random.default_rng(n)
    y = rng.integers(2, size=n + 2000)
    table = rng.integers(50, size=n + 2000), rng.normal(size=(n + 2000, 1))
    data = as_blocks(rng.normal(size=(n + 2000, 30)), tiny.made_up(n + 2000, 3), *table)
    found = split_fit(Classes(2), data, y, n)
    assert abs(roc_auc_score(y[n:], found[:, 1]) - 0.5) < 0.04
    assert log_loss(y[n:], found) < np.log(2) + 10 / n


def test_linear_parts_keep_nothing_of_single_rows():
    """With many classes, each row's n-grams and duals would be smaller, and tell its label."""
    data = as_blocks(texts=tiny.made_up(211, 8))
    probe = fitted(Classes(40), data, np.arange(211) % 40)
    saved = to_plain(probe)
    assert all(
        set(term) == {None, "name", "prior", "coefficients"}
        for term in saved["ridge"]["head"]["terms"]
    )
    assert not any(211 in term["coefficients"].shape for term in saved["ridge"]["head"]["terms"])
    np.testing.assert_array_equal(from_plain(saved).predict(data, 211), probe.predict(data, 211))


def test_long_text_is_cut_to_the_time_limit(llama, clock, monkeypatch):
    count = grams._count

    def charge(texts, unit):
        clock.now += 1e-5 * sum(map(len, texts))
        return count(texts, unit)

    monkeypatch.setattr(grams, "_count", charge)
    clock.pace, y = 0, np.arange(600) % 2
    texts = [f"{'red' if y[n] else 'blue'} {t}" for n, t in enumerate(tiny.made_up(600, 600))]
    X = pd.DataFrame({"text": texts})
    probe = CASEProbeClassifier(llama, depth=0, time_limit=30).fit(X[:500], y[:500])
    assert clock.now < 15
    assert probe.score(X[500:], y[500:]) > 0.9


def test_folds_count_each_cell_once(fit, monkeypatch):
    counted, count = [], grams._count
    monkeypatch.setattr(grams, "_count", lambda t, unit: counted.extend(t) or count(t, unit))
    train = tiny.table(300).assign(name=tiny.made_up(300, 5, seed=11))
    fit(train, hyperparameters={"CASE-PROBE": {}}, num_bag_folds=3)
    assert len(counted) == 2 * 300  # As characters, and as words.


@pytest.mark.parametrize(
    ("n", "n_classes", "n_numbers", "words", "width"),
    [(300, 2, 5, 3, 512), (900, 100, 40, 20, 64)]
    + exhaustive((3000, 600, 2, 4, 128), (2500, 2, 1000, 3, 64), (12_000, 2, 5, 60, 512)),
)
def test_the_memory_estimate_is_a_close_bound(tmp_path, n, n_classes, n_numbers, words, width):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, n_numbers))).add_prefix("n")
    metadata = FeatureMetadata.from_df(X)
    blocks = as_blocks(texts=tiny.made_up(n, words))
    blocks["embedding of x"] = in_bytes(rng.normal(size=(n, width)))
    X = side_column.attached(X, [side_column.Carrier().pack(X, blocks)])
    problem = "binary" if n_classes == 2 else "multiclass"
    model = CASEProbeModel(path=str(tmp_path), problem_type=problem, hyperparameters={"folds": 0})
    tracemalloc.start()
    model.fit(X=X, y=pd.Series(np.arange(n) % n_classes), feature_metadata=metadata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= model.estimate_memory_usage(X=X) <= 2 * peak


def test_past_the_size_limit_the_probe_reads_components(fit, generator, monkeypatch):
    monkeypatch.setattr("autogluon_case.encoders.embedding.MAX_BLOCK_BYTES", 100)
    only_embedding = {"CASE-PROBE": {"ngrams": False, "table": False}}
    predictor = fit(tiny.table(300), hyperparameters=only_embedding)
    features = predictor.transform_features(tiny.table(5))
    blocks = side_column.Carrier().unpack(features, ["embedding"])
    assert blocks["embedding of components"].shape == (5, 64)
    assert predictor.evaluate(tiny.table(100, seed=1))["accuracy"] > 0.8
