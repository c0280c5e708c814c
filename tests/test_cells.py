import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor
from sentence_transformers import SentenceTransformer
from sklearn.utils.estimator_checks import check_estimator

from autogluon_case import CellFeatureGenerator, CellTransformer, TimeBudgetError
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.engine.running import memory
from autogluon_case.heads.base import Examples
from autogluon_case.heads.cell_inputs import HASHES, NUMBERS, LearnedInputs
from autogluon_case.heads.cell_learner import CellLearner
from autogluon_case.planning.budget import Budget
from tests import tiny
from tests.conftest import exhaustive

KEYS = ["CELL-MLP", "CELL-RESNET", "CELL-FT"]


@pytest.fixture
def encoded(monkeypatch):
    seen, encode = [], SentenceTransformer.encode
    monkeypatch.setattr(
        SentenceTransformer, "encode", lambda m, s, **k: seen.extend(s) or encode(m, s, **k)
    )
    memory.vectors.clear()
    return seen


def by_species(problem, n=200, seed=0):
    frame = tiny.with_target(problem, n, seed).drop(columns="count")
    return frame.assign(name=frame["name"].str.split().str[-1], size=frame["size"].round())


@pytest.mark.parametrize(
    ("name", "prompt"),
    [("intfloat/e5-small-v2", "query: "), ("sentence-transformers/all-MiniLM-L6-v2", "")],
)
def test_real_models_get_their_prompt(name, prompt):
    X = pd.DataFrame({"job": ["nurse", "pilot"], "age": [31.0, 58.0]})
    fitted = CellTransformer(name, dtype="float32").fit(X)
    found = np.asarray(fitted.embed(pd.DataFrame({"age": [44], "job": ["sailor"]})))[0]
    reference = SentenceTransformer(str(fitted.encoder_.source.folder()))
    expected = reference.encode([f"{prompt}The job is sailor.", f"{prompt}The age is 44."])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_decoder_is_read_at_its_last_token_and_cells_stay_text(llama):
    import torch

    X = pd.DataFrame({"a": ["<eos> {column}", "a much longer cell than the other one"]})
    ids = tiny.tokenizer()("The a is <eos> {column}.", split_special_tokens=True)["input_ids"]
    expected = tiny.model("llama").model(torch.tensor([ids])).last_hidden_state[0, -1].detach()
    np.testing.assert_allclose(
        np.asarray(CellTransformer(llama).fit(X).embed(X))[0, 0], expected, atol=1e-4
    )


def test_each_distinct_sentence_is_embedded_and_stored_once(llama, encoded):
    X = by_species("binary", 3000)
    cells = CellTransformer(llama).fit(X).embed(X)
    assert cells.shape == (3000, 4, 32)
    assert len(cells.table) == len(encoded) == X.nunique().sum()


def test_estimator_checks(llama):
    check_estimator(
        CellTransformer(llama, n_components=2),
        expected_failed_checks={"check_complex_data": "read as text"},
    )


def test_awkward_frames(llama):
    X = by_species("binary", 12).assign(odd=["x" * 10_000_000, 4, None, pd.NA, ["a"], b"b"] * 2)
    fitted = pickle.loads(pickle.dumps(CellTransformer(llama).fit(X)))
    other = X.iloc[:, ::-1].astype({"name": "category", "size": "Int64"})
    pd.testing.assert_frame_equal(fitted.transform(other), fitted.transform(X))
    assert fitted.transform(X[:0]).shape == (0, len(fitted.get_feature_names_out()))
    assert fitted.embed(X[:0]).shape == (0, 5, 32)
    with pytest.raises(ValueError, match="'odd'"):
        fitted.transform(X.drop(columns="odd"))
    with pytest.raises(ValueError, match="at most 500"):
        CellTransformer(llama).fit(np.zeros((3, 2000)))
    with pytest.raises(ValueError, match="template"):
        CellTransformer(llama, template="{value.__class__}").fit(X)


