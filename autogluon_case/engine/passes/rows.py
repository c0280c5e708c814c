"""Rows of token ids, and the order in which they are batched."""

from collections.abc import Sequence
from itertools import pairwise, starmap

Row = Sequence[int]


def batching_order(row: Row) -> tuple[int, tuple[int, ...]]:
    """By length, to within a factor of two, then so that rows which open alike are neighbours."""
    return len(row).bit_length(), tuple(row)


def count_tokens(rows: Sequence[Row], share: bool) -> int:
    """As one batch would hold them."""
    pairs = pairwise(sorted(rows, key=batching_order)) if share else ()
    return sum(map(len, rows)) - sum(starmap(common_start, pairs))


def common_start(one: Row, other: Row) -> int:
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
