"""Each cell gets one frozen sentence embedding."""

from dataclasses import dataclass

import numpy as np

from autogluon_case.encoders.blocks import CellVectors
from autogluon_case.encoders.run import Runtime
from autogluon_case.engine.bert_backend import BertBackend
from autogluon_case.engine.files.bundle import Need
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.running.cost import Timer, measure
from autogluon_case.engine.running.embedder import Embedder
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.storage.state import record
from autogluon_case.table.cells import text_hashes
from autogluon_case.table.sentences import cell_sentences
from autogluon_case.table.spec import Table

_TIMED_SENTENCES = 1024


def cell_model(
    source: ModelSource, prompt: str | None, dtype: str, runtime: Runtime
) -> SentenceBackend:
    """Return the sentence model that embeds cells, in int8 where that is asked for or faster."""
    if dtype not in ("auto", "float32", "int8"):
        raise ValueError(f"dtype must be 'auto', 'float32' or 'int8', got {dtype!r}.")
    model = SentenceBackend.at(source, prompt)
    rounds = dtype == "int8" or (dtype == "auto" and runtime.is_faster_in_int8())
    own = BertBackend.like(model) if rounds and source.is_sentence_model else None
    if dtype == "int8" and not own:
        raise ValueError(f"dtype='int8' needs a sentence model of BERT's make, not {source.name}.")
    return own or model


@record("cell encoder")
@dataclass(frozen=True)
class CellEncoder:
    model: SentenceBackend
    template: str
    columns: list[str]

    @property
    def source(self) -> ModelSource:
        return self.model.source

    def backend(self, runtime: Runtime) -> SentenceBackend:
        return runtime.place(self.model)

    def need(self, runtime: Runtime) -> Need:
        return Need(self.backend(runtime))

    def encode(self, table: Table, runtime: Runtime) -> CellVectors:
        index, sentences = cell_sentences(table, self.columns, self.template)
        with runtime.run(len(table)) as run:  # With no rows, one sentence still tells the width.
            vectors = run.embed(self.backend(runtime), [((), sentences or [""])], len(table))
        return CellVectors(index, vectors[: len(sentences)])

    def seconds(self, table: Table, runtime: Runtime, timer: Timer) -> float:
        """Return what ``encode`` would take."""
        _, sentences = cell_sentences(table, self.columns, self.template)
        backend = self.backend(runtime)
        some = sentences[:: 1 + len(sentences) // _TIMED_SENTENCES]
        speed = measure(backend, (), some, timer)
        new = Embedder(runtime.cache_dir).share_new(backend, (), some)
        return new * speed.per_token * speed.tokens * len(sentences) / len(some)


def cell_hashes(table: Table, columns: list[str]) -> np.ndarray:
    """Hash each cell's text with its column's name, for a network that learns its embeddings."""
    hashes = [text_hashes(table.texts(name, short=True)) for name in columns]
    return np.column_stack(hashes) ^ text_hashes(columns)


def cell_numbers(table: Table, columns: list[str]) -> np.ndarray:
    """Return each cell's amount, or NaN in a column that holds none."""
    gaps = np.full(len(table), np.nan)
    amounts = [n for n in columns if table.spec[n].reading.is_amount]
    return np.column_stack([table.numbers(n)[:, 0] if n in amounts else gaps for n in columns])
