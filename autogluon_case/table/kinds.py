"""This module tells what kind of text a column holds, by the look of it."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autogluon_case.storage.state import record
from autogluon_case.table.cells import text_hashes
from autogluon_case.table.readings.base import FEW_VALUES

_SAMPLE_CHARS = 200
_SHORTEST_OPENING = 24

# A "code" has parts that mean something, but no words: K52.1. A "digit code" is a postcode.
Kind = Literal[
    "constant", "identifier", "number", "digit code", "code", "flag", "words", "ids", "vector"
]

_SIGN = r"(?:[\d_]|[^\w\u2600-\U0010ffff])"  # A digit or punctuation, but not an emoji.
_NUMBER_OR_DATE = re.compile(rf"{_SIGN}*(?:[eETZ]{_SIGN}+)?Z?|-?inf")
_POSTCODE = re.compile(r"\d{5}|\d{6}")
_WORD = re.compile(r"[^\W\d_]{2,}|[^\x00-\x7f]")
_RUN = re.compile(r"[^\W_]+")
_LETTERS = r"(?:[a-z]+|[A-Z]+|(?:[A-Z][a-z]{2,})+)?"
_ORDERLY_RUN = re.compile(rf"{_LETTERS}(?:\d+{_LETTERS})?|\d+(?:x\d+)+")  # anna84, not 3fa85f64.
_SPEAKABLE = re.compile(r"(?=[a-z]*[aeiouy])(?![a-f]+(?![a-z]))[a-z]{3,}|[^\x00-\x7f]")
_FLAGS = {"true", "false", "yes", "no", "nan", "na", "n/a", "none", "null"}


@record("opening")
@dataclass(frozen=True)
class Opening:
    """This is boilerplate that nearly all cells start with. Its hash is saved, and not its text."""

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


def kind_and_opening(distinct: list[str], is_unique: bool, n_rows: int) -> tuple[Kind, str]:
    """Return a column's kind and its cells' common opening, from a sorted sample of its texts."""
    if len(distinct) < 2:
        return "constant", ""
    opening = _opening(distinct)
    values = [text.removeprefix(opening)[:_SAMPLE_CHARS] or text[-1] for text in distinct]
    return _kind(values, is_unique, n_rows), opening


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
    """Tell whether addresses or paths differ in words.

    Those in every value, such as "com", tell nothing.
    """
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
