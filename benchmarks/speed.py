"""Embedding speed, memory and error, in floats, beside the cache-copy method and the CPU's limit.

Each method runs in a process of its own, so that its peak memory is its own.
"""

import copy
import inspect
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from autogluon_case.encoders.prompt import Prompt
from autogluon_case.encoders.recipes import RECIPES
from autogluon_case.engine.causal import CausalBackend
from autogluon_case.engine.files.loading import load_model, text_config
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.linear import Linear
from autogluon_case.engine.passes.pooling import pool
from autogluon_case.engine.passes.readout import Query
from autogluon_case.engine.passes.rows import batching_order
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target
from benchmarks.common import Dataset, markdown, parser, read_manifest

COPY_BATCH = 16
TURN_ROWS = 128
ERROR_ROWS = 16
# (table, recipe, rows timed)
CASES = [
    ("wine_vivino_price", "plain", 500),
    ("michelin", "plain", 96),
    ("wine_vivino_price", "paper", 128),
    ("michelin", "paper", 48),
]

Measured = tuple[dict[str, float], np.ndarray | None]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_own_process(work: Callable[[], Any]) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()


def matmul_rate(dtype: torch.dtype) -> float:
    """FLOP/s of the fastest kernel that we know of, on the model's own shapes."""
    rates = []
    for n_in, n_out in ((576, 1536), (1536, 576)):
        linear, x = Linear(torch.randn(n_out, n_in).to(dtype)), torch.randn(1024, n_in).to(dtype)
        seconds = np.median([timed(partial(linear, x))[0] for _ in range(100)])
        rates.append(2 * 1024 * n_in * n_out / seconds)
    return float(max(rates))


def flops(backend: CausalBackend, prefix: int, queries: list[Query]) -> float:
    """Per row, sharing none. A last layer read at one token needs only the others' keys."""
    config = text_config(backend.source)
    width, keys = config.hidden_size, config.num_key_value_heads * config.head_dim
    lengths = np.array([len(query.ids) for query in queries])
    per_token = 2 * width * (2 * width + 3 * config.intermediate_size) + 4 * width * (
        prefix + lengths / 2
    )
    full_tokens = (
        lengths * backend.readout.depth - (lengths - 1) * backend.readout.ends_on_last_token
    )
    return float(
        np.mean(full_tokens * per_token + lengths * backend.readout.depth * 4 * width * keys)
    )


def engine(backend: CausalBackend, prefix: list[int], queries: list[Query]) -> Measured:
    backbone = backend.model()
    priming, _ = timed(lambda: backbone.primed(prefix))
    latency = np.median(
        [timed(partial(backend.embed, prefix, [query]))[0] for query in queries[:5]]
    )
    # In turns, because a shared machine's speed drifts.
    rates, times, parts = [], [], []
    order = sorted(range(len(queries)), key=lambda row: batching_order(queries[row].ids))
    for start in range(0, len(queries), TURN_ROWS):
        rates.append(matmul_rate(backbone.dtype))
        turn = [queries[row] for row in order[start : start + TURN_ROWS]]
        seconds, part = timed(partial(backend.embed, prefix, turn))
        times.append(seconds)
        parts.append(part)
    rates.append(matmul_rate(backbone.dtype))
    seconds, vectors = sum(times), np.vstack(parts)[np.argsort(order)]
    limit = float(np.mean(rates)) / flops(backend, len(prefix), queries)
    speed = {"rows/s": len(queries) / seconds, "priming s": priming, "one row s": float(latency)}
    return speed | {"peak GB": peak_gigabytes(), "limit rows/s": limit}, vectors


def cache_copy(backend: CausalBackend, prefix: list[int], queries: list[Query]) -> Measured:
    """transformers, with the prefix's cache copied for each batch. Same layers and dtype."""
    model = load_model(backend.source, backend.resolve()[1])
    if backend.readout.depth < len(model.layers):
        model.layers, model.norm = model.layers[: backend.readout.depth], torch.nn.Identity()
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    def embed(part: list[Query]) -> torch.Tensor:
        copied = copy.deepcopy(primed)
        copied.batch_repeat_interleave(len(part))
        batch = Batch([query.ids for query in part])
        # Padding goes on the right, where a causal model does not see it.
        hidden = model(
            batch.ids[batch.grid], output_hidden_states=True, **{name: copied}
        ).hidden_states
        states = {
            tap.layer: hidden[tap.layer].flatten(0, 1)[batch.grid_slot].float()
            for tap in backend.readout.taps
        }
        if backend.readout.ends_on_last_token:
            states[backend.readout.depth] = states[backend.readout.depth][batch.last]
        return pool(backend.readout, states, batch, part)

    with torch.inference_mode():
        priming, primed = timed(lambda: model(torch.tensor([prefix]), use_cache=True)[name])
        latency = min(timed(partial(embed, [query]))[0] for query in queries[:2])
        parts = [
            queries[start : start + COPY_BATCH] for start in range(0, len(queries), COPY_BATCH)
        ]
        seconds, vectors = timed(lambda: torch.cat([embed(part) for part in parts]).numpy())
    speed = {"rows/s": len(queries) / seconds, "priming s": priming, "one row s": latency}
    return speed | {"peak GB": peak_gigabytes()}, vectors


def measure(table: Dataset, recipe: str, rows: int) -> pd.DataFrame:
    train, test = table.split(512, seed=0)
    features = Table.judge(train.drop(columns=table.label))
    prompt = Prompt.for_table(
        features, ModelSource.pin(DEFAULT_MODEL), RECIPES[recipe], table.label, 0
    )
    chooser = prompt.chooser(features, Target.read(train[table.label], features))
    prefix = chooser.guarded(prompt.row_format().header()).prefixes[0].tolist()
    queries = prompt.queries(Table(test.head(rows), features.spec))
    backend = CausalBackend(prompt.source, prompt.readout(), device="cpu")
    methods = {
        "engine": partial(engine, backend, prefix, queries),
        "cache copy": partial(cache_copy, backend, prefix, queries[: max(COPY_BATCH, rows // 4)]),
    }
    in_float32 = CausalBackend(prompt.source, prompt.readout(), device="cpu", dtype="float32")
    exact = in_own_process(partial(in_float32.embed, prefix, queries[:ERROR_ROWS]))
    results = {}
    for name, method in methods.items():
        results[name], vectors = in_own_process(method)
        if vectors is not None:
            # Against the spread between rows: all rows point the same way, so cosines hide errors.
            error = np.linalg.norm(vectors[:ERROR_ROWS] - exact) / np.linalg.norm(
                exact - exact.mean(0)
            )
            results[name]["error"] = float(error)
    tokens = np.mean([len(query.ids) for query in queries])
    print(
        f"\n{table.name}, {recipe} recipe: {len(prefix)}-token prefix, {tokens:.0f} tokens a row\n"
    )
    return pd.DataFrame(results).T


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    args = options.parse_args()
    tables = read_manifest(args.tables)
    for name, recipe, rows in (CASES[number] for number in args.cases):
        results = measure(tables[name], recipe, rows)
        ours, copied = results.loc["engine"], results.loc["cache copy"]
        print(markdown(results, digits=2))
        print(
            f"{ours['rows/s'] / copied['rows/s']:.1f}x the cache-copy method, "
            f"in {ours['peak GB'] / copied['peak GB']:.0%} of its memory, "
            f"at {ours['rows/s'] / ours['limit rows/s']:.0%} of the limit",
            flush=True,
        )


if __name__ == "__main__":
    main()
