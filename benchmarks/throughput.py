"""Rows a second beside e5 and the CPU's limit: as the CPU is, held to AVX2, and beside other work.

The methods take turns on the same rows, because a shared machine's speed drifts.
"""

import multiprocessing
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import torch

from autogluon_case import CASETransformer
from autogluon_case.encoders.primed import PrimedEncoder
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.bert_backend import BertBackend
from autogluon_case.engine.files.loading import load_tokenizer, text_config
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.readout import Query
from autogluon_case.engine.quantized import int8
from autogluon_case.engine.running import hardware
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.planning.candidates import RECIPE_SETTINGS, Reader, Request
from autogluon_case.planning.catalogue import DEFAULT_MODEL, DEFAULT_SENTENCE_MODEL, SMALLEST_MODEL
from autogluon_case.table.cells import column_texts
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target
from benchmarks.common import Dataset, markdown, parser, read_manifest
from benchmarks.contenders import SKRUB_CARDINALITY
from benchmarks.speed import flops, in_own_process, matmul_rate, timed

ROWS_A_TURN = {"wine_vivino_price": 256, "airbnb_nyc": 384, "clothing_reviews": 48}
LARGE, SMALL, TURNS = 16_000, 512, 3
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
CPU = torch.device("cpu")
FLOAT = str(hardware.choose_dtype("auto", CPU)).removeprefix("torch.")

Method = Callable[[pd.DataFrame], object]


class Primed:
    """SmolLM2 runs past the caches: 25 plain layers for a small ``train``, else 8 terse ones."""

    def __init__(self, train: pd.DataFrame, label: str, dtype: str) -> None:
        self.table, source = Table.judge(train.drop(columns=label)), ModelSource.pin(DEFAULT_MODEL)
        target, unset = Target.read(train[label], train), dict.fromkeys(RECIPE_SETTINGS)
        reader = Reader.of(source, Request(self.table, target, "auto", unset, "auto", 0, dtype))
        is_large = len(train) > SMALL
        encoder = reader.at(8 if is_large else 25)._replace(is_terse=is_large).encoder()
        assert isinstance(encoder, PrimedEncoder)
        self.prompt = prompt = encoder.prompt
        context = prompt.chooser(self.table, target).guarded(prompt.row_format().header())
        self.prefix = context.prefixes[0].tolist()
        self.backend = encoder.backend(Runtime("cpu", dtype))
        self.backbone = self.backend.load()  # Its own, since a process keeps only a few.

    def queries(self, rows: pd.DataFrame) -> list[Query]:
        return self.prompt.queries(Table(rows, self.table.spec))

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        return self.backbone.embed(self.prefix, self.queries(rows), self.backend.readout)

    def limit(self, rows: pd.DataFrame) -> float:
        """Rows a second if there were only matmuls. Attention's are never in int8."""
        queries, width = self.queries(rows), text_config(self.backend.source).hidden_size
        rate = matmul_rate(self.backbone.dtype)
        alone, whole = (
            flops(self.backend, 0, queries),
            flops(self.backend, len(self.prefix), queries),
        )
        own = int8_rate(width) if self.backend.dtype == "int8" else rate
        return 1 / (alone / own + (whole - alone) / rate)


def int8_rate(width: int) -> float:
    product = int8.Packed(torch.ones(1536, width, dtype=torch.int8), torch.ones(1536))
    x = torch.ones(1024, width, dtype=torch.uint8)
    return (
        2
        * 1024
        * 1536
        * width
        / float(np.median([timed(partial(product, x))[0] for _ in range(100)]))
    )


def e5_methods(features: pd.DataFrame) -> dict[str, Method]:
    import skrub
    from sentence_transformers import SentenceTransformer

    texts = features.select_dtypes(object)
    names = [name for name in texts if texts[name].nunique() >= SKRUB_CARDINALITY]
    shipped = {name: skrub.LLMEncoder().fit(features[name].dropna().head(200)) for name in names}
    model = SentenceTransformer(DEFAULT_SENTENCE_MODEL, device="cpu", model_kwargs={"dtype": FLOAT})

    def ours(name: str) -> Method:
        backend = BertBackend.like(SentenceBackend.at(ModelSource.pin(name)))
        assert backend
        return lambda rows: backend.embed((), cells(rows))

    def cells(rows: pd.DataFrame) -> list[str]:
        return sorted({text for name in names for text in column_texts(rows[name], short=True)})

    return {
        "skrub's e5": lambda rows: [each.transform(rows[name]) for name, each in shipped.items()],
        "e5, tuned": lambda rows: model.encode(cells(rows), batch_size=16, show_progress_bar=False),
        "our e5, int8": ours(DEFAULT_SENTENCE_MODEL),
        "our MiniLM, int8": ours(SMALLEST_MODEL),
    }


