import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from autogluon_case import CASEProbeClassifier, CASEProbeRegressor, grouped_importance
from tests import tiny

EXCEPTIONS = {
    "check_complex_data": "any value with a text form is read",
    "check_sample_weight_equivalence_on_dense_data": "ranks and folds count rows, not weights",
}


def raw(n=200, seed=0):
    """The target needs the words, the price, and the date."""
    X, kind = tiny.features_and_labels(n, seed)
    rng = np.random.default_rng(seed)
    price, days = rng.uniform(0, 3000, n).round(2), rng.integers(0, 1000, n)
    X["price"] = [f"${value:,.2f}" for value in price]
    X["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    X["wild"] = rng.random(n) < 0.5
    X.loc[::17, ["size", "place"]] = None
    return X, 2.0 * (kind == "fish") + price / 1000 + days / 300


@pytest.mark.parametrize("kind", [CASEProbeClassifier, CASEProbeRegressor])
def test_estimator_checks(kind, llama):
    check_estimator(kind(llama), expected_failed_checks=EXCEPTIONS)


def test_a_raw_frame_needs_no_preparation(llama, tmp_path):
    X, y = raw()
    probe = CASEProbeRegressor(llama).fit(X, y)
    assert probe.score(*raw(100, seed=1)) > 0.93
    joblib.dump(probe, tmp_path / "probe.joblib")
    reloaded = joblib.load(tmp_path / "probe.joblib")
    for count in (0, 1, 200):
        found = reloaded.predict(X.iloc[:count, ::-1].assign(extra=1))
        np.testing.assert_allclose(found, probe.predict(X)[:count], atol=1e-4)


def test_cross_validation_with_class_names(llama):
    X, y = tiny.features_and_labels()
    assert cross_val_score(CASEProbeClassifier(llama), X, y, cv=3, scoring="roc_auc").min() > 0.95
    fitted = CASEProbeClassifier(llama).fit(X, y.astype("category"))
    assert fitted.classes_.tolist() == ["fish", "tree"]
    assert "kind: fish" in fitted.transformer_.prompts(X.head(1))[0]


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype("category"),
        lambda X: X.astype(object),
        lambda X: X.assign(when=X["when"].dt.strftime("%Y-%m-%d"), count=X["count"].astype(str)),
    ],
)
def test_dtypes_do_not_matter(llama, convert):
    X, y = raw(100)
    plain, other = (CASEProbeRegressor(llama, dtype="float32").fit(f, y) for f in (X, convert(X)))
    np.testing.assert_allclose(other.predict(convert(X)), plain.predict(X), atol=1e-3)
    np.testing.assert_allclose(plain.predict(convert(X)), plain.predict(X), atol=1e-3)


def test_a_table_without_words_loads_no_model():
    X, y = raw()
    assert CASEProbeRegressor("/no/such/model").fit(X[["price", "when"]], y).transformer_ is None


@pytest.mark.parametrize(
    ("labels", "message"), [(["a", None] * 5, "5 rows have no label"), (["a"] * 10, "one class")]
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        CASEProbeClassifier("/no/such/model").fit(tiny.table(10), labels)


def test_grouped_importance(llama):
    probe = CASEProbeClassifier(llama, depth=0).fit(*tiny.features_and_labels())
    X, y = tiny.features_and_labels(100, seed=1)
    found = grouped_importance(probe, X, y)["importance"]
    assert found["CASE"] + found["n-grams"] > 0.1 > found["other features"]
    with pytest.raises(TypeError, match="needs the labels"):
        grouped_importance(probe, X)
