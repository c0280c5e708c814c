"""The kernel head, the forest and their blend: what they learn, and that they do not leak."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.tree import ExtraTreeRegressor

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads import blend, kernel
from autogluon_case.heads.base import WorkingResponse
from autogluon_case.heads.blend import Blend
from autogluon_case.heads.covariance import Covariance, inverted
from autogluon_case.heads.folds import deal_folds
from autogluon_case.heads.forest import Forest
from autogluon_case.heads.outputs import Classes, RareClass
from autogluon_case.heads.points import KernelInputs
from autogluon_case.heads.ridge_head import ProbeSize
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.planning.budget import Budget
from tests import tiny
from tests.conftest import exhaustive
from tests.test_probe import as_blocks, fitted, split_fit

PROBE = {"CASE-PROBE": {}}


def switched(n, seed=0):
    """A level decides which of two numbers counts. Six more numbers, and a direction, are noise."""
    rng = np.random.default_rng(seed)
    ranks, levels = rng.random((n, 8), "f4"), rng.integers(3, size=(n, 1), dtype="i4")
    clean = np.where(
        levels[:, 0] == 0, np.sin(6 * ranks[:, 0]), 2 - 4 * ranks[:, 1] * levels[:, 0] / 2
    )
    clean = (clean - clean.mean()) / clean.std()
    points = KernelInputs(ranks, levels, [rng.integers(-127, 127, (n, 16), dtype="i1")])
    targets = (clean + 0.3 * rng.normal(size=n)).astype("f4")[:, None]
    return points, WorkingResponse(targets, np.ones(n), np.arange(n) % 5), clean


def test_the_slope_is_that_of_the_likelihood():
    points, goal, _ = switched(60)
    points, rng = points.in_floats(), np.random.default_rng(0)
    targets, precision = rng.normal(size=(60, 2)).astype("f4"), rng.uniform(0.5, 2, 60)

    def loss(logs):
        own, exact = (
            Covariance(logs),
            KernelInputs(points.ranks.astype(float), points.levels, points.directions),
        )
        matrix = own.between(exact, exact) + np.diag(own.noise / precision)
        return (
            np.linalg.slogdet(matrix)[1] + np.vdot(targets, np.linalg.solve(matrix, targets)) / 2
        ) / 2

    logs = rng.normal(-1.5, 0.5, (3, points.n_columns + 1))
    steps = 1e-4 * np.eye(logs.size).reshape(-1, *logs.shape)
    expected = [(loss(logs + step) - loss(logs - step)) / 2e-4 for step in steps]
    found = Covariance(logs).gradient(
        points.distances(points).reshape(points.n_columns, -1), targets, precision
    )
    np.testing.assert_allclose(found.ravel(), expected, atol=0.01, rtol=0.01)


@pytest.mark.whole_heads
def test_the_kernel_learns_which_columns_matter_and_how_they_combine():
    points, goal, clean = switched(900)
    head = kernel.KernelHead()
    head.fit(points[:500], goal.take(np.s_[:500]), 0, Budget())
    assert r2_score(clean[500:], head.scores(points[500:])) > 0.93
    weights = np.exp(head.covariance.logs[:2, :8]).sum(axis=0)
    assert weights[:2].min() > 3 * weights[2:].max()


def test_no_label_sways_its_own_kernel_score():
    points, goal, _ = switched(200)
    other = goal._replace(targets=goal.targets + 9 * (goal.folds == 2)[:, None].astype("f4"))
    first, second = (
        kernel.KernelHead().fit(points, each, 0, Budget())[0] for each in (goal, other)
    )
    np.testing.assert_allclose(first[goal.folds == 2], second[goal.folds == 2], atol=5e-3)
    assert np.abs(first - second)[goal.folds == 1].mean() > 0.5


@pytest.mark.whole_heads
def test_windows_leave_no_step_in_the_learning_curve(monkeypatch):
    monkeypatch.setattr(kernel, "WINDOW_ROWS", 600)
    sizes, solve = [], inverted
    monkeypatch.setattr(
        kernel, "inverted", lambda k, noises: sizes.append(len(k)) or solve(k, noises)
    )
    points, goal, clean = switched(4000)
    scores = []
    for n in (600, 601, 1200, 3000):
        (head := kernel.KernelHead()).fit(points[:n], goal.take(np.s_[:n]), 0, Budget())
        scores.append(r2_score(clean[3000:], found := head.scores(points[3000:])))
        np.testing.assert_allclose(head.scores(points[3000:3001]), found[:1], atol=1e-3)
    assert np.diff(scores).min() > -0.003
    assert scores[-1] > scores[0] + 0.01
    assert max(sizes) == 600


def test_the_forest_predicts_as_its_trees_do(monkeypatch):
    grown, fit = [], ExtraTreeRegressor.fit
    monkeypatch.setattr(ExtraTreeRegressor, "fit", lambda *a: grown.append(fit(*a)) or a[0])
    points, goal, _ = switched(300)
    features, scores, head = Blocks(numbers=points.ranks), [np.zeros((300, 1))], Forest()
    head.fit(points, features, scores, goal, 0, Budget())
    expected = np.mean(
        [each.predict(head._inputs(points, features, scores)) for each in grown], axis=0
    )
    np.testing.assert_allclose(head.scores(points, features, scores)[:, 0], expected, atol=2e-3)


@pytest.mark.whole_heads
@pytest.mark.parametrize("kind", ["numbers", *exhaustive("classes"), "rare"])
def test_the_blend_beats_the_ridge_on_interactions(kind, monkeypatch):
    points, goal, _ = switched(2600)
    y = goal.targets[:, 0].astype(float)
    new, y = {
        "numbers": (TransformedTarget, y),
        "classes": (lambda: Classes(3), np.digitize(y, [-0.5, 0.5])),
        "rare": (
            RareClass,
            1 * ((points.levels[:, 0] == 0) & (points.ranks[:, :3] > 0.48).all(axis=1)),
        ),
    }[kind]
    data, losses = as_blocks(levels=points.levels[:, 0], numbers=points.ranks), []
    for fewest in (blend.FEWEST_ROWS, np.inf):
        monkeypatch.setattr(blend, "FEWEST_ROWS", fewest)
        found = split_fit(new(), data, y, 1500)
        losses.append(
            np.mean((y[1500:] - found) ** 2) if kind == "numbers" else log_loss(y[1500:], found)
        )
    assert losses[0] < 0.95 * losses[1]


def test_random_labels_score_at_chance_in_every_head(monkeypatch):
    seen, weigh = [], blend.weigh_each
    monkeypatch.setattr(blend, "weigh_each", lambda *a: seen.append(a[:2]) or weigh(*a))
    for seed in range(4):
        rng = np.random.default_rng(seed)
        table = rng.integers(60, size=300), rng.normal(size=(300, 3))
        data = as_blocks(rng.normal(size=(300, 30)), tiny.made_up(300, 3, seed), *table)
        fitted(Classes(2), data, rng.integers(2, size=300))
    aucs = [[roc_auc_score(goal.targets > 0, head) for head in scores] for scores, goal in seen]
    assert np.shape(aucs) == (4, 3)
    assert np.mean(aucs, axis=0).max() < 0.55


@pytest.mark.parametrize(
    ("n_classes", "jitter"), [(2, 0.001), (3, 0), *exhaustive((2, 0), (3, 0.001))]
)
def test_like_rows_tell_no_head_their_labels(monkeypatch, n_classes, jitter):
    seen, weigh = [], blend.weigh_each
    monkeypatch.setattr(blend, "weigh_each", lambda *a: seen.append(a[:2]) or weigh(*a))
    for seed in range(4):
        rng = np.random.default_rng(seed)
        levels = rng.integers(40, size=600)
        numbers = levels[:, None] + jitter * rng.normal(size=(600, 2))
        y = rng.integers(n_classes, size=600)
        fitted(Classes(n_classes), as_blocks(levels=levels, numbers=numbers), y)
    found = [[np.corrcoef(s.ravel(), g.targets.ravel())[0, 1] for s in each] for each, g in seen]
    assert np.shape(found) == (4, 3)
    assert np.mean(found, axis=0).max() < 0.05


def test_out_of_time_the_cheapest_head_is_all():
    points, goal, _ = switched(300)
    head = Blend(TransformedTarget(), ProbeSize.full(300))
    head.fit(
        as_blocks(numbers=points.ranks), goal.targets[:, 0], goal.precision, Budget().within(0)
    )
    assert head.describe() == "ridge 1.00"


def test_rows_that_are_all_alike_give_the_prior():
    for seed in range(5):
        vector = np.random.default_rng(seed).normal(size=(1, 64))
        data = as_blocks(
            np.repeat(vector, 40, axis=0), ["one text"] * 40, np.ones(40), np.ones((40, 1))
        )
        found = fitted(Classes(2), data, 1 * (np.arange(40) < 10)).predict(data, 40)
        np.testing.assert_allclose(found[:, 1], 0.25, atol=0.03)


def test_folds_keep_groups_and_the_order_of_time():
    keys = np.random.default_rng(0).integers(40, size=500).astype(float)
    folds = deal_folds(np.zeros(500), 0, keys)
    assert (np.diff(folds[np.argsort(keys)]) >= 0).all()
    assert pd.Series(folds).groupby(keys).nunique().max() == 1
    assert np.bincount(folds).min() > 70


@pytest.mark.parametrize("declared", ["groups", "group_on", "time_on"])
def test_near_duplicates_in_a_declared_group_do_not_vouch_for_each_other(fit, generator, declared):
    def table(seed):
        rng, group = np.random.default_rng(seed), np.repeat(np.arange(60), 5)
        texts = (
            np.array(tiny.made_up(60, 8, seed), object)[group] + " " + tiny.made_up(300, 1, seed)
        )
        part = group % 3 if declared == "groups" else group + 60 * seed
        return pd.DataFrame({"text": texts, "part": part, "kind": rng.permutation(60)[group] % 2})

    init = {"groups": "part"} if declared == "groups" else {}
    options = {} if init else {"validation_structure": {declared: "part"}}
    predictor = fit(
        table(0), init=init, feature_generator=generator(depth=0), hyperparameters=PROBE, **options
    )
    name = predictor.model_names()[0]
    assert log_loss(table(1)["kind"], predictor.predict_proba(table(1), name)) < 0.78


def test_a_sample_of_rows_keeps_every_class():
    y = np.append(np.arange(6000) % 2, np.repeat(np.arange(2, 10), 6))
    data = as_blocks(np.eye(10)[y] + 0.05 * np.random.default_rng(0).normal(size=(len(y), 10)))
    (head := Blend(Classes(10), ProbeSize(300, 0))).fit(data, y, np.ones(len(y)), Budget())
    assert (head.predict(data, len(y)).argmax(axis=1) == y)[6000:].mean() > 0.9


@pytest.mark.parametrize(("growth", "power"), [(0.15, 1), (-0.15, 1), (0.15, 0)])
def test_a_trend_carries_on_past_the_training_range(growth, power):
    rng = np.random.default_rng(0)
    years = np.append(rng.integers(2000, 2015, 400), rng.integers(2017, 2020, 200))
    numbers = np.column_stack([years, rng.normal(size=600)])
    y = growth * (years - 2000) + 0.3 * numbers[:, 1] + 0.1 * rng.normal(size=600)
    y = np.exp(y) if power else y
    found, flat = (
        split_fit(TransformedTarget(), as_blocks(numbers=numbers), y, 400),
        y[years == 2014].mean(),
    )
    assert abs(found.mean() - y[400:].mean()) < 0.35 * abs(flat - y[400:].mean())


def test_a_trend_carries_on_only_within_reason():
    x = np.linspace(0, 1, 300)[:, None]
    probe = fitted(TransformedTarget(), as_blocks(numbers=x), x[:, 0] - 0.5)
    new = np.array([[1], [1.001], [2], [5], [1e9], [np.inf], [np.nan]])
    found = probe.predict(as_blocks(numbers=new), len(new))
    np.testing.assert_allclose(found, [0.5, 0.5, 1.5, 1.5, 0.5, 0, 0], atol=0.1)
