"""The files of the tables to train on are read when drawn, and only in part."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from autogluon_case.table.frames import as_frame

MAX_ROWS_READ = 20_000
_SUFFIXES = (".parquet", ".csv")

Tables: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[pd.DataFrame]


@dataclass(frozen=True, eq=False)
class TrainingTable:
    name: str
    content: Path | pd.DataFrame

    def sample(self, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        frame = self.content if isinstance(self.content, pd.DataFrame) else _read(self.content, rng)
        return as_frame(frame.iloc[rng.choice(len(frame), min(n_rows, len(frame)), replace=False)])


def list_tables(tables: Tables) -> list[TrainingTable]:
    """Return the training tables, from a folder or from what the user listed."""
    if isinstance(tables, str | os.PathLike):
        folder = Path(tables).expanduser()
        paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
        found = [
            TrainingTable(path.relative_to(folder).as_posix(), path)
            for path in paths
            if path.is_file()
        ]
        if not found:
            raise ValueError(f"{folder} is not a folder with Parquet or CSV files.")
        return found
    frames = [tables] if isinstance(tables, pd.DataFrame) else list(tables)
    if not frames or not all(isinstance(frame, pd.DataFrame) for frame in frames):
        raise TypeError("tables must be a folder, or one or more DataFrames.")
    return [TrainingTable(f"tables[{number}]", frame) for number, frame in enumerate(frames)]


def fingerprint(tables: list[TrainingTable]) -> str:
    """Return enough to tell that a resumed run was given other tables."""
    digest = hashlib.sha256()
    for table in tables:
        content = table.content
        mark = (
            content.stat().st_size
            if isinstance(content, Path)
            else (content.shape, content.head().to_csv())
        )
        digest.update(repr((table.name, mark)).encode())
    return digest.hexdigest()


def _read(path: Path, rng: np.random.Generator) -> pd.DataFrame:
    if path.suffix.lower() == ".csv":
        frame = pd.read_csv(path, nrows=MAX_ROWS_READ, index_col=False, low_memory=False)
        named = frame.loc[:, ~frame.columns.str.startswith("Unnamed: ")]
        if named.shape[1] <= max(1, frame.shape[1] / 2):
            raise ValueError("its first line is not a header of comma-separated column names")
        return named
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        group = int(rng.integers(max(1, file.num_row_groups)))
        batch = next(file.iter_batches(MAX_ROWS_READ, row_groups=[group]), None)
    return pd.DataFrame() if batch is None else batch.to_pandas()
