"""The one line, in each of its spellings."""

import functools
import importlib
import inspect
import os
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from autogluon.common.utils.validation_structure import ValidationStructure
from autogluon.features.generators import AutoMLPipelineFeatureGenerator, BulkFeatureGenerator
from autogluon.tabular import TabularPredictor
from autogluon.tabular.learner import DefaultLearner
from sklearn.model_selection import TimeSeriesSplit

import autogluon_case
from autogluon_case import CASEPredictor, CellFeatureGenerator, prompt_text
from autogluon_case.engine.passes.decoder import SharedPrefixDecoder
from autogluon_case.engine.running import hardware, memory
from autogluon_case.plugin import seam
from tests import tiny
from tests.conftest import IN_PROCESS, QUICK_TREES, exhaustive

TEST = tiny.table(60, seed=1)
FEW_MODELS = {"included_model_types": ["CASE-PROBE", "GBM"]}
DEFAULTS = {"hyperparameters": None, "ag_args_ensemble": None, **FEW_MODELS}
STACKING = {"dynamic_stacking": True, "num_bag_folds": 2, "num_stack_levels": 1}
SPELLINGS = ["fit", "constructor", "preset", "by position", "short", "beside", "inside", "base"]


class OwnLearner(DefaultLearner):
    pass


def context_rows(predictor):
    return prompt_text(predictor).splitlines()[1:]


def saved_bytes(predictor):
    return b"".join(p.read_bytes() for p in Path(predictor.path).rglob("*") if p.is_file())


def spelt(spelling, generator, path, train, **options):
    init = {"path": str(path), "verbosity": 0}
    if spelling in ("constructor", "short"):
        kind = TabularPredictor if spelling == "constructor" else CASEPredictor
        return kind("kind", feature_generator=generator(), **init).fit(train, **options)
    predictor = TabularPredictor("kind", **init)
    if spelling == "preset":
        return predictor.fit(train, presets="case", **options)
    if spelling == "by position":
        return predictor.fit(train, None, None, "case_medium", **options)
    given = {
        "fit": generator(),
        "beside": BulkFeatureGenerator([[AutoMLPipelineFeatureGenerator(), generator(base=False)]]),
        "inside": AutoMLPipelineFeatureGenerator(custom_feature_generators=[generator(base=False)]),
        "base": CellFeatureGenerator(base=generator(), n_components=0),
    }
    return predictor.fit(train, feature_generator=given[spelling], **options)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_whole_product(spelling, generator, tiny_presets, tmp_path):
    train = tiny.table().sample(frac=1, random_state=0)
    predictor = spelt(spelling, generator, tmp_path, train, included_model_types=["CASE-PROBE"])
    loaded = TabularPredictor.load(predictor.path)
    assert loaded.model_names()[0] == "CASEProbe_BAG_L1"
    assert loaded.evaluate(TEST)["accuracy"] > 0.9
    assert type(loaded._learner) is type(predictor._learner) is DefaultLearner
    assert not any(name.startswith("__case") for name in loaded.features("transformed"))
    assert "__case_blocks__" in loaded.transform_features(TEST)
    plain = generator()
    plain.fit_transform(train.drop(columns="kind").reset_index(drop=True), train["kind"])
    assert prompt_text(loaded).strip("\n") in plain.transformer_.prompts(TEST.head(1))[0]
    assert {line.split(": ")[1] for line in context_rows(loaded)} == {"fish", "tree"}


@pytest.mark.parametrize("spelling", ["fit", "preset", "beside"])
def test_a_table_without_words_gets_stock_autogluons_fit(spelling, generator, tmp_path):
    train = tiny.table()[["size", "count", "kind"]].assign(id=[f"r{i}" for i in range(120)])
    ours = spelt(spelling, generator, tmp_path / "ours", train, **FEW_MODELS)
    stock = TabularPredictor("kind", path=str(tmp_path / "stock"), verbosity=0)
    assert stock.fit(train, **FEW_MODELS).model_names() == ours.model_names()
    pd.testing.assert_frame_equal(ours.predict_proba(train), stock.predict_proba(train))


