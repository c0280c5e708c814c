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

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import make_pipeline

from autogluon_case.encoders import packing
from autogluon_case.encoders.embedding import Embedding
from autogluon_case.encoders.ngrams import NgramEncoder
from autogluon_case.encoders.primed import PrimedEncoder
from autogluon_case.encoders.projection import Projection
from autogluon_case.heads.outputs import Classes, Numbers
from autogluon_case.heads.probe import Probe
from autogluon_case.heads.terms import Linear
from autogluon_case.text.cells import MAX_CELL_CHARS

State = dict[str, Any]

_RECORD = "types"
_MOVED = {
    "estimators.block_ridge": _RECORD,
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
_REPLACED = {
    "CASELearner": ("autogluon.tabular.learner", "DefaultLearner"),
    "NgramCounter": ("sklearn.feature_extraction.text", "HashingVectorizer"),  # The same counts.
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        home = _MOVED[self.__name__.removeprefix("autogluon_case.")]
        if home == _RECORD:
            return SimpleNamespace
        home, name = _REPLACED.get(name, (home, name))
        return getattr(import_module(home), name)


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
        state |= {"num_cpus_": None, "composes_text_": False, "typical_": {}}


def _case_generator(state: State) -> None:
    state["params"] = state["params"] | {"depth": "auto"}
    for name in ("_family", "_n_rows", "case_columns_"):
        state.pop(name, None)
    if state["_is_fit"]:
        state["taken_"] = state.pop("_taken")
        state["carries_vectors_"] = state.pop("_carries_vectors", False)
        state |= {"quantities_": {}, "text_chars_": MAX_CELL_CHARS}
        state["word_columns_"] = state["raw_columns_"]
        if state["tfidf_"]:
            state["tfidf_"].cell_chars = MAX_CELL_CHARS


def _probe_model(state: State) -> None:
    if state["model"] is None:
        return
    old, steps, features = state["model"], state.pop("_encoders"), state["_feature_metadata"]
    derived, flags = ["bool", "text_embedding_dr", "text_special"], ["category", "bool"]
    categories = features.get_features(valid_raw_types=flags)
    categories += features.get_features(required_special_types=["bool"])
    numbers = features.get_features(valid_raw_types=["int", "float"], invalid_special_types=derived)
    reads_reduced = state["params"]["embedding"] and "__case_vectors__" not in state["features"]
    state |= {
        "categories": list(dict.fromkeys(categories)) if "categories" in steps else [],
        "numbers": numbers if "ranks" in steps else [],
        "reduced": features.get_features(required_special_types=derived[1:2]) * reads_reduced,
        "stacked": [],
    }
    probe = state["model"] = Probe(_output(old), state["categories"], state["numbers"], old.seed)
    probe.ngrams = NgramEncoder(MAX_CELL_CHARS)
    for name in [name for name in steps if name.startswith("ngrams ")]:
        counter = HashingVectorizer(
            analyzer="char_wb",
            ngram_range=(3, 4),
            n_features=2**15,
            alternate_sign=False,
            norm=None,
            dtype=np.float32,
        )
        vectorizer = make_pipeline(counter, steps.pop(name))
        probe.ngrams.vectorizers[name.removeprefix("ngrams ")] = {"characters": vectorizer}
    probe.table.steps = steps
    names = [f"characters of {column}" for column in probe.ngrams.vectorizers]
    names += ["categories"] * ("categories" in steps) + ["numbers", "splines"] * ("ranks" in steps)
    *coefficients, constant = old.coefs_
    names = [f"embedding {number}" for number in range(len(coefficients) - len(names))] + names
    probe.head.terms, probe.head.intercept = [], constant[0]
    for name, values in zip(names, coefficients, strict=True):
        term = Linear(name)
        term.stored = None, values
        probe.head.terms.append(term)


def _output(old: SimpleNamespace) -> Numbers | Classes:
    if not old.n_classes:
        numbers = Numbers()
        numbers.centre, numbers.spread = old.centre_[0], old.spread_
        return numbers
    classes = Classes(old.n_classes)
    classes.slopes, classes.bias = np.array([old.slope_, 0]), old.bias_
    classes.prior, classes.spread = np.full(old.n_classes, 1 / old.n_classes), old.spread_
    return classes


_FROM_1: dict[str, Callable[[State], None]] = {
    "CASETransformer": _transformer,
    "CellTransformer": _cell_transformer,
    "AppendingGenerator": _appending_generator,
    "CASEFeatureGenerator": _case_generator,
    "CASEProbeModel": _probe_model,
}
