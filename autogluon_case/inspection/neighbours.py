"""The probe's similarity tells how novel a row is, and which others are nearest to it."""

from typing import Any

import numpy as np
import pandas as pd

from autogluon_case.encoders.recipes import check_count
from autogluon_case.heads.blend import Blend
from autogluon_case.heads.covariance import Covariance
from autogluon_case.heads.points import KernelInputEncoder
from autogluon_case.inspection.subject import Subject

_ROWS_AT_ONCE = 2048
_PAIRS_AT_ONCE = 1 << 24


def novelty_by_column(subject: Subject, rows: Any) -> pd.DataFrame:
    """Return how strange each cell is, from 0 to 1."""
    table = subject.table(frame := subject.frame(rows))
    if not any(column.usual for column in table.spec.columns.values()):
        raise ValueError("This probe was fitted before release 0.10. Fit it again for by_column.")
    return pd.DataFrame({name: table.novelty(name) for name in frame}, frame.index)


def novelty_of(subject: Subject, rows: Any) -> pd.Series:
    """Return how strange each row is, from 0 to 1."""
    blend, frame = _blend_of(subject), subject.frame(rows)
    if blend.novelty is None:
        raise ValueError(
            "This probe has no scale of novelty: it was fitted before release 0.8, or under a "
            "limit that left it nothing to compare rows by. Fit it again."
        )
    parts = (frame.iloc[n : n + _ROWS_AT_ONCE] for n in range(0, len(frame), _ROWS_AT_ONCE))
    found = [blend.novelty_of(subject.blocks(part), len(part)) for part in parts]
    novelty, spec = np.concatenate([[], *found]), subject.table(frame[:0]).spec
    for name in frame:  # The heads see only ranks, to which 1e9 is the largest training value.
        if (column := spec[name]).is_number and column.usual:
            novelty[column.usual.are_far(column.values(column.tidy(frame[name])))] = 1
    return pd.Series(novelty, frame.index, name="novelty")


def nearest_rows(subject: Subject, rows: Any, among: Any, k: int) -> pd.DataFrame:
    """Return the ``k`` rows of ``among`` that are nearest to each of ``rows``."""
    check_count("k", k, 1)
    blend, asked, pool = _blend_of(subject), subject.frame(rows), subject.frame(among)
    if not len(pool):
        raise ValueError("among has no rows to choose from.")
    k = min(k, len(pool))
    nearest, values = np.empty((len(asked), k), int), np.empty((len(asked), k))
    if len(asked):
        own, others = (blend.features(subject.blocks(frame)) for frame in (asked, pool))
        placing = blend.placing if blend.kernel else KernelInputEncoder.fit(others)
        points, candidates = placing(own, len(asked)), placing(others, len(pool)).in_floats()
        covariance = blend.kernel.covariance if blend.kernel else Covariance.unlearnt(candidates)
        for start in range(0, len(asked), step := 1 + _PAIRS_AT_ONCE // len(pool)):
            some = slice(start, start + step)
            found = covariance.similarity(points[some].in_floats(), candidates)
            best = np.sort(np.argpartition(-found, k - 1, axis=1)[:, :k], axis=1)
            order = np.argsort(-np.take_along_axis(found, best, 1), axis=1, kind="stable")
            nearest[some] = np.take_along_axis(best, order, 1)
            values[some] = np.take_along_axis(found, nearest[some], 1)
    labels = {"row": asked.index.repeat(k), "neighbour": pool.index[nearest.ravel()]}
    flat = {name: index.to_flat_index() for name, index in labels.items()}
    return pd.DataFrame(flat | {"similarity": values.ravel()})


def _blend_of(subject: Subject) -> Blend:
    if subject.blend is None:
        raise ValueError("This probe was fitted before release 0.6, and learnt no similarity.")
    return subject.blend
