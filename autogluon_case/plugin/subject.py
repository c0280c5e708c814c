"""The inspections reach a predictor's probe through this module."""

from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.ngrams import NgramEncoder
from autogluon_case.inspection.subject import Labels, Subject
from autogluon_case.plugin.appending import AppendingGenerator
from autogluon_case.plugin.generator import CASEFeatureGenerator
from autogluon_case.plugin.seam import fold_keys_in, generator_of, probe_of
from autogluon_case.plugin.serving import fitted_generators
from autogluon_case.table.frames import as_frame, select
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import as_labels


class PredictorSubject(Subject):
    def __init__(self, predictor: TabularPredictor) -> None:
        self._predictor, self._generators = predictor, generators_of(predictor)
        if (model := probe_of(predictor)) is None:
            raise ValueError(
                "This predictor has no CASE-PROBE model, which holds what is needed. Add one with "
                "predictor.fit_extra({'CASE-PROBE': {}}), and keep it in a clone."
            )
        self._model, self.head = model, model.model
        own = [each for each in self._generators if isinstance(each, CASEFeatureGenerator)]
        self.transformer = next((each.transformer_ for each in own if each.transformer_), None)
        self.ngrams = own[0].ngrams_ if own else NgramEncoder([])

    def frame(self, rows: Any) -> pd.DataFrame:
        names = [str(name) for name in self._predictor.features()]
        return select(as_frame(rows, only=names), names)

    def table(self, frame: pd.DataFrame) -> Table:
        return self._generators[0].spec_.read(frame)

    def blocks(self, frame: pd.DataFrame) -> Blocks:
        features = self._predictor.transform_features(frame.reset_index(drop=True))
        return self._model.preprocess(features)

    def labels(self, rows: Any, y: Any) -> list[Labels]:
        predictor, frame, name = self._predictor, as_frame(rows), str(self._predictor.label)
        if y is None and name not in frame:
            raise ValueError(f"The rows lack the label column {name!r}.")
        codes = predictor.class_labels_internal_map if predictor.can_predict_proba else None
        classes = codes and pd.Series(sorted(codes, key=codes.get)).to_numpy()
        return [Labels.read(frame[name] if y is None else as_labels(y, frame), classes)]

    def fold_keys(self, rows: Any) -> np.ndarray | None:
        return fold_keys_in(self._predictor, as_frame(rows).reset_index(drop=True))


def generators_of(predictor: TabularPredictor) -> list[AppendingGenerator]:
    """Return our generators in a fitted predictor, or raise an error that says why it has none."""
    if not isinstance(predictor, TabularPredictor):
        raise TypeError(f"Expected a TabularPredictor, got {type(predictor).__name__}.")
    if not predictor.is_fit:
        raise ValueError("The predictor is not fitted.")
    if generators := fitted_generators(generator_of(predictor)):
        return generators
    raise ValueError("This predictor was not fitted with a CASE or cell generator.")