def test_other_calls_pass_through_untouched():
    calls, generator = [], AutoMLPipelineFeatureGenerator()

    def stock(self, train_data, tuning_data=None, time_limit=None, presets=None, **kwargs):
        calls.append((self, train_data, tuning_data, time_limit, presets, kwargs))

    predictor, options = (
        TabularPredictor.__new__(TabularPredictor),
        {"feature_generator": generator},
    )
    predictor._learner = DefaultLearner(path_context="unused", label="kind")
    before = dict(vars(predictor))
    seam.calls.fit(stock, predictor, "train", None, 5, ["best", {"ds_args": {}}], **options)
    assert calls == [(predictor, "train", None, 5, ["best", {"ds_args": {}}], options)]
    assert vars(predictor) == before
    with pytest.raises(ValueError, match="feature_generator"):
        TabularPredictor("kind", feature_generator=generator)


def test_the_wrappers_keep_autogluons_help_and_a_second_import_is_harmless(fit):
    importlib.reload(autogluon_case)
    for method in (TabularPredictor.__init__, TabularPredictor.fit):
        assert not hasattr(method.before_case, "before_case")
        assert inspect.signature(method) == inspect.signature(method.before_case)
    assert "time_limit" in TabularPredictor.fit.__doc__
    assert "kind: fish" in prompt_text(fit(tiny.table()))


@pytest.mark.parametrize(
    ("options", "models"),
    [
        ({"hyperparameters": QUICK_TREES}, {"LightGBM"}),
        ({"hyperparameters": "toy"}, {"LightGBM"}),
        ({"included_model_types": ["XT"]}, {"ExtraTreesGini", "ExtraTreesEntr"}),
        (
            {
                "presets": {"hyperparameters": QUICK_TREES},
                "included_model_types": None,
                "excluded_model_types": ["CASE-PROBE"],
            },
            {"LightGBM"},
        ),
        (
            {"presets": {"hyperparameters": {"default": QUICK_TREES}}, "holdout_frac": 0.3},
            {"LightGBM", "CASEProbe"},
        ),
        ({"presets": {"hyperparameters": {}}, "tuning_data": TEST}, {"CASEProbe"}),
        ({"presets": {"hyperparameters": {}}, "auto_stack": False}, {"CASEProbe"}),
        ({"presets": {"hyperparameters": {}}, "num_bag_folds": 0}, {"CASEProbe"}),
        ({"presets": {"hyperparameters": {}}, "time_limit": 60}, {"CASEProbe"}),
    ],
)
def test_the_users_choice_of_models_and_validation_stands(fit, options, models):
    names = fit(tiny.table(), refit_full=False, **DEFAULTS | options).model_names()
    assert set(names) == models | {"WeightedEnsemble_L2"}


@pytest.mark.parametrize("rare", [1, 3])
def test_a_class_too_rare_for_folds_is_not_bagged(fit, rare):
    train = tiny.table().assign(kind=["fish"] * rare + ["tree"] * (120 - rare))
    assert "CASEProbe" in fit(train, **DEFAULTS).model_names()


@pytest.mark.parametrize(("metric", "weighed_by"), [(None, "log_loss"), ("accuracy", "accuracy")])
def test_without_a_metric_the_ensemble_is_weighed_by_log_loss(fit, metric, weighed_by):
    predictor = fit(tiny.table(), init={"eval_metric": metric}, num_bag_folds=0, **DEFAULTS)
    ensemble = predictor.model_info(predictor.model_best)["children_info"]["S1F1"]
    assert (predictor.eval_metric.name, ensemble["stopping_metric"]) == ("accuracy", weighed_by)


def test_a_users_learner_is_briefed_and_kept(fit):
    predictor = fit(tiny.table(), init={"learner_type": OwnLearner})
    assert "kind: fish" in prompt_text(predictor)
    assert type(TabularPredictor.load(predictor.path)._learner) is OwnLearner


