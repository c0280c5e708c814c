import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from autogluon_case import CASETransformer
from autogluon_case.engine.files.loading import load_tokenizer
from autogluon_case.engine.passes.decoder import SharedPrefixDecoder
from autogluon_case.engine.running import memory
from tests import tiny

TAKES_ANY_CELL = {"check_complex_data": "any value with a text form is read"}


@pytest.fixture(scope="module")
def fitted(transformer):
    return transformer(columns="all").fit(*tiny.features_and_labels())


def context_lines(fitted):
    return load_tokenizer(fitted.encoder_.source).decode(fitted.prefix_ids_).splitlines()[1:]


def test_estimator_checks(transformer):
    check_estimator(
        transformer(n_components=2, context_rows=2), expected_failed_checks=TAKES_ANY_CELL
    )


def test_in_a_pipeline(transformer):
    pipeline = make_pipeline(clone(transformer(n_components=32)), LogisticRegression(max_iter=500))
    pipeline.set_output(transform="pandas").fit(*tiny.features_and_labels(300))
    assert pipeline.score(*tiny.features_and_labels(100, seed=1)) > 0.7
    assert pipeline[:1].get_feature_names_out()[:2].tolist() == ["case_0", "case_1"]


@pytest.mark.parametrize("problem", ["binary", "multiclass", "regression", None])
def test_fit_transform_equals_transform(transformer, problem):
    X = tiny.with_target(problem or "binary")
    y = X.pop("kind")
    estimator = transformer()
    first = estimator.fit_transform(X, y if problem else None)
    memory.vectors.clear()
    pd.testing.assert_frame_equal(first, estimator.transform(X.iloc[::-1]).iloc[::-1], atol=1e-3)
    assert bool(context_lines(estimator)) == bool(problem)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype("category"),
        lambda X: X.astype(object),
        lambda X: X.astype({"size": "float32", "count": "float64"}),
    ],
)
@pytest.mark.parametrize("options", [{}, {"recipe": "paper"}, {"columns": "all"}])
def test_dtypes_do_not_matter(transformer, convert, options):
    X, y = tiny.features_and_labels(40)
    X.loc[3, ["name", "size"]] = None
    plain, other = (
        transformer(**options).fit(X, y),
        transformer(**options).fit(convert(X), y.astype("category")),
    )
    assert other.prefix_ids_ == plain.prefix_ids_
    assert plain.tokenize(convert(X)) == plain.tokenize(X.to_numpy()) == plain.tokenize(X)
    pd.testing.assert_frame_equal(other.transform(convert(X)), plain.transform(X))


def test_an_arrow_table_is_read_as_its_frame(transformer):
    X, y = tiny.features_and_labels(40)
    arrow = pa.Table.from_pandas(X)
    fitted = transformer().fit(arrow, pa.table({"kind": y}))
    assert fitted.feature_names_in_.tolist() == list(X)
    pd.testing.assert_frame_equal(fitted.transform(arrow), transformer().fit_transform(X, y))


def test_columns_are_matched_by_name(fitted):
    X = tiny.features_and_labels(5, seed=1)[0]
    pd.testing.assert_frame_equal(
        fitted.transform(X.iloc[:, ::-1].assign(new=1)), fitted.transform(X)
    )
    with pytest.raises(ValueError, match="'place'"):
        fitted.transform(X.drop(columns="place"))


