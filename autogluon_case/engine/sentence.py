"""This back end is a frozen sentence-transformers model. Its items are texts."""

import hashlib
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from autogluon_case.engine.backend import Backend
from autogluon_case.engine.files.checkpoint import settings_of, sizes_of
from autogluon_case.engine.files.loading import reading, shortened, text_config
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.rows import Row
from autogluon_case.locking import locked
from autogluon_case.storage.state import record

MAX_SENTENCE_TOKENS = 160
_TRIAL_LAYERS, _QUICK_WEIGHTS = 2, 30e6
# The e5 cards ask for this prefix on features, but their files do not record it.
_E5 = re.compile(r"e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)


@record("sentence model")
@dataclass(frozen=True)
class SentenceBackend(Backend):
    """``prompt=None`` leaves the choice to the model's own files, as is pooling.

    With ``layers``, only the first so many are loaded. ``cell_tokens`` of a text are read.
    """

    prompt: str | None = None
    layers: int | None = None
    cell_tokens: int | None = None
    has_template: bool = False

    @classmethod
    def at(cls, source: ModelSource, prompt: str | None = None) -> "SentenceBackend":
        prompt = "query: " if prompt is None and _E5.search(source.name) else prompt
        has_template = any(
            path.suffix == ".jinja" or b'"chat_template"' in path.read_bytes()
            for name in ("chat_template.jinja", "tokenizer_config.json")
            for path in source.folder().glob(name)
        )
        return cls(source, prompt, has_template=has_template, dtype="float32")

    @property
    def depth(self) -> int:
        return self.layers or count_layers(self.source)

    @property
    def layers_loaded(self) -> int | None:
        return self.layers

    @property
    def tokens_read(self) -> int:
        """Return about the most that it reads of a cell, which needs no model to be loaded."""
        return min(self.cell_tokens or MAX_SENTENCE_TOKENS, longest_of(self.source))

    def model_key(self) -> tuple[object, ...]:
        return *super().model_key(), self.prompt, self.cell_tokens, self.has_template

    def load(self) -> Any:
        import torch
        from sentence_transformers import SentenceTransformer

        device, dtype = self.resolve()
        floats = torch.float32 if dtype == torch.int8 else dtype
        fewer = shortened(text_config(self.source), self.layers) if self.layers else None
        with reading(self.source) as folder:
            model = SentenceTransformer(
                folder,
                device=str(device),
                trust_remote_code=False,
                model_kwargs={"dtype": floats, "use_safetensors": True},
                config_kwargs=fewer,
            )
        longest = min(model.max_seq_length or MAX_SENTENCE_TOKENS, MAX_SENTENCE_TOKENS)
        self._set_up_tokenizer(model, longest)
        if dtype == torch.int8:
            from autogluon_case.compat.sentence_int8 import round_layers

            round_layers(model[0].auto_model, longest)
        return model

    def _set_up_tokenizer(self, model: Any, longest: int) -> None:
        tokenizer = model.tokenizer
        if _is_static(model):
            tokenizer.encode_special_tokens = True
            if self.cell_tokens:
                tokenizer.enable_truncation(self.cell_tokens)
            return
        # A template's own special tokens must stay whole: see ``_as_text``.
        tokenizer.split_special_tokens = not self.has_template
        if tokenizer.pad_token is None:  # Decoder models have none.
            tokenizer.pad_token = tokenizer.eos_token
        if self.cell_tokens:
            asked = self.cell_tokens + len(self._ids(model, [""])[0])
            longest = min(model.max_seq_length or asked, asked)
        model.max_seq_length = longest

    def compute(self, prefix: Row, items: Sequence[str]) -> np.ndarray:
        from autogluon_case.engine.running import workers
        from autogluon_case.engine.running.batcher import Batcher

        model, device = self.model(), self.resolve()[0]
        # This also changes the tokenizer's settings, which threads cannot do.
        may_be_void = not self._ids(model, [""])[0]
        texts = self._as_text(model, items)
        void = [not ids for ids in self._ids(model, texts)] if may_be_void else [False] * len(texts)
        texts = ["a" if is_void else text for text, is_void in zip(texts, void, strict=True)]

        def encode(numbers: list[int]) -> np.ndarray:
            options = {"prompt": self.prompt, "batch_size": len(numbers)}
            return model.encode([texts[n] for n in numbers], show_progress_bar=False, **options)

        width = next(model.parameters()).shape[-1]
        shapes, count = [self.shape(text) for text in texts], workers.count(device, width)
        vectors = Batcher(device, width).run(shapes, encode, count, "padded").astype(np.float32)
        vectors[void] = 0  # No model takes a text without a token.
        return vectors

    @locked
    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        model = self.model()
        return self._ids(model, self._as_text(model, texts))

    @property
    def max_tokens(self) -> int | None:
        return self.cell_tokens if _is_static(model := self.model()) else model.max_seq_length

    def _ids(self, model: Any, texts: Sequence[str]) -> list[list[int]]:
        if _is_static(model):
            return [e.ids for e in model.tokenizer.encode_batch(texts, add_special_tokens=False)]
        found = model.preprocess(list(texts), prompt=self.prompt)
        rows = zip(found["input_ids"], found["attention_mask"], strict=True)
        return [ids[mask > 0].tolist() for ids, mask in rows]

    def _as_text(self, model: Any, texts: Sequence[str]) -> Sequence[str]:
        """A space breaks up a special token that a text spells out."""
        added = model.tokenizer.added_tokens_decoder.values() if self.has_template else ()
        special = re.compile("|".join(re.escape(token.content) for token in added if token.special))
        if not special.pattern:
            return texts
        return [special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", t) for t in texts]

    def count_tokens(self, items: Sequence[str]) -> list[int]:
        return [len(ids) + 1 for ids in self.token_ids(items)]

    def shape(self, item: str) -> Row:
        return range(min(len(item) // 4, self.cell_tokens or MAX_SENTENCE_TOKENS) + 4)

    def keys(self, prefix: Row, items: Sequence[str], dtype: str) -> list[bytes]:
        unusual = (dtype != "float32" and dtype, self.cell_tokens, self.has_template and "template")
        settings = (self.source.revision, self.prompt, self.layers, *filter(None, unusual))
        keys = (repr((*settings, text)).encode() for text in items)
        return [hashlib.blake2b(key, digest_size=20).digest() for key in keys]

    def count_bytes(self) -> int:
        files = self.source.folder().rglob("*.safetensors")  # A static model is nothing else.
        return super().count_bytes() if self.depth else sum(path.stat().st_size for path in files)

    def for_timing(self) -> "SentenceBackend":
        whole = replace(self, layers=None)
        if whole.count_weights() <= _QUICK_WEIGHTS:  # Two layers would mostly tell the overhead.
            return whole
        return replace(self, layers=_TRIAL_LAYERS) if self.depth > _TRIAL_LAYERS else self


def _is_static(model: Any) -> bool:
    return hasattr(model.tokenizer, "encode_batch")  # Its tokenizer is the tokenizers library's.


@cache
def longest_of(source: ModelSource) -> int:
    """Return the most tokens that a model's own files allow."""
    stated = settings_of(source, "sentence_bert_config.json").get("max_seq_length")
    stated = stated or settings_of(source, "tokenizer_config.json").get("model_max_length")
    positions = settings_of(source, "config.json").get("max_position_embeddings")
    return min(filter(None, (stated, positions)), default=sys.maxsize)


@cache
def count_layers(source: ModelSource) -> int:
    """Count a model's layers: 0 if it is static, or if its transformer lies in a subfolder."""
    folder = source.folder()
    modules = "".join(path.read_text(encoding="utf-8") for path in folder.glob("modules.json"))
    is_transformer = not modules or 'Transformer"' in modules
    has_layers = is_transformer and (folder / "config.json").exists()
    return sizes_of(source).layers if has_layers else 0
