"""A target with many zeros is learnt as two questions: is it 0, and if not, how much?"""

import numpy as np

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.heads.base import Deadline, Examples, Head
from autogluon_case.heads.blend import FEWEST_ROWS, Blend
from autogluon_case.heads.copies import observations
from autogluon_case.heads.outputs import Output, for_classes
from autogluon_case.heads.ridge_head import ProbeSize
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.storage.state import record

_MANY = 0.05
_FEWEST_VALUES = 20  # Among a few small counts, 0 is just one more.


@record("hurdle")
class Hurdle(Head):
    def __init__(self, output: TransformedTarget, size: ProbeSize, seed: int = 0) -> None:
        self.amount, self.size = Blend(output, size, seed), size

    def fit(self, blocks: Blocks, y: np.ndarray, weight: np.ndarray, deadline: Deadline) -> None:
        n_given, examples = int((weight > 0).sum()), observations(Examples(blocks, y, weight))
        is_some = (examples.y > 0).astype(int)
        self.whether = Blend(for_classes(is_some, 2), self.size, self.amount.seed)
        self.whether.learn(examples._replace(y=is_some), n_given, deadline.part("whether it is 0"))
        self.amount.learn(examples.take(np.flatnonzero(is_some)), n_given, deadline)

    def predict(self, blocks: Blocks, n_rows: int) -> np.ndarray:
        assert isinstance(output := self.amount.output, TransformedTarget)
        chance = self.whether.predict(blocks, n_rows)[:, 1]
        found = output.predictions(self.amount.scores(blocks, n_rows), chance)
        return self.amount.recalled(found, blocks)

    def predict_unseen(self, blocks: Blocks, y: np.ndarray) -> np.ndarray:
        assert isinstance(output := self.amount.output, TransformedTarget)
        chance = self.whether.predict_unseen(blocks, y > 0)[:, 1]
        return output.predictions(self.amount.unseen_scores(blocks, y), chance)

    @property
    def has_all_unseen(self) -> bool:
        return self.whether.has_all_unseen and self.amount.has_all_unseen

    def describe(self) -> str:
        return f"{self.whether.describe()} for whether it is 0, and {self.amount.describe()}"


def head_for(
    output: Output, y: np.ndarray, weight: np.ndarray, size: ProbeSize, seed: int
) -> Blend | Hurdle:
    """Return a hurdle model for an amount with many zeros, and else a blend."""
    if isinstance(output, TransformedTarget) and (y := y[weight > 0]).min() == 0:
        some = y[y > 0]
        if (
            np.mean(y == 0) >= _MANY
            and len(some) >= FEWEST_ROWS
            and len(np.unique(some)) >= _FEWEST_VALUES
        ):
            return Hurdle(output, size, seed)
    return Blend(output, size, seed)
