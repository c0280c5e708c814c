"""A value has the same text whatever dtype it arrives in."""

import datetime
import math
import sys
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

MAX_CELL_CHARS = 4096
LONG_CELL_CHARS = 100_000  # For the encoders that are cheap enough to read on.
WHOLE = 1 << 40
TYPED = "iufbMm"  # The kinds of dtype that hold numbers, flags, dates or durations.
_MAX_ITEMS = 256
_FLOAT32 = np.finfo(np.float32)
_EXACT_IN_FLOAT32 = 2**24


def column_texts(column: pd.Series, *, short: bool, limit: int = MAX_CELL_CHARS) -> list[str]:
    """Return the text of each cell. ``short`` rounds numbers to four digits."""
    try:
        if column.dtype.kind in "iuf":
            codes, values = pd.factorize(column)
            texts = [cell_text(value, short=short) for value in values] + [""]
            return [texts[code] for code in codes]
        return [
            # The commonest case, spared a call.
            v[:limit] if type(v) is str and v.isascii() else cell_text(v, short=short, limit=limit)
            for v in column.tolist()
        ]
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} cannot be read as text: {error}") from error


def text_hashes(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """Hash each text, alike in any process. The hashes are stored in place of the texts."""
    return pd.util.hash_array(np.asarray(texts, dtype=object), categorize=False)


def cell_text(value: Any, *, short: bool = False, limit: int = MAX_CELL_CHARS) -> str:
    """Return a value's text: empty for every kind of missing, and at most ``limit`` long."""
    if isinstance(value, str):
        if value.isascii():
            return value[:limit]
        # Lone surrogates would crash the tokenizer. Up to four code points compose into one.
        text = value[: 4 * limit].encode(errors="replace").decode()
        return unicodedata.normalize("NFC", text)[:limit]
    if isinstance(value, bytes | bytearray):
        return cell_text(value[: 8 * limit].decode(errors="replace"), limit=limit)
    if isinstance(value, dict):
        pairs = islice(value.items(), _MAX_ITEMS)
        return cell_text([f"{cell_text(k)}: {cell_text(v, short=short)}" for k, v in pairs])
    if isinstance(value, set | frozenset):
        return cell_text(sorted(cell_text(item, short=short) for item in value))
    if isinstance(value, list | tuple | np.ndarray):
        return cell_text(", ".join(cell_text(item, short=short) for item in value[:_MAX_ITEMS]))
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, Real | Decimal):
        return _number_text(value, short)
    if isinstance(value, datetime.date | np.datetime64):
        text = str(pd.Timestamp(value))
        return text.replace(" 00:00:00", "") if short and text.endswith(":00") else text
    if type(value).__str__ is object.__str__ and type(value).__repr__ is object.__repr__:
        raise TypeError(f"a {type(value).__name__} has no text form")
    return cell_text(str(value))


def _number_text(value: Any, short: bool) -> str:
    if not isinstance(value, Integral) and not math.isfinite(value):
        return str(float(value))
    if value == int(value) and abs(value) < (_EXACT_IN_FLOAT32 if short else 1e20):
        return str(int(value))
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        return f"{Decimal(int(value)):.7g}"
    number = float(value)
    if float(_FLOAT32.tiny) < abs(number) < float(_FLOAT32.max):
        # Only the digits that float32 keeps, so that float32 and float64 columns read alike.
        number = float(str(np.float32(number)))
    if number.is_integer() and abs(number) < _EXACT_IN_FLOAT32:
        return str(int(number))
    if short:
        number = float(f"{number:.4g}")
    return repr(number).removesuffix(".0")
