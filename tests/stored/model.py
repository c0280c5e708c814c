"""The model that the stored predictors name, rebuilt in a hub cache. Never change its numbers."""

import shutil
from pathlib import Path

import numpy as np
import torch
import transformers as hf

NAME = "autogluon-case-tests/tiny-llama"
_COMMIT = "1" * 40


def build(cache):
    repository = Path(cache) / f"models--{NAME.replace('/', '--')}"
    folder = repository / "snapshots" / _COMMIT
    config = hf.LlamaConfig(
        vocab_size=400,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=2048,
        rms_norm_eps=1e-6,
        tie_word_embeddings=False,
    )
    model = hf.LlamaForCausalLM(config)
    rng = np.random.RandomState(0)  # The one generator whose stream is promised not to change.
    for _, weight in sorted(model.named_parameters()):
        values = (weight.ndim == 1) + 0.2 * rng.standard_normal(tuple(weight.shape))
        weight.data = torch.tensor(values, dtype=torch.float32)
    model.save_pretrained(folder)
    shutil.copy(Path(__file__).with_name("tokenizer.json"), folder)
    hf.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"),
        bos_token="<bos>",
        eos_token="<eos>",
        pad_token="<pad>",
    ).save_pretrained(folder)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(_COMMIT)
