"""Predictors that were fitted in formats 1 to 4 have side columns of their own.

Such a predictor has saved its training rows with these columns, so its generator goes on writing
them, and every model of it, old or new, reads them.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.cells import CellEncoder, cell_hashes
from autogluon_case.encoders.ngrams import NgramEncoder
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.backend import Backend
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.heads.cell_inputs import HASHES, NUMBERS
from autogluon_case.plugin.side_column import Carrier, Columns
from autogluon_case.plugin.task import CellSettings
from autogluon_case.storage.state import record
from autogluon_case.table.cells import LONG_CELL_CHARS
from autogluon_case.table.spec import Table, TableSpec

_VECTORS, _TEXTS, _CELLS = "__case_vectors__", "__case_texts__", "__case_cells__"
_ROLES = {_VECTORS: "embedding", _TEXTS: "characters", _CELLS: "cells"}


def columns_of(roles: Sequence[str]) -> list[str]:
    """Return the old side columns that hold blocks of these roles."""
    return [name for name, role in _ROLES.items() if role in roles]


def carrier_of(params: dict[str, Any]) -> Carrier:
    """Return the carrier of a model with these hyperparameters that joins such a predictor."""
    if params.get("encoder") is None:
        return OldCarrier()
    settings = CellSettings.of(params)
    model = SentenceBackend.at(ModelSource.pin(settings.encoder), settings.prompt)
    return OldCarrier(cell_models={settings.block_name: (model, settings.template)})


@record("old carrier")
@dataclass
class OldCarrier(Carrier):
    has_vectors: bool = False
    texts: list[str] | None = None
    cells: list[str] | None = None
    cell_chars: int = LONG_CELL_CHARS
    is_format_1: bool = False
    cell_models: dict[str, tuple[SentenceBackend, str]] = field(default_factory=dict)
    device: str = "auto"
    scales: dict[str, tuple[float, float]] | None = None  # They were kept by column name.

    def pack(self, table: Table, blocks: Blocks) -> Columns:
        columns: Columns = {}
        if self.has_vectors:
            widths = {name: block.shape[1] for name, block in blocks.of("embedding").items()}
            heading = b"\0" + json.dumps(widths).encode() + b"\n"
            steps = np.hstack(
                [np.empty((len(table), 0), np.int8), *blocks.of("embedding").values()]
            )
            columns[_VECTORS] = [heading + row.tobytes() for row in steps]
        if self.texts is not None:
            columns[_TEXTS] = _as_json(table, self.texts, limit=self.cell_chars)
        if self.cells is not None:
            columns[_CELLS] = _as_json(table, self.cells, short=True)
        return columns

    def unpack(self, X: pd.DataFrame, roles: Sequence[str]) -> Blocks:
        blocks, present = Blocks(), [name for name in columns_of(roles) if name in X]
        if _VECTORS in present:
            blocks |= _vectors(X[_VECTORS].tolist())
        if _TEXTS in present:
            table = _from_json(X[_TEXTS])
            fields = list(table.frame), self.cell_chars
            counter = HashedNgrams(*fields, 2**15) if self.is_format_1 else NgramEncoder(*fields)
            blocks |= counter.encode(table)
        if _CELLS in present:
            texts = (table := _from_json(X[_CELLS])).frame
            for name, (model, template) in self.cell_models.items():
                encoder = CellEncoder(model, template, list(texts))
                blocks[name] = encoder.encode(table, Runtime(self.device))
            blocks[HASHES] = cell_hashes(table, list(texts))
            blocks[NUMBERS] = texts.apply(pd.to_numeric, errors="coerce").to_numpy(float)
            if self.scales is not None:
                means, spreads = np.transpose([self.scales.get(n, (np.nan, 1)) for n in texts])
                blocks[NUMBERS] = (blocks[NUMBERS] - means) / spreads
        return blocks

    def spread(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.rename(columns={name: (role, name) for name, role in _ROLES.items()})

    def gather(self, spread: pd.DataFrame) -> pd.DataFrame:
        return spread.rename(columns={(role, name): name for name, role in _ROLES.items()})

    @property
    def backends(self) -> list[Backend]:
        return [model for model, _ in self.cell_models.values()]

    def move(self, before: Path, here: Path) -> None:
        steps = 1 if here.parent.name == "models" else 2  # A fold lies one folder deeper.
        for model in self.backends:
            model.source.look_near(here.parents[steps], before.parents[steps])


@record("hashed n-grams")
@dataclass(frozen=True)
class HashedNgrams:
    """It counts n-grams as format 1 did."""

    columns: list[str]
    cell_chars: int
    n_features: int = 2**12

    def encode(self, table: Table) -> Blocks:
        options = {"analyzer": "char_wb", "ngram_range": (3, 4), "alternate_sign": False}
        counter = HashingVectorizer(n_features=self.n_features, norm=None, **options)
        # It refuses no texts at all.
        texts = {name: ["", *table.texts(name, limit=self.cell_chars)] for name in self.columns}
        return Blocks({f"characters of {n}": counter.transform(t)[1:] for n, t in texts.items()})


def _as_json(table: Table, columns: list[str], **options: Any) -> list[str]:
    texts = [table.texts(name, **options) for name in columns]
    rows = zip(*texts, strict=True) if columns else [()] * len(table)
    return [json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in rows]


def _from_json(column: pd.Series) -> Table:
    return Table(pd.DataFrame([json.loads(row) for row in column]), TableSpec({}))


def _vectors(rows: list[bytes]) -> Blocks:
    """A row opens with a zero and a line of JSON, or in format 1 with its count of equal blocks."""
    if count := rows[0][0]:
        widths = [(len(rows[0]) - 1) // count] * count
    else:
        widths = list(json.loads(rows[0][1 : rows[0].index(b"\n")]).values())
    total = sum(widths)
    steps = np.frombuffer(b"".join(row[-total:] for row in rows), dtype=np.int8).reshape(-1, total)
    parts = np.split(steps, np.cumsum(widths)[:-1], axis=1)
    return Blocks({f"embedding of {number}": part for number, part in enumerate(parts)})
