import copy
import os
import pickle
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from autogluon.features.generators import AutoMLPipelineFeatureGenerator, IdentityFeatureGenerator
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator, grouped_importance, plot_rows, prompt_text
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.decoder import SharedPrefixDecoder
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from autogluon_case.plugin import side_column
from tests import tiny
from tests.conftest import QUICK_TREES

WITH_PROBE = QUICK_TREES | {"CASE-PROBE": {}}
CASE_COLUMNS = [f"case_{i}" for i in range(8)]
TEST = tiny.table(50, seed=1)


def test_keeps_autogluons_features_and_reads_raw_cells(generator, transformer):
    X, y = tiny.features_and_labels()
    X["water"] = np.where(X["count"] > 15, "salt", "fresh")
    stock, ours = AutoMLPipelineFeatureGenerator(), generator()
    expected, out = stock.fit_transform(X.copy(), y), ours.fit_transform(X, y)
    pd.testing.assert_frame_equal(out[expected.columns], expected)
    assert (
        ours.feature_metadata.get_features(required_special_types=["text_embedding_dr"])
        == CASE_COLUMNS
    )
    assert (
        ours.feature_metadata.remove_features(CASE_COLUMNS).to_dict()
        == stock.feature_metadata.to_dict()
    )
    unseen = X.head(3).assign(water="brackish", place="moon")
    direct = transformer().fit(X, y).transform(unseen)
    pd.testing.assert_frame_equal(ours.transform(unseen)[CASE_COLUMNS], direct, atol=1e-3)


def test_the_log_corrects_autogluons_list_of_unused_columns(generator, log):
    X = pd.DataFrame({"name": [f"{a} {b}" for a in ("oak", "elm", "cod") for b in ("red", "old")]})
    generator().fit_transform(X.assign(size=range(6)), pd.Series([0, 1] * 3))
    assert any("It reads ['name'], reported as unused above" in line for line in log)


@pytest.mark.parametrize(
    ("base", "kept"), [(False, []), (IdentityFeatureGenerator(features_in=["size"]), ["size"])]
)
def test_base_is_replaceable(generator, base, kept):
    ours = generator(base=base)
    ours.fit_transform(*tiny.features_and_labels())
    assert ours.feature_metadata.get_features() == kept + CASE_COLUMNS


@pytest.mark.parametrize(
    ("problem", "init", "options"),
    [
        ("binary", {}, {"num_bag_folds": 2, "num_stack_levels": 1, "refit_full": True}),
        (
            "multiclass",
            {},
            {"tuning_data": tiny.with_target("multiclass", 40, 2), "refit_full": True},
        ),
        ("binary", {}, {"unlabeled_data": TEST.drop(columns="kind")}),
        ("multiclass", {"sample_weight": "balance_weight"}, {}),
        ("regression", {"sample_weight": "count"}, {"num_bag_folds": 2}),
        ("quantile", {"problem_type": "quantile", "quantile_levels": [0.2, 0.8]}, {}),
    ],
)
def test_fits(fit, problem, init, options):
    predictor = fit(tiny.with_target(problem), init=init, hyperparameters=WITH_PROBE, **options)
    scores = predictor.leaderboard(tiny.with_target(problem, 60, 1)).set_index("model")[
        "score_test"
    ]
    assert scores.notna().all()
    assert any("CASEProbe" in name for name in scores.index)
    assert scores.max() > {"regression": -0.6, "quantile": -0.5}.get(problem, 0.8)
    assert " nan" not in prompt_text(predictor)


def test_rare_classes_duplicated_for_log_loss(fit):
    train = tiny.with_target("multiclass")
    train.loc[0, "kind"] = "unicorn"
    predictor = fit(
        train, init={"eval_metric": "log_loss"}, hyperparameters=WITH_PROBE, num_bag_folds=2
    )
    probabilities = predictor.predict_proba(TEST, model="CASEProbe_BAG_L1")
    assert "unicorn" in probabilities
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_other_models_never_see_the_side_columns(fit):
    stock = {
        "XGB": {"n_estimators": 5},
        "LR": {},
        "KNN": {},
        "NN_TORCH": {"num_epochs": 1},
        "DUMMY": {},
    }
    predictor = fit(tiny.table(), hyperparameters=stock)
    assert side_column.NAME in predictor.transform_features(TEST)
    for name in predictor.model_names():
        assert side_column.NAME not in predictor._trainer.load_model(name).features


