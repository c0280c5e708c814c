"""Tries readers from the cheapest, and keeps those that pay. docs/readers.md states the method."""

from collections.abc import Callable
from typing import Any

from autogluon_case.encoders.run import Run
from autogluon_case.engine.hub import ModelUnavailableError
from autogluon_case.planning.allowance import Allowance
from autogluon_case.planning.candidates import (
    LONG_CELL_TOKENS,
    SHORT_CELL_TOKENS,
    Candidate,
    CausalReader,
    Kept,
    Reader,
)
from autogluon_case.planning.catalogue import Entry
from autogluon_case.planning.evidence import CLEAR, Evidence
from autogluon_case.planning.pruning import Pruner
from autogluon_case.planning.sources import Roster

Step = dict[str, Any]  # Fields of a candidate, to replace.

_DEPTHS_AT_ONCE = 3
_LEAST_CHANGE = 0.1  # Of a candidate's cost. A way that differs by less is not worth a pass.


class Trial:
    def __init__(self, evidence: Evidence, allowance: Allowance, roster: Roster) -> None:
        self._evidence, self._allowance, self._roster = evidence, allowance, roster
        self._pruner, self._work = Pruner(evidence, allowance, roster), allowance.costs.work
        self.kept: Kept = [reader.at(0) for reader in roster.needed]
        self._tried: dict[Candidate, dict[str, float]] = {}

    def run(self, run: Run, is_in_vain: Callable[[Kept], bool]) -> None:
        self._run, allowance, last = run, self._allowance, None
        for entry in self._roster.entries:
            if self._tried and not self._roster.named and is_in_vain(self.kept):
                return
            if entry.is_large and not self._is_worth_fetching(entry, last):
                continue
            if allowance.can_load(entry, self.kept) and (reader := self._roster.open(entry)):
                try:
                    self._climb(reader, last if entry.is_large else None)
                except (MemoryError, ModelUnavailableError) as error:
                    if reader in self._roster.needed:
                        raise
                    self._roster.pass_over(entry.name, error)
                last = self._layered(reader)
        for reader in [each.reader for each in self.kept]:
            self._try_other_lengths(reader)

    def record(self) -> list[dict[str, Any]]:
        return [each.describe() | figures for each, figures in self._tried.items()]

    def _is_worth_fetching(self, entry: Entry, last: Candidate | None) -> bool:
        weights = min(entry.layers, default=0) * entry.millions * 1e6
        return bool(last and self._pays(last) and self._allowance.can_try_larger(last, weights))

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
            if self._work(fuller) <= (1 + self._allowance.share) * self._work(first):
                first = fuller
            else:
                later.append(step)
        # Under a third of its layers, it does better with less of each cell.
        ways = [first, *(c for c in first.with_fewer_layers() if 3 * c.depth >= first.depth)]
        may_cut = self._is_worth_cutting(first, 0)
        short = first._replace(cell_tokens=SHORT_CELL_TOKENS)
        if joining := self._joining(ways + [short, *short.with_fewer_layers()] * may_cut):
            self._try(joining)
        elif self._allowance.can_try(ways[-1], self.kept) or not may_cut:
            self._try(first)
        for step in later:
            self._try_fuller(self._layered(reader), step)
        if not (joining or first in self._tried):
            self._try_shorter((self._layered(reader) or first)._replace(depth=first.depth), 0)

    def _joining(self, ways: Kept) -> Candidate | None:
        """The first that fits beside the usual readers. A sample could seldom displace those."""
        usual = [*filter(None, map(self._layered, self._roster.usual))]
        can_try, fits = self._allowance.can_try, self._allowance.fits
        found = (way for way in ways if can_try(way, self.kept) and fits([*usual, way]))
        return next(found, None) if usual else None

    def _try_other_lengths(self, reader: Reader) -> None:
        """Last, since they seldom change much and the time is better spent on other models."""
        if own := self._layered(reader):
            self._try_shorter(own, self._allowance.share)
        if (own := self._layered(reader)) and _has_usual_cells(own) and self._pays(own):
            self._try_fuller(own, {"cell_tokens": LONG_CELL_TOKENS})

    def _try_shorter(self, whole: Candidate, share_read: float) -> None:
        if self._is_worth_cutting(whole, share_read):
            self._try(whole._replace(cell_tokens=SHORT_CELL_TOKENS))

    def _is_worth_cutting(self, whole: Candidate, share_read: float) -> bool:
        """Whether short cells could save more than their pass costs."""
        before, after = map(self._work, (whole, whole._replace(cell_tokens=SHORT_CELL_TOKENS)))
        least = max(_LEAST_CHANGE * before, self._allowance.share * after)
        return _has_usual_cells(whole) and (before - after) * (1 - share_read) > least

    def _try_fuller(self, own: Candidate | None, step: Step) -> None:
        if own and self._work(own._replace(**step)) > (1 + _LEAST_CHANGE) * self._work(own):
            self._try(own._replace(**step))

    def _try(self, candidate: Candidate) -> None:
        """At the most layers that fit. To displace what is kept, it must be clearly ahead, unless
        it is the first usual reader: that must only not be clearly behind.
        """
        options, fits = [candidate, *candidate.with_fewer_layers()], self._allowance.fits
        while options and not self._allowance.can_try(options[0], self.kept):
            del options[0]
        if not options:
            return
        self._read_kept()
        self._read(options[: _DEPTHS_AT_ONCE if isinstance(candidate.reader, CausalReader) else 1])
        joined = [*(each for each in self.kept if each.reader is not candidate.reader), options[0]]
        pruned, own = self._pruner.pruned(joined), self._layered(candidate.reader)
        only_adds = not (own and _reads_less(options[0], own)) and fits(joined)
        usual = self._roster.usual
        doubt = -1.0 if candidate.reader in usual and not any(map(self._layered, usual)) else 1.0
        if (only_adds or self._pruner.net_gain(self.kept, pruned, doubt) > 0) and fits(pruned):
            self.kept = pruned
        self._read_kept()

    def _read_kept(self) -> None:
        for each in self.kept:
            self._read([each])

    def _read(self, candidates: Kept) -> None:
        if (first := candidates[0]) in self._tried:
            return
        self._evidence.read(candidates, self._run)
        self._allowance.note_pass(candidates)
        others = [e for e in self.kept if e.reader is not first.reader and e in self._tried]
        for each in candidates:
            gain, score = self._evidence.gain(others, [*others, each]), self._evidence.score
            figures = {"score": score([*others, each]), "gain": gain.mean, "error": gain.error}
            self._tried[each] = figures | {"cost": self._work(each) / 1e12}

    def _pays(self, candidate: Candidate) -> bool:
        """Whether its layers clearly add to the others that are kept, and to its own depth 0."""
        if candidate not in self.kept:
            return False
        others, floor = [each for each in self.kept if each != candidate], candidate.reader.at(0)
        rivals = [others, *[[*others, floor]] * (floor in self._tried)]
        gains = (self._evidence.gain(rival, self.kept) for rival in rivals)
        return all(gain.mean > CLEAR * gain.error for gain in gains)

    def _layered(self, reader: Reader) -> Candidate | None:
        """Its way that is kept, if that runs any layer."""
        return next((each for each in self.kept if each.reader is reader and each.depth), None)


def _leanest(reader: Reader) -> tuple[Candidate, list[Step]]:
    """Its leanest way of reading, and the steps from there to the usual one."""
    first, steps = reader.at(reader.depths[0]), list[Step]()
    if isinstance(reader, CausalReader) and reader.request.settings["columns"] is None:
        varied = reader.request.table.most_varied(len(reader.columns), among=reader.columns)
        first = first._replace(columns=tuple(c for c in reader.columns if c in varied))
        steps.append({"columns": reader.columns})
    if reader.may_be_terse:
        first = first._replace(is_terse=True, context_tokens=0)
        steps.append({"context_tokens": None})
    return first, steps


def _has_usual_cells(candidate: Candidate) -> bool:
    return not (candidate.cell_tokens or candidate.reader.request.settings["cell_tokens"])


def _reads_less(one: Candidate, other: Candidate) -> bool:
    return one.depth < other.depth or one.cell_tokens == SHORT_CELL_TOKENS != other.cell_tokens
