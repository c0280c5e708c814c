"""These readings are for cells that hold many things: tags, and vectors."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import LONG_CELL_CHARS, cell_text
from autogluon_case.table.readings.base import Reading, Values, is_placeholder, with_texts
from autogluon_case.table.words import word_spans

CONTAINERS = (list, tuple, set, frozenset, np.ndarray)
JOINT = ", "
MOST_TAGS = 4096
WIDEST = 16_384
_FEWEST_LISTS = 8  # Fewer distinct cells are a set of categories.
_LIST_SHARE, _RECURRING_SHARE = 0.2, 0.3
_TAG_WORDS = 4
_SAMPLE_CHARS = 2000
_ENOUGH_GROUPS = 60

_SEPARATORS = {
    "|": re.compile(r"\|"),
    ";": re.compile(";"),
    "\n": re.compile("\n"),
    " > ": re.compile(" > "),
    ",": re.compile(r",(?!\d)|(?<!\d),"),  # Not in "1,000 ft".
    "、": re.compile("、"),
    "/": re.compile("/"),
}
_BETWEEN_IDS = re.compile(r"[\s,;|]+")
_ID = re.compile(r"[#@]\w+|[A-Za-z_]*\d[\w.-]*")
_QUOTED_OR_BARE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(\{[^{}]*\})|([^,]+))""")
_BRACKETS = ("[]", "{}", "()")
_NUMBERS = re.compile(r"[\[({]?[-+\d.eE,;\s]+[\])}]?")
_TO_SPACES = str.maketrans("[](){},;", " " * 8)
_GROUPED = re.compile(r"\d{1,3}(?:[ ,]\d{3})*")


@record("tags")
@dataclass(frozen=True)
class Tags(Reading):
    """Tidy cells have their tags between ``JOINT``. Their number is how many there are."""

    separator: str = ","
    are_ids: bool = False

    width = 1

    @classmethod
    def of(cls, values: Values, are_typed: bool) -> "Tags | None":
        texts = [text[:_SAMPLE_CHARS] for text in values.telling]
        if not texts or (len(texts) < _FEWEST_LISTS and not are_typed):
            return None
        ids = [cls(are_ids=True).split(text) for text in texts]
        are_ids = np.mean([all(map(_ID.fullmatch, row)) for row in ids]) > 0.9
        if are_typed or np.mean([text[0] + text[-1] == "[]" for text in texts]) > 0.9:
            return cls(are_ids=bool(are_ids))
        if are_ids:
            return (
                cls(are_ids=True) if np.mean([len(row) > 1 for row in ids]) >= _LIST_SHARE else None
            )
        if np.median([len(text) for text in texts]) == _SAMPLE_CHARS:
            return None
        candidates = (cls(separator) for separator in _SEPARATORS)
        return next((tags for tags in candidates if tags._suits(texts)), None)

    def split(self, cell: Any) -> list[str]:
        """Where a text lacks the column's separator, another will do."""
        if isinstance(cell, CONTAINERS):
            items = [cell_text(item) for item in islice(cell, MOST_TAGS)]
            items = sorted(items) if isinstance(cell, set | frozenset) else items
        else:
            items = self._items(cell_text(cell, limit=LONG_CELL_CHARS).strip())[:MOST_TAGS]
        return [tag for item in items if (tag := " ".join(item.split()).replace(JOINT, "; "))]

    def tidy(self, cells: pd.Series) -> pd.Series:
        values = cells.tolist()
        known = {t: JOINT.join(self.split(t)) for t in {v for v in values if isinstance(v, str)}}
        texts = [known[v] if isinstance(v, str) else JOINT.join(self.split(v)) for v in values]
        return with_texts(cells, texts)

    def numbers(self, cells: pd.Series) -> np.ndarray:
        counts = [text.count(JOINT) + 1 if isinstance(text, str) else 0 for text in cells.tolist()]
        return np.array(counts, dtype=float)[:, None]

    def describe(self) -> str:
        return "tags"

    def _items(self, text: str) -> list[str]:
        if is_placeholder(text):
            return []
        if text[:1] + text[-1:] in _BRACKETS and (
            self.are_ids or text[1:-1].find(text[-1]) < 0 or text[1] in "'\""
        ):
            items = ["".join(parts) for parts in _QUOTED_OR_BARE.findall(text[1:-1])]
            text = " ".join(items)
            if not self.are_ids:
                return items
        if self.are_ids:
            return _BETWEEN_IDS.split(text)
        separator = next((s for s in (self.separator, "|", ",") if s in text), ",")
        return _SEPARATORS[separator].split(text)

    def _suits(self, texts: list[str]) -> bool:
        """Tags are short, and come again in other cells. The clauses of sentences are neither."""
        if np.mean([self.separator in text and "://" not in text for text in texts]) < _LIST_SHARE:
            return False
        rows = [{tag.casefold() for tag in self.split(text)} for text in texts]
        counts = Counter(tag for row in rows for tag in row)
        tags = list(counts.elements())
        return bool(
            np.mean([len(row) > 1 for row in rows]) >= _LIST_SHARE
            and np.mean([len(word_spans(tag)) for tag in tags]) <= _TAG_WORDS
            and np.mean([tag.upper() != tag or not tag.isascii() for tag in tags]) > 0.5
            and np.mean([counts[tag] > 1 for tag in tags]) >= _RECURRING_SHARE
        )


