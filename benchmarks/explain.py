"""How faithful explanations are, and how long they take."""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator, explain
from autogluon_case.engine.running import memory
from autogluon_case.table.words import word_spans
from benchmarks.common import Dataset, markdown, parser, read_manifest, stored
from benchmarks.speed import timed

TABLES = ["ramen_ratings", "play_store_apps", "wine_vivino_price"]
ROWS = 40


def fitted(table: Dataset, train: pd.DataFrame, folder: str, **options: Any) -> TabularPredictor:
    return TabularPredictor(table.label, path=f"{folder}/fit", verbosity=0).fit(
        train,
        feature_generator=CASEFeatureGenerator(**options),
        included_model_types=["CASE-PROBE", "GBM"],
    )


def faithfulness(table: Dataset, out: Path) -> dict[str, float]:
    """The deletions are made and predicted here, apart from ``explain``'s own."""
    train, test = table.split(512, 0)
    rows = test.head(ROWS)
    with tempfile.TemporaryDirectory() as folder:
        predictor = fitted(table, train, folder, cache_dir=out / "vectors")
        explanation = explain(predictor, rows, verbose=False)
        words = explanation.words.query("word != ''")
        words = words.assign(place=words.groupby(["row", "column"]).cumcount())

        def moved(chosen: pd.DataFrame) -> float:
            changed = rows.copy()
            for row, column, place in chosen[["row", "column", "place"]].to_numpy():
                text = str(changed.loc[row, column])
                start, stop = word_spans(text)[place]
                changed.loc[row, column] = " ".join((text[:start] + text[stop:]).split()) or None
            if predictor.can_predict_proba:
                chances = predictor.predict_proba(changed)
                after = [chances.loc[n, c] for n, c in explanation.predictions["class"].items()]
            else:
                after = predictor.predict(changed)
            return float((explanation.predictions["prediction"] - after).abs().mean())

        top = moved(words.loc[words["effect"].abs().groupby(words["row"]).idxmax()])
        drawn = np.mean([moved(words.groupby("row").sample(random_state=s)) for s in range(5)])
    (out / f"{table.name}.html").write_text(explanation.to_html(), encoding="utf-8")
    return {"top word": top, "random word": float(drawn), "ratio": top / float(drawn)}


def seconds(table: Dataset) -> dict[str, float]:
    """For ten reviews of 50 words, at full depth."""
    frame = table.read()
    longest = frame.select_dtypes(object).map(str).map(len).mean().idxmax()
    frame = frame.loc[frame[longest].str.split().str.len() >= 50, [longest, table.label]].head(110)
    frame[longest] = frame[longest].str.split().str[:50].str.join(" ")
    with tempfile.TemporaryDirectory() as folder:
        predictor = fitted(table, frame[10:], folder)
        memory.vectors.clear()
        return {"seconds": timed(lambda: explain(predictor, frame[:10], verbose=False))[0]}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--parts", nargs="*", default=["faithfulness", "seconds"])
    args = options.parse_args()
    warnings.simplefilter("ignore")
    tables, out = read_manifest(args.tables), args.out
    if "faithfulness" in args.parts:
        results = {
            name: stored(out / "explain" / f"{name}.json", partial(faithfulness, tables[name], out))
            for name in TABLES
        }
        print(markdown(pd.DataFrame(results).T))
    if "seconds" in args.parts:
        print(seconds(tables["clothing_reviews"]))


if __name__ == "__main__":
    main()