def test_a_generator_is_a_specification(fit, generator):
    shared, used = generator(), generator()
    used.fit_transform(*tiny.features_and_labels(seed=3))
    fit(tiny.table(100), feature_generator=shared)
    assert not shared.is_fit()
    texts = {
        prompt_text(fit(tiny.table(), feature_generator=g)) for g in (shared, used, generator())
    }
    assert len(texts) == 1
    outer = BulkFeatureGenerator([[generator()]])
    outer.fit_transform(*tiny.features_and_labels())
    with pytest.raises(ValueError, match="another fit's labels"):
        fit(tiny.table(), feature_generator=outer)


def test_class_names_come_from_training_rows_only(fit):
    train = tiny.with_target("multiclass", 200)
    train.loc[:1, "kind"] = "a rare class that is dropped"
    tuning = train.assign(place="tuning")
    lines = context_rows(fit(train, tuning_data=tuning, unlabeled_data=tuning.drop(columns="kind")))
    assert set(lines) <= {f" {r.place} | {r.name} | kind: {r.kind}" for r in train.itertuples()}
    assert {line.split(": ")[1] for line in lines} == {"fish", "tree", "giant"}


def test_positive_class_does_not_swap_names(fit):
    lines = context_rows(fit(tiny.table(), init={"positive_class": "fish"}))
    assert all(line.endswith("fish") == (line.split()[-4] in tiny.FISH) for line in lines)


STRUCTURES = set(ValidationStructure.__dataclass_fields__)


def dated(n=200):
    """``place`` names the row's day, of 20."""
    day = np.random.default_rng(0).permutation(n) % 20
    return tiny.table(n).assign(day=day, place=[f"day {number} here" for number in day])


def days_in_context(predictor):
    return {int(day) for day in re.findall(r"day (\d+) here", prompt_text(predictor))}


@pytest.mark.parametrize("prime_from", [None, dated()])
@pytest.mark.parametrize("structure", [{"time_on": "day"}, {"group_on": "day"}])
def test_a_structured_holdout_stays_out_of_the_context(fit, generator, structure, prime_from):
    options = {"validation_structure": structure, "holdout_frac": 0.5}
    predictor = fit(dated(), feature_generator=generator(prime_from=prime_from), **options)
    held_out = set(predictor.load_data_internal("val")[0]["day"])
    assert len(held_out) > 5
    assert days_in_context(predictor)
    assert not days_in_context(predictor) & held_out


@pytest.mark.parametrize(
    ("init", "options", "allowed"),
    [
        ({"groups": "half"}, {}, set()),
        ({}, {"validation_structure": {"group_on": "day"}}, set()),
        ({}, {"validation_structure": {"time_on": "day"}}, set()),
        ({}, {"validation_structure": {"time_on": "day"}, **STACKING}, set()),
        ({}, {"validation_structure": {"group_time_on": "day"}, "use_bag_holdout": True}, set()),
        (
            {},
            {"validation_structure": {"time_on": "day", "temporal_forward_only": True}},
            set(range(7)),
        ),
    ],
)
def test_rotating_folds_leave_only_rows_that_all_learn_from(fit, init, options, allowed):
    if not STRUCTURES.issuperset(options.get("validation_structure", ())):
        pytest.skip("this release of AutoGluon lacks the option")
    train = dated().assign(half=lambda rows: rows["day"] % 2)
    predictor = fit(train, init=init, **{"num_bag_folds": 2} | options)
    assert days_in_context(predictor) <= allowed
    assert bool(days_in_context(predictor)) == bool(allowed)
    assert "case_0" in predictor.features("transformed")


@pytest.mark.skipif("splitter" not in STRUCTURES, reason="it came with AutoGluon 1.6.4")
@pytest.mark.parametrize(("folds", "last_day"), [(0, 13), (2, 6)])
def test_what_a_splitter_holds_out_stays_out_of_the_context(fit, folds, last_day):
    options = {"validation_structure": {"splitter": TimeSeriesSplit(2)}, "num_bag_folds": folds}
    predictor = fit(dated().sort_values("day"), **options)
    assert 0 < max(days_in_context(predictor)) <= last_day


