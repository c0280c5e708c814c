"""Raw prices: the README's line against stock AutoGluon, each told the metric that scores it."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator
from benchmarks.common import Dataset, markdown, parser, read_manifest, stored

TABLES = ("airbnb_nyc", "used_cars_india", "wine_vivino_price")  # Their labels are logarithms.
ROWS, TEST_ROWS, TIME_LIMIT = 1500, 1500, 100


def error(table: Dataset, metric: str, options: dict[str, Any]) -> dict[str, float]:
    parts = table.split(ROWS, 0, TEST_ROWS)
    train, test = (part.assign(**{table.label: np.exp(part[table.label])}) for part in parts)
    with tempfile.TemporaryDirectory() as path:
        predictor = TabularPredictor(table.label, "regression", metric, path=path, verbosity=0)
        predictor.fit(train, time_limit=TIME_LIMIT, **options)
        found = predictor.predict(test)
        score = predictor.eval_metric.error(test[table.label], found)
    return {"error": float(score), "least": float(found.min())}


def main() -> None:
    args = parser(__doc__).parse_args()
    tables, out = read_manifest(args.tables), args.out / "prices"
    ours = {"feature_generator": CASEFeatureGenerator(cache_dir=args.out / "vectors")}
    results = {
        name: {
            f"{metric}, {who}": stored(
                out / f"{name} {metric} {who}.json", partial(error, tables[name], metric, options)
            )["error"]
            for metric in ("rmse", "mae")
            for who, options in (("stock", {}), ("CASE", ours))
        }
        for name in TABLES
    }
    print(markdown(pd.DataFrame(results).T, digits=2))


if __name__ == "__main__":
    main()
