"""Depth, time limits and estimates, on a clock that only the model moves."""

import numpy as np
import pandas as pd
import pytest
from autogluon.features.generators import AutoMLPipelineFeatureGenerator
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator, CASETransformer, TimeBudgetError
from autogluon_case.engine.running import embedder, memory
from autogluon_case.planning.budget import Budget
from autogluon_case.plugin.seam import generator_of
from tests import tiny

ONLY_PROBE = {"hyperparameters": {"CASE-PROBE": {}}}


@pytest.fixture(scope="module")
def deep(checkpoint):
    return lambda **options: CASETransformer(checkpoint("deep"), dtype="float32", **options)


def distinct(n, seed=0):
    X, y = tiny.features_and_labels(n, seed)
    more = tiny.table(n, seed + 100)["name"]
    return X.assign(name=more + " " + X["name"]), y


def long_text(n):
    X, y = tiny.features_and_labels(n)
    return X.assign(name=(X["name"] + " ") * 40), y


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("autogluon_case.planning.plan.SAMPLE_ROWS", 20)


@pytest.mark.usefixtures("small_sample")
def test_without_labels_the_bound_on_work_sets_the_depth(deep, monkeypatch):
    monkeypatch.setattr("autogluon_case.planning.costs.MOST_WORK", 3e9)
    depths = []
    for rows, words in [(100, 1), (900, 1), (3000, 1), (3000, 21)]:
        X, _ = distinct(rows)
        X["name"] = (X["name"] + " ") * words
        depths.append(deep(verbose=False).fit(X).depth_)
    assert depths == sorted(set(depths), reverse=True)
    assert depths[0] > 20 and depths[-1] == 0


@pytest.mark.parametrize(("options", "is_terse"), [({}, False), ({"recipe": "terse"}, True)])
def test_the_terse_recipe_has_fewer_tokens(transformer, options, is_terse):
    X, y = distinct(100)
    fitted = transformer(verbose=False, **options).fit(X, y)
    header, *context, query = fitted.prompts(X.head(1))[0].split("\n")
    assert header.endswith("| kind")
    assert {row.split("|")[-1] for row in context} == {
        f" {name}" if is_terse else f" kind: {name}" for name in ("fish", "tree")
    }
    assert query.endswith(" |" if is_terse else "| kind:")
    assert (len(fitted.prefix_ids_) <= 128) == is_terse


def test_only_distinct_rows_count(deep, clock):
    X, y = distinct(100)
    X, y = pd.concat([X] * 200), pd.concat([y] * 200)
    fitted = deep(time_limit=1500)
    assert fitted.fit_transform(X, y).shape == (20_000, 32)
    assert fitted.depth_ == 25


@pytest.mark.parametrize(
    "options", [{"recipe": "paper"}, {"readout": [(1, "last")]}, {"depth": 30}]
)
def test_an_explicit_depth_is_kept(deep, monkeypatch, options):
    monkeypatch.setattr("autogluon_case.planning.plan.SAMPLE_ROWS", 20)
    assert deep(context_rows=0, verbose=False, **options).fit(*distinct(5000)).depth_ == 30


@pytest.mark.parametrize("depth", [0, 9])
def test_only_the_layers_in_use_are_loaded(deep, monkeypatch, depth):
    from transformers.models.llama.modeling_llama import LlamaDecoderLayer

    built, init = [], LlamaDecoderLayer.__init__
    monkeypatch.setattr(
        LlamaDecoderLayer, "__init__", lambda *a, **k: built.append(None) or init(*a, **k)
    )
    memory.models.clear()
    deep(depth=depth).fit(*distinct(20))
    assert len(built) == depth


def test_depth_0_is_the_mean_of_the_token_embeddings(transformer, embedded):
    X, y = tiny.features_and_labels(60)
    X.loc[0, "name"] = None
    fitted = transformer(depth=0).fit(X, y)
    table = tiny.model("llama").model.embed_tokens.weight.detach().numpy()
    ids = tiny.tokenizer()(f" {X['name'][1]}", add_special_tokens=False)["input_ids"]
    np.testing.assert_allclose(fitted.embed(X)[1, :32], table[ids].mean(axis=0), atol=1e-6)
    assert not fitted.embed(X)[0, :32].any()
    assert (fitted.depth_, fitted.prefix_ids_, embedded) == (0, [], [])


def test_a_lesser_depth_reads_the_same_layers_as_the_whole_model(deep):
    X, y = distinct(20)
    taps = [(7 / 30, "mean"), (9 / 30, "last"), (7 / 30, "cells")]
    found = deep(depth=9).fit(X, y).embed(X)
    memory.vectors.clear()
    np.testing.assert_array_equal(found, deep(readout=taps).fit(X, y).embed(X))


