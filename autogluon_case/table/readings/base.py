"""This module defines a reading, and the evidence that one is judged on."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import column_texts, text_hashes

SAMPLE = 1000
FEW_VALUES = 20  # A set of categories.
EXACT = 1e15  # A float may not tell larger whole numbers apart, and they may be ids.
_MOST_STRAYS = 0.05
_STRAY_WORDS = 5  # Such as "free" and "on request", however few the other values are.
_PLACEHOLDERS = frozenset(
    "- -- --- – — ? ?? . na n/a n.a. #n/a nan nat none null nil unknown missing tba tbd tbc "  # noqa: SIM905
    r"\n #value! undefined unspecified unavailable".split()
) | {
    "not available",
    "not specified",
    "not applicable",
    "no data",
    "0000-00-00",
    "0000-00-00 00:00:00",
    "00/00/0000",
}

Parsed = TypeVar("Parsed")


@record("text")
@dataclass(frozen=True)
class Reading:
    """This reading takes cells as text alone. A subclass finds more in them."""

    width = 0  # Of ``numbers``.
    is_whole_cell = False  # The first number says all that a cell does, or ``exact`` tells not.
    is_amount = False

    def tidy(self, cells: pd.Series) -> pd.Series:
        """Return the cells in one spelling. It runs once, as a frame comes in."""
        return cells

    def numbers(self, cells: pd.Series) -> np.ndarray:
        """Return a row for each cell, with NaN for what it does not hold."""
        return np.empty((len(cells), 0))

    def exact(self, numbers: np.ndarray) -> np.ndarray:
        """Return the first numbers, with NaN for a cell that says more, as a range does."""
        return numbers[:, 0]

    def may_be_codes(self, values: "Values") -> bool:
        """Tell whether the cells could as well be codes or versions, and are to be read so too."""
        return False

    def doubt(self) -> str:
        """Return what to tell of a column that could be read otherwise, after its name."""
        return ""

    def advice(self, cell: str) -> str:
        """Return what to add to the warning that this cell could not be read."""
        return ""

    def spell(self, numbers: np.ndarray, short: bool) -> list[str]:
        """Return cells as plain text, from their first numbers, if those are whole cells.

        NaN is "".
        """
        raise NotImplementedError

    def describe(self) -> str:
        return ""


@dataclass(frozen=True)
class Values:
    """These are a column's distinct texts and their counts, in an order that the rows' order cannot
    sway.
    """

    texts: list[str]
    counts: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Values":
        counts = Counter(map(str.strip, texts))
        del counts[""]
        distinct = np.array(list(counts), dtype=object)
        order = np.argsort(text_hashes(distinct))
        return cls(distinct[order].tolist(), np.fromiter(counts.values(), int)[order])

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def sample(self) -> list[str]:
        """Return some distinct texts, among which are all that a hundredth of the rows have."""
        common = np.flatnonzero(self.counts[SAMPLE:] * 100 >= self.counts.sum()) + SAMPLE
        return self.texts[:SAMPLE] + [self.texts[number] for number in common]

    @property
    def rows(self) -> list[str]:
        """Return a sample in which a text comes as often as it does in the column."""
        ends = np.cumsum(self.counts)
        total = int(ends[-1]) if len(ends) else 0
        positions = np.linspace(0, total - 1, min(SAMPLE, total))
        return [self.texts[n] for n in np.searchsorted(ends, positions, side="right")]

    @property
    def telling(self) -> list[str]:
        """Return the sample, less the ways of writing that nothing is known."""
        return [text for text in self.sample if not is_placeholder(text)]

    @property
    def n_telling(self) -> int:
        """Return the number of rows that hold more than a placeholder."""
        return int(self.counts[[not is_placeholder(text) for text in self.texts]].sum())


def is_placeholder(text: str) -> bool:
    """Tell whether a text is one of the words that exports write for a gap."""
    return len(text) < 20 and text.casefold() in _PLACEHOLDERS


def agree(n_read: int, n_values: int) -> bool:
    """Tell whether so many of a column's distinct values make it a column of their kind."""
    strays = max(_MOST_STRAYS * n_values, _STRAY_WORDS * (n_read >= FEW_VALUES))
    return n_read > 0 and n_values - n_read <= strays


def span_of(values: np.ndarray) -> tuple[float, float] | None:
    """Return the range of the values, widened by its own length on either side."""
    if not len(values := values[np.isfinite(values)]):
        return None
    low, high = float(values.min()), float(values.max())
    return low - (high - low), high + (high - low)


def each_distinct(function: Callable[[str], Parsed], texts: Sequence[str]) -> list[Parsed]:
    """Map ``function`` over the texts, and call it once for each distinct one."""
    found = {text: function(text) for text in set(texts)}
    return [found[text] for text in texts]


def parse_cells(
    function: Callable[[str], Sequence[float] | float], cells: pd.Series, width: int, limit: int
) -> np.ndarray:
    """Return ``function``'s ``width`` numbers for each cell, with one call for each text."""
    texts = column_texts(cells, short=False, limit=limit)
    positions = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    found = np.array([*map(function, map(str.strip, positions))], dtype=float)
    return found.reshape(len(positions), width)[[*map(positions.__getitem__, texts)]]


def with_texts(cells: pd.Series, texts: Sequence[object]) -> pd.Series:
    """Return a column like ``cells`` that holds ``texts``, with gaps for the empty ones."""
    return pd.Series(
        [None if text == "" else text for text in texts], cells.index, object, cells.name
    )
