"""The line only adds: AutoGluon keeps its cells, its models, their time and its log."""

import inspect
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from autogluon.core.models import DummyModel, GreedyWeightedEnsembleModel
from autogluon.core.utils.exceptions import TimeLimitExceeded
from autogluon.features.generators import AutoMLPipelineFeatureGenerator
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs import hyperparameter_configs as configs
from autogluon.tabular.learner import DefaultLearner
from autogluon.tabular.trainer import AutoTrainer, abstract_trainer
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from autogluon_case import CASEFeatureGenerator, explain
from autogluon_case.plugin.models.ensemble import CASEEnsembleModel
from autogluon_case.plugin.seam import probe_of
from tests import spellings, tiny
from tests.conftest import QUICK_TREES

QUICK = {
    "GBM": [{"num_boost_round": 5, "ag_args": {"name_suffix": n}} for n in "AB"],
    "XT": {"n_estimators": 5},
    "NN_TORCH": {"num_epochs": 1},
}
ODD_CELLS = [
    ["<50K", ">50K", "50K"],
    ["66.05-", "66.05", "(66.05)", "66.05 CR"],
    ["yes", "Yes", "no", ""],
    ["01234", "98765", "n/a"],
    ["28/04/2021", "01/05/2021", "13/06/2021"],
    ["a, b", "a|b", "b, c", "c", "c, a", "a", "b", "b;c"],
    ["$1.2M", "$3.4k", "unknown"],
    [f'<p>Dear you, <a href="https://{host}.example">look here</a></p>' for host in "abc"],
    [1, 2.5, "three", None],
]


class Slow(DummyModel):
    ag_key = "SLOW"

    def _fit(self, time_limit, **options):
        if time_limit < 900:
            raise TimeLimitExceeded
        super()._fit(**options)


class OwnTrainer(AutoTrainer):
    pass


@pytest.fixture
def line(fit, generator, monkeypatch):
    """The one line, with quick models for AutoGluon's default ones."""

    def run(train, models=QUICK, **options):
        monkeypatch.setitem(configs.hyperparameter_config_dict, "default", models)
        defaults = {"feature_generator": generator(depth=0), "hyperparameters": None}
        return fit(train, **defaults | {"num_bag_folds": 0} | options)

    return run


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1), st.sampled_from([object, "category", "string"]))
def test_autogluons_generator_makes_what_it_makes_without_us(llama, seed, dtype):
    rng = np.random.default_rng(seed)
    columns = [rng.choice(np.array(cells, object), 120) for cells in ODD_CELLS]
    X = pd.DataFrame(dict(zip("abcdefghi", columns, strict=True)))
    X = X.astype(dict.fromkeys("abcdefgh", dtype))
    stock, ours = AutoMLPipelineFeatureGenerator(), CASEFeatureGenerator(llama, depth=0)
    for method, rows in (("fit_transform", X[:100]), ("transform", X[100:])):
        mix_as_text = rows["i"].map(str, na_action="ignore")  # AutoGluon 1.6.4 fails on a mix.
        expected = getattr(stock, method)(rows.assign(i=mix_as_text))
        pd.testing.assert_frame_equal(getattr(ours, method)(rows)[expected.columns], expected)


def test_a_long_list_reaches_it_whole(llama):
    X = pd.DataFrame({"tags": [[*["same"] * 1000, last] for last in "ab"] * 10})
    assert CASEFeatureGenerator(llama, depth=0).fit_transform(X)["tags"].nunique() == 2


def test_the_probe_tells_bounds_apart_and_reads_the_targets_of_links(line):
    rng = np.random.default_rng(0)
    is_high, is_bad = rng.random((2, 300)) < 0.5
    hosts, pages = np.where(is_bad, "prizes", "library"), tiny.made_up(300, 1)
    mails = [
        f'{spellings.in_markup(text)}<a href="https://{host}.example/{page}">More</a>'
        for text, host, page in zip(tiny.made_up(300, 4, 1), hosts, pages, strict=True)
    ]
    rows = pd.DataFrame({"income": np.where(is_high, ">50K", "<50K"), "mail": mails})
    rows["kind"] = 1 * is_high + 2 * is_bad
    predictor = line(rows[:200], QUICK_TREES)
    assert predictor.evaluate(rows[200:], "CASEProbe")["accuracy"] > 0.95
    told = explain(predictor, rows[200:202], verbose=False).predictions["prediction"]
    np.testing.assert_allclose(told, predictor.predict_proba(rows[200:202]).max(axis=1))


