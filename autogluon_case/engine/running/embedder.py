"""Each distinct item is embedded once for a prefix: from the caches, in this process or on Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autogluon_case.engine.backend import Backend, Job
from autogluon_case.engine.passes.rows import Row, batching_order
from autogluon_case.engine.running import memory, threads
from autogluon_case.engine.running.disk_cache import DiskCache
from autogluon_case.engine.running.ray_pool import RayPool
from autogluon_case.locking import LOCK

_TOKENS_PER_THREAD = 6144
_RAY_JOB_TOKENS = 8192
_FEWEST_ITEMS_FOR_RAY = 32


class Embedder:
    """This is one run of embedding, on any back ends; ``close`` it afterwards."""

    def __init__(
        self,
        cache_dir: str | os.PathLike[str] | None = None,
        ray_workers: int | str | None = None,
    ) -> None:
        self._disk = None if cache_dir is None else DiskCache(cache_dir)
        self._ray_workers = ray_workers
        self._pool: RayPool | None = None

    def embed(
        self, backend: Backend, jobs: Sequence[Job], progress: Callable[[float], object]
    ) -> np.ndarray:
        """Return the items' vectors, in order. ``progress`` is told each share that is done."""
        if not backend.is_worth_caching:
            found = np.vstack(list(backend.embed_each(jobs)))
            progress(1.0)
            return found
        keys = [self._keys(backend, *job) for job in jobs]
        in_order = [key for job_keys in keys for key in job_keys]
        vectors = self._look_up(list(dict.fromkeys(in_order)))
        # A piece is the work between two writes to the disk cache.
        pieces, tokens, planned = [], [], set(vectors)
        for (prefix, items), job_keys in zip(jobs, keys, strict=True):
            new = {k: item for k, item in zip(job_keys, items, strict=True) if k not in planned}
            planned.update(new)
            for number, (part, size) in enumerate(self._split(backend, list(new.values()))):
                pieces.append((prefix, part))
                tokens.append(size + len(prefix) * (number == 0))
        new_share = (len(planned) - len(vectors)) / len(in_order)
        progress(1 - new_share)
        for number, block in self._compute(backend, pieces):
            vectors.update(self._keep(backend, pieces[number], block))
            progress(new_share * tokens[number] / sum(tokens))
        return np.stack([vectors[key] for key in in_order])

    def share_new(self, backend: Backend, prefix: Row, items: Sequence[Any]) -> float:
        """Return the share of ``items`` that the disk cache lacks."""
        if not (self._disk and backend.is_worth_caching and items):
            return 1.0
        keys = list(set(self._keys(backend, prefix, items)))
        return 1 - len(self._disk.get(keys)) / len(keys)

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _keys(self, backend: Backend, prefix: Row, items: Sequence[Any]) -> list[bytes]:
        dtype = backend.dtype if self._ray_workers else backend.resolve()[1]
        return backend.keys(prefix, items, str(dtype).removeprefix("torch."))

    def _look_up(self, keys: list[bytes]) -> dict[bytes, np.ndarray]:
        with LOCK:
            held = ((key, memory.vectors.get(key)) for key in keys)
            found = {key: vector for key, vector in held if vector is not None}
        if self._disk:
            stored = self._disk.get(keys)
            self._disk.put({key: vector for key, vector in found.items() if key not in stored})
            found.update(stored)
        return found

    def _keep(self, backend: Backend, job: Job, block: np.ndarray) -> dict[bytes, np.ndarray]:
        computed = dict(zip(self._keys(backend, *job), map(np.copy, block), strict=True))
        with LOCK:
            memory.vectors.update(computed)
        if self._disk:
            self._disk.put(computed)
        return computed

    def _split(self, backend: Backend, items: list[Any]) -> Iterator[tuple[list[Any], int]]:
        """Split the items into pieces that keep the device busy, each with its count of tokens."""
        most = _RAY_JOB_TOKENS
        if not self._ray_workers:
            on_cpu = backend.resolve()[0].type == "cpu"
            most = _TOKENS_PER_THREAD * (max(2, threads.count_threads()) if on_cpu else 8)
        shaped = [(backend.shape(item), item) for item in items]
        part: list[Any] = []
        tokens = 0
        for shape, item in sorted(shaped, key=lambda pair: batching_order(pair[0])):
            part.append(item)
            tokens += len(shape)
            if tokens >= most:
                yield part, tokens
                part, tokens = [], 0
        if part:
            yield part, tokens

    def _compute(self, backend: Backend, jobs: Sequence[Job]) -> Iterator[tuple[int, np.ndarray]]:
        n_items = sum(len(items) for _, items in jobs)
        if self._ray_workers and not self._pool and n_items >= _FEWEST_ITEMS_FOR_RAY:
            self._pool = RayPool(backend.device, self._ray_workers)
        return self._pool.map(backend, jobs) if self._pool else enumerate(backend.embed_each(jobs))