def test_awkward_names_and_cells(fit):
    train = tiny.table().rename(columns={"size": "size[cm]<5", "count": "case_0", "place": 7})
    train["tags"] = [[word, 1] for word in train[7]]
    train["raw"] = train[7].str.encode("utf-8")
    train["cost"] = [Decimal(int(n)) / 4 for n in train["case_0"]]
    train["mixed"] = ["oak", 4, None, np.nan, pd.NA, pd.NaT] * 20
    train["when"] = pd.date_range("2024-01-01", periods=120, tz="UTC")
    train.loc[0, "size[cm]<5"] = np.inf
    before = train.copy()
    predictor = fit(train, hyperparameters=WITH_PROBE)
    out = predictor.transform_features(train)
    assert out["case_0"].tolist() == train["case_0"].tolist()
    assert "case__0" in out
    assert predictor.evaluate(train)["accuracy"] > 0.9
    pd.testing.assert_frame_equal(train, before)
    finite = train.drop(index=0)
    assert "XGBoost" in fit(finite, hyperparameters={"XGB": {"n_estimators": 5}}).model_names()


def test_prediction_frames(fit):
    predictor = fit(tiny.table(), hyperparameters=WITH_PROBE)
    expected = predictor.predict_proba(TEST, model="CASEProbe")
    other = TEST.iloc[:, ::-1].assign(extra=1).astype({"count": float, "name": "string"})
    for rows in (0, 1, 50):
        found = predictor.predict_proba(other.head(rows).set_axis(["x"] * rows), model="CASEProbe")
        np.testing.assert_allclose(found.to_numpy(float), expected.head(rows), atol=1e-5)
    twice = pd.concat([TEST, TEST[["size", "size"]].set_axis(["unused"] * 2, axis=1)], axis=1)
    pd.testing.assert_frame_equal(predictor.predict_proba(twice, model="CASEProbe"), expected)
    with pytest.raises(ValueError, match="Duplicate column names: .'name'."):
        predictor.predict(pd.concat([TEST, TEST["name"]], axis=1))
    with pytest.raises(KeyError, match="place"):
        predictor.predict(TEST.drop(columns="place"))


def test_numeric_tables_get_stock_autogluons_result(fit, generator, log):
    train = tiny.table()[["size", "count", "kind"]].assign(id=[f"r{i}" for i in range(120)])
    unloadable = CASEFeatureGenerator("/no/such/model")
    ours = fit(
        train, init={"verbosity": 2}, feature_generator=unloadable, hyperparameters=WITH_PROBE
    )
    assert sum("CASE is skipped" in line for line in log) == 1
    stock = fit(train, feature_generator="auto")
    pd.testing.assert_frame_equal(ours.predict_proba(train), stock.predict_proba(train))
    assert "case_0" in generator(force=True).fit_transform(train.drop(columns="kind"))


def test_a_user_may_look_at_a_fitted_generator(generator):
    ours, (X, y) = generator(), tiny.features_and_labels()
    expected = ours.fit_transform(X, y)
    for _ in range(2):
        assert ours.is_fit()
        pd.testing.assert_frame_equal(ours.transform(X), expected, atol=1e-3)
        ours.print_feature_metadata_info()
    with pytest.raises(ValueError, match="already fit"):
        ours.fit_transform(X, y)


def test_copies_of_a_generator_know_nothing_of_each_other(generator):
    X, y = tiny.features_and_labels(200)
    shared, alone = generator(), generator()
    first, second = copy.deepcopy(shared), copy.deepcopy(shared)
    first.fit_transform(X[:150], y[:150])
    pd.testing.assert_frame_equal(second.fit_transform(X, y), alone.fit_transform(X, y))


def test_integer_names_can_be_chosen(generator):
    X, y = tiny.features_and_labels()
    ours = generator(columns=[0])
    assert "case_7" in ours.fit_transform(X.set_axis(range(4), axis=1), y)
    assert ours.transformer_.columns_ == ours.ngrams_.columns == ["0"]


def test_a_failed_fit_can_be_repeated(generator, monkeypatch):
    ours = generator()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SharedPrefixDecoder, "states", lambda *_: 1 / 0)
        ours.fit_transform(*tiny.features_and_labels())
    assert not ours.is_fit()
    assert "case_0" in ours.fit_transform(tiny.table().drop(columns="place"))


def test_moved_and_loaded_in_a_fresh_offline_process(fit, tmp_path, monkeypatch):
    # The hub is asked without the token, which it would refuse.
    pinned = ModelSource.pin(DEFAULT_MODEL)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    predictor = fit(
        tiny.table(40),
        feature_generator=CASEFeatureGenerator(depth=2, context_rows=2),
        hyperparameters=WITH_PROBE,
    )
    saved = b"".join(path.read_bytes() for path in Path(predictor.path).rglob("*.pkl"))
    assert len(saved) < 5e6
    assert pinned.revision.encode() in saved
    assert b"hf_secret" not in saved
    assert b"torch" not in saved
    expected = predictor.predict_proba(TEST.head(8), model="CASEProbe")
    shutil.move(predictor.path, tmp_path / "moved")
    TEST.head(8).to_pickle(tmp_path / "rows.pkl")
    code = (
        "import pandas as pd; from autogluon.tabular import TabularPredictor as P;"
        "rows = pd.read_pickle('rows.pkl');"
        "P.load('moved').predict_proba(rows, 'CASEProbe').to_pickle('out.pkl')"
    )
    subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        check=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
    )
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "out.pkl"), expected)


