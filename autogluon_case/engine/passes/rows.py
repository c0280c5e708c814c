"""Rows of token ids are ordered so that a batch wastes little."""

from collections.abc import Sequence
from itertools import pairwise, starmap

Row = Sequence[int]


def batching_order(row: Row) -> tuple[int, tuple[int, ...]]:
    """Return a sort key: the length to within a factor of two, and then the row's opening."""
    return len(row).bit_length(), tuple(row)


def count_tokens(rows: Sequence[Row], share: bool) -> int:
    """Count the rows' tokens as one batch would hold them."""
    pairs = pairwise(sorted(rows, key=batching_order)) if share else ()
    return sum(map(len, rows)) - sum(starmap(common_start, pairs))


def common_start(one: Row, other: Row) -> int:
    """Count the tokens with which two rows both open."""
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
