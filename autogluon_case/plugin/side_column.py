"""Blocks ride through AutoGluon's frames to our own models in one side column.

It is left out of the feature metadata. AutoGluon gives a model only the features listed there, so
no other model sees it. A value is a tuple of bytes: a heading that all rows share, with a line of
JSON for each block, and then the row's part of each block.
"""

import json
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autogluon_case.encoders.blocks import Block, Blocks, CellVectors, role_of
from autogluon_case.engine.backend import Backend
from autogluon_case.storage.state import record
from autogluon_case.table import grams
from autogluon_case.table.spec import Table

NAME = "__case_blocks__"

Columns = dict[str, list[Any]]


@record("carrier")
class Carrier:
    """A generator packs with one, and a model unpacks with one."""

    def pack(self, table: Table, blocks: Blocks) -> Columns:
        lines, parts = [], []
        for name, block in blocks.items():
            layout, dtype, own = _packed(block)
            lines.append(json.dumps([name, layout, dtype, len(own)]) + "\n")
            parts += own
        return {NAME: list(zip(["".join(lines).encode()] * len(table), *parts, strict=True))}

    def unpack(self, X: pd.DataFrame, roles: Sequence[str]) -> Blocks:
        """Of blocks with one name, from several generators, every embedding is kept."""
        parts, blocks = zip(*X[NAME], strict=True), Blocks()
        for number, line in enumerate(next(parts)[0].splitlines()):
            name, layout, dtype, count = json.loads(line)
            own = list(islice(parts, count))
            name += f" ({number})" * (name in blocks and role_of(name) == "embedding")
            if role_of(name) in roles and name not in blocks:
                blocks[name] = _unpacked(layout, dtype, own)
        return blocks

    def spread(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return ``X`` with its side column spread into one for each part, named by role."""
        if NAME not in X:
            return X
        lines = map(json.loads, X[NAME].iloc[0][0].splitlines())
        roles = [role_of(name) for name, _, _, count in lines for _ in range(count)]
        # All rows have one heading, so it may go with any part.
        names = [(role, number) for number, role in enumerate([(roles or [""])[0], *roles])]
        parts = pd.DataFrame(X[NAME].tolist(), X.index, pd.Index(names, tupleize_cols=False))
        return pd.concat([X.drop(columns=NAME), parts], axis=1)

    def gather(self, spread: pd.DataFrame) -> pd.DataFrame:
        names = sorted((name for name in spread if isinstance(name, tuple)), key=lambda n: n[1])
        rows = list(zip(*(spread[name] for name in names), strict=True))
        return attached(spread.drop(columns=names), [{NAME: rows}] if names else [])

    @property
    def backends(self) -> list[Backend]:
        """Return the pretrained models that it runs."""
        return []

    def move(self, before: Path, here: Path) -> None:
        """Its model has been loaded from another folder than it was saved in."""


def attached(frame: pd.DataFrame, packed: Sequence[Columns]) -> pd.DataFrame:
    """Return ``frame`` with what one generator or several have packed for its rows."""
    columns = {name: values for each in packed for name, values in each.items()}
    if len(own := [each[NAME] for each in packed if NAME in each]) > 1 and len(frame):
        heading = (b"".join(rows[0][0] for rows in own),)
        columns[NAME] = [sum((part[1:] for part in row), heading) for row in zip(*own, strict=True)]
    sides = (pd.Series(values, frame.index, object, name) for name, values in columns.items())
    return pd.concat([frame, *sides], axis=1, copy=False) if columns else frame


def _packed(block: Block) -> tuple[str, str, list[list[bytes]]]:
    if isinstance(block, CellVectors):  # Equal cells share their bytes, in a pickle too.
        vectors = [row.tobytes() for row in block.table.astype(np.float16)]
        return "cells", "<f2", [[vectors[n] for n in column] for column in block.index.T.tolist()]
    if sparse.issparse(block):
        entries = grams.packed(block)
        rows = [entries[start:stop].tobytes() for start, stop in pairwise(block.indptr.tolist())]
        return "counts", "<u4", [rows]
    return "dense", block.dtype.str, [[row.tobytes() for row in block]]


def _unpacked(layout: str, dtype: str, parts: list[tuple[bytes, ...]]) -> Block:
    def matrix(rows: Sequence[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(rows), dtype).reshape(len(rows), -1)

    if layout == "cells":
        numbers: dict[bytes, int] = {}
        index = [[numbers.setdefault(cell, len(numbers)) for cell in column] for column in parts]
        return CellVectors(np.array(index).T.copy(), matrix(list(numbers)))
    if layout == "counts":
        ends = np.cumsum([0, *map(len, parts[0])]) // np.dtype(dtype).itemsize
        return grams.unpacked(np.frombuffer(b"".join(parts[0]), dtype), ends)
    return matrix(parts[0])
