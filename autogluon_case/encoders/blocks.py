"""Named blocks are all that encoders make of a table, and all that heads read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

Block = Any  # A dense or a sparse matrix, or ``CellVectors``, with a row for each of the table's.

_STEPS_PER_DEVIATION = 24  # One byte spans about five standard deviations either way.


class Blocks(dict[str, Block]):
    """A block's name is a role, or "<role> of <what>". These are the roles:

    - ``embedding``: a model's vectors, standardised, as floats or ``in_bytes``;
    - ``characters``, ``words``: counts of a column's n-grams; ``tags``: of its tags;
    - ``vectors``: a column of the user's own vectors, standardised and ``in_bytes``;
    - ``categories``: a hash of each level; ``numbers``: floats, with NaN for gaps;
    - ``cells``: a vector for each cell; ``stacked``: other models' predictions;
    - ``places``: a row's fold key, which is its group or time, for a head's own folds;
    - ``copied``: whether the training table held the row more than once.
    """

    def of(self, *roles: str) -> "Blocks":
        return Blocks({name: block for name, block in self.items() if role_of(name) in roles})

    def without(self, *roles: str) -> "Blocks":
        return Blocks({name: block for name, block in self.items() if role_of(name) not in roles})

    def take(self, rows: Any) -> "Blocks":
        return Blocks({name: block[rows] for name, block in self.items()})

    def __or__(self, other: Any) -> "Blocks":  # type: ignore[override]
        return Blocks({**self, **other})

    @classmethod
    def stack(cls, parts: Sequence["Blocks"]) -> "Blocks":
        """Return the rows of all ``parts``, in order."""

        def stacked(blocks: list[Block]) -> Block:
            is_sparse = sparse.issparse(blocks[0])
            return sparse.vstack(blocks, format="csr") if is_sparse else np.vstack(blocks)

        if len(parts) == 1:
            return parts[0]
        return cls(
            {name: stacked([part[name] for part in parts]) for name in next(iter(parts), ())}
        )


def role_of(name: str) -> str:
    """Return the role that a block's name opens with."""
    return name.partition(" of ")[0]


def block_of(name: str) -> tuple[str, str]:
    """Return the member of an encoder set that made a block, and that member's name for it."""
    member, _, own = name.partition(" of ")[2].rpartition(", ")
    return member, own


@dataclass(frozen=True)
class CellVectors:
    """Cell ``(i, j)`` has the vector ``table[index[i, j]]``. ``np.asarray`` writes them all out."""

    index: np.ndarray
    table: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.index.shape, self.table.shape[1])

    def __getitem__(self, rows: Any) -> "CellVectors":
        return CellVectors(self.index[rows], self.table)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.table[self.index], dtype=dtype)


def in_bytes(standardized: np.ndarray) -> np.ndarray:
    """Round standardised values to a byte each."""
    steps = standardized * _STEPS_PER_DEVIATION
    return np.rint(steps, out=steps).clip(-127, 127, out=steps).astype(np.int8)


def in_floats(block: np.ndarray) -> np.ndarray:
    """Undo ``in_bytes``. A block of floats stays as it is."""
    is_bytes = block.dtype == np.int8
    return np.divide(block, _STEPS_PER_DEVIATION, dtype=np.float32) if is_bytes else block
