"""The forest's extra trees read the table, a few components of each text, and others' scores."""

from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
from sklearn.tree import ExtraTreeRegressor

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.projection import along, principal_axes
from autogluon_case.engine.running.threads import count_threads
from autogluon_case.heads.base import Deadline, WorkingResponse
from autogluon_case.heads.points import KernelInputs
from autogluon_case.storage.state import record

MOST_OUTPUTS = 12
_ROUNDS, _TREES_A_ROUND = 4, 4  # For each fold.
_COMPONENTS = 16
_LEAF_ROWS, _MOST_LEAVES = 3, 3000
_MOST_TRIED = 48  # Columns, at a split.
_LEVEL_PRIOR = 3.0  # Rows at the mean, beside a level's own.
_SCORE_STEPS = 64  # In a standard deviation of the target.
_ROWS_AT_ONCE = 512
_THREADED_ROWS = 1600


@record("forest")
class Forest:
    """Each tree learns without one fold. They are kept as arrays, which any release can read.

    A node's children are the node after it, and ``rights``. A leaf is its own right child.
    """

    reads_scores = True

    def fit(
        self,
        points: KernelInputs,
        features: Blocks,
        scores: Sequence[np.ndarray],
        response: WorkingResponse,
        seed: int,
        deadline: Deadline,
    ) -> np.ndarray:
        """Fit on the other heads' out-of-fold ``scores`` too, and return its own such scores."""
        self.axes = [
            principal_axes(block, _COMPONENTS) for block in points[:4000].in_floats().directions
        ]
        self.level_means = [_means(levels, response) for levels in points.levels.T]
        # Among like rows, a fold's scores are low where its labels are high. Trees that may
        # only rise with them cannot use that, but scikit-learn has those for one target alone.
        self.reads_scores = response.targets.shape[1] == 1
        inputs = self._inputs(points, features, scores)
        folds = [response.folds == fold for fold in np.unique(response.folds)]
        unseen, trees, rng = np.zeros_like(response.targets), [], np.random.default_rng(seed)
        options: dict[str, Any] = {
            "min_samples_leaf": max(_LEAF_ROWS, len(inputs) // _MOST_LEAVES),
            "max_features": min(1 + inputs.shape[1] // 3, _MOST_TRIED),
        }
        if self.reads_scores:
            is_score = np.arange(inputs.shape[1])[::-1] <= len(scores)
            options["monotonic_cst"] = is_score.astype(int)
        means = [self._means_without(held, folds, points, response) for held in folds]
        for _ in range(_ROUNDS):
            before = deadline.left
            for held, own_means in zip(folds, means, strict=True):
                inputs[:, : own_means.shape[1]] = own_means
                seeds = rng.integers(2**31, size=_TREES_A_ROUND)
                grown = _grown(inputs[~held], response.take(~held), seeds, options)
                unseen[held] += sum(tree.value[tree.apply(inputs[held]), :, 0] for tree in grown)
                trees += grown
            if 2 * deadline.left < before:
                break
        self._keep(trees)
        return unseen * len(folds) / len(trees)

    def scores(
        self, points: KernelInputs, features: Blocks, scores: Sequence[np.ndarray]
    ) -> np.ndarray:
        inputs, found = self._inputs(points, features, scores), []
        for rows in np.split(inputs, range(_ROWS_AT_ONCE, len(inputs), _ROWS_AT_ONCE)):
            nodes = np.tile(self.roots, (len(rows), 1))
            starts = np.arange(len(rows))[:, None] * rows.shape[1]
            while ((rights := self.rights[nodes]) != nodes).any():
                goes_right = rows.take(starts + self.features[nodes]) > self.thresholds[nodes]
                nodes = np.where(goes_right, rights, nodes + 1)
            found.append(self.values[nodes].mean(axis=1, dtype=float))
        return np.vstack(found)

    def _means_without(
        self,
        held: np.ndarray,
        folds: list[np.ndarray],
        points: KernelInputs,
        response: WorkingResponse,
    ) -> np.ndarray:
        """Return each row's levels' means, without its own fold and without the ``held`` rows."""
        found = np.empty(points.levels.shape, np.float32)
        for own in folds:
            others = response.take(rows := ~(own | held))
            for number, levels in enumerate(points.levels.T):
                means = _means(levels[rows], others, len(self.level_means[number]))
                found[own, number] = means[levels[own]]
        return found

    def _inputs(
        self, points: KernelInputs, features: Blocks, scores: Sequence[np.ndarray]
    ) -> np.ndarray:
        means = [
            m[np.minimum(levels, len(m) - 1)]
            for m, levels in zip(self.level_means, points.levels.T, strict=True)
        ]
        pairs = zip(points.in_floats().directions, self.axes, strict=True)
        components = [along(block, axes) for block, axes in pairs]
        # A score's last digits are the rounding of its own label, which trees would find.
        steps = np.rint(_SCORE_STEPS * np.hstack([*scores, np.mean(scores, axis=0)]))
        parts = [*means, *features.of("numbers").values(), *components]
        return np.column_stack(parts + [steps] * self.reads_scores).astype(np.float32)

    def _keep(self, trees: list[Any]) -> None:
        *starts, total = np.cumsum([0, *(tree.node_count for tree in trees)])
        self.roots = np.array(starts, np.int32)
        rights = np.concatenate(
            [
                np.where(t.children_right < 0, -1, t.children_right + s)
                for t, s in zip(trees, starts, strict=True)
            ]
        )
        self.rights = np.where(rights < 0, np.arange(total), rights).astype(np.int32)
        self.features = np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int16)
        self.thresholds = np.where(
            rights < 0, -np.inf, np.concatenate([tree.threshold for tree in trees])
        ).astype(np.float32)
        self.values = np.concatenate([tree.value[:, :, 0] for tree in trees]).astype(np.float16)


def _grown(
    inputs: np.ndarray, response: WorkingResponse, seeds: np.ndarray, options: dict[str, Any]
) -> list[Any]:
    """Return a tree for each seed. On few rows, scikit-learn's forest spends most on its checks."""

    def grow(seed: int) -> Any:
        tree = ExtraTreeRegressor(random_state=seed, **options)
        return tree.fit(inputs, response.targets, response.precision).tree_

    threads = count_threads() if len(inputs) > _THREADED_ROWS else 1
    return joblib.Parallel(threads, backend="threading")(map(joblib.delayed(grow), seeds))


def _means(levels: np.ndarray, response: WorkingResponse, size: int = 0) -> np.ndarray:
    """Return each level's mean of the last target.

    An unseen level is -1, and so gets the last, 0.
    """
    size = size or levels.max() + 2
    totals = np.bincount(levels, response.precision * response.targets[:, -1], size)
    weights = np.bincount(levels, response.precision, size)
    usual = response.precision.mean() if len(levels) else 1.0
    return (totals / (weights + _LEVEL_PRIOR * usual)).astype(np.float32)
