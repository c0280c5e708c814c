"""From a competition's files to a submission. It needs the `kaggle` extra.

python examples/kaggle.py train.csv test.csv --sample sample_submission.csv
"""

import argparse
import io
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
from autogluon.core.utils import infer_problem_type
from autogluon.tabular import TabularPredictor
from pandas.tseries.api import guess_datetime_format

from autogluon_case import CASEFeatureGenerator
from autogluon_case.table.readings.amounts import Amount
from autogluon_case.table.readings.base import Values

_BARE_NUMBER = r"[-+−(]?[\d.,'’\s]*\d\)?"
_PLAIN_INTEGER = r"-?[0-9]+"
_MOST_UNIT_CLASSES = 20


class Task(NamedTuple):
    id: str
    label: str
    columns: list[str]  # Of the submission, after the id.
    probabilities: bool


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--sample", type=Path, help="default: sample_submission.csv beside test")
    parser.add_argument("--id", help="without a sample")
    parser.add_argument("--label", help="if the files do not tell")
    parser.add_argument("--out", type=Path, default=Path("submission.csv"))
    parser.add_argument("--preset", default="medium_quality")
    parser.add_argument("--time-limit", type=float, default=600)
    parser.add_argument("--metric", help="an AutoGluon metric, such as roc_auc")
    parser.add_argument("--cpus", type=int)
    parser.add_argument("--problem-type", choices=["binary", "multiclass", "regression"])
    parser.add_argument("--probabilities", action="store_true", help="in place of classes")
    parser.add_argument("--decimal", choices=[".", ","], help="the mark, where a file leaves doubt")
    parser.add_argument("--day-first", action=argparse.BooleanOptionalAction, help="likewise")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--model", help="a language model's name, or its folder when offline")
    args = parser.parse_args()
    beside = args.test.with_name("sample_submission.csv")
    args.sample = args.sample or (beside if beside.exists() else None)
    if not (args.sample or args.id):
        parser.error("give --sample or --id")
    if args.out.resolve() in (p.resolve() for p in (args.train, args.test, args.sample) if p):
        parser.error("--out would overwrite an input file")
    return args


def read(path: Path, encoding: str) -> pd.DataFrame:
    """Every cell exactly as written: "007" is not 7, and "NA" is not missing."""
    try:
        text = io.StringIO(re.sub(r"(?m)^ +$", "", path.read_text(encoding=encoding)))
        frame = duckdb.read_csv(text, all_varchar=True, header=True, sample_size=-1).df()
    except (OSError, UnicodeError, duckdb.Error) as error:
        if path.is_file() and not path.stat().st_size:
            raise SystemExit(f"{path} is empty.") from error
        raise SystemExit(
            f"Cannot read {path} as a table in --encoding {encoding}: {error}"
        ) from error
    frame = frame.fillna("").rename(columns=str.strip)
    filled = frame.apply(lambda column: column.str.strip() != "")
    # Spreadsheets add empty rows, and columns with neither a name nor a value.
    unnamed = frame.columns.str.fullmatch(r"column\d+") & ~filled.any()
    return frame.loc[filled.any(axis=1), ~unnamed].reset_index(drop=True)


def named_like(frame: pd.DataFrame, names: list[str], path: Path) -> pd.DataFrame:
    """With ``names`` spelt as given, whatever their case in the file."""
    wanted = {name.casefold(): name for name in names if name not in frame}
    frame = frame.rename(
        columns=lambda name: name if name in names else wanted.get(name.casefold(), name)
    )
    if missing := [name for name in names if name not in frame]:
        raise SystemExit(
            f"{path} lacks the columns {missing}. It must open with one line of names, with no "
            f"title or second header, and that line reads {list(frame)}."
        )
    return frame


def find_task(args: argparse.Namespace, train: pd.DataFrame, test: pd.DataFrame) -> Task:
    sample = read(args.sample, args.encoding) if args.sample else pd.DataFrame(columns=[args.id])
    identifier, columns = args.id or sample.columns[0], list(sample.columns[1:])
    only_in_train = [n for n in train if n.casefold() not in test.columns.str.casefold()]
    asked = [n for n in only_in_train if n.casefold() in map(str.casefold, columns)]
    labels = [args.label] if args.label else asked or only_in_train
    if len(labels) != 1:
        raise SystemExit(
            f"Name the --label. The header of {args.train} reads {list(train)}, and that of "
            f"{args.test} reads {list(test)}."
        )
    # One column of fractions asks for a probability, if the label turns out to hold classes.
    has_fractions = any(sample[name].str.fullmatch(r"0?[.,]\d+").any() for name in columns)
    return Task(identifier, labels[0], columns, len(columns) > 1 or has_fractions)


