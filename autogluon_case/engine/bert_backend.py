"""A sentence model of BERT's usual make runs on our own pass, without transformers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from autogluon_case.engine.files import checkpoint, hub, prepared
from autogluon_case.engine.files.hub import ModelUnavailableError
from autogluon_case.engine.files.prepared import Prepared
from autogluon_case.engine.files.token_table import has_table, token_table
from autogluon_case.engine.passes.rows import Row
from autogluon_case.engine.sentence import MAX_SENTENCE_TOKENS, SentenceBackend, longest_of
from autogluon_case.locking import locked
from autogluon_case.storage.state import record
from autogluon_case.table.formats import encode_texts

if TYPE_CHECKING:
    from autogluon_case.engine.passes.bert import Bert

_MARKS = 2  # [CLS] and [SEP].
_POOLINGS = {"mean": "mean", "cls": "cls", "pooling_mode_mean_tokens": "mean"}
_POOLINGS["pooling_mode_cls_token"] = "cls"
_UNUSUAL = ("default_prompt_name", "truncate_dim")
# transformers sets these of a tokenizer's normaliser from ``tokenizer_config.json``.
_NORMALISING = {"do_lower_case": "lowercase", "tokenize_chinese_chars": "handle_chinese_chars"}
_NORMALISING["strip_accents"] = "strip_accents"
_BATCH_TOKENS = 768
_TRIAL_LAYERS = 3


@record("bert model")
@dataclass(frozen=True)
class BertBackend(SentenceBackend):
    """It runs always in int8. ``longest`` is the most tokens that the model's own files allow."""

    pooling: str = "mean"
    normalises: bool = False
    longest: int = MAX_SENTENCE_TOKENS

    @classmethod
    def like(cls, model: SentenceBackend) -> "BertBackend | None":
        """Return this back end for a model, if sentence-transformers would do just what our pass
        does.
        """
        from autogluon_case.engine.quantized.bert_loops import LANES

        def settings(name: str) -> Any:
            return checkpoint.settings_of(model.source, name)

        config, modules, own = map(
            settings, ("config.json", hub.MODULES, "sentence_bert_config.json")
        )
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
            return None
        pooling = settings(f"{modules[1]['path']}/config.json")
        modes = [str(pooling.get("pooling_mode"))] * ("pooling_mode" in pooling)
        modes += [name for name, is_on in pooling.items() if "_mode_" in name and is_on]
        is_usual = (
            (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu")
            and config.get("position_embedding_type", "absolute") == "absolute"
            and config["hidden_size"] % (LANES * config["num_attention_heads"]) == 0
            and not (config.get("is_decoder") or own.get("do_lower_case") or model.has_template)
            and not any(map(settings("config_sentence_transformers.json").get, _UNUSUAL))
            and _tokenizer_is_its_file(
                settings("tokenizer_config.json"), settings(checkpoint.TOKENIZER)
            )
            and pooling.get("include_prompt", True)
            and len(modes) == 1
            and modes[0] in _POOLINGS
            and has_table(model.source)
            and "embeddings.LayerNorm.weight" in checkpoint.weights_of(model.source)
            and checkpoint.own_tokenizer(model.source).num_special_tokens_to_add(False) == _MARKS
        )
        if not is_usual:
            return None
        return cls(
            model.source,
            model.prompt,
            dtype="int8",
            pooling=_POOLINGS[modes[0]],
            normalises=len(kinds) == 3,
            longest=longest_of(model.source),
        )

    @property
    def max_tokens(self) -> int:
        asked = self.cell_tokens and self.cell_tokens + self._count_added()
        return min(self.longest, asked or MAX_SENTENCE_TOKENS)

    def model_key(self) -> tuple[object, ...]:
        """A checkpoint is loaded whole, and serves every depth."""
        is_held = prepared.is_held(self.source, self._name)
        return type(self), self.source, is_held and self.depth, *self.resolve()

    def load(self) -> "Bert":
        from autogluon_case.engine.passes.bert import Bert
        from autogluon_case.engine.running import threads, workers

        tokens = token_table(self.source, True)
        if held := prepared.read(self.source, self._name, "pt"):
            return Bert.restored(tokens, held)
        config = {"layer_norm_eps": 1e-12} | checkpoint.settings_of(self.source, "config.json")
        try:
            with workers.side_by_side(threads.count_threads()):
                return Bert.rounded(tokens, checkpoint.weights_of(self.source), config)
        except KeyError as error:
            raise ModelUnavailableError(
                f"{self.source.name!r} is missing the weights {error}. Download or save it again."
            ) from error

    def prepared(self, contexts: Sequence[Sequence[Row]]) -> dict[str, Prepared]:
        model = self.model()
        return {self._name: model.prepared(self.depth)} | model.tokens.prepared()

    def compute(self, prefix: Row, items: Sequence[str]) -> np.ndarray:
        from autogluon_case.engine.running import workers
        from autogluon_case.engine.running.batcher import Batcher

        model, rows, depth = self.model(), self.token_ids(items), self.depth

        def pooled(numbers: list[int]) -> np.ndarray:
            states, ends = model.states([rows[n] for n in numbers], depth)
            if self.pooling == "cls":
                return states[ends[:-1]]
            return np.array([own.mean(axis=0) for own in np.split(states, ends[1:-1])])

        device, width = self.resolve()[0], checkpoint.sizes_of(self.source).width
        batcher = Batcher(device, width, _BATCH_TOKENS)
        vectors = batcher.run(rows, pooled, workers.count(device, width), "packed")
        if self.normalises:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return vectors

    @locked  # A call changes the tokenizer's settings.
    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        most, tokenizer = self.max_tokens, checkpoint.own_tokenizer(self.source)
        tokenizer.no_padding()
        tokenizer.enable_truncation(most)
        tokenizer.encode_special_tokens = True
        prompted = [(self.prompt or "") + text for text in texts]
        return [each.ids for each in tokenizer.encode_batch_fast(prompted)]

    def keys(self, prefix: Row, items: Sequence[str], dtype: str) -> list[bytes]:
        return super().keys(prefix, items, "int8, own pass")

    def for_timing(self) -> "BertBackend":
        return replace(self, layers=min(self.depth, _TRIAL_LAYERS))

    @property
    def _name(self) -> str:
        return f"bert-{self.depth}"

    def _count_added(self) -> int:
        prompt = encode_texts(checkpoint.own_tokenizer(self.source), [self.prompt or ""])[0]
        return _MARKS + len(prompt)


def _tokenizer_is_its_file(config: dict[str, Any], file: dict[str, Any]) -> bool:
    own = file.get("normalizer") or {}
    pairs = (
        (config[one], own[two]) for one, two in _NORMALISING.items() if one in config and two in own
    )
    return config.get("truncation_side", "right") == "right" and all(a == b for a, b in pairs)
