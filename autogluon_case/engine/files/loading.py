"""transformers loads a model's parts here. Remote code and pickled weights stay off."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from autogluon_case.engine.files.hub import ModelUnavailableError
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.locking import guard_forks, locked

if TYPE_CHECKING:
    import torch

# Where the text model sits in a multimodal Gemma 3 checkpoint, by the version that saved it.
_WRAPPED_BACKBONE = (
    r"^(?:language_model\.model|model\.language_model|language_model(?!\.lm_head))\."
)


@contextmanager
def reading(source: ModelSource) -> Iterator[str]:
    """Yield the model's folder, with transformers' load reports off and its errors explained."""
    guard_forks()
    from safetensors import SafetensorError
    from transformers.utils import logging

    folder = source.folder()
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with _missing_weights() as missing:
            yield str(folder)
    except (ImportError, OSError, ValueError, SafetensorError) as error:
        raise ModelUnavailableError(
            f"Could not load {source.name!r} (revision {source.revision}). It needs config.json, "
            f"tokenizer files and safetensors weights, and no custom code. {error}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    if missing:
        raise ModelUnavailableError(
            f"{source.name!r} is missing {len(missing)} weights: {sorted(missing)[:8]}. "
            "Download or save it again. If they are an adapter's, upgrade transformers or merge it."
        )


@contextmanager
def _missing_weights() -> Iterator[set[str]]:
    """Collect the names of the weights that transformers fills at random meanwhile.

    It tells only its log when sentence-transformers calls it, or the folder holds an adapter.
    """
    from transformers import modeling_utils
    from transformers.integrations import peft

    missing: set[str] = set()
    report = modeling_utils.log_state_dict_report

    def note(*args: Any, loading_info: Any, **options: Any) -> None:
        # Sentence models are saved without BERT's pooler, which nothing here reads.
        missing.update(key for key in loading_info.missing_keys if not key.startswith("pooler."))
        report(*args, loading_info=loading_info, **options)

    modeling_utils.log_state_dict_report = peft.log_state_dict_report = note
    try:
        yield missing
    finally:
        modeling_utils.log_state_dict_report = peft.log_state_dict_report = report


@lru_cache(maxsize=16)
@locked  # transformers imports lazily, which two threads cannot do at once.
def load_tokenizer(source: ModelSource) -> Any:
    """Load a model's tokenizer, once in a process."""
    from transformers import AutoTokenizer

    with reading(source) as folder:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


@lru_cache(maxsize=16)
@locked
def load_config(source: ModelSource) -> Any:
    """Load a model's configuration, once in a process."""
    from transformers import AutoConfig

    with reading(source) as folder:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def text_config(source: ModelSource) -> Any:
    """Return the configuration of the text model, which may lie inside a multimodal one."""
    return load_config(source).get_text_config()


def is_plain(source: ModelSource) -> bool:
    """Tell whether its weights are those of its type's layers, and so may be loaded in part."""
    configs = (load_config(source), text_config(source))
    quantised = any(getattr(config, "quantization_config", None) for config in configs)
    return not quantised and not (source.folder() / "adapter_config.json").exists()


def shortened(config: Any, layers: int) -> dict[str, Any]:
    """Return the settings that leave a model with its first layers."""
    kinds = getattr(config, "layer_types", None)
    return {"num_hidden_layers": layers} | ({"layer_types": kinds[:layers]} if kinds else {})


@locked
def load_model(
    source: ModelSource, dtype: torch.dtype, *, head: bool = False, layers: int | None = None
) -> Any:
    """Load the text model on the CPU, with its language-model head if asked.

    Of a plain checkpoint only that is read, and only its first ``layers``. Any other is loaded
    whole, exactly as transformers would for generating text.
    """
    from transformers import AutoModel, AutoModelForCausalLM, FineGrainedFP8Config

    config, plain = load_config(source), is_plain(source)
    if (source.folder() / "adapter_config.json").exists() and not find_spec("peft"):
        raise ModelUnavailableError(f"{source.name!r} holds an adapter: pip install peft")
    wrapped, options = config.model_type == "gemma3", {}
    if plain:
        options["config"] = copy.deepcopy(config.text_config if wrapped else config)
        if layers is not None:
            text = options["config"].get_text_config()
            text.update(shortened(text, layers))
    if plain and wrapped:
        options["key_mapping"] = {
            _WRAPPED_BACKBONE: "model." if head else "",
            r"^language_model\.lm_head\.": "lm_head.",
        }
    if (getattr(config, "quantization_config", None) or {}).get("quant_method") == "fp8":
        # Beside a card, transformers would else keep layers that only that card can run.
        options["quantization_config"] = FineGrainedFP8Config(dequantize=True)
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # The fused kernels leave soft-capping out.
    with reading(source) as folder:
        model = (AutoModel if plain and not head else AutoModelForCausalLM).from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            **options,
        )
    if plain and wrapped:
        # Saving would else undo the mapping, and write the wrapper's names beside a text config.
        model._weight_conversions = []
    if not plain and not head:
        model = getattr(model.base_model, "language_model", model.base_model)
    return model.eval()
