"""The ladder of readers. A label is made from one tiny model's own states, so that it pays."""

import pickle
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator, CASEProbeRegressor, CASETransformer
from autogluon_case.encoders import run
from autogluon_case.encoders.recipes import RECIPES
from autogluon_case.engine.causal import CausalBackend
from autogluon_case.engine.running import memory
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.planning import catalogue, costs, evidence, sources
from autogluon_case.planning.catalogue import Entry
from autogluon_case.plugin.seam import generator_of
from tests import tiny

WORDS = np.array([*tiny.FISH, *tiny.TREES, *tiny.TRAITS])


def texts(n, words=5, seed=0):
    return [" ".join(row) for row in np.random.default_rng(seed).choice(WORDS, (n, words))]


def names(n):
    return pd.DataFrame({"name": texts(n)})


def known_to(model, X, **options):
    """Numbers that the model's states tell, and that its tokens alone do not."""
    vectors = CASETransformer(model, dtype="float32", **options).fit(X).embed(X)[:, :32]
    tokens = CASETransformer(model, depth=0).fit(X).embed(X)
    tokens = np.column_stack([tokens, np.ones(len(X))])
    rest = vectors - tokens @ np.linalg.lstsq(tokens, vectors, rcond=None)[0]
    memory.vectors.clear()
    return pd.Series(np.linalg.svd(rest, full_matrices=False)[0][:, 0], name="kind")


def noise(n):
    return pd.Series(np.random.default_rng(1).normal(size=n), name="kind")


@pytest.fixture
def models(monkeypatch, checkpoint, sentence_model):
    """The catalogue, of tiny models."""
    found = {"small": sentence_model, "usual": checkpoint("deep")}
    found |= {"large": checkpoint("qwen3"), "gpu": checkpoint("llama")}
    found = {role: str(folder) for role, folder in found.items()}
    entries = (
        Entry(found["small"]),
        Entry(found["usual"], layers=(25, 16, 9, 3), main=("English",)),
        Entry(found["large"], is_large=True),
        Entry(found["gpu"], megabytes=100, needs_gpu=True),
    )
    monkeypatch.setattr(catalogue, "CATALOGUE", entries)
    monkeypatch.setattr(sources, "DEFAULT_MODEL", found["usual"])
    monkeypatch.setattr(sources, "is_on_disk", lambda name: True)
    return found


def fitted(X, y, **options):
    case = CASETransformer(dtype="float32", **{"verbose": False} | options)
    case.fit_transform(X, y)
    return case


def tried(case):
    return set(case.readers_.dropna(subset="gain")["model"])


def layered(case):
    return {model for model, depth in case.depths_.items() if depth}


@pytest.mark.parametrize("role", ["small", "usual"])
def test_the_reader_that_knows_the_label_is_kept(models, role):
    X = names(400)
    case = fitted(X, known_to(models[role], X))
    kept = case.readers_.query("kept").set_index("model")
    assert kept["depth"].to_dict() == case.depths_
    assert kept["gain"].idxmax() == models[role]
    assert kept["gain"].max() > 3 * kept["error"].max()
    usual = case.readers_.set_index("model").loc[models["usual"]]
    assert (models["large"] in tried(case)) == (usual["gain"] > 2 * usual["error"])
    assert models["large"] in tried(case) or role == "small"
    assert models["gpu"] not in tried(case)


def test_readers_get_no_credit_for_what_the_table_tells(models):
    X = names(900)
    X["size"] = (y := known_to(models["usual"], X))
    case = fitted(X, y)
    assert (len(case.depths_), tried(case)) == (1, {models["small"], models["usual"]})


def test_n_grams_count_only_where_a_head_will_have_them(models):
    X = names(400)
    y = X["name"].str.count(tiny.FISH[0]) + X["name"].str.count(tiny.TREES[0]) + 0.1 * noise(400)
    alone, in_probe = fitted(X, y), CASEProbeRegressor(dtype="float32").fit(X, y)
    assert in_probe.readers_["gain"].max() < 0.1 < alone.readers_["gain"].max()


