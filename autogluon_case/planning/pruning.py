"""Weighs what candidates gain against what they cost."""

from collections.abc import Iterator

import numpy as np

from autogluon_case.planning.allowance import Allowance
from autogluon_case.planning.budget import WORTH_OF_PREDICTION
from autogluon_case.planning.candidates import LONG_CELL_TOKENS, Candidate, Kept
from autogluon_case.planning.evidence import Evidence
from autogluon_case.planning.sources import Roster


class Pruner:
    def __init__(self, evidence: Evidence, allowance: Allowance, roster: Roster) -> None:
        self._evidence, self._allowance, self._roster = evidence, allowance, roster
        self._costs = allowance.costs

    def pruned(self, kept: Kept) -> Kept:
        """Gives up what does not pay, and then what pays least until the rest fits."""
        while moves := list(self._moves(kept)):
            values = [self.net_gain(kept, lesser, doubt) for lesser, doubt in moves]
            if max(values) <= 0:
                if self._allowance.fits(kept):
                    break
                # Saving more than it takes to fit is no merit.
                fitting = [self._work(each) for each, _ in moves if self._allowance.fits(each)]
                enough = self._work(kept) - max(fitting, default=0.0)
                values = [-self._loss_by_work(kept, *move, enough) for move in moves]
            kept = moves[int(np.argmax(values))][0]
        return kept

    def net_gain(self, before: Kept, after: Kept, doubt: float) -> float:
        """Less ``doubt`` standard errors, and with the worth of the time that is saved."""
        gain, costs = self._evidence.gain(before, after), self._costs
        in_fit = (costs.of(before) - costs.of(after)) / costs.allowance
        works = self._work(before), self._work(after)
        in_prediction = (works[0] - works[1]) / max(*works, 1.0)
        saved = costs.worth * in_fit + WORTH_OF_PREDICTION * in_prediction
        return gain.mean - doubt * gain.error + saved

    def _moves(self, kept: Kept) -> Iterator[tuple[Kept, float]]:
        """Cheaper sets, each with the standard errors by which it must be ahead.

        In doubt a usual reader's layers stay, and any other reader leaves. Layers gain more
        on the whole table than on a sample, so the last ones get up to twice the benefit.
        """
        work = self._costs.work
        for each in kept:
            reader, others = each.reader, [other for other in kept if other is not each]
            lesser = [c for c in self._costs.read if c.reader is reader and work(c) < work(each)]
            if each.depth and len(each.columns) > 1 and (column := self._dearest_column(each)):
                lesser.append(self._evidence.without(each, column))
            doubt = 0.0 if each.cell_tokens == LONG_CELL_TOKENS else 1.0
            for after in ([*others, other] for other in lesser):
                has_layers = any(c.depth for c in after)
                yield after, doubt if has_layers else 2 - self._allowance.share
            if others and reader not in self._roster.named:
                yield others, 1.0 if each.depth and reader in self._roster.usual else -1.0

    def _dearest_column(self, candidate: Candidate) -> str | None:
        """Of those with a block of their own, unless the user has chosen the columns."""
        if candidate.reader.request.settings["columns"] is not None:
            return None
        pooled, texts = candidate.reader.pooled(candidate.columns), self._costs.sample.texts
        return max(pooled, key=lambda name: sum(map(len, set(texts(name)))), default=None)

    def _loss_by_work(self, kept: Kept, lesser: Kept, doubt: float, enough: float) -> float:
        gain = self._evidence.gain(kept, lesser)
        loss = max(doubt * gain.error - gain.mean, 1e-6)
        return loss / max(min(self._work(kept) - self._work(lesser), enough), 1.0)

    def _work(self, kept: Kept) -> float:
        return sum(map(self._costs.work, kept))
