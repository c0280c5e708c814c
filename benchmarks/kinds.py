"""Small tables of ordinary kinds, made up or cut from public ones, on which a plugin may do harm.

To add a kind, write a function that draws its rows, and decorate it with ``made_up``.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from benchmarks.common import Dataset

LABEL = "target"
TEST_ROWS = 3000
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_WORDS = np.array([*map("".join, np.random.default_rng(0).choice(_SYLLABLES, (3000, 3)))])
_TOPICS = {
    "billing": "invoice refund charge payment receipt overcharged",
    "shipping": "parcel courier delivery tracking late warehouse",
    "account": "password login username locked profile verify",
    "product": "broken scratched faulty battery screen manual",
    "legal": "lawyer lawsuit court subpoena attorney liability",
}


@dataclass(frozen=True)
class Problem:
    """``init`` and ``options`` are what a user would tell any predictor about this table."""

    train: pd.DataFrame
    test: pd.DataFrame
    init: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


Draw = Callable[[Generator, int], pd.DataFrame]
MADE_UP: dict[str, Callable[[int], Problem]] = {}


def made_up(
    rows: int, prepare: Callable[[Generator, Problem], Problem] | None = None
) -> Callable[[Draw], Draw]:
    """Register a kind. Its first ``rows`` are trained on, after ``prepare`` has changed them."""

    def register(draw: Draw) -> Draw:
        def problem(seed: int) -> Problem:
            frame = draw(rng := np.random.default_rng(seed), rows + TEST_ROWS)
            plain = Problem(frame[:rows], frame[rows:])
            return prepare(rng, plain) if prepare else plain

        MADE_UP[draw.__name__] = problem
        return draw

    return register


def nonsense(rng: Generator, n: int, words: int = 5) -> np.ndarray:
    """Return texts that tell nothing. As in a language, a few words are common and most rare."""
    chosen = _WORDS[(len(_WORDS) * rng.random((n, words)) ** 3).astype(int)]
    return np.array([" ".join(row) for row in chosen], object)


def _messages(rng: Generator, topics: np.ndarray) -> np.ndarray:
    telling = [" ".join(rng.choice(_TOPICS[topic].split(), 2)) for topic in topics]
    return nonsense(rng, len(topics), 3) + " " + telling


def _numbers(rng: Generator, n: int, width: int) -> tuple[np.ndarray, pd.DataFrame]:
    """Return uniform numbers, and a frame of them beside a useless text."""
    x = rng.uniform(-1, 1, (n, width))
    return x.T, pd.DataFrame(x).add_prefix("x").assign(note=nonsense(rng, n))


def _coin(rng: Generator, log_odds: np.ndarray) -> np.ndarray:
    return np.where(rng.random(len(log_odds)) < expit(log_odds), "yes", "no")


@made_up(4000)
def wavy(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 20)
    waves = np.sin(rng.normal(0, 0.8, (2, 20)) @ x).sum(axis=0)
    return frame.assign(target=waves + rng.normal(0, 0.1, n))


@made_up(1500)
def wavy_with_telling_text(rng: Generator, n: int) -> pd.DataFrame:
    (x, frame), topics = _numbers(rng, n, 10), rng.choice(list(_TOPICS), n)
    waves = np.sin(rng.normal(0, 1.2, (2, 10)) @ x).sum(axis=0) + 0.4 * (topics == "legal")
    return frame.assign(note=_messages(rng, topics), target=waves + rng.normal(0, 0.1, n))


@made_up(600)
def smooth(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 8)
    target = 2 * np.sin(3 * x[0] * x[1]) + 2 * x[2] ** 2 + x[3]
    return frame.assign(target=target + rng.normal(0, 0.3, n))


@made_up(800)
def stepped(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 8)
    target = np.floor(3 * x[0]) % 2 + 2 * (x[1] > 0.3) * (x[2] < 0.1) + (x[3] > 0.8)
    return frame.assign(target=target + rng.normal(0, 0.1, n))


@made_up(800)
def parity(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 6)
    return frame.assign(target=_coin(rng, 4 * np.sign(x[0] * x[1] * x[2])))


@made_up(500)
def noisy_columns(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 80)
    return frame.assign(target=_coin(rng, 3 * x[0] + 4 * np.abs(x[1]) - 2 + 2 * (x[2] > 0.5)))


@made_up(300)
def useless_prose(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 4)
    frame = frame.assign(note=nonsense(rng, n, 40), title=nonsense(rng, n, 3))
    return frame.assign(target=x[0] + x[1] * x[2] + rng.normal(0, 0.3, n))


@made_up(600)
def telling_gaps(rng: Generator, n: int) -> pd.DataFrame:
    (x, frame), gaps = _numbers(rng, n, 5), rng.random((2, n)) < 0.3
    frame = frame.assign(x1=frame["x1"].mask(gaps[0]), note=frame["note"].mask(gaps[1]))
    return frame.assign(target=_coin(rng, 2 * x[0] + 3 * (gaps[0] ^ gaps[1]) - 1))


@made_up(1000)
def trend_in_time(rng: Generator, n: int) -> pd.DataFrame:
    """The test rows are of the half year after the two years of training rows."""
    (x, frame), rows = _numbers(rng, n, 2), n - TEST_ROWS
    days = np.append(np.sort(rng.integers(0, 730, rows)), rng.integers(730, 910, TEST_ROWS))
    dates = (np.datetime64("2021-01-01") + days).astype(str)
    return frame.assign(day=dates, target=days / 200 + 2 * x[0] + rng.normal(0, 0.3, n))


@made_up(600)
def rising_ids(rng: Generator, n: int) -> pd.DataFrame:
    """Every test row's id lies beyond the training rows', and ids tell nothing."""
    x, frame = _numbers(rng, n, 3)
    return frame.assign(order=np.arange(n), target=x[0] + np.abs(x[1]) + rng.normal(0, 0.6, n))


@made_up(880)
def rare_class(rng: Generator, n: int) -> pd.DataFrame:
    topics = np.where(np.arange(n) % 110 == 0, "legal", rng.choice(list(_TOPICS)[:4], n))
    return pd.DataFrame({"message": _messages(rng, topics), LABEL: topics})


@made_up(1500)
def rare_event(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 6)
    return frame.assign(target=_coin(rng, 4 * x[0] + 3 * (x[1] > 0.5) - 6.5))


def _with_copies(rng: Generator, plain: Problem) -> Problem:
    rows = np.repeat(np.arange(len(plain.train)), rng.integers(1, 6, len(plain.train)))
    return Problem(plain.train.iloc[rng.permutation(rows)].reset_index(drop=True), plain.test)


@made_up(300, _with_copies)
def copied_rows(rng: Generator, n: int) -> pd.DataFrame:
    x, frame = _numbers(rng, n, 3)
    return frame.assign(target=_coin(rng, 3 * x[0] - 2 * x[1]))


@made_up(1000)
def recurring_names(rng: Generator, n: int) -> pd.DataFrame:
    """Each name has one class, which its words do not tell."""
    names, classes = nonsense(rng, 200, 2), rng.choice(["a", "b", "c"], 200, p=[0.6, 0.3, 0.1])
    rows = rng.integers(200, size=n)
    return pd.DataFrame({"merchant": names[rows], LABEL: classes[rows]})


@made_up(1500)
def one_large_merchant(rng: Generator, n: int) -> pd.DataFrame:
    names, log_odds = nonsense(rng, 301, 2), np.append(-30, rng.normal(0, 1, 300))
    rows = rng.integers(1, 301, n) * (rng.random(n) > 0.3)
    return pd.DataFrame({"merchant": names[rows], LABEL: _coin(rng, log_odds[rows])})


@made_up(1500)
def mostly_zero(rng: Generator, n: int) -> pd.DataFrame:
    names, prices = nonsense(rng, 60, 3), rng.lognormal(3, 0.8, 60).round(2)
    rows = rng.integers(60, size=n)
    return pd.DataFrame({"product": names[rows], LABEL: prices[rows] * (rng.random(n) < 0.25)})


def _half_junk(rng: Generator, plain: Problem) -> Problem:
    is_junk, labels = rng.random(len(plain.train)) < 0.5, plain.train[LABEL]
    labels = labels.mask(is_junk, rng.permutation(labels))
    train = plain.train.assign(target=labels, weight=np.where(is_junk, 0.01, 1))
    return Problem(train, plain.test, {"sample_weight": "weight", "weight_evaluation": True})


@made_up(800, _half_junk)
def weighted_rows(rng: Generator, n: int) -> pd.DataFrame:
    (x, frame), topics = _numbers(rng, n, 3), rng.choice(list(_TOPICS), n)
    target = x[0] + (topics == "billing") + rng.normal(0, 0.3, n)
    return frame.assign(note=_messages(rng, topics), target=target)


def _counted(rng: Generator, plain: Problem) -> Problem:
    train = plain.train.value_counts().sort_index().rename("count").reset_index()
    return Problem(train, plain.test, {"sample_weight": "count"})


@made_up(8000, _counted)
def counts_as_weights(rng: Generator, n: int) -> pd.DataFrame:
    topics, rows = rng.choice(list(_TOPICS), 200), rng.integers(200, size=n)
    log_odds = 1.5 * (topics == "billing") - (topics == "legal") + rng.normal(0, 0.7, 200)
    return pd.DataFrame({"advert": _messages(rng, topics)[rows], LABEL: _coin(rng, log_odds[rows])})


def _by_patient(rng: Generator, plain: Problem) -> Problem:
    options = {"validation_structure": {"group_on": "patient"}}
    return Problem(plain.train, plain.test, options=options)


@made_up(1000, _by_patient)
def grouped_rows(rng: Generator, n: int) -> pd.DataFrame:
    """A patient's notes are alike, and the test rows are of other patients."""
    (x, frame), patients = _numbers(rng, n, 3), np.arange(n) // 10
    notes = nonsense(rng, n // 10, 6)[patients] + " " + nonsense(rng, n, 2)
    target = 2 * x[0] + x[1] ** 2 + rng.normal(0, 0.7, n // 10)[patients]
    return frame.assign(note=notes, patient=patients, target=target + rng.normal(0, 0.2, n))


@made_up(600)
def bounds(rng: Generator, n: int) -> pd.DataFrame:
    (x, frame), is_high = _numbers(rng, n, 2), rng.random(n) < 0.5
    income = np.where(is_high, ">50K", "<50K")
    return frame.assign(income=income, target=_coin(rng, 7 * is_high - 3.5 + x[0]))


@made_up(600)
def links(rng: Generator, n: int) -> pd.DataFrame:
    hosts = rng.choice(["bank", "library", "school", "prizes", "lottery", "pills"], n)
    mails = [
        f'<p>{text}</p><a href="https://{host}.example/{page}">Read more</a>'
        for text, host, page in zip(nonsense(rng, n, 8), hosts, nonsense(rng, n, 1), strict=True)
    ]
    is_spam = np.isin(hosts, ["prizes", "lottery", "pills"])
    return pd.DataFrame({"mail": mails, LABEL: np.where(is_spam, "spam", "ham")})


@made_up(800)
def odd_export(rng: Generator, n: int) -> pd.DataFrame:
    (x, frame), days = _numbers(rng, n, 1), pd.to_datetime(rng.integers(18000, 19000, n), unit="D")
    fee, hour, score = rng.choice([5, 10, 20], n), rng.integers(6, 12, n), rng.integers(4, size=n)
    is_refund = rng.random(n) < 0.4
    return frame.assign(
        day=days.strftime("%d/%m/%Y"),
        fee=[
            f"{amount}.00{sign}"
            for amount, sign in zip(fee, np.where(is_refund, "-", ""), strict=True)
        ],
        hours=[f"{opens}:30-17:00" for opens in hour],
        level=np.array(["<5", "5", ">5", "n/a"])[score],
        target=x[0] + fee * (0.5 - is_refund) / 5 + hour / 3 + score + (days.dayofweek > 4),
    )


def _public(table: Dataset, rows: int, adds_text: bool, seed: int) -> Problem:
    parts = table.split(rows, seed, min(TEST_ROWS, len(table.read()) - rows))
    train, test = (part.rename(columns={table.label: LABEL}) for part in parts)
    if adds_text:
        rng = np.random.default_rng(seed)
        train, test = (part.assign(note=nonsense(rng, len(part))) for part in (train, test))
    return Problem(train, test)


def _later_cars(table: Dataset, seed: int) -> Problem:
    cars = table.read().sample(frac=1, random_state=seed)
    cars[LABEL] = np.exp(cars.pop(table.label))
    return Problem(cars.query("Year <= 2014")[:1000], cars.query("Year >= 2017"))


def public(tables: dict[str, Dataset]) -> dict[str, Callable[[int], Problem]]:
    """Return the kinds that are cut from public tables. Those of numbers gain a useless text."""
    rows = {"credit_g": 400, "bank_marketing": 1000, "employee_salaries": 800, "hacker_news": 800}
    numeric = {"california_housing": 3000, "phoneme": 1000}
    return {
        name: partial(_public, tables[name], count, name in numeric)
        for name, count in (rows | numeric).items()
    } | {"later_cars": partial(_later_cars, tables["used_cars_india"])}
