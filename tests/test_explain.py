import html
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autogluon_case import CASEProbeClassifier, CASEProbeRegressor, explain, grouped_importance
from autogluon_case.inspection.explanation import explain_rows
from autogluon_case.table.words import word_spans
from tests import tiny

WITH_PROBE = {"GBM": {"num_boost_round": 20}, "CASE-PROBE": {}}


def planted(n=600, words=6, seed=0):
    """The word "zebra" adds 5 to the target, and ``size`` counts too."""
    rng = np.random.default_rng(seed)
    has, size = np.arange(n) % 2 == 0, rng.normal(size=n)
    texts = [text.split() for text in tiny.made_up(n, words, seed)]
    for row in np.flatnonzero(has):
        texts[row][rng.integers(words - 1)] = "zebra"
    return pd.DataFrame(
        {"text": [" ".join(t) for t in texts], "size": size, "kind": 5 * has + size}
    )


def top_word_of_each_row(explanation):
    words = explanation.words.query("word != ''")
    return words.loc[words["effect"].abs().groupby(words["row"], sort=False).idxmax()]


@pytest.mark.parametrize("problem", ["regression", "binary", "multiclass", "quantile"])
def test_a_planted_word_is_found_with_its_true_effect(fit, problem):
    train, rows = planted(), planted(8, seed=1)[::2].set_axis(list("abcd"))
    init = {"problem_type": problem}
    if problem == "quantile":
        init["quantile_levels"] = [0.1, 0.5]
    elif problem != "regression":
        plain = np.where((train["size"] > 0) & (problem == "multiclass"), "big", "plain")
        train["kind"] = np.where(train["text"].str.contains("zebra"), "striped", plain)
    predictor = fit(train, init=init, hyperparameters={"CASE-PROBE": {}})
    explanation = explain(predictor, rows)
    assert list(explanation.words) == ["row", "column", "word", "effect"]
    assert explanation.words.query("column == 'size'")["word"].tolist() == [""] * 4
    top = top_word_of_each_row(explanation)
    assert (top["row"].tolist(), set(top["word"])) == (list("abcd"), {"zebra"})

    def predict(frame):
        if predictor.can_predict_proba:
            return predictor.predict_proba(frame)["striped"]
        return predictor.predict(frame)[0.5] if problem == "quantile" else predictor.predict(frame)

    without = rows.assign(text=rows["text"].str.replace("zebra ", ""))
    np.testing.assert_allclose(top["effect"], predict(rows) - predict(without), atol=1e-2)
    assert explanation.top_words()["word"][0] == "zebra"


def test_the_probes_are_explained_too(llama):
    X = planted()
    y = X.pop("kind")
    explanation = explain(CASEProbeRegressor(llama).fit(X, y), X[:6])
    words = explanation.words
    assert top_word_of_each_row(explanation)["word"][::2].tolist() == ["zebra"] * 3
    sizes = X["size"][:6] - X["size"].median()
    np.testing.assert_allclose(words.query("column == 'size'")["effect"], sizes, atol=0.4)


def test_text_without_spaces(llama):
    rng, letters = np.random.default_rng(0), [chr(0x4E00 + n) for n in range(200)]
    y = np.arange(200) % 2
    texts = ["".join([*rng.choice(letters, 6), "满意" * k, *rng.choice(letters, 6)]) for k in y]
    X = pd.DataFrame({"text": texts})
    explanation = explain(CASEProbeClassifier(llama, depth=0).fit(X, y), X[1:20:2])
    assert set(explanation.top_words(2)["word"]) == {"满", "意"}


def test_long_text_costs_a_bounded_number_of_predictions():
    counts = []

    def predict(frame):
        counts.append(len(frame))
        return 2.0 * frame["text"].str.contains("zebra")

    words = explain_rows(predict, planted(1, 10_000)[["text"]], ["text"], {}, False).words
    assert words.query("effect != 0")[["word", "effect"]].values.tolist() == [["zebra", 2.0]]
    assert sum(counts) < 200


@given(st.lists(st.sampled_from(["<b>", "</td>", "&amp;", '"', "$x$", " ", "oak", "東", "น้ำ"])))
def test_users_text_stays_text_in_the_page(pieces):
    text = "".join(pieces)
    frame = pd.DataFrame({"<i>": [text], "other": [f"<u>{text}"]}, index=["<s>"])

    def predict(rows):
        return pd.DataFrame({"a": 0.5, "<script>": np.linspace(0, 1, len(rows))})

    page = explain_rows(predict, frame, ["<i>"], {}, False)._repr_html_()
    assert set(re.findall(r"</?(\w+)", page)) <= {
        "div",
        "p",
        "b",
        "span",
        "sup",
        "table",
        "tr",
        "th",
        "td",
    }
    assert page.count("<b>") == 1
    amounts = r"<sup.*?</sup>|<td [^>]*nowrap.*?</td>"
    shown = html.unescape(re.sub("<[^>]*>", "", re.sub(amounts, "", page)))
    assert f"<i>{text}other<u>{text}" in shown


def test_a_category_is_one_item_and_the_page_shows_the_amounts(llama):
    X = planted()
    X["room"] = np.where(np.arange(len(X)) % 3, "Private room", "Entire home/apt")
    y = X.pop("kind") + 3 * (X["room"] != "Private room")
    probe = CASEProbeRegressor(llama, depth=0).fit(X, y)
    explanation = explain(probe, X[:2])
    rooms = explanation.words.query("column == 'room'")
    assert rooms["word"].tolist() == ["", ""]
    np.testing.assert_allclose(rooms["effect"], [3, 0], atol=0.4)
    usual = pd.DataFrame({"text": [None], "size": X["size"].median(), "room": "Private room"})
    baseline = explanation.predictions["baseline"].iloc[0]
    assert baseline == pytest.approx(probe.predict(usual)[0], abs=0.05)
    shown = re.sub("<[^>]*>", " ", explanation.to_html()).split()
    text = explanation.words.query("row == 0 and column == 'text'")["effect"]
    assert {f"{baseline:.4g}", f"{text.sum():+.3g}", f"{text.max():+.2g}"} <= set(shown)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't pay $1,050.50, café!", ["Don't", "pay", "1,050.50", "café"]),
        ("很好，ok👍", ["很", "好", "ok", "👍"]),
        ("बहुत अच्छा।", ["बहुत", "अच्छा"]),
        ("น้ำดีมาก", ["น้ำดี", "มาก"]),
    ],
)
def test_words(text, words):
    assert [text[start:stop] for start, stop in word_spans(text)] == words


def test_grouped_importance_takes_categories_unseen_at_fit(fit):
    test = tiny.table(50, seed=1)
    test.loc[::3, "place"] = "moon"
    predictor = fit(tiny.table(), hyperparameters=WITH_PROBE)
    assert "other features" in grouped_importance(predictor, test, num_shuffle_sets=2).index
