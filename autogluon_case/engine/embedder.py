"""Computes each distinct (prefix, row) once, from the caches, this process or Ray."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from cachetools import LRUCache

from autogluon_case.engine.backbone import EngineSpec, Job
from autogluon_case.engine.batch import Row, batching_order
from autogluon_case.engine.disk_cache import DiskCache
from autogluon_case.engine.ray_pool import RayPool
from autogluon_case.engine.readout import Query
from autogluon_case.locking import LOCK

MEMORY_CACHE_BYTES = 1 << 28
_ENTRY_OVERHEAD = 3000  # Its Python objects, and the freed heap that a small, lasting block pins.
_RAY_JOB_TOKENS = 8192
_FEWEST_ROWS_FOR_RAY = 32

recent_vectors: LRUCache[bytes, np.ndarray] = LRUCache(
    MEMORY_CACHE_BYTES, getsizeof=lambda vector: vector.nbytes + _ENTRY_OVERHEAD
)


class Embedder:
    """One run of embedding; ``close`` it afterwards."""

    def __init__(
        self,
        cache_dir: str | os.PathLike[str] | None = None,
        ray_workers: int | str | None = None,
    ) -> None:
        self._disk = None if cache_dir is None else DiskCache(cache_dir)
        self._ray_workers = ray_workers
        self._pool: RayPool | None = None

    def embed(
        self,
        spec: EngineSpec,
        jobs: Sequence[Job],
        progress: Callable[[int], object] = lambda rows: None,
    ) -> np.ndarray:
        """The vectors of all jobs' queries, in order. ``progress`` is told of finished rows."""
        keys = [self._keys(spec, *job) for job in jobs]
        in_order = [key for job_keys in keys for key in job_keys]
        vectors = self._look_up(list(dict.fromkeys(in_order)))
        # A piece is the work between two writes to the disk cache.
        pieces, piece_keys = [], []
        most = _RAY_JOB_TOKENS if self._ray_workers else spec.tokens_at_once()
        for (prefix, queries), job_keys in zip(jobs, keys, strict=True):
            new = {k: query for k, query in zip(job_keys, queries, strict=True) if k not in vectors}
            for part in _split_by_tokens(new, most):
                pieces.append((prefix, [new[key] for key in part]))
                piece_keys.append(part)
        n_new = sum(map(len, piece_keys))
        progress(len(in_order) - n_new)
        for number, block in self._compute(spec, pieces, n_new):
            computed = {key: row.copy() for key, row in zip(piece_keys[number], block, strict=True)}
            self._remember(computed)
            if self._disk:
                self._disk.put(computed)
            vectors.update(computed)
            progress(len(computed))
        return np.stack([vectors[key] for key in in_order])

    def count_stored(self, spec: EngineSpec, prefix: Row, queries: Sequence[Query]) -> int:
        return len(self._disk.get(self._keys(spec, prefix, queries))) if self._disk else 0

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _keys(self, spec: EngineSpec, prefix: Row, queries: Sequence[Query]) -> list[bytes]:
        dtype = spec.dtype if self._ray_workers else spec.resolve()[1]
        taps = [tuple(tap) for tap in spec.readout.taps]
        settings = (spec.source.revision, taps, str(dtype).removeprefix("torch."), list(prefix))
        base = hashlib.blake2b(repr(settings).encode(), digest_size=32).digest()
        rows = (repr((list(ids), list(spans))).encode() for ids, spans in queries)
        return [hashlib.blake2b(row, key=base, digest_size=20).digest() for row in rows]

    def _look_up(self, keys: list[bytes]) -> dict[bytes, np.ndarray]:
        with LOCK:
            held = ((key, recent_vectors.get(key)) for key in keys)
            found = {key: vector for key, vector in held if vector is not None}
        if self._disk:
            stored = self._disk.get(keys)
            self._disk.put({key: vector for key, vector in found.items() if key not in stored})
            found.update(stored)
        return found

    def _remember(self, vectors: dict[bytes, np.ndarray]) -> None:
        with LOCK:
            recent_vectors.update(vectors)

    def _compute(
        self, spec: EngineSpec, jobs: Sequence[Job], n_rows: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        if self._ray_workers and not self._pool and n_rows >= _FEWEST_ROWS_FOR_RAY:
            self._pool = RayPool(spec, self._ray_workers)
        if self._pool:
            return self._pool.map(jobs)
        return enumerate(spec.embed_each(jobs))


def _split_by_tokens(queries: dict[bytes, Query], most: int) -> Iterator[list[bytes]]:
    part: list[bytes] = []
    tokens = 0
    for key in sorted(queries, key=lambda key: batching_order(queries[key].ids)):
        part.append(key)
        tokens += len(queries[key].ids)
        if tokens >= most:
            yield part
            part, tokens = [], 0
    if part:
        yield part
