"""Migrations bring the state of an estimator, generator or model up to date.

Nested estimators and generators have been through here before the one that holds them.
"""

from collections.abc import Callable
from typing import Any

from autogluon_case.compat import to_format_5
from autogluon_case.compat.old_objects import State, made
from autogluon_case.storage.state import KIND

_NO_LISTS = made("list encoder", tags={}, vectors={})


def upgraded(kind: type, state: State, version: int) -> State:
    """Return the state of an object of class ``kind``, brought from ``version`` to today's."""
    names = [
        b.__name__ for b in reversed(kind.__mro__) if b.__module__.startswith("autogluon_case")
    ]
    for target, steps in enumerate(
        (to_format_5.STEPS, _TO_FORMAT_6, _TO_FORMAT_7, _TO_FORMAT_8), 5
    ):
        for name in names if version < target else ():
            if name in steps:
                steps[name](state, version)
    return state


def _with_readings(state: State, version: int) -> None:
    """Cells are read as they were: markup and lists as text, and numbers in one unit."""

    def column(old: State) -> State:
        new = old | {"measures": None, "strips_markup": False, "had_markup": False}
        quantity, is_date = new.pop("quantity"), new.pop("is_date")
        return new | {"reading": quantity or made("iso dates" if is_date else "text")}

    if spec := state.get("spec_"):
        state["spec_"] = made("spec", columns={n: column(c) for n, c in spec["columns"].items()})


def _probe_estimator(state: State, version: int) -> None:
    if "probe_" in state:
        kinds = {name: c["reading"][KIND] for name, c in state["spec_"]["columns"].items()}
        numbered = [n for kind in ("quantity", "iso dates") for n in kinds if kinds[n] == kind]
        state["table_"] = state["table_"] | {"numbered": numbered, "level_chars": 256}
        state["lists_"] = _NO_LISTS


def _generator(state: State, version: int) -> None:
    _with_readings(state, version)
    if state["_is_fit"]:
        state |= {"reads_lists_": False, "lists_": _NO_LISTS, "has_places_": False}
        state["cells_"] = made("cell components", projections={})


_TO_FORMAT_6: dict[str, Callable[[State, int], Any]] = {
    "TableEstimator": _with_readings,
    "ProbeEstimator": _probe_estimator,
    "AppendingGenerator": _generator,
}


def _without_a_trial(state: State, version: int) -> None:
    if "embedding_" in state:
        state["trial_"] = []


_TO_FORMAT_7: dict[str, Callable[[State, int], Any]] = {"CASETransformer": _without_a_trial}


def _of_one_target(state: State, version: int) -> None:
    if "probe_" in state:
        state["n_outputs_"] = 1


_TO_FORMAT_8: dict[str, Callable[[State, int], Any]] = {
    "ProbeEstimator": _of_one_target,
    "CellTransformer": lambda state, version: state.update(dtype="float32"),
}
