import os
import signal

import numpy as np
import pytest
import ray

from autogluon_case import CASETransformer, CellTransformer
from autogluon_case.engine.running import memory, ray_pool
from tests import tiny
from tests.conftest import QUICK_TREES, exhaustive


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=200_000_000)
    yield
    ray.shutdown()


def test_two_workers_one_killed(transformer, monkeypatch, embedded):
    X, y = tiny.features_and_labels(600)
    expected = transformer().fit_transform(X, y)
    memory.vectors.clear()
    embedded.clear()
    real_map, pids = ray_pool.RayPool.map, []

    def worker_pids(pool):
        return ray.get([a.__ray_call__.remote(lambda _: os.getpid()) for a in pool._actors])

    def map_and_kill(pool, backend, jobs):
        if not pids:
            pids.extend(worker_pids(pool))
            os.kill(pids[0], signal.SIGSTOP)  # So that it dies with a job in hand.
        for count, result in enumerate(real_map(pool, backend, jobs)):
            if count == 2:
                os.kill(pids[0], signal.SIGKILL)
            yield result
        pids.extend(worker_pids(pool))

    monkeypatch.setattr(ray_pool.RayPool, "map", map_and_kill)
    found = transformer(ray_workers=2).fit_transform(X, y)
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert len(set(pids)) == 3
    assert not embedded


def test_more_workers_than_the_cluster_holds(transformer):
    with pytest.raises(ValueError, match="has 2 CPUs"):
        transformer(ray_workers=3).fit(*tiny.features_and_labels())


def test_autogluons_own_ray_paths(fit, log):
    predictor = fit(
        tiny.table(),
        init={"verbosity": 2},
        hyperparameters=QUICK_TREES | {"CASE-PROBE": {}},
        num_bag_folds=2,
        num_stack_levels=1,
        dynamic_stacking=True,
        ds_args={"memory_safe_fits": True, "enable_ray_logging": False},
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    assert any("Leaderboard on holdout data" in line for line in log)
    predictor.fit_extra(
        {"CASE-PROBE": {}},
        ag_args_ensemble={"fold_fitting_strategy": "parallel_local", "use_child_oof": False},
    )
    assert any("ParallelLocalFoldFittingStrategy" in line for line in log)
    assert predictor.evaluate(tiny.table(50, seed=1), model="CASEProbe_2_BAG_L1")["accuracy"] > 0.9


@pytest.mark.parametrize("kind", [CellTransformer, *exhaustive(CASETransformer)])
def test_workers_serve_sentence_and_cell_models_too(sentence_model, monkeypatch, kind):
    X = tiny.table(100)[["name"]]
    expected = np.asarray(kind(sentence_model).fit(X).embed(X))
    memory.vectors.clear()
    real_map, jobs = ray_pool.RayPool.map, []
    monkeypatch.setattr(ray_pool.RayPool, "map", lambda *a: jobs.extend(a[2]) or real_map(*a))
    found = kind(sentence_model, ray_workers=1).fit(X).embed(X)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert sum(len(texts) for _, texts in jobs) == X["name"].nunique()
