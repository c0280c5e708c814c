"""Blocks and labels in, predictions out. docs/probe.md states the method."""

import time

import numpy as np

from autogluon_case.encoders.base import Blocks
from autogluon_case.heads.outputs import Classes, Numbers
from autogluon_case.heads.ridge import BlockRidge, mean_of
from autogluon_case.heads.terms import Kernel, Linear

_FOLDS = 5
_ENOUGH_ROWS = 3000  # To calibrate on,
_ENOUGH_OF_A_CLASS = 200  # if the second commonest class has so many among them.
MOST_CALIBRATED_CELLS = 1 << 21  # Rows times classes.


class BlockHead:
    def __init__(self, output: Numbers | Classes, seed: int = 0) -> None:
        self.output, self.seed = output, seed

    def fit(
        self,
        blocks: Blocks,
        terms: list[Linear | Kernel],
        y: np.ndarray,
        weight: np.ndarray,
        deadline: float = np.inf,
    ) -> "BlockHead":
        weight = weight / weight.mean()
        targets = self.output.targets(y, weight)
        self.terms = terms
        matrices = [term.matrix(blocks) for term in self.terms]
        ridge = BlockRidge(matrices, [term.prior for term in self.terms], weight, self.seed)
        ridge.choose_shares(targets, self.output.least_noise, _part_of(deadline, 0.4))
        duals = ridge.solve(targets, weight, _part_of(deadline, 0.5))
        for term, matrix, variance in zip(self.terms, matrices, ridge.variances, strict=True):
            term.keep(matrix, float(variance) * duals)
        self.intercept, self.shares = mean_of(targets - ridge.fitted(duals), weight), ridge.shares
        if self.output.needs_calibration:
            rows, scores = self._unseen_scores(ridge, targets, y, deadline)
            self.output.calibrate(scores, y[rows], weight[rows])
        return self

    def predict(self, blocks: Blocks) -> np.ndarray:
        scores = sum(term.scores(blocks) for term in self.terms) + self.intercept
        return self.output.predictions(scores.astype(float))

    def _unseen_scores(
        self, ridge: BlockRidge, targets: np.ndarray, y: np.ndarray, deadline: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their scores when their fold is left out. Each fold has its part of a class."""
        shuffled = np.random.default_rng(self.seed).permutation(len(y))
        strata = self.output.strata(y)
        order = shuffled[np.argsort(strata[shuffled], kind="stable")]
        rows, scores = order[:0], targets[:0]
        for fold in range(min(_FOLDS, len(order))):
            held, weight, start = order[fold::_FOLDS], ridge.weight.copy(), time.monotonic()
            weight[held] = 0 if len(held) < len(order) else 1  # One row cannot be spared.
            found = ridge.fitted(ridge.solve(targets, weight, deadline))
            found = found[held] + mean_of(targets - found, weight)
            rows, scores = np.append(rows, held), np.vstack([scores, found])
            counts = np.sort(np.unique(strata[rows], return_counts=True)[1])
            enough = len(rows) >= _ENOUGH_ROWS and counts[-2:].min() >= _ENOUGH_OF_A_CLASS
            if (
                enough
                or scores.size >= MOST_CALIBRATED_CELLS
                or 2 * time.monotonic() - start > deadline
            ):
                break
        return rows, scores.astype(float)


def _part_of(deadline: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (deadline - now)