def test_every_stock_model_trains_and_no_network_gets_the_embedding(line):
    ours, stock = (line(tiny.table(), **own) for own in ({}, {"feature_generator": "auto"}))
    assert [n for n in ours.model_names() if "_FULL" not in n] == [
        "CASEProbe",
        *stock.model_names(),
    ]
    assert "case_0" in ours.model_info("LightGBMA")["features"]
    pd.testing.assert_frame_equal(
        *(each.predict_proba(tiny.table(seed=1), "NeuralNetTorch") for each in (ours, stock))
    )


def test_under_a_limit_each_family_has_a_turn_before_any_has_a_second(line, log):
    predictor = line(tiny.table(), time_limit=10_000, init={"verbosity": 2}, refit_full=False)
    order = ["CASEProbe", "LightGBMA", "ExtraTrees", "NeuralNetTorch", "LightGBMB"]
    assert predictor.model_names()[:-1] == order
    turns = [line.split(" up to ")[1] for line in log if line.startswith("Fitting model")]
    shares = [float(turn.split("s")[0]) / 10_000 for turn in turns[:5]]
    assert shares == pytest.approx([0.75, 0.5, 0.5, 0.9, 1], abs=0.02)


@pytest.mark.parametrize("spent", [500, 2000])
def test_a_predictor_comes_whenever_stock_gives_one(fit, log, monkeypatch, spent):
    real, late = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(late))
    monkeypatch.setattr(
        "autogluon_case.engine.running.memory.leave_gpus", lambda: late.append(spent)
    )
    options = {"time_limit": 1000, "raise_on_model_failure": False, "init": {"verbosity": 1}}
    models = {Slow: [{}, {}], "CASE-PROBE": {"ag.min_rows": 1000}}
    assert fit(tiny.table(), hyperparameters=models, **options).model_names()[0] == "Dummy"
    assert any("runs overtime" in line for line in log)


@pytest.mark.parametrize(("threshold", "is_kept"), [(None, True), (10, False)])
def test_a_rare_class_is_kept_unless_the_user_sets_the_threshold(line, threshold, is_kept):
    def table(seed):
        rows = tiny.table(400, seed)
        rows.loc[:7, ["name", "kind"]] = np.transpose([rows["name"][:8] + " fern", ["fern"] * 8])
        return rows

    init = {"learner_kwargs": {"label_count_threshold": threshold}} if threshold else {}
    found = line(table(0), QUICK_TREES, init=init).predict(table(1))
    assert (found[:8] == "fern").mean() == is_kept


def test_without_words_rare_classes_go_as_in_stock(line):
    rows = tiny.table(400)[["size", "count", "kind"]]
    rows.loc[:7, "kind"] = "fern"
    assert len(line(rows, QUICK_TREES).class_labels_internal_map) == 2


def arbitrary(n=200):
    """Each name has words of its own, and a label that only learning that row can tell."""
    rng = np.random.default_rng(0)
    words = [" ".join([f"{w}{k}"] * 3) for k, w in enumerate(tiny.made_up(n, 1))]
    return pd.DataFrame(
        {"name": words, "kind": rng.integers(2, size=n), "size": rng.normal(size=n)}
    )


def test_one_model_answers_every_row(line):
    train = pd.concat([arbitrary(), arbitrary()[:60]], ignore_index=True)
    predictor = line(train, QUICK_TREES)
    for name in ("CASEProbe", predictor.model_best):
        moved = predictor.predict_proba(train.assign(size=train["size"] + 1e-6), name)
        assert (moved - predictor.predict_proba(train, name)).abs().max(axis=None) < 0.02


