"""This module chooses the context rows, and keeps every row away from its own label.

Rows are known by a seeded hash of their tokens, so duplicates are one row. The rule is that the
prefix a row is embedded against is a function of the *other* rows' labels only:

- The *head* is the first rows in hash order, as many as would fill the context. No label decides
  it. It is cut into groups, and a group's rows read a spare prefix where others stand in.
- A row outside the head enters the context only to cover its class. It reads the prefix that
  would have been chosen had it not existed.
- Any other row reads the main prefix, which would be the same without it.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from autogluon_case.storage.state import record
from autogluon_case.table.formats import Tokens

MAX_CLASSES_COVERED = 64
_MOST_GROUPS = 8
_SPARE_TOKENS = 4096  # Priming that all groups' spare prefixes may cost, beyond two groups.
_ANCHOR_ROWS = 108  # Rows embedded, over all prefixes, to measure how they differ.
_LABEL_TOKENS = 2  # The shortest label, with its row end.


def row_key(ids: Sequence[int], seed: int) -> int:
    """Return a seeded hash of a row's tokens, which is the same in any process."""
    digest = hashlib.blake2b(np.array([seed, *ids], dtype="<i8").tobytes(), digest_size=8)
    return int.from_bytes(digest.digest(), "little", signed=True)


def _group_count(context_tokens: int) -> int:
    return min(max(2, _SPARE_TOKENS // max(1, context_tokens)), _MOST_GROUPS)


@record("context")
@dataclass(frozen=True)
class Context:
    """``prefixes[0]`` is the main prefix. ``guard`` maps row keys to their spare prefixes."""

    prefixes: list[np.ndarray]
    guard: dict[int, int]
    rows: list[int]  # Positions in the training table of the main prefix's rows, as read.
    anchors: list[int]  # Rows in no prefix, on which to measure how the spare ones differ.


@dataclass(frozen=True)
class Room:
    """This is the room for rows, the header apart.

    Only covering the classes may reach ``hard_tokens``.
    """

    rows: int
    tokens: int
    hard_tokens: int


class ContextChooser:
    """``keys``, ``lengths`` (of queries) and ``codes`` (-1 if unlabelled) describe each row.

    ``costs`` bounds its length with its label, and ``write`` gives rows' tokens, labels included.
    """

    def __init__(
        self,
        keys: np.ndarray,
        lengths: np.ndarray,
        codes: np.ndarray,
        costs: np.ndarray,
        room: Room,
        write: Callable[[np.ndarray], list[Tokens]],
    ) -> None:
        self.keys, self.lengths, self.codes, self.room = keys, lengths, codes, room
        self.costs, self._write = costs, write
        self._written: dict[int, Tokens] = {}
        labelled = np.flatnonzero(codes >= 0)
        self.order = labelled[np.argsort(keys[labelled], kind="stable")]
        self.distinct = self.order[np.unique(keys[self.order], return_index=True)[1]]

    def guarded(self, header: Tokens) -> Context:
        # At most half of the rows: the rest stand in for them in spare prefixes.
        size = self._head_size(max(1, len(self.distinct) // 2))
        head, others = self.distinct[:size].tolist(), self.distinct[size : 2 * size].tolist()
        self._tokens(head + others)
        main = self._choose(head, without=set())
        n_groups = min(size, _group_count(int(self.lengths[head].sum())))
        spares = []
        for slots in np.array_split(np.arange(size), n_groups) if size else []:
            start, stop = slots[0], slots[-1] + 1
            spares.append((head[start:stop], head[:start] + others[: len(slots)] + head[stop:]))
        spares += [([row], head) for row in main if self.keys[row] not in self.keys[head]]
        choices, guard = [main], {}
        for rows, pool in spares:
            without = set(self.keys[rows].tolist())
            guard.update(dict.fromkeys(without, len(choices)))
            choices.append(self._choose(pool, without))
        prefixes = [self._prefix(header, rows) for rows in choices]
        return Context(prefixes, guard, main, self._anchors(choices))

    def rows_with(self, keys: list[int]) -> np.ndarray:
        return self.distinct[np.isin(self.keys[self.distinct], keys)]

    def _anchors(self, choices: list[list[int]]) -> list[int]:
        count = min(max(8, _ANCHOR_ROWS // len(choices)), 32)
        in_context = {self.keys[row] for rows in choices for row in rows}
        last = self.distinct[::-1][: count + len(in_context)].tolist()
        return [row for row in last if self.keys[row] not in in_context][:count]

    def unguarded(self, header: Tokens) -> Context:
        """Return a context for a predictor, which is never validated on its own context."""
        size = self._head_size(len(self.distinct))
        rows = self._choose(self.distinct[:size].tolist(), without=set())
        return Context([self._prefix(header, rows)], {}, rows, [])

    def _head_size(self, most: int) -> int:
        costs = self.lengths[self.distinct[: min(most, self.room.rows)]] + _LABEL_TOKENS
        fitting = int(np.searchsorted(np.cumsum(costs), self.room.tokens, side="right"))
        return max(fitting, min(2, len(costs)))

    def _choose(self, pool: list[int], without: set[int]) -> list[int]:
        """Choose one row of each class, then rows of ``pool`` while there is room."""
        chosen = self._cover_classes(without)
        taken = without | {int(self.keys[row]) for row in chosen}
        used = sum(map(len, self._tokens(chosen)))
        for row in pool:
            if self.keys[row] in taken:
                continue
            used += len(self._tokens([row])[0])
            room = self.room.tokens if len(chosen) >= 2 else self.room.hard_tokens
            if len(chosen) >= len(pool) or used > room:
                break
            chosen.append(row)
        # The first and last rows sway the vectors most, so the pool's first two take those places.
        rank = {row: number for number, row in enumerate(pool)}
        chosen.sort(key=lambda row: rank.get(row, len(pool)))
        return chosen[:1] + chosen[:0:-1]

    def _cover_classes(self, without: set[int]) -> list[int]:
        chosen: list[int] = []
        room = self.room.hard_tokens
        left = self.order[~np.isin(self.keys[self.order], list(without))]
        most = min(self.room.rows, MAX_CLASSES_COVERED)
        while len(chosen) < most and len(left := left[self.costs[left] <= room]):
            row = int(left[0])
            chosen.append(row)
            room -= self.costs[row]
            left = left[(self.codes[left] != self.codes[row]) & (self.keys[left] != self.keys[row])]
        return chosen

    def _tokens(self, rows: Sequence[int] | np.ndarray) -> list[Tokens]:
        if new := [int(row) for row in rows if row not in self._written]:
            self._written.update(zip(new, self._write(np.array(new)), strict=True))
        return [self._written[row] for row in rows]

    def _prefix(self, header: Tokens, rows: list[int]) -> np.ndarray:
        return np.array(header + [i for ids in self._tokens(rows) for i in ids], dtype=np.int32)
