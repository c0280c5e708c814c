"""This module tells whether a table is in English, as far as a choice of model needs to know."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from autogluon_case.table.readings.base import Values
from autogluon_case.table.spec import Table

Text = Literal["English", "mixed", "foreign"]

_SAMPLE_CELLS = 256
_SAMPLE_CHARS = 500
_ADDRESS = re.compile(r"\S*(?:://|www\.|@|\.[a-z]{2,4}/)\S*")
_LETTERS = re.compile(r"[^\W\d_]+")
_LATIN = re.compile(r"[A-Za-z\u00aa\u00b5\u00ba\u00c0-\u024f\u1e00-\u1eff]")
_SENTENCE_WORDS = 8
_GROUP_CELLS = 16
_SIZEABLE = 0.1
_FEWEST_SMALL_WORDS = 3
_SMALL_WORD_SHARE, _ACCENTED_SHARE = 0.1, 0.15
# The commonest small words of languages in Latin letters, less those that English has too.
_SMALL_WORDS = {
    "Spanish": "de la que el en y los las del se un una por con es para lo pero muy su al",
    "Portuguese": "de que o e da em um uma para com não os por mais na é muito mas foi se",
    "Catalan": "de la que el els les amb per una és del en va més però molt",
    "French": "de la le les et des un une du est que qui pas pour dans en je il très ce au",
    "Italian": "di che il la e un una per è non con del della le si ma molto sono da ho",
    "Romanian": "de și si în la cu este un pe nu că din care pentru mai foarte să",
    "German": "der die und das ist nicht ein eine zu den mit ich es sie von auf für sehr aber war",
    "Dutch": "de het een en van ik te dat niet op zijn voor met maar ook je er heel",
    "Nordic": "og och att det som en er är på til till med ikke inte jeg jag av af den har var",
    "Finnish": "ja ei se että oli ovat mutta hän kun niin myös ole tämä kuin ning oma et kui",
    "Slavic": "w z na nie się je se że jest v za da od ale po sem bardzo ako jak su li pa",
    "Turkish": "ve bir bu çok cok için icin ile da de ama daha gibi değil ben ne en",
    "Malay": "yang dan di ini itu dengan untuk tidak dari saya ke ada sangat juga sudah tapi",
    "Tagalog": "ang ng sa na mga ay ko ako hindi naman lang siya ito po",
    "Swahili": "na ya wa kwa ni za katika la kuwa hii sana lakini cha",
}
_FOREIGN = [frozenset(words.split()) for words in _SMALL_WORDS.values()]


def kind_of_text(table: Table, columns: Sequence[str]) -> Text:
    """Tell whether most of it is foreign, or a sizeable share, or neither.

    Names in Latin letters are not foreign: an English model knows French wines and Polish towns.
    """
    letters = foreign = 0
    for rows in _words(table, columns):
        # Cells with few of English's small words are judged together, since one alone tells little.
        rows = sorted(rows, key=_english_share)
        for start in range(0, len(rows), _GROUP_CELLS):
            group = rows[start : start + _GROUP_CELLS]
            text = "".join(words := [word for row in group for word in row])
            is_foreign = len(words) >= _SENTENCE_WORDS * len(group) and _are_foreign(words)
            letters += len(text)
            foreign += len(text) - (0 if is_foreign else len(_LATIN.findall(text)))
    return (
        "foreign"
        if foreign > letters / 2
        else "mixed"
        if foreign > _SIZEABLE * letters
        else "English"
    )


def _english_share(words: list[str]) -> float:
    return sum(word.casefold() in ENGLISH_STOP_WORDS for word in words) / len(words)


def _words(table: Table, columns: Sequence[str]) -> Iterator[list[list[str]]]:
    """Yield the words of some distinct cells, for each column. A link has none."""
    for name in table.spec.of_kinds("words", among=columns):
        values = Values.of(table.texts(name, limit=_SAMPLE_CHARS, trimmed=True))
        plain = (unicodedata.normalize("NFKC", cell) for cell in values.texts[:_SAMPLE_CELLS])
        yield [words for cell in plain if (words := _LETTERS.findall(_ADDRESS.sub("", cell)))]


def _are_foreign(words: list[str]) -> bool:
    """It takes a sign of another language: specifications lack the small words of English too."""
    shouts = sum(word.isupper() for word in words) > len(words) / 2
    counts = Counter(word.casefold() for word in words if shouts or word.islower())
    accented = sum(count for word, count in counts.items() if not word.isascii()) / len(words)
    shares = [
        sum(counts[word] for word in found) / len(words)
        for found in (language & counts.keys() for language in _FOREIGN)
        if len(found) >= _FEWEST_SMALL_WORDS
    ]
    share, english_share = max(shares, default=0.0), _english_share(words)
    return share > max(_SMALL_WORD_SHARE, english_share) or accented > max(
        _ACCENTED_SHARE, english_share
    )
