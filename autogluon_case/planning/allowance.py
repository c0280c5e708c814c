"""What a trial has spent, and what it can still afford."""

import sys
from collections.abc import Callable

from autogluon_case.planning.budget import SECONDS_TO_IMPORT, SECONDS_TO_LOAD, SHARES
from autogluon_case.planning.candidates import Candidate, Kept
from autogluon_case.planning.catalogue import BERT_MODELS, Entry, entry_of
from autogluon_case.planning.costs import Costs

_OVERRUN = 1.5  # A pass also loads its model, and is judged.


class Allowance:
    """In the unit of ``costs``. A *pass* is one reading of the sample, which has ``n_rows``."""

    def __init__(self, costs: Costs, n_rows: int, seconds_left: Callable[[], float]) -> None:
        self.costs, self._n_rows, self._seconds_left = costs, n_rows, seconds_left
        self.share = min(1.0, n_rows / costs.distinct)  # Of the table, in the sample.
        self._most_to_risk = SHARES["vain trials"] * costs.allowance
        self._passes: Kept = []
        self._rate = 0.0  # The last cost of a unit of work.

    @property
    def left(self) -> float:
        if self.costs.is_timed:
            return self._seconds_left()
        return self.costs.allowance - sum(self.costs.work(c, self._n_rows) for c in self._passes)

    def note_pass(self, candidates: Kept) -> None:
        """That of the first, which served them all."""
        self._passes.append(candidates[0])
        self.costs.read |= dict.fromkeys(candidates, self._n_rows)
        if work := self.costs.work(candidates[0]):
            self._rate = self.costs.of(candidates[:1]) / work

    def fits(self, kept: Kept) -> bool:
        if not any(each.depth for each in kept):
            return True
        return self._to_finish(kept) <= self.left and self.costs.keeps_infer_limit(kept)

    def can_load(self, entry: Entry, kept: Kept) -> bool:
        """Importing transformers must leave time for some layers, and for those that are kept."""
        is_imported = entry.name in BERT_MODELS or "transformers.modeling_utils" in sys.modules
        seconds = SECONDS_TO_LOAD + (0 if is_imported else 2 * SECONDS_TO_IMPORT)
        return not self.costs.is_timed or self.left - self._to_finish(kept) > seconds

    def can_try(self, candidate: Candidate, kept: Kept) -> bool:
        """There must be enough to finish with it, and with those kept if it does not pay."""
        costs = self.costs
        if self._rate * costs.work(candidate) > 2 * self.left:
            return False  # Timing it would load its model.
        if costs.is_timed:
            one_pass = costs.padded([candidate], self._n_rows)
        else:
            one_pass = costs.work(candidate, self._n_rows)
        if entry_of(candidate.reader.source.name).is_large and one_pass > self._most_to_risk:
            return False
        if self._wasted(kept) + one_pass * (1 - self.share) > self._most_to_risk:
            return False
        one_pass *= _OVERRUN if any(each.depth for each in kept) else 1
        return self.fits([candidate]) and one_pass <= self.left - self._to_finish(kept)

    def can_try_larger(self, smaller: Candidate, weights: float) -> bool:
        """A model of so many ``weights`` that is not fetched yet, by the cost of a smaller one."""
        cost = self.costs.of([smaller]) * weights / smaller.encoder().count_weights()
        return cost <= self.left and self.share * cost <= self._most_to_risk

    def _to_finish(self, kept: Kept) -> float:
        costs = self.costs
        if costs.is_timed:
            return costs.padded(kept)
        return sum(costs.work(each) * (1 - self.share * (each in costs.read)) for each in kept)

    def _wasted(self, kept: Kept) -> float:
        """On the passes of which nothing is kept."""
        ways = {each._replace(depth=0, columns=()) for each in kept}
        vain = [each for each in self._passes if each._replace(depth=0, columns=()) not in ways]
        return self.share * self.costs.of(vain)
