"""Where a model's files are, pinned so that they cannot change under a fitted estimator."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

_FILES = ["*.json", "*.safetensors", "*.txt", "*.model"]
_NOT_FILES = ["onnx/*", "openvino/*", "original/*"]
_FINGERPRINT = "sha256:"

_snapshots: dict[tuple[str, str | None], Path] = {}


class ModelUnavailableError(OSError):
    """A model's files are missing, incomplete, or not those that were fitted with."""


@dataclass(frozen=True)
class ModelSource:
    """A hub name with its commit, or a folder with the hash of its files."""

    name: str
    revision: str

    @classmethod
    def pin(cls, model: str | os.PathLike[str], revision: str | None = None) -> ModelSource:
        folder = Path(model).expanduser()
        if folder.is_dir():
            return cls(str(folder.resolve()), _fingerprint(folder))
        name = os.fspath(model)
        if isinstance(model, os.PathLike) or folder.is_absolute() or name.startswith((".", "~")):
            raise ModelUnavailableError(f"The model folder {name!r} does not exist.")
        return cls(name, _snapshot(name, revision).name)

    def folder(self) -> Path:
        if not self.revision.startswith(_FINGERPRINT):
            return _snapshot(self.name, self.revision)
        folder = Path(self.name)
        if not folder.is_dir() or _fingerprint(folder) != self.revision:
            state = "has changed since the fit" if folder.is_dir() else "is missing"
            raise ModelUnavailableError(
                f"The model folder {self.name!r} {state}. Put the same files back there, "
                "or fit again."
            )
        return folder


def _snapshot(name: str, revision: str | None) -> Path:
    known = _snapshots.get((name, revision))
    if known is not None and known.is_dir():
        return known
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class LateBar(tqdm):
        """Stays hidden when the files are there already."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"delay": 2})

    try:
        folder = Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=_FILES,
                ignore_patterns=_NOT_FILES,
                tqdm_class=LateBar,
            )
        )
    except (OSError, ValueError) as error:
        pinned = f" --revision {revision}" if revision else ""
        raise ModelUnavailableError(
            f"Could not get the model {name!r} ({type(error).__name__}).\n"
            "  1. Check the spelling: it must be a Hugging Face name or an existing folder.\n"
            f"  2. If it is gated, accept its terms at https://huggingface.co/{name} and run "
            "`hf auth login`, or set HF_TOKEN.\n"
            f"  3. To work offline, first run `hf download {name}{pinned}` with a connection."
        ) from error
    _snapshots[name, revision] = _snapshots[name, folder.name] = folder
    return folder


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    # A sentence model keeps its pooling settings one level down.
    patterns = [*_FILES, "[0-9]_*/*"]
    for path in sorted({path for pattern in patterns for path in folder.glob(pattern)}):
        stat = path.stat()
        digest.update(path.name.encode())
        digest.update(_file_hash(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return _FINGERPRINT + digest.hexdigest()


@lru_cache(maxsize=256)
def _file_hash(path: Path, *version: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest()