def test_depth_is_given_up_before_text(deep, clock, log):
    depths, full = [], deep().fit(*distinct(500)).depth_
    for limit in (3000, 1200, 800, 350, 100):
        memory.release()
        log.clear()
        fitted, start = deep(time_limit=limit), clock.now
        fitted.fit_transform(*distinct(500))
        depths.append(fitted.depth_)
        assert clock.now - start <= limit
        assert not fitted.depth_ or not fitted.encoder_.cut_share(
            fitted._fitted_table(distinct(9)[0])
        )
        assert any("To keep the time limit, " in line for line in log) == (fitted.depth_ < full)
    assert depths == sorted(set(depths), reverse=True)
    assert (depths[0], depths[-1]) == (full, 0)


def test_at_a_fixed_depth_text_is_cut(transformer, clock):
    fitted = transformer(time_limit=400, depth=2).fit(*long_text(300))
    assert 8 <= fitted.encoder_.parts[0].prompt.recipe.cell_tokens < 128
    assert (fitted.depth_, clock.now <= 400) == (2, True)


@pytest.mark.parametrize("factor", [3, 10])
def test_a_machine_that_slows_down_still_ends_on_time(deep, clock, log, monkeypatch, factor):
    monkeypatch.setattr(embedder, "_TOKENS_PER_THREAD", 100)
    clock.slows = lambda: factor if clock.now > 400 else 1
    fitted = deep(time_limit=2400)
    assert len(fitted.fit_transform(*distinct(500))) == 500
    assert (fitted.depth_ < 25, clock.now <= 2400) == (True, True)
    assert any("took longer than its timing" in line for line in log)


def test_the_estimate_is_near_and_a_warm_cache_costs_nothing(deep, clock, tmp_path):
    X, y = distinct(1500)
    estimator = deep(depth=3, cache_dir=tmp_path, verbose=False, context_tokens=64)
    estimate, start = estimator.estimate_seconds(X, y), clock.now
    estimator.fit_transform(X, y)
    assert 0.7 < (clock.now - start) / estimate < 1.3
    assert estimator.set_params(time_limit=estimate / 4).fit(X, y).depth_ == 3


@pytest.mark.parametrize(("seconds", "rate"), [([0.2, 0.05, 0.07, 0.01], 0.07), ([3, 1], 3)])
def test_only_a_short_trial_is_repeated(clock, seconds, rate):
    turns = iter(seconds)

    def work():
        clock.now += next(turns)
        return 1

    assert Budget().stopwatch()("trial", work, lambda: None) == pytest.approx(rate)


@pytest.mark.parametrize("verbose", [True, False])
def test_long_jobs_tell_their_eta(transformer, clock, log, verbose):
    transformer(verbose=verbose).fit(*distinct(1200))
    assert any("will take about" in line for line in log) == verbose


@pytest.mark.parametrize(
    ("options", "most"),
    [({"time_limit": 1500}, 900), ({"time_limit": 3000, "time_limit_preprocessing": 0.2}, 600)],
)
def test_a_predictor_gives_the_readers_their_share(fit, checkpoint, clock, options, most):
    X, y = distinct(500)
    generator = CASEFeatureGenerator(checkpoint("deep"))
    predictor = fit(X.assign(kind=y), feature_generator=generator, **options)
    assert most / 3 < clock.now <= most
    assert 0 < generator_of(TabularPredictor.load(predictor.path)).depth_ < 25


@pytest.mark.parametrize("batch", [1, 10_000])
@pytest.mark.parametrize("limit", [5.0, 0.8])
def test_infer_limit_is_kept_at_the_cost_of_new_rows(
    fit, checkpoint, clock, tmp_path, limit, batch
):
    X, y = distinct(150)
    generator = CASEFeatureGenerator(checkpoint("deep"), cache_dir=tmp_path)
    options = {"feature_generator": generator, "infer_limit_batch_size": batch}
    fit(X.assign(kind=y), infer_limit=limit, **options)
    predictor = fit(X.assign(kind=y), infer_limit=limit, **options)
    start = clock.now
    predictor.predict(distinct(100, seed=1)[0])
    real = (clock.now - start) / 100
    assert 1 / 1.5 < predictor._learner.preprocess_1_time / real < 1.5
    assert limit / 10 < real < limit


def test_without_time_to_load_the_model_the_transformer_says_so(transformer):
    with pytest.raises(TimeBudgetError, match="no time is left"):
        transformer(time_limit=1e-9).fit(*distinct(20))


def test_the_probe_keeps_its_n_grams_when_the_stock_features_overrun(fit, clock, monkeypatch):
    def slow(*args, stock=AutoMLPipelineFeatureGenerator.fit_transform, **options):
        clock.now += 90
        return stock(*args, **options)

    monkeypatch.setattr(AutoMLPipelineFeatureGenerator, "fit_transform", slow)
    X, y = tiny.features_and_labels(600)
    X["name"] = [
        f"{text} {name}" for text, name in zip(tiny.made_up(600, 30), X["name"], strict=True)
    ]
    predictor = fit(X.assign(kind=y)[:500], time_limit=100, **ONLY_PROBE)
    assert generator_of(predictor).depth_ is None
    assert predictor.evaluate(X.assign(kind=y)[500:])["accuracy"] > 0.8
