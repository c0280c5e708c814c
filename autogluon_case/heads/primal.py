"""``BlockRidge``'s model is solved here for its coefficients, at given variances.

Over many rows the duals take hundreds of steps, and predict nonsense until the last. Here each
step lowers the penalised error, so the solver may stop at any.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg, sparse

from autogluon_case.encoders.blocks import Block
from autogluon_case.heads.base import Deadline
from autogluon_case.heads.ridge import BlockRidge, conjugate_gradients, mean_of

_EFFORT = (1e-5, 60)


class PrimalRidge:
    """``sample`` has chosen the variances on some of the rows of ``blocks``.

    A solution holds all blocks' coefficients, in units of their prior spread.
    """

    def __init__(self, blocks: Sequence[Block], sample: BlockRidge) -> None:
        self._blocks, self._noise = blocks, sample.noise
        self._spreads = np.sqrt(sample.prior_variances).tolist()
        self._edges = np.cumsum([block.shape[1] for block in blocks])
        times = blocks[0].shape[0] / sample.blocks[0].shape[0]
        self._grams = [
            _gram(block) * (times * spread**2)
            for block, spread in zip(sample.blocks, self._spreads, strict=True)
        ]

    def solve(
        self,
        targets: np.ndarray,
        weight: np.ndarray,
        deadline: Deadline,
        start: np.ndarray | None = None,
    ) -> np.ndarray:
        """A row of weight 0 is left out."""
        column = weight.astype(np.float32)[:, None]
        inverses = [_inverse(gram * float(weight.mean()), self._noise) for gram in self._grams]

        def gradient(values: np.ndarray) -> np.ndarray:
            values = column * (values - mean_of(values, weight))  # The intercept is free.
            pairs = zip(self._blocks, self._spreads, strict=True)
            return np.vstack([spread * (block.T @ values) for block, spread in pairs])

        def preconditioner(values: np.ndarray) -> np.ndarray:
            pairs = zip(inverses, self._split(values), strict=True)
            return np.vstack([inverse(part) for inverse, part in pairs])

        def curvature(solution: np.ndarray) -> np.ndarray:
            return gradient(self.scores(solution)) + self._noise * solution

        right = gradient(targets)
        return conjugate_gradients(curvature, right, preconditioner, start, _EFFORT, deadline)[0]

    def coefficients(self, solution: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self._spreads, self._split(solution), strict=True)
        return [spread * part for spread, part in pairs]

    def scores(self, solution: np.ndarray) -> np.ndarray:
        pairs = zip(self._blocks, self.coefficients(solution), strict=True)
        return np.asarray(sum(block @ values for block, values in pairs))

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self._edges[:-1])


def _gram(block: Block) -> np.ndarray:
    """Return a block's Gram matrix, or only its diagonal if the block is sparse."""
    if sparse.issparse(block):
        return np.asarray(block.power(2).sum(axis=0), dtype=np.float32).ravel()
    centred = block - block.mean(axis=0)
    return centred.T @ centred


def _inverse(gram: np.ndarray, noise: float) -> Callable[[np.ndarray], np.ndarray]:
    if gram.ndim == 1:
        diagonal = gram[:, None] + noise
        return lambda values: values / diagonal
    # Rounding must not make a direction's curvature negative.
    gram[np.diag_indices_from(gram)] += noise + 1e-6 * gram.trace()
    factor = linalg.cho_factor(gram, overwrite_a=True)
    return lambda values: linalg.cho_solve(factor, values, check_finite=False)
