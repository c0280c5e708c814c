"""This module finds which models may read a table, and gets their files in time."""

import logging
import os
import threading
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from autogluon_case.engine.files.hub import HubUnreachableError, ModelUnavailableError, is_on_disk
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.planning import catalogue
from autogluon_case.planning.budget import SHARES, Budget
from autogluon_case.planning.candidates import Reader, Request
from autogluon_case.planning.catalogue import DEFAULT_MODEL, LARGEST_MODELS, Entry, entry_of
from autogluon_case.table.languages import Text, kind_of_text

Model = str | os.PathLike[str]

_GPU_BYTES = 1.5e6  # For each megabyte of a model's files.

logger = logging.getLogger("autogluon.case")


def named(
    models: Model | Sequence[Model], revision: str | None, budget: Budget
) -> list[ModelSource]:
    """Fetch the user's own choice, which is one model or a list."""
    listed = _as_list(models)
    if not listed or not all(isinstance(m, str | os.PathLike) and m != "auto" for m in listed):
        raise ValueError(f"model must be 'auto', a name, a folder or a list of those: {models!r}.")
    if revision is not None and len(listed) > 1:
        raise ValueError("revision belongs to one model, and model lists several.")
    sources = [fetch(model, revision, budget) for model in listed]
    if len({source.revision for source in sources}) < len(sources):
        raise ValueError(f"model lists the same model twice: {models!r}.")
    return sources


class Notes(list[str]):
    """These lines are logged now, and kept for a summary."""

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose

    def __call__(self, line: str, level: int = logging.WARNING) -> None:
        self.append(line)
        if self._verbose or level > logging.INFO:
            logger.log(level, f"CASE: {line}")


class CandidateModels:
    """These models may read a table: the user's ``sources``, or else the catalogue's.

    The ``main`` one reads if no other can. Those of ``entries`` are fetched when their turn comes.
    """

    def __init__(
        self,
        request: Request,
        sources: Sequence[ModelSource],
        larger: Model | Sequence[Model] | None,
        gpu_bytes: float,
        budget: Budget,
        notes: Notes,
    ) -> None:
        self.request, self.notes, self._budget = request, notes, budget
        self._is_offline = False
        self.named = [Reader.of(source, request, len(sources) == 1) for source in sources]
        entries: list[Entry] = []
        if self.named:
            self.main = self.named[0]
        else:
            text = kind_of_text(request.table, request.columns)
            listed = [e for e in catalogue.CATALOGUE if text in e.reads]
            wanted = next(entry for entry in listed if text in entry.main)
            self.main = Reader.of(self._fetch_main(wanted.name, text), request)
            own = entry_of(self.main.source.name)
            entries = [own if e is wanted else e for e in listed if e.name not in LARGEST_MODELS]
            entries = list(dict.fromkeys(entries)) if request.depth == "auto" else [own]
        self._readers = {reader.source.name: reader for reader in [self.main, *self.named]}
        for name in map(str, _as_list(larger or [])):  # A folder is no download: it is not large.
            if name not in {*self._readers, *(entry.name for entry in entries)}:
                entries.append(entry_of(name)._replace(is_large=not Path(name).is_dir()))
        self.entries = [
            e for e in entries if not e.needs_gpu or e.megabytes * _GPU_BYTES <= gpu_bytes
        ]

    def open(self, entry: Entry) -> Reader | None:
        """Return a model's reader, or None if the model cannot be had."""
        if entry.name not in self._readers and (source := self._spare(entry.name)):
            self._readers[entry.name] = Reader.of(source, self.request, is_alone=False)
        return self._readers.get(entry.name)

    def pass_over(self, name: str, error: Exception) -> None:
        self.notes(f"The table is read without {name}, which might suit it: {error}")

    def _fetch_main(self, name: str, text: Text) -> ModelSource:
        """The default model stands in for one that cannot be had, if it is on disk."""
        if name == DEFAULT_MODEL or not is_on_disk(DEFAULT_MODEL):
            source = fetch(name, None, self._budget)
        else:
            source = self._spare(name) or fetch(DEFAULT_MODEL, None, self._budget)
        if text != "English" and source.name == name:
            which = "The text" if text == "foreign" else "Some of the text"
            self.notes(f"{which} is not in English, so it is for {name}.", logging.INFO)
        return source

    def _spare(self, name: str) -> ModelSource | None:
        """Fetch a model that the fit can do without. A silent hub is not waited for again."""
        try:
            if self._is_offline and not (Path(name).is_dir() or is_on_disk(name)):
                raise HubUnreachableError("The hub does not answer.")
            return fetch(name, None, self._budget, is_needed=False)
        except (ModelUnavailableError, TimeBudgetError) as error:
            self._is_offline |= isinstance(error, HubUnreachableError | TimeBudgetError)
            self.pass_over(name, error)
            return None


def _as_list(models: Model | Sequence[Model]) -> list[Any]:
    return list(models) if isinstance(models, list | tuple) else [models]


def fetch(
    model: Model, revision: str | None, budget: Budget, is_needed: bool = True
) -> ModelSource:
    """Get the model's files, or give up when time is over and leave the download running."""
    if (entry := entry_of(os.fspath(model))).megabytes and not is_on_disk(entry.name):
        logger.info(f"CASE fetches {model}: {entry.megabytes:,} MB, licence {entry.licence}.")
    if not budget.is_limited:
        return ModelSource.pin(model, revision)
    if (now := budget.clock()) >= budget.last_moment:
        raise TimeBudgetError("no time is left to load the model")
    download: futures.Future[ModelSource] = futures.Future()

    def pin() -> None:
        try:
            download.set_result(ModelSource.pin(model, revision))
        except Exception as error:
            download.set_exception(error)

    threading.Thread(target=pin, daemon=True).start()  # A pool's thread would block the exit.
    patience = max(budget.end - now, SHARES["download"] * (budget.last_moment - now))
    if not futures.wait([download], patience * (1 if is_needed else SHARES["spare download"])).done:
        raise TimeBudgetError(f"{model} is still being fetched")
    if isinstance(error := download.exception(), HubUnreachableError):
        raise TimeBudgetError(f"the hub does not answer. {error}") from error
    return download.result()
