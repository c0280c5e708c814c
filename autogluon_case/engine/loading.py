"""Reads tokenizers, configurations and weights. Remote code and pickled weights stay off."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch

from autogluon_case.engine.source import ModelSource, ModelUnavailableError

# Where the text model sits in a multimodal Gemma 3 checkpoint, by the version that saved it.
_WRAPPED_BACKBONE = (
    r"^(?:language_model\.model|model\.language_model|language_model(?!\.lm_head))\."
)


@contextmanager
def reading(source: ModelSource) -> Iterator[str]:
    """The model's folder, with transformers' load reports off and its errors explained."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    folder = source.folder()
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield str(folder)
    except (OSError, ValueError, SafetensorError) as error:
        raise ModelUnavailableError(
            f"Could not load {source.name!r} (revision {source.revision}). It needs config.json, "
            f"tokenizer files and safetensors weights, and no custom code. {error}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@lru_cache(maxsize=4)
def load_tokenizer(source: ModelSource) -> Any:
    from transformers import AutoTokenizer

    with reading(source) as folder:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


@lru_cache(maxsize=4)
def load_config(source: ModelSource) -> Any:
    from transformers import AutoConfig

    with reading(source) as folder:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def text_config(source: ModelSource) -> Any:
    return load_config(source).get_text_config()


def window(source: ModelSource) -> int:
    """The longest sequence that the model reads."""
    return int(getattr(text_config(source), "max_position_embeddings", None) or 2048)


@lru_cache(maxsize=2)
def load_token_embeddings(source: ModelSource) -> torch.Tensor:
    model = load_model(source, torch.float32, layers=1)
    return model.get_input_embeddings().weight.detach().clone()


def shortened(config: Any, layers: int) -> dict[str, Any]:
    """The settings that leave a model with its first layers."""
    kinds = getattr(config, "layer_types", None)
    return {"num_hidden_layers": layers} | ({"layer_types": kinds[:layers]} if kinds else {})


def load_model(
    source: ModelSource, dtype: torch.dtype, *, head: bool = False, layers: int | None = None
) -> Any:
    """The text model on the CPU: its first ``layers``, and its language-model head if asked."""
    from transformers import AutoModel, AutoModelForCausalLM

    options: dict[str, Any] = {}
    config = load_config(source)
    options["config"] = copy.deepcopy(
        config.text_config if config.model_type == "gemma3" else config
    )
    if layers is not None:
        text = options["config"].get_text_config()
        text.update(shortened(text, layers))
    if config.model_type == "gemma3":
        options["key_mapping"] = {
            _WRAPPED_BACKBONE: "model." if head else "",
            r"^language_model\.lm_head\.": "lm_head.",
        }
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # The fused kernels leave soft-capping out.
    with reading(source) as folder:
        model, report = (AutoModelForCausalLM if head else AutoModel).from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    # Sentence models are saved without BERT's pooler, which nothing here reads.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ModelUnavailableError(
            f"{source.name!r} is missing {len(missing)} weights, such as {missing[0]!r}. "
            "Download or save it again."
        )
    return model.eval()
