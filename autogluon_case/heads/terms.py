"""The terms that a probe adds up. Each makes a matrix for the solver, and keeps what it learnt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from autogluon_case.encoders.blocks import Block, Blocks
from autogluon_case.heads.ridge import inverse_root
from autogluon_case.storage.state import record

_ROWS_AT_ONCE = 2048


@record("linear term")
class Linear:
    """Of one block."""

    def __init__(self, name: str, prior: float = 1.0) -> None:
        self.name, self.prior = name, prior

    def matrix(self, blocks: Blocks) -> Block:
        return blocks[self.name]

    def keep(self, coefficients: np.ndarray) -> None:
        self.coefficients = coefficients

    def scores(self, blocks: Blocks) -> np.ndarray:
        return blocks[self.name] @ self.coefficients


@record("kernel term")
class Kernel:
    """An RBF kernel on some blocks side by side, through its values at ``landmarks`` rows.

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
        distances = self._distances(self._points(), self._points())
        # Where all rows are alike, their distances are only rounding.
        size = (
            1.0 if self.by_angle else sum(row_norms(b, squared=True).mean() for b in self._points())
        )
        self.unit = float(distances.mean()) if distances.mean() > 1e-4 * size + 1e-8 else np.inf
        self._root = inverse_root(np.exp(-self.sharpness / self.unit * distances))
        return self._times(blocks, self._root)

    def keep(self, values: np.ndarray) -> None:
        self.coefficients = self._root @ values
        del self._root, self._rows

    def scores(self, blocks: Blocks) -> np.ndarray:
        return self._times(blocks, self.coefficients)

    def _points(self, dtype: Any = np.float32) -> list[Block]:
        return [block.astype(dtype) for block in self.landmarks]

    def _times(self, blocks: Blocks, right: np.ndarray) -> np.ndarray:
        """The kernel between the rows and the landmarks, times ``right``."""
        first = blocks[self.names[0]]
        n_rows, points = first.shape[0], self._points(first.dtype)
        product = np.empty((n_rows, right.shape[1]), first.dtype)
        for start in range(0, n_rows, _ROWS_AT_ONCE):
            rows = [blocks[name][start : start + _ROWS_AT_ONCE] for name in self.names]
            kernel = self._distances(rows, points)
            kernel *= -self.sharpness / self.unit
            product[start : start + _ROWS_AT_ONCE] = np.exp(kernel, out=kernel) @ right
        return product

    def _distances(self, rows: list[Block], points: list[Block]) -> np.ndarray:
        """Squared."""
        dots = np.zeros((rows[0].shape[0], points[0].shape[0]), dtype=rows[0].dtype)
        for one, other in zip(rows, points, strict=True):
            dots += safe_sparse_dot(one, other.T, dense_output=True)
        left, right = (
            np.sum([row_norms(b, squared=True) for b in side], axis=0) for side in (rows, points)
        )
        if self.by_angle:
            dots /= np.sqrt(left + 1e-9)[:, None]
            dots /= np.sqrt(right + 1e-9)
            left, right = left / (left + 1e-9), right / (right + 1e-9)
        dots *= -2
        dots += left[:, None]
        dots += right
        return np.maximum(dots, 0, out=dots)
