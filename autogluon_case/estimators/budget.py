"""Estimates the embedding time before it is spent, and shrinks the work to a limit."""

import logging
import os
import sys
import time
from concurrent import futures
from dataclasses import replace
from functools import cached_property

import pandas as pd

from autogluon_case.engine.backbone import EngineSpec
from autogluon_case.engine.loading import text_config
from autogluon_case.engine.readout import Query
from autogluon_case.engine.source import ModelSource
from autogluon_case.estimators.context import ANCHOR_ROWS, group_count
from autogluon_case.estimators.reader import Reader

_SAMPLE_ROWS = 512
_TRIAL_TOKENS = 600
_FEWEST_CELL_TOKENS = 8
_FEWEST_CONTEXT_TOKENS = 128
_MANY_ROWS = 1000
_MUCH_WORK = 4e11  # Tokens x layers x width²: 40,000 tokens of the default model.
_MARGIN = 0.85
_IMPORT_SECONDS = 4

logger = logging.getLogger("autogluon.case")


class TimeBudgetError(RuntimeError):
    """The table cannot be embedded within the time limit."""


def fetch_in_time(model: str | os.PathLike[str], revision: str | None, deadline: float) -> None:
    """Get the model's files, or give up at the deadline and leave the download running."""
    start_up = 0 if "transformers.modeling_utils" in sys.modules else _IMPORT_SECONDS
    left = deadline - time.monotonic() - start_up
    if left <= 0:
        raise TimeBudgetError("no time is left to load the model")
    pool = futures.ThreadPoolExecutor(1)
    download = pool.submit(ModelSource.pin, model, revision)
    pool.shutdown(wait=False)
    if not futures.wait([download], left).done:
        raise TimeBudgetError(f"{model} is still being fetched")
    download.result()


class Estimate:
    """The cost of embedding ``frame``, from the measured speed on its first rows."""

    def __init__(self, reader: Reader, frame: pd.DataFrame, spec: EngineSpec) -> None:
        self._reader, self._spec, self._n_rows = reader, spec, len(frame)
        self._sample = frame.sample(min(len(frame), _SAMPLE_ROWS), random_state=0)

    def may_be_long(self) -> bool:
        """Without running the model: whether timing it is worth the while."""
        config = text_config(self._reader.source)
        work = self._tokens(self._reader) * config.num_hidden_layers * config.hidden_size**2
        return self._n_rows >= _MANY_ROWS or work > _MUCH_WORK

    def seconds(self, reader: Reader) -> float:
        return self._tokens(reader) * self._seconds_per_token

    @cached_property
    def _seconds_per_token(self) -> float:
        trial: list[Query] = []
        for query in self._reader.queries(self._sample.head(128)):
            if sum(len(query.ids) for query in trial) < _TRIAL_TOKENS:
                trial.append(query)
        header = self._reader.row_format().header()
        self._spec.embed(header, trial[:1])  # Loading and warming up are not throughput.
        start = time.perf_counter()
        self._spec.embed(header, trial)
        return (time.perf_counter() - start) / sum(len(query.ids) for query in trial)

    def _tokens(self, reader: Reader) -> float:
        """All the work, in tokens without a prefix."""
        distinct = {tuple(query.ids) for query in reader.queries(self._sample)}
        row = sum(map(len, distinct)) / len(distinct)
        rows = len(distinct) * self._n_rows / len(self._sample)
        recipe = reader.recipe
        prefix = min(recipe.context_tokens, reader.longest_prefix)
        prefix = min(prefix, int(row * min(recipe.context_rows, rows / 2)))
        tokens = (rows + min(ANCHOR_ROWS, 4 * rows)) * row + (1 + group_count(prefix)) * prefix
        # Attention to the prefix, against the layers' other work.
        return tokens * (1 + prefix / (4 * text_config(reader.source).hidden_size))

    def shrink(self, reader: Reader, deadline: float) -> Reader:
        """Halve the cell cap and the context until the work fits."""
        if time.monotonic() >= deadline:
            raise TimeBudgetError("no time is left for embedding")
        full = reader
        # The clock is read after the estimate, which may have loaded the model.
        while (seconds := self.seconds(reader)) > _MARGIN * (left := deadline - time.monotonic()):
            recipe = reader.recipe
            smaller = recipe.override(
                cell_tokens=_halve(recipe.cell_tokens, _FEWEST_CELL_TOKENS),
                context_tokens=_halve(recipe.context_tokens, _FEWEST_CONTEXT_TOKENS),
            )
            if smaller == recipe:
                raise TimeBudgetError(
                    f"embedding {self._n_rows:,} rows needs about {seconds:.0f} s even with cells "
                    f"cut to {recipe.cell_tokens} tokens, and {max(left, 0):.0f} s are left"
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
