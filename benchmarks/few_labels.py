"""100 classes of 5 rows: the probe with the readers of its choice, beside one with MiniLM alone.

Each runs in a new process, so loading the models counts.
"""

from functools import partial
from typing import Any

import pandas as pd

from autogluon_case import CASEProbeClassifier
from autogluon_case.planning.catalogue import SMALLEST_MODEL
from benchmarks.common import Dataset, markdown, parser, read_manifest
from benchmarks.speed import in_own_process, timed

CLASSES, ROWS, TEST_ROWS = 100, 5, 20  # Rows of each class.


def measure(table: Dataset, model: str) -> dict[str, Any]:
    frame = table.read().sample(frac=1, random_state=0)
    frame = frame[frame[table.label].isin(frame[table.label].unique()[:CLASSES])]
    turns = frame.groupby(table.label).cumcount()
    train, test = frame[turns < ROWS], frame[turns.between(ROWS, ROWS + TEST_ROWS - 1)]
    probe, X = CASEProbeClassifier(model, verbose=False), train.drop(columns=table.label)
    seconds, _ = timed(partial(probe.fit, X, train[table.label]))
    readers = probe.transformer_.depths_ if probe.transformer_ else {}
    return {
        "accuracy": probe.score(test, test[table.label]),
        "seconds": seconds,
        "readers": readers,
    }


def main() -> None:
    table = read_manifest(parser(__doc__).parse_args().tables)["clinc150"]
    found = {m: in_own_process(partial(measure, table, m)) for m in ("auto", SMALLEST_MODEL)}
    print(markdown(pd.DataFrame.from_dict(found, orient="index")))


if __name__ == "__main__":
    main()
