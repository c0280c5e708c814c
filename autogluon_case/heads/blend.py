"""The probe blends a ridge, a kernel and a forest. docs/probe.md states the method."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads import forest, kernel
from autogluon_case.heads.base import Deadline, Examples, Head, TimeBudgetError, WorkingResponse
from autogluon_case.heads.block_head import ENOUGH_ROWS, BlockHead
from autogluon_case.heads.copies import observations
from autogluon_case.heads.folds import FOLDS, deal_folds, some_rows
from autogluon_case.heads.novelty import Novelty
from autogluon_case.heads.out_of_fold import OutOfFold
from autogluon_case.heads.outputs import Classes, Output
from autogluon_case.heads.points import MOST_COLUMNS, KernelInputEncoder
from autogluon_case.heads.ridge_head import ProbeSize, RidgeHead
from autogluon_case.heads.row_keys import row_keys, steady
from autogluon_case.heads.scales import on_best_scale
from autogluon_case.heads.weights import weigh_each
from autogluon_case.storage.state import record

if TYPE_CHECKING:
    from autogluon_case.compat.recall import RememberedAnswers

FEWEST_ROWS = 30  # For more than the ridge.
_REPEATS = 0.2  # Less loses names that recur, and more is too sure of rows that are new.


@record("blend")
class Blend(Head):
    """The cheapest head runs first, and the others if time is left. All fit the same targets."""

    of_readers: Sequence[BlockHead] = ()  # Only formats 7 and 8 have a ridge for each reader.
    out_of_fold: OutOfFold | None = None
    novelty: Novelty | None = None
    recall: "RememberedAnswers | None" = None  # Only formats 6 to 8 have one.
    carries_trends = wrote_out_counts = False  # Those formats did neither.

    def __init__(self, output: Output, size: ProbeSize, seed: int = 0) -> None:
        self.output, self.size, self.seed, self.carries_trends = output, size, seed, True

    def fit(self, blocks: Blocks, y: np.ndarray, weight: np.ndarray, deadline: Deadline) -> None:
        self.learn(observations(Examples(blocks, y, weight)), int((weight > 0).sum()), deadline)

    def learn(self, examples: Examples, n_given: int, deadline: Deadline) -> None:
        """Fit on the ``observations`` that came of ``n_given`` rows, which the size speaks of."""
        blocks, y, weight = examples
        self.wrote_out_counts = bool(len(y) > n_given)
        blocks = _with_stacked_numbers(blocks)
        if self.size.rows < min(n_given, len(y)):
            rows = some_rows(self._strata(y), self.size.rows, self.seed)
            blocks, y, weight = blocks.take(rows), y[rows], weight[rows]
        fold_keys = blocks["places"][:, 0].astype(float) if "places" in blocks else None
        folds = deal_folds(self.output.strata(y), self.seed, fold_keys)
        if len(y) >= FEWEST_ROWS:
            examples, share = Examples(blocks, y, weight), deadline.part("scale")
            self.output = on_best_scale(self.output, examples, folds, self.seed, share)
        self.ridge = RidgeHead(self.output, self.size, self.seed)
        features, (rows, scores) = self.ridge.fit(blocks, y, weight, folds, deadline)
        self.kernel: kernel.KernelHead | None = None
        self.forest: forest.Forest | None = None
        self.weights, weight = np.ones(1), weight / weight.mean()
        fewest = min(y.sum(), len(y) - y.sum()) / 2 if self.output.revises else len(y)
        has_rows = fewest >= FEWEST_ROWS and len(rows) >= min(len(y), ENOUGH_ROWS)
        if has_rows and self.size.blends and deadline.left > 0:
            kept = some_rows(self._strata(y[rows]), ENOUGH_ROWS, self.seed)
            rows, scores = rows[kept], scores[kept]
            response = WorkingResponse(self.output.targets(y, weight), weight, folds).take(rows)
            if len(y) > len(rows) * FOLDS / 2:  # They are of a fold or two.
                own = None if fold_keys is None else fold_keys[rows]
                response = response._replace(folds=deal_folds(response.folds, self.seed, own))
            scores = self._fit_others(features.take(rows), scores, response, deadline)
        # New rows are taken to repeat some training rows, as those repeated each other.
        again = rows[blocks["copied"][rows, 0]] if "copied" in blocks else rows[:0]
        seen = [self._scores(features.take(again), len(again))] if len(again) else []
        both = np.append(rows, again)
        shares = np.append(np.ones(len(rows)), np.full(len(again), _REPEATS))
        self.output.calibrate(np.vstack([scores, *seen]), y[both], weight[both] * shares)
        keys = row_keys(blocks, len(y))[rows]
        is_whole = len(rows) == len(y) and bool(steady(blocks))
        self.out_of_fold = OutOfFold.of(keys, y[rows], scores, is_whole)
        self.novelty = Novelty.fit(self.ridge, features, rows, scores)

    def predict(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        return self.recalled(self.output.predictions(self.scores(blocks, n_rows)), blocks)

    def predict_unseen(self, blocks: Blocks, y: np.ndarray) -> np.ndarray:
        """Predict so that a training row's label, in ``y``, has no part in its own prediction."""
        return self.output.predictions(self.unseen_scores(blocks, y))

    def unseen_scores(self, blocks: Blocks, y: np.ndarray) -> np.ndarray:
        assert self.out_of_fold
        return self.out_of_fold.completed(_with_stacked_numbers(blocks), y, self.scores)

    @property
    def has_all_unseen(self) -> bool:
        return bool(self.out_of_fold and self.out_of_fold.is_whole)

    def recalled(self, predictions: np.ndarray, blocks: Blocks) -> np.ndarray:
        return self.recall.applied(predictions, blocks) if self.recall else predictions

    def scores(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        """Past the training range, a trend carries on: it gains what it gained up to the edge."""
        found = self._scores(self.features(blocks), n_rows)
        if self.carries_trends and "numbers" in blocks:
            rows, inside = self.ridge.table.mirrored(blocks["numbers"])
            if len(rows):
                features = self.features(blocks.take(rows) | {"numbers": inside})
                found[rows] += found[rows] - self._scores(features, len(rows))
        return found

    def features(self, blocks: Blocks) -> Blocks:
        return self.ridge.features(_with_stacked_numbers(blocks))

    def novelty_of(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        assert self.novelty
        features = self.features(blocks)
        return self.novelty(self.ridge, features, self._scores(features, n_rows))

    def _scores(self, features: Blocks, n_rows: int) -> np.ndarray:
        own = self.ridge.scores(features, n_rows)
        if len(self.weights) == 1:
            return own
        points, scores = self.placing(features, n_rows), [self.output.linear(own)]
        scores += [self.kernel.scores(points)] if self.kernel else []
        scores += [self.forest.scores(points, features, scores)] if self.forest else []
        scores += [head.scores(features) for head in self.of_readers]
        return self.output.joined(own, self._blended(scores))

    def describe(self) -> str:
        names = ["ridge", *["kernel"] * bool(self.kernel), *["forest"] * bool(self.forest)]
        names += [f"reader {number}" for number, _ in enumerate(self.of_readers, start=1)]
        weights = self.weights.reshape(len(names), -1).mean(axis=1)
        return ", ".join(f"{name} {w:.2f}" for name, w in zip(names, weights, strict=True))

    def _blended(self, scores: list[np.ndarray]) -> np.ndarray:
        """A head has one weight, or one for each of its scores."""
        return sum(map(np.multiply, self.weights, scores), np.zeros(scores[0].shape))

    def _strata(self, y: np.ndarray) -> np.ndarray:
        return y if isinstance(self.output, Classes) else np.zeros(len(y))

    def _fit_others(
        self,
        features: Blocks,
        ridge: np.ndarray,
        response: WorkingResponse,
        deadline: Deadline,
    ) -> np.ndarray:
        """Fit the other heads, and return the blend's scores of rows that no head has seen."""
        self.placing = KernelInputEncoder.fit(features)
        points = self.placing(features, len(ridge))
        scores = [self.output.linear(ridge)]
        trusted = np.ones(len(ridge), bool)
        if not points.n_columns or len(np.unique(response.folds)) < 2:
            return ridge
        with suppress(TimeBudgetError, np.linalg.LinAlgError):
            head = kernel.KernelHead()
            unseen, trusted = head.fit(points, response, self.seed, deadline.part("kernel"))
            self.kernel, scores = head, [*scores, unseen]
        if ridge.shape[1] <= forest.MOST_OUTPUTS and deadline.left > 0:
            self.forest = forest.Forest()
            scores = [
                *scores,
                self.forest.fit(points, features, scores, response, self.seed, deadline),
            ]
        if len(scores) == 1:
            return ridge
        own = np.array(scores)[:, trusted]
        self.weights = weigh_each(own, response.take(trusted), self.output.spans())
        return self.output.joined(ridge, self._blended(scores))


def _with_stacked_numbers(blocks: Blocks) -> Blocks:
    """Other models' predictions are on the target's raw scale, so their ranks are read too."""
    if "stacked" not in blocks or blocks["stacked"].shape[1] > MOST_COLUMNS / 2:
        return blocks
    return blocks | {"numbers": np.hstack(list(blocks.of("numbers", "stacked").values()))}
