"""Tries readers from the cheapest, and keeps those that pay. docs/readers.md states the method."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autogluon_case.encoders.run import Run
from autogluon_case.engine.hub import ModelUnavailableError
from autogluon_case.planning import budget
from autogluon_case.planning.candidates import Candidate, CausalReader, Reader
from autogluon_case.planning.catalogue import Entry, entry_of
from autogluon_case.planning.costs import Costs
from autogluon_case.planning.evidence import Evidence
from autogluon_case.planning.sources import Roster

Kept = list[Candidate]
Step = dict[str, Any]

_CLEAR = 2.0  # Standard errors.
_DEPTHS_AT_ONCE = 3
_OVERRUN = 1.5  # A pass also loads its model, and is judged.
_SHORT_CELL, _LONG_CELL = 32, 384  # Tokens.
_LEAST_CHANGE = 0.1  # Of a candidate's cost. A way that differs by less is not worth a pass.


class Trial:
    """``left`` tells what may still be spent, in the unit of ``costs``."""

    def __init__(
        self, evidence: Evidence, costs: Costs, roster: Roster, left: Callable[[], float]
    ) -> None:
        self._evidence, self._costs, self._roster, self._left = evidence, costs, roster, left
        self.kept: Kept = [reader.at(0) for reader in roster.needed]
        self._tried: dict[Candidate, dict[str, float]] = {}
        self._passes: Kept = []
        self._rate = 0.0  # The last cost of a unit of work.

    def run(self, run: Run) -> None:
        self._run, last = run, None
        for entry in self._roster.entries:
            if entry.is_large and not self._is_worth_fetching(entry, last):
                continue
            has_time = not self._costs.is_timed or self._room() > budget.SECONDS_TO_LOAD
            if has_time and (reader := self._roster.open(entry)):
                try:
                    self._climb(reader, last if entry.is_large else None)
                except (MemoryError, ModelUnavailableError) as error:
                    if reader in self._roster.needed:
                        raise
                    self._roster.pass_over(entry.name, error)
                last = self._own(reader)
        self._try_other_lengths()
        if not self._fits(self.kept):  # Timing the last readers took time too.
            self.kept = self._pruned(self.kept)

    def record(self) -> list[dict[str, Any]]:
        return [each.describe() | figures for each, figures in self._tried.items()]

    def _is_worth_fetching(self, entry: Entry, last: Candidate | None) -> bool:
        """If the reader before it clearly pays, and that one's cost tells that this would fit."""
        if not (last and self._pays(last)):
            return False
        weights = min(entry.layers, default=0) * entry.millions * 1e6
        cost = self._costs.of([last]) * weights / last.encoder().count_weights()
        return cost <= self._room() and self._share * cost <= self._most_to_risk

    def _climb(self, reader: Reader, like: Candidate | None) -> None:
        """From its leanest way of reading. A large model takes the way that a smaller kept."""
        if not reader.depths:
            return
        if like and reader.may_be_terse and like.reader.may_be_terse:
            self._try(like._replace(reader=reader, depth=reader.depths[0]))
            return
        first, steps = _leanest(reader)
        if not first.columns and reader not in self._roster.named:
            return  # It would read a few values again and again, for each row.
        first, later = first._replace(columns=first.columns or reader.columns), []
        for step in steps:  # A way is tried only if it could save more than its pass costs.
            fuller = first._replace(**step)
            if self._costs.work(fuller) <= (1 + self._share) * self._costs.work(first):
                first = fuller
            else:
                later.append(step)
        shallow = [each for each in first.with_fewer_layers() if 3 * each.depth >= first.depth]
        if self._can_try([first, *shallow][-1]) or not self._is_worth_cutting(first, 0):
            self._try(first)
        for step in later:
            self._try_fuller(self._own(reader), step)
        if first not in self._tried:  # With less of each cell, more layers may fit.
            own = self._own(reader)
            self._try_shorter((own if own and own.depth else first)._replace(depth=first.depth), 0)

    def _try_other_lengths(self) -> None:
        """Last, since they seldom change much and the time is better spent on other models."""
        for reader in [each.reader for each in self.kept]:
            if (own := self._own(reader)) and own.depth:
                self._try_shorter(own, self._share)
            own = self._own(reader)
            if own and self._has_usual_cells(own) and self._pays(own):
                self._try_fuller(own, {"cell_tokens": _LONG_CELL})

    def _try_shorter(self, whole: Candidate, share_read: float) -> None:
        if self._is_worth_cutting(whole, share_read):
            self._try(whole._replace(cell_tokens=_SHORT_CELL))

    def _is_worth_cutting(self, whole: Candidate, share_read: float) -> bool:
        """Whether short cells could save more than their pass costs."""
        work, short = self._costs.work, whole._replace(cell_tokens=_SHORT_CELL)
        least = max(_LEAST_CHANGE * work(whole), self._share * work(short))
        return (
            self._has_usual_cells(whole) and (work(whole) - work(short)) * (1 - share_read) > least
        )

    def _has_usual_cells(self, candidate: Candidate) -> bool:
        return not (candidate.cell_tokens or candidate.reader.request.settings["cell_tokens"])

    def _try_fuller(self, own: Candidate | None, step: Step) -> None:
        if own and own.depth:
            fuller = own._replace(**step)
            if self._costs.work(fuller) > (1 + _LEAST_CHANGE) * self._costs.work(own):
                self._try(fuller)

    def _try(self, candidate: Candidate) -> None:
        """At the most layers that fit. To displace what is kept, it must be clearly ahead."""
        options = [candidate, *candidate.with_fewer_layers()]
        while options and not self._can_try(options[0]):
            del options[0]
        if not options:
            return
        options = options[: _DEPTHS_AT_ONCE if isinstance(candidate.reader, CausalReader) else 1]
        for each in self.kept:
            self._read([each])
        self._read(options)
        others = [each for each in self.kept if each.reader is not candidate.reader]
        pruned = self._pruned([*others, options[0]])
        own = self._own(candidate.reader)
        is_cut = options[0].cell_tokens == _SHORT_CELL
        is_rival = (
            own
            and own.depth
            and (own.depth > options[0].depth or (is_cut and own.cell_tokens != _SHORT_CELL))
        )
        is_addition = not is_rival and self._fits([*others, options[0]])
        if is_addition or self._net_gain(self.kept, pruned, 1.0) > 0:
            self.kept = pruned if self._fits(pruned) else self.kept
        for each in self.kept:
            self._read([each])

    def _read(self, candidates: Kept) -> None:
        if (first := candidates[0]) in self._tried:
            return
        self._evidence.read(candidates, self._run)
        self._passes.append(first)
        if work := self._costs.work(first):
            self._rate = self._costs.of([first]) / work
        others = [e for e in self.kept if e.reader is not first.reader and e in self._tried]
        for each in candidates:
            self._costs.read[each] = len(self._evidence.rows)
            gain, score = self._evidence.gain(others, [*others, each]), self._evidence.score
            figures = {"score": score([*others, each]), "gain": gain.mean, "error": gain.error}
            self._tried[each] = figures | {"cost": self._costs.work(each) / 1e12}

    def _pruned(self, kept: Kept) -> Kept:
        """Gives up what does not pay, and then what pays least until the rest fits."""
        while moves := list(self._moves(kept)):
            values = [self._net_gain(kept, lesser, doubt) for lesser, doubt in moves]
            if max(values) <= 0:
                if self._fits(kept):
                    break
                values = [self._loss_by_cost(lesser, kept) for lesser, _ in moves]
            kept = moves[int(np.argmax(values))][0]
        return kept

    def _moves(self, kept: Kept) -> Iterator[tuple[Kept, float]]:
        """Cheaper sets, each with the standard errors by which it must be ahead.

        In doubt a usual reader's layers stay, and any other reader leaves.
        """
        for each in kept:
            reader, others = each.reader, [other for other in kept if other is not each]
            work = self._costs.work
            lesser = [c for c in self._tried if c.reader is reader and work(c) < work(each)]
            if each.depth and len(each.columns) > 1 and (column := _dearest_column(each)):
                lesser.append(self._evidence.without(each, column))
            yield from (([*others, other], each.cell_tokens != _LONG_CELL) for other in lesser)
            if others and reader not in self._roster.named:
                yield others, 1.0 if each.depth and reader in self._roster.usual else -1.0

    def _net_gain(self, before: Kept, after: Kept, doubt: float = 0.0) -> float:
        gain, costs = self._evidence.gain(before, after), self._costs
        in_fit = (costs.of(before) - costs.of(after)) / costs.allowance
        works = [sum(map(costs.work, kept)) for kept in (before, after)]
        in_prediction = (works[0] - works[1]) / max(*works, 1.0)
        saved = costs.worth * in_fit + budget.WORTH_OF_PREDICTION * in_prediction
        return gain.mean - doubt * gain.error + saved

    def _loss_by_cost(self, lesser: Kept, kept: Kept) -> float:
        """Negative, so that the greatest is the mildest."""
        saved = sum(map(self._costs.work, kept)) - sum(map(self._costs.work, lesser))
        return min(self._evidence.gain(kept, lesser).mean, -1e-6) / max(saved, 1.0)

    def _pays(self, candidate: Candidate | None) -> bool:
        """Whether its layers clearly add to the others that are kept, and to its own depth 0."""
        if not (candidate and candidate.depth and candidate in self.kept):
            return False
        others, floor = [each for each in self.kept if each != candidate], candidate.reader.at(0)
        rivals = [others, *[[*others, floor]] * (floor in self._tried)]
        gains = (self._evidence.gain(rival, self.kept) for rival in rivals)
        return all(gain.mean > _CLEAR * gain.error for gain in gains)

    def _own(self, reader: Reader) -> Candidate | None:
        return next((each for each in self.kept if each.reader is reader), None)

    def _can_try(self, candidate: Candidate) -> bool:
        """There must be time to finish with it, and with those kept if it does not pay."""
        if self._rate * self._costs.work(candidate) > 2 * self._room():
            return False  # Timing it would load its model.
        n_rows, costs = len(self._evidence.rows), self._costs
        pass_cost = (
            costs.padded([candidate], n_rows) if costs.is_timed else costs.work(candidate, n_rows)
        )
        if entry_of(candidate.reader.source.name).is_large and pass_cost > self._most_to_risk:
            return False
        if self._wasted + pass_cost * (1 - self._share) > self._most_to_risk:
            return False
        spare = self._room() - self._rest(self.kept)
        return (
            self._fits([candidate]) and pass_cost * (_OVERRUN if self._has_layers else 1) <= spare
        )

    def _fits(self, kept: Kept) -> bool:
        if not any(each.depth for each in kept):
            return True
        return self._rest(kept) <= self._room() and self._costs.keeps_infer_limit(kept)

    def _rest(self, kept: Kept) -> float:
        """What it costs to finish with them."""
        if self._costs.is_timed:
            return self._costs.padded(kept)
        return sum(self._costs.work(c) * (1 - self._share * (c in self._tried)) for c in kept)

    def _room(self) -> float:
        if self._costs.is_timed:
            return self._left()
        spent = (self._costs.work(each, len(self._evidence.rows)) for each in self._passes)
        return self._costs.allowance - sum(spent)

    @property
    def _has_layers(self) -> bool:
        return any(each.depth for each in self.kept)

    @property
    def _wasted(self) -> float:
        """On the passes of which nothing is kept."""
        kept = {each._replace(depth=0, columns=()) for each in self.kept}
        vain = [each for each in self._passes if each._replace(depth=0, columns=()) not in kept]
        return self._share * self._costs.of(vain)

    @property
    def _most_to_risk(self) -> float:
        return budget.SHARES["vain trials"] * self._costs.allowance

    @property
    def _share(self) -> float:
        """Of the table's rows, in the sample."""
        return min(1.0, len(self._evidence.rows) / self._costs.distinct)


def _leanest(reader: Reader) -> tuple[Candidate, list[Step]]:
    """Its leanest way of reading, and the steps from there to the usual one."""
    first, steps = reader.at(reader.depths[0]), list[Step]()
    settings = reader.request.settings
    if isinstance(reader, CausalReader) and settings["columns"] is None:
        varied = reader.request.table.most_varied(len(reader.columns), among=reader.columns)
        first = first._replace(columns=tuple(c for c in reader.columns if c in varied))
        steps.append({"columns": reader.columns})
    if reader.may_be_terse:
        first = first._replace(is_terse=True, context_tokens=0)
        steps.append({"context_tokens": None})
    return first, steps


def _dearest_column(candidate: Candidate) -> str | None:
    """Of those with a block of their own, unless the user has chosen the columns."""
    request = candidate.reader.request
    pooled = candidate.reader.pooled(candidate.columns) * (request.settings["columns"] is None)
    sample = request.table.sample(budget.TIMED_ROWS)
    return max(pooled, key=lambda name: sum(map(len, set(sample.texts(name)))), default=None)
