"""Which models ``"auto"`` takes for a table. docs/accuracy.md has the measurements."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from autogluon_case.encoders.plan import Limits, TimeBudgetError, fetch
from autogluon_case.encoders.recipes import DEFAULT_MODEL, MANY_ROWS, MULTILINGUAL_MODEL
from autogluon_case.engine.hub import ModelUnavailableError, is_on_disk
from autogluon_case.engine.sentence_model import DEFAULT_SENTENCE_MODEL
from autogluon_case.engine.source import ModelSource
from autogluon_case.text.columns import TableProfile
from autogluon_case.text.frames import row_hashes, select
from autogluon_case.text.languages import is_foreign, is_prose


class Choice(NamedTuple):
    """``partner`` is a sentence model that reads beside ``source``. ``note`` is for the log."""

    source: ModelSource
    partner: ModelSource | None = None
    note: str = ""
    level: int = logging.INFO


def choose(
    profile: TableProfile, columns: Sequence[str], prefers_primed: bool, limits: Limits
) -> Choice:
    """``prefers_primed`` keeps to the default model on any text that it can read."""
    if is_foreign(profile, columns):
        return _in_its_place(MULTILINGUAL_MODEL, "The text is not in English", limits)
    if prefers_primed or not is_prose(profile, columns):
        return Choice(fetch(DEFAULT_MODEL, None, limits))
    if row_hashes(select(profile.frame, columns)).nunique() >= MANY_ROWS:
        return _in_its_place(
            DEFAULT_SENTENCE_MODEL, "The table is large and its text is prose", limits
        )
    source = fetch(DEFAULT_MODEL, None, limits)
    try:
        partner = fetch(DEFAULT_SENTENCE_MODEL, None, limits, is_needed=False)
    except (ModelUnavailableError, TimeBudgetError) as error:
        return _without(DEFAULT_SENTENCE_MODEL, source, error)
    return Choice(source, partner, f"The text is prose, so {partner.name} reads it too.")


def _in_its_place(model: str, reason: str, limits: Limits) -> Choice:
    can_stand_in = is_on_disk(DEFAULT_MODEL)
    try:
        source = fetch(model, None, limits, is_needed=not can_stand_in)
    except (ModelUnavailableError, TimeBudgetError) as error:
        if not can_stand_in:
            raise
        return _without(model, fetch(DEFAULT_MODEL, None, limits), error)
    return Choice(source, None, f"{reason}, so {model} reads it.")


def _without(model: str, default: ModelSource, error: Exception) -> Choice:
    note = f"{default.name} reads the table without {model}, which would suit it: {error}"
    return Choice(default, None, note, logging.WARNING)
