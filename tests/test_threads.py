import threading

import joblib
import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.backbone import Backbone
from autogluon_case.engine.passes.decoder import Layer, SharedPrefixDecoder
from autogluon_case.engine.passes.readout import Query
from autogluon_case.engine.running import memory, threads, workers
from autogluon_case.engine.sentence import SentenceBackend
from tests import tiny
from tests.test_engine import CPU, READOUT, full_pass, random_job


@pytest.fixture
def four_cores(monkeypatch):
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("architecture", ["llama", "gemma3"])
def test_batches_and_tiles_run_side_by_side_on_one_thread_each(
    four_cores, monkeypatch, architecture
):
    seen, finish = set(), Layer.finish

    def spy(*args):
        seen.add((threading.get_ident(), torch.get_num_threads()))
        return finish(*args)

    monkeypatch.setattr(Layer, "finish", spy)
    job = random_job(1700)
    found = Backbone(tiny.model(architecture).model, 3, CPU).embed(*job, READOUT)
    assert tiny.relative_error(found, full_pass(tiny.model(architecture), *job)) < 1e-4
    assert len(seen) > 2
    assert ({count for _, count in seen}, torch.get_num_threads()) == ({1}, 4)


@pytest.mark.parametrize("n_rows", [8, 48, 230, 700])
def test_workers_get_equal_work(four_cores, monkeypatch, n_rows):
    sizes, states = [], SharedPrefixDecoder.states
    engine = Backbone(tiny.model("llama").model, 3, CPU)
    monkeypatch.setattr(
        SharedPrefixDecoder, "states", lambda *a: sizes.append(len(a[2].ids)) or states(*a)
    )
    rows = np.random.default_rng(0).integers(3, 300, (n_rows, 30))
    rows[:, :8] = 5
    engine.embed([3, 4], [Query(row.tolist(), [(0, 1), (1, 2)]) for row in rows], READOUT)
    assert -(-len(sizes) // 4) * max(sizes) <= 1.1 * sum(sizes) / 4 + 30


def test_a_fit_is_the_same_on_any_number_of_cores(four_cores, transformer):
    X, y = tiny.features_and_labels(200)
    vectors = []
    for cores in (1, 4):
        memory.models.clear()
        memory.vectors.clear()
        vectors.append(transformer(num_cpus=cores).fit(X, y).embed(X))
    assert tiny.relative_error(*vectors) < 1e-4


def test_sentences_keep_their_order_across_threads(four_cores):
    model = SentenceBackend.at(ModelSource.pin("sentence-transformers/all-MiniLM-L6-v2"))
    texts = [text[: 5 + 7 * number % 40] for number, text in enumerate(tiny.made_up(40, 8))]
    model.token_ids(texts)  # Leaves the tokenizer in other settings.
    together = model.embed((), texts)
    apart = np.vstack([model.embed((), [text]) for text in texts])
    assert tiny.relative_error(together, apart) < 1e-4


def test_a_failure_stops_the_rest_and_restores_the_threads(four_cores):
    with pytest.raises(ZeroDivisionError), workers.side_by_side(4) as spread:
        spread(lambda number: 1 / number, range(50))
    assert torch.get_num_threads() == 4
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("case")]


def test_a_containers_quota_caps_torch_and_blas(four_cores, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    with threads.limit_threads(None):
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        assert (torch.get_num_threads(), workers.count(CPU, 576), blas) == (1, 1, {1})


def test_thread_limit_holds_and_is_lifted(four_cores, transformer, monkeypatch):
    during, states = set(), SharedPrefixDecoder.states

    def spy(*args):
        during.add((threading.get_ident(), torch.get_num_threads()))
        return states(*args)

    monkeypatch.setattr(SharedPrefixDecoder, "states", spy)
    transformer(num_cpus=1).fit(*tiny.features_and_labels(60))
    assert (during, torch.get_num_threads()) == ({(threading.get_ident(), 1)}, 4)
