"""Feeds the parsers damaged cells: ``python -m tests.fuzz MINUTES``. It prints what fails."""

import logging
import sys
import time
import traceback
import warnings
from itertools import count

import numpy as np
import pandas as pd

from autogluon_case.plugin.stock_cells import StockCells
from autogluon_case.table.spec import Table

FORMS = [
    *[
        "#",
        "-#.#",
        "$#,###.##",
        "(#.##)",
        "#.## CR",
        "<#",
        "#+",
        "#-#",
        "# to # kg",
        "#h #m",
        "#y #m",
    ],
    *["#:##", "#:##:## pm", "PT#H#M", "#'#\"", "# mil", "#,# тыс. €", "#万", "#e#", "#.#.#", "#x#"],
    *["20##-0#-1#", "#/#/##", "# Mar 20## #:##", "1#.0#.20## 0#.30", "20##-0#-1#T0#:00:00+0#:00"],
    *['{"a": #, "b": {"c": "# cm"}}', "{'a': [#, #]}", "[#.#, #.#]", "a#|b#", "Item # of # GB -#"],
    *["<p>#</p>", "yes", "Straße #", "İ# ǅ", "#", "0####"],
]
PIECES = [*"-−–+<>~()[]{}.,:;/'\"%$€# \t\n\0\xa0\u202f\u200e\ud800eETPkmh²½٣１ß万年"]
PIECES += [
    "",
    "  ",
    " to ",
    "CR",
    "1e999",
    "9" * 30,
    "0",
    "00",
    "pm",
    "nan",
    "inf",
    "days",
    "&amp;",
]
OTHERS = [None, np.nan, np.inf, 7, 2.5, True, b"1", [1], {"a": 1}, 10**400, pd.Timestamp(0), pd.NA]
SLOW_SECONDS = 3


def column(rng, forms, damage):
    def cell():
        text = "".join(str(rng.integers(10)) if c == "#" else c for c in rng.choice(forms))
        while rng.random() < damage:
            at, piece = rng.integers(len(text) + 1), PIECES[rng.integers(len(PIECES))]
            text = (
                text[:at]
                + piece * (1 if rng.random() < 0.97 else 3000)
                + text[at + rng.integers(2) :]
            )
        return OTHERS[rng.integers(len(OTHERS))] if rng.random() < damage / 10 else text

    return pd.DataFrame(
        {"x": pd.Series([cell() for _ in range(rng.choice([2, 30, 120]))], dtype=object)}
    )


def check(seed):
    """A reading gives each cell the same numbers alone as in a batch, and as at fit."""
    rng = np.random.default_rng(seed)
    forms = rng.choice(FORMS, rng.integers(1, 3))
    train, new = column(rng, forms, rng.choice([0, 0.03, 0.5])), column(rng, forms, 0.6)
    table = Table.judge(train)
    stock = StockCells.fit(train, table)
    np.testing.assert_array_equal(table.spec.read(train).numbers("x"), table.numbers("x"))
    try:
        batch = table.spec.read(new)
    except ValueError as error:
        if "fitted on vectors" in str(error):
            return
        raise
    texts, given = batch.texts("x", short=True), stock(new, batch)["x"]
    assert len(batch.hashes()) == len(batch.novelty("x")) == len(new)
    for row in range(2):
        alone = table.spec.read(cells := new[row : row + 1])
        np.testing.assert_array_equal(alone.numbers("x"), batch.numbers("x")[row : row + 1])
        assert alone.texts("x", short=True) == texts[row : row + 1]
        assert str(stock(cells, alone)["x"].iloc[0]) == str(given.iloc[row])


if __name__ == "__main__":
    warnings.simplefilter("error")
    logging.disable()
    end, seen = time.monotonic() + 60 * float(sys.argv[1]), set()
    for seed in count(int(sys.argv[2]) if sys.argv[2:] else 0):
        start = time.process_time()
        try:
            check(seed)
        except Exception as error:
            if (place := str(traceback.extract_tb(error.__traceback__)[-2:])) not in seen:
                seen.add(place)
                print(f"Seed {seed} fails:", traceback.format_exc(-3)[-900:], flush=True)
        if (seconds := time.process_time() - start) > SLOW_SECONDS:
            print(f"Seed {seed} takes {seconds:.0f} s.", flush=True)
        if time.monotonic() > end:
            sys.exit(f"It stopped at seed {seed}, with {len(seen)} kinds of failure.")
