"""Estimates the embedding time before it is spent, and shrinks the work to a limit."""

import logging
import time
from dataclasses import replace

import pandas as pd

from autogluon_case.engine.backbone import EngineSpec
from autogluon_case.engine.loading import text_config
from autogluon_case.engine.readout import Query
from autogluon_case.estimators.context import ANCHOR_ROWS, group_count
from autogluon_case.estimators.reader import Reader

_SAMPLE_ROWS = 512
_TRIAL_TOKENS = 600
_FEWEST_CELL_TOKENS = 8
_FEWEST_CONTEXT_TOKENS = 128
_MARGIN = 0.85

logger = logging.getLogger("autogluon.case")


class TimeBudgetError(RuntimeError):
    """The table cannot be embedded within the time limit."""


class Estimate:
    """The cost of embedding ``frame``, from the measured speed on its first rows."""

    def __init__(self, reader: Reader, frame: pd.DataFrame, spec: EngineSpec) -> None:
        self._n_rows = len(frame)
        self._sample = frame.sample(min(len(frame), _SAMPLE_ROWS), random_state=0)
        trial: list[Query] = []
        for query in reader.queries(self._sample.head(128)):
            if sum(len(query.ids) for query in trial) < _TRIAL_TOKENS:
                trial.append(query)
        header = reader.row_format().header()
        spec.embed(header, trial[:1])  # Loading and warming up are not throughput.
        start = time.perf_counter()
        spec.embed(header, trial)
        self._seconds_per_token = (time.perf_counter() - start) / sum(len(q.ids) for q in trial)

    def seconds(self, reader: Reader) -> float:
        distinct = {tuple(query.ids) for query in reader.queries(self._sample)}
        row = sum(map(len, distinct)) / len(distinct)
        rows = len(distinct) * self._n_rows / len(self._sample)
        recipe = reader.recipe
        prefix = min(recipe.context_tokens, reader.longest_prefix)
        prefix = min(prefix, int(row * min(recipe.context_rows, rows / 2)))
        tokens = (rows + min(ANCHOR_ROWS, 4 * rows)) * row + (1 + group_count(prefix)) * prefix
        # Attention to the prefix, against the layers' other work.
        attention = prefix / (4 * text_config(reader.source).hidden_size)
        return tokens * self._seconds_per_token * (1 + attention)

    def shrink(self, reader: Reader, seconds_left: float) -> Reader:
        """Halve the cell cap and the context until the work fits."""
        full = reader
        while (seconds := self.seconds(reader)) > _MARGIN * seconds_left:
            recipe = reader.recipe
            smaller = recipe.override(
                cell_tokens=_halve(recipe.cell_tokens, _FEWEST_CELL_TOKENS),
                context_tokens=_halve(recipe.context_tokens, _FEWEST_CONTEXT_TOKENS),
            )
            if smaller == recipe:
                raise TimeBudgetError(
                    f"embedding {self._n_rows:,} rows needs about {seconds:.0f} s even with cells "
                    f"cut to {recipe.cell_tokens} tokens, and {max(seconds_left, 0):.0f} s are left"
                )
            reader = replace(reader, recipe=smaller)
        if reader is not full:
            logger.warning(
                f"CASE: to keep the time limit, cells are cut to {reader.recipe.cell_tokens} "
                f"tokens and the context to {reader.recipe.context_tokens}."
            )
        return reader


def _halve(value: int, floor: int) -> int:
    return min(value, max(floor, value // 2))
