"""Each part that reads a table's text has its blocks and its cost."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from autogluon_case.encoders.base import ModelEncoder
from autogluon_case.encoders.blocks import Blocks, block_of, in_bytes
from autogluon_case.encoders.cellwise import CellwiseEncoder
from autogluon_case.encoders.ngrams import UNITS
from autogluon_case.encoders.prompt import MAX_POOLED_COLUMNS
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.token_means import TokenMeans
from autogluon_case.inspection.subject import Subject
from autogluon_case.planning.budget import Budget
from autogluon_case.table.cells import LONG_CELL_CHARS
from autogluon_case.table.spec import Table

_TIMED_ROWS = 48


class Part(NamedTuple):
    """``of_columns`` names the blocks that tell of one column alone. N-grams have no ``model``."""

    name: str
    blocks: Blocks
    of_columns: dict[str, list[str]]
    row_seconds: float
    megabytes: float = 0.0
    model: str = ""
    depth: int = 0


def text_parts(
    subject: Subject, table: Table, blocks: Blocks
) -> tuple[Part | None, list[Part], Part | None]:
    """Return the n-grams, the readers from the fastest, and depth 0 if no reader has it."""
    ngrams = None
    if counts := blocks.of(*UNITS):
        own = {c: [f"{unit} of {c}" for unit in UNITS] for c in subject.ngrams.columns}
        ngrams = Part("n-grams", counts, own, _row_seconds(subject.ngrams.encode, table, []))
    if subject.transformer is None or not (vectors := blocks.of("embedding")):
        return ngrams, [], None
    own_runtime = subject.transformer.runtime()
    runtime = replace(own_runtime, cache_dir=None, ray_workers=None, verbose=False)
    encoders, readers = subject.transformer.encoder_, []
    for member, encoder in encoders.members.items():
        if found := Blocks({n: b for n, b in vectors.items() if block_of(n)[0] == member}):
            readers.append(_reader(encoder, found, table, runtime))
    if not readers:  # Those of a very large table were narrowed together.
        whole = _reader(encoders, vectors, table, runtime)
        size = sum(each.backend(runtime).count_bytes() for each in encoders.parts) / 1e6
        readers = [whole._replace(name="the readers", megabytes=size)]
    has_layers = all(each.depth for each in encoders.parts)
    at_depth_0 = _at_depth_0(encoders, table, runtime) if has_layers else None
    return ngrams, sorted(readers, key=lambda part: part.row_seconds), at_depth_0


def _reader(encoder: ModelEncoder, blocks: Blocks, table: Table, runtime: Runtime) -> Part:
    def encode(rows: Table) -> None:
        with runtime.run(len(rows)) as run:
            encoder.encode(rows, run)

    # A causal model's state in one cell tells of the cells before it too.
    alone = encoder.pooled_columns if isinstance(encoder, CellwiseEncoder) else []
    own = {c: [n for n in blocks if block_of(n)[1] == f"cells {i}"] for i, c in enumerate(alone)}
    model, depth = encoder.source.name, encoder.depth
    seconds = _row_seconds(encode, table, encoder.columns)
    size = encoder.backend(runtime).count_bytes() / 1e6
    return Part(f"{Path(model).name} at depth {depth}", blocks, own, seconds, size, model, depth)


def _at_depth_0(like: ModelEncoder, table: Table, runtime: Runtime) -> Part:
    model = TokenMeans.at(like.source, in_int8=like.backend(runtime).dtype == "int8")
    pooled = table.most_varied(MAX_POOLED_COLUMNS, among=like.columns)
    encoder = CellwiseEncoder(model, like.columns, pooled, LONG_CELL_CHARS)
    with runtime.run(len(table)) as run:
        found = encoder.encode(table, run)
    scaled = {name: (b - b.mean(axis=0)) / (b.std(axis=0) + 1e-6) for name, b in found.items()}
    blocks = Blocks({f"embedding of depth 0, {name}": in_bytes(b) for name, b in scaled.items()})
    return _reader(encoder, blocks, table, runtime)


def _row_seconds(encode: Callable[[Table], object], table: Table, columns: list[str]) -> float:
    """Time it on rows that no cache holds: each of their varied cells opens with one more word."""
    rows, word = table.sample(_TIMED_ROWS + 1), str(uuid.uuid4().int % 1000)
    varied = table.most_varied(len(columns), among=columns) or columns[-1:]
    changed = {name: [f"{word} {text}" for text in rows.texts(name)] for name in varied}
    rows = Table(rows.frame.assign(**changed), table.spec)
    encode(rows.take(slice(1)))  # Loads the model.
    return Budget().stopwatch().once(lambda: encode(rows.take(slice(1, None)))) / (len(rows) - 1)
