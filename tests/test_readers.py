"""Any number of models on one table: in a list, or in several generators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from autogluon.features.generators import AutoMLPipelineFeatureGenerator, BulkFeatureGenerator
from autogluon.tabular import TabularPredictor
from sklearn.base import clone

from autogluon_case import (
    CASEClassifier,
    CASEFeatureGenerator,
    CASEProbeClassifier,
    CASETransformer,
    grouped_importance,
)
from autogluon_case.engine.causal import CausalBackend
from autogluon_case.engine.running import memory
from autogluon_case.planning import catalogue
from tests import tiny

X, Y = tiny.features_and_labels(60)
ONLY_EMBEDDING = {"CASE-PROBE": {"ngrams": False, "table": False}}


@pytest.fixture(scope="module")
def models(checkpoint, sentence_model):
    return [checkpoint("llama"), sentence_model, checkpoint("qwen3"), checkpoint("gpt2")]


def test_a_list_gives_each_models_own_vectors_and_loads_each_once(models, monkeypatch):
    apart = [CASETransformer(model, dtype="float32").fit(X, Y).embed(X) for model in models]
    memory.release()
    loaded, load = [], CausalBackend.load
    monkeypatch.setattr(CausalBackend, "load", lambda self: loaded.append(self) or load(self))
    fitted = clone(CASETransformer(models, dtype="float32")).fit(X, Y)
    fitted = pickle.loads(pickle.dumps(fitted))
    assert tiny.relative_error(fitted.embed(X), np.hstack(apart)) < 1e-4
    fitted.transform(tiny.table(5, seed=1))
    assert list(fitted.depths_) == [str(model) for model in models]
    assert len(loaded) == 3


def test_a_list_of_one_is_that_model(llama):
    one, listed = (CASETransformer(model).fit_transform(X, Y) for model in (llama, [llama]))
    pd.testing.assert_frame_equal(one, listed)


def test_no_model_of_a_list_reads_a_rows_own_label(models):
    fitted = CASETransformer(models, dtype="float32").fit(X, Y)
    for row in {part.context.rows[0] for part in fitted.encoder_.parts if part.prefix_ids}:
        other = Y.where(Y.index != row, "tree" if Y[row] == "fish" else "fish")
        changed = CASETransformer(models, dtype="float32").fit(X, other)
        np.testing.assert_allclose(*(t.embed(X.iloc[[row]]) for t in (fitted, changed)), atol=1e-4)


def test_the_probe_and_a_clone_take_a_list(models, fit, tmp_path):
    assert CASEProbeClassifier(models).fit(X, Y).score(*tiny.features_and_labels(40, 1)) > 0.9
    generator = CASEFeatureGenerator(models, dtype="float32")
    predictor = fit(tiny.table(), feature_generator=generator, hyperparameters=ONLY_EMBEDDING)
    folder = predictor.clone_for_deployment(str(tmp_path / "clone"))
    assert len(list((tmp_path / "clone/case_models").iterdir())) == len(models)
    assert TabularPredictor.load(folder).evaluate(tiny.table(40, 1))["accuracy"] > 0.8


def test_under_a_limit_the_dearest_model_gives_way_first(checkpoint, llama, clock):
    deep, found = checkpoint("deep"), []
    for limit in (1e6, 450, 100):
        memory.release()
        fitted = CASETransformer([llama, deep], time_limit=limit, dtype="float32").fit(X, Y)
        found.append(fitted.depths_)
    assert {depths[str(llama)] for depths in found} == {2}
    assert found[0][str(deep)] > found[1][str(deep)] > 0 == found[2].get(str(deep), 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda m: {"model": []}, "a list of those"),
        (lambda m: {"model": None}, "a list of those"),
        (lambda m: {"model": ["auto", m[0]]}, "a list of those"),
        (lambda m: {"model": [m[0], m[0]]}, "same model twice"),
        (lambda m: {"model": m, "revision": "main"}, "revision belongs to one"),
        (lambda m: {"model": m, "depth": 4}, "from 0 to 3, which .*llama"),
    ],
)
def test_a_bad_list_is_refused_by_its_cause(models, options, message):
    with pytest.raises(ValueError, match=message):
        CASETransformer(**options(models)).fit(X, Y)


def test_the_few_shot_classifier_takes_one_model(models):
    with pytest.raises(ValueError, match="one model"):
        CASEClassifier(models).fit(X, Y)


def test_a_reader_is_one_catalogue_entry(llama, sentence_model, monkeypatch):
    entries = [catalogue.Entry(str(m), main=("English",)) for m in (sentence_model, llama)]
    monkeypatch.setattr(catalogue, "CATALOGUE", entries)
    assert list(CASETransformer().fit(X, Y).depths_) == [str(llama), str(sentence_model)]


@pytest.mark.parametrize("layout", ["nested", "side by side"])
def test_the_probe_reads_the_vectors_of_two_generators(fit, checkpoint, layout):
    def rows(n, seed):
        one, other = tiny.table(n, seed), tiny.table(n, seed + 10)
        target = 1.0 * (one["kind"] == "fish") + (other["kind"] == "fish")
        species = (frame["name"].str.split().str[-1] for frame in (one, other))
        return pd.DataFrame(dict(zip(("a", "b", "kind"), (*species, target), strict=True)))

    def ours(model, column, base):
        return CASEFeatureGenerator(checkpoint(model), columns=[column], base=base)

    generator = ours("llama", "a", ours("qwen3", "b", None))
    if layout == "side by side":
        both = [ours("llama", "a", False), ours("qwen3", "b", False)]
        generator = BulkFeatureGenerator([[AutoMLPipelineFeatureGenerator(), *both]])
    options = {"init": {"problem_type": "regression"}, "hyperparameters": ONLY_EMBEDDING}
    predictor = fit(rows(300, 0), feature_generator=generator, **options)
    assert {"case_0", "case__0"} <= set(predictor.features("transformed"))
    assert TabularPredictor.load(predictor.path).evaluate(rows(100, 1))["r2"] > 0.95
    assert grouped_importance(predictor, rows(100, 1))["importance"].idxmax() == "CASE"
