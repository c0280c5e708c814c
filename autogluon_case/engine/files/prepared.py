"""A bundle holds a model as it runs, in arrays and settings, in place of its checkpoint."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from autogluon_case.engine.files.source import ModelSource

FILES = "prepared-*.safetensors"

Arrays = Mapping[str, Any]


class Prepared(NamedTuple):
    arrays: Arrays
    settings: dict[str, Any]

    def write(self, folder: Path, name: str) -> None:
        arrays = {key: np.ascontiguousarray(array) for key, array in self.arrays.items()}
        # The library would make a file that only its owner can read, and a service may not.
        _path(folder, name).write_bytes(save(arrays, {"settings": json.dumps(self.settings)}))


def is_held(source: ModelSource, name: str) -> bool:
    """Tell whether a bundle with this part lies where the model is looked for."""
    return any(_path(Path(place), name).exists() for place in source.places)


def read(source: ModelSource, name: str, framework: str = "np") -> Prepared | None:
    """Read a prepared part. With ``framework="pt"``, its tensors map the file into memory."""
    if not (path := _path(source.folder(), name)).exists():
        return None
    with safe_open(path, framework) as file:
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        return Prepared(arrays, json.loads(file.metadata()["settings"]))


def under(stem: object, arrays: Arrays) -> dict[str, Any]:
    """Prefix each array's name with ``stem``."""
    return {f"{stem}.{name}": array for name, array in arrays.items()}


def part(stem: object, arrays: Arrays) -> dict[str, Any]:
    """Undo ``under``."""
    start = f"{stem}."
    return {name[len(start) :]: a for name, a in arrays.items() if name.startswith(start)}


def _path(folder: Path, name: str) -> Path:
    return folder / FILES.replace("*", name)
