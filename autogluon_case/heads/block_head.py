"""Blocks and labels in, predictions out. docs/probe.md states the method."""

import time
from typing import NamedTuple

import numpy as np

from autogluon_case.encoders.base import Block, Blocks
from autogluon_case.heads.outputs import Output
from autogluon_case.heads.primal import PrimalRidge
from autogluon_case.heads.ridge import MOST_DUAL_ROWS, BlockRidge, mean_of, with_intercept
from autogluon_case.heads.terms import Kernel, Linear

_SHARE_STEPS = 8
_NEWTON_STEPS = 6
_CELLS_TO_CHOOSE_ON = 1 << 16  # Of the targets; past that, a few mixtures of them stand in.
_FOLDS = 5
_ENOUGH_ROWS = 3000  # To calibrate on,
_ENOUGH_OF_A_STRATUM = 200  # if the rarest stratum has so many among them.
MOST_CALIBRATED_CELLS = 1 << 21  # Rows times classes.


class _Solved(NamedTuple):
    """The training rows' scores, and the targets and their precision that those fit."""

    ridge: BlockRidge | PrimalRidge
    scores: np.ndarray
    targets: np.ndarray
    precision: np.ndarray


class BlockHead:
    def __init__(self, output: Output, seed: int = 0) -> None:
        self.output, self.seed = output, seed

    def fit(
        self,
        blocks: Blocks,
        terms: list[Linear | Kernel],
        y: np.ndarray,
        weight: np.ndarray,
        deadline: float = np.inf,
    ) -> "BlockHead":
        output, weight = self.output, weight / weight.mean()
        matrices = [term.matrix(blocks) for term in terms]
        priors = np.array([term.prior for term in terms])
        shares = output.signal * priors / priors.sum()
        self.terms = terms
        solve = self._solve_for_coefficients if len(y) > MOST_DUAL_ROWS else self._solve_for_duals
        ridge, scores, targets, precision = solve(matrices, shares, y, weight, deadline)
        self.intercept = mean_of(targets - scores, precision)
        if output.needs_calibration:
            rows, scores = self._unseen_scores(ridge, targets, precision, y, deadline)
            output.calibrate(scores, y[rows], weight[rows])
        return self

    def predict(self, blocks: Blocks) -> np.ndarray:
        scores = sum(term.scores(blocks) for term in self.terms) + self.intercept
        return self.output.predictions(scores.astype(float))

    def _choose_shares(
        self, ridge: BlockRidge, y: np.ndarray, weight: np.ndarray, deadline: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the targets and their precision, which an output may revise as the fit moves."""
        output = self.output
        targets, precision = output.targets(y, weight), weight
        if output.revises:
            targets, precision = output.revised(y, weight, None)
        few = _mixtures(targets, self.seed)
        for step in range(_SHARE_STEPS):
            if time.monotonic() > deadline:
                break
            if step == 3:  # By now the shares have moved the most.
                ridge.sketch()
            fitted = ridge.update_shares(few, precision, output.noise_range, deadline)
            if output.revises:
                targets, precision = output.revised(y, weight, fitted)
                few = targets
        return targets, precision

    def _solve_for_duals(
        self,
        matrices: list[Block],
        shares: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        deadline: float,
    ) -> _Solved:
        ridge = BlockRidge(matrices, shares, self.output.noise, self.seed)
        targets, precision = self._choose_shares(ridge, y, weight, _part_of(deadline, 0.5))
        self.shares, duals = ridge.shares, ridge.solve(targets, precision, _part_of(deadline, 0.5))
        for term, matrix, variance in zip(self.terms, matrices, ridge.variances, strict=True):
            term.keep(matrix, float(variance) * duals)
        return _Solved(ridge, ridge.scores(duals), targets, precision)

    def _solve_for_coefficients(
        self,
        matrices: list[Block],
        shares: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        deadline: float,
    ) -> _Solved:
        """The shares are chosen on as many rows as the duals can take."""
        output, solution, fitted = self.output, None, None
        few = np.sort(np.random.default_rng(self.seed).permutation(len(y))[:MOST_DUAL_ROWS])
        sample = BlockRidge([matrix[few] for matrix in matrices], shares, output.noise, self.seed)
        self._choose_shares(sample, y[few], weight[few], _part_of(deadline, 0.3))
        self.shares, ridge = sample.shares, PrimalRidge(matrices, sample)
        del sample
        targets, precision = output.targets(y, weight), weight
        deadline = _part_of(deadline, 0.6 if output.needs_calibration else 1)
        for left in range(_NEWTON_STEPS if output.revises else 1, 0, -1):
            if output.revises:
                targets, precision = output.revised(y, weight, fitted)
            solution = ridge.solve(targets, precision, _part_of(deadline, 1 / left), solution)
            scores = ridge.scores(solution)
            fitted = with_intercept(scores, targets, precision)
        assert solution is not None
        for term, values in zip(self.terms, ridge.coefficients(solution), strict=True):
            term.keep_coefficients(values)
        return _Solved(ridge, scores, targets, precision)

    def _unseen_scores(
        self,
        ridge: BlockRidge | PrimalRidge,
        targets: np.ndarray,
        precision: np.ndarray,
        y: np.ndarray,
        deadline: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their scores when their fold is left out. Each has its part of a stratum."""
        shuffled, strata = (
            np.random.default_rng(self.seed).permutation(len(y)),
            self.output.strata(y),
        )
        order = shuffled[np.argsort(strata[shuffled], kind="stable")]
        rows, scores = order[:0], targets[:0]
        for fold in range(min(_FOLDS, len(order))):
            held, weight, start = order[fold::_FOLDS], precision.copy(), time.monotonic()
            weight[held] = 0 if len(held) < len(order) else 1  # One row cannot be spared.
            found = ridge.scores(ridge.solve(targets, weight, deadline))
            found = with_intercept(found, targets, weight)
            rows, scores = np.append(rows, held), np.vstack([scores, found[held]])
            counts = np.unique(strata[rows], return_counts=True)[1]
            enough = len(rows) >= _ENOUGH_ROWS and counts.min() >= _ENOUGH_OF_A_STRATUM
            no_time = 2 * time.monotonic() - start > deadline
            if enough or no_time or scores.size >= MOST_CALIBRATED_CELLS:
                break
        return rows, scores.astype(float)


def _mixtures(targets: np.ndarray, seed: int) -> np.ndarray:
    most = int(np.clip(_CELLS_TO_CHOOSE_ON // len(targets), 5, 32))
    if targets.shape[1] <= most:
        return targets
    mixed = targets @ np.random.default_rng(seed).standard_normal((targets.shape[1], most), "f4")
    return mixed * (targets.std() / (mixed.std() + 1e-12))


def _part_of(deadline: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (deadline - now)