def test_a_column_blank_at_fit_is_read_later(transformer):
    X, y = tiny.features_and_labels(20)
    fitted = transformer(columns="all").fit(X.assign(note=np.nan), y)
    assert "| unheard of |" in fitted.prompts(X.assign(note="unheard of"))[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.set_axis([*"aabc"], axis=1), y), r"Duplicate column names: \['a'\]"),
        (lambda X, y: (X, y[:-1]), "20 rows and 19 labels"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
    ],
)
def test_bad_tables_fail_before_a_model_is_sought(spoil, message):
    with pytest.raises(ValueError, match=message):
        CASETransformer("/no/such/model").fit(*spoil(*tiny.features_and_labels(20)))


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "best"},
        {"n_components": 0},
        {"depth": 4},
        {"depth": "deep"},
        {"dtype": "int4"},
        {"device": "abacus"},
        {"columns": "name"},
        {"readout": [(2, "last")]},
        {"context_rows": -1},
        {"ray_workers": 0},
    ],
    ids=str,
)
def test_bad_parameters_are_named(transformer, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        transformer(**options).fit(*tiny.features_and_labels(10))


@pytest.mark.parametrize("index", [list(range(40))[::-1], [0] * 40, [f"r{i}" for i in range(40)]])
def test_any_index_is_kept_and_the_frame_untouched(transformer, index):
    X, y = tiny.features_and_labels(40)
    X.columns = range(4)
    moved = X.set_axis(index)
    before = moved.copy()
    out = transformer().fit_transform(moved, y.set_axis(index))
    pd.testing.assert_frame_equal(out, transformer().fit_transform(X, y).set_axis(index))
    pd.testing.assert_frame_equal(moved, before)


@pytest.mark.parametrize("rows", [0, 1, 2049])
def test_any_number_of_rows(fitted, rows):
    X = tiny.features_and_labels(2049, seed=2)[0].head(rows)
    out = fitted.transform(X)
    assert out.shape == (rows, 8)
    memory.vectors.clear()
    pd.testing.assert_frame_equal(out.tail(1), fitted.transform(X.tail(1)), atol=1e-3)


@pytest.mark.parametrize(("rows", "components"), [(1, 1), (2, 1), (5, 4)])
def test_small_tables_give_fewer_components(transformer, rows, components):
    out = transformer().fit_transform(*tiny.features_and_labels(rows))
    assert out.shape == (rows, components)
    assert np.isfinite(out).all(axis=None)


@pytest.mark.parametrize("recipe", ["plain", "paper"])
def test_huge_cells_and_rows_fit_the_window(transformer, recipe):
    X, y = tiny.features_and_labels(12)
    X = X.assign(**{f"long{i}": X["name"] * 200 for i in range(20)})
    X.loc[0, "name"] = "oak " * 2_500_000
    fitted = transformer(recipe=recipe).fit(X, y)
    longest = max(map(len, fitted.encoder_.parts[0].context.prefixes)) + max(
        map(len, fitted.tokenize(X))
    )
    assert longest <= 2048
    assert fitted.encoder_.parts[0].context.rows


def test_two_thousand_columns(transformer):
    X = pd.DataFrame(np.random.default_rng(0).choice(tiny.TREES, (10, 2000)))
    assert len(transformer().fit(X).columns_) == 24
    with pytest.raises(ValueError, match="at most 500 columns"):
        transformer(recipe="paper").fit(X)


def test_the_context_covers_rare_classes_and_skips_unlabelled_rows(transformer):
    X = tiny.features_and_labels(400)[0].drop_duplicates(["name", "place"], ignore_index=True)
    y = pd.Series([f"rare{i}" for i in range(12)] + ["common"] * 150 + [None] * (len(X) - 162))
    fitted = transformer(context_rows=16).fit(X, y)
    assert {line.split(": ")[-1] for line in context_lines(fitted)} == set(y.dropna())
    assert max(fitted.encoder_.parts[0].context.rows) < 162


def test_paper_recipe_is_plain_pca_of_the_last_state(transformer):
    from sklearn.decomposition import PCA

    X = tiny.features_and_labels(60)[0]
    fitted = transformer(recipe="paper").fit(X)
    expected = PCA(8).fit_transform(fitted.embed(X))
    np.testing.assert_allclose(fitted.transform(X), expected, atol=1e-3)


def test_each_distinct_row_is_embedded_once(transformer, embedded, monkeypatch):
    monkeypatch.setattr("autogluon_case.planning.plan.SAMPLE_ROWS", 50)
    X, y = tiny.features_and_labels(100)
    transformer().fit_transform(pd.concat([X, X]), pd.concat([y, y]))
    assert len(embedded) == len(set(embedded))


def test_one_row_predictions_load_and_prime_once(fitted, monkeypatch):
    calls = []
    for name in ("__init__", "prime"):
        real = getattr(SharedPrefixDecoder, name)
        monkeypatch.setattr(
            SharedPrefixDecoder, name, lambda *a, f=real: calls.append(f.__name__) or f(*a)
        )
    memory.models.clear()
    reloaded, rows = pickle.loads(pickle.dumps(fitted)), tiny.table(20, seed=5)
    for row in range(20):
        reloaded.transform(rows.iloc[[row]])
    assert calls == ["__init__", "prime", "prime"]  # The check at loading, then the context.


def test_an_interrupted_fit_leaves_nothing(transformer, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    estimator, (X, y) = transformer(), tiny.features_and_labels(20)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SharedPrefixDecoder, "states", interrupt)
        estimator.fit(X, y)
    with pytest.raises(NotFittedError):
        estimator.transform(X)
    assert estimator.fit_transform(X, y).shape == (20, 8)


def test_saved_for_a_gpu_opens_without_one(fitted):
    reloaded, rows = pickle.loads(pickle.dumps(fitted)), tiny.table(5, seed=3)
    reloaded.device = "cuda:63"
    found = reloaded.transform(rows)
    memory.vectors.clear()
    pd.testing.assert_frame_equal(found, fitted.transform(rows), atol=1e-3)
