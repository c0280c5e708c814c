"""Every public method of ``TabularPredictor`` that fits or predicts, by what the probe gives."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
from autogluon.common import space
from autogluon.tabular import TabularPredictor
from sklearn.metrics import roc_auc_score

from tests import tiny
from tests.conftest import IN_PROCESS

MODELS = {"CASE-PROBE": {}, "GBM": {"num_boost_round": 5}}
TRAIN, TEST = tiny.table(120), tiny.table(60, seed=1)


def with_new_words(n, seed):
    """Only such rows teach these made-up species."""
    words = dict(zip(tiny.FISH + tiny.TREES, tiny.made_up(16, 1), strict=True))
    rows = tiny.table(n, seed)
    traits, species = rows["name"].str.rsplit(n=1, expand=True).T.to_numpy()
    return rows.assign(name=[f"{t} {words[s]}" for t, s in zip(traits, species, strict=True)])


NEW, NEW_TEST = with_new_words(120, 2), with_new_words(60, 3)


def probes(predictor):
    return [name for name in predictor.model_names(can_infer=True) if "Probe" in name]


def auc(predictor, rows=TEST, model=None):
    """By default of the latest probe."""
    found = predictor.predict_proba(rows, model or probes(predictor)[-1])
    return roc_auc_score(rows["kind"] == "tree", found["tree"])


def right(predicted, rows=TEST):
    return (np.asarray(predicted) == rows["kind"]).mean()


def after(step, rows=TEST):
    """The score of the probe that ``step`` adds."""

    def check(predictor, probe, folder):
        step(predictor)
        assert probes(predictor)[-1] != probe
        return auc(predictor, rows)

    return check


def copied(make):
    def check(predictor, probe, folder):
        other = TabularPredictor.load(make(predictor, probe, str(folder / "copy")))
        pd.testing.assert_frame_equal(*(p.predict_proba(TEST, probe) for p in (other, predictor)))
        return auc(other)

    return check


def unchanged_by(step):
    def check(predictor, probe, folder):
        before = predictor.predict_proba(TEST, probe)
        step(predictor)
        pd.testing.assert_frame_equal(predictor.predict_proba(TEST, probe), before)
        return auc(TabularPredictor.load(predictor.path))

    return check


def validation(predictor, found):
    """The accuracy of predictions for the rows that the probe was scored on."""
    assert len(found) == (len(TRAIN) if predictor.has_val is False else 24)
    return right(found, TRAIN.loc[found.index])


def out_of_fold(method):
    def check(predictor, probe, folder):
        if "BAG" not in probe:
            with pytest.raises(AssertionError, match="bagged"):
                method(predictor, probe)
            return auc(predictor)
        score = validation(predictor, method(predictor, probe))
        assert score == predictor.leaderboard().set_index("model")["score_val"][probe]
        return score

    return check


def importance(predictor, probe, folder):
    found = predictor.feature_importance(TEST, probe, num_shuffle_sets=2)["importance"]
    assert found["name"] > 0.3 > found.drop("name").max()
    return auc(predictor)


def weighted(predictor, probe, folder):
    (name,) = predictor.fit_weighted_ensemble(name_suffix="Own")
    assert probe in predictor.model_info(name)["children_info"]["S1F1"]["model_weights"]
    return auc(predictor, model=name)


def distilled(predictor, probe, folder):
    predictor.set_model_best(probe)
    students = predictor.distill(
        hyperparameters={"GBM": {"num_boost_round": 30}}, augment_args={"size_factor": 1}
    )
    assert auc(predictor, model=students[0]) > 0.7
    return auc(predictor)


def threshold(predictor, probe, folder):
    found = predictor.calibrate_decision_threshold(TEST, "f1", probe, verbose=False)
    return right(predictor.predict(TEST, probe, decision_threshold=found))


def artifact(predictor, probe, folder):
    found = predictor.simulation_artifact(TEST)
    return roc_auc_score(found["y_test"], found["pred_proba_dict_test"][probe])


def tuned(predictor):
    options = {"num_trials": 2, "searcher": "local_grid", "scheduler": "local"}
    search = {"CASE-PROBE": {"table": space.Categorical(True, False)}}
    predictor.fit_extra(search, hyperparameter_tune_kwargs=options, ag_args_ensemble=IN_PROCESS)
    assert len(probes(predictor)) == 3


def of_probe(scores, probe):
    return scores.set_index("model").loc[probe]


CHECKS = {
    "fit": lambda p, probe, _: auc(p),
    "fit_extra": after(lambda p: p.fit_extra({"CASE-PROBE": {}})),
    "fit_extra, tuned": after(tuned),
    "fit_extra, more rows": after(
        lambda p: p.fit_extra({"CASE-PROBE": {}}, pseudo_data=NEW), NEW_TEST
    ),
    "fit_pseudolabel": after(
        lambda p: p.fit_pseudolabel(NEW, hyperparameters=MODELS, ag_args_ensemble=IN_PROCESS),
        NEW_TEST,
    ),
    "fit_weighted_ensemble": weighted,
    "refit_full": after(lambda p: p.refit_full()),
    "refit_full, more rows": after(lambda p: p.refit_full(train_data_extra=NEW), NEW_TEST),
    "distill": distilled,
    "calibrate_decision_threshold": threshold,
    "predict": lambda p, probe, _: right(p.predict(TEST, probe)),
    "predict_proba": lambda p, probe, _: right(p.predict_proba(TEST, probe).idxmax(axis=1)),
    "predict_from_proba": lambda p, n, _: right(p.predict_from_proba(p.predict_proba(TEST, n))),
    "predict_multi": lambda p, probe, _: right(p.predict_multi(TEST)[probe]),
    "predict_proba_multi": lambda p, n, _: validation(p, p.predict_proba_multi()[n].idxmax(axis=1)),
    "predict_oof": out_of_fold(lambda p, probe: p.predict_oof(probe)),
    "predict_proba_oof": out_of_fold(lambda p, probe: p.predict_proba_oof(probe).idxmax(axis=1)),
    "evaluate": lambda p, probe, _: p.evaluate(TEST, probe)["accuracy"],
    "evaluate_predictions": lambda p, probe, _: p.evaluate_predictions(
        TEST["kind"], p.predict_proba(TEST, probe)
    )["accuracy"],
    "leaderboard": lambda p, probe, _: (
        of_probe(p.leaderboard(TEST, extra_info=True), probe).score_test
    ),
    "fit_summary": lambda p, probe, _: p.fit_summary(verbosity=0)["model_performance"][probe],
    "feature_importance": importance,
    "simulation_artifact": artifact,
    "transform_features": lambda p, probe, _: right(
        p.predict(p.transform_features(TEST), probe, transform_features=False)
    ),
    "clone": copied(lambda p, probe, path: p.clone(path)),
    "clone_for_deployment": copied(
        lambda p, probe, path: p.clone_for_deployment(path, model=probe)
    ),
    "persist": unchanged_by(lambda p: p.persist("all")),
    "save_space": unchanged_by(lambda p: p.save_space()),
    "compile": unchanged_by(
        lambda p: p.compile("all", compiler_configs={"RF": {"compiler": "onnx"}})
    ),
}


@pytest.fixture(scope="module", params=[0, 3], ids=["unbagged", "bagged"])
def fitted(request, generator, tmp_path_factory):
    predictor = TabularPredictor("kind", path=str(tmp_path_factory.mktemp("fit")), verbosity=0)
    return predictor.fit(
        TRAIN,
        feature_generator=generator(tfidf_components=20),
        hyperparameters=MODELS,
        num_bag_folds=request.param,
        ag_args_ensemble=IN_PROCESS,
        raise_on_model_failure=True,
    )


@pytest.mark.parametrize("method", CHECKS)
def test_the_probe_is_right_through(method, fitted, tmp_path):
    predictor = fitted.clone(str(tmp_path / "own"), return_clone=True)
    assert CHECKS[method](predictor, probes(predictor)[0], tmp_path) > 0.9


def test_the_first_probe_does_not_know_the_new_words(fitted):
    assert auc(fitted, NEW_TEST) < 0.8


def test_no_method_that_fits_or_predicts_is_left_out():
    methods = [name for name, _ in inspect.getmembers(TabularPredictor, inspect.isfunction)]
    wanted = {name for name in methods if re.match("(re)?fit|predict|evaluate|calibrate", name)}
    assert wanted <= set(CHECKS)


@pytest.mark.parametrize("folds", [0, 2])
def test_a_first_fit_is_tuned_too(fit, folds):
    search = {"CASE-PROBE": {"table": space.Categorical(True, False)}}
    options = {"num_trials": 2, "searcher": "local_grid", "scheduler": "local"}
    predictor = fit(
        TRAIN, hyperparameters=search, hyperparameter_tune_kwargs=options, num_bag_folds=folds
    )
    assert [auc(predictor, model=name) > 0.9 for name in probes(predictor)] == [True, True]


def test_every_fit_of_a_bagged_probe_shares_its_limit(fit, clock, monkeypatch):
    from autogluon_case.heads.ridge import BlockRidge

    def charge(ridge, duals, scores=BlockRidge.scores):
        clock.now += 1e-4 * len(duals)
        return scores(ridge, duals)

    monkeypatch.setattr(BlockRidge, "scores", charge)
    clock.pace, spent = 0, []
    for limit in (None, 12):
        start, models = clock.now, {"CASE-PROBE": {"ag.max_time_limit": limit}}
        assert auc(fit(tiny.table(600), hyperparameters=models, num_bag_folds=5)) > 0.9
        spent.append(clock.now - start)
    assert spent[0] > 12 > spent[1]


def test_timed_forests_are_compiled_as_stock_ones_are(fit):
    predictor = fit(TRAIN, hyperparameters={"RF": {"n_estimators": 5}}, time_limit=1000)
    expected = predictor.predict_proba(TEST, "RandomForest")
    predictor.compile("all")
    assert predictor._trainer.load_model("RandomForest").get_compiler_name() == "onnx"
    pd.testing.assert_frame_equal(
        predictor.predict_proba(TEST, "RandomForest"), expected, atol=1e-5
    )
