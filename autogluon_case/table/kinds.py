"""What a column is. Judged on cell text, never on labels."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import LONG_CELL_CHARS, column_texts, text_hashes
from autogluon_case.table.frames import sample_rows
from autogluon_case.table.quantities import Quantity

_SAMPLE_ROWS = 1000
_SAMPLE_CHARS = 200
_SHORTEST_OPENING = 24
_PLAIN = Quantity("", ".")
FEW_VALUES = 20  # A set of categories.

# A "code" has parts that mean something, but no words: K52.1. A "digit code" is a postcode.
Kind = Literal["constant", "identifier", "number", "digit code", "code", "flag", "words"]

_SIGN = r"(?:[\d_]|[^\w\u2600-\U0010ffff])"  # A digit or punctuation, but not an emoji.
_NUMBER_OR_DATE = re.compile(rf"{_SIGN}*(?:[eETZ]{_SIGN}+)?Z?|-?inf")
_POSTCODE = re.compile(r"\d{5}|\d{6}")
_WORD = re.compile(r"[^\W\d_]{2,}|[^\x00-\x7f]")
_RUN = re.compile(r"[^\W_]+")
_LETTERS = r"(?:[a-z]+|[A-Z]+|(?:[A-Z][a-z]{2,})+)?"
_ORDERLY_RUN = re.compile(rf"{_LETTERS}(?:\d+{_LETTERS})?")  # anna84, but not 3fa85f64.
_SPEAKABLE = re.compile(r"(?=[a-z]*[aeiouy])(?![a-f]+(?![a-z]))[a-z]{3,}|[^\x00-\x7f]")
_FLAGS = {"true", "false", "yes", "no", "nan", "na", "n/a", "none", "null"}


@record("opening")
@dataclass(frozen=True)
class Opening:
    """Boilerplate that nearly all cells start with. Its hash is saved, and not its text."""

    length: int
    digest: int

    @classmethod
    def of(cls, text: str) -> "Opening":
        return cls(len(text), int(text_hashes([text])[0]))

    def remove(self, texts: list[str]) -> list[str]:
        texts = [text.lstrip() for text in texts]
        opens = text_hashes([text[: self.length] for text in texts]) == np.uint64(self.digest)
        return [
            text[self.length :] if has else text for text, has in zip(texts, opens, strict=True)
        ]


@record("column")
@dataclass(frozen=True)
class Column:
    """How a column is read. ``typical`` is a usual value, of a column that holds no text."""

    kind: Kind
    distinct: int = 0
    mean_chars: float = 0.0
    opening: Opening | None = None
    quantity: Quantity | None = None
    is_date: bool = False
    is_typed: bool = False  # It came as numbers, dates or booleans, which AutoGluon reads too.
    typical: Any = None

    @classmethod
    def judge(cls, column: pd.Series) -> "Column":
        filled = sample_rows(column.dropna(), _SAMPLE_ROWS)
        is_typed, is_numeric = column.dtype.kind in "iufbM", column.dtype.kind in "iuf"
        typical = filled.sort_values().iloc[len(filled) // 2] if is_typed and len(filled) else None
        if is_numeric and (distinct := _count_plain_numbers(filled)):
            return cls("number", distinct, quantity=_PLAIN, is_typed=True, typical=typical)
        cells = column_texts(filled, short=False, limit=LONG_CELL_CHARS)
        texts = [text for cell in cells if (text := cell.strip())]
        values = sorted(set(texts))
        quantity = _PLAIN if is_numeric else None if is_typed else Quantity.of(values)
        kind, opening = _kind_and_opening(values, len(texts), len(column), quantity)
        if not is_typed and kind in ("number", "digit code", "flag"):
            commonest, count = Counter(cells).most_common(1)[0]
            typical = filled.iloc[cells.index(commonest)] if count > 1 else None
        return cls(
            kind,
            len(values),
            float(np.mean([len(text) for text in texts] or 0)),
            Opening.of(opening) if opening and kind == "words" else None,
            quantity,
            bool(texts) and not quantity and parse_dates(filled).count() >= 0.95 * len(texts),
            is_typed,
            typical,
        )


def parse_dates(column: pd.Series) -> pd.Series:
    """Only the unambiguous spelling, year first, is read from text."""
    if column.dtype.kind == "M":
        return pd.to_datetime(column.astype(object), utc=True)
    texts = pd.Series(column_texts(column, short=False, limit=_SAMPLE_CHARS), dtype=object)
    return pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")


def _count_plain_numbers(filled: pd.Series) -> int:
    """The distinct values, or 0 if they may be codes or ids. A shortcut for wide tables."""
    values = np.unique(filled.to_numpy(float))
    is_whole = values == np.round(values)
    may_count_rows = is_whole.all() and len(values) >= 0.98 * len(filled)
    may_be_codes = (is_whole & (values >= 10**4) & (values < 10**6)).any()
    return 0 if len(values) < 2 or may_count_rows or may_be_codes else len(values)


def _kind_and_opening(
    distinct: list[str], n_filled: int, n_rows: int, quantity: Quantity | None
) -> tuple[Kind, str]:
    if len(distinct) < 2:
        return "constant", ""
    opening = _opening(distinct)
    values = [text.removeprefix(opening)[:_SAMPLE_CHARS] or text[-1] for text in distinct]
    kind = _kind(values, len(values) >= max(FEW_VALUES, 0.98 * n_filled), n_rows)
    if quantity and kind != "digit code" and (kind != "identifier" or quantity.unit):
        return "number", ""
    return kind, opening


def _opening(values: list[str]) -> str:
    """``values`` are sorted, so any nine tenths that open alike are neighbours."""
    spare = len(values) // 10
    pairs = zip(values[: spare + 1], values[-spare - 1 :], strict=True)
    shared = max((os.path.commonprefix(pair) for pair in pairs), key=len)
    whole_words = re.sub(r"(?<![A-Za-z\d])[A-Za-z\d]*$", "", shared)
    return whole_words if len(whole_words) >= _SHORTEST_OPENING else ""


def _kind(values: list[str], unique: bool, n_rows: int) -> Kind:
    if all(value.isascii() and value.isdigit() for value in values):
        numbers = [int(value) for value in values]
        counts_rows = max(numbers) - min(numbers) < 2 * n_rows
        if unique and (counts_rows or min(numbers) >= 10**9):
            return "identifier"
    if _share(values, _NUMBER_OR_DATE) > 0.9 and not _has_words(values, at_least=5):
        if _share(values, _POSTCODE) > 0.8:
            return "digit code"
        return "number"
    numbered = np.mean([" " not in v and any(c.isdigit() for c in v) for v in values])
    if numbered > 0.75 and not _words_vary(values):
        if _are_opaque(values, unique):
            return "identifier"
        return "code" if len(values) >= min(FEW_VALUES, n_rows / 2) else "flag"
    return "words" if _has_words(values, at_least=1) else "flag"


def _share(values: list[str], pattern: re.Pattern[str]) -> float:
    return sum(bool(pattern.fullmatch(value)) for value in values) / len(values)


def _has_words(values: list[str], at_least: int) -> bool:
    texts = (v for v in values if v.lower() not in _FLAGS and not _NUMBER_OR_DATE.fullmatch(v))
    return sum(bool(_WORD.search(text)) for text in texts) >= at_least


def _is_orderly(run: str) -> bool:
    return not run.isascii() or bool(_ORDERLY_RUN.fullmatch(run))


def _words_vary(values: list[str]) -> bool:
    """In addresses and paths. The words that every value holds, such as "com", tell nothing."""
    words = [
        {w for run in _RUN.findall(v) if _is_orderly(run) for w in _SPEAKABLE.findall(run.lower())}
        for v in values
    ]
    counts = Counter(word for found in words for word in found)
    telling = [any(counts[word] < 0.95 * len(values) for word in found) for found in words]
    return bool(np.mean(telling) > 0.6)


def _are_opaque(values: list[str], unique: bool) -> bool:
    """Hashes are jumbled, and serial numbers are one stem and one number."""
    jumbled = np.mean([not all(map(_is_orderly, _RUN.findall(value))) for value in values]) > 0.5
    if jumbled:
        return unique or bool(np.median([len(value) for value in values]) >= 16)
    stems = Counter(re.sub(r"\d+(?=\D*$)", "", value) for value in values)
    return unique and stems.most_common(1)[0][1] > 0.8 * len(values)
