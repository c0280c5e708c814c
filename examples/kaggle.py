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
from autogluon.core.metrics import METRICS
from autogluon.core.utils import infer_problem_type
from autogluon.tabular import TabularPredictor
from pandas.tseries.api import guess_datetime_format

from autogluon_case import CASEFeatureGenerator
from autogluon_case.table.readings.base import Values
from autogluon_case.table.readings.quantities import Quantity
from autogluon_case.table.readings.quantity_columns import quantity_of

_BARE_NUMBER = r"[-+−(]?[\d.,'’\s]*\d\)?"
_PLAIN_INTEGER = r"-?[0-9]+"
_MOST_UNIT_CLASSES = 20
_RMSLE = ("rmsle", "root_mean_squared_log_error", "root_mean_squared_logarithmic_error")
_FOLDS = 5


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
    parser.add_argument("--oof", type=Path, help="a file for out-of-fold predictions, to blend on")
    parser.add_argument("--preset", default="medium_quality")
    parser.add_argument("--time-limit", type=float, default=600, help="for all targets")
    parser.add_argument("--metric", help="an AutoGluon metric, such as roc_auc; or rmsle")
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
    inputs = {path.resolve() for path in (args.train, args.test, args.sample) if path}
    outputs = [path.resolve() for path in (args.out, args.oof) if path]
    if inputs & set(outputs) or len(set(outputs)) < len(outputs):
        parser.error("--out or --oof would overwrite an input file, or each other")
    args.in_logs = (args.metric or "").lower() in _RMSLE
    if args.in_logs:  # It is the RMSE of logarithms, which every model can then learn.
        args.metric, args.problem_type = "rmse", "regression"
    if args.metric and not any(args.metric in known for known in METRICS.values()):
        parser.error(f"--metric {args.metric} is neither rmsle nor one of AutoGluon's")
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


def find_tasks(args: argparse.Namespace, train: pd.DataFrame, test: pd.DataFrame) -> list[Task]:
    sample = read(args.sample, args.encoding) if args.sample else pd.DataFrame(columns=[args.id])
    identifier, columns = args.id or sample.columns[0], list(sample.columns[1:])
    only_in_train = [n for n in train if n.casefold() not in test.columns.str.casefold()]
    asked = [n for n in only_in_train if n.casefold() in map(str.casefold, columns)]
    labels = [args.label] if args.label else asked or only_in_train
    targets = {name.casefold(): name for name in asked}
    are_targets = len(columns) > 1 and all(name.casefold() in targets for name in columns)
    if len(labels) != 1 and not are_targets:
        raise SystemExit(
            f"Name the --label. The header of {args.train} reads {list(train)}, and that of "
            f"{args.test} reads {list(test)}."
        )
    # One column of fractions asks for a probability, if the label turns out to hold classes.
    has_fractions = any(sample[name].str.fullmatch(r"0?[.,]\d+").any() for name in columns)
    wants_chances = has_fractions or args.probabilities
    if are_targets:
        return [Task(identifier, targets[n.casefold()], [n], wants_chances) for n in columns]
    return [Task(identifier, labels[0], columns, len(columns) > 1 or wants_chances)]


def respelt(frame: pd.DataFrame, label: str, args: argparse.Namespace) -> pd.DataFrame:
    """With numbers and dates as a program writes them: "1.050,5" becomes "1050.5"."""
    frame = frame.apply(lambda cells: cells.str.replace("\xa0", " ").str.strip())
    filled = frame.where(as_pandas_reads(frame).notna().to_numpy())
    columns = {name: cells.dropna().str.normalize("NFKC") for name, cells in filled.items()}
    readings = {}
    for name, cells in columns.items():
        # CASE reads a feature's unit or currency itself, and "5 stars" is a class.
        may_have_unit = name == label and cells.nunique() > _MOST_UNIT_CLASSES
        found = quantity_of(Values.of(cells)) if may_have_unit else None
        if len(cells) and (found or cells.str.fullmatch(_BARE_NUMBER).all()):
            ways = {mark: replace(found or Quantity(), point=mark) for mark in ".,"}
            parsed = {mark: way.exact(way.numbers(cells)) for mark, way in ways.items()}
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
            dates = iso_dates(cells, args.day_first)
            frame.loc[dates.index, name] = dates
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
    """Of any other column, no cell comes back."""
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
    return next(iter(readings.values())).astype(str) if readings else cells[:0]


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


def as_submitted(found: Any, task: Task, spelling: dict, positive: Any) -> pd.DataFrame:
    """Of predictions, or of probabilities. Among two classes, one is ``positive``."""
    name = task.columns[0] if task.columns else task.label
    if isinstance(found, pd.Series):
        return (found.map(spelling) if spelling else found).to_frame(name)
    if len(task.columns) < 2 and positive is not None:
        return found[positive].to_frame(name)
    found = found.rename(columns=spelling)
    if len(task.columns) < 2:
        return found
    return found[class_columns(task, list(found))].set_axis(task.columns, axis=1)


