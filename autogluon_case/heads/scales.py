"""This module chooses the scale that each numeric target is learnt on."""

import numpy as np

from autogluon_case.heads.base import Deadline, Examples
from autogluon_case.heads.folds import some_rows
from autogluon_case.heads.gain import Gain
from autogluon_case.heads.outputs import Output
from autogluon_case.heads.ridge_head import ProbeSize, RidgeHead
from autogluon_case.heads.several import parts_of, together
from autogluon_case.heads.transformed_target import TransformedTarget, knees

_TRIAL_ROWS = 1500


def on_best_scale(
    output: Output, examples: Examples, folds: np.ndarray, seed: int, deadline: Deadline
) -> Output:
    """Return the output on the scale where a quick ridge does best, over some of the rows."""
    parts = [part for part in parts_of(output) if isinstance(part, TransformedTarget)]
    found = [knees(own) for own in _columns(examples.y)] if parts else [[np.inf]]
    if (count := max(map(len, found))) == 1:
        return output
    some = some_rows(np.zeros(len(folds)), _TRIAL_ROWS, seed)
    (blocks, y, weight), losses = examples.take(some), list[np.ndarray]()
    for number in range(count):
        shaped = [p.on(own[min(number, len(own) - 1)]) for p, own in zip(parts, found, strict=True)]
        trial = RidgeHead(both := together(shaped), ProbeSize(len(y), 0), seed)
        share = deadline.part(1 / (count - number))
        rows, scores = trial.fit(blocks, y, weight, folds[some], share)[1]
        both.calibrate(scores, y[rows], weight[rows])
        each = zip(shaped, scores.T, _columns(y[rows]), strict=True)
        losses.append(np.array([p.losses(s[:, None], own, weight[rows]) for p, s, own in each]))
    shared = min(each.shape[1] for each in losses)  # A deadline may have left some folds out.
    by_part = np.stack([each[:, :shared] for each in losses], axis=1)
    return together([*map(TransformedTarget.on, parts, map(_best, found, by_part))])


def _best(found: list[float], losses: np.ndarray) -> float:
    """A few large values sway such a trial, so the mildest warp stays unless it clearly loses."""
    return found[np.argmax([Gain.between(losses[1], own).less(1) for own in losses[: len(found)]])]


def _columns(y: np.ndarray) -> np.ndarray:
    return y.reshape(len(y), -1).T
