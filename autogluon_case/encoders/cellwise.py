"""What the encoders share that read each text alone, with no context and no label."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autogluon_case.encoders.base import Blocks, ModelEncoder, Run
from autogluon_case.engine.source import ModelSource
from autogluon_case.text.cells import column_texts
from autogluon_case.text.frames import chunks, select

_ROWS_BETWEEN_REPORTS = 512  # So that the plan soon sees a machine slow down.


@dataclass
class CellwiseEncoder(ModelEncoder):
    """A block for each pooled column, and one for the others together."""

    source: ModelSource
    columns: list[str]
    pooled_columns: list[str]
    openings: dict[str, str]
    cell_chars: int

    @abstractmethod
    def embed(self, texts: list[str], run: Run) -> np.ndarray: ...

    @abstractmethod
    def token_ids(self, texts: list[str]) -> list[list[int]]: ...

    def texts(self, frame: pd.DataFrame) -> dict[str, list[str]]:
        """Each block's text in each row."""
        cells = {
            name: column_texts(
                column, short=True, limit=self.cell_chars, opening=self.openings.get(name, "")
            )
            for name, column in select(frame, self.columns).items()
        }
        texts = {f"cells {n}": cells.pop(name) for n, name in enumerate(self.pooled_columns)}
        if cells:
            texts["rest"] = [", ".join(filter(None, r)) for r in zip(*cells.values(), strict=True)]
        return texts

    def fit(self, frame: pd.DataFrame, sample: pd.DataFrame, run: Run) -> Blocks:
        # The next time these rows come from a cache, or are cheap: they count only once.
        return self._encode(sample, run, keep=True)

    def encode(self, frame: pd.DataFrame, run: Run) -> Blocks:
        return self._encode(frame, run, keep=False)

    def _encode(self, frame: pd.DataFrame, run: Run, keep: bool) -> Blocks:
        if self.depth and len(frame) > _ROWS_BETWEEN_REPORTS:
            parts = [self._encode(rows, run, keep) for rows in chunks(frame, _ROWS_BETWEEN_REPORTS)]
            return {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
        blocks, texts = {}, self.texts(frame)
        for name, column in texts.items():
            numbers: dict[str, int] = {}
            codes = [numbers.setdefault(text, len(numbers)) for text in column]
            blocks[name] = self.embed(list(numbers), run)[codes]
        rows = list(zip(*texts.values(), strict=True)) if keep or run.kept else []
        run.advance(len(frame) - (0 if keep else sum(row in run.kept for row in rows)))
        if keep:
            run.kept.update(dict.fromkeys(rows))
        return blocks

    def tokenize(self, frame: pd.DataFrame) -> list[list[int]]:
        blocks = [self.token_ids(texts) for texts in self.texts(frame).values()]
        return [[token for ids in row for token in ids] for row in zip(*blocks, strict=True)]

    def prompts(self, frame: pd.DataFrame) -> list[str]:
        return ["\n".join(row) for row in zip(*self.texts(frame).values(), strict=True)]
