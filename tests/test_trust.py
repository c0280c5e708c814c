import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor

from autogluon_case import (
    CASEProbeClassifier,
    CASEProbeRegressor,
    label_issues,
    novelty,
    similar_rows,
    text_report,
)
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.engine.running import memory
from autogluon_case.heads.block_head import BlockHead
from autogluon_case.plugin.models.probe import CASEProbeModel
from tests import tiny
from tests.conftest import QUICK_TREES, exhaustive
from tests.test_explain import planted

PROBE = {"CASE-PROBE": {}}
STRANGE = [None, "", "xq7 zzkj vvwq 99x", "%%% ###"]


def distinct(n, seed=0):
    """No two rows are alike, and the index tells nothing of their order."""
    rows = tiny.table(n, seed).set_axis([f"row {n - number}" for number in range(n)])
    return rows.assign(noise=tiny.made_up(n, 2, seed))


def flipped(rows, count=12):
    rows, some = rows.copy(), rows.index[:: len(rows) // count][:count]
    rows.loc[some, "kind"] = rows.loc[some, "kind"].map({"fish": "tree", "tree": "fish"})
    return rows, set(some)


@pytest.mark.parametrize("options", [{}, {"num_bag_folds": 2}, {"init": {"groups": "half"}}])
def test_flipped_labels_come_first_with_no_refit(fit, monkeypatch, options):
    train, wrong = flipped(distinct(240).assign(half=[0, 1] * 120))
    predictor = TabularPredictor.load(fit(train, hyperparameters=PROBE, **options).path)
    monkeypatch.delattr(BlockHead, "fit")
    found = label_issues(predictor, train)
    assert list(found) == ["label", "suggested", "doubt"]
    assert sorted(found.index) == sorted(train.index)
    assert set(found.index[:12]) == wrong
    differs = found["label"] != found["suggested"]
    assert differs[:12].all() and differs[12:].mean() < 0.03


def test_a_row_does_not_vouch_for_its_own_label(llama):
    X, y = pd.DataFrame({"text": tiny.made_up(300, 8)}), np.arange(300) % 3
    found = label_issues(CASEProbeClassifier(llama, depth=0).fit(X, y), X, y)
    assert 0.2 < (found["label"] == found["suggested"]).mean() < 0.45


def test_nor_where_its_embedding_is_all_and_has_other_last_digits(fit, monkeypatch):
    train = pd.DataFrame({"text": tiny.made_up(200, 8), "kind": np.arange(200) % 2})
    predictor = fit(train, hyperparameters={"CASE-PROBE": {"ngrams": False, "table": False}})
    before = label_issues(predictor, train)["doubt"]
    stock = CASEProbeModel._preprocess

    def nudged(*args, **options):
        blocks = stock(*args, **options)
        return Blocks({n: b + (np.arange(b.shape[1]) == 0) * (b < 0) for n, b in blocks.items()})

    monkeypatch.setattr(CASEProbeModel, "_preprocess", nudged)
    assert (label_issues(predictor, train)["doubt"] - before).mean() > -0.005


@pytest.mark.whole_heads
@pytest.mark.parametrize(
    ("n_classes", "values"),
    [(2, range(6)), (3, list("abcdef")), *exhaustive((3, range(6)), (2, list("abcdef")))],
)
def test_nor_does_it_through_rows_that_look_like_it(llama, n_classes, values):
    """The labels are random, so no row's own should be any likelier than another."""
    gains = []
    for rng in map(np.random.default_rng, range(4)):
        X, y = pd.DataFrame(rng.choice(values, (600, 3))), rng.integers(n_classes, size=600)
        found = label_issues(CASEProbeClassifier(llama, depth=0).fit(X, y), X, y)
        gains.append((found["label"] == found["suggested"]).mean() - 1 / n_classes)
    assert np.mean(gains) < 0.03


@pytest.mark.parametrize(
    ("has_zeros", "is_stored"),
    [(True, True), (False, False), *exhaustive((True, False), (False, True))],
)
def test_wrong_numbers_come_first_and_not_merely_large_ones(llama, has_zeros, is_stored):
    X = planted(800)
    X.pop("kind")
    true = np.exp(2 + X["size"]) * np.where(has_zeros & X["text"].str.contains("zebra"), 0, 1)
    y, wrong = true * np.random.default_rng(0).lognormal(0, 0.1, 800), [1, 3, 5, 7, 9]
    y[wrong] *= 10
    probe = CASEProbeRegressor(llama, depth=0).fit(X, y)
    if not is_stored:  # As in a format before 8.
        getattr(probe.probe_, "amount", probe.probe_).out_of_fold = None
    found = label_issues(probe, X, y)
    assert len(set(found.index[:8]) & set(wrong)) == 5
    np.testing.assert_allclose(found["suggested"][wrong], true[wrong], rtol=0.5)


def test_labels_that_cannot_be_judged_come_last(fit):
    train = distinct(80).assign(kind=lambda rows: rows["kind"].eq("fish").astype(int))
    predictor = fit(train, hyperparameters=PROBE)
    found = label_issues(predictor, train.assign(kind=[np.nan, 7.0, *train["kind"][2:]]))
    assert found.index[found["doubt"].isna()].tolist() == [*found.index[-2:]] == [*train.index[:2]]
    with pytest.raises(ValueError, match="lack the label column 'kind'"):
        label_issues(predictor, train.drop(columns="kind"))


@pytest.mark.parametrize("problem", ["binary", "multiclass", "regression"])
def test_novelty_flags_a_twentieth_of_like_rows_and_all_strange_ones(fit, problem):
    predictor = fit(tiny.with_target(problem, 400), hyperparameters=PROBE)
    like = tiny.table(600, seed=1)
    found = novelty(predictor, like)
    assert found.between(0, 1).all() and 0.01 < (found > 0.95).mean() < 0.11
    strange = like[: len(STRANGE)].assign(name=STRANGE).set_axis(list("abcd"))
    assert (novelty(predictor, strange) > 0.95).to_dict() == dict.fromkeys("abcd", True)
    assert novelty(predictor, like[3:4]).item() == pytest.approx(found[3], abs=0.02)
    assert novelty(predictor, like[:0]).empty


def test_novelty_is_scaled_on_rows_as_if_unseen(llama):
    """Each text is new, and most of its n-grams are."""
    texts = tiny.made_up(900, 5)
    probe = CASEProbeClassifier(llama, depth=0).fit(texts[:300], np.arange(300) % 3)
    assert 0.01 < (novelty(probe, texts[300:]) > 0.95).mean() < 0.11
    assert novelty(probe, [""]).item() > 0.95


@pytest.mark.parametrize("n_rows", [20, 300])
def test_similar_rows(llama, n_rows):
    X = distinct(n_rows)
    y = X.pop("kind")
    probe = CASEProbeClassifier(llama).fit(X, y)
    found = similar_rows(probe, X[:6], X, k=3)
    assert list(found) == ["row", "neighbour", "similarity"]
    assert found["row"].tolist() == X.index[:6].repeat(3).tolist()
    assert found["neighbour"][::3].tolist() == X.index[:6].tolist()
    values = found["similarity"].to_numpy().reshape(6, 3)
    assert (np.diff(values) <= 0).all() and values[:, 0] == pytest.approx(1, abs=1e-3)
    if n_rows > 100:  # It has learnt that the name matters, and that the other columns do not.
        assert (y[found["row"]].to_numpy() == y[found["neighbour"]].to_numpy()).all()
    assert len(similar_rows(probe, X[:2], X[:3], k=5)) == 6
    with pytest.raises(ValueError, match="k must be"):
        similar_rows(probe, X, X, k=0)


def test_the_report_finds_the_column_that_helps_and_embeds_no_row_twice(fit, embedded, llama):
    train = distinct(200)
    predictor = fit(train, hyperparameters=PROBE | QUICK_TREES)
    before = len(embedded)
    report = text_report(predictor, train)
    assert len(set(embedded)) == len(embedded) < before + 50
    assert report.helped is True and report.metric == "AUC"
    reader = f"+ {llama.name} at depth"
    assert report.steps.index.tolist() == [
        "table",
        "+ n-grams",
        f"{reader} 0, in place of the readers",
        f"{reader} 2",
    ]
    steps = report.steps
    assert steps["score"].iloc[0] < 0.65 and steps["score"].iloc[1:].min() > 0.98
    assert ((steps["low"] <= steps["score"]) & (steps["score"] <= steps["high"])).all()
    assert (steps[["rows_per_second", "megabytes"]] > 0).all(axis=None)
    assert (report.columns["gain_low"] > 0).to_dict() == {"name": True, "noise": False}


def test_the_verdict_names_a_faster_setting(llama, clock):
    X, y = tiny.features_and_labels(100)
    verdict = text_report(CASEProbeClassifier(llama).fit(X, y), X, y).verdict
    assert verdict.startswith(f"model={llama.name!r}, depth=0 would be about")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_table", [True, False])
def test_useless_text_did_not_help(llama, seed, has_table):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"text": tiny.made_up(200, 6, seed), "size": rng.normal(size=200)})
    y, X = X["size"] + rng.normal(size=200), X if has_table else X[["text"]]
    report = text_report(CASEProbeRegressor(llama, depth=0).fit(X, y), X, y)
    assert report.helped is False
    assert "did not help" in report.verdict and "did not help" in report.to_html()


