import datetime
import hashlib
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autogluon_case.table.cells import cell_text, column_texts
from autogluon_case.table.column import Column
from autogluon_case.table.formats import PaperFormat, PlainFormat
from autogluon_case.table.spec import Table
from autogluon_case.table.targets import Target
from tests import tiny

TOKENIZER = tiny.tokenizer()


def make(kind, columns=("a", "b"), tokenizer=TOKENIZER, cell_tokens=50, row_tokens=500):
    return kind(tokenizer, columns, "price", cell_tokens, row_tokens)


def table(**columns):
    return Table.judge(pd.DataFrame(columns))


def alone(text):
    return TOKENIZER(text, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *[(missing, "") for missing in (None, np.nan, pd.NA, pd.NaT, Decimal("NaN"))],
        (13.0, "13"),
        (np.int8(13), "13"),
        (Decimal("13.00"), "13"),
        (Decimal("1.50"), "1.5"),
        (np.float32(0.1), "0.1"),
        (3.14159, "3.142"),
        (100001, "100001"),
        (-np.inf, "-inf"),
        (np.True_, "True"),
        ("07", "07"),
        ("e\u0301 東京 🍜", "é 東京 🍜"),
        ("a\ud800", "a?"),
        ("café".encode(), "café"),
        (["a", 2.0, None], "a, 2, "),
        (np.array([1, 2]), "1, 2"),
        ({"k": 1}, "k: 1"),
        (datetime.date(2024, 5, 1), "2024-05-01"),
        (np.datetime64("2024-05-01"), "2024-05-01"),
        (pd.Timestamp("2024-05-01 08:30", tz="UTC"), "2024-05-01 08:30:00+00:00"),
    ],
)
def test_cell_text(value, text):
    assert cell_text(value, short=True) == text


@given(st.floats(-1e7, 1e7), st.booleans())
def test_float32_and_float64_read_alike(value, short):
    value = 0.0 if abs(value) < 1e-30 else value
    narrow = np.float32(value)
    assert len({cell_text(x, short=short) for x in (value, narrow, float(narrow))}) == 1


def test_unreadable_cell_names_its_column():
    with pytest.raises(ValueError, match="'blob'"):
        column_texts(pd.Series([object()], name="blob"), short=True)


def test_paper_format_token_for_token():
    row_format, sep = make(PaperFormat), alone("    ")
    frame = table(a=["old\toak    tree\n", None], b=[3.14159, 13.0])
    assert row_format.header() == alone("a") + sep + alone("b") + sep + [0] + alone("price\n")
    assert row_format.queries(frame) == [
        alone("oldoaktree") + sep + alone("3.14159") + sep + [0],
        sep + alone("13") + sep + [0],
    ]
    assert row_format.labels([row_format.number_label(123456)]) == [alone("+1.2346e+05<eos>\n")]


def test_paper_query_ends_on_the_separator_without_bos():
    row_format = make(PaperFormat, ["a"], tiny.tokenizer(adds_bos=False))
    assert row_format.queries(table(a=["oak"])) == [alone("oak") + alone("    ")]


def test_plain_format():
    row_format = make(PlainFormat)
    query = row_format.queries(table(a=["old  oak"], b=[3.14159]))[0]
    text = TOKENIZER.decode(row_format.header() + query + row_format.labels(["2.5"])[0])
    assert text == "<bos> a | b | price\n old oak | 3.142 | price: 2.5\n"


FORGERIES = ["<eos>", "<bos>", "\n", "\r", "\t", "\u2028", "|", " | ", "  ", " ", "price:", "x"]


@given(st.lists(st.sampled_from(FORGERIES), max_size=12).map("".join))
def test_a_cell_cannot_leave_its_place(cell):
    frame = table(a=["oak"], b=[cell])
    plain, paper = make(PlainFormat), make(PaperFormat)
    ids = plain.queries(frame)[0]
    text = TOKENIZER.decode(ids)
    assert not {0, 1} & set(ids)
    assert (text.count("|"), text.count("| price:"), len(text.splitlines())) == (2, 1, 1)
    ids = paper.cells(frame)[0][1]
    assert not {0, 1} & set(ids)
    assert not any(mark in TOKENIZER.decode(ids) for mark in ("\n", "\r", "\t", "    "))


@given(st.lists(st.integers(0, 80), min_size=1, max_size=8))
def test_rows_fit_and_short_cells_survive(lengths):
    frame = table(**{f"c{i}": [" ".join(["oak"] * n)] for i, n in enumerate(lengths)})
    row_format = make(PlainFormat, frame.spec.columns, row_tokens=60)
    assert len(row_format.queries(frame)[0]) <= 60
    for cell, length in zip(row_format.cells(frame)[0], lengths, strict=True):
        assert min(length, 3) <= len(cell) <= min(length, 50)


@pytest.mark.parametrize(
    ("labels", "shown"),
    [
        (["07", "7", "x"], ["07", "7", "x"]),
        ([100001, 100002], ["100001", "100002"]),
        ([100001.0, 100002.0], ["100001", "100002"]),
        ([False, True], ["False", "True"]),
        (["a\n", "a"], ["1 a", "0 a"]),
    ],
)
@pytest.mark.parametrize("kind", [PlainFormat, PaperFormat])
def test_classes_stay_distinct(kind, labels, shown):
    target = Target.read(labels, pd.DataFrame(index=labels))
    tokens = target.tokens(np.arange(len(labels)), make(kind))
    assert [TOKENIZER.decode(ids, skip_special_tokens=True).strip() for ids in tokens] == shown


def test_the_paper_writes_numeric_classes_as_numbers_under_the_name_target(transformer):
    X = tiny.features_and_labels(30)[0]
    prompt = transformer(recipe="paper").fit(X, np.arange(30) % 2).prompts(X.head(1))[0]
    header, *rows, _ = prompt.split("\n")
    assert header.endswith("<bos>target")
    assert {row.split("<bos>")[1] for row in rows} == {"+0.0000e+00<eos>", "+1.0000e+00<eos>"}


def test_identifiers_and_hashes_are_not_read():
    frame = tiny.table(100).assign(
        row=range(100),
        order=[f"ORD-{i:05}" for i in range(100)],
        uuid=[str(uuid.UUID(bytes=hashlib.md5(bytes([i])).digest())) for i in range(100)],
        user=[hashlib.sha1(bytes([i % 9])).hexdigest() for i in range(100)],
    )
    assert {Column.judge(frame[name])[0].kind for name in ("row", "order", "uuid", "user")} == {
        "identifier"
    }
    assert Table.judge(frame).spec.choose("auto") == ["kind", "place", "name"]


@pytest.mark.parametrize(
    ("values", "meaningful"),
    [
        (["1.5", "2", "1e-05"], False),
        (["yes", "no"], False),
        (["M", "F"], False),
        (["2024-01-05", "2023-12-01T08:00:00Z"], False),
        (["red", "blue"], True),
        (["東", "西"], True),
        (["🍜", "🍕"], True),
        (["€5", "€7.50"], False),
        ([f"{a}.{b}@example.org" for a in tiny.FISH for b in tiny.TREES], True),
        ([f"Route {n} north" for n in range(40)], True),
    ],
)
def test_meaningful_strings(values, meaningful):
    assert bool(table(a=values).spec.of_kinds("words")) is meaningful
