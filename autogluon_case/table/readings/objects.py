"""Each common key of JSON objects, as text or as dicts, is read as a column would be."""

import ast
import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import LONG_CELL_CHARS, cell_text, text_hashes
from autogluon_case.table.readings.base import SAMPLE, Reading, Values, agree, is_placeholder
from autogluon_case.table.readings.dates import Dates
from autogluon_case.table.readings.lists import CONTAINERS, JOINT, MOST_TAGS, Tags
from autogluon_case.table.readings.quantity_columns import quantity_of

_MOST_KEYS, _DEEPEST = 64, 6
_LEAST_SHARE = 0.02
_COLON = ": "


@record("levels")
@dataclass(frozen=True)
class Levels(Reading):
    """A value's number is its place among the ``hashes`` of those that recur, by frequency."""

    hashes: list[int]

    width = 1

    @classmethod
    def of(cls, values: Values) -> "Levels | None":
        order = np.argsort(-values.counts, kind="stable")[: min(SAMPLE, (values.counts > 1).sum())]
        return cls(text_hashes(values.texts)[order].tolist()) if len(order) else None

    def numbers(self, cells: pd.Series) -> np.ndarray:
        positions = pd.Index(np.array(self.hashes, np.uint64)).get_indexer(
            text_hashes(cells.tolist())
        )
        return np.where(positions < 0, np.nan, positions)[:, None]


@record("objects")
@dataclass(frozen=True)
class Objects(Tags):
    """A tidy cell has a tag such as "size.width: 3" for each value, in the order of the keys."""

    keys: dict[str, Reading] = field(default_factory=dict)

    @classmethod
    def among(cls, cells: pd.Series, values: Values) -> "Objects | None":
        texts = values.telling
        is_typed = 2 * sum(isinstance(cell, dict) for cell in cells.tolist()) > values.counts.sum()
        if not is_typed and not agree(sum(_object(text) is not None for text in texts), len(texts)):
            return None
        columns = _by_key(cls().tidy(cells))
        keys = {}
        for key in sorted(columns, key=lambda key: (-len(columns[key]), key))[:_MOST_KEYS]:
            own = Values.of(columns[key].values())
            if len(columns[key]) >= max(2, _LEAST_SHARE * len(cells)):
                keys[key] = Dates.of(own) or quantity_of(own) or Levels.of(own)
        return cls(keys={key: reading for key, reading in sorted(keys.items()) if reading})

    @property
    def width(self) -> int:  # type: ignore[override]
        return 1 + sum(reading.width for reading in self.keys.values())

    def split(self, cell: Any) -> list[str]:
        if (found := _object(cell)) is None:
            text = cell_text(cell, limit=LONG_CELL_CHARS).strip()
            return [] if is_placeholder(text) or not text else text.split(JOINT)
        pairs = sorted(islice(_leaves(found, ()), MOST_TAGS), key=lambda pair: pair[0])
        return [" ".join(_COLON.join(pair).split()).replace(JOINT, "; ") for pair in pairs]

    def numbers(self, cells: pd.Series) -> np.ndarray:
        columns, found = _by_key(cells), [super().numbers(cells)]
        for key, reading in self.keys.items():
            texts = [columns[key].get(row, "") for row in range(len(cells))]
            found.append(reading.numbers(pd.Series(texts, dtype=object)))
        return np.hstack(found)

    def describe(self) -> str:
        return f"objects with {len(self.keys)} common keys"


def _object(cell: Any) -> dict[Any, Any] | None:
    """pandas writes a dict to a file as Python prints it, and not as JSON."""
    if isinstance(cell, str | bytes) and (text := cell_text(cell, limit=LONG_CELL_CHARS).strip()):
        for parse in (json.loads, _literal) if text[0] + text[-1] == "{}" else ():
            try:
                cell = parse(text)
                break
            except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
                continue
    return cell if isinstance(cell, dict) else None


def _literal(text: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of a backslash that Python does not know.
        return ast.literal_eval(text.replace(": nan", ": None"))


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each value with its keys. The items of a list share theirs."""
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, item in value.items():
            yield from _leaves(item, (*path, cell_text(key).replace(":", " ")))
    elif isinstance(value, CONTAINERS) and len(path) < _DEEPEST:
        for item in sorted(value, key=cell_text) if isinstance(value, set | frozenset) else value:
            yield from _leaves(item, (*path, ""))
    elif text := "…" if isinstance(value, (dict, *CONTAINERS)) else cell_text(value).strip():
        yield ".".join(filter(None, path)), text


def _by_key(tidy: pd.Series) -> dict[str, dict[int, str]]:
    """Return each key's first value in each row."""
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for row, text in enumerate(tidy.tolist()):
        for tag in text.split(JOINT) if text else ():
            key, _, value = tag.partition(_COLON)
            columns[key].setdefault(row, value.replace("; ", JOINT))
    return columns
