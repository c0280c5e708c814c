"""Whether a table is in English, and in sentences, as far as a choice of model needs to know."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from autogluon_case.table.spec import Table

_SAMPLE_ROWS = 256
_SAMPLE_CHARS = 500
_LETTERS = re.compile(r"[^\W\d_]+")
_LATIN = re.compile(r"[A-Za-z\u00c0-\u024f\u1e00-\u1eff]")
_SENTENCE_WORDS = 8
_COMMONEST = 12
_PROSE_WORDS = 16


def is_foreign(table: Table, columns: Sequence[str]) -> bool:
    """Most of the text is in another script, or in sentences of another language.

    Names in Latin letters do not count: an English model knows French wines and Polish towns.
    """
    total = foreign = 0
    for rows in _words(table, columns):
        letters = "".join(word for words in rows for word in words)
        latin = len(_LATIN.findall(letters))
        total += len(letters)
        foreign += len(letters) - (0 if _are_foreign_sentences(rows) else latin)
    return foreign > total / 2


def is_prose(table: Table, columns: Sequence[str]) -> bool:
    """Most of the text is in long cells of English sentences, not in names, titles or lists."""
    total = prose = 0
    for rows in _words(table, columns):
        words = [word for row in rows for word in row]
        total += len(words)
        if words and len(words) >= _PROSE_WORDS * len(rows) and _english_share(words) > 0.2:
            prose += len(words)
    return prose > total / 2


def _words(table: Table, columns: Sequence[str]) -> Iterator[list[list[str]]]:
    """For each column, the words of some distinct cells."""
    sample = table.sample(_SAMPLE_ROWS)
    for name in table.spec.of_kinds("words", among=columns):
        cells = sample.texts(name, short=True, limit=_SAMPLE_CHARS, trimmed=True)
        yield [words for cell in sorted(set(cells)) if (words := _LETTERS.findall(cell))]


def _english_share(words: list[str]) -> float:
    return sum(word.lower() in ENGLISH_STOP_WORDS for word in words) / len(words)


def _are_foreign_sentences(rows: list[list[str]]) -> bool:
    """Sentences lean on a few short words, and in English those are its stop words."""
    words = [word for row in rows for word in row]
    if len(words) < _SENTENCE_WORDS * max(1, len(rows)):
        return False
    short = Counter(word for word in words if word.islower() and len(word) <= 3)
    commonest = short.most_common(_COMMONEST)
    share = sum(count for _, count in commonest) / len(words)
    return share > 0.12 and _english_share(words) < share / 2
