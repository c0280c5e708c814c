"""This module finds the words of a text, in scripts with spaces and without."""

import re

_PUNCTUATION = r"\s!-/:-@\[-`{-~¡-¿،؛؟।\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20"
# Emoji, Chinese and kana: a character is a word, or most of one.
_DENSE = r"\u2600-\u2fff\u3040-\u9fff\uf900-\ufaff\U0001f000-\U0003ffff"
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer.
_LETTER = rf"[^{_PUNCTUATION}{_DENSE}{_UNSPACED}]"
_WORD = re.compile(
    rf"[{_DENSE}]\ufe0f?"
    rf"|(?:[{_UNSPACED}](?:(?!\w)[{_UNSPACED}])*){{1,3}}"  # Three letters, with their marks.
    rf"|{_LETTER}+(?:(?:['’]|(?<=\d)[.,](?=\d)){_LETTER}+)*"
)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return where each word starts and ends."""
    return [match.span() for match in _WORD.finditer(text)]
