"""Each part of the probe can be switched off, for the replay to show what it earns."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

from autogluon_case.heads import blend, forest, kernel, outputs, ridge_head
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.heads.terms import Kernel, Linear

Switch = Callable[[], AbstractContextManager[Any]]


def _without_terms(is_dropped: Callable[[Linear | Kernel], bool]) -> Switch:
    whole = ridge_head.terms_for

    def fewer(*arguments: Any) -> list[Linear | Kernel]:
        return [term for term in whole(*arguments) if not is_dropped(term)]

    return lambda: mock.patch.object(ridge_head, "terms_for", fewer)


def _without_block(role: str) -> Switch:
    return _without_terms(lambda term: isinstance(term, Linear) and term.name.startswith(role))


def _without_rbf(of_embedding: bool) -> Switch:
    return _without_terms(lambda term: isinstance(term, Kernel) and term.by_angle == of_embedding)


WITHOUT: dict[str, Switch] = {
    "nothing": nullcontext,
    "kernel": lambda: mock.patch.object(kernel.KernelHead, "fit", side_effect=TimeBudgetError),
    "forest": lambda: mock.patch.object(forest, "MOST_OUTPUTS", 0),
    "matrix scaling": lambda: mock.patch.object(outputs, "fit_matrix_scaling", lambda *_: None),
    "target's scale": lambda: mock.patch.object(blend, "on_best_scale", lambda own, *_: own),
    "embedding's RBF": _without_rbf(of_embedding=True),
    "table's RBF": _without_rbf(of_embedding=False),
    "splines": _without_block("splines"),
    "words": _without_block("words"),
}
