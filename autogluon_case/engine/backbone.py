"""A loaded model: rows of token ids in, vectors out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache

from autogluon_case.engine import decoder, hardware, verify, workers
from autogluon_case.engine.batch import Batch, Row, count_tokens, split_into_batches
from autogluon_case.engine.fallback import CachedDecoder
from autogluon_case.engine.int8 import NARROWEST
from autogluon_case.engine.loading import is_plain, load_model, text_config
from autogluon_case.engine.readout import Query, Readout
from autogluon_case.engine.source import ModelSource
from autogluon_case.locking import LOCK

Job = tuple[Row, Sequence[Query]]

_PRIMED_BYTES = 1 << 28
_TOKENS_PER_THREAD = 6144
_FEWEST_BATCH_TOKENS = 48
_LONG_PREFIX = 2048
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
        """int8 has only CPU kernels, and in floats a stored fit's vectors would move."""
        device = hardware.choose_device(hardware.if_present(self.device))
        dtype = hardware.choose_dtype(self.dtype, device)
        return torch.device("cpu") if dtype == torch.int8 else device, dtype

    def backbone(self) -> "Backbone":
        """Loaded once per process."""
        key = self._key()
        with LOCK, hardware.limit_threads(self.threads):
            if key not in _loaded:
                _loaded[key] = self._load(*self.resolve())
            return _loaded[key]

    def weights_to_round(self) -> int:
        """About how many, if int8 is yet to load. Floats load in no time to speak of."""
        if self.resolve()[1] != torch.int8 or self._key() in _loaded:
            return 0
        return 12 * text_config(self.source).hidden_size ** 2 * self.readout.depth

    def _key(self) -> tuple[object, ...]:
        return self.source, self.readout.depth, *self.resolve()

    def _load(self, device: torch.device, dtype: torch.dtype) -> "Backbone":
        depth, config = self.readout.depth, text_config(self.source)
        int8 = dtype == torch.int8
        floats = torch.float32 if int8 else dtype
        if layers := layers_to_load(self.source, depth):
            with suppress(verify.MismatchError):
                model = load_model(self.source, floats, layers=layers)
                return Backbone(model, depth, device, config.num_hidden_layers, int8=int8)
        elif int8:
            raise ValueError(
                "dtype='int8' supports Llama, Mistral, Qwen and Gemma 3 models, with no adapter or "
                f"quantisation, and not this {config.model_type!r} one. Use dtype='auto'."
            )
        return Backbone(load_model(self.source, floats), depth, device, general=True)

    def embed(self, prefix: Row, queries: Sequence[Query]) -> np.ndarray:
        with hardware.limit_threads(self.threads):
            return self.backbone().embed(prefix, queries, self.readout)

    def embed_each(self, jobs: Sequence[Job]) -> Iterator[np.ndarray]:
        """The next jobs' prefixes are primed side by side."""
        for number, (prefix, queries) in enumerate(jobs):
            with hardware.limit_threads(self.threads):
                backbone = self.backbone()
                backbone.primed(prefix, (later for later, _ in jobs[number:]))
                vectors = backbone.embed(prefix, queries, self.readout)
            yield vectors

    def tokens_at_once(self) -> int:
        """Enough to keep the device busy."""
        on_cpu = self.resolve()[0].type == "cpu"
        return _TOKENS_PER_THREAD * (max(2, hardware.count_threads()) if on_cpu else 8)


def layers_to_load(source: ModelSource, depth: int) -> int | None:
    """None for all: only our own decoder knows to leave the final norm off a shortened model."""
    return depth if is_plain(source) and decoder.is_supported(text_config(source)) else None


