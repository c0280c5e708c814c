"""A learner that tells the generator what AutoGluon's own keeps from it."""

from typing import Any

import pandas as pd
from autogluon.tabular.learner import DefaultLearner

from autogluon_case.plugin.appending import AppendingGenerator
from autogluon_case.plugin.presets import TIME_SHARE

_TIMED_ROWS = 256


class CASELearner(DefaultLearner):
    def general_data_processing(
        self,
        X: pd.DataFrame,
        X_val: Any = None,
        X_test: Any = None,
        X_unlabeled: Any = None,
        **kwargs: Any,
    ) -> Any:
        self._n_unlabeled = 0 if X_unlabeled is None else len(X_unlabeled)
        return super().general_data_processing(X, X_val, X_test, X_unlabeled, **kwargs)

    def _apply_cleaner_transform(self, *args: Any, name: str, **kwargs: Any) -> Any:
        cleaned = super()._apply_cleaner_transform(*args, name=name, **kwargs)
        if name == "val":  # Counted here, after rows of rare classes have been dropped.
            self._n_tuning = 0 if cleaned[0] is None else len(cleaned[0])
        return cleaned

    def fit_transform_features(self, X: pd.DataFrame, y: Any = None, **kwargs: Any) -> pd.DataFrame:
        if isinstance(self.feature_generator, AppendingGenerator):
            codes = y.iloc[: len(y) - self._n_tuning - self._n_unlabeled]
            names = self.label_cleaner.inverse_transform(codes)
            kwargs["training_labels"] = names.set_axis(codes.index).rename(self.label)
            if kwargs.get("time_limit") is None and self._time_limit:
                kwargs["time_limit"] = TIME_SHARE * self._time_limit
        return super().fit_transform_features(X, y, **kwargs)

    def _update_infer_limit(
        self, X: pd.DataFrame, *, infer_limit_batch_size: int, infer_limit: float | None = None
    ) -> float | None:
        """AutoGluon fills its timing batch with repeats, which would cost us nothing."""
        size = min(infer_limit_batch_size, len(X), _TIMED_ROWS)
        left = super()._update_infer_limit(X, infer_limit_batch_size=size, infer_limit=infer_limit)
        self.preprocess_1_batch_size = infer_limit_batch_size
        return left