def are_grouped_ids(values: Values) -> bool:
    """Tell whether the cells are ids such as 117,904,233, of which no group opens with 0."""
    cells = [re.split("[ ,]", text)[1:] for text in values.sample if _GROUPED.fullmatch(text)]
    groups = [group for cell in cells if len(cell) > 1 for group in cell]
    is_many = len(groups) >= max(_ENOUGH_GROUPS, len(values.sample) / 2)
    return is_many and not any(group[0] == "0" for group in groups)


@record("vectors")
@dataclass(frozen=True)
class Vectors(Reading):
    """Tidy cells are arrays or None. Where lengths differed at fit, cells are cut or padded."""

    length: int
    is_ragged: bool = False

    @classmethod
    def of(cls, cells: pd.Series) -> "Vectors | None":
        """Accept lists of fractions, or of whole numbers that are no ids and have one length."""
        vectors, strays = [], 0
        for cell in cells.tolist():
            if (vector := _vector(cell)) is None:
                if (strays := strays + 1) > len(cells) // 20:
                    return None
            elif len(vector):
                vectors.append(vector)
        lengths = [len(vector) for vector in vectors]
        if not lengths or np.median(lengths) < 2:
            return None
        is_ragged = min(lengths) < max(lengths)
        if not any((vector % 1 > 0).any() for vector in vectors):
            repeats = np.mean([len(set(v.tolist())) < len(v) or v.min() < 0 for v in vectors])
            if is_ragged or repeats < 0.5:
                return None
        if (length := int(np.quantile(lengths, 0.9, method="higher"))) > WIDEST:
            raise ValueError(
                f"Column {cells.name!r} holds vectors of {length:,} numbers, and at most "
                f"{WIDEST:,} are read. Shorten them, or drop the column."
            )
        return cls(length, is_ragged)

    @property
    def width(self) -> int:  # type: ignore[override]
        """A few numbers, such as a place's two, are as good as columns."""
        return self.length if self.length <= 4 else 0

    def tidy(self, cells: pd.Series) -> pd.Series:
        vectors = np.full(len(cells), None, dtype=object)
        for row, cell in enumerate(cells.tolist()):
            if (vector := _vector(cell)) is not None and len(vector):
                if len(vector) != self.length and not self.is_ragged:
                    raise ValueError(
                        f"Column {cells.name!r} was fitted on vectors of {self.length} numbers, "
                        f"and now holds one of {len(vector)}."
                    )
                vectors[row] = vector[: self.length]
        return pd.Series(vectors, cells.index, name=cells.name)

    def matrix(self, cells: pd.Series) -> np.ndarray:
        matrix = np.full((len(cells), self.length), np.nan, np.float32)
        for row, vector in enumerate(cells.tolist()):
            if vector is not None:
                matrix[row, : len(vector)] = vector
        return matrix

    def numbers(self, cells: pd.Series) -> np.ndarray:
        return self.matrix(cells).astype(float) if self.width else super().numbers(cells)

    def describe(self) -> str:
        return f"vectors of {self.length}"


def _vector(cell: Any) -> np.ndarray | None:
    """Return a cell's numbers: none for a missing cell, and None if it is no list of numbers."""
    if isinstance(cell, str):
        if is_placeholder(text := cell.strip()) or text in ("", "[]"):
            return np.empty(0)
        if not _NUMBERS.fullmatch(text) or not (text[0] in "[({" or text.count(".") > 1):
            return None
        cell = text.translate(_TO_SPACES).split()
    elif not isinstance(cell, list | tuple | np.ndarray):
        return np.empty(0) if pd.isna(cell) is True else None
    elif len(cell) and isinstance(cell[0], str):
        return None
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(cell, dtype=np.float32).ravel()
    except (OverflowError, TypeError, ValueError):
        return None
    return vector if np.isfinite(vector).all() else np.where(np.isfinite(vector), vector, np.nan)
