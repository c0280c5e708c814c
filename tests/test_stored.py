import pickle
from pathlib import Path

import pandas as pd
import pytest

from tests import tiny


@pytest.mark.parametrize("version", [1])
def test_every_format_opens_and_gives_what_it_gave(version):
    stored = pickle.loads((Path(__file__).parent / f"stored/format-{version}.pkl").read_bytes())
    rows = pd.DataFrame(stored["rows"])
    found = {
        "generator": stored["generator"].transform(rows)[["case_0", "case_1"]],
        "classifier": stored["classifier"].predict_proba(rows),
        "cells": stored["cells"].transform(rows),
    }
    for name, expected in stored["expected"].items():
        assert tiny.relative_error(found[name], expected) < 1e-2, name
