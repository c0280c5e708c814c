"""A reading accounts for the whole cell: its sign, its bound, both of its ends and its words."""

import datetime
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from babel import dates, numbers, units
from hypothesis import given
from hypothesis import strategies as st

from autogluon_case.encoders.ngrams import ngram_columns
from autogluon_case.encoders.table import TableEncoder
from autogluon_case.table.readings.vocabulary import LANGUAGES
from tests import tiny
from tests.test_readings import NAN, described, holds, read, seconds, table_of

IN_THE_DOCS = LANGUAGES[:16]
RNG = np.random.default_rng(0)
SIGNED = np.round(10 ** RNG.uniform(0, 7, 60) * RNG.choice([-1, 1], 60), 2)
COUNTS = np.array([float(f"{x:.2g}") for x in 10 ** RNG.uniform(2, 11, 80)])
WRITERS = {
    "decimal": numbers.format_decimal,
    "scientific": numbers.format_scientific,
    "percent": lambda x, locale: numbers.format_percent(
        x / 100, locale=locale, decimal_quantization=False
    ),
    **{
        f"{code} {kind}": lambda x, locale, code=code, kind=kind: numbers.format_currency(
            x, code, locale=locale, format_type=kind
        )
        for code in ("USD", "EUR", "CHF", "SEK", "PLN", "BRL", "IDR", "UAH")
        for kind in ("standard", "accounting")
    },
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_babels_numbers_and_money_read_back(language):
    values = SIGNED.round() if language in ("id", "zh", "ja", "ko") else SIGNED
    for name, write in WRITERS.items():
        cells = [write(x, locale=language) for x in values]
        np.testing.assert_allclose(read(cells), values, atol=0.51, err_msg=f"{name}: {cells[0]}")


@pytest.mark.parametrize("language", LANGUAGES)
def test_babels_compact_numbers_read_back(language):
    values, options = COUNTS * np.sign(np.resize(SIGNED, 80)), {"fraction_digits": 2}
    for cells in (
        *(
            [
                numbers.format_compact_decimal(x, format_type=kind, locale=language, **options)
                for x in values
            ]
            for kind in ("short", "long")
        ),
        [numbers.format_compact_currency(x, "EUR", locale=language, **options) for x in values],
    ):
        has_digits = [any(map(str.isdigit, cell)) for cell in cells]  # French has a bare "mille".
        np.testing.assert_allclose(read(cells)[has_digits], values[has_digits], err_msg=str(cells))


@pytest.mark.parametrize("length", ["long", "short", "narrow"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_babels_units_read_back(language, length):
    amounts = [1, 2, 3, 5, 12, 21, 1.5, 240, -7]
    for sizes in (
        {"length-kilometer": 1000, "length-meter": 1},
        {"mass-kilogram": 1000, "mass-gram": 1},
        {"duration-hour": 60, "duration-minute": 1},
        {"duration-year": 1},
        {"digital-gigabyte": 1024, "digital-megabyte": 1},
        {"area-square-meter": 1},
        {"speed-kilometer-per-hour": 1},
        {"temperature-celsius": 1},
    ):
        pairs = list(itertools.product(amounts, sizes))
        cells = [units.format_unit(x, unit, length, locale=language) for x, unit in pairs]
        if {cell[-1] for cell in cells} == {"t", "m"}:
            continue  # Nordic hours and minutes could as well be tonnes and metres, or thousands.
        found = table_of(cells).numbers("x")
        assert holds(found[:, :1], [x * sizes[unit] for x, unit in pairs]), cells


@pytest.mark.parametrize("language", IN_THE_DOCS)
def test_babels_dates_read_back(language):
    moments = pd.date_range("2019-01-13 05:30", periods=40, freq="811h7min")
    for form in ("short", "medium", "long", "full"):
        cells = [dates.format_datetime(m, form, locale=language) for m in moments.to_pydatetime()]
        np.testing.assert_array_equal(read(cells), seconds(*moments), err_msg=cells[0])
        cells = [dates.format_date(day, form, locale=language) for day in moments.date]
        np.testing.assert_array_equal(read(cells), seconds(*moments.date), err_msg=cells[0])


NEGATIVES = [
    "-{}",
    "−{}",
    "–{}",
    "‑{}",
    "{}-",
    "{} -",
    "({})",
    "<{}>",
    "[{}]",
    "{} cr",
    "△{}",
    "{} CR",
]
NEGATIVES += ["-${}", "$-{}", "(${})", "$({})", "${}-", "({}) USD", "\u200e-{}"]


@pytest.mark.parametrize("form", NEGATIVES)
def test_a_sign_is_kept(form):
    plain = "${}" if "$" in form else "{} USD" if "USD" in form else "{}"
    cells = [(form if x < 0 else plain).format(f"{abs(x):,.2f}") for x in SIGNED]
    np.testing.assert_allclose(read(cells), SIGNED)


@pytest.mark.parametrize("form", ["-{}", "−{}", "{}-", "({})", "{} CR", "-${}", "$-{}", "(${})"])
def test_a_sign_is_kept_inside_text(form):
    plain, names = "${}" if "$" in form else "{}", tiny.made_up(len(SIGNED), 2)
    amounts = [(form if x < 0 else plain).format(f"{abs(x):.2f}") for x in SIGNED]
    cells = [f"{name} paid {amount} today" for name, amount in zip(names, amounts, strict=True)]
    assert holds(table_of(cells).numbers("x"), SIGNED)


def test_a_dash_or_a_bracket_in_a_title_is_no_sign():
    cells = [f"{name} F-{n} 5 -{n + 7} ({1950 + n})" for n, name in enumerate(tiny.made_up(50, 1))]
    assert np.nanmin(table_of(cells).numbers("x")) >= 0


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["20 min - 30 min", "1h 30m", "10-20 min", "1 to 2 hours"], [1500, 5400, 900, 5400]),
        (["2100 - 2400", "900", "1200"], [2250, 900, 1200]),
        (["$50-70k", "$900-1.2k", "$8k"], [60_000, 1050, 8000]),
        (["-5 - -3", "-5 to 3", "1"], [-4, -1, 1]),
        (["0y 6m", "1y 6m", "3m", "2y"], np.multiply([6, 18, 3, 24], 365 * 86_400 / 12)),
        (["9:00-17:00", "8:30 - 12:30"], [780, 630]),
        (["5'-11\"", '37"', '40"'], [71, 37, 40]),
        (["12 mil", "950", "3 mil"], [12_000, 950, 3000]),
        (["$1.2 mil", "$500,000", "$3 mil"], [1.2e6, 5e5, 3e6]),
        (["12.50 DR", "66.05 CR", "3.00 Dr"], [12.5, -66.05, 3]),
        (["1.2 Cr", "4,500,000"], [1.2e7, 4.5e6]),
        (["－３８５．６", "１，２００", "＜＝５"], [-385.6, 1200, 5]),
        (["1.2 Cr", "3 Cr"], [1.2e7, 3e7]),
        (["1200", "1500", "900", "2000", "150Sq. Yards"], [1200, 1500, 900, 2000, 1350]),
        (["$2.753", "$3.109", "$3"], [2.753, 3.109, 3]),
    ],
)
def test_what_a_column_means(cells, values):
    np.testing.assert_allclose(read(cells), values)