def class_columns(task: Task, classes: list[str]) -> list[str]:
    """The class behind each of the sample's columns, such as "C" or "Status_C"."""
    found = []
    for column in task.columns:
        matches = [name for name in classes if column == name or column.endswith(f"_{name}")]
        if not matches:
            raise SystemExit(f"The sample's column {column!r} is none of the classes {classes}.")
        found.append(max(matches, key=len))
    return found


class Problem(NamedTuple):
    """One target, ready to fit. ``train`` is on the index of the rows that have its label."""

    task: Task
    kind: str
    train: pd.DataFrame
    test: pd.DataFrame
    spelling: dict


def prepare(task: Task, train: pd.DataFrame, test: pd.DataFrame, args: Any) -> Problem:
    """``test`` has the features alone."""
    train = train[train[task.label].str.strip() != ""]
    if (index := train.index).empty:
        raise SystemExit(f"No row of {args.train} has a value of {task.label!r}.")
    train = train[[*test, task.label]].reset_index(drop=True)
    written = train[task.label].str.strip()
    train, later = respelt(train, task.label, args), respelt(test, task.label, args)
    check_alike(train, later)
    # Together, so that a column is text or numbers in both.
    rows = as_pandas_reads(pd.concat([train[list(test)], later]))
    values = as_pandas_reads(train[[task.label]])[task.label]
    labels, kind = labels_of(written, values, args.problem_type)
    if kind == "regression" and (args.probabilities or len(task.columns) > 1):
        raise SystemExit("Probabilities need classes; set --problem-type if that is what they are.")
    if args.in_logs and labels.min() < 0:
        raise SystemExit(f"RMSLE needs labels of 0 or more, and {task.label!r} has {labels.min()}.")
    spelling = {} if kind == "regression" else dict(zip(labels, written, strict=True))
    if len(task.columns) > 1:
        class_columns(task, list(spelling.values()))
    known = rows[: len(train)].assign(**{task.label: np.log1p(labels) if args.in_logs else labels})
    later = rows[len(train) :].reset_index(drop=True)
    return Problem(task, kind, known.set_axis(index), later, spelling)


def solve(problem: Problem, seconds: float, args: argparse.Namespace) -> list[pd.DataFrame]:
    """The submission's columns and, if asked for, the training rows' out of fold."""
    task, kind, train, test, spelling = problem
    in_process = {"fold_fitting_strategy": "sequential_local"}
    bagged = {"num_bag_folds": _FOLDS, "use_bag_holdout": False, "ag_args_ensemble": in_process}
    predictor = TabularPredictor(task.label, kind, args.metric).fit(
        train,
        presets=args.preset,
        time_limit=seconds,
        num_cpus=args.cpus or "auto",
        **generator_option(args),
        **bagged if args.oof else {},
    )
    has_classes = predictor.can_predict_proba
    predict = predictor.predict_proba if has_classes and task.probabilities else predictor.predict
    found = [predict(test)]
    if args.oof:  # Classes cannot be blended, so these are always probabilities.
        unseen = predictor.predict_proba_oof if has_classes else predictor.predict_oof
        found.append(unseen(train_data=train))
    if args.in_logs:
        print(f"The saved predictor gives log(1 + {task.label}), and the files the values.")
        found = [np.expm1(each.astype(float).clip(lower=0)) for each in found]
    positive = predictor.positive_class if kind == "binary" else None
    return [as_submitted(each, task, spelling, positive) for each in found]


def main() -> None:
    args = parse_arguments()
    train, test = read(args.train, args.encoding), read(args.test, args.encoding)
    if train.empty or test.empty:
        raise SystemExit(f"{args.train if train.empty else args.test} has no rows.")
    tasks = find_tasks(args, train, test)
    identifier, labels = tasks[0].id, [task.label for task in tasks]
    test = named_like(test, [identifier], args.test)
    others = {name.casefold() for name in (identifier, *labels)}
    features = [name for name in test if name.casefold() not in others]
    train = named_like(train, [*labels, *features, *[identifier] * bool(args.oof)], args.train)
    check_for_totals(train, args.train)
    if unused := [n for n in train if n not in features and n.casefold() not in others]:
        print(f"{args.test} lacks the columns {unused}, so they are left out.")
    problems = [prepare(task, train, test[features], args) for task in tasks]  # Before any fit.
    answers = [solve(problem, args.time_limit / len(tasks), args) for problem in problems]
    for path, rows, *parts in zip((args.out, args.oof), (test, train), *answers, strict=False):
        if len(parts) > 1:  # The classes of two targets may have the same names.
            pairs = zip(labels, parts, strict=True)
            parts = [p.add_prefix(f"{name}_") if p.shape[1] > 1 else p for name, p in pairs]
        pd.concat([rows[identifier], *parts], axis=1).to_csv(path, index=False)
        print(f"Wrote {len(rows)} rows to {path}")


def generator_option(args: argparse.Namespace) -> dict[str, CASEFeatureGenerator]:
    """Our presets bring a generator of their own."""
    if args.preset.startswith("case") and not args.model:
        return {}
    return {"feature_generator": CASEFeatureGenerator(args.model or "auto")}


if __name__ == "__main__":
    main()
