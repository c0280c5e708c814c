"""A model comes from Hugging Face's cache at once, or else only the files that we read do."""

import json
import re
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

INDEX = "model.safetensors.index.json"
WEIGHTS = "model.safetensors"
MODULES = "modules.json"  # It marks a sentence model.
# What transformers and sentence-transformers read besides the weights.
SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "chat_template.jinja",
    "*.model",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "adapter_config.json",
    "adapter_model.safetensors",
    MODULES,
    "sentence_*_config.json",
    "config_sentence_transformers.json",
    "case_recipe.json",
    "training.json",
    INDEX,
)
LICENCES = ("README.md", "LICEN[CS]E*", "NOTICE*")
_ANSWER_SECONDS = 10
_PAUSES = (1, 2, 4, 8, 8)  # Between tries while the hub is busy, as in huggingface_hub.
_GENERATES = "CausalLM|LMHeadModel|ConditionalGeneration"

_snapshots: dict[tuple[str, str | None], Path] = {}


class ModelUnavailableError(OSError):
    """A model's files are missing, incomplete, or not those that were fitted with."""


class HubUnreachableError(ModelUnavailableError):
    """The hub did not answer, so the model may well exist."""


def snapshot(name: str, revision: str | None, is_causal: bool = False) -> Path:
    """Return a model's folder. Unless it ``is_causal``, the cache may hold only a part of it."""
    if (folder := _snapshots.get((name, revision))) and folder.is_dir():
        return folder
    folder = _cached(name, revision)
    if folder and is_causal and _generates(folder):
        return folder
    if not (folder and _is_whole(folder)):
        try:
            folder = _download(name, revision)
        except HubUnreachableError:
            if not (folder and _was_fetched_to_generate(folder)):
                raise
    _snapshots[name, revision] = _snapshots[name, folder.name] = folder
    return folder


def is_on_disk(name: str) -> bool:
    """Tell whether the cache holds all of a model that we would fetch."""
    folder = _cached(name, None)
    return folder is not None and (_is_whole(folder) or _was_fetched_to_generate(folder))


def weight_files(folder: Path) -> list[str]:
    """Return the names of a model's weight files, which may be shards."""
    if (folder / WEIGHTS).exists() or not (folder / INDEX).exists():
        return [WEIGHTS]
    index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
    return sorted(set(index["weight_map"].values()))


def _cached(name: str, revision: str | None) -> Path | None:
    """Return a folder with at least the weights and a tokenizer."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # Not a hub name: the download says so.
        for marker in ("config.json", MODULES):
            if isinstance(path := try_to_load_from_cache(name, marker, revision=revision), str):
                folder = Path(path).parent
                has_weights = all((folder / file).exists() for file in weight_files(folder))
                if has_weights or any(folder.glob(f"0_*/{WEIGHTS}")):
                    return folder if any(folder.rglob("tokenizer*")) else None
    return None


def _is_whole(folder: Path) -> bool:
    """transformers fetches none of a sentence model's own files, such as its pooling."""
    if not (folder / MODULES).exists():
        # Only a download of the whole repository brings .gitattributes.
        return _lacks_modules(folder).exists() or (folder / ".gitattributes").exists()
    modules = json.loads((folder / MODULES).read_text(encoding="utf-8"))
    with_files = (module for module in modules if not module["type"].endswith("Normalize"))
    return all((folder / module["path"]).is_dir() for module in with_files)


def _lacks_modules(folder: Path) -> Path:
    """Return where the hub's cache notes that the repository has no such file."""
    return folder.parents[1] / ".no_exist" / folder.name / MODULES


def _generates(folder: Path) -> bool:
    config = "".join(path.read_text(encoding="utf-8") for path in folder.glob("config.json"))
    return not (folder / MODULES).exists() and bool(re.search(_GENERATES, config))


def _was_fetched_to_generate(folder: Path) -> bool:
    """``AutoModel``, which sentence models are often loaded with, fetches neither file."""
    signs = ("generation_config.json", "README.md")
    return _generates(folder) and any((folder / name).exists() for name in signs)


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError

    def fetch(file: str) -> Path:
        path = hf_hub_download(name, file, revision=revision, tqdm_class=_LateBar)
        return Path(path).parents[file.count("/")]

    # One file at a time: a pool's threads would keep the interpreter from exiting.
    try:
        files = _list_files(name, revision)
        small = [file for file in files if _is_read(file, (*SETTINGS, *LICENCES))]
        # What marks a folder as whole comes last.
        folders = [fetch(file) for file in small if file != MODULES and file not in LICENCES]
        weights = [file for file in files if _is_read(file, [WEIGHTS])]
        if WEIGHTS not in weights and INDEX in small:
            weights += weight_files(folders[0])
        last = [file for file in (MODULES, "README.md") if file in small]
        folders += [fetch(file) for file in (*weights, *last)]
    except Exception as error:  # The hub's HTTP library has changed between its versions.
        if getattr(error, "errno", None) and not isinstance(error, ConnectionError | TimeoutError):
            raise  # The disk's own.
        refused = isinstance(error, HFValidationError) or _status(error) in (400, 401, 403, 404)
        pinned = f" --revision {revision}" if revision else ""
        raise (ModelUnavailableError if refused else HubUnreachableError)(
            f"Could not get the model {name!r} ({type(error).__name__}).\n"
            "  1. Check the spelling: it must be a Hugging Face name or an existing folder.\n"
            f"  2. If it is gated, accept its terms at https://huggingface.co/{name} and run "
            "`hf auth login`, or set HF_TOKEN.\n"
            f"  3. To work offline, first run `hf download {name}{pinned}` with a connection."
        ) from error
    if not weights:
        raise ModelUnavailableError(f"{name!r} has no safetensors weights.")
    if len(set(folders)) > 1:
        raise ModelUnavailableError(f"{name!r} changed while it was being fetched. Try again.")
    if MODULES not in files:
        with suppress(OSError):  # A cache that is whole may be read-only.
            _lacks_modules(folders[0]).parent.mkdir(parents=True, exist_ok=True)
            _lacks_modules(folders[0]).touch()
    return folders[0]


def _list_files(name: str, revision: str | None, pauses: tuple[int, ...] = _PAUSES) -> list[str]:
    """huggingface_hub tries a download again, but not this."""
    from huggingface_hub import model_info

    try:
        listing = model_info(name, revision=revision, timeout=_ANSWER_SECONDS)
    except OSError as error:
        if not (pauses and _status(error) in (429, 500, 502, 503, 504)):
            raise
        time.sleep(pauses[0])
        return _list_files(name, revision, pauses[1:])
    return [sibling.rfilename for sibling in listing.siblings or []]


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_read(file: str, patterns: Any) -> bool:
    """Tell whether a file matches, and lies at the top or in a sentence model's numbered folder."""
    folder, _, name = file.rpartition("/")
    in_place = not folder or (fnmatch(folder, "[0-9]_*") and "/" not in folder)
    return in_place and any(fnmatch(name, pattern) for pattern in patterns)


class _LateBar(tqdm):
    """It stays hidden for small files."""

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"delay": 2})
