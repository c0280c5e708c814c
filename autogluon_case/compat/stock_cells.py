"""AutoGluon's own generator got these cells in formats 1 to 8, and must go on getting them."""

from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.compat.amounts import Amount
from autogluon_case.compat.dates import DoubtfulDates
from autogluon_case.table.readings.base import with_texts
from autogluon_case.table.readings.dates import Dates
from autogluon_case.table.readings.flags import Flag
from autogluon_case.table.readings.lists import Vectors
from autogluon_case.table.spec import Table


def plainly(table: Table) -> pd.DataFrame:
    """Return each column as our spec reads it."""
    frame = table.frame.copy(deep=False)
    for name in table.frame:
        if name in table.spec and (plain := _plain(table, name)) is not None:
            frame[name] = plain
    return frame


def _plain(table: Table, name: str) -> Any:
    """Return a column as text or typed, as it was at fit, or None if its cells will do."""
    column, cells = table.spec[name], table.frame[name]
    reading, is_typed_now = column.reading, cells.dtype.kind in "iufb"
    if isinstance(reading, Vectors):
        return np.nan  # Our own columns stand for it.
    if isinstance(reading, Dates):
        seconds = table.numbers(name)[:, 0]
        return (
            reading.typed(seconds)
            if column.is_typed
            else with_texts(cells, reading.spell(seconds, False))
        )
    if isinstance(reading, DoubtfulDates) or (isinstance(reading, Amount) and reading.is_time):
        return table.numbers(name)[:, 0]  # It would take "2:41:07" for a time of today.
    if isinstance(reading, Amount) and column.is_typed:
        return None if is_typed_now else table.numbers(name)[:, 0]
    if column.is_number:
        return with_texts(cells, table.spelt(name))
    was_text = column.strips_markup and not isinstance(reading, Flag)
    return with_texts(cells, table.texts(name)) if was_text and is_typed_now else None
