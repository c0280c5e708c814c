"""The inspections see a fitted probe through one interface, in a predictor or an estimator."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.ngrams import NgramEncoder
from autogluon_case.estimators.transformer import CASETransformer
from autogluon_case.heads.base import Head
from autogluon_case.heads.blend import Blend
from autogluon_case.heads.hurdle import Hurdle, head_for
from autogluon_case.heads.outputs import Classes, for_classes
from autogluon_case.heads.ridge_head import ProbeSize
from autogluon_case.heads.several import together
from autogluon_case.heads.transformed_target import TransformedTarget
from autogluon_case.planning.budget import Budget
from autogluon_case.table.cells import column_texts
from autogluon_case.table.spec import Table


class Labels(NamedTuple):
    """These are one target's labels: as ``given``, and as ``values``, which are numbers or class
    codes.

    A value is NaN where the label is missing, or of no class that the model knows.
    """

    given: pd.Series
    values: np.ndarray
    classes: np.ndarray | None

    @classmethod
    def read(cls, given: pd.Series, classes: np.ndarray | None) -> "Labels":
        if classes is None:
            values = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
            values = np.where(np.isfinite(values), values, np.nan)
        else:
            known, texts = (column_texts(pd.Series(c), short=False) for c in (classes, given))
            values = pd.Series(texts).map({t: n for n, t in enumerate(known)}).to_numpy(float)
        if np.isnan(values).all():
            wanted = "a number" if classes is None else f"one of {list(classes[:10])}"
            raise ValueError(f"None of the {len(given)} rows has a label that is {wanted}.")
        return cls(given, values, classes)

    @property
    def width(self) -> int:
        """Return the width of its predictions."""
        return 1 if self.classes is None else len(self.classes)

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(self.given.iloc[rows], self.values[rows], self.classes)


class Subject(ABC):
    head: Head
    transformer: CASETransformer | None
    ngrams: NgramEncoder

    @abstractmethod
    def frame(self, rows: Any) -> pd.DataFrame:
        """Return the cells that it reads, as they came and on their own index."""

    @abstractmethod
    def table(self, frame: pd.DataFrame) -> Table: ...

    @abstractmethod
    def blocks(self, frame: pd.DataFrame) -> Blocks:
        """Return the blocks of a frame, which has at least one row."""

    @abstractmethod
    def labels(self, rows: Any, y: Any) -> list[Labels]: ...

    def fold_keys(self, rows: Any) -> np.ndarray | None:
        """Return each row's group or time, if the fit was told of any."""
        return None

    @property
    def blend(self) -> Blend | None:
        """Return the blend that has seen all rows.

        A probe from before there were blends has none.
        """
        found = self.head.whether if isinstance(self.head, Hurdle) else self.head
        return found if isinstance(found, Blend) else None


def values_of(labels: list[Labels]) -> np.ndarray:
    """Return the labels as a matrix, with a column for each target."""
    return np.transpose([each.values for each in labels])


def labelled_rows(labels: list[Labels]) -> np.ndarray:
    """Return the positions of the rows that have every target's label."""
    return np.flatnonzero(~np.isnan(values_of(labels)).any(axis=1))


def fit_ridge(blocks: Blocks, labels: list[Labels], budget: Budget | None = None) -> Blend | Hurdle:
    """Fit a new ridge, for its out-of-fold predictions. Every row must have a label."""
    y, weight = values_of(labels), np.ones(len(labels[0].values))
    counts = [len(each.classes) for each in labels if each.classes is not None]
    output = together([Classes(count) for count in counts] or [TransformedTarget() for _ in labels])
    y = y.astype(int) if counts else y
    if len(labels) == 1:
        y, output = y[:, 0], for_classes(y[:, 0], counts[0]) if counts else output
    head = head_for(output, y, weight, replace(ProbeSize.full(len(y)), blends=False), seed=0)
    head.fit(blocks, y, weight, budget or Budget())
    return head


def by_target(predictions: np.ndarray, labels: list[Labels]) -> list[np.ndarray]:
    """Split predictions into each target's class probabilities, or its one column of numbers."""
    ends = np.cumsum([each.width for each in labels])
    return np.split(predictions.reshape(len(predictions), -1), ends[:-1], axis=1)
