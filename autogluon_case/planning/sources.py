"""Which models read a table, and getting their files in time."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

from autogluon_case.engine.hub import HubUnreachableError, ModelUnavailableError, is_on_disk
from autogluon_case.engine.source import ModelSource
from autogluon_case.heads.base import TimeBudgetError
from autogluon_case.planning import catalogue
from autogluon_case.planning.budget import SECONDS_TO_IMPORT, SHARES, Budget
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from autogluon_case.table.languages import kind_of_text
from autogluon_case.table.spec import Table

Model = str | os.PathLike[str]
Note = Callable[[str, int], None]  # A line for the log, and its level.

_REASONS = {"prose": "The text is English prose", "foreign": "The text is not in English"}

logger = logging.getLogger("autogluon.case")


def named(
    models: Model | Sequence[Model], revision: str | None, budget: Budget
) -> list[ModelSource]:
    """The user's own choice: one model, or a list."""
    listed: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
    if not listed or not all(isinstance(m, str | os.PathLike) and m != "auto" for m in listed):
        raise ValueError(f"model must be 'auto', a name, a folder or a list of those: {models!r}.")
    if revision is not None and len(listed) > 1:
        raise ValueError("revision belongs to one model, and model lists several.")
    sources = [fetch(model, revision, budget) for model in listed]
    if len({source.revision for source in sources}) < len(sources):
        raise ValueError(f"model lists the same model twice: {models!r}.")
    return sources


def suited(
    table: Table, columns: Sequence[str], prefers_default: bool, budget: Budget, note: Note
) -> list[ModelSource]:
    """The catalogue's readers for the table's text. One that cannot be had is passed over.

    ``prefers_default`` keeps to the default model on any text that it can read.
    """
    if (text := kind_of_text(table, columns)) == "prose" and prefers_default:
        text = "names"
    most_rows = {e.name: e.suits[text] for e in catalogue.CATALOGUE if text in e.suits}
    may_be_many = any(most <= len(table) for most in most_rows.values())
    rows = table.only(columns).hashes().nunique() if may_be_many else 0
    names = [name for name, most in most_rows.items() if rows < most]
    sources: list[ModelSource] = []
    for name in names:
        is_needed = not sources and (name == DEFAULT_MODEL or not is_on_disk(DEFAULT_MODEL))
        try:
            sources.append(fetch(name, None, budget, is_needed))
        except (ModelUnavailableError, TimeBudgetError) as error:
            if is_needed:
                raise
            note(f"The table is read without {name}, which would suit it: {error}", logging.WARNING)
    if sources and text in _REASONS:
        readers = " and ".join(source.name for source in sources)
        note(f"{_REASONS[text]}, so it is read by {readers}.", logging.INFO)
    return sources or [fetch(DEFAULT_MODEL, None, budget)]


def fetch(
    model: Model, revision: str | None, budget: Budget, is_needed: bool = True
) -> ModelSource:
    """Get the model's files, or give up when time is over and leave the download running."""
    for entry in catalogue.CATALOGUE:
        if entry.name == model and not is_on_disk(entry.name):
            logger.info(f"CASE fetches {model}: {entry.megabytes} MB, licence {entry.licence}.")
    if not budget.is_limited:
        return ModelSource.pin(model, revision)
    start_up = 0 if "transformers.modeling_utils" in sys.modules else SECONDS_TO_IMPORT
    now = budget.clock() + start_up
    if now >= budget.last_moment:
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
