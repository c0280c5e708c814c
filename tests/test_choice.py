"""What ``model="auto"`` takes, with the real models."""

import pickle

import numpy as np
import pandas as pd
import pytest

from autogluon_case import CASETransformer, ModelUnavailableError
from autogluon_case.engine.files import hub
from autogluon_case.planning.catalogue import DEFAULT_MODEL, MULTILINGUAL_MODEL, SMALLEST_MODEL
from autogluon_case.planning.catalogue import DEFAULT_SENTENCE_MODEL as E5
from autogluon_case.table.languages import kind_of_text
from autogluon_case.table.spec import Table
from tests import tiny

CHINESE = pd.DataFrame({"review": ["质量很好", "非常满意", "太差了", "很失望", "值得购买"]})
ENGLISH = "I wore the {} coat to work for a week, and it is not as warm as I had hoped"
OTHERS = {
    "Russian": "Я носил пальто {} на работу целую неделю, и оно не такое тёплое",
    "Spanish": "Llevé el abrigo {} al trabajo durante una semana y no es tan cálido como yo creía",
}


def models_of(fitted):
    return list(fitted.depths_)


@pytest.mark.parametrize("language", OTHERS)
@pytest.mark.parametrize(
    ("share", "kind"),
    [(0, "English"), (0.02, "English"), (0.2, "mixed"), (0.37, "mixed"), (0.9, "foreign")],
)
def test_a_sizeable_share_of_another_language_is_noticed(language, share, kind):
    names = tiny.made_up(400, 1)
    texts = [
        (OTHERS[language] if n < 400 * share else ENGLISH).format(w) for n, w in enumerate(names)
    ]
    assert kind_of_text(Table.judge(pd.DataFrame({"text": texts})), ["text"]) == kind


def test_other_languages_get_the_multilingual_model(log):
    assert models_of(CASETransformer().fit(CHINESE)) == [MULTILINGUAL_MODEL]
    assert any("not in English" in line for line in log)
    assert models_of(CASETransformer(depth=0).fit(tiny.table(6))) == [DEFAULT_MODEL]


def test_english_gets_three_models_and_no_row_reads_its_own_label():
    X, y = tiny.prose(6)
    fitted = CASETransformer()
    columns = fitted.fit_transform(X, y)
    assert fitted.depths_ == {DEFAULT_MODEL: 25, E5: 12, SMALLEST_MODEL: 6}
    apart = np.hstack([CASETransformer(model).fit(X, y).embed(X) for model in (E5, SMALLEST_MODEL)])
    np.testing.assert_array_equal(fitted.embed(X)[:, -apart.shape[1] :], apart)
    for text, prompt in zip(X["text"], fitted.prompts(X), strict=True):
        assert prompt.count(text) == 1
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fitted)).transform(X), columns)


@pytest.mark.parametrize("depth", [1, 13])
def test_a_depth_keeps_english_text_to_the_default_model(depth):
    assert CASETransformer(depth=depth).fit(*tiny.prose(4)).depths_ == {DEFAULT_MODEL: depth}


def test_under_a_limit_the_sentence_models_are_those_that_stay(clock):
    depths = CASETransformer(time_limit=55).fit(*tiny.prose(8)).depths_
    assert depths.pop(DEFAULT_MODEL, 0) < 25
    assert depths == {E5: 12, SMALLEST_MODEL: 6}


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
