"""A record of a column's cells at fit tells strange cells, and a changed feed."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autogluon_case.storage.state import record
from autogluon_case.table.cells import text_hashes
from autogluon_case.table.readings.base import span_of
from autogluon_case.table.words import word_spans

CHARS = 300
_MANY, _FEWEST_TEXTS = 0.1, 10
_STEPS = np.linspace(0, 1, 101)


@record("usual")
@dataclass(frozen=True)
class Usual:
    """It has the ``quantiles`` of a column's numbers, or else of each cell's share of new words.

    ``words`` are hashes. ``gaps`` is the share of cells that hold no number or word, and ``unread``
    that of the filled cells which give no number, or no known word.
    """

    quantiles: list[float]
    gaps: float
    unread: float = 0.0
    words: list[int] | None = None

    @classmethod
    def of_numbers(cls, values: np.ndarray, unread: float = 0.0) -> "Usual | None":
        known = values[np.isfinite(values)]
        if not len(known):
            return None
        return cls(np.quantile(known, _STEPS).tolist(), 1 - len(known) / len(values), unread)

    @classmethod
    def of_texts(cls, texts: list[str], gaps: float, minds_capitals: bool) -> "Usual | None":
        """To a training row, a word is new if no other row has it."""
        if not (rows := [*map(_words, texts)]):
            return None
        counts = Counter(word for row in rows for word in row)
        new = np.array([sum(counts[word] == 1 for word in row) / (len(row) or 1) for row in rows])
        unread = float(_are_unread(texts, new, minds_capitals).mean())
        words = text_hashes(sorted(counts)).tolist()
        return cls(np.quantile(new, _STEPS).tolist(), gaps, unread, words)

    def are_unread(self, texts: list[str], minds_capitals: bool) -> np.ndarray:
        return _are_unread(texts, self.new_words(texts), minds_capitals)

    def is_exceeded(self, n_unread: int, n_cells: int) -> bool:
        """Tell whether clearly more cells are unread than at fit. A few new names are no news."""
        fewest = _FEWEST_TEXTS if self.words is not None else 3 if self.unread else 1
        if n_unread < fewest:
            return False
        return n_unread / n_cells >= self.unread + _MANY + 2 * (self.unread / n_unread) ** 0.5

    def new_words(self, texts: list[str]) -> np.ndarray:
        """Return each text's share of words that the fit did not see, or NaN if it is empty."""
        rows = [*map(_words, texts)]
        hashes = iter(text_hashes([word for row in rows for word in row]).tolist())
        new = [sum(next(hashes) not in self._words for _ in row) / (len(row) or 1) for row in rows]
        return np.where([*map(bool, texts)], new, np.nan)

    def novelty(self, values: np.ndarray) -> np.ndarray:
        """Return the share of training rows that are clearly less strange than each value."""
        inner = np.array(self.quantiles)
        below, above = (
            np.searchsorted(inner, values, side) / len(inner) for side in ("left", "right")
        )
        share = (
            below if self.words is not None else np.maximum(2 * below - 1, 1 - 2 * above).clip(0)
        )
        return np.where(np.isnan(values), 1 - self.gaps, share)

    def are_far(self, values: np.ndarray) -> np.ndarray:
        """Tell which numbers lie outside the training range by more than its length."""
        low, high = span_of(np.array(self.quantiles)) or (-np.inf, np.inf)
        return (values < low) | (values > high)

    @cached_property
    def _words(self) -> frozenset[int]:
        return frozenset(self.words or ())


def _words(text: str) -> set[str]:
    text = text[:CHARS].casefold()
    return {text[start:end] for start, end in word_spans(text)}


def _are_unread(texts: list[str], new: np.ndarray, minds_capitals: bool) -> np.ndarray:
    return (new == 1) | np.array([minds_capitals and text.isupper() for text in texts], bool)
