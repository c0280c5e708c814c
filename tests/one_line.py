"""The README's line with nothing set, on the real model: ``python -m tests.one_line``."""

import logging
import tempfile
import warnings

from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator
from tests import tiny

if __name__ == "__main__":
    complaints, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: complaints.append(record.getMessage())
    logging.getLogger("autogluon").addHandler(handler)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as raised:
        predictor = TabularPredictor("kind", path=f"{folder}/saved").fit(
            tiny.table(100), feature_generator=CASEFeatureGenerator()
        )
        scores = predictor.leaderboard(tiny.table(60, seed=1)).set_index("model")["score_test"]
    assert scores["CASEProbe_BAG_L1"] > 0.9, scores
    complaints += [str(warning.message) for warning in raised]
    assert not [line for line in complaints if "import" in line.lower()], complaints