def respelt(frame: pd.DataFrame, label: str, args: argparse.Namespace) -> pd.DataFrame:
    """With numbers and dates as a program writes them: "1.050,5" becomes "1050.5"."""
    frame = frame.apply(lambda cells: cells.str.replace("\xa0", " ").str.strip())
    filled = frame.where(as_pandas_reads(frame).notna().to_numpy())
    columns = {name: cells.dropna().str.normalize("NFKC") for name, cells in filled.items()}
    readings = {}
    for name, cells in columns.items():
        # CASE reads a feature's unit or currency itself, and "5 stars" is a class.
        may_have_unit = name == label and cells.nunique() > _MOST_UNIT_CLASSES
        found = Amount.of(Values.of(cells)) if may_have_unit else None
        if len(cells) and (found or cells.str.fullmatch(_BARE_NUMBER).all()):
            parsed = {m: replace(found or Amount(), point=m).numbers(cells)[:, 0] for m in ".,"}
            readings[name] = {m: n for m, n in parsed.items() if np.isfinite(n).all()}
    marks = {mark for reading in readings.values() if len(reading) == 1 for mark in reading}
    decimal = marks.pop() if len(marks) == 1 else args.decimal
    for name, cells in columns.items():
        if (
            readings.get(name)
            and not frame.loc[cells.index, name].str.fullmatch(_PLAIN_INTEGER).all()
        ):
            numbers = pd.Series(_one_reading(cells, readings[name], decimal), cells.index)
            frame.loc[cells.index, name] = numbers.astype(str).str.removesuffix(".0")
        elif not readings.get(name) and name != label and len(cells):
            frame.loc[cells.index, name] = iso_dates(cells, args.day_first)
    return frame


def _one_reading(cells: pd.Series, readings: dict[str, Any], decimal: str | None) -> np.ndarray:
    if len(readings) == 1 or np.array_equal(*readings.values()):
        return next(iter(readings.values()))
    # A column such as 1.250 and 2.375 is plain, unless it also holds values like 812.
    is_plain = not cells.str.contains(",").any() and cells.str.contains(".", regex=False).all()
    if not (decimal or is_plain):
        raise SystemExit(
            f"The mark in {cells[cells.str.contains('[.,]')].iloc[0]!r}, in column {cells.name!r}, "
            "may mark thousands or decimals. Give --decimal . or --decimal ,"
        )
    return readings[decimal or "."]


def iso_dates(cells: pd.Series, day_first: bool | None) -> pd.Series:
    """Any other column comes back as it is."""
    readings: dict[str, pd.Series] = {}
    for first in (False, True) if day_first is None else (day_first,):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            spelling = guess_datetime_format(cells.iloc[0], dayfirst=first) or ""
        if "%d" in spelling and "%z" not in spelling and not re.match(r"%Y.?%d|%Y-", spelling):
            dates = pd.to_datetime(cells, format=spelling, errors="coerce")
            readings |= {spelling: dates} if dates.notna().all() else {}
    if len(readings) > 1:
        raise SystemExit(
            f"The dates in column {cells.name!r}, such as {cells.iloc[0]!r}, may start with the "
            "day or the month. Give --day-first or --no-day-first."
        )
    return next(iter(readings.values())).astype(str) if readings else cells


def check_alike(train: pd.DataFrame, test: pd.DataFrame) -> None:
    for name in test:
        parts = (part.loc[part[name] != "", name] for part in (train, test))
        are_dates = [cells.str.match(r"\d{4}-\d\d-\d\d").mean() for cells in parts]
        if sorted(are_dates) == [0, 1]:
            raise SystemExit(f"Column {name!r} holds dates in one file, and not in the other.")


def as_pandas_reads(frame: pd.DataFrame) -> pd.DataFrame:
    text = io.StringIO(frame.to_csv(index=False))
    return pd.read_csv(text, low_memory=False, skip_blank_lines=False)


def check_for_totals(train: pd.DataFrame, path: Path) -> None:
    last = train.iloc[-1].str.strip().str.casefold()
    others = train.iloc[:-1].apply(lambda column: column.str.strip().str.casefold())
    for name in train.columns[last.str.fullmatch(r"(grand )?(totals?|sum):?")]:
        if not (others[name] == last[name]).any():
            raise SystemExit(f"The last row of {path} holds totals, not an example. Delete it.")


