"""A recipe is a named set of defaults. A tuned model's folder records its own."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes.readout import POOLINGS
from autogluon_case.storage.state import record
from autogluon_case.table.formats import FORMATS

PAPER_MODEL = "SAP/CASE"
RECIPE_FILE = "case_recipe.json"
RECIPE_FORMAT_VERSION = 1

logger = logging.getLogger("autogluon.case")


def check_count(name: str, value: Any, minimum: int) -> None:
    """Raise unless ``value`` is an integer of at least ``minimum``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")


@record("recipe")
@dataclass(frozen=True)
class Recipe:
    row_format: str
    columns: str | Sequence[str]
    cell_tokens: int
    row_tokens: int
    context_rows: int
    context_tokens: int
    context_stretch: int  # How many times context_tokens may be taken to cover the classes.
    readout: Sequence[tuple[float, str]]
    standardize: bool

    def __post_init__(self) -> None:
        if self.row_format not in FORMATS:
            raise ValueError(f"row_format must be one of {list(FORMATS)}, got {self.row_format!r}.")
        check_count("cell_tokens", self.cell_tokens, 1)
        check_count("context_rows", self.context_rows, 0)
        check_count("context_tokens", self.context_tokens, 0)
        try:
            valid = all(0 < depth <= 1 and pooling in POOLINGS for depth, pooling in self.readout)
            valid = valid and any(pooling != "cells" for _, pooling in self.readout)
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise ValueError(
                f"readout must list (depth in (0, 1], pooling) pairs, with a pooling from "
                f"{POOLINGS} and not only 'cells', got {self.readout!r}."
            )

    def override(self, **settings: Any) -> "Recipe":
        """Apply the settings that are not None. A token budget that the user sets is strict."""
        given = {name: value for name, value in settings.items() if value is not None}
        if "context_tokens" in given:
            given["context_stretch"] = 1
        return replace(self, **given)

    def save(self, folder: Path) -> None:
        record = {"format_version": RECIPE_FORMAT_VERSION, **asdict(self)}
        (folder / RECIPE_FILE).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


RECIPES = {
    "plain": Recipe(
        row_format="plain",
        columns="auto",
        cell_tokens=128,
        row_tokens=512,
        context_rows=128,
        context_tokens=512,
        context_stretch=4,
        readout=((2 / 3, "mean"), (5 / 6, "last"), (2 / 3, "cells")),
        standardize=True,
    ),
    "paper": Recipe(
        row_format="paper",
        columns="all",
        cell_tokens=50,
        row_tokens=4096,
        context_rows=128,
        context_tokens=16_000,
        context_stretch=1,
        readout=((1.0, "last"),),
        standardize=False,
    ),
}
# The last token is read soon after the means: the layers between them run for its sake alone.
RECIPES["terse"] = replace(
    RECIPES["plain"],
    row_format="terse",
    context_tokens=64,
    readout=((0.63, "mean"), (0.77, "last"), (0.63, "cells")),
)


def check_recipe_name(name: str) -> None:
    """Raise unless ``name`` is a recipe's, or ``"auto"``."""
    if name not in ("auto", *RECIPES):
        raise ValueError(f"recipe must be one of {['auto', *RECIPES]}, got {name!r}.")


def find_recipe(name: str, source: ModelSource) -> Recipe:
    """Return the recipe of that name, or for ``"auto"`` the one that suits the model."""
    check_recipe_name(name)
    if name != "auto":
        return RECIPES[name]
    if source.name.lower() == PAPER_MODEL.lower() or "models--SAP--CASE" in Path(source.name).parts:
        return RECIPES["paper"]
    path = source.folder() / RECIPE_FILE
    if not path.exists():
        return RECIPES[_for_a_local_gemma(source) if source.is_local else "plain"]
    record = json.loads(path.read_text(encoding="utf-8"))
    if record.pop("format_version") > RECIPE_FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer autogluon_case. Upgrade the package.")
    return Recipe(**record)


def _for_a_local_gemma(source: ModelSource) -> str:
    """Nothing in the paper's checkpoint tells it from a stock Gemma 3, so its name must."""
    config = source.folder() / "config.json"
    if not config.exists() or '"gemma3' not in config.read_text(encoding="utf-8"):
        return "plain"
    if re.fullmatch(r"(sap[-_ ]*)?case", Path(source.name).name, re.IGNORECASE):
        logger.warning(
            f"CASE: {source.name} is named like {PAPER_MODEL}, so it gets recipe='paper'."
        )
        return "paper"
    logger.warning(
        f"CASE: {source.name} gets recipe='plain', as a stock Gemma 3 should. If it is a copy of "
        f"{PAPER_MODEL}, pass recipe='paper'."
    )
    return "plain"