@pytest.mark.parametrize(
    "cell", ["10 cm, 20 cm", "5 kg)", "5 - ", "--5", "<>5", "about 5 or more", "B 5"]
)
def test_a_cell_that_is_not_wholly_explained_is_not_read(cell):
    found = read(["3 cm", "4 cm"], [cell])
    np.testing.assert_array_equal(found, [-5 if cell == "5 - " else NAN])


def test_bounds_are_distinct_and_in_order():
    for cells in (
        ["<5", "<=5", ">5"],
        ["<5", ">=5", ">5"],
        ["<5", "5", ">5"],
        ["<50K", ">50K"],
        ["under 0", "0", "over 0"],
    ):
        assert (np.diff(read(cells).astype(np.float32)) > 0).all()


def test_a_rare_unit_does_not_name_the_column():
    areas = [*map(str, range(900, 2000, 10))]
    assert described([*areas, "300Sq. Yards"]) == described([*areas, "34 Perch"]) == "numbers"
    np.testing.assert_array_equal(read([*areas, "34 Perch"])[-2:], [1990, NAN])
    assert read([*areas, "$1,500"])[-1] == 1500


def test_a_point_in_doubt_is_read_both_ways_and_named():
    table = table_of(["$2.753", "$3.109", "$3"])
    assert holds(table.numbers("x"), [2753, 3109, 3])
    assert "'x' may have its points before decimals or thousands" in table.spec.doubts()[0]