def test_with_too_few_labels_to_tell_every_small_model_stays(models):
    X = names(evidence.FEWEST_ROWS - 1)
    case = fitted(X, known_to(models["small"], X))
    assert (case.depths_, tried(case)) == ({models["usual"]: 25, models["small"]: 3}, set())
    assert case.readers_["kept"].tolist() == [True, True]


def test_no_row_is_read_twice(models, embedded, monkeypatch):
    X = names(700)
    y, seen, compute = known_to(models["usual"], X), [], SentenceBackend.compute
    embedded.clear()
    monkeypatch.setattr(catalogue, "CATALOGUE", catalogue.CATALOGUE[:2])
    monkeypatch.setattr(SentenceBackend, "compute", lambda *a: seen.extend(a[2]) or compute(*a))
    case = fitted(X, y)
    assert len(set(embedded)) == len(embedded) >= X["name"].nunique()
    assert len(set(seen)) == len(seen) > 500
    found = case.embed(X)
    memory.vectors.clear()
    assert tiny.relative_error(found, case.embed(X)) < 1e-3


def test_a_fit_repeats_in_any_order_of_rows_and_is_saved_with_its_evidence(models):
    X = names(300)
    y = known_to(models["small"], X)
    one, other = fitted(X, y), fitted(X[::-1], y[::-1])
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(one)).readers_, other.readers_)


def test_each_reader_has_the_layers_that_those_before_it_leave(models, monkeypatch):
    X, y = names(150), noise(150)
    whole = fitted(X, y).readers_["cost"] * 1e12
    for most, depths in [(whole.sum(), [3, 25]), (whole.sum() / 2, [3, 9]), (whole[0], [3])]:
        monkeypatch.setattr(costs, "MOST_WORK", 1.001 * most)
        assert fitted(X, y).readers_["depth"].tolist() == depths


def test_only_the_readers_that_stay_read_all_of_a_large_table(models, embedded, monkeypatch):
    monkeypatch.setattr("autogluon_case.planning.plan.SAMPLE_ROWS", 400)
    X = names(1200)
    X["size"], seen, compute = (y := noise(1200)), [], SentenceBackend.compute
    monkeypatch.setattr(SentenceBackend, "compute", lambda *a: seen.extend(a[2]) or compute(*a))
    assert list(fitted(X, y).depths_) == [models["usual"]]
    assert len(seen) <= 400 < X["name"].nunique() <= len(embedded)


def test_columns_of_few_values_cost_by_their_distinct_cells(models, embedded, monkeypatch):
    rng, seen, compute = np.random.default_rng(0), [], SentenceBackend.compute
    monkeypatch.setattr(SentenceBackend, "compute", lambda *a: seen.extend(a[2]) or compute(*a))
    X = pd.DataFrame(rng.choice(WORDS[:8], (600, 20))).add_prefix("answer ")
    fitted(X, noise(600))
    assert (len(seen), embedded) == (8, [])


