"""``model="auto"`` takes these readers, the best value first. See docs/readers.md."""

from typing import NamedTuple

from autogluon_case.table.languages import Text

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M"
DEFAULT_SENTENCE_MODEL = "intfloat/e5-small-v2"
SMALLEST_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LARGEST_MODELS = ("Qwen/Qwen3-4B-Base", "Qwen/Qwen3-8B-Base")  # Only as a ``larger_model``.
BERT_MODELS = (SMALLEST_MODEL, DEFAULT_SENTENCE_MODEL, MULTILINGUAL_MODEL)  # Need no transformers.

_ENGLISH: tuple[Text, ...] = ("English", "mixed")
_FOREIGN: tuple[Text, ...] = ("foreign", "mixed")


class Entry(NamedTuple):
    """``layers`` are the depths worth reading. It ``reads`` some kinds of text.

    It is the ``main`` model of some: that which reads at depth 0, or at the user's depth. One that
    ``is_large`` only reads once the reader before it has clearly paid.
    """

    name: str
    licence: str = ""
    megabytes: int = 0
    layers: tuple[int, ...] = ()
    reads: tuple[Text, ...] = ("English", "mixed", "foreign")
    main: tuple[Text, ...] = ()
    is_large: bool = False
    needs_gpu: bool = False


CATALOGUE = (
    Entry(MULTILINGUAL_MODEL, "Apache-2.0", 480, (12, 8, 6, 4, 2), _FOREIGN, _FOREIGN),
    Entry(SMALLEST_MODEL, "Apache-2.0", 90, (6, 4, 2), ("English",)),
    Entry(DEFAULT_SENTENCE_MODEL, "MIT", 130, (12, 8, 6, 4, 2), _ENGLISH),
    Entry(DEFAULT_MODEL, "Apache-2.0", 270, (25, 16, 9, 6, 3), _ENGLISH, ("English",)),
    Entry("HuggingFaceTB/SmolLM2-360M", "Apache-2.0", 720, (27, 18), _ENGLISH, is_large=True),
    Entry("Qwen/Qwen3-0.6B-Base", "Apache-2.0", 1200, (20, 14), is_large=True, needs_gpu=True),
    Entry(LARGEST_MODELS[0], "Apache-2.0", 8050, (25, 18), is_large=True, needs_gpu=True),
    Entry(LARGEST_MODELS[1], "Apache-2.0", 16400, (24, 18), is_large=True, needs_gpu=True),
)


def entry_of(name: str) -> Entry:
    """Return a model's entry, or one with no facts if it is not listed."""
    return next((entry for entry in CATALOGUE if entry.name == name), Entry(name))
