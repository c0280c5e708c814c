"""A template turns each cell into a sentence."""

from collections.abc import Sequence
from string import Formatter

import numpy as np
import pandas as pd

from autogluon_case.table.cells import cell_text
from autogluon_case.table.formats import MAX_COLUMNS
from autogluon_case.table.spec import Table

DEFAULT_TEMPLATE = "The {column} is {value}."
MAX_VALUE_CHARS = 512
_MAX_NAME_CHARS = 100


def check_template(template: str) -> None:
    """Raise unless the template has ``{value}``, and no other field but ``{column}``."""
    fields = {field for _, field, _, _ in Formatter().parse(template) if field is not None}
    if not {"value"} <= fields <= {"column", "value"}:
        raise ValueError(f"template needs {{value}} and may hold {{column}}, got {template!r}.")


def check_width(n_columns: int) -> None:
    """Raise if there are too many columns to embed each cell."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{n_columns} columns are too many: cell embeddings take at most {MAX_COLUMNS} "
            "columns. Choose fewer with columns=[...]."
        )


def cell_sentences(
    table: Table, columns: Sequence[str], template: str
) -> tuple[np.ndarray, list[str]]:
    """Return the distinct sentences, and each cell's index among them."""
    numbers: dict[str, int] = {}
    index = np.empty((len(table), len(columns)), dtype=np.int32)
    for position, name in enumerate(columns):
        codes, values = pd.factorize(np.array(table.texts(name, short=True), dtype=object))
        column = cell_text(name)[:_MAX_NAME_CHARS]
        words = (" ".join(value[:MAX_VALUE_CHARS].split()) for value in values)
        sentences = (template.format(column=column, value=value) for value in words)
        index[:, position] = np.array([numbers.setdefault(s, len(numbers)) for s in sentences])[
            codes
        ]
    return index, list(numbers)
