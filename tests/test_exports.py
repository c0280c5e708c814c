"""Columns as real exports hold them, through the one line and through the estimators."""

import numpy as np
import pandas as pd
import pytest
import time_machine
from autogluon.features.generators import AutoMLPipelineFeatureGenerator, BulkFeatureGenerator
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from autogluon_case import (
    CASEFeatureGenerator,
    CASEProbeClassifier,
    CASEProbeRegressor,
    CASETransformer,
    explain,
    grouped_importance,
    prompt_text,
)
from tests import spellings, tiny
from tests.test_readings import messy

N, TRAIN = 400, 300
PROBE = {"CASE-PROBE": {}}


def deciding(kind):
    """One column, which decides the target."""
    rng = np.random.default_rng(0)
    share = rng.random(N)
    whole, days = (
        (share * 20_000).astype(int),
        np.datetime64("2019-01-01") + (share * 900).astype(int),
    )
    if kind.startswith("placeholders"):
        days[::12], share[::12] = np.datetime64("9999-12-31"), 0.5
    ids, vectors = rng.integers(10, 40, (N, 4)), rng.normal(size=(N, 48))
    if "ids" in kind:
        share = rng.normal(size=40)[ids].sum(axis=1) + 0.0
    if kind == "vectors":
        share = vectors @ rng.normal(size=48)
    cells = {
        "US dates": [day.strftime("%m/%d/%Y") for day in days.tolist()],
        "day first": [day.strftime("%d/%m/%Y") for day in days.tolist()],
        "placeholders": [str(day) for day in days],
        "placeholders, typed": days.astype("M8[s]"),
        "timedelta": pd.to_timedelta(whole, "s"),
        "clock": [spellings.clock(s) for s in whole],
        "abridged": [spellings.abridged(n) for n in whole],
        "pounds": [f"£{n + 30_000:,}" for n in whole],
        "inside": [
            f"{name} drive {n} MB new" if n < 9000 else f"{name} drive {n / 1024:.2f} GB new"
            for name, n in zip(tiny.made_up(N, 1), whole, strict=True)
        ],
        "ids": [" ".join(map(str, row)) for row in ids],
        "typed ids": ids.tolist(),
        "vectors": list(vectors),
    }[kind]
    return pd.DataFrame({"column": cells, "noise": rng.normal(size=N), "kind": share})


