"""Opens what earlier releases stored. No other code knows an old class path or an old state.

Pickles name a class by its module, so ``install`` puts stand-ins for the old modules in place.
A class that only moved is found under its new path. One whose state changed is loaded as a plain
record, which the stamped object around it rebuilds in ``upgraded``.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from autogluon_case.encoders import packing
from autogluon_case.encoders.embedding import Embedding
from autogluon_case.encoders.primed import PrimedEncoder
from autogluon_case.encoders.projection import Projection
from autogluon_case.text.cells import MAX_CELL_CHARS

State = dict[str, Any]

_RECORD = "types"
_MOVED = {
    "estimators.block_ridge": "autogluon_case.heads.block_ridge",
    "estimators.cell_inputs": "autogluon_case.heads.cell_inputs",
    "estimators.cell_learner": "autogluon_case.heads.cell_learner",
    "estimators.cell_networks": "autogluon_case.heads.cell_networks",
    "estimators.context": "autogluon_case.encoders.context",
    "estimators.ngrams": "autogluon_case.encoders.ngrams",
    "estimators.projection": _RECORD,
    "estimators.reader": "autogluon_case.encoders.reader",
    "estimators.recipes": "autogluon_case.encoders.recipes",
    "plugin.learner": "autogluon.tabular.learner",
}
_RENAMED = {"CASELearner": "DefaultLearner"}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        home = _MOVED[self.__name__.removeprefix("autogluon_case.")]
        if home == _RECORD:
            return SimpleNamespace
        return getattr(import_module(home), _RENAMED.get(name, name))


def install() -> None:
    for path in _MOVED:
        sys.modules[f"autogluon_case.{path}"] = _OldModule(f"autogluon_case.{path}")


def upgraded(kind: type, state: State, version: int) -> State:
    """The state of a ``kind`` that was saved in format ``version``, in today's shape."""
    if version == 1:
        for base in kind.__mro__:
            if base.__module__.startswith("autogluon_case.") and base.__name__ in _FROM_1:
                _FROM_1[base.__name__](state)
    return state


def packed_row(row: bytes) -> bytes:
    """A predictor keeps its training rows. In format 1, one byte counted their equal blocks."""
    if count := row[0]:
        widths = dict.fromkeys(map(str, range(count)), (len(row) - 1) // count)
        return packing.heading(widths) + row[1:]
    return row


def _projection(old: SimpleNamespace) -> Projection:
    return Projection(old.mean, old.scale, old.components)


def _transformer(state: State) -> None:
    state["depth"] = "auto"
    if "reader_" in state:
        encoder, old = PrimedEncoder(state.pop("reader_"), None), state.pop("projection_")
        encoder.context, encoder.shifts = state.pop("context_"), old.shifts
        state["embedding_"] = Embedding(encoder, _projection(old))


def _cell_transformer(state: State) -> None:
    if "projections_" in state:
        state["projections_"] = [_projection(old) for old in state["projections_"]]


def _appending_generator(state: State) -> None:
    for name in ("base_options", "num_cpus", "_reuse_steps"):
        del state[name]
    state |= {"task": None, "_known": None}
    if state["_is_fit"]:
        state |= {"num_cpus_": None, "composes_text_": False}


def _case_generator(state: State) -> None:
    state["params"] = state["params"] | {"depth": "auto"}
    for name in ("_family", "_n_rows", "case_columns_"):
        state.pop(name, None)
    if state["_is_fit"]:
        state["taken_"] = state.pop("_taken")
        state["carries_vectors_"] = state.pop("_carries_vectors", False)
        state |= {"quantities_": {}, "text_chars_": MAX_CELL_CHARS}


_FROM_1: dict[str, Callable[[State], None]] = {
    "CASETransformer": _transformer,
    "CellTransformer": _cell_transformer,
    "AppendingGenerator": _appending_generator,
    "CASEFeatureGenerator": _case_generator,
}