def suits_int8(source: ModelSource) -> bool:
    """Its accuracy was measured on Llama's architecture."""
    config = text_config(source)
    is_wide_llama = config.model_type == "llama" and config.hidden_size >= NARROWEST
    return is_wide_llama and layers_to_load(source, 1) is not None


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
        int8: bool = False,
    ) -> None:
        config = model.config
        if getattr(config, "use_bidirectional_attention", False) or config.is_encoder_decoder:
            raise ValueError(
                f"CASE needs a causal language model; this {config.model_type} is not."
            )
        self.dtype, n_layers = model.dtype, n_layers or config.num_hidden_layers
        self.decoder: decoder.SharedPrefixDecoder | CachedDecoder
        self._device, self._width = device, config.hidden_size
        with (
            torch.no_grad(),
            workers.side_by_side(1 if general else workers.count(device, self._width)),
        ):
            verify.check_causal(model)
            if general:
                self.decoder = CachedDecoder(model, device)
            else:
                expected = verify.own_states(model, depth, is_final=depth == n_layers)
                self.decoder = decoder.SharedPrefixDecoder(model, depth, device, n_layers)
                verify.check_states(self.decoder, depth, expected)
                if int8:
                    self.decoder.to_int8()
        self.batch_tokens = hardware.batch_tokens(device, config.hidden_size)
        # Freeing one large block teaches glibc to keep its heap, not fault it in for each batch.
        torch.empty(31 << 20, dtype=torch.uint8)
        heads = config.num_attention_heads
        keys = config.hidden_size * (getattr(config, "num_key_value_heads", 0) or heads) // heads
        self._most_primed = _PRIMED_BYTES // (3 * depth * keys * self.dtype.itemsize)
        self._primed: dict[tuple[int, ...], Any] = {}

    def _count_workers(self) -> int:
        # transformers records hidden states through hooks on the one model.
        is_general = isinstance(self.decoder, CachedDecoder)
        return 1 if is_general else workers.count(self._device, self._width)

    def primed(self, prefix: Row, later: Iterable[Row] = ()) -> Any:
        """The prefix's keys and values. Recent ones are kept while they fit.

        Idle cores prime those of ``later`` too.
        """
        key = tuple(prefix)
        with LOCK, torch.inference_mode():
            if key not in self._primed:
                new, most = [key], self._count_workers()
                for other in map(tuple, later):
                    if len(new) == most or sum(map(len, [*new, other])) > self._most_primed:
                        break
                    if other not in new and other not in self._primed:
                        new.append(other)
                while self._primed and sum(map(len, [*self._primed, *new])) > self._most_primed:
                    del self._primed[next(iter(self._primed))]
                with workers.side_by_side(most) as spread:
                    self._primed.update(zip(new, self.decoder.prime(new, spread), strict=True))
            self._primed[key] = self._primed.pop(key)
            return self._primed[key]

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
        with LOCK, torch.inference_mode():
            primed, found = self.primed(prefix), dict[int, np.ndarray]()

            def compute(indices: list[int]) -> None:
                batch = Batch([rows[index] for index in indices], share)
                values = read(primed, batch, indices).cpu().numpy()
                found.update(zip(indices, values, strict=True))

            n_workers = self._count_workers()
            while left := [index for index in range(len(rows)) if index not in found]:
                waiting = [rows[index] for index in left]
                budget = self._budget(waiting, share, n_workers)
                batches = split_into_batches(waiting, budget, share, self.batch_tokens)
                parts = [[left[i] for i in batch] for batch in batches]
                # A lone batch after a long prefix is too slow on one core, so it shares matmuls.
                is_lone = len(parts) == 1 and len(prefix) > _LONG_PREFIX
                try:
                    with workers.side_by_side(1 if is_lone else n_workers) as spread:
                        spread(compute, parts[::-1])  # The longest rows first.
                except RuntimeError as error:
                    self._shrink_batches(error, budget)
        values = np.stack([found[index] for index in range(len(rows))])
        if not np.isfinite(values).all():
            raise FloatingPointError(
                f"The model's activations are not finite in {self.dtype}. Gemma overflows in "
                "float16: use dtype='bfloat16' or 'float32'."
            )
        return values

    def _budget(self, rows: Sequence[Row], share: bool, n_workers: int) -> int:
        """Tokens in a batch, so that every worker gets as many batches, of about one size."""
        tokens, spare = count_tokens(rows, share), max(map(len, rows))
        room = max(self.batch_tokens / 2, self.batch_tokens - spare)
        rounds = math.ceil(tokens / room / n_workers)
        each = tokens // (n_workers * rounds) + spare
        return min(self.batch_tokens, max(_FEWEST_BATCH_TOKENS, each))

    def _shrink_batches(self, error: RuntimeError, budget: int) -> None:
        # MPS raises no class of its own.
        if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
            raise error
        if budget == 1:
            self.batch_tokens = hardware.batch_tokens(self._device, self._width)
            raise MemoryError(
                "Out of memory on a single row. Lower context_tokens or cell_tokens, "
                "or use a smaller model."
            ) from error
        self.batch_tokens = budget // 2