KINDS = ["US dates", "day first", "placeholders", "placeholders, typed", "timedelta", "clock"]
KINDS += ["abridged", "pounds", "inside", "ids", "typed ids", "vectors"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_probe_and_the_trees_read_it(fit, generator, llama, kind):
    train, test = deciding(kind)[:TRAIN], deciding(kind)[TRAIN:]
    models = PROBE | {"XT": {"n_estimators": 20}}
    ours = generator(depth=0)
    predictor = fit(
        train, init={"eval_metric": "r2"}, feature_generator=ours, hyperparameters=models
    )
    scores = predictor.leaderboard(test).set_index("model")["score_test"]
    assert scores["CASEProbe"] > 0.85
    assert scores["ExtraTrees"] > (0.25 if kind in ("ids", "typed ids", "vectors") else 0.85)
    assert predictor.predict(test[:1]).item() == pytest.approx(
        predictor.predict(test).iloc[0], abs=1e-3
    )
    X, y = train.drop(columns="kind"), train["kind"]
    assert CASEProbeRegressor(llama, depth=0).fit(X, y).score(test, test["kind"]) > 0.85


def test_no_reader_and_no_n_gram_of_ours_reads_markup(fit):
    plain = tiny.table()
    marked = plain.assign(name=plain["name"].map(spellings.in_markup))
    first, second = (fit(frame, hyperparameters=PROBE) for frame in (plain, marked))
    ours = (each.transform_features(marked).filter(like="case_") for each in (first, second))
    pd.testing.assert_frame_equal(*ours)
    assert prompt_text(second, marked[:3]) == prompt_text(first, plain[:3])
    assert "span" not in set(explain(second, marked[:1]).words["word"])


def test_the_language_model_reads_one_spelling(transformer):
    frame = pd.DataFrame(
        {"day": ["04/28/2021", "unknown", "05/01/2021"], "pay": ["$3.4k", "$7", "$2M"]}
    )
    prompts = transformer(columns="all").fit(frame).prompts(frame)
    assert " 2021-04-28 | 3400 $ |" in prompts[0]
    assert " unknown | 7 $ |" in prompts[1]


@pytest.mark.parametrize("where", ["inside ours", "inside another"])
def test_a_nested_generator_gets_whole_vectors(fit, generator, where):
    frame = deciding("vectors")
    frame["column"] = [np.append(np.zeros(300), vector) for vector in frame["column"]]
    inner = generator(base=False, depth=0, columns=["column"])
    ours = BulkFeatureGenerator([[AutoMLPipelineFeatureGenerator(), inner]])
    ours = generator(base=inner, columns=["noise"], depth=0) if where == "inside ours" else ours
    predictor = fit(frame[:TRAIN], feature_generator=ours, hyperparameters=PROBE)
    assert predictor.evaluate(frame[TRAIN:])["r2"] > 0.8
    assert grouped_importance(predictor, frame[TRAIN:], num_shuffle_sets=1).index[0] == "vectors"


DRIFTS = {
    "flag": [[0, 1], [False, True], ["no", "Yes"], [0.0, 1.0], ["FALSE", "true"]],
    "day": [["04/28/2021", "04/30/2022"], pd.to_datetime(["2021-04-28", "2022-04-30"])],
    "pay": [[1200.5, 7.0], ["1,200.50", "7"]],
    "postcode": [["01234", "98765"], [1234, 98765]],
}


@pytest.mark.parametrize("at_fit", [0, 1])
def test_another_dtype_at_prediction_changes_nothing(fit, at_fit):
    codes = np.random.default_rng(0).integers(2, size=(len(DRIFTS), 120))

    def frame(number):
        spelt = {name: pd.Index(forms[number % len(forms)]) for name, forms in DRIFTS.items()}
        return pd.DataFrame({n: spelt[n][own] for n, own in zip(spelt, codes, strict=True)})

    train = frame(at_fit).assign(kind=codes.T @ [1.1, 2.3, 4.5, 8.7])
    predictor = fit(train, init={"problem_type": "regression"})
    for model in (CASEProbeRegressor().fit(frame(at_fit), train["kind"]), predictor):
        expected = model.predict(frame(at_fit))
        assert np.corrcoef(expected, train["kind"])[0, 1] > 0.95
        for number in range(5):
            np.testing.assert_allclose(model.predict(frame(number)), expected, atol=1e-6)


OF_NO_DAY = {
    "opening hours": [f"{h}:30-{h + 9}:00" for h in range(5, 16)],
    "times or words": [*(f"{h}:15" for h in range(9)), *tiny.made_up(9, 1)],
    "times or dates": [*(f"{h}:15" for h in range(9)), *(f"2021-03-1{d}" for d in range(9))],
    "today": ["today", "now", "yesterday", "last week"],
    "two values": ["9:30-17:00", "10:00-18:00"],
}


@pytest.mark.parametrize("dtype", [object, "category", "string"])
@pytest.mark.parametrize("kind", OF_NO_DAY)
def test_the_day_of_a_prediction_changes_no_feature(llama, kind, dtype):
    X = pd.DataFrame({"open": [*OF_NO_DAY[kind] * 10]}).assign(size=lambda X: X.index)
    generator = CASEFeatureGenerator(llama, depth=0, verbosity=0)
    with time_machine.travel("2030-03-04 12:00"):
        at_fit = generator.fit_transform(X, X["size"] % 2)
    with time_machine.travel("2031-07-09 15:00"):
        later = generator.transform(X.astype({"open": dtype}))
    stock = generator.base_.features_out
    assert at_fit["open"].nunique() > 1 or kind == "today"
    pd.testing.assert_frame_equal(later[stock], at_fit[stock])


def test_the_order_of_rows_and_columns_changes_no_prediction(llama):
    X = messy(150)
    y = X["size"] + X["flag"] + np.random.default_rng(1).normal(size=len(X))
    other = X.sample(frac=1, random_state=1).iloc[:, ::-1]
    first, second = (CASEProbeRegressor(llama).fit(f, y[f.index]).predict(X) for f in (X, other))
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_texts_that_differ_late_keep_their_own_labels(llama):
    X, y = tiny.features_and_labels(60)
    texts = ("Dear customer, " * 8000 + X["name"].str.split().str[-1]).tolist()
    assert CASEProbeClassifier(llama, depth=0).fit(texts, y).score(texts, y) > 0.95


FORMS = {
    "list": lambda frame: frame["text"].tolist(),
    "array": lambda frame: frame["text"].to_numpy(str),
    "series": lambda frame: frame["text"].rename(None),
    "dicts": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_estimators_take_texts_as_the_frame_that_they_spell(transformer, llama, form):
    X, y = tiny.features_and_labels(60)
    spelt = FORMS[form](X := X[["name"]].set_axis(["text"], axis=1))
    for make, method in (
        (transformer, "transform"),
        (lambda: CASEProbeClassifier(llama), "predict_proba"),
    ):
        expected, fitted = getattr(make().fit(X, y), method)(X), make().fit(spelt, y)
        for rows in (spelt, X, X["text"].tolist()):
            np.testing.assert_allclose(getattr(fitted, method)(rows), expected, atol=1e-5)
        assert len(getattr(fitted, method)([])) == 0
    assert (
        cross_val_score(make_pipeline(CASEProbeClassifier(llama, depth=0)), spelt, y, cv=2).min()
        > 0.8
    )


def test_a_dict_may_leave_out_a_value(llama):
    X, y = tiny.features_and_labels(60)
    fitted = CASEProbeClassifier(llama, depth=0).fit(X.to_dict("records"), y)
    row = X.drop(columns="size").iloc[0].to_dict()
    assert fitted.predict_proba([row]) == pytest.approx(
        fitted.predict_proba(X[:1].assign(size=None))
    )
    with pytest.raises(ValueError, match="lacks these columns"):
        fitted.predict([{"other": 1}])
    with pytest.raises(ValueError, match="list of texts, got a str"):
        CASETransformer(llama).fit("one text")


def test_the_summary_says_how_each_column_was_read(fit, llama, log):
    X = messy(100).assign(serial=[f"C{n}" for n in range(100)])
    X["month"] = [f"01/{1 + n % 12:02}/{2000 + n // 12}" for n in range(100)]
    fit(X.assign(kind=X["size"] > 0), init={"verbosity": 2})
    lines = next(line for line in log if line.startswith("CASE summary")).split("\n\t")
    for part in ("text out of markup: ['page']", "dates, month first: ['day']", "tags: ['ids']"):
        assert part in lines[1]
    assert lines[2:4] == [
        "Left to AutoGluon's own features: ['flag', 'size']",
        "Read by nothing: ['serial']",
    ]
    assert any(
        "'month' may have the day or the month first" in x and "dayfirst" in x for x in lines
    )
    log.clear()
    readings = CASEProbeRegressor(llama, depth=0).fit(X, X["size"]).readings_
    assert (readings["length"], readings["month"]) == ("durations", "dates in doubt")
    assert any("'month' may have" in line for line in log)