def test_the_report_keeps_groups_together(fit):
    """A name tells its group, and a group's label tells nothing of another's."""
    groups, rng = np.arange(200) // 5, np.random.default_rng(0)
    names = np.array(tiny.made_up(40, 3))[groups] + np.char.add(" ", tiny.made_up(200, 1, 1))
    train = pd.DataFrame({"name": names, "kind": rng.normal(size=40)[groups], "part": groups % 4})
    grouped = fit(train, hyperparameters=PROBE, init={"groups": "part"})
    assert not text_report(grouped, train).helped
    assert text_report(grouped, train.drop(columns="part")).helped


def test_users_text_stays_text_in_the_report(llama):
    name = '<script>"$x$&amp;'
    X, y = tiny.features_and_labels(60)
    X = X.rename(columns={"name": name})
    page = text_report(CASEProbeClassifier(llama, depth=0).fit(X, y), X, y).to_html()
    assert page.startswith("<!doctype html>") and not re.search("<script|http|src=", page)
    assert name in html.unescape(re.sub("<[^>]*>", "", page))


def test_the_calls_leave_a_probe_as_it_was_and_work_on_its_pickle(llama):
    X, y = tiny.features_and_labels(60)
    saved = pickle.dumps(CASEProbeClassifier(llama).fit(X, y))
    memory.release()
    probe = pickle.loads(saved)
    text_report(probe, X, y), novelty(probe, X), similar_rows(probe, X, X)
    assert (label_issues(probe, X, y)["suggested"].sort_index() == y).mean() > 0.9
    assert len(pickle.dumps(probe)) <= 1.01 * len(saved)
    with pytest.raises(TypeError, match="needs the labels"):
        label_issues(probe, X)


def test_a_predictor_without_the_probe_is_told_how_to_get_it(fit):
    predictor = fit(rows := tiny.table(60))
    with pytest.raises(ValueError, match="fit_extra"):
        novelty(predictor, rows)
    assert len(novelty(predictor.fit_extra(PROBE), rows)) == 60