def test_folds_that_are_only_stratified_keep_the_context(fit):
    options = {"validation_structure": {"stratify_on": "kind"}, "num_bag_folds": 2}
    assert days_in_context(fit(dated(), **options))


def test_prime_from_chooses_the_rows_and_is_never_saved(fit, generator, tmp_path, monkeypatch):
    chosen = tiny.table(seed=2).assign(place="chosen", unread="a secret")
    chosen.loc[::2, "place"] = "picked"

    def outer():
        return CellFeatureGenerator(base=generator(prime_from=chosen), n_components=0)

    predictor = fit(tiny.table(), init={"feature_generator": outer()}, feature_generator=None)
    assert {line.split()[0] for line in context_rows(predictor)} == {"chosen", "picked"}
    assert b"a secret" not in saved_bytes(predictor)
    failing = TabularPredictor("kind", path=str(tmp_path), verbosity=0, feature_generator=outer())
    monkeypatch.setattr(SharedPrefixDecoder, "states", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        failing.fit(tiny.table(seed=9))
    assert b"a secret" not in saved_bytes(failing)
    monkeypatch.undo()
    assert "chosen" in prompt_text(failing.fit(tiny.table(), hyperparameters=QUICK_TREES))


def test_ignore_text_turns_off_autogluons_own_text_features(fit):
    predictor = fit(tiny.table(), presets="ignore_text")
    ours = (f"case_{i}" for i in range(8))
    assert set(predictor.features("transformed")) == {"name", "place", "size", "count", *ours}


def test_num_cpus_holds_at_fit_and_at_prediction(fit, monkeypatch, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    seen, states = set(), SharedPrefixDecoder.states

    def spy(*args):
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        threads = max(torch.get_num_threads(), *(pool["num_threads"] for pool in blas))
        seen.add((threads, os.environ["TOKENIZERS_PARALLELISM"]))
        return states(*args)

    monkeypatch.setattr(SharedPrefixDecoder, "states", spy)
    predictor = fit(tiny.table(), num_cpus=1)
    assert seen == {(1, "false")}
    seen.clear()
    torch.set_num_threads(2)
    predictor.predict(TEST)
    assert seen == {(1, "false")}


def test_no_gpu_is_touched_with_num_gpus_0(fit, llama, generator, monkeypatch):
    asked, choose = set(), hardware.choose_device
    monkeypatch.setattr(hardware, "choose_device", lambda name: asked.add(name) or choose(name))
    both = CellFeatureGenerator(llama, base=generator())
    fit(tiny.table(), feature_generator=both, num_gpus=0).predict(TEST)
    assert asked == {"cpu"}


@pytest.mark.parametrize(
    "procedure", [{}, *exhaustive({"validation_procedure": "cv", "n_folds": 2})]
)
def test_dynamic_stacking_embeds_nothing_more(fit, embedded, log, procedure):
    plain = fit(tiny.table(300))
    once = sorted(embedded)
    embedded.clear()
    memory.vectors.clear()
    with pytest.MonkeyPatch.context() as patch:  # As on a table too large for the memory cache.
        patch.setattr(type(memory.vectors), "update", lambda *_: None)
        options = {"hyperparameters": None, "included_model_types": ["CASE-PROBE"]}
        stacked = fit(tiny.table(300), ds_args=procedure, **STACKING, **options)
    assert sorted(embedded) == once
    assert prompt_text(stacked) == prompt_text(plain)
    assert TabularPredictor.load(stacked.path).evaluate(TEST)["accuracy"] > 0.9
    assert not (Path(stacked.path) / "ds_sub_fit").exists()


def test_the_trials_own_holdout_stays_out_of_the_context(fit):
    holdout = tiny.table(200, seed=4).assign(place="holdout")
    predictor = fit(tiny.table(), ds_args={"holdout_data": holdout}, **STACKING)
    assert context_rows(predictor)
    assert "holdout" not in prompt_text(predictor)
    assert len(predictor.load_data_internal()[0]) == 320


def test_a_trial_fit_that_fails_does_not_end_the_fit(fit, log):
    def needing(rows):  # The trial fit has 178 of the 200 rows.
        models = {"CASE-PROBE": {"ag_args_fit": {"min_rows": rows}}}
        return STACKING | {"hyperparameters": models, "init": {"verbosity": 1}}

    predictor = fit(tiny.table(200), **needing(190))
    assert any("Exception encountered during DyStack" in line for line in log)
    assert TabularPredictor.load(predictor.path).evaluate(TEST)["accuracy"] > 0.9
    with pytest.raises(RuntimeError, match="No models were trained"):
        fit(tiny.table(200), **needing(500))


def test_a_trial_fit_that_overruns_does_not_end_the_fit(fit, monkeypatch):
    real, late = time.time, [0]
    post_fit = TabularPredictor._post_fit

    def overrun(self, **kwargs):
        late[0] = 10_000
        return post_fit(self, **kwargs)

    monkeypatch.setattr(time, "time", lambda: real() + late[0])
    monkeypatch.setattr(TabularPredictor, "_post_fit", overrun)
    predictor = fit(tiny.table(), time_limit=3000, hyperparameters={"CASE-PROBE": {}}, **STACKING)
    assert predictor.evaluate(TEST)["accuracy"] > 0.9


def test_a_preset_that_runs_no_trial_saves_nothing_of_ours_in_the_predictor(fit):
    options = {"dynamic_stacking": "auto", "num_bag_folds": 2, "num_stack_levels": 0}
    predictor = fit(tiny.table(), ag_args_ensemble=dict(IN_PROCESS), **options)
    assert b"autogluon_case" not in (Path(predictor.path) / "predictor.pkl").read_bytes()


def summary(log):
    return next(line for line in log if line.startswith("CASE summary"))


def test_the_summary(fit, log, llama, clock):
    options = DEFAULTS | {"keep_only_best": True, "num_bag_folds": 0, "init": {"verbosity": 2}}
    predictor = fit(tiny.table(), refit_full=False, **options)
    assert f"by {llama} (depth 2): ['place', 'name']; n-grams: ['name']" in summary(log)
    start, new = clock.now, tiny.table(60, seed=7).assign(place="moon")
    predictor.predict(new)
    told = float(re.search(r"about (\S+) rows/s", summary(log))[1])
    assert 1 / 1.5 < told / (len(new) / (clock.now - start)) < 1.5
    score = predictor.leaderboard().set_index("model")["score_val"][predictor.model_best]
    assert f"Validation accuracy: {score:.4f} ({predictor.model_best})" in summary(log)
    assert re.search(r"The text helped: .* is (1.000|0.99\d) with it and 0.[3-6]", summary(log))
    assert len(summary(log).splitlines()) == 7


def test_the_summary_tells_of_all_that_was_cut(fit, log, generator):
    train = dated().assign(name=lambda rows: rows["name"] + " oak" * 30, half=[0, 1] * 100)
    options = {"init": {"verbosity": 2, "groups": "half"}}
    models = QUICK_TREES | {"CELL-FT": {}}
    fit(train, feature_generator=generator(cell_tokens=20), hyperparameters=models, **options)
    for words in ("only part of about 100%", "none is in the context", "above: CELL-FT"):
        assert words in summary(log)


def test_only_a_summary_has_rows_embedded_for_timing(fit, generator, embedded):
    generator().fit_transform(*tiny.features_and_labels())
    counts = [len(embedded)]
    for verbosity in (0, 2):
        memory.vectors.clear()
        embedded.clear()
        fit(tiny.table(), init={"verbosity": verbosity})
        counts.append(len(embedded))
    assert counts[0] == counts[1] < counts[2]


def test_the_summary_says_when_the_text_did_not_help(fit, log):
    train = tiny.table(300).assign(name=tiny.made_up(300, 3))
    train["size"] += 3 * (train["kind"] == "fish")
    fit(train, init={"verbosity": 2}, hyperparameters=QUICK_TREES | {"CASE-PROBE": {}})
    assert re.search(r"The text did not help.* 0\.7\d+ without", summary(log))
