"""The probe's score, time and memory from 100 to 100,000 rows, at depth 0."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from autogluon_case import CASEProbeRegressor
from benchmarks.common import Dataset, markdown, parser, read_manifest, stored
from benchmarks.speed import in_own_process, peak_gigabytes, timed

SIZES = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
TEST_ROWS = 3000


def paired(table: Dataset, rows: int) -> list[pd.DataFrame]:
    """Any number of distinct rows, and test rows from other sources than theirs.

    Each joins the name of one real row to another row, and takes the mean of their targets.
    """
    rng, parts = np.random.default_rng(0), []
    for source, count in zip(table.split(10**6, 0, TEST_ROWS), (rows, TEST_ROWS), strict=True):
        draws = rng.integers(len(source), size=(count, 2))
        one, other = (source.iloc[column].reset_index(drop=True) for column in draws.T)
        target = (one[table.label] + other[table.label]) / 2
        parts.append(one.assign(**{"name": other["name"], table.label: target}))
    return parts


def measure(table: Dataset, rows: int) -> dict[str, Any]:
    train, test = paired(table, max(SIZES))
    labels, truth = train.pop(table.label), test.pop(table.label)
    probe = CASEProbeRegressor(depth=0, verbose=False).fit(train[:20], labels[:20])  # Loads it.
    seconds, _ = timed(lambda: probe.fit(train[:rows], labels[:rows]))
    return {"R²": probe.score(test, truth), "seconds": seconds, "peak GB": peak_gigabytes()}


def main() -> None:
    args = parser(__doc__).parse_args()
    table = read_manifest(args.tables)["airbnb_nyc"]
    results = {
        rows: stored(
            args.out / "curve" / f"{rows}.json",
            partial(in_own_process, partial(measure, table, rows)),
        )
        for rows in SIZES
    }
    print(markdown(pd.DataFrame(results).T))


if __name__ == "__main__":
    main()