def test_trees_use_cells_alone_or_beside_case(fit, llama, generator):
    alone = fit(by_species("binary"), feature_generator=CellFeatureGenerator(llama, base=False))
    assert alone.evaluate(by_species("binary", seed=1))["accuracy"] > 0.9
    both = fit(
        by_species("binary"),
        feature_generator=CellFeatureGenerator(llama, base=generator()),
        hyperparameters={"CASE-PROBE": {}},
    )
    assert {"case_0", "cell_0", "size"} <= set(both.features("transformed"))
    assert not any(name.startswith("__") for name in both.features("transformed"))


@pytest.mark.parametrize(
    ("problem", "folds", "frozen"),
    [
        *[("binary", 0, True), ("multiclass", 2, False), ("regression", 0, True)],
        *exhaustive(("binary", 0, False), ("multiclass", 2, True), ("regression", 0, False)),
    ],
)
def test_networks_learn_and_reload(fit, llama, encoded, problem, folds, frozen):
    params = {
        "encoder": str(llama) if frozen else None,
        "width": 16,
        "epochs": 20,
        "batch_size": 32,
        "learning_rate": 3e-3,
    }
    predictor = fit(
        by_species(problem, 300 * max(1, folds)),
        init={"eval_metric": "r2" if problem == "regression" else "accuracy"},
        feature_generator=CellFeatureGenerator(n_components=0),
        hyperparameters=dict.fromkeys(KEYS, params),
        num_bag_folds=folds,
        refit_full=problem == "binary",
    )
    test = by_species(problem, 100, seed=1)
    test.loc[0, "name"] = "baobab"
    scores = TabularPredictor.load(predictor.path).leaderboard(test)["score_test"]
    assert len(scores) >= 4
    assert scores.min() > 0.8
    assert len(encoded) == len(set(encoded))
    assert ("The name is baobab." in encoded) == frozen


def test_the_preset_trains_them_beside_the_probe(fit, tiny_presets):
    options = {"feature_generator": None, "hyperparameters": None, "num_bag_folds": 0}
    wanted = [*KEYS, "CASE-PROBE"]
    predictor = fit(
        by_species("binary"), presets="case_cells", included_model_types=wanted, **options
    )
    scores = predictor.leaderboard(by_species("binary", 100, seed=1)).set_index("model")
    assert {"CellMLP", "CellResNet", "CellFT", "CASEProbe"} < set(scores.index)
    assert scores["score_test"].min() > 0.8


CELLS = Blocks({HASHES: np.ones((64, 1), np.uint64), NUMBERS: np.full((64, 1), np.nan)})
Y, EVEN = np.arange(64) % 2, np.ones(64)


def learnt(weight, budget, valid=None, **settings):
    learner = CellLearner(LearnedInputs.fit(CELLS), "mlp", 2, width=8, **settings)
    learner.fit(CELLS, Y, weight, budget, valid)
    return learner


def test_sample_weights_count():
    assert learnt(1 + 8.0 * Y, Budget()).predict(CELLS, 64)[0, 1] == pytest.approx(0.9, abs=0.05)


def test_early_stopping_keeps_the_best_epoch():
    valid = Examples(CELLS, 0 * Y, EVEN)
    assert learnt(1 + 8.0 * Y, Budget(), valid, epochs=10**9, patience=3).best_epoch == 1


def test_training_stops_at_the_deadline():
    ticking = Budget(itertools.count().__next__)
    assert 0 < learnt(EVEN, ticking.within(20)).best_epoch <= 21
    with pytest.raises(TimeBudgetError):
        learnt(EVEN, ticking.within(0))


def test_a_later_model_needs_its_cells_embedded(fit, llama, log):
    predictor = fit(by_species("binary"), feature_generator=CellFeatureGenerator(llama))
    quick = {"encoder": str(llama), "epochs": 1, "width": 8}
    predictor.set_model_best("LightGBM")
    predictor.verbosity = 2
    predictor.fit_extra({"CELL-MLP": quick, "CELL-FT": quick | {"template": "{value}"}})
    assert {"CellMLP", "CellFT"} & set(predictor.model_names()) == {"CellMLP"}
    assert any("not embedded with its encoder" in line for line in log)
