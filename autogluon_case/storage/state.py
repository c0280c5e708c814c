"""A pickle holds a few classes under stable names, each with a versioned dict of plain values.

Our other objects are *records*. One is stored as the dict of its public attributes, with its
registered name under the key ``KIND``. So classes may move, and be renamed, freely.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from scipy import sparse

FORMAT_VERSION = 9
PACKAGE = "autogluon_case"
KIND = None  # No column can have this name.
_SPARSE = "sparse matrix"

Class = TypeVar("Class", bound=type)

_classes: dict[str, type] = {}
_names: dict[type, str] = {}


def record(name: str) -> Callable[[Class], Class]:
    """Register a class under ``name``. Attributes that start with an underscore are not stored."""

    def register(cls: Class) -> Class:
        _classes[name], _names[cls] = cls, name
        return cls

    return register


def stable_name(cls: Class) -> Class:
    """Pickles name ``cls`` as ``autogluon_case.Name``, in whatever file it is written."""
    cls.__module__ = PACKAGE
    setattr(sys.modules[PACKAGE], cls.__name__, cls)
    return cls


def to_plain(value: Any) -> Any:
    """Replace every record and sparse matrix in ``value`` with a dict."""
    if name := _names.get(type(value)):
        return {KIND: name} | {k: to_plain(v) for k, v in vars(value).items() if k[0] != "_"}
    if isinstance(value, sparse.csr_matrix):
        parts = (value.data, value.indices, value.indptr)
        return {KIND: _SPARSE, "parts": parts, "shape": value.shape}
    return _inside(value, to_plain)


def from_plain(value: Any) -> Any:
    """Undo ``to_plain``."""
    if type(value) is not dict or KIND not in value:
        return _inside(value, from_plain)
    if value[KIND] == _SPARSE:
        return sparse.csr_matrix(value["parts"], value["shape"])
    made: Any = object.__new__(_classes[value[KIND]])
    vars(made).update({k: from_plain(v) for k, v in value.items() if k is not KIND})
    return made


def _inside(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A container in which nothing changes stays the same object: AutoGluon shares some."""
    if type(value) not in (dict, list, tuple):
        return value
    items = value.values() if isinstance(value, dict) else value
    converted = [convert(item) for item in items]
    if all(map(operator.is_, items, converted)):
        return value
    return type(value)(zip(value, converted, strict=True) if type(value) is dict else converted)