@pytest.mark.parametrize(("rows", "tfidf"), [(120, 0), (300, 20)])
def test_deployment_importance_and_distillation(fit, generator, tmp_path, rows, tfidf):
    train, test = tiny.table(rows), TEST
    if not tfidf:  # Trees can read only a short name from a random model's columns.
        train, test = (t.assign(name=t["name"].str.split().str[-1]) for t in (train, test))
    predictor = fit(
        train,
        feature_generator=generator(tfidf_components=tfidf),
        hyperparameters=WITH_PROBE,
        num_bag_folds=2,
    )
    assert predictor.feature_importance(test, num_shuffle_sets=2).index[0] == "name"
    clone = TabularPredictor.load(predictor.clone_for_deployment(str(tmp_path / "clone")))
    pd.testing.assert_frame_equal(clone.predict_proba(test), predictor.predict_proba(test))
    students = predictor.distill(hyperparameters=QUICK_TREES, augment_args={"size_factor": 1})
    assert (predictor.predict(test, students[0]) == test["kind"]).mean() > 0.6


def test_the_same_rows_are_embedded_once(fit, embedded):
    predictor = fit(tiny.table(), hyperparameters=WITH_PROBE)
    embedded.clear()
    predictor.predict(TEST)
    predictor.evaluate(TEST)
    predictor.leaderboard(TEST)
    groups = grouped_importance(predictor, TEST, num_shuffle_sets=2).index
    assert len(embedded) == len(TEST.drop_duplicates(["name", "place"]))
    assert set(groups) == {"CASE", "n-grams", "other features"}


def test_grouped_importance_credits_case(fit, generator):
    only_case = generator(base=IdentityFeatureGenerator(features_in=["size"]))
    predictor = fit(
        tiny.table(), feature_generator=only_case, hyperparameters={"CASE-PROBE": {"ngrams": False}}
    )
    importance = grouped_importance(predictor, TEST)["importance"]
    assert importance["CASE"] > 0.15 > importance["other features"]


@pytest.mark.parametrize("problem", ["binary", "regression"])
def test_plot_and_prompt(fit, problem):
    train = tiny.with_target(problem).replace({"fish": "$5_^$", "tree": "_tree"})
    predictor = fit(train)
    ax = plot_rows(predictor, train)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(
        ax.collections[0].get_offsets(),
        predictor.transform_features(train)[CASE_COLUMNS[:2]],
        atol=1e-3,
    )
    if problem == "binary":
        assert [text.get_text().strip() for text in ax.get_legend().texts] == ["$5_^$", "_tree"]
    assert prompt_text(predictor, train.head(1)).endswith(f"{train['name'][0]} | kind:")


def test_tfidf_columns_come_by_default_and_stay_small(llama):
    X, y = tiny.features_and_labels()
    X = X.assign(**{f"text{i}": tiny.table(seed=i)["name"] for i in range(10)})
    ours = CASEFeatureGenerator(llama, base=False)
    out = ours.fit_transform(X, y).filter(like="tfidf")
    assert out.shape == (120, 8 * 20)
    assert len(pickle.dumps(ours)) < 5e6
    for rows in (0, 1, 120):
        pd.testing.assert_frame_equal(ours.transform(X.head(rows))[out.columns], out.head(rows))


@pytest.mark.parametrize(
    ("limits", "seconds"),
    [({"_MOST_NGRAM_CELLS": 3 * 300}, None), ({"_MANY_ROWS": 300, "_NGRAMS_ON_MANY_ROWS": 3}, 999)],
)
def test_autogluons_ngram_columns_shrink_as_rows_grow(fit, monkeypatch, limits, seconds):
    def count(**options):
        predictor = fit(tiny.table(300).assign(name=tiny.made_up(300, 40)), **options)
        return len(predictor.feature_metadata.get_features(required_special_types=["text_ngram"]))

    for name, value in limits.items():
        monkeypatch.setattr(f"autogluon_case.plugin.stock_features.{name}", value)
    # One more column holds their total. AutoGluon keeps fewer still when memory is short.
    assert 0 < count(hyperparameters=WITH_PROBE, time_limit=seconds) <= 3 + 1
    assert count(hyperparameters=WITH_PROBE if seconds else QUICK_TREES) > 3 + 1
