"""A flag is yes or no, in whichever dtype it comes."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.cells import column_texts
from autogluon_case.table.readings.base import Reading, Values, each_distinct

_NO = frozenset(("0", "0.0", "false", "f", "no", "n"))
_YES = frozenset(("1", "1.0", "true", "t", "yes", "y"))


@record("flag")
@dataclass(frozen=True)
class Flag(Reading):
    """Any spelling becomes the one that the column had at fit."""

    no: Any
    yes: Any

    @classmethod
    def of(cls, values: Values, cells: pd.Series) -> "Flag | None":
        if len(values) > len(_NO | _YES):
            return None
        no, yes = ([t for t in values.telling if t.casefold() in words] for words in (_NO, _YES))
        if not (no and yes) or len(no + yes) < len(values.telling):
            return None
        words = {text.casefold() for text in no + yes}
        if len(words) > 2 and words & {*"fnty"}:  # Three letters are three categories.
            return None
        typed = {"boolean": (False, True), "string": (min(no), min(yes))}
        kind = pd.api.types.infer_dtype(cells.dropna().astype(object))
        return cls(*typed.get(kind, (0, 1)))

    def tidy(self, cells: pd.Series) -> pd.Series:
        if cells.dtype.kind in {bool: "b", int: "iuf"}.get(type(self.yes), ""):
            return cells

        def value(text: str) -> Any:
            word = text.strip().casefold()
            return self.yes if word in _YES else self.no if word in _NO else text or None

        values = each_distinct(value, column_texts(cells, short=False))
        return pd.Series(values, cells.index, object, cells.name).infer_objects()

    def describe(self) -> str:
        return "flags"
