"""A model's files from Hugging Face: from the cache at once, or else only those that are read."""

import json
import re
from contextlib import nullcontext, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

INDEX = "model.safetensors.index.json"
WEIGHTS = "model.safetensors"
# What transformers and sentence-transformers read besides the weights.
SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "*.model",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "adapter_config.json",
    "adapter_model.safetensors",
    "modules.json",
    "sentence_*_config.json",
    "config_sentence_transformers.json",
    "case_recipe.json",
    "training.json",
    INDEX,
)
LICENCES = ("README.md", "LICEN[CS]E*", "NOTICE*")
_ANSWER_SECONDS = 10
_GENERATES = "CausalLM|LMHeadModel|ConditionalGeneration"

_snapshots: dict[tuple[str, str | None], Path] = {}


class ModelUnavailableError(OSError):
    """A model's files are missing, incomplete, or not those that were fitted with."""


class HubUnreachableError(ModelUnavailableError):
    """The hub did not answer, so the model may well exist."""


def snapshot(name: str, revision: str | None) -> Path:
    folder = _snapshots.get((name, revision))
    if folder is None or not folder.is_dir():
        folder = _cached(name, revision)
        if folder is None or not _looks_whole(folder):
            with suppress(HubUnreachableError) if folder else nullcontext():
                folder = _download(name, revision)
        assert folder is not None
        _snapshots[name, revision] = _snapshots[name, folder.name] = folder
    return folder


def is_on_disk(name: str) -> bool:
    return (folder := _cached(name, None)) is not None and _looks_whole(folder)


def weight_files(folder: Path) -> list[str]:
    if (folder / WEIGHTS).exists() or not (folder / INDEX).exists():
        return [WEIGHTS]
    index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
    return sorted(set(index["weight_map"].values()))


def _cached(name: str, revision: str | None) -> Path | None:
    """Weights come last in our downloads, so without them there is nothing to use."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # Not a hub name: the download says so.
        for marker in ("config.json", "modules.json"):
            if isinstance(path := try_to_load_from_cache(name, marker, revision=revision), str):
                folder = Path(path).parent
                has_weights = all((folder / file).exists() for file in weight_files(folder))
                if has_weights or any(folder.glob(f"0_*/{WEIGHTS}")):
                    return folder
    return None


def _looks_whole(folder: Path) -> bool:
    """Another program may have fetched only the weights, or not a sentence model's pooling."""
    if not any(folder.rglob("tokenizer*")):
        return False
    if (folder / "modules.json").exists():
        return True
    return bool(re.search(_GENERATES, (folder / "config.json").read_text(encoding="utf-8")))


def _download(name: str, revision: str | None) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    def fetch(file: str) -> Path:
        path = hub.hf_hub_download(name, file, revision=revision, tqdm_class=_LateBar)
        return Path(path).parents[file.count("/")]

    # One file at a time: a pool's threads would keep the interpreter from exiting.
    try:
        listing = hub.model_info(name, revision=revision, timeout=_ANSWER_SECONDS)
        files = [sibling.rfilename for sibling in listing.siblings or []]
        small = [file for file in files if _is_read(file, (*SETTINGS, *LICENCES))]
        folders = [fetch(file) for file in small]
        last = [file for file in files if _is_read(file, [WEIGHTS])]
        if WEIGHTS not in last and INDEX in small:
            last += weight_files(folders[0])
        folders += [fetch(file) for file in sorted(last, reverse=True)]
    except Exception as error:  # The hub's HTTP library has changed between its versions.
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else 500
        refused = isinstance(error, HFValidationError) or status in (400, 401, 403, 404)
        pinned = f" --revision {revision}" if revision else ""
        raise (ModelUnavailableError if refused else HubUnreachableError)(
            f"Could not get the model {name!r} ({type(error).__name__}).\n"
            "  1. Check the spelling: it must be a Hugging Face name or an existing folder.\n"
            f"  2. If it is gated, accept its terms at https://huggingface.co/{name} and run "
            "`hf auth login`, or set HF_TOKEN.\n"
            f"  3. To work offline, first run `hf download {name}{pinned}` with a connection."
        ) from error
    if not last:
        raise ModelUnavailableError(f"{name!r} has no safetensors weights.")
    if len(set(folders)) > 1:
        raise ModelUnavailableError(f"{name!r} changed while it was being fetched. Try again.")
    return folders[0]


def _is_read(file: str, patterns: Any) -> bool:
    """At the top, or in a sentence model's numbered folder."""
    folder, _, name = file.rpartition("/")
    in_place = not folder or (fnmatch(folder, "[0-9]_*") and "/" not in folder)
    return in_place and any(fnmatch(name, pattern) for pattern in patterns)


class _LateBar(tqdm):
    """Stays hidden for small files."""

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"delay": 2})