@pytest.mark.parametrize(
    ("weighted", "structure"), [(False, None), (True, None), (True, {"time_on": "size"})]
)
def test_a_refit_learns_the_holdout_and_its_parent_is_scored_without_it(
    line, weighted, structure, log
):
    train = arbitrary()
    init = {"eval_metric": "roc_auc", "verbosity": 2} | ({"sample_weight": "w"} if weighted else {})
    rows = train.assign(w=np.arange(200) % 2) if weighted else train
    predictor = line(rows, {}, init=init, validation_structure=structure)
    assert predictor.model_best == "WeightedEnsemble_L2_FULL"
    X_val, y_val = predictor.load_data_internal("val")
    again = predictor.predict_proba(X_val, "CASEProbe", transform_features=False)[1]
    validated = predictor.leaderboard().set_index("model")["score_val"]["CASEProbe"]
    assert validated == pytest.approx(roc_auc_score(y_val, again))
    assert validated < 0.75
    assert any(f"Validation roc_auc: {validated:.4f}" in line for line in log)
    like = train.loc[X_val.index].assign(name=lambda rows: rows["name"] + " too")
    counts = like.index % 2 == 1 if weighted else np.ones(len(like), bool)
    found = predictor.predict_proba(like)[1]
    assert roc_auc_score(like["kind"][counts], found[counts]) > 0.9
    assert not weighted or roc_auc_score(like["kind"][~counts], found[~counts]) < 0.8
    assert probe_of(predictor).name == "CASEProbe_FULL"


def test_importance_on_the_holdout_is_of_the_model_that_has_not_learnt_it(line):
    predictor = TabularPredictor.load(line(arbitrary(), {}).path)
    options = {"feature_stage": "transformed", "num_shuffle_sets": 2, "features": ["size"]}
    pd.testing.assert_frame_equal(
        predictor.feature_importance(**options),
        predictor.feature_importance(model="WeightedEnsemble_L2", **options),
    )


@pytest.mark.parametrize("options", [{"tuning_data": tiny.table(20, 1)}, {"refit_full": False}])
def test_tuning_data_is_never_learnt_and_the_refit_can_be_refused(line, options):
    assert line(tiny.table(80), {}, **options).model_names() == ["CASEProbe", "WeightedEnsemble_L2"]


def test_no_refit_starts_that_would_overrun(line, clock, monkeypatch):
    def late(*args, stock=AutoTrainer.stack_new_level_aux, **options):
        clock.now += 1000
        return stock(*args, **options)

    monkeypatch.setattr(AutoTrainer, "stack_new_level_aux", late)
    assert line(tiny.table(80), {}, time_limit=1000).model_best == "WeightedEnsemble_L2"


def test_a_refit_that_fails_loses_no_fit(line, monkeypatch):
    monkeypatch.setattr(AutoTrainer, "refit_single_full", lambda *_, **__: 1 / 0)
    assert line(tiny.table(80), {}).model_best == "WeightedEnsemble_L2"


def test_a_renamed_probe_is_found_by_its_type(fit, log):
    models = QUICK_TREES | {"CASE-PROBE": {"ag_args": {"name": "Own"}}}
    predictor = fit(tiny.table(), hyperparameters=models, init={"verbosity": 2})
    assert probe_of(predictor).name == "Own"
    assert sum("WeightedEnsemble_L2 predicts, with Own 1.00" in line for line in log) == 1


def test_early_stopping_sees_the_gains_of_a_second_level(fit):
    options = {"num_bag_folds": 2, "num_stack_levels": 1}
    trainer = fit(tiny.table(), hyperparameters={"CASE-PROBE": {"folds": 2}}, **options)._trainer
    trainer.delete_models(models_to_delete=["WeightedEnsemble_L3"], dry_run=False)
    trainer.model_best = "WeightedEnsemble_L2"
    trainer.model_graph.nodes["CASEProbe_BAG_L2"]["val_score"] = 2
    assert trainer.get_model_best() == "CASEProbe_BAG_L2"


@pytest.mark.parametrize("failing", ["Scorer.__call__", "_row_seconds"])
def test_an_error_in_the_summary_loses_no_fit(line, monkeypatch, log, failing):
    monkeypatch.setattr(f"autogluon_case.plugin.summary.{failing}", lambda *_: 1 / 0)
    predictor = line(tiny.table(), {}, init={"verbosity": 2})
    assert TabularPredictor.load(predictor.path).evaluate(tiny.table(seed=1))["accuracy"] > 0.9
    assert any("ZeroDivisionError" in line for line in log)
    assert any(line.startswith("CASE summary") for line in log)


