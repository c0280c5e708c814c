"""From a competition's train and test files to a submission.

python examples/kaggle.py train.csv test.csv --id PassengerId --label Survived
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from autogluon.core.utils import infer_problem_type

from autogluon_case import CASEFeatureGenerator, CASEPredictor


def read(path: Path, verbatim: list[str], **options: Any) -> pd.DataFrame:
    """``verbatim`` columns stay exactly as written: "007" is not 7, and "NA" is not missing."""
    as_written = dict.fromkeys(verbatim, str)
    try:
        frame = pd.read_csv(
            path, converters=as_written, index_col=False, low_memory=False, **options
        )
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"Cannot read {path} as comma-separated UTF-8 with one header line: {error}"
        ) from error
    if missing := [name for name in verbatim if name not in frame]:
        raise SystemExit(f"{path} lacks {missing}. Read as comma-separated, it has {list(frame)}.")
    return frame[~(frame.isna() | (frame == "")).all(axis=1)]  # Spreadsheets add empty rows.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--id", required=True)
    parser.add_argument("--label", required=True)
    parser.add_argument("--out", type=Path, default=Path("submission.csv"))
    parser.add_argument("--preset", default="case_medium")
    parser.add_argument("--time-limit", type=float, default=600)
    parser.add_argument("--metric", help="an AutoGluon metric, such as roc_auc")
    parser.add_argument("--problem-type", choices=["binary", "multiclass", "regression"])
    parser.add_argument("--probabilities", action="store_true", help="in place of classes")
    parser.add_argument("--model", help="a language model's name, or its folder when offline")
    args = parser.parse_args()
    if args.out.resolve() in (args.train.resolve(), args.test.resolve()):
        parser.error("--out would overwrite an input file")

    train = read(args.train, [args.label]).drop(columns=args.id, errors="ignore")
    train = train[train[args.label].str.strip() != ""]
    # A text column must stay text even if the test file happens to hold only digits in it.
    texts = [name for name in train if pd.api.types.infer_dtype(train[name]) == "string"]
    test = read(args.test, [args.id], dtype=dict.fromkeys(texts, str))
    if missing := [name for name in train if name != args.label and name not in test]:
        raise SystemExit(f"{args.test} lacks the training columns {missing}.")

    numbers = pd.to_numeric(train[args.label], errors="coerce")
    labels = numbers if numbers.notna().mean() > 0.9 else train[args.label]
    problem_type = args.problem_type or infer_problem_type(labels.dropna(), silent=True)
    if problem_type == "regression":
        if numbers.isna().any():
            odd = train.loc[numbers.isna(), args.label].iloc[0]
            raise SystemExit(f"The label {odd!r} in {args.train} is not a plain number.")
        train[args.label] = numbers
        if args.probabilities:
            parser.error(
                "--probabilities needs classes; set --problem-type if that is what they are"
            )

    generator = CASEFeatureGenerator(args.model) if args.model else None
    predictor = CASEPredictor(args.label, problem_type, args.metric, feature_generator=generator)
    predictor.fit(train, presets=args.preset, time_limit=args.time_limit)

    if not args.probabilities:
        predictions = predictor.predict(test)
    elif problem_type == "binary":
        predictions = predictor.predict_proba(test)[predictor.positive_class].rename(args.label)
    else:
        predictions = predictor.predict_proba(test)
    pd.concat([test[args.id], predictions], axis=1).to_csv(args.out, index=False)
    print(f"Wrote {len(test)} rows to {args.out}")


if __name__ == "__main__":
    main()
