"""A back end is the one interface to a pretrained model: it gives each item a vector.

An item is a text, or a row's tokens. Caching, Ray and cost are written against this interface.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from autogluon_case.engine.files.checkpoint import sizes_of
from autogluon_case.engine.files.prepared import Prepared
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.running import memory
from autogluon_case.engine.running.start_up import without_collecting
from autogluon_case.engine.running.threads import limit_threads
from autogluon_case.locking import LOCK

if TYPE_CHECKING:
    import torch

Job = tuple[Row, Sequence[Any]]  # A prefix, and the items that follow it.


@dataclass(frozen=True)
class Backend(ABC):
    """A back end is all that a process needs to compute vectors. It holds no weights."""

    source: ModelSource
    _: KW_ONLY
    device: str = "auto"
    dtype: str = "auto"
    threads: int | None = None

    is_worth_caching: ClassVar = True
    trial_tokens: ClassVar = 4000  # Enough to time it on.

    @property
    @abstractmethod
    def depth(self) -> int:
        """Count the layers that run."""

    @property
    @abstractmethod
    def layers_loaded(self) -> int | None:
        """Count the layers to load. None means the whole model."""

    @abstractmethod
    def load(self) -> Any: ...

    @abstractmethod
    def compute(self, prefix: Row, items: Sequence[Any]) -> np.ndarray: ...

    @abstractmethod
    def shape(self, item: Any) -> Row:
        """Return the item's tokens, or about as many quick stand-ins, to make batches by."""

    def keys(self, prefix: Row, items: Sequence[Any], dtype: str) -> list[bytes]:
        """Return keys that are equal only for equal vectors.

        The disk cache stores them, so they must never change.
        """
        raise NotImplementedError

    def for_timing(self) -> "Backend":
        """Return a copy with as many layers as load in a moment, which tell the speed of any
        number.
        """
        return self

    def prepared(self, contexts: Sequence[Sequence[Row]]) -> dict[str, Prepared]:
        """Return what a bundle holds in place of the checkpoint, by name. If nothing, it needs
        that.

        Each of the ``contexts`` that it will read has a main prefix, and then its spare ones.
        """
        return {}

    def count_tokens(self, items: Sequence[Any]) -> list[int]:
        return [len(self.shape(item)) for item in items]

    def embed(self, prefix: Row, items: Sequence[Any]) -> np.ndarray:
        """Embed the items, past the caches."""
        with self.at_work():
            return self.compute(prefix, items)

    def embed_each(self, jobs: Sequence[Job]) -> Iterator[np.ndarray]:
        return (self.embed(*job) for job in jobs)

    def resolve(self) -> tuple["torch.device", "torch.dtype"]:
        """int8 has only CPU kernels, and in floats a stored fit's vectors would move."""
        with without_collecting():
            import torch

            from autogluon_case.engine.running import hardware

        device = hardware.choose_device(hardware.if_present(self.device))
        dtype = hardware.choose_dtype(self.dtype, device)
        return torch.device("cpu") if dtype == torch.int8 else device, dtype

    def model(self) -> Any:
        """Return the model, which is loaded once in a process."""
        with self.at_work():
            return memory.models.get_or_load(self.model_key(), self.load)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        self.model_key()  # If this imports torch, the limit holds for that too.
        with LOCK, limit_threads(self.threads):
            yield

    def model_key(self) -> tuple[object, ...]:
        return type(self), self.source, self.depth, *self.resolve()

    def count_bytes(self) -> int:
        """Return about what a bundle holds for it: its layers and its token embeddings."""
        sizes = sizes_of(self.source)
        size = 1 if self.dtype == "int8" else sizes.bytes_stored
        return size * (self.count_weights() + sizes.tokens * sizes.width)

    def count_weights(self) -> int:
        """Return about how many weights a token passes through."""
        return self.depth and 12 * sizes_of(self.source).width ** 2 * self.depth
