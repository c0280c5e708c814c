"""Which columns are worth reading. Judged on cell text, never on dtypes or labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from autogluon_case.text.cells import column_texts
from autogluon_case.text.frames import select

MAX_AUTO_COLUMNS = 24
_SAMPLE_ROWS = 1000
_SAMPLE_CHARS = 200

Kind = Literal["constant", "identifier", "number", "digit code", "flag", "words"]

_SIGN = r"(?:[\d_]|[^\w\u2600-\U0010ffff])"  # A digit or punctuation, but not an emoji.
_NUMBER_OR_DATE = re.compile(rf"{_SIGN}*(?:[eETZ]{_SIGN}+)?Z?|-?inf")
_CODE = re.compile(r"[A-Za-z\d]*\d[A-Za-z\d]*|\b[a-fA-F]{4,}\b")
_POSTCODE = re.compile(r"\d{5}|\d{6}")
_WORD = re.compile(r"[^\W\d_]{2,}|[^\x00-\x7f]")
_FLAGS = {"true", "false", "yes", "no", "nan", "na", "n/a", "none", "null"}


@dataclass(frozen=True)
class Profile:
    kind: Kind
    distinct: int
    mean_chars: float


def profile(column: pd.Series) -> Profile:
    filled = column.dropna()
    if len(filled) > _SAMPLE_ROWS:
        filled = filled.sample(_SAMPLE_ROWS, random_state=0)
    texts = [t for text in column_texts(filled, short=False) if (t := text.strip()[:_SAMPLE_CHARS])]
    values = sorted(set(texts))
    mean_chars = float(np.mean([len(text) for text in texts])) if texts else 0.0
    return Profile(_kind(values, len(texts), len(column)), len(values), mean_chars)


def _kind(values: list[str], n_sampled: int, n_rows: int) -> Kind:
    if len(values) < 2:
        return "constant"
    unique = len(values) >= max(20, 0.98 * n_sampled)
    if all(value.isascii() and value.isdigit() for value in values):
        numbers = [int(value) for value in values]
        counts_rows = max(numbers) - min(numbers) < 2 * n_rows
        if unique and (counts_rows or min(numbers) >= 10**9):
            return "identifier"
    if _share(values, _NUMBER_OR_DATE) > 0.9 and not _has_words(values, at_least=5):
        return "digit code" if _share(values, _POSTCODE) > 0.8 else "number"
    if _are_codes(values, unique):
        return "identifier"
    return "words" if _has_words(values, at_least=1) else "flag"


def _share(values: list[str], pattern: re.Pattern[str]) -> float:
    return sum(bool(pattern.fullmatch(value)) for value in values) / len(values)


def _has_words(values: list[str], at_least: int) -> bool:
    texts = (v for v in values if v.lower() not in _FLAGS and not _NUMBER_OR_DATE.fullmatch(v))
    return sum(bool(_WORD.search(text)) for text in texts) >= at_least


def _are_codes(values: list[str], unique: bool) -> bool:
    """Hashes and serial numbers: take away the runs that hold a digit, and one stem is left."""
    if any(" " in value for value in values):
        return False
    stems = pd.Series([_CODE.sub("", value) for value in values])
    long = np.median([len(value) for value in values]) >= 16
    return bool((unique or long) and stems.value_counts().iloc[0] > max(1, 0.8 * len(values)))


def _of_kinds(frame: pd.DataFrame, kinds: Sequence[Kind]) -> dict[str, Profile]:
    def could_be(column: pd.Series) -> bool:
        """A shortcut for wide numeric tables, which changes no answer."""
        if "number" in kinds or column.dtype.kind not in "iufbM":
            return True
        if "digit code" not in kinds or column.dtype.kind in "bM":
            return False
        return bool(column.between(10**4, 10**6).any())

    profiles = {name: profile(column) for name, column in frame.items() if could_be(column)}
    return {name: found for name, found in profiles.items() if found.kind in kinds}


def has_meaningful_strings(frame: pd.DataFrame) -> bool:
    return bool(_of_kinds(frame, ["words"]))


def choose_columns(frame: pd.DataFrame, columns: str | Sequence[str]) -> list[str]:
    """Resolve ``"auto"``, ``"all"`` or a list of names.

    ``"auto"`` takes the columns that hold words, from the least to the most varied, so that a
    causal model reads a name after its category. Without any, it takes numbers and flags.
    """
    if not isinstance(columns, str):
        names = list(dict.fromkeys(str(name) for name in columns))
        if not names:
            raise ValueError("columns is empty: name at least one column.")
        return list(select(frame, names).columns)
    if columns == "all":
        return list(frame.columns)
    if columns != "auto":
        raise ValueError(f"columns must be 'auto', 'all' or a list of names, got {columns!r}.")
    useful = _of_kinds(frame, ["words"]) or _of_kinds(frame, ["number", "digit code", "flag"])
    ordered = sorted(useful, key=lambda name: (useful[name].distinct, name))
    return (ordered or list(frame.columns))[-MAX_AUTO_COLUMNS:]


def most_varied(frame: pd.DataFrame, count: int, kinds: Sequence[Kind] = ("words",)) -> list[str]:
    """Up to ``count`` columns with more values than a small set of categories has."""
    fewest = min(20, len(frame) / 2)
    profiles = _of_kinds(frame, kinds)
    varied = [name for name, found in profiles.items() if found.distinct >= fewest]
    return sorted(varied, key=lambda name: (-profiles[name].distinct, name))[:count]
