"""This back end gives a causal model's hidden states after a prefix. Its items are ``Query``s."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from autogluon_case.engine.backend import Backend, Job
from autogluon_case.engine.files import checkpoint, prepared
from autogluon_case.engine.files.loading import is_plain, load_model, text_config
from autogluon_case.engine.files.prepared import Prepared
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.files.token_table import token_table
from autogluon_case.engine.passes.readout import Query, Readout
from autogluon_case.engine.passes.rows import Row

if TYPE_CHECKING:
    from autogluon_case.engine.passes.backbone import Backbone

NARROWEST_IN_INT8 = 256  # A narrower model gains no speed.
_TRIAL_LAYERS = 3


@dataclass(frozen=True)
class CausalBackend(Backend):
    """If it ``rounds_tokens``, int8 takes in the token embeddings too."""

    readout: Readout
    rounds_tokens: bool = False

    trial_tokens: ClassVar = 2000

    @property
    def depth(self) -> int:
        return self.readout.depth

    @property
    def layers_loaded(self) -> int | None:
        return self.depth if runs_on_our_decoder(self.source) else None

    def model_key(self) -> tuple[object, ...]:
        """A bundle's can only begin a prefix as its own contexts do."""
        is_held = self._is_all_int8 and prepared.is_held(self.source, self._name)
        return *super().model_key(), self._is_all_int8, is_held and self.source.places

    def load(self) -> "Backbone":
        import torch

        from autogluon_case.engine.passes import verify
        from autogluon_case.engine.passes.backbone import Backbone

        tokens = token_table(self.source, True) if self._is_all_int8 else None
        if tokens and (held := prepared.read(self.source, self._name, "pt")):
            return Backbone.restored(held, tokens)
        (device, dtype), config = self.resolve(), text_config(self.source)
        int8 = dtype == torch.int8
        floats = torch.float32 if int8 else dtype
        if layers := self.layers_loaded:
            with suppress(verify.MismatchError):
                model = load_model(self.source, floats, layers=layers)
                return Backbone(
                    model, layers, device, config.num_hidden_layers, int8=int8, tokens=tokens
                )
        elif int8:
            raise ValueError(
                "dtype='int8' supports Llama, Mistral, Qwen and Gemma 3 models, with no adapter or "
                f"quantisation, and not this {config.model_type!r} one. Use dtype='auto'."
            )
        return Backbone(load_model(self.source, floats), self.depth, device, general=True)

    def prepared(self, contexts: Sequence[Sequence[Row]]) -> dict[str, Prepared]:
        if not self._is_all_int8:
            return {}
        with self.at_work():
            own = {self._name: self.model().prepared(contexts)}
        return own | token_table(self.source, True).prepared()

    @property
    def _is_all_int8(self) -> bool:
        return self.rounds_tokens and self.dtype == "int8"

    @property
    def _name(self) -> str:
        return f"decoder-{self.depth}"

    def compute(self, prefix: Row, items: Sequence[Query]) -> np.ndarray:
        return self.model().embed(prefix, items, self.readout)

    def embed_each(self, jobs: Sequence[Job]) -> Iterator[np.ndarray]:
        """The next jobs' prefixes are primed side by side."""
        for number, (prefix, items) in enumerate(jobs):
            with self.at_work():
                self.model().primed(prefix, (later for later, _ in jobs[number:]))
            yield self.embed(prefix, items)

    def shape(self, item: Query) -> Row:
        return item.ids

    def keys(self, prefix: Row, items: Sequence[Query], dtype: str) -> list[bytes]:
        taps = [tuple(tap) for tap in self.readout.taps]
        settings = (self.source.revision, taps, dtype + " tokens" * self._is_all_int8, list(prefix))
        base = hashlib.blake2b(repr(settings).encode(), digest_size=32).digest()
        rows = (repr((list(ids), list(spans))).encode() for ids, spans in items)
        return [hashlib.blake2b(row, key=base, digest_size=20).digest() for row in rows]

    def for_timing(self) -> "CausalBackend":
        return replace(self, readout=self.readout.ending_at(min(self.depth, _TRIAL_LAYERS)))


def runs_on_our_decoder(source: ModelSource) -> bool:
    """Tell whether our decoder runs it, which alone may load it in part, without its final norm."""
    from autogluon_case.engine.passes import decoder

    return is_plain(source) and decoder.is_supported(text_config(source))


def may_suit_int8(source: ModelSource) -> bool:
    """Tell by its settings whether it is a Llama or a BERT, on which int8's error was measured."""
    kind = checkpoint.settings_of(source, "config.json").get("model_type")
    is_measured = kind == ("bert" if source.is_sentence_model else "llama")
    return is_measured and checkpoint.sizes_of(source).width >= NARROWEST_IN_INT8
