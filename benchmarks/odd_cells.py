"""Kinds of table whose deciding column is spelt oddly, each beside the same data written plainly.

To add one, write a function that returns the odd cells, the plain columns and the target.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from babel.dates import format_datetime
from babel.numbers import format_compact_decimal
from numpy.random import Generator

from benchmarks.kinds import LABEL, TEST_ROWS, Problem, nonsense

PLAINLY = ", plainly"
_ROWS = 600

Spelt = tuple[Any, dict[str, Any], np.ndarray]
ODD_CELLS: dict[str, Callable[[int], Problem]] = {}


def _problem(
    draw: Callable[[Generator, int], Spelt], is_new: bool, is_plain: bool, seed: int
) -> Problem:
    cells, plain, target = draw(rng := np.random.default_rng(seed), n := _ROWS + TEST_ROWS)
    others = {"x": (x := rng.normal(size=n)), "note": nonsense(rng, n, 2)}
    others[LABEL] = target / target.std() + 0.3 * x + rng.normal(0, 0.1, n)
    odd, plainly = pd.DataFrame({"cell": cells} | others), pd.DataFrame(plain | others)
    return Problem(
        (plainly if is_plain or is_new else odd)[:_ROWS], (plainly if is_plain else odd)[_ROWS:]
    )


def spelt(draw: Callable[[Generator, int], Spelt], is_new: bool = False) -> Any:
    """Register a kind and its plain twin. If it ``is_new``, only the test rows are spelt oddly."""
    ODD_CELLS[draw.__name__] = partial(_problem, draw, is_new, False)
    ODD_CELLS[draw.__name__ + PLAINLY] = partial(_problem, draw, is_new, True)
    return draw


changed_feed = partial(spelt, is_new=True)


@spelt
def lab_values(rng: Generator, n: int) -> Spelt:
    values = rng.integers(2, 13, n)
    cells = np.select([values < 5, values > 9], ["<5", ">9"], values.astype(str))
    return cells, {"cell": values.clip(4, 10)}, np.sin(values.clip(4, 10))


@spelt
def ledger(rng: Generator, n: int) -> Spelt:
    values, forms = rng.normal(0, 90, n).round(2), rng.choice(["{}-", "({})", "{} CR", "−{}"], n)
    cells = [
        (f if x < 0 else "{}").format(f"{abs(x):.2f}") for x, f in zip(values, forms, strict=True)
    ]
    return cells, {"cell": values}, values


@spelt
def signs_in_text(rng: Generator, n: int) -> Spelt:
    values, words = rng.normal(0, 90, n).round(2), nonsense(rng, n, 2)
    cells = [f"{word} balance {x:.2f}" for word, x in zip(words, values, strict=True)]
    return cells, {"cell": words, "balance": values}, values


@spelt
def ranges(rng: Generator, n: int) -> Spelt:
    low, width = rng.integers(5, 60, n), rng.integers(1, 40, n)
    cells = [f"{a} min - {a + b} min" for a, b in zip(low, width, strict=True)]
    return cells, {"low": low, "high": low + width}, 1.0 * low


@spelt
def a_few_ranges(rng: Generator, n: int) -> Spelt:
    values, is_range = rng.integers(600, 3000, n), rng.random(n) < 0.04
    cells = [
        f"{x - 150} - {x + 150}" if r else str(x) for x, r in zip(values, is_range, strict=True)
    ]
    return cells, {"cell": values}, values


@spelt
def opening_hours(rng: Generator, n: int) -> Spelt:
    days = pd.to_datetime(rng.integers(18_000, 18_400, n), unit="D")
    opens, closes = rng.integers(6, 12, n), rng.integers(12, 20, n)
    cells = [f"{d:%Y-%m-%d} {a}:30-{b}:00" for d, a, b in zip(days, opens, closes, strict=True)]
    return (
        cells,
        {"day": days, "opens": opens, "closes": closes},
        opens + 2.0 * (days.dayofweek > 4),
    )


@spelt
def years_and_months(rng: Generator, n: int) -> Spelt:
    months = rng.integers(60, size=n)
    return [f"{m // 12}y {m % 12}m" for m in months], {"cell": months}, np.sqrt(months)


@spelt
def scores(rng: Generator, n: int) -> Spelt:
    home, away = rng.integers(80, 125, (2, n))
    return [*map("{}-{}".format, home, away)], {"home": home, "away": away}, home - away


@spelt
def versions(rng: Generator, n: int) -> Spelt:
    major, minor, patch = rng.integers(5, 8, n), rng.integers(1, 13, n), rng.integers(10, 29, n)
    order = 12 * major + minor
    return [*map("{}.{}.{}".format, major, minor, patch)], {"cell": order, "patch": patch}, order


@spelt
def spanish_thousands(rng: Generator, n: int) -> Spelt:
    values = np.array([float(f"{x:.2g}") for x in 10 ** rng.uniform(2, 7.5, n)])
    cells = [format_compact_decimal(x, locale="es", fraction_digits=1) for x in values]
    return cells, {"cell": values}, np.log(values)


@spelt
def a_rare_unit(rng: Generator, n: int) -> Spelt:
    yards, is_marked = rng.integers(60, 330, n), rng.random(n) < 0.03
    cells = [f"{x}Sq. Yards" if m else str(9 * x) for x, m in zip(yards, is_marked, strict=True)]
    return cells, {"cell": 9 * yards}, yards


@spelt
def salaries(rng: Generator, n: int) -> Spelt:
    values, is_unknown = rng.integers(30_000, 200_000, n), rng.random(n) < 0.03
    plain = {"cell": np.where(is_unknown, np.nan, values)}
    return np.where(is_unknown, "unknown", values.astype(str)), plain, values


@spelt
def fuel_prices(rng: Generator, n: int) -> Spelt:
    values = np.where(rng.random(n) < 0.1, 3, rng.integers(200, 400, n) / 100 + 0.009)
    return [f"${x:g}" for x in values], {"cell": values}, values


@spelt
def danish_dates(rng: Generator, n: int) -> Spelt:
    moments = pd.to_datetime(rng.integers(26_000_000, 27_000_000, n), unit="m")
    cells = [format_datetime(moment, "short", locale="da") for moment in moments.to_pydatetime()]
    return (
        cells,
        {"cell": moments},
        moments.to_numpy().astype(float) / 2e16 + (moments.dayofweek > 4),
    )


@spelt
def json_objects(rng: Generator, n: int) -> Spelt:
    plain = {"width": rng.integers(99, size=n), "height": rng.integers(99, size=n)}
    plain["wood"] = rng.choice(["oak", "elm", "ash"], n)
    cells = [*map(json.dumps, pd.DataFrame(plain).to_dict("records"))]
    return cells, plain, plain["width"] - plain["height"] + 40 * (plain["wood"] == "oak")


@changed_feed
def upper_cased(rng: Generator, n: int) -> Spelt:
    makes, rows = np.char.title(nonsense(rng, 30, 1).astype(str)), rng.integers(30, size=n)
    names = makes[rows].astype(object) + " " + np.char.title(nonsense(rng, n, 1).astype(str))
    return [*map(str.upper, names)], {"cell": names}, rng.normal(size=30)[rows]


@changed_feed
def an_added_unit(rng: Generator, n: int) -> Spelt:
    values = rng.normal(140, 30, n).round(1)
    return [f"{x} bhp" for x in values], {"cell": values}, values
