"""An explanation as HTML. Every user's text is escaped."""

from html import escape
from typing import NamedTuple

import pandas as pd

_RAISES, _LOWERS = "230,97,1", "33,102,172"  # Told apart with any colour vision.
_CELL = "padding:.2em .8em;text-align:left;vertical-align:top"


class Shaded(NamedTuple):
    """``effects`` are (start, stop, effect). An empty span stands for the whole value."""

    column: str
    text: str
    effects: list[tuple[int, int, float]]


def to_html(predictions: pd.DataFrame, rows: list[list[Shaded]]) -> str:
    raises, lowers = _mark("raises", 1, 1), _mark("lowers", -1, 1)
    key = f"A word {raises} or {lowers} the prediction. Hover for the amount."
    tables = [
        _table(label, prediction, cells)
        for label, prediction, cells in zip(
            predictions.index, predictions.to_dict("records"), rows, strict=True
        )
    ]
    return (
        f'<div style="font-family:sans-serif;line-height:1.6"><p>{key}</p>{"".join(tables)}</div>'
    )


def _table(label: object, prediction: dict, cells: list[Shaded]) -> str:
    largest = max((abs(effect) for cell in cells for *_, effect in cell.effects), default=0) or 1
    what = f"probability of {prediction['class']}" if "class" in prediction else "prediction"
    heading = _text(f"Row {label}: {what} is {prediction['prediction']:.4g}")
    lines = "".join(
        f'<tr><th style="{_CELL};width:12em;font-weight:400;opacity:.7">{_text(cell.column)}</th>'
        f'<td dir="auto" style="{_CELL};white-space:pre-wrap">{_cell(cell, largest)}</td></tr>'
        for cell in cells
    )
    return f"<p><b>{heading}</b></p><table>{lines}</table>"


def _cell(cell: Shaded, largest: float) -> str:
    parts, end = [], 0
    for start, stop, effect in cell.effects:
        stop = stop or len(cell.text)
        parts += [_text(cell.text[end:start]), _mark(cell.text[start:stop] or "∅", effect, largest)]
        end = stop
    return "".join(parts) + _text(cell.text[end:])


def _mark(text: str, effect: float, largest: float) -> str:
    strength = 0.6 * (abs(effect) / largest) ** 0.5  # The root keeps lesser effects in sight.
    colour = f"rgba({_RAISES if effect > 0 else _LOWERS},{strength:.2f})"
    return f'<span title="{effect:+.3g}" style="background:{colour}">{_text(text)}</span>'


def _text(text: str) -> str:
    """A notebook would set what lies between two dollar signs as TeX, but not across a tag."""
    return escape(text).replace("$", "<span>$</span>")
