"""A text report is written as HTML. The chart is of plain boxes, so that it fits any width."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from autogluon_case.inspection.markup import as_text

_STYLE = """
.case-report{font-family:sans-serif;line-height:1.5;max-width:56em;overflow-wrap:anywhere}
.case-report .line{display:flex;flex-wrap:wrap;gap:.1em 1em;align-items:center;padding:.5em 0;
border-top:1px solid #8884}
.case-report .name{flex:1 1 15em}
.case-report .figures{flex:0 0 9.5em;font-variant-numeric:tabular-nums}
.case-report small{display:block;opacity:.75}
.case-report .chart{flex:2 1 14em;position:relative;height:1.6em;margin:0 .4em}
.case-report .chart div{position:absolute}
.case-report .span{top:35%;height:30%;background:#2166ac66}
.case-report .dot{top:50%;width:.7em;height:.7em;margin:-.35em;border-radius:50%;background:#2166ac}
.case-report .zero{top:0;bottom:0;border-left:1px dashed #888}
.case-report .verdict{padding:.6em .9em;border-left:4px solid #2166ac;background:#2166ac18}
"""


def page(content: str) -> str:
    """Wrap ``content`` in a whole HTML document."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<title>Text report</title></head><body style="margin:1em">{content}</body></html>'
    )


def body(
    headline: str, verdict: str, metric: str, steps: pd.DataFrame, columns: pd.DataFrame
) -> str:
    """Return the report's HTML, as a notebook shows it."""
    lines = steps.to_dict("index")
    names = [
        f"{as_text(str(name))}<small>{s['rows_per_second']:,.0f} rows/s, "
        f"{s['megabytes']:,.1f} MB</small>"
        for name, s in lines.items()
    ]
    scores = [*map(_score, lines.values())]
    parts = [
        f"<h2>Was the text worth it?</h2><p>{as_text(headline)}</p>",
        f"<h3>Out-of-fold {metric} at each step</h3>",
        _chart(names, scores, steps[["score", "low", "high"]].to_numpy(), steps["score"].iloc[0]),
        "<p><small>Bars are 95% intervals, and the dashed line is the table alone. Two steps are "
        "compared on the same rows, so a gain may be clear where their bars overlap.</small></p>",
    ]
    if len(columns):
        gains = [f"{gain:+.3f} ± {(high - low) / 2:.3f}" for gain, low, high in columns.to_numpy()]
        parts.append("<h3>What each text column adds to the table</h3>")
        parts.append(_chart([as_text(str(n)) for n in columns.index], gains, columns.to_numpy(), 0))
    parts.append(f'<p class="verdict">{as_text(verdict)}</p>')
    return f'<style>{_STYLE}</style><div class="case-report">{"".join(parts)}</div>'


def _score(step: dict[str, float]) -> str:
    score = f"{step['score']:.3f} ± {(step['high'] - step['low']) / 2:.3f}"
    half = (step["gain_high"] - step["gain_low"]) / 2
    gain = f"<small>gain {step['gain']:+.3f} ± {half:.3f}</small>"
    return score if np.isnan(half) else score + gain


def _chart(names: Sequence[str], figures: Sequence[str], values: np.ndarray, zero: float) -> str:
    """``values`` has each line's figure, and the ends of its interval."""
    least, most = min(values.min(), zero), max(values.max(), zero)
    scale = 100 / (most - least or 1)
    positions = (values - least) * scale
    lines = [
        f'<div class="line"><div class="name" dir="auto">{name}</div>'
        f'<div class="figures">{figure}</div><div class="chart" aria-hidden="true">'
        f'<div class="zero" style="left:{(zero - least) * scale:.1f}%"></div>'
        f'<div class="span" style="left:{low:.1f}%;width:{high - low:.1f}%"></div>'
        f'<div class="dot" style="left:{value:.1f}%"></div></div></div>'
        for name, figure, (value, low, high) in zip(names, figures, positions, strict=True)
    ]
    return "".join(lines)
