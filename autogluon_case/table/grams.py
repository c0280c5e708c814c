"""This module counts hashed n-grams, in any script. Stored models depend on these very hashes."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from scipy import sparse

from autogluon_case.table.cells import text_hashes

Unit = Literal["characters", "words"]

_ID_BITS, _COUNT_BITS = 23, 9
_MOST_COUNTED = (1 << _COUNT_BITS) - 1
_CHARS_AT_ONCE = 1 << 18
_LAST_LATIN = 0x24F
_FIRST_DENSE = 0x2600  # From here one character is a word: emoji, Chinese, kana, Hangul.
_ODD = np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(64, _ODD))


def count_grams(texts: Sequence[str], unit: Unit) -> sparse.csr_matrix:
    """Characters come in runs of 3 or 4 in Latin, 2 to 4 in other alphabets, and 1 or 2 in
    Chinese and its like. Words come alone and in pairs.
    """
    numbers: dict[str, int] = {}
    codes = [numbers.setdefault(text, len(numbers)) for text in texts]
    parts = [_count(part, unit) for part in split_by_length(list(numbers), _CHARS_AT_ONCE)]
    parts = parts or [unpacked(np.empty(0, np.uint32), [0])]
    counts = sparse.vstack(parts, format="csr") if len(parts) > 1 else parts[0]
    return counts if len(numbers) == len(texts) else counts[codes]


def mixed(values: np.ndarray) -> np.ndarray:
    """Return a hash of each whole number."""
    values = values.astype(np.uint64) * _ODD
    return (values ^ (values >> np.uint64(32))) * _ODD


def count_tags(cells: Sequence[Sequence[str]]) -> sparse.csr_matrix:
    """Count each tag as one feature, whatever its case."""
    ends = np.cumsum([0, *map(len, cells)])
    ids = text_hashes([tag.casefold() for tags in cells for tag in tags]) >> np.uint64(
        64 - _ID_BITS
    )
    counts = unpacked(ids.astype(np.uint32) << _COUNT_BITS | 1, ends)
    counts.sum_duplicates()
    counts.data[:] = 1
    return counts


def packed(counts: sparse.csr_matrix) -> np.ndarray:
    """Write each entry as one number: the n-gram's id, with its count in the low bits."""
    return counts.indices.astype(np.uint32) << _COUNT_BITS | counts.data


def unpacked(entries: np.ndarray, ends: Sequence[int] | np.ndarray) -> sparse.csr_matrix:
    """Undo ``packed``. Each row's entries lie between two ``ends``."""
    counts, ids = entries.astype(np.uint16) & _MOST_COUNTED, (entries >> _COUNT_BITS).view(np.int32)
    return sparse.csr_matrix((counts, ids, ends), (len(ends) - 1, 1 << _ID_BITS))


def split_by_length(texts: Sequence[str], chars: int) -> Iterator[Sequence[str]]:
    """Split the texts into runs of about ``chars`` characters, in their order."""
    edges = np.flatnonzero(np.diff(np.cumsum([len(text) + 1 for text in texts]) // chars)) + 1
    bounds = zip([0, *edges], [*edges, len(texts)], strict=True)
    return (texts[start:stop] for start, stop in bounds if stop > start)


def _count(texts: Sequence[str], unit: Unit) -> sparse.csr_matrix:
    plain = (unicodedata.normalize("NFKC", text).casefold().replace("\0", " ") for text in texts)
    joined = "".join(f" {' '.join(text.split())} \0" for text in plain)
    points = np.frombuffer(joined.encode("utf-32-le"), dtype="<u4").astype(np.uint64)
    starts, hashes = _FINDERS[unit](points)
    rows = np.cumsum(points == 0, dtype=np.uint64)[starts]
    ids = ((hashes ^ (hashes >> np.uint64(29))) * _ODD) >> np.uint64(64 - _ID_BITS)
    keys, counts = np.unique(rows << np.uint64(_ID_BITS) | ids, return_counts=True)
    entries = (keys << np.uint64(_COUNT_BITS)).astype(np.uint32)  # The row's bits fall off.
    entries |= np.minimum(counts, _MOST_COUNTED).astype(np.uint32)
    ends = np.searchsorted(keys >> np.uint64(_ID_BITS), np.arange(len(texts) + 1, dtype=np.uint64))
    return unpacked(entries, ends)


def _character_grams(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each starts, and its hash.

    A space may open or close one, and never lies inside.
    """
    padded = np.append(points, np.zeros(3, np.uint64))
    hashes, highest = np.zeros_like(points), np.zeros_like(points)
    whole = np.ones(len(points), dtype=bool)
    starts, found = [], []
    for size in range(1, 5):
        last = padded[size - 1 :][: len(points)]
        hashes, highest = (hashes + last) * _ODD, np.maximum(highest, last)
        whole &= last != 0
        if size > 2:
            whole &= padded[size - 2 :][: len(points)] != ord(" ")
        dense = highest >= _FIRST_DENSE
        wanted = (dense, highest > _LAST_LATIN, ~dense, ~dense)[size - 1]
        starts.append(np.flatnonzero(whole & wanted))
        found.append(hashes[starts[-1]])
    return np.concatenate(starts), np.concatenate(found)


def _word_grams(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In a script without spaces, three characters stand in for a pair of words."""
    present = np.flatnonzero(np.bincount(points.astype(np.int64)))
    is_letter = np.zeros(present[-1] + 1, dtype=bool)
    is_letter[present] = [unicodedata.category(chr(point))[0] in "LMN" for point in present]
    positions = np.flatnonzero(is_letter[points])
    if not len(positions):
        return positions, points[:0]
    dense = points[positions] >= _FIRST_DENSE
    opens = (np.diff(positions, prepend=-2) > 1) | dense | np.roll(dense, 1)
    firsts = np.flatnonzero(opens)
    offsets = np.arange(len(positions)) - firsts[np.cumsum(opens) - 1]
    words = np.add.reduceat(points[positions] * _POWERS[offsets % len(_POWERS)], firsts)
    starts, spaced = positions[firsts], ~dense[firsts]
    rows = np.cumsum(points == 0)[starts]
    pairs = (words[:-1] ^ (words[:-1] >> np.uint64(31))) * _ODD + words[1:]
    paired = (rows[:-1] == rows[1:]) & (spaced[:-1] | spaced[1:])
    triples = pairs[:-1] * _ODD + words[2:]
    tripled = (starts[2:] - starts[:-2] == 2) & ~(spaced[:-2] | spaced[1:-1] | spaced[2:])
    return (
        np.concatenate([starts[spaced], starts[:-1][paired], starts[:-2][tripled]]),
        np.concatenate([words[spaced], pairs[paired], triples[tripled]]),
    )


_FINDERS = {"characters": _character_grams, "words": _word_grams}
