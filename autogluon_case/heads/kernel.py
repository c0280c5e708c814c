"""The kernel head is a Gaussian process, which learns what columns do together.

Past ``WINDOW_ROWS``, the rows are put in order along their main direction, and each stretch of that
order is predicted from the window of rows around it. So there is no step in the learning curve, and
time grows in proportion to the rows.
"""

import math
from functools import cached_property

import numpy as np
from scipy import linalg

from autogluon_case.heads.base import Deadline, TimeBudgetError, WorkingResponse
from autogluon_case.heads.covariance import Covariance, inverted
from autogluon_case.heads.points import KernelInputs
from autogluon_case.storage.state import record

WINDOW_ROWS = 4096
_FEWEST_WINDOW_ROWS = 1024
_OWN_SHARE = 2 / 3  # Of a window. The rest is its margin.
_MANY_ROWS = 2500  # From here, some of the rows are enough to weigh the heads on.
_PILOT_ROWS = 768
_LANDMARKS = 256
_ROWS_AT_ONCE = 1024


@record("kernel head")
class KernelHead:
    def fit(
        self, points: KernelInputs, response: WorkingResponse, seed: int, deadline: Deadline
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's score without its fold, and for which rows that is wholly true.

        The columns' weights read labels too, so they are learnt without the folds that they score.
        """
        n_rows, folds = len(points), np.unique(response.folds)
        spared = np.array_split(folds, min(3, len(folds)))[: 3 if n_rows < _MANY_ROWS else 1]
        held = [np.isin(response.folds, some) for some in spared]
        learnt = [
            Covariance.learn(
                points[~rows], *response.take(~rows)[:2], seed, deadline.part("column weights")
            )
            for rows in held
        ]
        self.covariance = Covariance(np.mean([each.logs for each in learnt], axis=0))
        window = self._affordable_window(points, 1 + len(held) * (len(held) > 1), deadline)
        order = self._order(points, window, seed)
        self.points, response, back = points[order], response.take(order), np.argsort(order)
        self.duals, unseen = self._solve(self.covariance, response, deadline)
        for covariance, rows in zip(learnt, held, strict=True) if len(held) > 1 else ():
            unseen[rows[order]] = self._solve(covariance, response, deadline)[1][rows[order]]
        return unseen[back], np.any(held, axis=0)

    def scores(self, points: KernelInputs) -> np.ndarray:
        scores = np.empty((len(points), self.duals[0].shape[1]))
        stretches = np.searchsorted(self.edges, self._positions(points))
        for number in np.unique(stretches):
            window = self._floats[slice(*self.windows[number])]
            rows = np.flatnonzero(stretches == number)
            for some in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
                kernel = self.covariance.between(points[some].in_floats(self._dtype), window)
                scores[some] = kernel.astype(float) @ self.duals[number]
        return scores

    @property
    def _dtype(self) -> type:
        """On a plain table it costs little that a row's result be the very same in any batch."""
        return np.float32 if self.points.directions else np.float64

    @cached_property
    def _floats(self) -> KernelInputs:
        return self.points.in_floats(self._dtype)

    def _affordable_window(self, points: KernelInputs, n_solves: int, deadline: Deadline) -> int:
        window = min(len(points), WINDOW_ROWS)
        if (before := deadline.left) == np.inf:
            return window
        pilot = points[:_PILOT_ROWS].in_floats()
        kernel, between = self.covariance.between(pilot, pilot, lower=True), deadline.left
        inverted(kernel, np.ones(len(pilot)))
        building, solving = before - between, between - deadline.left
        while True:
            times = window / len(pilot)
            # Large matrices are inverted at twice the pilot's rate.
            each = building * times**2 + solving * max(times**2, times**3 / 2)
            if n_solves * _count_windows(len(points), window) * each <= deadline.left:
                return window
            if window <= _FEWEST_WINDOW_ROWS:
                raise TimeBudgetError("the kernel head would not end in time")
            window = int(0.8 * window)

    def _order(self, points: KernelInputs, window: int, seed: int) -> np.ndarray:
        count, self.landmarks = _count_windows(len(points), window), None
        if count > 1:
            shuffled = np.random.default_rng(seed).permutation(len(points))
            self.landmarks = points[shuffled[:_LANDMARKS]]
            landmarks = self.landmarks.in_floats(float)
            kernel = self.covariance.between(landmarks, landmarks)
            kernel -= kernel.mean(axis=0)
            self.direction = linalg.eigh(kernel - kernel.mean(axis=1, keepdims=True))[1][:, -1]
        order = np.argsort(positions := self._positions(points), kind="stable")
        self._cuts = np.linspace(0, len(points), count + 1).astype(int)
        starts = np.clip((self._cuts[:-1] + self._cuts[1:] - window) // 2, 0, len(points) - window)
        self.windows = [(int(start), int(start) + window) for start in starts]
        self.edges = positions[order][self._cuts[1:-1]]
        return order

    def _positions(self, points: KernelInputs) -> np.ndarray:
        if self.landmarks is None:
            return np.zeros(len(points))
        landmarks = self.landmarks.in_floats(float)
        parts = (
            points[n : n + _ROWS_AT_ONCE].in_floats(float)
            for n in range(0, len(points), _ROWS_AT_ONCE)
        )
        return np.concatenate(
            [self.covariance.between(part, landmarks) @ self.direction for part in parts]
        )

    def _solve(
        self, covariance: Covariance, response: WorkingResponse, deadline: Deadline
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each window's duals, and each row's score without its fold, which needs no other
        fit.
        """
        duals, unseen = [], np.empty_like(response.targets)
        for number, (start, stop) in enumerate(self.windows):
            if number and deadline.left < 0:
                raise TimeBudgetError("the kernel head did not end in time")
            points = self.points[start:stop].in_floats()
            targets, precision, folds = response.take(slice(start, stop))
            inverse = inverted(
                covariance.between(points, points, lower=True), covariance.noise / precision
            )
            duals.append(inverse @ targets)
            found = targets.copy()
            for fold in np.unique(folds):
                rows = np.flatnonzero(folds == fold)
                found[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], duals[-1][rows])
            first, last = self._cuts[number : number + 2]
            unseen[first:last] = found[first - start : last - start]
            del inverse  # Before the next one is made.
        return duals, unseen


def _count_windows(n_rows: int, window: int) -> int:
    return 1 if n_rows <= window else math.ceil(n_rows / (_OWN_SHARE * window))
