"""Reads a table once with each reader and depth, and keeps the vectors and what they cost."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks, in_bytes
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.running import memory
from autogluon_case.planning.candidates import RECIPE_SETTINGS, Reader, Request
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target
from benchmarks.common import Dataset

ROWS = 768
_CONTEXT_ROWS = 100  # Only these lend their labels to a context, and they are in no fold.


class Kept(NamedTuple):
    """``seconds`` are those of the pass, with the model loaded."""

    blocks: Blocks
    seconds: float
    work: float


def rows_of(dataset: Dataset) -> tuple[Table, pd.Series]:
    """Return rows that are not among the other benchmarks' test rows. The folds' come first."""
    frame = dataset.split(ROWS + _CONTEXT_ROWS, seed=0)[0].reset_index(drop=True)
    labels = frame.pop(dataset.label)
    return Table.judge(frame), labels


def kept(dataset: Dataset, model: str, depth: int, folder: Path) -> Kept:
    path = folder / dataset.name / f"{Path(model).name} {depth}.pkl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.to_pickle(tuple(_read(dataset, model, depth)), path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    return Kept(*pd.read_pickle(path))


def _read(dataset: Dataset, model: str, depth: int) -> Kept:
    table, labels = rows_of(dataset)
    kind = "regression" if dataset.problem_type == "regression" else "classification"
    target = Target.read(labels.astype(object).mask(labels.index < ROWS), table, kind)
    request = Request(table, target, "auto", dict.fromkeys(RECIPE_SETTINGS), "auto", 0, "int8")
    reader = Reader.of(ModelSource.pin(model), request, is_alone=False)
    ways = reader.deep_ways(is_ours=True) + reader.shallow_ways()
    encoder = next(way for way in ways if way.depth == depth).encoder()
    work = encoder.count_work(table.take(slice(256)), ROWS)
    memory.vectors.clear()
    encoder.backend(runtime := Runtime()).model()
    with runtime.run(ROWS) as run:
        start = time.process_time()
        blocks = encoder.fit(table, np.arange(ROWS), run)
        seconds = time.process_time() - start
    scaled = {n: in_bytes((b - b.mean(axis=0)) / (b.std(axis=0) + 1e-6)) for n, b in blocks.items()}
    return Kept(Blocks(scaled), seconds, work)
