"""A feed that changes after the fit is read as before, or gets one warning; and in any batch."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from autogluon_case import CASEProbeRegressor, CASETransformer, TimeBudgetError, novelty
from autogluon_case.planning import budget
from autogluon_case.plugin.seam import generator_of
from autogluon_case.table.column import Column
from autogluon_case.table.spec import Table
from tests import tiny
from tests.conftest import QUICK_TREES
from tests.test_readings import NAN, read, table_of


def cars(n, seed=0):
    rng = np.random.default_rng(seed)
    make = rng.choice(["Audi", "BMW", "Land Rover", "McLaren"], n)
    names = np.char.title(rng.choice([*tiny.FISH, *tiny.TREES], (n, 2)))
    frame = pd.DataFrame(
        {
            "make": make,
            "name": [f"{one} {two} TDI Estate" for one, two in names],
            "power": rng.normal(100, 20, n).round(1),
            "price": [f"${x:,}" for x in rng.integers(10, 30, n) * 100],
            "code": rng.choice(["13", "7", "x1"], n),
        }
    )
    return frame, frame["power"] + 30 * (make == "BMW") + 20 * (frame["code"] == "13")


CHANGES = {
    "upper case": lambda X: X.assign(make=X["make"].str.upper(), name=X["name"].str.upper()),
    "lower case": lambda X: X.assign(make=X["make"].str.lower(), name=X["name"].str.lower()),
    "spaces": lambda X: X.assign(make=" " + X["make"], name=X["name"].str.replace(" ", "  ")),
    "a unit": lambda X: X.assign(power=X["power"].astype(str) + " bhp"),
    "a currency": lambda X: X.assign(price=X["price"].str.strip("$") + " USD"),
}


@pytest.fixture(scope="module")
def probe(llama):
    return CASEProbeRegressor(llama, dtype="float32").fit(*cars(150))


@pytest.fixture(scope="module")
def predictor(tmp_path_factory, generator):
    from autogluon.tabular import TabularPredictor

    (X, y), path = cars(150), str(tmp_path_factory.mktemp("cars") / "saved")
    options = {
        "feature_generator": generator(),
        "hyperparameters": QUICK_TREES | {"CASE-PROBE": {}},
    }
    return TabularPredictor("y", path=path, verbosity=0).fit(X.assign(y=y), **options)


def features(predictor, rows):
    return predictor.transform_features(rows).drop(columns="__case_blocks__")


@pytest.mark.parametrize("change", CHANGES)
def test_case_spacing_and_an_added_unit_change_nothing(probe, predictor, change, log):
    changed = CHANGES[change](rows := cars(40, seed=1)[0])
    np.testing.assert_array_equal(probe.predict(changed), probe.predict(rows))
    pd.testing.assert_frame_equal(features(predictor, changed), features(predictor, rows))
    assert not [line for line in log if "has changed" in line]


def test_case_that_told_cells_apart_at_fit_still_does():
    cells = ["us"] * 200 + ["US", "Them", "Them"]
    assert table_of(cells).texts("x") == cells
    fuels = ["Petrol", "Diesel"] * 99 + ["LPG"]
    assert table_of(fuels).texts("x") == fuels
    shouts = [name.upper() if n % 5 == 0 else name for n, name in enumerate(tiny.made_up(99, 3))]
    assert table_of(shouts).spec.read(pd.DataFrame({"x": ["NEW ONE"]})).texts("x") == ["NEW ONE"]


def test_a_unit_is_not_added_where_the_fit_leaves_doubt():
    found = read(np.linspace(0, 1, 30), ["0.5 kg", "50%", "0.5 mil", "0.5 тыс.", "0.0005k"])
    np.testing.assert_array_equal(found, [0.5, NAN, 500_000, NAN, 0.5])


@pytest.mark.parametrize(
    ("column", "cell"), [("power", "high"), ("price", "1200 €"), ("make", "Autoliitto")]
)
def test_cells_that_cannot_be_read_get_one_warning(probe, predictor, column, cell, log):
    rows = cars(40, seed=1)[0].astype(object)
    rows.loc[:19, column] = cell
    for model in (pickle.loads(pickle.dumps(probe)), type(predictor).load(predictor.path, 2)):
        log.clear()
        model.predict(rows), model.predict(rows)
        (warning,) = [line for line in log if "has changed" in line]
        assert f"Column {column!r}" in warning
        assert "50%" in warning
        assert repr(cell) in warning


def test_rows_like_those_of_the_fit_get_no_warning():
    titles = tiny.made_up(3000, 2)

    def draw(n, seed):
        rng = np.random.default_rng(seed)
        prices = np.where(rng.random(n) < 0.04, "on request", rng.integers(999, size=n).astype(str))
        names = [f"n{x}a" for x in rng.zipf(1.2, n)]
        return pd.DataFrame({"price": prices, "name": names, "title": rng.choice(titles, n)})

    spec = Table.judge(draw(400, 100)).spec
    for seed, count in itertools.product(range(30), (1, 12, 300)):
        table = spec.read(draw(count, seed))
        assert [*map(table.change_in, table.frame)] == [""] * 3


ODD = {
    "make": ["AUDI", 7, None, "Saab"],
    "power": [140, "140.0 bhp", None, "high", True],
    "price": [1200, 1200.5, "1200", "$1,200", None, "<$900"],
    "code": [13, 13.0, "13", 7.5, None, "x1", True],
}


def test_a_cells_features_do_not_depend_on_its_batch(predictor):
    usual = cars(1)[0].iloc[0].to_dict()
    for name, cells in ODD.items():
        alone = [features(predictor, pd.DataFrame([usual | {name: cell}])) for cell in cells]
        for picked in (
            range(len(cells)),
            [n for n, c in enumerate(cells) if type(c) not in (str, bool)],
        ):
            batch = features(predictor, pd.DataFrame([usual | {name: cells[n]} for n in picked]))
            expected = pd.concat([alone[n] for n in picked], ignore_index=True)
            pd.testing.assert_frame_equal(batch, expected, atol=1e-4, check_dtype=False)
    as_text, as_number = (pd.DataFrame([usual | {"code": code}]) for code in ("13", 13))
    pd.testing.assert_frame_equal(features(predictor, as_number), features(predictor, as_text))


@pytest.mark.parametrize("model", ["probe", "predictor"])
def test_novelty_names_the_strange_column(model, request):
    model, rows = request.getfixturevalue(model), cars(200, seed=1)[0].set_axis(range(5, 205))
    usual = novelty(model, rows, by_column=True)
    assert list(usual) == list(rows)
    assert usual.index.equals(rows.index)
    assert ((usual > 0.95).mean() < 0.12).all()
    for name, cell in {"power": 1e9, "price": "$9", "make": "Saab", "name": "qq zz"}.items():
        found = novelty(model, rows[:20].assign(**{name: cell}), by_column=True)
        assert (found[name] > 0.95).all()
        pd.testing.assert_frame_equal(found.drop(columns=name), usual[:20].drop(columns=name))
    assert (novelty(model, rows[:20].assign(power=1e9)) == 1).all()


@pytest.fixture
def slow_cells(monkeypatch):
    """A column of text takes a second to judge. It returns the names of those that were."""
    judged, judge = [], Column.judge
    monkeypatch.setattr(budget, "system_clock", lambda: float(len(judged)))
    monkeypatch.setattr(Column, "judge", lambda cells: judged.append(cells.name) or judge(cells))
    return judged


def dollars():
    amounts = np.random.default_rng(0).integers(5, size=(60, 20))
    return pd.DataFrame(amounts).map("${}".format).add_prefix("x"), amounts[:, -1]


@pytest.mark.parametrize("kind", [CASEProbeRegressor, CASETransformer])
def test_an_estimator_refuses_at_once_cells_that_it_cannot_read_in_time(slow_cells, kind):
    with pytest.raises(TimeBudgetError, match="reading the cells needs about 20 s"):
        kind(time_limit=5).fit(*dollars())
    assert len(slow_cells) == 1


def test_a_predictor_leaves_them_to_autogluon(slow_cells, fit):
    X, y = dollars()
    predictor = fit(X.assign(kind=y), time_limit=15, init={"problem_type": "regression"})
    assert 0 < len(generator_of(predictor).amounts_) == len(slow_cells) <= 5
    assert set(X) <= set(predictor.features("transformed"))
