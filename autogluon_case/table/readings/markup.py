"""HTML and XML are reduced to their text.

An HTML parser would swallow the rest of "x<y and z", and takes quadratic time on nested tags. So
only what is surely a tag goes.
"""

import html
import re
from functools import lru_cache, partial
from html.entities import html5

import pandas as pd

from autogluon_case.table.readings.base import Values, each_distinct

MOST_CHARS = 1_000_000
_CODE_SHARE = 0.3
_SAMPLE_CHARS = 2000

_INLINE = frozenset(
    "a abbr b big cite code del em font i ins mark s small span strike strong sub sup tt "  # noqa: SIM905
    "u wbr".split()
)
_SELDOM_CLOSED = frozenset(("br", "hr", "li", "p"))
_BLOCKS = _SELDOM_CLOSED | frozenset(
    "blockquote body center dd div dl dt h1 h2 h3 h4 h5 h6 head html ol pre section table tbody "  # noqa: SIM905
    "td th thead tr ul".split()
)
_KNOWN = _INLINE | _BLOCKS | {"img"}
_ATTRIBUTE = r"""\s+[\w:@.-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s<>"']+))?"""
_TAG = re.compile(rf"<(/?)([A-Za-z][\w:.-]*)((?:{_ATTRIBUTE}){{0,64}})\s*(/?)>")
_LINK = re.compile(r"""\shref\s*=\s*("[^"]*"|'[^']*'|\S+)""", re.IGNORECASE)
_UNSEEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?:!doctype|\?xml)[^<>]*>|<!\[CDATA\[|\]\]>"
    r"|<(script|style)\b[^<>]*>.*?(?:</\1\s*>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_CUT_TAG = re.compile(rf"</?(?:{'|'.join(sorted(_KNOWN))})(?:\s[^<>]*)?\Z")
_ENTITY = re.compile(r"&(?:#\d{1,7};|#[xX][\da-fA-F]{1,6};|(\w{2,31};))")
_CODE = re.compile(
    r"""\w\((?:["'`]\s*<|<\w)|[=+]\s*(?:["'`]|\(\s*)<\w|>["'`]\s*(?:;|\+|\)\s*(?:;|$))"""
    r"""|\breturn\s*["'`(]?\s*<\w|\w\([^()\n]{0,80}\)\s*(?:\{|=>)|^\s*(?:def \w+\(|#include\s*<)""",
    re.MULTILINE,
)


def holds_code(values: Values) -> bool:
    """Tell whether a column holds source code, in which a tag is part of what a cell says."""
    codes = sum(_is_code(text[:_SAMPLE_CHARS]) for text in values.sample)
    return codes > _CODE_SHARE * len(values.sample)


def without_markup(cells: pd.Series, keeps_links: bool) -> pd.Series:
    """Return the cells' text, or ``cells`` itself if none of them changes."""
    values = cells.tolist()
    rows = [n for n, v in enumerate(values) if isinstance(v, str) and ("<" in v or "&" in v)]
    marked = [values[row] for row in rows]
    if (plain := each_distinct(partial(text_of, keeps_links=keeps_links), marked)) == marked:
        return cells
    for row, text in zip(rows, plain, strict=True):
        values[row] = text or None
    return pd.Series(values, cells.index, object, cells.name)


def text_of(cell: str, keeps_links: bool = True) -> str:
    """Return the words that a reader would see, and then the targets of the links."""
    if _is_code(cell[:_SAMPLE_CHARS]):
        return cell
    if (text := _without_tags(start := cell[:MOST_CHARS], keeps_links)) is not None:
        return " ".join(_unescaped(text).split())
    if (text := _unescaped(start)) == start:
        return cell
    # Exports often escape what was markup already.
    return " ".join(_unescaped(_without_tags(text, keeps_links) or text).split())


def _is_code(cell: str) -> bool:
    """A page may quote code, but a program does not open with a tag."""
    return not cell.lstrip().startswith(("<", "&lt;")) and bool(_CODE.search(cell))


def _without_tags(cell: str, keeps_links: bool) -> str | None:
    if (gaps := _gaps(frozenset(_TAG.findall(cell)))) is None:
        return None
    seen = _CUT_TAG.sub("", _UNSEEN.sub(" ", cell))
    tags = _TAG.findall(seen) if keeps_links and may_have_links(seen) else []
    links = (_LINK.search(tag[2]) for tag in tags if tag in gaps)
    targets = dict.fromkeys(link[1].strip("\"'") for link in links if link)
    return " ".join([_TAG.sub(lambda tag: gaps.get(tag.groups(), tag[0]), seen), *targets])


def may_have_links(cell: object) -> bool:
    """Tell cheaply whether a cell is worth searching for links."""
    return isinstance(cell, str) and "href" in cell.lower()


@lru_cache(maxsize=16)  # The cells of an export mostly have the same tags.
def _gaps(tags: frozenset[tuple[str, ...]]) -> dict[tuple[str, ...], str] | None:
    """Return what replaces each tag, if one is closed, has a setting, or is seldom closed."""
    opened = {name.lower() for closes, name, _, _ in tags if not closes}
    paired = opened & {name.lower() for closes, name, _, _ in tags if closes}

    def is_tag(name: str, settings: str, is_empty: str, bare: frozenset[str]) -> bool:
        has_setting = '="' in settings or "='" in settings or ("=" in settings and name in _KNOWN)
        return name in paired or bool(is_empty) or has_setting or (name in bare and not settings)

    if not any(is_tag(tag[1].lower(), tag[2], tag[3], _SELDOM_CLOSED) for tag in tags):
        return None
    return {
        tag: "" if name in _INLINE else " "
        for tag in tags
        if is_tag(name := tag[1].lower(), tag[2], tag[3], _KNOWN)
    }


def _unescaped(text: str) -> str:
    """Unescape only whole entities: ``html.unescape`` alone would also change "?a=1&copy=2"."""
    return _ENTITY.sub(lambda e: html5.get(e[1], e[0]) if e[1] else html.unescape(e[0]), text)
