import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import r2_score

from autogluon_case import (
    CASEProbeClassifier,
    CASEProbeRegressor,
    CASETransformer,
    explain,
    grouped_importance,
    label_issues,
    text_report,
)
from autogluon_case.planning.catalogue import Entry
from tests import tiny


def labelled(n, seed=0):
    X, kind = tiny.features_and_labels(n, seed)
    height = np.select([X["size"] < 8, X["size"] < 12], ["low", "middling"], "tall")
    return X, pd.DataFrame({"kind": kind, "height": height, "wet": X["place"].eq("lake")})


def measured(n, seed=0):
    X, kind = tiny.features_and_labels(n, seed)
    return X, np.column_stack([3.0 * (kind == "fish"), X["count"], np.exp(X["size"] / 3)])


def test_classes_of_any_kinds_side_by_side(llama, embedded):
    (X, Y), (rows, truth) = labelled(300), labelled(100, seed=1)
    probe = CASEProbeClassifier(llama).fit(X, Y)
    assert len(set(embedded)) == len(embedded)
    assert [list(own) for own in probe.classes_] == [sorted(set(Y[name])) for name in Y]
    assert [each.shape for each in probe.predict_proba(rows)] == [(100, 2), (100, 3), (100, 2)]
    assert (probe.predict(rows) == truth.to_numpy()).mean(axis=0).min() > 0.88
    assert probe.predict(rows[:0]).shape == (0, 3)
    assert grouped_importance(probe, rows, truth)["importance"]["other features"] > 0.3
    Y.loc[5, "wet"] = not Y.loc[5, "wet"]
    first = label_issues(probe, X, Y).reset_index().iloc[0]
    assert (first["index"], first["target"]) == (5, "wet")
    assert text_report(probe, X, Y).helped
    with pytest.raises(ValueError, match="one target"):
        explain(probe, rows)


def test_each_number_is_learnt_on_a_scale_of_its_own(llama):
    probe = CASEProbeRegressor(llama, depth=0).fit(*measured(300))
    rows, truth = measured(100, seed=1)
    assert r2_score(truth, probe.predict(rows), multioutput="raw_values").min() > 0.85
    assert [part.knee < np.inf for part in probe.probe_.output.parts] == [False, False, True]


def test_a_sparse_indicator_with_a_label_that_no_row_has(llama):
    X, Y = labelled(100)
    flags = np.column_stack([Y["kind"] == "fish", Y["wet"], np.zeros(100)]).astype(int)
    probe = CASEProbeClassifier(llama, depth=0).fit(X, sparse.csr_matrix(flags))
    assert probe.score(X, flags) > 0.95


def test_no_row_sees_any_label_of_its_own(llama):
    X = pd.DataFrame({"text": tiny.made_up(200, 4)})
    Y = np.random.default_rng(0).integers(2, size=(200, 4))
    probe = CASEProbeClassifier(llama).fit(X, Y)
    for text, prompt in zip(X["text"], probe.transformer_.prompts(X), strict=True):
        assert prompt.count(text) == 1
    unseen = probe.probe_.predict_unseen(probe._blocks(probe._fitted_table(X)), Y)[:, 1::2]
    assert abs(np.corrcoef(unseen.ravel(), Y.ravel())[0, 1]) < 0.15


def test_the_transformer_takes_a_matrix(transformer):
    X, Y = labelled(40)
    pd.testing.assert_frame_equal(*(transformer().fit_transform(X, y) for y in (Y, Y["kind"])))


def test_the_evidence_weighs_every_target(checkpoint, sentence_model, monkeypatch):
    X, Y = labelled(400)
    noise = np.random.default_rng(0).normal(size=400)
    entries = [
        Entry(str(model), main=("English",)) for model in (checkpoint("llama"), sentence_model)
    ]
    monkeypatch.setattr("autogluon_case.planning.catalogue.CATALOGUE", entries)
    scores = [
        CASETransformer().fit(X, y).readers_["score"].max()
        for y in (noise, np.column_stack([noise, Y["kind"] == "fish"]))
    ]
    assert scores[0] < 0.1 and scores[1] > 0.3
