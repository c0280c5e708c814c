"""Text gets the case and the spacing that its column had at fit, where that leaves no doubt."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b

import numpy as np
import pandas as pd

from autogluon_case.storage.state import record
from autogluon_case.table.readings.base import Values

_RARE = 0.02  # A style that more rows have is the column's own.
_MOST, _SHORT, _SAMPLE_CHARS, _LONG = 10_000, 63, 1000, 100_000
_WORD = re.compile(r"[^\W\d_]+")
_STYLES: dict[str, Callable[[str], bool]] = {
    "upper": str.isupper,
    "lower": str.islower,
    "spaced": lambda text: "  " in text or "\xa0" in text or text != text.strip(),
}


@record("casing")
@dataclass(frozen=True)
class Casing:
    """It maps the hashes of ``cells`` and ``words`` to their capitals, as bits, and keeps no text.

    A cell in one of the ``foreign`` styles is mended word by word, and ``other`` gives the capitals
    of an unknown word. A cell that the fit saw in two spellings has None, and stays as it is.
    """

    cells: dict[int, int | None]
    words: dict[int, int]
    other: int
    foreign: list[str]
    is_closed: bool = False  # Nearly all cells recur, so one in any style is looked up.
    is_sure: bool = False  # No cell at fit was in a foreign style.

    @classmethod
    def of(cls, values: Values, cells: pd.Series) -> "Casing":
        short = [text for text in values.texts if len(text) <= _SHORT]
        spellings = Counter(map(str.lower, short))
        recurring = [values.texts[n] for n in np.flatnonzero(values.counts > 1)[:_MOST]]
        whole = [text for text in recurring if spellings[text.lower()] == 1]
        rows = [text[:_SAMPLE_CHARS] for text in values.rows]
        telling = [text for text in rows if not text.isupper()]
        telling = telling if 2 * len(telling) > len(rows) else rows
        words = Counter(word for text in telling for word in _WORD.findall(text))
        rarest = Counter(_capitals(word) for word, count in words.items() if count == 1)
        known = _bits(word for word, _ in reversed(words.most_common(_MOST)))
        twice = sorted(_key(text) for text, count in spellings.items() if count > 1)[:_MOST]
        whole_cells = dict.fromkeys(map(_hash, twice)) | _bits(whole)
        casing = cls(whole_cells, known, max(rarest, key=rarest.__getitem__, default=0), [])
        n_spaced = sum(map(_STYLES["spaced"], _texts(cells)))
        foreign = ["spaced"] * (n_spaced <= _RARE * len(cells))
        for style in ("upper", "lower"):
            styled = [*filter(_STYLES[style], rows)]
            if len(styled) <= len(rows) / 4:  # "BMW" beside "Audi" leaves no doubt of "AUDI".
                n_changed = sum(casing._mended(text, [style]) != text for text in styled)
                foreign += [style] * (n_changed <= _RARE * len(rows))
        casing = replace(casing, foreign=foreign, is_closed=len(values) < 2 * len(recurring))
        odd = [text for text in casing._styled(values.texts) if casing._restored(text) != text]
        own = _bits(text for text in sorted(odd)[:_MOST] if len(text) <= _SHORT)  # Such as "LPG".
        return replace(casing, cells=own | casing.cells, is_sure=not (odd or n_spaced))

    @property
    def restores_capitals(self) -> bool:
        return "upper" in self.foreign

    def __call__(self, cells: pd.Series) -> pd.Series:
        """Return ``cells`` itself, if none of them changes."""
        texts = _texts(cells)
        odd = set(texts) if self.is_closed else self._styled(texts)
        mended = {text: self._restored(text) for text in odd}
        if all(text == other for text, other in mended.items()):
            return cells
        values = [mended.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
        return pd.Series(values, cells.index, object, cells.name)

    def _styled(self, texts: list[str]) -> set[str]:
        return {text for style in self.foreign for text in filter(_STYLES[style], texts)}

    def _restored(self, text: str) -> str:
        styles = [style for style in self.foreign if _STYLES[style](text)]
        return self._mended(text, styles) if len(text) < _LONG else text

    def _mended(self, text: str, styles: list[str]) -> str:
        if self.cells and len(text) <= 2 * _SHORT and (digest := _hash(_key(text))) in self.cells:
            return text if (bits := self.cells[digest]) is None else _cased(_key(text), bits)
        if "spaced" in styles:
            text = re.sub("[ \xa0]+", " ", text).strip()
        return _WORD.sub(self._word, text.lower()) if {*styles} - {"spaced"} else text

    def _word(self, word: re.Match[str]) -> str:
        return _cased(word[0], self.words.get(_hash(word[0]), self.other))


def _texts(cells: pd.Series) -> list[str]:
    return [cell for cell in cells.tolist() if isinstance(cell, str)]


def _key(text: str) -> str:
    return " ".join(text.lower().split())


@lru_cache(maxsize=1 << 14)
def _hash(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(errors="replace"), digest_size=8).digest(), "big")


def _capitals(text: str) -> int:
    """Return a bit for each capital, or all bits for a text of nothing else."""
    return -1 if text.isupper() else sum(1 << n for n, c in enumerate(text[:_SHORT]) if c.isupper())


def _cased(key: str, bits: int) -> str:
    return "".join([c.upper() if bits >> n & 1 else c for n, c in enumerate(key)]) if bits else key


def _bits(texts: Iterable[str]) -> dict[int, int]:
    """Later texts win. One whose bits would not give it back is left out."""
    return {_hash(k): bits for t in texts if _cased(k := _key(t), bits := _capitals(t)) == t}
