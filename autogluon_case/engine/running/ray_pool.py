"""Ray's actors share out the embedding."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autogluon_case.engine.backend import Backend, Job

_CPUS_PER_WORKER = 4
_RETRIES = 3


class CASEWorker:
    """Its process keeps the model and the primed prefix between jobs."""

    def embed(self, backend: Backend, number: int, job: Job) -> tuple[int, np.ndarray]:
        return number, backend.embed(*job)


class RayPool:
    """There is one actor per GPU or group of CPUs. Ray restarts a lost one and redoes its job."""

    def __init__(self, device: str, workers: int | str) -> None:
        self._ray = ray = _connect()
        resources = ray.cluster_resources()
        cpus = int(resources.get("CPU", 1))
        gpus = 0 if device == "cpu" else int(resources.get("GPU", 0))
        count = (gpus or max(1, cpus // _CPUS_PER_WORKER)) if workers == "auto" else int(workers)
        if count > (gpus or cpus):
            held = f"{gpus} GPUs" if gpus else f"{cpus} CPUs"
            raise ValueError(f"ray_workers={count}, but the cluster has {held}.")
        smallest = min(
            node["Resources"].get("CPU") or cpus for node in ray.nodes() if node["Alive"]
        )
        self._threads = 1 if gpus else int(min(cpus // count, smallest))
        actor = ray.remote(CASEWorker).options(
            num_cpus=self._threads,
            num_gpus=min(gpus, 1),
            max_restarts=_RETRIES,
            max_task_retries=_RETRIES,
        )
        self._actors = [actor.remote() for _ in range(count)]

    def map(self, backend: Backend, jobs: Sequence[Job]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each job's number and vectors, as jobs finish."""
        backend = replace(backend, threads=self._threads)
        return self._ray.util.ActorPool(self._actors).map_unordered(
            lambda actor, numbered: actor.embed.remote(backend, *numbered), list(enumerate(jobs))
        )

    def close(self) -> None:
        """Give the CPUs back: AutoGluon's folds need them."""
        for actor in self._actors:
            self._ray.kill(actor)


def _connect() -> Any:
    try:
        import ray
    except ImportError as error:
        raise ImportError("ray_workers needs Ray: pip install 'autogluon_case[ray]'") from error
    if not ray.is_initialized():
        try:
            ray.init(address=os.environ.get("RAY_ADDRESS", "auto"))
        except ConnectionError:
            if "RAY_ADDRESS" in os.environ:
                raise
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            # Ray's one switch for staying on loopback. This process has read the variable already.
            os.environ[ray._private.ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
            ray.init(address="local", include_dashboard=False)
    return ray
