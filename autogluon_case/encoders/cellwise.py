"""This encoder's model reads each text alone, with no context and no label."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autogluon_case.encoders.base import Cost, ModelEncoder
from autogluon_case.encoders.blocks import Blocks, in_bytes
from autogluon_case.encoders.projection import SAMPLE_ROWS, Projection
from autogluon_case.encoders.run import Run, Runtime
from autogluon_case.engine.files.checkpoint import own_tokenizer
from autogluon_case.engine.running.cost import Timer, measure
from autogluon_case.engine.running.embedder import Embedder
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.engine.token_means import TokenMeans
from autogluon_case.storage.state import record
from autogluon_case.table.formats import both_ends
from autogluon_case.table.spec import Table

_PCA_PASSES = 8  # Fitting it takes as long as applying it so many times.
_MARKS = 4  # Tokens that a sentence model adds to a text.
_OF = ": "


@record("cellwise encoder")
@dataclass
class CellwiseEncoder(ModelEncoder):
    """It makes a block for each pooled column, and one for the others together.

    Their cells are joined into one text, or else read one by one, and their vectors added up.
    With ``end_tokens``, a longer text is brought down to so many by leaving out its middle.
    """

    model: SentenceBackend | TokenMeans
    columns: list[str]
    pooled_columns: list[str]
    cell_chars: int
    joins_rest: bool = True
    end_tokens: int | None = None

    def backend(self, runtime: Runtime) -> SentenceBackend | TokenMeans:
        return runtime.place(self.model)

    def describe(self) -> str:
        if self.depth:
            return f"{self.source.name} at a depth of {self.depth}"
        return f"{self.source.name} at a depth of 0 ({self.cell_chars:,} characters of a cell)"

    def encode(self, table: Table, run: Run) -> Blocks:
        numbers: dict[str, int] = {}
        codes = {
            name: [numbers.setdefault(text, len(numbers)) for text in texts]
            for name, texts in self._texts(table).items()
        }
        vectors = run.embed(self.backend(run.runtime), [((), list(numbers))], len(table))
        blocks = Blocks()
        for name, rows in codes.items():
            block = name.partition(_OF)[0]
            blocks[block] = blocks[block] + vectors[rows] if block in blocks else vectors[rows]
        return blocks

    def cost(self, sample: Table, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        blocks = self._texts(sample)
        texts = list(dict.fromkeys(text for block in blocks.values() for text in block))
        backend = self.backend(runtime)
        speed = measure(backend, (), texts, timer)
        new = Embedder(runtime.cache_dir).share_new(backend, (), texts)
        count = backend.for_timing().count_tokens
        per_row = speed.per_token * self._count_tokens(sample, n_rows, count) / n_rows
        if self.depth:
            return Cost(speed.loading * bool(new), per_row, new)
        width = len(blocks) * backend.embed((), texts[:1]).shape[1]

        def handle() -> float:
            """With no layer to run, what comes before and after the model counts too."""
            self._texts(sample), sample.hashes()
            ones = np.ones((len(sample), width), np.float32)
            projection = Projection(ones[0], ones[0], ones[:32])
            projection.rotated(scaled := projection.scaled(ones))
            return len(in_bytes(scaled))

        handling = timer(("handling", self.cell_chars, width), handle, handle)
        return Cost(min(n_rows, SAMPLE_ROWS) * _PCA_PASSES * handling, per_row + handling, new)

    def count_work(self, sample: Table, n_rows: int) -> float:
        if not self.depth:
            return 0.0
        most = self.model.tokens_read  # type: ignore[union-attr]
        tokens = TokenMeans.at(self.source, in_int8=False)

        def count(texts: list[str]) -> list[int]:
            """With no model loaded."""
            return [min(len(ids) + _MARKS, most) for ids in tokens.token_ids(texts)]

        return self._count_tokens(sample, n_rows, count) * self.count_weights()

    def _count_tokens(
        self, sample: Table, n_rows: int, count: Callable[[list[str]], list[int]]
    ) -> float:
        """A text is read once. Those that the sample has only once stand for others like them."""
        seen = Counter(text for block in self._texts(sample).values() for text in block)
        times = np.where(np.array([*seen.values()]) > 1, 1, n_rows / len(sample))
        return float(times @ count(list(seen)))

    def tokenize(self, table: Table) -> list[list[int]]:
        return [[t for ids in row for t in ids] for row in zip(*self._ids(table), strict=True)]

    def prompts(self, table: Table) -> list[str]:
        return ["\n".join(row) for row in zip(*self._texts(table).values(), strict=True)]

    def cut_share(self, sample: Table) -> float:
        most, texts = self.model.max_tokens, self._whole_texts(sample).values()
        blocks = map(self.model.token_ids, texts) if most else texts
        lengths = np.max([[len(cell) for cell in block] for block in blocks], axis=0)
        return float((lengths >= (most or self.cell_chars)).mean())

    def _ids(self, table: Table) -> list[list[list[int]]]:
        return [self.model.token_ids(texts) for texts in self._texts(table).values()]

    def _texts(self, table: Table) -> dict[str, list[str]]:
        """Return each block's text in each row."""
        texts = self._whole_texts(table)
        if self.end_tokens is None:
            return texts
        tokenizer = own_tokenizer(self.source)
        return {name: both_ends(tokenizer, own, self.end_tokens) for name, own in texts.items()}

    def _whole_texts(self, table: Table) -> dict[str, list[str]]:
        options = {"short": True, "trimmed": True}
        cells = {n: table.texts(n, limit=self.cell_chars, **options) for n in self.columns}
        texts = {f"cells {n}": cells.pop(name) for n, name in enumerate(self.pooled_columns)}
        if cells and self.joins_rest:
            texts["rest"] = [", ".join(filter(None, r)) for r in zip(*cells.values(), strict=True)]
            return texts
        return texts | {f"rest{_OF}{name}": column for name, column in cells.items()}