def test_many_small_classes_are_not_primed_for_nothing(models, embedded):
    X = names(500)
    ranks = known_to(models["small"], X).rank(method="first").astype(int) - 1
    fitted(X, "class " + (ranks // 5).astype(str))
    prefixes = {prefix for prefix, _ in embedded}
    assert sum(map(len, prefixes)) < sum(len(row) for _, row in set(embedded))


def test_the_evidence_has_no_held_out_label(models, fit):
    X = names(600)
    rows = X.assign(kind=known_to(models["small"], X))
    found = []
    for labels in (rows["kind"], noise(600)):
        predictor = fit(
            rows[:300],
            tuning_data=rows.assign(kind=labels)[300:],
            feature_generator=CASEFeatureGenerator(dtype="float32"),
        )
        found.append(generator_of(TabularPredictor.load(predictor.path)).readers_)
    pd.testing.assert_frame_equal(*found)


def test_random_labels_validate_at_chance(models, fit):
    scores = []
    for seed in range(3):
        rows = names(300).assign(kind=np.random.default_rng(seed).integers(2, size=300))
        options = {"hyperparameters": {"CASE-PROBE": {}}, "num_bag_folds": 5}
        ours = CASEFeatureGenerator(dtype="float32")
        predictor = fit(rows, init={"eval_metric": "roc_auc"}, feature_generator=ours, **options)
        assert tried(generator_of(predictor))
        scores.append(predictor.leaderboard()["score_val"].max())
    assert np.mean(scores) < 0.55


@pytest.mark.parametrize("tells", [True, False])
def test_the_readers_take_less_where_the_text_tells_nothing(models, clock, log, tells):
    X = names(900)
    y, start = known_to(models["small"], X) if tells else noise(900), clock.now
    case = fitted(X, y, time_limit=3000, verbose=True)
    assert (clock.now - start < 3000 / 4) != tells
    assert (case.readers_["depth"].max() == 25) == tells
    assert any("seems to add little" in line for line in log) != tells


def test_more_time_buys_more_and_each_limit_is_kept(models, clock):
    X = names(1500)
    y, found = known_to(models["usual"], X), []
    for limit in (100, 700, 8000):
        memory.release()
        start = clock.now
        found.append(fitted(X, y, time_limit=limit).depths_.get(models["usual"], 0))
        assert clock.now - start <= limit
    assert 0 == found[0] < found[1] < found[2]


@pytest.mark.parametrize("sample", [300, 900])
def test_a_reader_that_falls_behind_loses_none_of_the_others(models, clock, monkeypatch, sample):
    """It falls behind on the rows that the fit is on, or on the rest."""
    monkeypatch.setattr("autogluon_case.planning.plan.SAMPLE_ROWS", sample)
    monkeypatch.setattr("autogluon_case.engine.running.embedder._TOKENS_PER_THREAD", 100)
    for kind in (SentenceBackend, CausalBackend):  # On this clock, a usual timing takes minutes.
        monkeypatch.setattr(kind, "trial_tokens", 100)
    fitted(X := names(900), None, time_limit=1e6)
    needed, clock.now = clock.now, 0.0
    memory.release()
    clock.slows = lambda: 4 if 0.6 * needed < clock.now else 1
    case = fitted(X, None, time_limit=1.6 * needed)
    assert case.depths_[models["small"]] == 3
    assert case.depths_.get(models["usual"], 0) < 25
    assert clock.now <= 1.6 * needed


def test_infer_limit_bounds_what_is_kept(models, clock, fit):
    X = names(400)
    rows = X.assign(kind=known_to(models["usual"], X))
    predictor = fit(rows, feature_generator=CASEFeatureGenerator(dtype="float32"), infer_limit=1.5)
    start = clock.now
    predictor.predict(pd.DataFrame({"name": texts(50, seed=2)}))
    assert 0.15 < (clock.now - start) / 50 < 1.5


def test_the_users_model_and_depth_are_obeyed(models, monkeypatch):
    monkeypatch.setattr(costs, "MOST_WORK", 3e9)
    X = names(400)
    y = known_to(models["small"], X)
    assert fitted(X, y, model=models["usual"]).readers_["model"].tolist() == [models["usual"]]
    assert fitted(X, y, depth=4).depths_ == {models["usual"]: 4}


@pytest.mark.parametrize("pays", [True, False])
def test_a_larger_model_of_the_users_own_is_kept_if_it_pays(models, pays):
    X = names(400)
    ours = CASEFeatureGenerator(models["gpu"], larger_model=models["small"], dtype="float32")
    y = known_to(models["small"], X)
    ours.fit_transform(X if pays else X.assign(size=y), y)
    assert models["small"] in tried(ours)
    assert {*ours.transformer_.depths_} == {models["gpu"], *[models["small"]] * pays}


@pytest.mark.parametrize(("free", "is_tried"), [(1e8, False), (1e9, True)])
def test_a_gpu_adds_the_models_that_it_has_room_for(models, monkeypatch, free, is_tried):
    monkeypatch.setattr(run.Runtime, "gpu_bytes", lambda self: free)
    X = names(300)
    assert (models["gpu"] in tried(fitted(X, known_to(models["small"], X)))) == is_tried


def test_a_model_that_cannot_be_fetched_is_passed_over_in_one_line(models, monkeypatch, log):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(catalogue, "CATALOGUE", [Entry("no/such"), *catalogue.CATALOGUE])
    X = names(300)
    assert models["small"] in layered(fitted(X, known_to(models["small"], X)))
    assert len([line for line in log if "no/such" in line]) == 1


def test_a_limit_that_allows_no_layer_is_named(models, clock, log):
    assert not layered(fitted(names(1500), noise(1500), time_limit=60, verbose=True))
    assert any(re.search("To keep the time limit, .* does not run", line) for line in log)


def test_the_progress_bar_counts_the_priming_of_many_classes(checkpoint, clock, monkeypatch):
    seen, advance = [], run._Progress.advance

    def note(progress, rows):
        advance(progress, rows)
        seen.append((progress.done / progress.total, clock.now - start))

    X, y = names(300), "class " + pd.Series(np.arange(300) % 60).astype(str)
    case = CASETransformer(checkpoint("llama"), dtype="float32")
    monkeypatch.setattr(run._Progress, "advance", note)
    start = clock.now
    case.fit_transform(X, y)
    assert len(seen) > 40
    assert max(abs(done - spent / (clock.now - start)) for done, spent in seen) < 0.1


def test_the_summary_shows_the_evidence(models, fit, log):
    X = names(300)
    rows = X.assign(kind=known_to(models["small"], X))
    fit(rows, init={"verbosity": 2}, feature_generator=CASEFeatureGenerator(dtype="float32"))
    (summary,) = (line for line in log if line.startswith("CASE summary"))
    assert re.search(r"The readers' gains .*at depth 3 \+[\d.]+ ± [\d.]+, kept", summary)


def test_a_reader_that_knows_is_not_drowned_by_one_that_does_not(models):
    X = names(500)
    y, both = known_to(models["small"], X), [models["small"], models["gpu"]]
    probe = CASEProbeRegressor(both, dtype="float32").fit(X[:300], y[:300])
    assert pickle.loads(pickle.dumps(probe)).score(X[300:], y[300:]) > 0.8


@pytest.mark.parametrize("role", ["small", "usual"])
def test_a_long_cells_start_and_its_end_are_read(models, monkeypatch, role):
    monkeypatch.setattr(catalogue, "CATALOGUE", [Entry(models[role], main=("English",))])
    start, middle, end = (texts(20, count, seed) for seed, count in enumerate((6, 2000, 6)))
    X = pd.DataFrame({"mail": map(" ".join, zip(start, middle, end, strict=True))})
    case = pickle.loads(pickle.dumps(fitted(X, None)))
    for first, last, prompt in zip(start, end, case.prompts(X), strict=True):
        row = prompt.rpartition("\n")[2]
        assert first in row and last in row
    assert max(map(len, case.tokenize(X))) <= 160
    assert case.encoder_.cut_share(case._fitted_table(X)) == 1


def test_a_larger_model_may_have_the_papers_recipe(models, tmp_path):
    RECIPES["paper"].save(folder := shutil.copytree(models["gpu"], tmp_path / "tuned"))
    X = names(250).assign(note=texts(250, 3, seed=1))
    ours = CASEFeatureGenerator(larger_model=folder, dtype="float32")
    ours.fit_transform(X, known_to(models["small"], X))
    assert str(folder) in tried(ours)
