"""What ``model="auto"`` takes, with the real models."""

import pickle

import numpy as np
import pandas as pd
import pytest

from autogluon_case import CASETransformer, ModelUnavailableError
from autogluon_case.engine import hub
from autogluon_case.planning.catalogue import DEFAULT_MODEL, MULTILINGUAL_MODEL
from autogluon_case.planning.catalogue import DEFAULT_SENTENCE_MODEL as E5
from autogluon_case.table.languages import kind_of_text
from autogluon_case.table.spec import Table
from tests import tiny

CHINESE = pd.DataFrame({"review": ["质量很好", "非常满意", "太差了", "很失望", "值得购买"]})
CELLS = {
    "review": "I wore the {} coat to work for a week, and it is not as warm as I had hoped",
    "sentence": "The {} coat is not very warm",
    "title": "Acme USB Cable {} Fast Charging Braided Nylon Black Long Pack Phone Tab Car Pro",
    "spanish": "Llevé el abrigo {} al trabajo durante una semana y no es tan cálido como yo creía",
}


def models_of(fitted):
    return list(fitted.depths_)


@pytest.mark.parametrize("kind", CELLS)
def test_prose_is_told_from_titles_and_short_cells(kind):
    names = tiny.table(30)["name"]
    frame = pd.DataFrame({"name": names, "text": names.map(CELLS[kind].format)})
    assert (kind_of_text(Table.judge(frame), ["name", "text"]) == "prose") is (kind == "review")


def test_other_languages_get_the_multilingual_model(log):
    assert models_of(CASETransformer().fit(CHINESE)) == [MULTILINGUAL_MODEL]
    assert any("not in English" in line for line in log)
    assert models_of(CASETransformer(depth=0).fit(tiny.table(6))) == [DEFAULT_MODEL]


def test_a_little_prose_gets_both_models_and_no_row_reads_its_own_label():
    X, y = tiny.prose(6)
    fitted = CASETransformer()
    columns = fitted.fit_transform(X, y)
    assert (models_of(fitted), fitted.depth_) == ([DEFAULT_MODEL, E5], 25)
    apart = [CASETransformer(model).fit(X, y).embed(X) for model in (DEFAULT_MODEL, E5)]
    np.testing.assert_array_equal(fitted.embed(X), np.hstack(apart))
    for text, prompt in zip(X["text"], fitted.prompts(X), strict=True):
        assert prompt.count(text) == 1
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fitted)).transform(X), columns)


@pytest.mark.parametrize("depth", [1, 13])
def test_a_depth_keeps_english_text_to_the_default_model(depth):
    assert CASETransformer(depth=depth).fit(*tiny.prose(4)).depths_ == {DEFAULT_MODEL: depth}


def test_under_a_limit_the_sentence_model_is_the_one_that_stays(clock, log):
    fitted = CASETransformer(time_limit=55).fit(*tiny.prose(8))
    assert (models_of(fitted), fitted.depth_) == ([E5], 12)
    assert any(f", {E5} at" in line and f"in place of {DEFAULT_MODEL}" in line for line in log)


@pytest.mark.parametrize("table", ["foreign", "prose"])
def test_offline_the_default_model_stands_in(monkeypatch, log, table):
    hub.snapshot(DEFAULT_MODEL, None)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub, "_snapshots", {})
    on_disk, cached = [DEFAULT_MODEL], hub._cached
    monkeypatch.setattr(hub, "_cached", lambda n, r: cached(n, r) if n in on_disk else None)
    X = CHINESE if table == "foreign" else tiny.prose(4)[0]
    assert models_of(CASETransformer().fit(X)) == [DEFAULT_MODEL]
    assert any("which might suit it" in line for line in log)
    on_disk.clear()
    hub._snapshots.clear()
    with pytest.raises(ModelUnavailableError, match="hf download"):
        CASETransformer().fit(X)
