"""Rows a second on a CUDA card: our pass beside transformers' own, on real shapes.

The weights and tokens are random, so nothing is downloaded: ``python -m benchmarks.gpu``.
"""

import copy
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers as hf

from autogluon_case.engine.passes.backbone import Backbone
from autogluon_case.engine.passes.readout import Query, Readout
from benchmarks.common import markdown

PREFIX_TOKENS = 512
ROWS = {"short": (4096, 10, 40), "long": (1024, 60, 200)}  # How many, and their tokens.
READOUT = [(2 / 3, "mean"), (5 / 6, "last"), (2 / 3, "cells")]
CARD = torch.device("cuda")


def shape(kind: Any, layers: int, width: int, mlp: int, heads: int, keys: int, head: int) -> Any:
    sizes = {"hidden_size": width, "intermediate_size": mlp, "head_dim": head}
    counts = {"num_attention_heads": heads, "num_key_value_heads": keys}
    return kind(num_hidden_layers=layers, vocab_size=49152, **sizes, **counts)


SHAPES = {
    "SmolLM2-135M": shape(hf.LlamaConfig, 30, 576, 1536, 9, 3, 64),
    "SmolLM2-360M": shape(hf.LlamaConfig, 32, 960, 2560, 15, 5, 64),
    "Qwen3-0.6B": shape(hf.Qwen3Config, 28, 1024, 3072, 16, 8, 128),
    "Qwen3-4B": shape(hf.Qwen3Config, 36, 2560, 9728, 32, 8, 128),
    "Qwen3-8B": shape(hf.Qwen3Config, 36, 4096, 12288, 32, 8, 128),
}


@torch.inference_mode()
def own_pass(model: Any, prefix: list[int], rows: list[list[int]], size: int) -> None:
    """The prefix is cached once, and rows of like length go in batches of ``size``."""
    cache = model(torch.tensor([prefix], device=CARD), use_cache=True).past_key_values
    rows = sorted(rows, key=len)
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        ids = torch.tensor([row + [0] * (len(batch[-1]) - len(row)) for row in batch], device=CARD)
        (own := copy.deepcopy(cache)).batch_repeat_interleave(len(batch))
        model(ids, past_key_values=own).last_hidden_state.mean(1).cpu()


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    """The better of two runs. The first also warms up."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work(*arguments)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(config: Any) -> dict[str, float]:
    rng, readout = np.random.default_rng(0), Readout.at_depths(READOUT, config.num_hidden_layers)
    config.num_hidden_layers = readout.depth  # Both run the same layers.
    config.layer_types = ["full_attention"] * readout.depth
    with CARD:
        model = hf.AutoModel.from_config(config, dtype=torch.bfloat16).eval()
    ours = Backbone(copy.deepcopy(model), readout.depth, CARD)
    prefix = rng.integers(3, 49152, PREFIX_TOKENS).tolist()
    found: dict[str, float] = {}
    for name, (count, fewest, most) in ROWS.items():
        rows = [rng.integers(3, 49152, n).tolist() for n in rng.integers(fewest, most, count)]
        queries = [Query(row, [(0, 4), (4, 9)]) for row in rows]
        rate = count / seconds(ours.embed, prefix, queries, readout)
        peer = count / min(seconds(own_pass, model, prefix, rows, size) for size in (64, 256))
        found |= {
            f"{name}: ours": rate,
            f"{name}: transformers": peer,
            f"{name}: ratio": rate / peer,
        }
    return found


def main() -> None:
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    print(markdown(pd.DataFrame({name: measure(c) for name, c in SHAPES.items()}).T, digits=1))


if __name__ == "__main__":
    main()
