"""Rows that look alike may be copies of one record, counts, or separate observations."""

import numpy as np
import pandas as pd

from autogluon_case.heads.base import Examples
from autogluon_case.heads.folds import FOLDS
from autogluon_case.heads.row_keys import row_keys

_FEWEST_DISTINCT = 40  # Fewer are the levels of a category.
_AGREEMENT = 0.9  # Beyond chance.
_FEWEST_EXPECTED = 2.5  # Agreements, for their absence to be no luck.
_WRITTEN_ROWS = (1 << 13, 1 << 17)  # The least and the most that the limit on them may be.


def observations(examples: Examples) -> Examples:
    """Return a row for each independent observation, so that folds may be dealt at random.

    If like rows nearly always share their label, they are copies, and would vouch for each other:
    they become one row with their total weight. If they seldom do, the table has a row for each
    label with its count as the weight, and they would mislead each other: they are written out.
    """
    if not examples.weight.all():
        examples = examples.take(np.flatnonzero(examples.weight))
    blocks, y, weight = examples
    groups = pd.factorize(row_keys(blocks, len(y)))[0]
    if not (is_repeated := (sizes := np.bincount(groups)) > 1).any():
        return examples
    labels = np.unique(y.reshape(len(y), -1), axis=0, return_inverse=True)[1].ravel()
    same = pd.factorize(groups * (labels.max() + 1) + labels)[0]
    _, firsts, counts = np.unique(same, return_index=True, return_counts=True)
    # Each group counts once, or one large group would speak for all.
    agreeing = np.bincount(groups[firsts], _pairs(counts))[is_repeated]
    agreement = np.mean(agreeing / _pairs(sizes[is_repeated]))
    chance = _pairs(np.bincount(labels)).sum() / _pairs(len(y))
    if len(sizes) >= _FEWEST_DISTINCT and agreement - chance > _AGREEMENT * (1 - chance):
        distinct = blocks.take(firsts) | {"copied": counts[:, None] > 1}
        if "categories" in distinct and np.mean(counts > 1) < 0.5:
            for levels in distinct["categories"].T:  # A level of one row would single it out.
                levels[~pd.Index(levels).duplicated(keep=False)] = 0
        return Examples(distinct, y[firsts], np.bincount(same, weight))
    is_telling = is_repeated[groups].mean() > 0.5 and chance * is_repeated.sum() > _FEWEST_EXPECTED
    return _written_out(examples) if is_telling and agreement < chance / 2 else examples


def _pairs(sizes: np.ndarray | int) -> np.ndarray:
    return np.multiply(sizes, np.subtract(sizes, 1.0))


def _written_out(examples: Examples) -> Examples:
    """Repeat each row by its count. Past a limit, a row stands for several."""
    weight = examples.weight
    # AutoGluon divides the counts by their mean, so one is the least step between them.
    one = 1 if (weight % 1 == 0).all() else np.diff(np.unique(np.append(0, weight))).min()
    one = max(one, weight.sum() / np.clip(FOLDS * len(weight), *_WRITTEN_ROWS))
    parts = np.rint(weight / one).clip(1).astype(int)
    rows = np.repeat(np.arange(len(weight)), parts)
    return examples.take(rows)._replace(weight=(weight / parts)[rows])
