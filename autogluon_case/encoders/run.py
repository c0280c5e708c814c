"""A run is one pass of pretrained models over some rows."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from tqdm.auto import tqdm

from autogluon_case.engine.backend import Backend, Job
from autogluon_case.engine.running.embedder import Embedder

Watch = Callable[[float], None]  # Is told the share done.
AnyBackend = TypeVar("AnyBackend", bound=Backend)


@dataclass(frozen=True)
class Runtime:
    """It says where and how a model runs. None of it changes what a vector means."""

    device: str = "auto"
    dtype: str = "auto"
    num_cpus: int | None = None
    cache_dir: str | os.PathLike[str] | None = None
    ray_workers: int | str | None = None
    verbose: bool = False

    def place(self, backend: AnyBackend) -> AnyBackend:
        return replace(backend, device=self.device, threads=self.num_cpus)

    def is_faster_in_int8(self) -> bool:
        """Tell whether int8 pays here. Of Ray's workers that is not known."""
        from autogluon_case.engine.running import hardware

        if self.ray_workers is not None:
            return False
        return hardware.is_faster_in_int8(hardware.choose_device(self.device))

    def has_int8(self) -> bool:
        """Tell whether models run in this process, on a CPU that has kernels for int8."""
        from autogluon_case.engine.running import hardware

        is_here = self.ray_workers is None and hardware.choose_device(self.device).type == "cpu"
        return is_here and hardware.has_kernels()

    def gpu_bytes(self) -> int:
        """Return what is free on this process's CUDA card, if models run on one."""
        from autogluon_case.engine.running import hardware

        if self.ray_workers or (device := hardware.choose_device(self.device)).type != "cuda":
            return 0
        return hardware.free_bytes_of(device)

    @contextmanager
    def run(self, n_rows: int) -> Iterator["Run"]:
        bar = tqdm(total=n_rows, desc="CASE", unit=" rows", delay=2, disable=not self.verbose)
        with bar, closing(Embedder(self.cache_dir, self.ray_workers)) as embedder:
            yield Run(self, embedder, _Progress(bar, None, n_rows))


@dataclass
class _Progress:
    bar: tqdm
    watch: Watch | None
    total: float
    done: float = 0.0

    def advance(self, rows: float) -> None:
        self.done += rows
        self.bar.total = round(self.total)
        self.bar.update(min(round(self.done), self.bar.total) - self.bar.n)
        if self.watch:
            self.watch(self.done / max(1, self.total))


@dataclass(frozen=True)
class Run:
    """``weight`` is this run's share of each row's work, where several models read the row."""

    runtime: Runtime
    embedder: Embedder
    progress: _Progress
    weight: float = 1.0

    def anew(self, n_rows: int, watch: Watch | None) -> "Run":
        """Return the next pass, which shares the caches and Ray's workers."""
        (bar := self.progress.bar).update(-bar.n)
        return replace(self, progress=_Progress(bar, watch, n_rows))

    def part(self, share: float) -> "Run":
        return replace(self, weight=self.weight * share)

    def expect(self, more_rows: int) -> None:
        self.progress.total += self.weight * more_rows

    def embed(self, backend: Backend, jobs: Sequence[Job], n_rows: int) -> np.ndarray:
        """Return the vectors of the jobs' items, which are the work for ``n_rows``."""
        rows = self.weight * n_rows
        return self.embedder.embed(backend, jobs, lambda share: self.progress.advance(share * rows))
