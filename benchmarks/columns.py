"""Columns as exports write them: the probe's score beside the clean one, and the time to read."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from autogluon.features.generators import AutoMLPipelineFeatureGenerator
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator
from autogluon_case.encoders.lists import ListEncoder
from autogluon_case.table.spec import Table
from benchmarks.common import Dataset, markdown, model_scores, parser, read_manifest, stored
from tests import spellings, tiny

TRAIN_ROWS = 1000


def _day(year: float) -> str:
    """A day of that year, which tells no more than the year does."""
    return f"{1 + int(year) % 12:02}/{13 + int(year) % 15}/{int(year)}"


MARKUP = spellings.in_markup
REWRITTEN: dict[str, dict[str, Callable[[Any], Any]]] = {
    "used_cars_india": {
        "Name": MARKUP,
        "Year": _day,
        "Kilometers_Driven": lambda km: f"{spellings.abridged(km)} km",
        "Engine": lambda cc: f"{cc:g} CC" if cc < 2000 else f"{cc / 1000:g} L",
        "Power": lambda hp: f"{hp:g} bhp",
    },
    "spotify": {
        "track": MARKUP,
        "duration_ms": lambda ms: spellings.clock(round(float(ms) / 1000)),
        "danceability": lambda share: f"{100 * share:.1f}%",
        "loudness": lambda level: f"{level:.3f} dB".replace(".", ","),
        "tempo": lambda beats: f"{beats:g} BPM",
    },
    "play_store_apps": {
        "app_name": MARKUP,
        "reviews": spellings.abridged,
        "size_mb": lambda mb: f"{mb:g} MB" if mb >= 1 else f"{1024 * mb:.0f} kB",
        "installs": lambda count: f"{count:,}+",
        "price_usd": lambda price: f"${price:.2f}",
    },
    "employee_salaries": {
        "division": MARKUP,
        "employee_position_title": MARKUP,
        "year_first_hired": _day,
    },
}


def probe_score(table: Dataset, is_rewritten: bool, path: str) -> dict[str, Any]:
    train, test = (part.copy() for part in table.split(TRAIN_ROWS, seed=0, test_rows=1000))
    for part in (train, test):
        for name, write in REWRITTEN[table.name].items() if is_rewritten else ():
            part[name] = [("unknown" if pd.isna(cell) else write(cell)) for cell in part[name]]
    predictor = TabularPredictor(table.label, table.problem_type, path=path, verbosity=0).fit(
        train, feature_generator=CASEFeatureGenerator(), included_model_types=["CASE-PROBE"]
    )
    return {"score": model_scores(predictor, test)[predictor.model_best]}


def export(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    moments = pd.to_datetime(rng.integers(10**9, 17 * 10**8, n_rows), unit="s")
    tags, names = np.array(tiny.made_up(500, 1)), tiny.made_up(n_rows, 3)

    def numbers(most: int) -> list[int]:
        return rng.integers(1, most, n_rows).tolist()

    columns = {
        "page": map(spellings.in_markup, names),
        "posted": moments.strftime("%m/%d/%Y %I:%M %p"),
        "born": moments.strftime("%d %b %Y").where(rng.random(n_rows) > 1 / 12, "9999-12-31"),
        "length": map(spellings.clock, numbers(20_000)),
        "wait": map(spellings.DURATIONS["letters"], numbers(20_000)),
        "views": map(spellings.abridged, numbers(10**7)),
        "salary": (f"£{pounds:,}" for pounds in numbers(200_000)),
        "title": (f"{n[:6]} {gb} GB 12th Gen" for n, gb in zip(names, numbers(999), strict=True)),
        "ids": (" ".join(map(str, row)) for row in rng.integers(2000, size=(n_rows, 4)).tolist()),
        "tags": map("|".join, rng.choice(tags, (n_rows, 3)).tolist()),
    }
    return pd.DataFrame({name: list(cells) for name, cells in columns.items()})


def seconds_to_read(n_rows: int) -> dict[str, Any]:
    frame, start = export(n_rows), time.perf_counter()
    table = Table.judge(frame)
    widths = [table.numbers(name).shape[1] for name in table.spec.amounts()]
    ListEncoder.fit(table).encode(table)
    ours, start = time.perf_counter() - start, time.perf_counter()
    del table
    AutoMLPipelineFeatureGenerator(verbosity=0).fit_transform(frame)
    stock = time.perf_counter() - start
    return {"numbers": sum(widths), "ours": ours, "AutoGluon": stock, "ratio": ours / stock}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", default=["scores", "time"])
    arguments.add_argument("--rows", type=int, default=1_000_000)
    args = arguments.parse_args()
    tables, out = read_manifest(args.tables), args.out / "columns"
    scores: dict[str, dict[str, float]] = {"clean": {}, "rewritten": {}}
    for name in REWRITTEN if "scores" in args.parts else ():
        for form, found in scores.items():
            work = partial(probe_score, tables[name], form != "clean", str(out / "predictor"))
            found[name] = stored(out / f"{name} {form}.json", work)["score"]
    print(markdown(pd.DataFrame(scores)))
    if "time" in args.parts:
        print(stored(out / f"time {args.rows}.json", partial(seconds_to_read, args.rows)))


if __name__ == "__main__":
    main()
