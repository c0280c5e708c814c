"""A backbone is a loaded causal model, which turns rows of token ids into vectors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from autogluon_case.engine.files import prepared_decoder
from autogluon_case.engine.files.prepared import Prepared
from autogluon_case.engine.files.token_table import TokenTable
from autogluon_case.engine.passes import decoder, verify
from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.fallback import CachedDecoder
from autogluon_case.engine.passes.pooling import pool
from autogluon_case.engine.passes.readout import Query, Readout
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.running import workers
from autogluon_case.engine.running.batcher import Batcher
from autogluon_case.locking import LOCK

_PRIMED_BYTES = 1 << 28
_LONG_PREFIX = 2048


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
        tokens: TokenTable | None = None,
    ) -> None:
        config = model.config
        if getattr(config, "use_bidirectional_attention", False) or config.is_encoder_decoder:
            raise ValueError(
                f"CASE needs a causal language model; this {config.model_type} is not."
            )
        self.dtype, n_layers = model.dtype, n_layers or config.num_hidden_layers
        self.decoder: decoder.SharedPrefixDecoder | CachedDecoder
        width = config.hidden_size
        with (
            torch.no_grad(),
            workers.side_by_side(1 if general else workers.count(device, width)),
        ):
            verify.check_causal(model)
            if general:
                self.decoder = CachedDecoder(model, device)
            else:
                expected = verify.own_states(model, depth, is_final=depth == n_layers)
                self.decoder = decoder.SharedPrefixDecoder(model, depth, device, n_layers)
                verify.check_states(self.decoder, depth, expected)
                if int8:
                    self.decoder.to_int8(tokens)
        heads = config.num_attention_heads
        keys = width * (getattr(config, "num_key_value_heads", 0) or heads) // heads
        self._set_up(device, width, depth * keys, {})

    @classmethod
    def restored(cls, held: Prepared, tokens: TokenTable) -> "Backbone":
        made = object.__new__(cls)
        own, primed = prepared_decoder.restore(held, tokens)
        made.decoder, made.dtype = own, torch.float32
        keys = sum(layer.key_heads * layer.head_width for layer in own.layers)
        made._set_up(own.device, tokens.values.shape[1], keys, primed)
        return made

    def prepared(self, contexts: Sequence[Sequence[Row]]) -> Prepared:
        assert isinstance(self.decoder, decoder.SharedPrefixDecoder)
        with workers.side_by_side(self._count_workers()):
            return prepared_decoder.prepare(self.decoder, contexts)

    def _set_up(
        self, device: torch.device, width: int, keys: int, primed: dict[tuple[int, ...], Any]
    ) -> None:
        """A token of a prefix has ``keys`` numbers for keys, in all layers."""
        self._device, self._width, self._primed = device, width, primed
        self._most_primed = _PRIMED_BYTES // (3 * keys * self.dtype.itemsize)
        self.batcher = Batcher(device, width)
        # Freeing one large block teaches glibc to keep its heap, not fault it in for each batch.
        torch.empty(31 << 20, dtype=torch.uint8)

    def _count_workers(self) -> int:
        # transformers records hidden states through hooks on the one model.
        is_general = isinstance(self.decoder, CachedDecoder)
        return 1 if is_general else workers.count(self._device, self._width)

    def primed(self, prefix: Row, later: Iterable[Row] = ()) -> Any:
        """Return the prefix's keys and values. Recent ones are kept while they fit.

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

        def read(primed: Any, batch: Batch, indices: list[int]) -> torch.Tensor:
            states = self.decoder.states(primed, batch, layers, readout.ends_on_last_token)
            return pool(readout, states, batch, [queries[index] for index in indices])

        share = isinstance(self.decoder, decoder.SharedPrefixDecoder)
        return self.run(prefix, [query.ids for query in queries], read, share)

    def run(
        self,
        prefix: Row,
        rows: Sequence[Row],
        read: Callable[[Any, Batch, list[int]], torch.Tensor],
        share: bool,
    ) -> np.ndarray:
        """Stack, in the order of ``rows``, what ``read`` gives for each batch of them."""
        with LOCK, torch.inference_mode():
            primed = self.primed(prefix)

            def compute(indices: list[int]) -> np.ndarray:
                batch = Batch([rows[index] for index in indices], share)
                return read(primed, batch, indices).cpu().numpy()

            # A lone batch after a long prefix is too slow on one core, so it shares matmuls.
            is_long, count = len(prefix) > _LONG_PREFIX, self._count_workers()
            return self.batcher.run(rows, compute, count, "shared" if share else "packed", is_long)
