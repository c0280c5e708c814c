"""Tags and the user's own vectors become blocks for heads, and columns for trees."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from autogluon_case.encoders.blocks import Blocks, in_bytes, in_floats
from autogluon_case.encoders.projection import SAMPLE_ROWS, Projection
from autogluon_case.storage.state import record
from autogluon_case.table.cells import WHOLE
from autogluon_case.table.grams import count_tags
from autogluon_case.table.readings.lists import JOINT, Tags, Vectors
from autogluon_case.table.spec import Names, Table

_TAG_COLUMNS = _COMPONENTS = 32


@record("list encoder")
@dataclass(frozen=True)
class ListEncoder:
    """``tags`` has the ids of each column's commonest."""

    tags: dict[str, np.ndarray]
    vectors: dict[str, Projection]

    @classmethod
    def fit(cls, table: Table, among: Names = None) -> "ListEncoder":
        spec, tags, vectors = table.spec, {}, {}
        for name in spec.read_as(Tags, among=among):
            ids, rows_with = np.unique(_tags(table, name).indices, return_counts=True)
            order = np.argsort(-rows_with, kind="stable")[:_TAG_COLUMNS]
            tags[name] = ids[order[rows_with[order] > 1]]
        for name in (n for n in spec.read_as(Vectors, among=among) if not spec[n].width):
            filled = table.only([name]).take(table.frame[name].notna().to_numpy())
            sample = _matrix(filled.take(filled.rows_by_content(SAMPLE_ROWS)), name)
            sample = np.where(
                np.isnan(sample), np.ma.masked_invalid(sample).mean(0).filled(0), sample
            )
            vectors[name] = Projection.fit(sample.astype(np.float32), _COMPONENTS, standardize=True)
        return cls(tags, vectors)

    @property
    def columns(self) -> list[str]:
        return [*self.tags, *self.vectors]

    def encode(self, table: Table) -> Blocks:
        blocks = Blocks({f"tags of {name}": _tags(table, name) for name in self.tags})
        for name, projection in self.vectors.items():
            chunks = list(table.only([name]).chunks()) or [table]
            scaled = (np.nan_to_num(projection.scaled(_matrix(chunk, name))) for chunk in chunks)
            blocks[f"vectors of {name}"] = np.vstack([in_bytes(part) for part in scaled])
        return blocks

    def commonest_tags(self, blocks: Blocks) -> list[np.ndarray]:
        return [_has(blocks[f"tags of {name}"], ids) for name, ids in self.tags.items()]

    def components(self, blocks: Blocks) -> list[np.ndarray]:
        return [p.rotated(in_floats(blocks[f"vectors of {n}"])) for n, p in self.vectors.items()]


def _tags(table: Table, name: str) -> sparse.csr_matrix:
    return count_tags(
        [text.split(JOINT) if text else () for text in table.texts(name, limit=WHOLE)]
    )


def _has(counts: sparse.csr_matrix, ids: np.ndarray) -> np.ndarray:
    """Indexing the counts by column would take memory for every possible id."""
    found = np.zeros((counts.shape[0], len(ids) + 1), dtype=np.uint8)
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    found[rows, pd.Index(ids).get_indexer(counts.indices)] = 1
    return found[:, :-1]


def _matrix(table: Table, name: str) -> np.ndarray:
    reading = table.spec[name].reading
    assert isinstance(reading, Vectors)
    return reading.matrix(table.frame[name])
