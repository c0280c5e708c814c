"""The terms that a probe adds up. Each makes a matrix for the solver, and keeps what it learnt."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from autogluon_case.encoders.blocks import Block, Blocks
from autogluon_case.heads.ridge import inverse_root
from autogluon_case.storage.state import record

_ROWS_AT_ONCE = 2048


@record("linear term")
class Linear:
    """This term is linear in one block."""

    def __init__(self, name: str, prior: float = 1.0) -> None:
        self.name, self.prior = name, prior

    def matrix(self, blocks: Blocks) -> Block:
        return blocks[self.name]

    def keep(self, coefficients: np.ndarray) -> None:
        self.coefficients = coefficients

    def scores(self, blocks: Blocks) -> np.ndarray:
        return blocks[self.name] @ self.coefficients


class _Points(NamedTuple):
    blocks: list[Block]
    squares: np.ndarray  # Of each row's length.


def _squares(blocks: list[Block]) -> np.ndarray:
    return np.sum([row_norms(block, squared=True) for block in blocks], axis=0)


@record("kernel term")
class Kernel:
    """This term is an RBF kernel on some blocks side by side, through its values at ``landmarks``
    rows.

    That is exact while every row is a landmark, and Nyström's approximation after that. With
    ``by_angle``, rows are first scaled to one length.
    """

    prior = 1.0

    def __init__(
        self, names: Sequence[str], landmarks: np.ndarray, sharpness: float, by_angle: bool
    ) -> None:
        self.names, self._rows = list(names), landmarks
        self.sharpness, self.by_angle = sharpness, by_angle

    def matrix(self, blocks: Blocks) -> np.ndarray:
        chosen = [blocks[name][self._rows] for name in self.names]
        self.landmarks = [b if sparse.issparse(b) else b.astype(np.float16) for b in chosen]
        self.unit = 1.0
        points = self._points(np.dtype(np.float32))
        distances = self._distances(points.blocks, points)
        # Where all rows are alike, their distances are only rounding.
        size = 1.0 if self.by_angle else points.squares.mean()
        self.unit = float(distances.mean()) if distances.mean() > 1e-4 * size + 1e-8 else np.inf
        self._root = inverse_root(np.exp(-self.sharpness / self.unit * distances))
        return self._times(blocks, self._root)

    def keep(self, values: np.ndarray) -> None:
        self.coefficients = self._root @ values
        del self._root, self._in_floats

    def scores(self, blocks: Blocks) -> np.ndarray:
        return self._times(blocks, self.coefficients)

    def distance_to_nearest(
        self, blocks: Blocks, count: int, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the mean distance to so many landmarks.

        Just after a fit, its ``rows`` skip themselves.
        """
        own = [blocks[name] for name in self.names]
        distances = self._distances(own, self._points(own[0].dtype))
        if rows is not None:
            distances[rows[:, None] == self._rows] = np.inf
        count = min(count, distances.shape[1] - 1)
        return np.sqrt(np.partition(distances, count - 1, axis=1)[:, :count] + 1e-3).mean(axis=1)

    @cached_property
    def _in_floats(self) -> dict[np.dtype, _Points]:
        return {}

    def _points(self, dtype: np.dtype) -> _Points:
        if dtype not in self._in_floats:
            blocks = [block.astype(dtype) for block in self.landmarks]
            self._in_floats[dtype] = _Points(blocks, _squares(blocks))
        return self._in_floats[dtype]

    def _times(self, blocks: Blocks, right: np.ndarray) -> np.ndarray:
        """Return the kernel between the rows and the landmarks, times ``right``."""
        first = blocks[self.names[0]]
        n_rows, points = first.shape[0], self._points(first.dtype)
        product = np.empty((n_rows, right.shape[1]), first.dtype)
        for start in range(0, n_rows, _ROWS_AT_ONCE):
            rows = [blocks[name][start : start + _ROWS_AT_ONCE] for name in self.names]
            kernel = self._distances(rows, points)
            kernel *= -self.sharpness / self.unit
            product[start : start + _ROWS_AT_ONCE] = np.exp(kernel, out=kernel) @ right
        return product

    def _distances(self, rows: list[Block], points: _Points) -> np.ndarray:
        """Return the squared distances."""
        dots = np.zeros((rows[0].shape[0], len(points.squares)), dtype=rows[0].dtype)
        for one, other in zip(rows, points.blocks, strict=True):
            dots += safe_sparse_dot(one, other.T, dense_output=True)
        left, right = _squares(rows), points.squares
        if self.by_angle:
            dots /= np.sqrt(left + 1e-9)[:, None]
            dots /= np.sqrt(right + 1e-9)
            left, right = left / (left + 1e-9), right / (right + 1e-9)
        dots *= -2
        dots += left[:, None]
        dots += right
        return np.maximum(dots, 0, out=dots)
