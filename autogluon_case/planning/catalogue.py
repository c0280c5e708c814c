"""The readers that ``model="auto"`` picks from. docs/figures.md has the measurements."""

from math import inf
from typing import NamedTuple

from autogluon_case.planning.budget import MANY_ROWS
from autogluon_case.table.languages import Text

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M"
DEFAULT_SENTENCE_MODEL = "intfloat/e5-small-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LARGER_MODEL = "HuggingFaceTB/SmolLM2-360M"


class Entry(NamedTuple):
    """``suits`` has each kind of text that it is for, and the distinct rows it must stay under."""

    name: str
    licence: str
    megabytes: int
    suits: dict[Text, float]


CATALOGUE = (
    Entry(DEFAULT_MODEL, "Apache-2.0", 270, {"names": inf, "prose": MANY_ROWS}),
    Entry(DEFAULT_SENTENCE_MODEL, "MIT", 130, {"prose": inf}),
    Entry(MULTILINGUAL_MODEL, "Apache-2.0", 480, {"foreign": inf}),
    Entry(LARGER_MODEL, "Apache-2.0", 720, {}),
)