def test_the_summary_fits_no_probe_when_time_is_short(line, monkeypatch, log):
    monkeypatch.setattr("autogluon_case.plugin.summary.Scorer.__call__", lambda *_: 1 / 0)
    line(tiny.table(), {}, init={"verbosity": 2}, time_limit=9)
    assert not any("ZeroDivisionError" in line or "The text" in line for line in log)


def test_a_users_trainer_is_kept_and_only_stock_types_are_saved(line):
    init = {"learner_kwargs": {"trainer_type": OwnTrainer}}
    predictor = line(tiny.table(), {}, init=init)
    assert predictor.model_best.endswith("_FULL")
    assert isinstance(predictor._trainer, OwnTrainer)
    assert predictor._learner.trainer_type is OwnTrainer
    assert type(AutoTrainer.load(str(Path(predictor.path, "models")))) is OwnTrainer


def test_the_docs_list_each_wrapped_method_and_no_log_line_is_hidden():
    owners = (TabularPredictor, DefaultLearner, AutoTrainer, abstract_trainer)
    members = (member for owner in owners for member in inspect.getmembers(owner))
    wrapped = [name for name, member in members if hasattr(member, "before_case")]
    assert 0 < len(wrapped) <= 10
    if (page := Path(__file__).parents[1] / "docs/development.md").exists():
        assert [name for name in wrapped if f"{name}`" not in page.read_text("utf-8")] == []
    names = [name for name in logging.root.manager.loggerDict if name.startswith("autogluon")]
    filters = [each for name in names for each in logging.getLogger(name).filters]
    assert not [each for each in filters if "autogluon_case" in each.__module__]


def test_trees_get_no_columns_that_tell_nothing(line):
    train = tiny.table(300).assign(name=tiny.made_up(300, 3), place="lake")
    ours, stock = (line(train, QUICK_TREES, **own) for own in ({}, {"feature_generator": "auto"}))
    assert "case_0" in ours.features("transformed")
    pd.testing.assert_frame_equal(
        *(each.predict_proba(train, "LightGBM") for each in (ours, stock))
    )
    train["name"] = tiny.table(300)["name"].str.split().str[-1]
    assert "case_0" in line(train, QUICK_TREES).model_info("LightGBM")["features"]


def test_counts_as_weights_are_left_to_the_probe(line, log):
    counts = 1 + np.random.default_rng(0).integers(8, size=40)
    train = pd.concat([arbitrary(40)[["name"]]] * 2, ignore_index=True)
    train = train.assign(kind=np.repeat([1, 0], 40), count=np.append(counts, 9 - counts))
    predictor = line(train, QUICK_TREES, init={"sample_weight": "count", "verbosity": 2})
    assert np.corrcoef(predictor.predict_proba(train[:40])[1], counts)[0, 1] > 0.95
    assert any("_FULL predicts, with CASEProbe 1.00: the rows are counts" in line for line in log)


@pytest.mark.parametrize("rival", ["lucky", "better"])
def test_the_ensemble_leaves_the_probe_only_on_clear_evidence(tmp_path, rival):
    shares, kinds = [], {CASEEnsembleModel: {"probes": ["Own"]}, GreedyWeightedEnsembleModel: {}}
    for seed in range(6):
        rng = np.random.default_rng(seed)
        truth = rng.normal(size=150)
        errors = {"Own": 1.5 if rival == "better" else 0.3} | {f"M{n}": 0.45 for n in range(8)}
        X = pd.DataFrame({name: truth + e * rng.normal(size=150) for name, e in errors.items()})
        y = pd.Series(truth + 3 * rng.normal(size=150) if rival == "lucky" else truth)
        for kind, own in kinds.items():
            model = kind(
                base_model_names=list(X),
                path=str(tmp_path),
                problem_type="regression",
                hyperparameters=own,
            )
            shares.append(model.fit(X=X, y=y)._get_model_weights().get("Own", 0))
    held, free = np.reshape(shares, (-1, 2)).mean(axis=0)
    assert held > free + 0.25 if rival == "lucky" else held < free + 0.05
