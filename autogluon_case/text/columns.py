"""What a column is. Judged on cell text, never on labels."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from autogluon_case.text.cells import LONG_CELL_CHARS, column_texts
from autogluon_case.text.frames import sample_rows, select
from autogluon_case.text.quantities import Quantity

MAX_AUTO_COLUMNS = 24
_SAMPLE_ROWS = 1000
_SAMPLE_CHARS = 200
_SHORTEST_OPENING = 24
_FEW_VALUES = 20  # A set of categories.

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


@dataclass(frozen=True)
class Profile:
    """``opening`` is boilerplate that nearly all cells start with."""

    kind: Kind
    distinct: int
    mean_chars: float
    opening: str = ""
    quantity: Quantity | None = None


def profile(column: pd.Series) -> Profile:
    filled = sample_rows(column.dropna(), _SAMPLE_ROWS)
    cells = column_texts(filled, short=False, limit=LONG_CELL_CHARS)
    texts = [text for cell in cells if (text := cell.strip())]
    distinct = sorted(set(texts))
    mean_chars = float(np.mean([len(text) for text in texts])) if texts else 0.0
    if len(distinct) < 2:
        return Profile("constant", len(distinct), mean_chars)
    opening = _opening(distinct)
    values = [text.removeprefix(opening)[:_SAMPLE_CHARS] or text[-1] for text in distinct]
    unique = len(values) >= max(_FEW_VALUES, 0.98 * len(texts))
    kind = _kind(values, unique, len(column))
    quantity = Quantity.of(distinct) if kind != "digit code" else None
    if quantity and (kind != "identifier" or quantity.unit):
        return Profile("number", len(values), mean_chars, quantity=quantity)
    return Profile(kind, len(values), mean_chars, opening)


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
        return "code" if len(values) >= min(_FEW_VALUES, n_rows / 2) else "flag"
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


class TableProfile:
    """The profiles of a table's columns. Each is made once, when it is first needed."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._profiles: dict[str, Profile] = {}

    def __getitem__(self, name: str) -> Profile:
        if name not in self._profiles:
            self._profiles[name] = profile(self.frame[name])
        return self._profiles[name]

    def of_kinds(self, *kinds: Kind, among: Sequence[str] | None = None) -> list[str]:
        def could_be(column: pd.Series) -> bool:
            """A shortcut for wide numeric tables, which changes no answer."""
            if {"number", "identifier"} & {*kinds} or not is_typed(column):
                return True
            if "digit code" not in kinds or column.dtype.kind in "bM":
                return False
            return bool(column.between(10**4, 10**6).any())

        names = self.frame.columns if among is None else among
        return [name for name in names if could_be(self.frame[name]) and self[name].kind in kinds]

    def choose(self, columns: str | Sequence[str]) -> list[str]:
        """Resolve ``"auto"``, ``"all"`` or a list of names.

        ``"auto"`` takes the columns that hold words, from the least to the most varied, so that a
        causal model reads a name after its category. Without any, it takes numbers and flags.
        """
        if not isinstance(columns, str):
            names = list(dict.fromkeys(str(name) for name in columns))
            if not names:
                raise ValueError("columns is empty: name at least one column.")
            return list(select(self.frame, names).columns)
        if columns == "all":
            return list(self.frame.columns)
        if columns != "auto":
            raise ValueError(f"columns must be 'auto', 'all' or a list of names, got {columns!r}.")
        useful = self.of_kinds("words") or self.of_kinds("number", "digit code", "code", "flag")
        ordered = sorted(useful, key=lambda name: (self[name].distinct, name))
        return (ordered or list(self.frame.columns))[-MAX_AUTO_COLUMNS:]

    def most_varied(
        self, count: int, kinds: Sequence[Kind] = ("words",), among: Sequence[str] | None = None
    ) -> list[str]:
        """Up to ``count`` columns with more values than a small set of categories has."""
        fewest = min(_FEW_VALUES, len(self.frame) / 2)
        varied = [n for n in self.of_kinds(*kinds, among=among) if self[n].distinct >= fewest]
        return sorted(varied, key=lambda name: (-self[name].distinct, name))[:count]

    def openings(self, among: Sequence[str]) -> dict[str, str]:
        return {n: self[n].opening for n in self.of_kinds("words", among=among) if self[n].opening}

    def quantities(self, among: Sequence[str] | None = None) -> dict[str, Quantity]:
        """The columns of numbers that are typed as text."""
        names = self.frame.columns if among is None else among
        untyped = (name for name in names if not is_typed(self.frame[name]))
        return {name: found for name in untyped if (found := self[name].quantity)}


def typical_values(frame: pd.DataFrame) -> dict[str, Any]:
    """Each column's median, or its commonest value if that repeats."""
    typical = {}
    for name, column in sample_rows(frame, _SAMPLE_ROWS).items():
        values = column.dropna()
        if len(values) and is_typed(column):
            typical[name] = values.sort_values().iloc[len(values) // 2]
        elif len(values):
            texts = column_texts(values, short=False, limit=_SAMPLE_CHARS)
            text, count = Counter(texts).most_common(1)[0]
            if count > 1 and len(text) < _SAMPLE_CHARS:
                typical[name] = values.iloc[texts.index(text)]
    return typical


def is_typed(column: pd.Series) -> bool:
    return column.dtype.kind in "iufbM"