def speeds(methods: dict[str, Method], rows: pd.DataFrame, size: int) -> pd.DataFrame:
    def seconds(parts: list[pd.DataFrame]) -> pd.Series:
        turns = [{n: timed(partial(run, part))[0] for n, run in methods.items()} for part in parts]
        return pd.DataFrame(turns).median()

    one_row = seconds([rows.iloc[[-number]] for number in range(1, 6)])  # Primes, too.
    many = seconds([rows.iloc[size * turn :][:size] for turn in range(TURNS)])
    return pd.DataFrame({"rows/s": size / many, "one row s": one_row})


def compare(table: Dataset) -> str:
    warnings.simplefilter("ignore")
    train, test = table.split(LARGE, 0, TURNS * ROWS_A_TURN[table.name] + 5)
    features = train.drop(columns=table.label)
    primed = {
        f"SmolLM2 for {rows:,} rows, {dtype}": Primed(train.head(rows), table.label, dtype)
        for rows in (SMALL, LARGE)
        for dtype in ("int8", FLOAT)
    }
    tokens = CASETransformer(depth=0, verbose=False).fit(features, train[table.label])
    default = CASETransformer(verbose=False).fit(features[:SMALL], train[table.label][:SMALL])
    methods: dict[str, Method] = {f"nothing set: {default.depths_}": default.transform, **primed}
    methods |= {"depth 0": tokens.transform, **e5_methods(features)}
    found = speeds(methods, test, ROWS_A_TURN[table.name])
    found["against skrub's e5"] = found["rows/s"] / found.loc["skrub's e5", "rows/s"]
    for name, method in primed.items():
        found.loc[name, "layers"] = method.backend.readout.depth
        found.loc[name, "limit rows/s"] = method.limit(test)
    tokenizer = load_tokenizer(tokens.encoder_.source)
    cells = [column_texts(features[name], short=True) for name in tokens.columns_]
    ours = min(timed(partial(tokens.transform, features))[0] for _ in range(TURNS))
    ratios = [
        ours / min(timed(lambda t=texts: list(map(tokenizer, t)))[0] for _ in range(TURNS))  # type: ignore[misc]
        for texts in (cells, [list(set(column)) for column in cells])
    ]
    return (
        f"{markdown(found, digits=2)}Depth 0 takes {ratios[0]:.2f} times the tokenizer's time on "
        f"the same cells, and {ratios[1]:.2f} times its time on the distinct ones.\n"
    )


def spin() -> None:
    while True:
        pass


@contextmanager
def other_work() -> Iterator[None]:
    """As many busy processes as cores, so that a fair share is half of the CPU."""
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=spin) for _ in range(joblib.cpu_count())]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()


def beside_other_work(table: Dataset) -> str:
    train, test = table.split(SMALL, 0, 400)
    methods: dict[str, Method] = {"int8": Primed(train, table.label, "int8")}
    idle = speeds(methods, test, 128)
    with other_work():
        busy = speeds(methods, test, 128)
    return markdown(pd.concat([idle, busy]).set_axis(["idle", "busy"]), digits=2)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--parts", nargs="*", default=["native", "AVX2", "busy"])
    options.add_argument("--subset", nargs="+", default=list(ROWS_A_TURN))
    args = options.parse_args()
    tables = read_manifest(args.tables)
    for part in args.parts:
        for name in args.subset[: 1 if part == "busy" else None]:
            work = partial(beside_other_work if part == "busy" else compare, tables[name])
            with mock.patch.dict(os.environ, AVX2 if part == "AVX2" else {}):
                print(f"\n{name}, {part}\n\n{in_own_process(work)}", flush=True)


if __name__ == "__main__":
    main()
