"""A head deals its own folds within a fit."""

import numpy as np

FOLDS = 5


def deal_folds(strata: np.ndarray, seed: int, fold_keys: np.ndarray | None = None) -> np.ndarray:
    """Return each row's fold. Each has its part of every stratum, unless there are ``fold_keys``.

    Rows with one key are a group, and stay together. A fold is then a stretch of keys, and so
    of time, where that is what they tell. A row whose place is NaN goes anywhere.
    """
    folds = np.empty(len(strata), int)
    folds[_shuffled(strata, seed)[1]] = np.arange(len(strata)) % FOLDS
    if fold_keys is not None and len(np.unique(fold_keys[known := ~np.isnan(fold_keys)])) > 1:
        _, groups, sizes = np.unique(fold_keys[known], return_inverse=True, return_counts=True)
        middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
        folds[known] = (FOLDS * middles).astype(int)[groups]
    return folds


def some_rows(strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Draw a sample in which each stratum has a few rows, as far as half of the sample allows."""
    shuffled, order = _shuffled(strata, seed)
    _, firsts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    ranks = np.empty(len(strata), int)
    ranks[order] = np.arange(len(strata)) - np.repeat(firsts, sizes)
    is_spare = ranks[shuffled] >= np.clip(count // (2 * len(sizes)), 1, 2 * FOLDS)
    return np.sort(shuffled[np.argsort(is_spare, kind="stable")][:count])


def _shuffled(strata: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in a random order, and that order within each stratum in turn."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    return shuffled, shuffled[np.argsort(strata[shuffled], kind="stable")]
