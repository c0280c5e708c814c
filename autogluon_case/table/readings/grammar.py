"""The grammar of a quantity explains every character of a cell, or refuses the cell.

    cell = [bound] side [dash side] [bound]
    side = [sign] [words] [sign] number [words] {number [words]} [sign]

Cells that differ only in their digits have one ``Form``, which is worked out once.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from autogluon_case.table.readings.numerals import MINUS, NUMBER, clock_seconds

LONGEST = 64
STRICT = 2  # The code of "more than". "Less than" has its negative.

_BOUNDS = {
    r"<(?!=)|under|below|less than": -STRICT,
    r"≤|<=|=<|up ?to|at most|max\.?|(?:or|and|&) (?:less|fewer|under|below|lower)": -1,
    r"ago": -0.5,
    r"~|≈|about|approx\.?|ca?\.": 0.5,
    r"≥|>=|=>|\+|at least|from|(?:or|and|&) (?:more|over|above|up|older|higher)": 1,
    r">|over|above|more than": STRICT,
}
_BOUND = "|".join(_BOUNDS)
_PLAIN = str.maketrans(
    dict.fromkeys(MINUS + "△▲", "-")
    | dict.fromkeys("\u200e\u200f\u061c")
    | dict.fromkeys("\xa0\u202f\u2009", " ")
    | {"〜": "~"}
)
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # Of full-width characters.
_IDLE = re.compile(r"(?<=['’′]) ?-(?= ?\0(?:\"|''|”|″))|/-$| old$", re.I)
_BRACKETS = re.compile(r"([^\0(]*)\(([^()]*\0[^()]*)\)([^\0()]*)|<([^<>]*)>|\[([^][]*)\]")
_CELL = re.compile(rf"(?:(?!\+)({_BOUND}) ?(?![a-z]))?(.*?)(?: ?(?<![a-z])({_BOUND}))?", re.I)
_PLUS = re.compile(r"(\0[a-z]{0,2})\+", re.I)
_DASH = re.compile(r"(?<=\0)([^\0]*?) ?(?:-|~|\.\.+|(?<![a-z])to(?![a-z])) ?(?=[^\0]*\0)", re.I)
_WORDS = r"[^\0\-+<>=~()\[\]{},;:|*&!?\\]*?"
_SIDE = re.compile(rf"([-+]?) ?({_WORDS}) ?([-+]?) ?(\0.*?) ?(-?)")
_AFTER = re.compile(rf" ?({_WORDS}(?:(?<=m)-c[ey]?)?)(?:,? and|,)? ?")
_CLOCK = re.compile(
    r"(?<![\d:.])(?:(-?\d+) days?,? \+?)?(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)(?![\d:])"
    r"(?:\s*([ap])\.?m\b\.?)?",
    re.I,
)
_ISO = re.compile(r"P(?=.*\d)(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+\.?\d*)S)?)?")
_ISO_SECONDS = (604_800, 86_400, 3600, 60, 1)
_IMPLIED = {"h": "min", "'": "in", "’": "in", "′": "in"}  # The unit of the 30 in "2h30".


class Side(NamedTuple):
    """It has the words ``after`` each of its numbers: "1h 30m" has two."""

    sign: int
    before: str
    after: tuple[str, ...]


class Form(NamedTuple):
    """A range has two ``sides``. ``bound`` is 0 for an exact value."""

    bound: float
    sides: tuple[Side, ...]


def split(text: str) -> tuple[tuple[str, ...], list[str]]:
    """Return what stands around a cell's numbers, and their digits."""
    if len(text) >= LONGEST:
        return ("",), []
    text = text if text.isascii() else text.translate(_NARROW)
    if ":" in text:
        text = _CLOCK.sub(_clock_in_seconds, text)
    elif text[:1] == "P" and (iso := _ISO.fullmatch(text)):
        parts = zip(iso.groups("0"), _ISO_SECONDS, strict=True)
        text = _in_seconds(sum(float(count) * size for count, size in parts))
    pieces = NUMBER.split(text)
    return tuple(pieces[::2]), pieces[1::2]


@lru_cache(maxsize=4096)
def form_of(gaps: tuple[str, ...]) -> Form | None:
    """Parse what stands around a cell's numbers. Return None if it is no quantity's form."""
    if len(gaps) < 2 or "\0" in "".join(gaps):
        return None
    text, sign = _IDLE.sub("", " ".join("\0".join(gaps).translate(_PLAIN).split())), 1
    if brackets := _BRACKETS.fullmatch(text):
        text, sign = "".join(brackets.groups("")).strip(), -1
    text, n_plus = _PLUS.subn(r"\1", text)
    cell = _CELL.fullmatch(text)
    assert cell is not None
    bounds = [_bound(words) for words in (cell[1], cell[3]) if words] + [1] * n_plus
    text = _DASH.sub("\\1\n", cell[2], 1)
    sides = [side for part in text.split("\n") if (side := _side(part, sign))]
    if len(sides) != 1 + text.count("\n") or len(bounds) > 1 or (sign < 0 and len(sides) > 1):
        return None
    return Form(sum(bounds), tuple(sides))


def _bound(words: str) -> float:
    return next(code for one, code in _BOUNDS.items() if re.fullmatch(one, words, re.I))


def _side(text: str, sign: int) -> Side | None:
    if not (side := _SIDE.fullmatch(text)):
        return None
    signs, gaps = side[1] + side[3] + side[5], side[4].split("\0")[1:]
    after = [words[1] for gap in gaps if (words := _AFTER.fullmatch(gap))]
    if (
        len(after) < len(gaps)
        or len(signs) + (sign < 0) > 1
        or any(w.count(" ") > 3 for w in after)
    ):
        return None
    if len(after) == 2 and not after[1]:
        after[1] = _IMPLIED.get(after[0], "")
    return Side(-1 if signs == "-" else sign, side[2], tuple(after))


def _clock_in_seconds(clock: re.Match[str]) -> str:
    """Rewrite "2:41:07", "3:45", "9:30 pm", or a duration as Python prints it."""
    days, *fields, half = clock.groups("")
    if half and not fields[0]:
        fields = [*fields[1:], ""]
    return _in_seconds(86_400 * int(days or 0) + clock_seconds([*fields, half]))


def _in_seconds(seconds: float) -> str:
    return f"{seconds * 1e6:.0f}e-6 sec"  # It has no mark that the column may read otherwise.
