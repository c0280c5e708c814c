"""The table's own categories and numbers, as blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, SplineTransformer

from autogluon_case.encoders.base import Blocks
from autogluon_case.text.frames import chunks, sample_rows

SPLINES = 6  # For each number.
_FIT_ROWS = 10_000
_CELLS_AT_ONCE = 1 << 18


class TableEncoder:
    """One-hot categories; and the numbers' ranks, made normal and as splines.

    Ranks need no scaling, and no outlier sways them.
    """

    def __init__(self, categories: Sequence[str], numbers: Sequence[str]) -> None:
        self.categories, self.numbers = list(categories), list(numbers)
        self.steps: dict[str, Any] = {}

    def fit(self, frame: pd.DataFrame) -> Blocks:
        if self.categories:
            one_hot = OneHotEncoder(handle_unknown="ignore", dtype=np.float32)
            self.steps["categories"] = one_hot.fit(self._levels(frame))
        if self.numbers:
            values = self._values(sample_rows(frame[self.numbers], _FIT_ROWS))
            self.steps["ranks"] = make_pipeline(
                SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
                QuantileTransformer(n_quantiles=min(100, len(values)), random_state=0),
            ).fit(values)
            zeros = np.zeros((2, self.steps["ranks"][-1].n_features_in_))
            knots = np.linspace(zeros[0], 1, SPLINES - 1)
            self.steps["splines"] = SplineTransformer(degree=2, knots=knots).fit(zeros)
        return self.encode(frame)

    def encode(self, frame: pd.DataFrame) -> Blocks:
        blocks = {}
        if self.categories:
            one_hot = self.steps["categories"].transform(self._levels(frame))
            blocks["categories"] = one_hot.astype(np.float32, copy=False)
        if self.numbers:
            width, start = self.steps["splines"].n_features_in_, 0
            normal = np.empty((len(frame), width), dtype=np.float32)
            splines = np.empty((len(frame), SPLINES * width), dtype=np.float32)
            for chunk in chunks(frame, max(1024, _CELLS_AT_ONCE // width)):
                ranks = self.steps["ranks"].transform(self._values(chunk)).astype(np.float32)
                normal[start : start + len(chunk)] = ndtri(ranks.clip(0.002, 0.998))
                splines[start : start + len(chunk)] = self.steps["splines"].transform(ranks)
                start += len(chunk)
            blocks |= {"numbers": normal, "splines": splines}
        return blocks

    def _levels(self, frame: pd.DataFrame) -> np.ndarray:
        return frame[self.categories].astype(str).to_numpy()

    def _values(self, frame: pd.DataFrame) -> np.ndarray:
        values = frame[self.numbers].to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan)
