"""A source pins a model's files, so that they cannot change under a fitted estimator."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from autogluon_case.engine.files import hub
from autogluon_case.engine.files.hub import ModelUnavailableError
from autogluon_case.storage.state import record

BUNDLES = "case_models"
BUNDLE_FILE = "case_model.json"
BUNDLE_FORMAT_VERSION = 3
_FINGERPRINT = "sha256:"
# A sentence model keeps its pooling settings one level down.
FILES_READ = (*hub.SETTINGS, hub.WEIGHTS, "model-*-of-*.safetensors", "[0-9]_*/*")


@record("source")
@dataclass(frozen=True)
class ModelSource:
    """A source is a hub name with its commit, or a folder with the hash of its files.

    ``places`` are other folders where the same files may be. ``hashed`` lists the sets of file
    patterns that the hash may be of.
    """

    name: str
    revision: str
    places: tuple[str, ...] = field(default=(), compare=False)
    is_sentence_model: bool = field(default=False, compare=False)
    hashed: tuple[tuple[str, ...], ...] = field(default=(FILES_READ,), compare=False, repr=False)

    @classmethod
    def pin(cls, model: str | os.PathLike[str], revision: str | None = None) -> ModelSource:
        folder = Path(model).expanduser()
        if folder.is_dir():
            as_given = () if folder.is_absolute() else (str(folder),)
            name, revision = str(folder.resolve()), _fingerprint(folder, FILES_READ)
            return cls(name, revision, as_given, (folder / hub.MODULES).exists())
        name = os.fspath(model)
        if isinstance(model, os.PathLike) or folder.is_absolute() or name.startswith((".", "~")):
            raise ModelUnavailableError(f"The model folder {name!r} does not exist.")
        folder = hub.snapshot(name, revision)
        return cls(name, folder.name, (), (folder / hub.MODULES).exists())

    @property
    def is_local(self) -> bool:
        return self.revision.startswith(_FINGERPRINT)

    @property
    def bundle_name(self) -> str:
        return self.revision.removeprefix(_FINGERPRINT)[:16]

    def look_near(self, predictor: Path, first_saved_at: Path) -> None:
        """A predictor may hold the model, or have moved together with its folder."""
        places = [predictor.resolve() / BUNDLES / self.bundle_name]
        if Path(self.name).is_absolute() and Path(self.name).anchor == first_saved_at.anchor:
            places.append(predictor.resolve() / os.path.relpath(self.name, first_saved_at))
        relative = [place for place in self.places if not Path(place).is_absolute()]
        found = [os.path.normpath(place) for place in places if place.is_dir()]
        object.__setattr__(self, "places", (*found, *relative))

    def folder(self) -> Path:
        places = [Path(place) for place in self.places]
        if bundle := next(filter(self._is_bundled_in, places), None):
            return bundle
        if not self.is_local:
            return hub.snapshot(self.name, self.revision, is_causal=not self.is_sentence_model)
        present = [place for place in (Path(self.name), *places) if place.is_dir()]
        for place in present:
            if any(_fingerprint(place, files) == self.revision for files in self.hashed):
                return place
        state = "has changed since the fit" if present else "is missing"
        raise ModelUnavailableError(
            f"The model folder {self.name!r} {state}. Put the same files back there, or fit again."
        )

    def _is_bundled_in(self, place: Path) -> bool:
        if not (place.parent.name == BUNDLES and place.is_dir()):
            return False
        try:
            listing = json.loads((place / BUNDLE_FILE).read_text(encoding="utf-8"))
            version, revision = listing["format_version"], listing["revision"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise self._damaged(place / BUNDLE_FILE) from error
        if version > BUNDLE_FORMAT_VERSION:
            raise ValueError(f"{place} was written by a newer autogluon_case. Upgrade the package.")
        if revision != self.revision:
            raise self._damaged(place / BUNDLE_FILE)
        for name, digest in listing.get("sha256", {}).items():
            if not (place / name).is_file() or file_hash(place / name).hex() != digest:
                raise self._damaged(place / name)
        return True

    def _damaged(self, path: Path) -> ModelUnavailableError:
        return ModelUnavailableError(
            f"{path}, of the model {self.name!r}, is damaged or missing. Restore it from a good "
            "copy of the clone, or run clone_for_deployment again."
        )


def files_in(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """Return the files in ``folder`` that match any of the patterns, in order."""
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _fingerprint(folder: Path, patterns: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for path in files_in(folder, patterns):
        digest.update(path.name.encode() + file_hash(path))
    if (folder / "adapter_config.json").exists():
        digest.update(b"adapted")  # Vectors stored without the adapter must not pass for these.
    return _FINGERPRINT + digest.hexdigest()


def file_hash(path: Path) -> bytes:
    """Return the hash of a file's content, which is read again only after it changes."""
    stat = path.stat()
    return _file_hash(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=256)
def _file_hash(path: Path, *version: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest()
