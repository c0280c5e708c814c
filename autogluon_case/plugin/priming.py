"""This module finds the rows and labels that a context may be drawn from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.table.frames import as_frame, row_hashes, select

_STRUCTURES = ("time_on", "group_on", "group_time_on", "splitter")  # A release has three of them.


class Splits:
    """It stands in for a ``ValidationStructure``, and notes the rows that it holds out."""

    def __init__(self, structure: Any, rotates_groups: bool) -> None:
        self._structure, self._rotates_groups = structure, rotates_groups
        self._folds: list[tuple[np.ndarray, np.ndarray]] = []
        self.held_out = np.empty(0, int)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_structure"), name)  # A copy asks before it has one.

    def holdout_split_indices(self, *args: Any, **kwargs: Any) -> Any:
        split = self._structure.holdout_split_indices(*args, **kwargs)
        self.held_out = np.asarray([] if split is None else split[1], int)
        return split

    def custom_splits(self, *args: Any, **kwargs: Any) -> Any:
        found = self._structure.custom_splits(*args, **kwargs)
        # Folds that are only stratified hold out single rows, which the leak guard covers.
        if any(getattr(self, name, None) is not None for name in _STRUCTURES):
            self._folds = found[0]
        return found

    def fold_keys(self, X: pd.DataFrame, groups: pd.Series | None) -> np.ndarray | None:
        """Return keys for a head's folds: equal within a group, and rising with time.

        NaN is unknown.
        """
        structure = self._structure
        if structure is not None and structure.time_on is not None:
            return X[structure.time_on].rank(method="dense").to_numpy(float, na_value=np.nan)
        if groups is not None:
            codes = pd.Series(pd.factorize(groups)[0]).reindex(range(len(X)))
        elif names := structure and (
            getattr(structure, "group_time_on", None) or structure.group_on
        ):
            codes = X.groupby(names, sort=False, observed=True).ngroup()
        else:
            return None
        return codes.to_numpy(float)

    def always_trained_on(self, n_rows: int, own_folds: Sequence[Any] | None) -> np.ndarray:
        """A label in the context reaches every fold, so it must be one that all learn from."""
        usable = np.full(n_rows, not self._rotates_groups)
        for train, _ in own_folds or self._folds:
            usable &= np.isin(np.arange(n_rows), train)
        return usable


def priming_rows(
    X: pd.DataFrame, labels: pd.Series | None, prime_from: pd.DataFrame | None, label: str | None
) -> tuple[pd.DataFrame, pd.Series | None]:
    """``labels`` covers the first rows of ``X``. Any row of ``X`` without one is held out."""
    if prime_from is None:
        return (X, None) if labels is None else (X.iloc[: len(labels)], labels)
    frame = as_frame(prime_from)
    rows = select(frame, list(X.columns))
    given = frame[_label_in(frame, X, getattr(labels, "name", None) if label is None else label)]
    if labels is None:
        return rows, given
    held_out = X.drop(index=X.index[: len(labels)][labels.notna().to_numpy()])
    return rows, without_labels_of(held_out, rows, given)


def without_labels_of(held_out: pd.DataFrame, rows: pd.DataFrame, labels: pd.Series) -> pd.Series:
    """Return ``labels``, with gaps for the ``rows`` that equal one of ``held_out``."""
    if held_out.empty:
        return labels
    return labels.astype(object).mask(row_hashes(rows).isin(row_hashes(held_out[rows.columns])))


def _label_in(frame: pd.DataFrame, X: pd.DataFrame, named: object) -> str:
    extra = [name for name in frame.columns if name not in X.columns]
    if named is None and len(extra) == 1:
        return extra[0]
    if str(named) not in extra:
        raise ValueError(f"Name the label of prime_from: label= must be one of {extra}.")
    return str(named)
