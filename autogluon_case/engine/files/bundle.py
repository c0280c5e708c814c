"""A bundle is a copy of a model, cut to the layers in use, that travels with a predictor."""

import json
import re
import shutil
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from safetensors import safe_open

from autogluon_case.engine.backend import Backend
from autogluon_case.engine.files import hub, prepared
from autogluon_case.engine.files.source import (
    BUNDLE_FILE,
    BUNDLE_FORMAT_VERSION,
    FILES_READ,
    ModelSource,
    file_hash,
    files_in,
)
from autogluon_case.engine.passes.rows import Row

_LAYER = re.compile(r"(?:^|\.)(?:layers?|h|blocks?)\.(\d+)\.")
_ONLY_FOR_TRANSFORMERS = (
    hub.INDEX,
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "sentencepiece.bpe.model",
)
_NEVER_READ = re.compile(r"(?:^|\.)(?:lm_head|vision_tower|multi_modal_projector)\.")


class Need(NamedTuple):
    """This is a back end that must run from the bundle. ``prefixes`` start with the main one."""

    backend: Backend
    prefixes: Sequence[Row] = ()


def write_bundle(needs: Sequence[Need], target: Path) -> None:
    """Write what these uses of one model need. The checkpoint stays out if all can be prepared."""
    source = needs[0].backend.source
    if (folder := source.folder()).resolve() == target.resolve():
        return
    ready, counts = dict[str, prepared.Prepared](), list[int | None]()
    for backend, _ in needs:
        alike = (own for other, own in needs if own and other.model_key() == backend.model_key())
        ready |= (found := backend.prepared(list(alike)))
        counts += [] if found else [backend.layers_loaded]
    layers = None if None in counts else max(filter(None, counts), default=0)
    shards = hub.weight_files(folder) if layers is not None else []
    for path in files_in(folder, (*FILES_READ, *hub.LICENCES)):
        name = path.relative_to(folder).as_posix()
        if name not in shards and (counts or name not in _ONLY_FOR_TRANSFORMERS):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / name)
    if counts and layers is not None:
        _write_weights(folder, shards, layers, target)
    for name, each in ready.items():
        each.write(target, name)
    _write_licence(source, target)
    hashes = {
        path.relative_to(target).as_posix(): file_hash(path).hex()
        for path in files_in(target, (*FILES_READ, prepared.FILES))
    }
    record = {
        "format_version": BUNDLE_FORMAT_VERSION,
        "revision": source.revision,
        "layers": layers,
        "sha256": hashes,
    }
    (target / BUNDLE_FILE).write_text(json.dumps(record, indent=1), encoding="utf-8")


def _write_weights(folder: Path, shards: list[str], layers: int, target: Path) -> None:
    from safetensors.torch import save

    def is_read(key: str) -> bool:
        layer = _LAYER.search(key)
        return not _NEVER_READ.search(key) and (not layer or int(layer[1]) < layers)

    homes: dict[str, str] = {}
    for shard in shards:
        with safe_open(folder / shard, "pt") as file:
            kept = {key: file.get_tensor(key) for key in filter(is_read, file.keys())}
        if kept:
            (target / shard).write_bytes(save(kept, metadata={"format": "pt"}))
        homes |= dict.fromkeys(kept, shard)
    if shards != [hub.WEIGHTS]:
        index = json.dumps({"metadata": {}, "weight_map": homes})
        (target / hub.INDEX).write_text(index, encoding="utf-8")


def _write_licence(source: ModelSource, target: Path) -> None:
    """Most repositories name their licence only in the model card."""
    if files_in(target, ["LICEN[CS]E*"]):
        return
    card = "".join(path.read_text(errors="replace") for path in files_in(target, ["README.md"]))
    named = re.search(r"^license:\s*(\S+)", card, re.MULTILINE)
    name = Path(source.name).name if source.is_local else f"https://huggingface.co/{source.name}"
    text = f"These files come from {name}, and may lack its later layers.\n"
    text += f"Its licence is {named[1]}.\n" if named else "See there for its licence.\n"
    if named and named[1] == "apache-2.0":  # Which asks for a copy, and is our own too.
        installed = metadata.distributions(name="autogluon_case")
        text += "\n" + max(
            (each.read_text("licenses/LICENSE") or "" for each in installed), default=""
        )
    (target / "LICENSE").write_text(text, encoding="utf-8")
