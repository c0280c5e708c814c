"""Each term of a ridge head is fitted with its own penalty. docs/probe.md states the method."""

from typing import NamedTuple

import numpy as np

from autogluon_case.encoders.blocks import Block, Blocks
from autogluon_case.heads.base import Deadline, WorkingResponse
from autogluon_case.heads.outputs import Output
from autogluon_case.heads.primal import PrimalRidge
from autogluon_case.heads.ridge import MOST_DUAL_ROWS, BlockRidge, mean_of, with_intercept
from autogluon_case.heads.terms import Kernel, Linear
from autogluon_case.storage.state import record

_VARIANCE_STEPS = 8
_NEWTON_STEPS = 6
_CELLS_TO_CHOOSE_ON = 1 << 16  # Of the targets; past that, a few mixtures of them stand in.
ENOUGH_ROWS = 1 << 15  # To score without their fold, and to teach the other heads.
MOST_CALIBRATED_CELLS = 1 << 21  # Rows times classes.


class Unseen(NamedTuple):
    """These are the scores of some ``rows`` when their fold is left out."""

    rows: np.ndarray
    scores: np.ndarray


class _Solved(NamedTuple):
    """These are the training rows' scores, and the targets and their precision that those fit."""

    ridge: BlockRidge | PrimalRidge
    scores: np.ndarray
    targets: np.ndarray
    precision: np.ndarray


@record("block head")
class BlockHead:
    def __init__(self, output: Output, seed: int = 0) -> None:
        self.output, self.seed = output, seed

    def fit(
        self,
        blocks: Blocks,
        terms: list[Linear | Kernel],
        y: np.ndarray,
        weight: np.ndarray,
        deadline: Deadline,
        folds: np.ndarray,
    ) -> Unseen:
        output, weight = self.output, weight / weight.mean()
        matrices = [term.matrix(blocks) for term in terms]
        priors = np.array([term.prior for term in terms])
        variances = output.signal * priors / priors.sum()
        self.terms = terms
        solve = self._solve_for_coefficients if len(y) > MOST_DUAL_ROWS else self._solve_for_duals
        ridge, scores, targets, precision = solve(matrices, variances, y, weight, deadline)
        self.intercept = mean_of(targets - scores, precision)
        return _unseen_scores(ridge, WorkingResponse(targets, precision, folds), deadline)

    def scores(self, blocks: Blocks) -> np.ndarray:
        return (sum(term.scores(blocks) for term in self.terms) + self.intercept).astype(float)

    def _choose_variances(
        self, ridge: BlockRidge, y: np.ndarray, weight: np.ndarray, deadline: Deadline
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets and their precision, which an output may revise as the fit moves."""
        output = self.output
        targets, precision = output.targets(y, weight), weight
        if output.revises:
            targets, precision = output.revised(y, weight, None)
        few = _mixtures(targets, self.seed)
        for step in range(_VARIANCE_STEPS):
            if deadline.left < 0:
                break
            if step == 3:  # By now the variances have moved the most.
                ridge.sketch()
            fitted = ridge.update_variances(few, precision, output.noise_range, deadline)
            if output.revises:
                targets, precision = output.revised(y, weight, fitted)
                few = targets
        return targets, precision

    def _solve_for_duals(
        self,
        matrices: list[Block],
        variances: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        deadline: Deadline,
    ) -> _Solved:
        ridge = BlockRidge(matrices, variances, self.output.noise, self.seed)
        targets, precision = self._choose_variances(ridge, y, weight, deadline.part("variances"))
        self.variances = ridge.variances
        duals = ridge.solve(targets, precision, deadline.part("duals"))
        for term, matrix, variance in zip(self.terms, matrices, ridge.prior_variances, strict=True):
            term.keep(matrix.T @ (float(variance) * duals))
        return _Solved(ridge, ridge.scores(duals), targets, precision)

    def _solve_for_coefficients(
        self,
        matrices: list[Block],
        variances: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        deadline: Deadline,
    ) -> _Solved:
        """The variances are chosen on as many rows as the duals can take."""
        output, solution, fitted = self.output, None, None
        few = np.sort(np.random.default_rng(self.seed).permutation(len(y))[:MOST_DUAL_ROWS])
        sample = BlockRidge(
            [matrix[few] for matrix in matrices], variances, output.noise, self.seed
        )
        self._choose_variances(sample, y[few], weight[few], deadline.part("variances on a sample"))
        self.variances, ridge = sample.variances, PrimalRidge(matrices, sample)
        del sample
        targets, precision = output.targets(y, weight), weight
        deadline = deadline.part("coefficients")
        for left in range(_NEWTON_STEPS if output.revises else 1, 0, -1):
            if output.revises:
                targets, precision = output.revised(y, weight, fitted)
            solution = ridge.solve(targets, precision, deadline.part(1 / left), solution)
            scores = ridge.scores(solution)
            fitted = with_intercept(scores, targets, precision)
        assert solution is not None
        for term, values in zip(self.terms, ridge.coefficients(solution), strict=True):
            term.keep(values)
        return _Solved(ridge, scores, targets, precision)


def _unseen_scores(
    ridge: BlockRidge | PrimalRidge, response: WorkingResponse, deadline: Deadline
) -> Unseen:
    rows, scores = np.empty(0, int), response.targets[:0]
    for fold in np.unique(response.folds):
        held = np.flatnonzero(response.folds == fold)
        weight = response.precision.copy()
        before = deadline.left
        weight[held] = 0 if len(held) < len(weight) else 1  # One row cannot be spared.
        found = ridge.scores(ridge.solve(response.targets, weight, deadline))
        found = with_intercept(found, response.targets, weight)
        rows, scores = np.append(rows, held), np.vstack([scores, found[held]])
        is_enough = len(rows) >= ENOUGH_ROWS or scores.size >= MOST_CALIBRATED_CELLS
        if is_enough or 2 * deadline.left < before:
            break
    return Unseen(rows, scores.astype(float))


def _mixtures(targets: np.ndarray, seed: int) -> np.ndarray:
    most = int(np.clip(_CELLS_TO_CHOOSE_ON // len(targets), 5, 32))
    if targets.shape[1] <= most:
        return targets
    mixed = targets @ np.random.default_rng(seed).standard_normal((targets.shape[1], most), "f4")
    return mixed * (targets.std() / (mixed.std() + 1e-12))
