"""Standardised dense blocks at one byte a dimension, so that a row can ride in a frame's cell.

A packed row is a zero byte, the blocks' names and widths as a line of JSON, and the values.
"""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from autogluon_case.encoders.base import Blocks

_STEPS_PER_DEVIATION = 24  # One byte spans about five standard deviations either way.


def heading(widths: Mapping[str, int]) -> bytes:
    return b"\0" + json.dumps(widths, separators=(",", ":")).encode() + b"\n"


def pack(scaled: np.ndarray, widths: Mapping[str, int]) -> list[bytes]:
    """``scaled`` holds the blocks side by side."""
    steps = scaled * _STEPS_PER_DEVIATION
    steps = np.rint(steps, out=steps).clip(-127, 127, out=steps).astype(np.int8)
    start = heading(widths)
    return [start + row.tobytes() for row in steps]


def unpack(rows: Sequence[bytes]) -> Blocks:
    widths = json.loads(rows[0][1 : rows[0].index(b"\n")])
    total = sum(widths.values())
    steps = np.frombuffer(b"".join(row[-total:] for row in rows), dtype=np.int8).reshape(-1, total)
    parts = np.split(steps, np.cumsum([*widths.values()])[:-1], axis=1)
    return {
        name: np.divide(part, _STEPS_PER_DEVIATION, dtype=np.float32)
        for name, part in zip(widths, parts, strict=True)
    }
