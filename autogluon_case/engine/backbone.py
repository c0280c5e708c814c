"""A loaded model: rows of token ids in, vectors out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache

from autogluon_case.engine import decoder, hardware, verify
from autogluon_case.engine.batch import Batch, Row, split_into_batches
from autogluon_case.engine.fallback import CachedDecoder
from autogluon_case.engine.loading import is_plain, load_model, text_config
from autogluon_case.engine.readout import Query, Readout
from autogluon_case.engine.source import ModelSource
from autogluon_case.locking import LOCK

_PRIMED_BYTES = 1 << 28
_loaded: LRUCache[tuple[object, ...], "Backbone"] = LRUCache(maxsize=2)


@dataclass(frozen=True)
class EngineSpec:
    """All that a process needs to compute vectors."""

    source: ModelSource
    readout: Readout
    device: str = "auto"
    dtype: str = "auto"
    threads: int | None = None

    def resolve(self) -> tuple[torch.device, torch.dtype]:
        device = hardware.choose_device(hardware.if_present(self.device))
        return device, hardware.choose_dtype(self.dtype, device)

    def backbone(self) -> "Backbone":
        """Loaded once per process."""
        device, dtype = self.resolve()
        key = (self.source, self.readout.depth, device, dtype)
        with LOCK, hardware.limit_threads(self.threads):
            if key not in _loaded:
                _loaded[key] = self._load(device, dtype)
            return _loaded[key]

    def _load(self, device: torch.device, dtype: torch.dtype) -> "Backbone":
        depth, config = self.readout.depth, text_config(self.source)
        if layers := layers_to_load(self.source, depth):
            with suppress(verify.MismatchError):
                model = load_model(self.source, dtype, layers=layers)
                return Backbone(model, depth, device, config.num_hidden_layers)
        return Backbone(load_model(self.source, dtype), depth, device, general=True)

    def embed(self, prefix: Row, queries: Sequence[Query]) -> np.ndarray:
        with hardware.limit_threads(self.threads):
            return self.backbone().embed(prefix, queries, self.readout)


def layers_to_load(source: ModelSource, depth: int) -> int | None:
    """None for all: only our own decoder knows to leave the final norm off a shortened model."""
    return depth if is_plain(source) and decoder.is_supported(text_config(source)) else None


def unload() -> None:
    _loaded.clear()


class Backbone:
    """``n_layers`` is the checkpoint's count, if ``model`` was loaded with fewer.

    With ``general``, transformers' own forward pass runs. Without, ours must prove equal to it.
    """

    def __init__(
        self,
        model: Any,
        depth: int,
        device: torch.device,
        n_layers: int | None = None,
        general: bool = False,
    ) -> None:
        config = model.config
        if getattr(config, "use_bidirectional_attention", False) or config.is_encoder_decoder:
            raise ValueError(
                f"CASE needs a causal language model; this {config.model_type} is not."
            )
        self.dtype, n_layers = model.dtype, n_layers or config.num_hidden_layers
        self.decoder: decoder.SharedPrefixDecoder | CachedDecoder
        with torch.no_grad():
            verify.check_causal(model)
            if general:
                self.decoder = CachedDecoder(model, device)
            else:
                expected = verify.own_states(model, depth, is_final=depth == n_layers)
                self.decoder = decoder.SharedPrefixDecoder(model, depth, device, n_layers)
                verify.check_states(self.decoder, depth, expected)
        self.batch_tokens = hardware.batch_tokens(device, config.hidden_size)
        # Freeing one large block teaches glibc to keep its heap, not fault it in for each batch.
        torch.empty(31 << 20, dtype=torch.uint8)
        self._bytes_per_token = 2 * depth * config.hidden_size * self.dtype.itemsize
        self._primed: dict[tuple[int, ...], Any] = {}

    def primed(self, prefix: Row) -> Any:
        """The prefix's keys and values. Recent ones are kept while they fit."""
        key = tuple(prefix)
        with LOCK, torch.inference_mode():
            state = self._primed.pop(key, None)
            if state is None:
                room = _PRIMED_BYTES // self._bytes_per_token - len(key)
                while self._primed and sum(map(len, self._primed)) > room:
                    del self._primed[next(iter(self._primed))]
                state = self.decoder.prime(key)
            self._primed[key] = state
            return state

    def embed(self, prefix: Row, queries: Sequence[Query], readout: Readout) -> np.ndarray:
        layers = {tap.layer for tap in readout.taps}

        def pool(primed: Any, batch: Batch, indices: list[int]) -> torch.Tensor:
            states = self.decoder.states(primed, batch, layers, readout.ends_on_last_token)
            return readout.pool(states, batch, [queries[index] for index in indices])

        share = isinstance(self.decoder, decoder.SharedPrefixDecoder)
        return self.run(prefix, [query.ids for query in queries], pool, share)

    def run(
        self,
        prefix: Row,
        rows: Sequence[Row],
        read: Callable[[Any, Batch, list[int]], torch.Tensor],
        share: bool,
    ) -> np.ndarray:
        """Stack, in the order of ``rows``, what ``read`` gives for each batch of them."""
        with LOCK, torch.inference_mode():  # A batch writes behind the primed prefix.
            results = list(self._batches(self.primed(prefix), rows, read, share))
        order = np.concatenate([indices for indices, _ in results])
        values = np.concatenate([values for _, values in results])[np.argsort(order)]
        if not np.isfinite(values).all():
            raise FloatingPointError(
                f"The model's activations are not finite in {self.dtype}. Gemma overflows in "
                "float16: use dtype='bfloat16' or 'float32'."
            )
        return values

    def _batches(
        self,
        primed: Any,
        rows: Sequence[Row],
        read: Callable[[Any, Batch, list[int]], torch.Tensor],
        share: bool,
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        waiting = set(range(len(rows)))
        while waiting:
            left = sorted(waiting)
            for part in split_into_batches(
                [rows[index] for index in left], self.batch_tokens, share
            ):
                indices = [left[index] for index in part]
                batch = Batch([rows[index] for index in indices], share)
                try:
                    values = read(primed, batch, indices).cpu().numpy()
                except RuntimeError as error:
                    # MPS raises no class of its own.
                    if not (
                        isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
                    ):
                        raise
                    if len(indices) == 1:
                        raise MemoryError(
                            "Out of memory on a single row. Lower context_tokens or cell_tokens, "
                            "or use a smaller model."
                        ) from error
                    self.batch_tokens = len(batch.ids) // 2
                    break
                waiting.difference_update(indices)
                yield indices, values