def test_a_range_of_times_is_no_offset():
    cells = ["2021-04-28 9:30-17:00", "2021-04-28 09:30-12:00", "2021-04-28 09:30:00-12:00"]
    table = table_of(cells)
    expected = seconds("2021-04-28 09:30", "2021-04-28 09:30", "2021-04-28 21:30")
    np.testing.assert_array_equal(table.numbers("x")[:, 0], expected)
    np.testing.assert_array_equal(table.numbers("x")[:, 5], [27_000, 9000, 0])


@pytest.mark.parametrize("form", ["{}-{}", "{}:{}x", "{} cm, {} cm", "{}x{}", "{}/{}"])
def test_numbers_are_read_by_position(form):
    sides = RNG.integers(60, 140, (2, 200))
    found = table_of([form.format(*pair) for pair in sides.T]).numbers("x")
    assert holds(found, sides[0])
    assert holds(found, sides[1])


@pytest.mark.parametrize(
    "versions",
    [
        list(itertools.product(range(1, 9), range(1, 13), (10, 21, 29))),
        list(itertools.product(range(3), range(25), range(3))),
        list(itertools.product(range(3, 7), range(20))),
    ],
    ids=["like dates", "three parts", "like decimals"],
)
@pytest.mark.parametrize("prefix", ["", "v"])
def test_versions_are_in_their_order(versions, prefix):
    found = table_of([prefix + ".".join(map(str, each)) for each in versions]).numbers("x")
    assert any((np.diff(column) > 0).all() for column in found.T)


def test_salaries_that_look_like_postcodes_are_read_both_ways():
    table = table_of([*map(str, range(30_000, 150_000, 1000))] * 2 + ["unknown"] * 8)
    assert table.spec.amounts() == ngram_columns(table) == ["x"]


@pytest.mark.parametrize("write", [lambda row: row, json.dumps, str])
def test_objects_give_a_column_for_each_common_key(write):
    width, height, days = *RNG.integers(100, size=(2, 60)), pd.date_range("2021-01-01", periods=60)
    rows = [
        {"size": {"w": int(w), "h": f"{h} cm"}, "made": f"{day:%b %d, %Y}", "wood": "ab"[w % 2]}
        for w, h, day in zip(width, height, days, strict=True)
    ]
    shuffled = [dict(reversed(row.items())) if n % 2 else row for n, row in enumerate(rows)]
    table = table_of([*map(write, shuffled)])
    for expected in (width, height, seconds(*days)):
        assert holds(table.numbers("x"), expected)
    assert any(abs(np.corrcoef(c, width % 2)[0, 1]) > 0.99 for c in table.numbers("x").T if c.std())
    assert table.texts("x") == table_of(rows).texts("x") == table.spec.read(table.frame).texts("x")
    np.testing.assert_array_equal(table.numbers("x"), table_of(rows).numbers("x"))


MEANINGS = [
    f"{form} kg"
    for form in ["{0}", "-{0}", "<{0}", "≤{0}", ">{0}", "{0}+", "~{0}", "{0}-{1}", "{1}-{0}"]
]
MEANINGS += ["{0} g", "{0} €", "{0} apples", "{0}, {1}", "{0}/{1}", "{0}.5 kg", "{0}.5.1", "free"]


@given(st.lists(st.sampled_from(MEANINGS), min_size=2, unique=True), st.integers(1, 40))
def test_cells_that_mean_different_things_give_the_heads_different_inputs(forms, usual):
    """The first form is ``usual`` times as common as each other. Every cell comes twice."""
    cells = {form.format(n, n + 4) for form in forms for n in (3, 5)}
    cells |= {forms[0].format(n, n + 4) for n in range(20, 20 + 5 * usual)}
    table = table_of(sorted(cells) * 2)
    blocks = TableEncoder.fit(table).encode(table)
    inputs = pd.concat([pd.DataFrame(block) for block in blocks.values()], axis=1)
    assert len(inputs.drop_duplicates()) == len(cells)


def test_typed_dates_and_durations_read_as_their_texts():
    assert read([datetime.timedelta(hours=-1), datetime.timedelta(days=2)]).tolist() == [
        -3600,
        172_800,
    ]


def test_an_amount_inside_text_keeps_its_sign_though_it_looks_like_a_year():
    amounts = np.arange(1900.25, 2100, 5) * np.resize([-1, 1], 40)
    cells = [f"{name} owes {x}" for name, x in zip(tiny.made_up(40, 1), amounts, strict=True)]
    assert holds(table_of(cells).numbers("x"), amounts)
