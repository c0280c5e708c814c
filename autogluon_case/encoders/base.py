"""What an encoder is: a frame goes in, and named blocks come out."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import pandas as pd
from tqdm.auto import tqdm

from autogluon_case.engine.embedder import Embedder
from autogluon_case.engine.source import ModelSource

Block = Any  # A dense or a sparse matrix with a row for each of the frame's, of any width.
Blocks = dict[str, Block]

SAMPLE_ROWS = 4096  # Scaling and PCA are fitted on this many.


class Encoder(Protocol):
    """Cheap and label-free, so a head fits it on its own rows."""

    def fit(self, frame: pd.DataFrame) -> Blocks:
        """Returns the frame's blocks."""

    def encode(self, frame: pd.DataFrame) -> Blocks: ...


@dataclass(frozen=True)
class Runtime:
    """Where and how a model runs. None of it changes what a vector means."""

    device: str = "auto"
    dtype: str = "auto"
    num_cpus: int | None = None
    cache_dir: str | os.PathLike[str] | None = None
    ray_workers: int | str | None = None
    verbose: bool = False


class Run:
    """One pass over ``n_rows``; ``close`` it afterwards. ``watch`` is told the share done."""

    def __init__(
        self, runtime: Runtime, n_rows: int, watch: Callable[[float], None] = lambda share: None
    ) -> None:
        self.runtime = runtime
        self.embedder = Embedder(runtime.cache_dir, runtime.ray_workers)
        self.kept: dict[Hashable, Any] = {}  # What ``fit`` computed and ``encode`` will need.
        self._watch, self._done = watch, 0
        self._bar = tqdm(
            total=n_rows, desc="CASE", unit=" rows", delay=2, disable=not runtime.verbose
        )

    def expect(self, more_rows: int) -> None:
        self._bar.total += more_rows

    def advance(self, rows: int) -> None:
        self._done += rows
        self._bar.update(rows)
        self._watch(self._done / max(1, self._bar.total))

    def close(self) -> None:
        self._bar.close()
        self.embedder.close()


class Cost(NamedTuple):
    """In seconds. ``new_share`` of the rows are not in the disk cache."""

    setup: float
    per_row: float
    new_share: float = 1.0


class Timer(Protocol):
    def __call__(
        self, key: Hashable, work: Callable[[], float], warm_up: Callable[[], object]
    ) -> float:
        """Seconds for each unit of ``work``, which returns its units and may be repeated.

        It is timed once for each key.
        """


class ModelEncoder(ABC):
    """Runs a pretrained model, so the plan weighs its cost. Its blocks are dense."""

    source: ModelSource
    columns: list[str]
    depth: int
    standardize = True  # Before PCA.

    @abstractmethod
    def describe(self) -> str:
        """How much of the model runs, and on how much of a cell."""

    @abstractmethod
    def cost(self, sample: pd.DataFrame, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        """Of ``n_rows`` distinct rows like those of ``sample``."""

    @abstractmethod
    def fit(self, frame: pd.DataFrame, sample: pd.DataFrame, run: Run) -> Blocks:
        """Returns the blocks of ``sample``, and perhaps of a few more of the frame's rows."""

    @abstractmethod
    def encode(self, frame: pd.DataFrame, run: Run) -> Blocks:
        """``frame`` has at least one row."""

    @abstractmethod
    def tokenize(self, frame: pd.DataFrame) -> list[list[int]]: ...

    @abstractmethod
    def prompts(self, frame: pd.DataFrame) -> list[str]:
        """All that the model reads for each row."""

    @abstractmethod
    def cut_share(self, sample: pd.DataFrame) -> float:
        """The share of rows that are not read to their end."""

    def raw(self, frame: pd.DataFrame, run: Run) -> Blocks:
        """The model's own output, before any correction."""
        return self.encode(frame, run)

    @property
    @abstractmethod
    def layers_loaded(self) -> int | None:
        """None if the model must be loaded whole."""

    @property
    def parts(self) -> list["ModelEncoder"]:
        """One encoder for each model that runs."""
        return [self]

    @property
    def prefix_ids(self) -> list[int]:
        return []
