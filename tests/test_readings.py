"""A value written in any supported spelling reads back, and nothing else is taken for one."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autogluon_case.plugin.stock_cells import StockCells
from autogluon_case.table.frames import row_hashes
from autogluon_case.table.languages import kind_of_text
from autogluon_case.table.readings.markup import text_of
from autogluon_case.table.spec import Table
from tests import spellings, tiny

NAN = np.nan
NAMES = tiny.made_up(200, 1)


def table_of(cells):
    return Table.judge(pd.DataFrame({"x": pd.Series(cells, dtype=getattr(cells, "dtype", object))}))


def read(cells, then=None):
    """The first number of each cell; or of the cells ``then``, after a fit on those."""
    table = table_of(cells)
    if then is not None:
        table = table.spec.read(pd.DataFrame({"x": then}))
    return table.numbers("x")[:, 0]


def described(cells):
    return table_of(cells).spec["x"].describe()


def seconds(*dates):
    return [NAN if d is None else pd.Timestamp(d, tz="UTC").timestamp() for d in dates]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('<div style="a:b"><span>Fish</span> &amp; chips</div>', "Fish & chips"),
        ("<p>one</p><p>two<br>three<br/><b>f</b>our</p>", "one two three four"),
        ("<style>p {a: b}</style><!-- x --><h1>Title</h1><script>a<b</script>", "Title"),
        ('<a href="x?a>b" target=_blank>link</a>, <img src=a.png>', "link, x?a>b"),
        (
            "<a HREF=a.org>one</a> <a href='b?c&amp;d'>2</a> <a href=a.org>3</a>",
            "one 2 3 a.org b?c&d",
        ),
        ("<item><name>oak</name><age>7</age></item>", "oak 7"),
        ("&lt;p&gt;escaped &amp;amp; twice&lt;/p&gt;", "escaped & twice"),
        ("<p>why</p><pre><code>f(&quot;&lt;b&gt;&quot;);</code></pre>", 'why f("<b>");'),
        ("<p>if x<y then List<String></p>", "if x<y then List<String>"),
        ('<div class="a">cut short <span sty', "cut short"),
        ("caf&eacute; &#39;x&#x27;", "café 'x'"),
    ],
)
def test_markup_is_reduced_to_its_text(cell, text):
    assert text_of(cell) == text


@pytest.mark.parametrize(
    "cell",
    [
        "a <b and c> d, I <3 you, AT&T, R&D; x?a=1&copy=2",
        "How do I centre a <div>?  Mail <anna@example.org>",
        "#include <vector>\nstd::map<int, List<String>> m;",
        'print("<b>hi</b>")',
        "function A() {\n  return <div>hi</div>;\n}",
        "s = '<li>' + x + '</li>';",
        "<eos> </s> <|endoftext|>",
    ],
)
def test_code_and_stray_signs_stay(cell):
    assert text_of(cell) == cell


def test_a_column_of_code_keeps_its_pages():
    cells = [f"def {name}(): pass" for name in NAMES] + ["<p>hi</p>"]
    assert table_of(cells).texts("x") == cells


@given(st.lists(st.text("ab<>&;'\"=/ é語", min_size=1).filter(str.strip), min_size=1))
def test_any_text_reads_back_from_markup(words):
    text = " ".join(" ".join(words).split())
    assert text_of(spellings.in_markup(text)) == text


@given(
    st.lists(
        st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2060, 1, 1)), max_size=9
    ),
    st.sampled_from(spellings.DATES),
    st.sampled_from(["", *spellings.TIMES]),
)
def test_any_date_reads_back(moments, date, time):
    moments = pd.DatetimeIndex([*moments, "1999-04-28", "1998-01-31"]).floor("s" if time else "D")
    cells = [moment.strftime(date + time) for moment in moments.to_pydatetime()]
    np.testing.assert_array_equal(read(cells), seconds(*moments))
    np.testing.assert_array_equal(table_of(cells).numbers("x"), table_of(moments).numbers("x"))
    parts = [moments.month, moments.day, moments.dayofweek, moments.hour]
    np.testing.assert_array_equal(table_of(cells).numbers("x")[:, 1:].T, parts)


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("Apr 28th, 2021", "2021-04-28"),
        ("28 de abril de 2021", "2021-04-28"),
        ("28. März 2021", "2021-03-28"),
        ("1er août 2021", "2021-08-01"),
        ("28 апреля 2021 г.", "2021-04-28"),
        ("Sept. 2021", "2021-09-01"),
        ("Apr-21", "2021-04-01"),
        ("Apr 21", None),
        ("04/2021", "2021-04-01"),
        ("Wed Apr 28 10:00:00 +0200 2021", "2021-04-28 08:00"),
        ("2021-04-28T10:00:00.5-03:30", "2021-04-28 13:30:00.5"),
        ("4/28/2021 12:05 am", "2021-04-28 00:05"),
        (datetime.date(2021, 4, 28), "2021-04-28"),
        ("1503-06-09", "1503-06-09"),
        *[(cell, None) for cell in ("now", "0000-00-00", "0001-01-01", "1000-01-01", "9999-12-31")],
    ],
)
def test_less_usual_dates(cell, moment):
    np.testing.assert_array_equal(read(["2020-01-01", "2020-01-02"], [cell]), seconds(moment))


@pytest.mark.parametrize("form", ["typed", "objects", "%Y-%m-%d", "%m/%d/%Y"])
def test_placeholder_dates_are_gaps(form):
    days = np.arange("2021-01-01", "2021-03-01", dtype="M8[D]")
    expected, days[::12] = np.array(seconds(*days)), np.datetime64("9999-12-31")
    expected[::12] = NAN
    cells = {"typed": days.astype("M8[s]"), "objects": days.tolist()}.get(form)
    cells = [day.strftime(form) for day in days.tolist()] if cells is None else cells
    np.testing.assert_array_equal(read(cells), expected)


def test_one_cell_of_thousands_settles_the_order_for_good():
    cells = [f"{d}/{m}/{y}" for y in range(1900, 2020) for m in range(1, 13) for d in range(1, 13)]
    assert described(cells) == "dates in doubt"
    assert read([*cells, "13/1/2020"], ["3/4/2021"]) == seconds("2021-04-03")
    assert read([*cells, "1/13/2020"], ["3/4/2021"]) == seconds("2021-03-04")
    assert described([*cells, "13/1/2020", "1/13/2020"]) == "dates in doubt"
    days = pd.date_range("2019-01-01", "2022-12-31")
    np.testing.assert_array_equal(read(days.strftime("%y-%m-%d")), seconds(*days))
    np.testing.assert_array_equal(read(days.strftime("%d-%m-%y")), seconds(*days))


def test_a_date_in_doubt_at_prediction_is_not_guessed(log):
    found = read(["2020-01-01", "2020-01-02"], ["03/04/2021", "04/28/2021"])
    np.testing.assert_array_equal(found, seconds(None, "2021-04-28"))
    assert any("'x'" in line and "03/04/2021" in line and "dayfirst" in line for line in log)


@given(
    st.lists(st.integers(0, 10**6), min_size=2, max_size=9, unique=True),
    st.sampled_from([*spellings.DURATIONS.values(), lambda s: datetime.timedelta(seconds=s)]),
)
def test_any_duration_reads_back(lengths, write):
    lengths = [*lengths, 61]
    np.testing.assert_allclose(read([write(s) for s in lengths]), lengths)
    np.testing.assert_allclose(read(pd.to_timedelta(lengths, "s"), [write(90)]), [90])


@given(st.lists(st.floats(-1e9, 1e9), max_size=9), st.sampled_from([",.", ".,", " ,"]))
def test_any_amount_reads_back(amounts, marks):
    amounts = [*amounts, 1, 2]
    cells = [f"{a:,.2f} EUR".translate(str.maketrans(",.", marks)) for a in amounts]
    np.testing.assert_allclose(read(cells), amounts, atol=0.0051)


@given(
    st.lists(st.integers(0, 10**11), min_size=2, max_size=9, unique=True),
    st.sampled_from(["{}", "${}", "{} views", "{}+", "{} €"]),
)
def test_any_abridged_count_reads_back(counts, form):
    counts = [*counts, 780, 3400]
    cells = [form.format(spellings.abridged(count)) for count in counts]
    np.testing.assert_allclose(read(cells), counts, rtol=1e-5)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,234.56", "$7", "-$2.50", "($3.00)"], [1234.56, 7, -2.5, -3]),
        (["12,50", "1.234,5", "3"], [12.5, 1234.5, 3]),
        (["45 kg", "4.5kg", "1 200 KG"], [45, 4.5, 1200]),
        (["7%", "12.5 %", "−1%"], [7, 12.5, -1]),
        (["1\u202f234,56 €", "0,5 €"], [1234.56, 0.5]),
        (["1,050", "2,300,000", "12,34,567"], [1050, 2300000, 1234567]),
        (["1.050", "1e-3"], [1.05, 0.001]),
        (["£48,000", "£102,500"], [48000, 102500]),
        (["48.000 €", "950 €"], [48000, 950]),
        (["1,050", "2,300", "7"], [1050, 2300, 7]),
        (["$40M", "$55M", "$1B", "$2.5 million"], [4e7, 5.5e7, 1e9, 2.5e6]),
        (["40M", "1B"], [4e7, 1e9]),
        (["780", "950", "1.2m"], [780, 950, 1.2e6]),
        (["5 m", "7", "9 m", "1.2 km"], [5, 7, 9, 1200]),
        (["45m", "2h", "2h30", "3:45"], [2700, 7200, 9000, 225]),
        (["2 days ago", "1 week ago"], [172_800, 604_800]),
        (["90 sq.ft.", "99 sq ft", "9.290304 Sq. Meter"], [90, 99, 100]),
        (["9:30 pm", "12:15 AM"], [77400, 900]),
        (["₹ 5.5 Lakh", "Rs. 1.2 Cr"], [5.5e5, 1.2e7]),
        (["3.4万", "780"], [34000, 780]),
        (["16 GB", "8GB", "4 GB", "512 MB", "1 TB"], [16, 8, 4, 0.5, 1024]),
        (["75CL", "70CL", "750ML", "1.5L"], [75, 70, 75, 150]),
        (["45 kg", "50 kg", "100 lb"], [45, 50, 45.359237]),
        (["5'11\"", "6 ft 1 in", '37"', '40"'], [71, 73, 37, 40]),
        (["1 review", "12 reviews", "unknown", "-", None], [1, 12, NAN, NAN, NAN]),
    ],
)
def test_amounts(cells, numbers):
    np.testing.assert_allclose(read(cells), numbers)


def test_a_reading_does_not_change_with_the_batch():
    assert read(["$40M", "$55M"], ["$1B", "$900k", "7"]).tolist() == [1e9, 9e5, 7]
    assert read(["12,5", "3,25"], ["1,050", "1.050", 2.5]).tolist() == [1.05, 1050, 2.5]
    assert read([1.5, 2, 3], [True, "1,200"]).tolist() == [1, 1200]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n % 3}.{n % 11}.{n % 13}" for n in range(200)],
        [f"10.0.{n % 9}.{n}" for n in range(200)],
        [f"{n}{'ABCDEF'[n % 6]}" for n in range(200)],
        [f"{n} {name} Street" for n, name in enumerate(NAMES)],
        [f"{'$€'[n % 2]}{n}" for n in range(200)],
        [f"555-{n:03}-{7 * n:04}" for n in range(200)],
        ["60s", "70s", "80s"],
        ["May", "June", "July"],
        ["1", "2", "Studio", "Loft"],
    ],
    ids=lambda cells: cells[-1],
)
def test_what_only_looks_like_a_number_or_a_date(cells):
    assert not table_of(cells).spec["x"].reading.is_whole_cell


def test_distinct_values_stay_distinct():
    for cells in (["f", "n", "y"], [str(10**18 + n) for n in range(5)]):
        table = table_of(cells * 9)
        given = StockCells.fit(table.frame, table)(table.frame, table)
        assert given["x"].nunique() == table.hashes().nunique() == len(cells)


def holds(numbers, expected):
    """Some column of ``numbers`` is ``expected``, in some unit."""
    return any(
        np.allclose(c * expected[0], np.multiply(expected, c[0])) and c[0] for c in numbers.T
    )


def test_numbers_inside_short_text():
    rng, n = np.random.default_rng(0), len(NAMES)
    ram, disk = rng.choice([0.5, 4, 8, 16], n), rng.choice([8, 256, 512, 1024], n)
    inches, generation, abv = rng.integers(11, 40, n), rng.integers(4, 14, n), rng.uniform(9, 15, n)

    def size(gb):
        return "512 MB" if gb < 1 else "1TB" if gb == 1024 else f"{gb:g} GB"

    parts = [
        [f"{size(r)} RAM", f"{size(d)} SSD", f'{i}" screen', f"{g}th Gen", f"ABV {a:.2f}%"]
        for r, d, i, g, a in zip(ram, disk, inches, generation, abv, strict=True)
    ]
    table = table_of(
        [" ".join([x, *rng.permutation(p)]) for x, p in zip(NAMES, parts, strict=True)]
    )
    assert table.spec["x"].kind == "words"
    for expected in (ram, disk, inches, generation, abv.round(2)):
        assert holds(table.numbers("x"), expected)


def test_both_ends_of_a_range():
    lows = np.arange(20, 120)
    numbers = table_of([f"${low}k - ${2 * low:,},000" for low in lows]).numbers("x")
    assert numbers[0].tolist() == [30_000, 20_000, 40_000]


@given(st.sampled_from(list(spellings.LISTS)), st.booleans(), st.integers(0, 99))
def test_any_list_reads_back(spelling, are_ids, seed):
    rng = np.random.default_rng(seed)
    tags = [str(n) for n in rng.choice(2000, 30)] if are_ids else tiny.made_up(30, 2, seed)
    rows = [rng.choice(tags, rng.integers(1, 6)).tolist() for _ in range(60)]
    table = table_of([spellings.LISTS[spelling](row) for row in rows])
    assert table.spec["x"].describe() == ("tags" if are_ids else "text and tags")
    assert table.texts("x") == [", ".join(row) for row in rows]
    assert table.spec.read(pd.DataFrame({"x": rows})).texts("x") == table.texts("x")


@pytest.mark.parametrize("joint", [" ", ","])
def test_ids_of_three_digits_are_not_one_number(joint):
    rng = np.random.default_rng(0)
    assert (
        described([joint.join(map(str, row)) for row in rng.integers(100, 999, (99, 3))]) == "tags"
    )
    assert (
        described([f"{n:,}".replace(",", joint) for n in rng.integers(10**8, size=99)]) == "numbers"
    )


def test_records_in_a_list_stay_whole():
    cells = [str([{"id": n % 9, "name": "oak"}, {"id": 3}]) for n in range(30)]
    assert table_of(cells).texts("x")[0] == "{'id': 0; 'name': 'oak'}, {'id': 3}"


def test_sentences_with_commas_are_no_tags():
    assert described(tiny.prose(50)[0]["text"]).startswith("text with")
    assert described([f"https://{name}.example/shop/{name}" for name in NAMES]) == "text"
    assert described([f"men/tops/{name}" for name in NAMES]) == "text and tags"


@pytest.mark.parametrize("write", [list, tuple, np.array, str, lambda v: " ".join(map(str, v))])
def test_vectors_read_back(write):
    vectors = np.random.default_rng(0).normal(size=(30, 400)).astype(np.float32)
    table = table_of([None, *(write(row) for row in vectors.tolist())])
    found = table.spec["x"].reading.matrix(table.frame["x"])
    np.testing.assert_array_equal(found, np.vstack([np.full(400, NAN), vectors]))
    with pytest.raises(ValueError, match="'x' was fitted on vectors of 400 numbers"):
        table.spec.read(pd.DataFrame({"x": [[0.5, 1.5]]}))


def test_vectors_that_are_too_long_are_refused():
    with pytest.raises(ValueError, match="'x' holds vectors of 20,000"):
        table_of([np.full(20_000, 0.5)] * 3)


def messy(n, seed=0):
    """Its first rows are odd."""
    rng, days = np.random.default_rng(seed), pd.date_range("2021-01-01", periods=n)
    frame = pd.DataFrame(
        {
            "page": map(spellings.in_markup, tiny.made_up(n, 3, seed)),
            "day": days.strftime("%m/%d/%Y"),
            "views": [spellings.abridged(x) for x in rng.integers(10**7, size=n)],
            "length": [spellings.clock(s) for s in rng.integers(10**4, size=n)],
            "ids": [" ".join(map(str, rng.integers(50, size=3))) for _ in range(n)],
            "title": [f"phone {gb} GB {name}" for gb, name in enumerate(tiny.made_up(n, 1))],
            "flag": rng.integers(2, size=n),
            "size": rng.normal(size=n),
        }
    )
    frame.loc[: n // 2, ["day", "views", "length"]] = "unknown"
    return frame


@given(st.integers(0, 5))
def test_the_order_of_rows_and_columns_changes_no_reading(seed):
    frame = messy(2400)
    other = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    table, shuffled = Table.judge(frame), Table.judge(other)
    assert shuffled.spec == table.spec
    assert table.spec["day"].describe() == "dates, month first"
    assert (table.hashes()[other.index] == shuffled.hashes()).all()


def test_cells_that_differ_late_are_distinct():
    start, items = "word " * 50_000, list(range(1000))
    for cells in (
        [start + "a", start + "b"],
        [[*items, 1], [*items, 2]],
        [[0.5] * 999 + [x] for x in (1, 2)],
    ):
        assert row_hashes(pd.DataFrame({"x": cells})).is_unique
        assert table_of(cells).hashes().is_unique


HOSTILE = {
    "nested tags": lambda: "<div>" * 1_000_000 + "x" + "</div>" * 1_000_000,
    "open tags": lambda: '<a b="<!-- <script ' * 500_000,
    "spaces in a tag": lambda: "<p>x</p><a" + " " * 10**7,
    "entities": lambda: "&amp;&#1" * 10**6,
    "separators": lambda: ",|; " * 10**6,
    "quotes": lambda: "[" + "'a, \"" * 10**6 + "]",
    "digits": lambda: "1," * 10**6,
    "one word": lambda: "a" * 10**7,
    "a long list": lambda: [1] * 10**6,
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_cell_costs_little_memory_and_spoils_no_other(kind):
    frame, cell = messy(100)[["day", "ids", "title"]], HOSTILE[kind]()
    spoilt = pd.concat([frame, pd.DataFrame({name: [cell] for name in frame})], ignore_index=True)
    tracemalloc.start()
    table = Table.judge(spoilt)
    numbers = [table.numbers(name)[:-1] for name in frame]
    kind_of_text(table, list(frame))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    for name, found in zip(frame, numbers, strict=True):
        np.testing.assert_array_equal(found, Table.judge(frame).numbers(name))


ENGLISH = {
    "links": "{} https://t.co/ab12 http://bit.ly/x9 via @de_la www.es.de/la/el/en great read today",
    "capitals": "THE {} WAS SLOW BUT ACTORS MADE IT WORTH AN EVENING, 5 oz de lb",
    "specifications": "{} 16 gb ram 512 gb ssd 15 in fhd led usb hub cpu i7 os win 2 kg 45 wh",
    "listings": "new red men tee top xl fit {} gym run dry set pcs",
}
FOREIGN = {
    "capitals": "LA PELÍCULA ES LENTA PERO LOS ACTORES HACEN QUE VALGA LA PENA EL {}",
    "links": "la película es lenta pero los actores hacen que valga {} https://t.co/the/of/and",
    "Indonesian": "barang {} ini sangat bagus dan cepat sampai tapi tidak sesuai dengan foto",
    "Vietnamese": "sản phẩm {} rất tốt giao hàng nhanh đóng gói cẩn thận",
}


@pytest.mark.parametrize("form", [*ENGLISH.values(), *FOREIGN.values()])
def test_english_is_english_in_any_dress(form):
    found = kind_of_text(table_of([f"{n[:2]} {form.format(n)}" for n in NAMES]), ["x"])
    assert found == ("foreign" if form in FOREIGN.values() else "English")


def test_a_link_around_a_number_leaves_it_a_number():
    assert read([f'<a href="/item/{n}x">${n}.50</a>' for n in range(30)])[:2].tolist() == [0.5, 1.5]
