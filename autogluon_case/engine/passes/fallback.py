"""Other architectures run transformers' own pass, on a copy of the cache for each batch."""

import copy
import inspect
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.running.workers import Map, in_turn

_CACHE_BYTES = 1 << 28  # The most that the copies of the prefix may take.


class CachedDecoder:
    """It checks itself against a full forward pass, and refuses a model that disagrees."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self.model = model.to(device)
        self.device = device
        # transformers 5.27 renamed the argument.
        renamed = "cache" in inspect.signature(model.forward).parameters
        self._cache_name = "cache" if renamed else "past_key_values"
        try:
            self._check()
        except (AttributeError, KeyError, TypeError, ValueError, IndexError, RuntimeError) as error:
            raise ValueError(
                f"The {model.config.model_type!r} architecture is not supported: CASE needs a "
                f"causal language model with a key-value cache ({error})."
            ) from error

    def prime(self, prefixes: Sequence[Row], spread: Map = in_turn) -> list[Any]:
        def cache(ids: Row) -> Any:
            output = self.model(input_ids=torch.tensor([ids], device=self.device), use_cache=True)
            return output[self._cache_name]

        return spread(cache, prefixes)

    def states(
        self, prefix: Any, batch: Batch, layers: Collection[int], last_only: bool = False
    ) -> dict[int, Tensor]:
        size = sum(2 * layer.keys.nbytes for layer in prefix.layers)
        step = max(1, _CACHE_BYTES // size)
        parts: dict[int, list[Tensor]] = {layer: [] for layer in layers}
        for _, equally_long in groupby(batch.rows, len):
            for ids in torch.tensor(list(equally_long), device=self.device).split(step):
                cache = copy.deepcopy(prefix)
                cache.batch_repeat_interleave(len(ids))
                options = {self._cache_name: cache, "use_cache": True, "output_hidden_states": True}
                hidden = self.model(input_ids=ids, **options).hidden_states
                for layer in parts:
                    parts[layer].append(hidden[layer].flatten(0, 1).float())
        states = {layer: torch.cat(part) for layer, part in parts.items()}
        if last_only:
            states[max(layers)] = states[max(layers)][batch.last]
        return states

    def _check(self) -> None:
        config = self.model.config
        if any(
            kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")
        ):
            raise ValueError("its rotary frequencies change with the length of the sequence")
        prefix, rows, depth = [3, 4, 5, 6], [[7, 8, 9], [9, 5, 4]], config.num_hidden_layers
        found = self.states(self.prime([prefix])[0], Batch(rows), [depth])[depth]
        ids = torch.tensor([prefix + row for row in rows], device=self.device)
        expected = self.model(input_ids=ids).last_hidden_state[:, len(prefix) :].flatten(0, 1)
        tolerance = 1e-3 if expected.dtype == torch.float32 else 0.1
        if (found - expected).norm() > tolerance * expected.float().norm():
            raise ValueError("its cached pass differs from a full one")