def labels_of(
    written: pd.Series, values: pd.Series, problem_type: str | None
) -> tuple[pd.Series, str]:
    """The labels as pandas reads them, unless that loses or merges classes; and the problem."""
    numbers = pd.to_numeric(values, errors="coerce")
    mostly = numbers if numbers.notna().mean() > 0.9 else written
    problem_type = problem_type or infer_problem_type(mostly.dropna(), silent=True)
    if problem_type != "regression":
        faithful = values.notna().all() and values.nunique() == written.nunique()
        return (values if faithful else written), problem_type
    if numbers.isna().any():
        raise SystemExit(f"The label {written[numbers.isna()].iloc[0]!r} is not a plain number.")
    return numbers, problem_type


def submission(
    predictor: TabularPredictor, test: pd.DataFrame, task: Task, spelling: dict
) -> pd.DataFrame:
    name = task.columns[0] if task.columns else task.label
    if not (task.probabilities and predictor.can_predict_proba):
        predictions = predictor.predict(test)
        return (predictions.map(spelling) if spelling else predictions).to_frame(name)
    chances = predictor.predict_proba(test).rename(columns=spelling)
    if len(task.columns) < 2 and predictor.problem_type == "binary":
        return chances[spelling[predictor.positive_class]].to_frame(name)
    return (
        chances[class_columns(task, list(chances))].set_axis(task.columns, axis=1)
        if task.columns
        else chances
    )


def class_columns(task: Task, classes: list[str]) -> list[str]:
    """The class behind each of the sample's columns, such as "C" or "Status_C"."""
    found = []
    for column in task.columns:
        matches = [name for name in classes if column == name or column.endswith(f"_{name}")]
        if not matches:
            raise SystemExit(f"The sample's column {column!r} is none of the classes {classes}.")
        found.append(max(matches, key=len))
    return found


def main() -> None:
    args = parse_arguments()
    train, test = read(args.train, args.encoding), read(args.test, args.encoding)
    if train.empty or test.empty:
        raise SystemExit(f"{args.train if train.empty else args.test} has no rows.")
    task = find_task(args, train, test)
    task = task._replace(probabilities=task.probabilities or args.probabilities)
    train = named_like(train, [task.label], args.train)
    check_for_totals(train, args.train)
    train = train[train[task.label].str.strip() != ""].reset_index(drop=True)
    test = named_like(test, [task.id], args.test)
    features = [n for n in test if n != task.id and n.casefold() != task.label.casefold()]
    train = named_like(train, features, args.train)
    used = {name.casefold() for name in (task.id, task.label, *features)}
    if unused := [name for name in train if name.casefold() not in used]:
        print(f"{args.test} lacks the columns {unused}, so they are left out.")
    written = train[task.label].str.strip()
    train = respelt(train[[*features, task.label]], task.label, args)
    later = respelt(test[features], task.label, args)
    check_alike(train, later)
    # Together, so that a column is text or numbers in both.
    rows = as_pandas_reads(pd.concat([train[features], later]))
    values = as_pandas_reads(train[[task.label]])[task.label]
    labels, problem_type = labels_of(written, values, args.problem_type)
    if problem_type == "regression" and (args.probabilities or len(task.columns) > 1):
        raise SystemExit("Probabilities need classes; set --problem-type if that is what they are.")
    spelling = {} if problem_type == "regression" else dict(zip(labels, written, strict=True))
    if len(task.columns) > 1:
        class_columns(task, list(spelling.values()))  # Fails before the fit, not after.

    predictor = TabularPredictor(task.label, problem_type, args.metric).fit(
        rows[: len(train)].assign(**{task.label: labels}),
        presets=args.preset,
        time_limit=args.time_limit,
        num_cpus=args.cpus or "auto",
        **generator_option(args),
    )
    answers = submission(predictor, rows[len(train) :].reset_index(drop=True), task, spelling)
    pd.concat([test[task.id], answers], axis=1).to_csv(args.out, index=False)
    print(f"Wrote {len(test)} rows to {args.out}")


def generator_option(args: argparse.Namespace) -> dict[str, CASEFeatureGenerator]:
    """Our presets bring a generator of their own."""
    if args.preset.startswith("case") and not args.model:
        return {}
    return {"feature_generator": CASEFeatureGenerator(args.model or "auto")}


if __name__ == "__main__":
    main()
