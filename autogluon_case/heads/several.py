"""Several targets in one fit share the heads' kernels and penalties, and so their cost."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from autogluon_case.heads.outputs import Output
from autogluon_case.storage.state import record


@record("several targets")
class Several(Output):
    """``y`` has a column for each part. Their scores and predictions stand side by side."""

    def __init__(self, parts: Sequence[Output]) -> None:
        self.parts, self.noise_range = list(parts), parts[0].noise_range
        self.n_outputs = sum(part.n_outputs for part in parts)

    def spans(self) -> list[slice]:
        ends = np.cumsum([0, *(part.n_outputs for part in self.parts)])
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def targets(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.hstack([p.targets(own, weight) for p, own in zip(self.parts, y.T, strict=True)])

    def calibrate(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        for part, span, own in zip(self.parts, self.spans(), y.T, strict=True):
            part.calibrate(scores[:, span], own, weight)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        pairs = zip(self.parts, self.spans(), strict=True)
        return np.column_stack([part.predictions(scores[:, span]) for part, span in pairs])


def parts_of(output: Output) -> list[Output]:
    """Return the output of each target."""
    return output.parts if isinstance(output, Several) else [output]


def together(parts: Sequence[Output]) -> Output:
    """Undo ``parts_of``."""
    return Several(parts) if len(parts) > 1 else parts[0]
