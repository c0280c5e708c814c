"""This module keeps today's date out of AutoGluon's features.

It takes a column of cells such as "9:30-17:00" for dates, and pandas puts those on the day that
they are read. So a predictor's answers would drift with the calendar.
"""

import re
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd
from autogluon.features.generators import AutoMLPipelineFeatureGenerator, DatetimeFeatureGenerator
from dateutil import parser

_OPENS_WITH_A_TIME = re.compile(r"([01]?\d|2[0-3]):[0-5]\d")


def on_a_fixed_day(frame: pd.DataFrame, base: AutoMLPipelineFeatureGenerator) -> pd.DataFrame:
    """Put bare times on their column's mean day at fit. Return ``frame`` itself if it has none."""
    for generator in chain.from_iterable(base.generators):
        if isinstance(generator, DatetimeFeatureGenerator):
            for name in generator.feature_metadata_in.get_features(valid_raw_types=["object"]):
                if any(map(_lacks_a_day, frame[name])):
                    day = datetime.fromordinal(generator._fillna_map[name].toordinal())  # noqa: SLF001
                    frame = frame.copy(deep=False)
                    frame[name] = frame[name].astype(object).map(partial(_on, day))
    return frame


def _lacks_a_day(cell: Any) -> bool:
    return isinstance(cell, str) and bool(
        cell in ("now", "today") or _OPENS_WITH_A_TIME.match(cell)
    )


def _on(day: datetime, cell: Any) -> Any:
    if not _lacks_a_day(cell):
        return cell
    try:
        return (day if cell.isalpha() else parser.parse(cell, default=day)).isoformat()
    except (ValueError, OverflowError):
        return cell  # A gap to pandas too.
