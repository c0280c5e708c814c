"""An explanation is written as HTML, with all of the user's text escaped."""

from typing import NamedTuple

import pandas as pd

from autogluon_case.inspection.markup import as_text

_RAISES, _LOWERS = "230,97,1", "33,102,172"  # Told apart with any colour vision.
_SLIGHT = 0.1  # Of a row's largest effect.
_CELL = "padding:.2em .5em;text-align:left;vertical-align:top"
_AMOUNT = f"{_CELL};text-align:right;white-space:nowrap"


class Shaded(NamedTuple):
    """``effects`` are (start, stop, effect). An empty span stands for the whole value."""

    column: str
    text: str
    effects: list[tuple[int, int, float]]


def to_html(predictions: pd.DataFrame, rows: list[list[Shaded]]) -> str:
    """Return a table for each row, with its words shaded by their effect."""
    raises, lowers = _mark("raises", 1, 1), _mark("lowers", -1, 1)
    key = (
        f"A word {raises} or {lowers} the prediction by the amount after it, which is left out "
        "where it is slight. The baseline is the prediction for no text and usual values."
    )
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
    heading = as_text(f"Row {label}: {what} is {prediction['prediction']:.4g}")
    baseline = f"against a baseline of {prediction['baseline']:.4g}"
    lines = "".join(
        f'<tr><th style="{_CELL};width:28%;font-weight:400;opacity:.7">{as_text(cell.column)}</th>'
        f'<td dir="auto" style="{_CELL};white-space:pre-wrap">{_cell(cell, largest)}</td>'
        f'<td style="{_AMOUNT}">{_total(cell)}</td></tr>'
        for cell in cells
    )
    names = f'<tr><td></td><td></td><th style="{_AMOUNT};font-weight:400">total</th></tr>'
    style = "width:100%;max-width:56em;overflow-wrap:anywhere"
    return f'<p><b>{heading}</b>, {baseline}</p><table style="{style}">{names}{lines}</table>'


def _total(cell: Shaded) -> str:
    return f"{sum(effect for *_, effect in cell.effects):+.3g}" if cell.effects else ""


def _cell(cell: Shaded, largest: float) -> str:
    parts, end = [], 0
    for start, stop, effect in cell.effects:
        stop = stop or len(cell.text)
        parts.append(as_text(cell.text[end:start]))
        parts.append(_mark(cell.text[start:stop] or "∅", effect, largest))
        if len(cell.effects) > 1 and abs(effect) >= _SLIGHT * largest:
            parts.append(f'<sup dir="ltr" style="white-space:nowrap">{effect:+.2g}</sup>')
        end = stop
    return "".join(parts) + as_text(cell.text[end:])


def _mark(text: str, effect: float, largest: float) -> str:
    strength = 0.6 * (abs(effect) / largest) ** 0.5  # The root keeps lesser effects in sight.
    colour = f"rgba({_RAISES if effect > 0 else _LOWERS},{strength:.2f})"
    return f'<span title="{effect:+.3g}" style="background:{colour}">{as_text(text)}</span>'
