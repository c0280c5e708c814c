"""Any number of models may read one table. The heads learn how much to trust each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from autogluon_case.encoders.base import Cost, ModelEncoder
from autogluon_case.encoders.blocks import Blocks
from autogluon_case.encoders.run import Run, Runtime
from autogluon_case.engine.backend import Backend
from autogluon_case.engine.running import memory
from autogluon_case.engine.running.cost import Timer
from autogluon_case.storage.state import record
from autogluon_case.table.spec import Table


@record("encoder set")
@dataclass
class EncoderSet(ModelEncoder):
    """Its blocks are its members', under their names. The first member answers for the set."""

    members: dict[str, ModelEncoder]
    works: Sequence[float] = ()  # They share out a pass's progress. Without them, shares are equal.

    @property
    def parts(self) -> list[ModelEncoder]:
        return list(self.members.values())

    @property
    def columns(self) -> list[str]:  # type: ignore[override]
        return list(dict.fromkeys(name for part in self.parts for name in part.columns))

    @property
    def standardize(self) -> bool:
        """Several models' vectors have no common scale."""
        return len(self.members) > 1 or self.parts[0].standardize

    @property
    def prefix_ids(self) -> list[int]:
        return self.parts[0].prefix_ids

    def context_text(self) -> str:
        return self.parts[0].context_text()

    def backend(self, runtime: Runtime) -> Backend:
        return self.parts[0].backend(runtime)

    def describe(self) -> str:
        return " beside ".join(part.describe() for part in self.parts)

    def cost(self, sample: Table, n_rows: int, runtime: Runtime, timer: Timer) -> Cost:
        memory.models.make_room(len(self.members))
        costs = [part.cost(sample, n_rows, runtime, timer) for part in self.parts]
        per_row = sum(cost.per_row for cost in costs)
        new = sum(cost.per_row * cost.new_share for cost in costs)
        return Cost(sum(cost.setup for cost in costs), per_row, new / per_row if per_row else 1.0)

    def count_work(self, sample: Table, n_rows: int) -> float:
        return sum(part.count_work(sample, n_rows) for part in self.parts)

    def encode(self, table: Table, run: Run) -> Blocks:
        return self._each(lambda part, own: part.encode(table, own), run)

    def raw(self, table: Table, run: Run) -> Blocks:
        return self._each(lambda part, own: part.raw(table, own), run)

    def tokenize(self, table: Table) -> list[list[int]]:
        return self.parts[0].tokenize(table)

    def prompts(self, table: Table) -> list[str]:
        return self.parts[0].prompts(table)

    def cut_share(self, sample: Table) -> float:
        return min(part.cut_share(sample) for part in self.parts)

    def joined(self, blocks: Sequence[Blocks]) -> Blocks:
        """Return the members' blocks under the set's names."""
        pairs = zip(self.members, blocks, strict=True)
        return Blocks(
            {f"{member}, {n}": block for member, own in pairs for n, block in own.items()}
        )

    def _each(self, encode: Callable[[ModelEncoder, Run], Blocks], run: Run) -> Blocks:
        memory.models.make_room(len(self.members))
        work = 1 + np.array(self.works or [0] * len(self.members))
        pairs = zip(self.parts, work / work.sum(), strict=True)
        return self.joined([encode(part, run.part(share)) for part, share in pairs])
