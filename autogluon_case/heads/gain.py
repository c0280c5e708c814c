"""A gain comes with its standard error, so that a choice need not follow luck."""

from typing import NamedTuple

import numpy as np


class Gain(NamedTuple):
    """This is the mean fall in some rows' losses, and its standard error."""

    mean: float
    error: float

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray) -> "Gain":
        gains = before - after
        return cls(float(gains.mean()), float(gains.std() / len(gains) ** 0.5))

    def less(self, errors: float) -> float:
        """Return the mean less so many standard errors. Above 0, the gain is that sure."""
        return self.mean - errors * self.error
