"""The labelled rows show what each reader adds to the table and its n-grams."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.lists import ListEncoder
from autogluon_case.encoders.ngrams import NgramEncoder, ngram_columns
from autogluon_case.encoders.table import TableEncoder
from autogluon_case.heads.gain import Gain
from autogluon_case.heads.leave_one_out import LeaveOneOutRidge
from autogluon_case.table.spec import Table, TableSpec
from autogluon_case.table.targets import Target

FEWEST_ROWS, MOST_ROWS = 200, 1024
CLEAR = 2.0  # Standard errors.
LEAST_GAIN = 0.002  # As a share of the target's variance.
_CELL_CHARS = 4096  # For the n-grams.


class Evidence:
    """It has the leave-one-out errors of a ridge on some ``rows``, with any set of readers.

    A head has n-grams and categories of every column. Without one, the ridge has only the readers
    and the columns that are not among the ``read``.
    """

    def __init__(
        self, table: Table, targets: Sequence[Target], rows: np.ndarray, read: Sequence[str] = ()
    ) -> None:
        sample, texts = table.take(rows), [] if read else ngram_columns(table)
        others = {name: column for name, column in table.spec.columns.items() if name not in read}
        sample = Table(sample.frame[list(others)], TableSpec(others)) if read else sample
        known = NgramEncoder(texts, _CELL_CHARS, trims=True).encode(sample)
        known |= TableEncoder.fit(sample).encode(sample) | ListEncoder.fit(sample).encode(sample)
        responses = [_response(target.take(rows)) for target in targets]
        if len(responses) > 1:
            responses = [np.hstack([r / (r.var(axis=0).sum() + 1e-9) ** 0.5 for r in responses])]
        self._ridge = LeaveOneOutRidge(known, responses[0])
        self._blocks: dict[str, list[str]] = {}
        self._errors: dict[frozenset[str], np.ndarray] = {}

    def __contains__(self, reader: str) -> bool:
        return reader in self._blocks

    def add(self, reader: str, blocks: Blocks) -> None:
        """Take a reader's blocks of the rows."""
        self._blocks[reader] = [f"{name} of {reader}" for name in blocks]
        for name, block in zip(self._blocks[reader], blocks.values(), strict=True):
            self._ridge.add(name, block)

    def score(self, readers: Collection[str]) -> float:
        return 1 - float(self._errors_of(readers).mean())

    def gain(self, reader: str, among: Collection[str]) -> Gain:
        """Return what one of these readers adds to the others."""
        return Gain.between(self._errors_of({*among} - {reader}), self._errors_of(among))

    def useful(self, readers: Sequence[str], usual: str, needed: Collection[str] = ()) -> list[str]:
        """Keep the readers that clearly add to the rest, and the ``usual`` one while it may.

        A choice on a few hundred rows follows luck unless doubt favours one side.
        """
        kept = list(readers)
        while others := [each for each in kept if each != usual and each not in needed]:
            margins = {each: self.gain(each, kept).less(CLEAR) for each in others}
            if margins[worst := min(others, key=margins.__getitem__)] >= 0:
                break
            kept.remove(worst)
        if len(kept) > 1 and usual not in needed and self.gain(usual, kept).less(-1) < LEAST_GAIN:
            kept.remove(usual)
        return kept

    def text_is_idle(self) -> bool:
        """Tell whether the n-grams and all the readers together add nothing to the table."""
        without = self._ridge.errors([], reads_ngrams=False)
        return Gain.between(without, self._errors_of(self._blocks)).less(1) < 0

    def _errors_of(self, readers: Collection[str]) -> np.ndarray:
        names = frozenset(name for reader in readers for name in self._blocks[reader])
        if names not in self._errors:
            self._errors[names] = self._ridge.errors(sorted(names))
        return self._errors[names]


def labelled_rows(table: Table, target: Target, seed: int) -> np.ndarray:
    """Return a sample of the distinct labelled rows, by turns of each class. Too few give none."""
    labelled = np.flatnonzero(target.codes >= 0)
    rows = labelled[np.unique(table.hashes()[labelled], return_index=True)[1]]
    rows = np.random.default_rng(seed).permutation(rows)
    codes = target.codes[rows]
    turns = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return rows[np.argsort(turns, kind="stable")][: MOST_ROWS * (len(rows) >= FEWEST_ROWS)]


def add_nothing(columns: np.ndarray, table: Table, target: Target) -> bool:
    """Tell whether ``columns`` fail to add to the table's numbers, on rows enough to show it."""
    some = np.random.default_rng(0).permutation(len(table))[: 4 * MOST_ROWS]
    columns, table, target = columns[some], table.take(some), target.take(some)
    if not len(rows := labelled_rows(table, target, seed=0)):
        return False
    sample = table.take(rows)
    ridge = LeaveOneOutRidge(
        TableEncoder.fit(sample).encode(sample).of("numbers"), _response(target.take(rows))
    )
    ridge.add("columns", columns[rows])
    return Gain.between(ridge.errors([]), ridge.errors(["columns"])).less(CLEAR) <= 0


def _response(target: Target) -> np.ndarray:
    if target.numbers is None:
        return target.codes[:, None] == np.unique(target.codes)
    # By rank, so that a few large values do not decide.
    ranks = rankdata(target.numbers, nan_policy="omit") / (np.sum(target.codes >= 0) + 1)
    return np.nan_to_num(ndtri(ranks))[:, None]
