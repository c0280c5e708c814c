"""Whether ``case_best`` keeps a 90-second limit on 4,000 rows of long text."""

import tempfile
import time
from functools import partial

import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEPredictor
from benchmarks.common import parser, read_manifest, score
from benchmarks.speed import in_own_process


def measure(
    kind: type[TabularPredictor], train: pd.DataFrame, test: pd.DataFrame, label: str
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        predictor = kind(label, path=f"{folder}/fit").fit(
            train,
            presets="case_best",
            time_limit=90,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        seconds = time.perf_counter() - start
        auc = score(test[label], predictor.predict_proba(test))
    return f"{kind.__name__}: {seconds:.0f} s, test AUC {auc:.3f}"


def main() -> None:
    table = read_manifest(parser(__doc__).parse_args().tables)["michelin"]
    rest, test = table.split(4000, seed=0)
    # The table is smaller, so its rows are repeated under new names.
    train = rest.sample(4000, replace=True, random_state=0, ignore_index=True)
    train["Name"] += " " + train.index.astype(str)
    for kind in (TabularPredictor, CASEPredictor):
        print(
            in_own_process(partial(measure, kind, train, test.head(200), table.label)), flush=True
        )


if __name__ == "__main__":
    main()
