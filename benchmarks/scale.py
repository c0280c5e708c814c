"""Time and peak memory of ``fit_transform`` against the number of rows."""

import tempfile
from functools import partial
from typing import Any

import pandas as pd

from autogluon_case import CASETransformer
from autogluon_case.encoders.recipes import DEFAULT_MODEL
from autogluon_case.engine.loading import load_tokenizer
from autogluon_case.engine.source import ModelSource
from benchmarks.common import Table, markdown, parser, read_manifest, stored
from benchmarks.speed import in_own_process, peak_gigabytes, timed

SIZES = [("default", 4_000), ("default", 40_879), ("tiny", 100_000), ("tiny", 1_000_000)]


def save_tiny_model(folder: str) -> None:
    from transformers import LlamaConfig, LlamaModel

    tokenizer = load_tokenizer(ModelSource.pin(DEFAULT_MODEL))
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
    LlamaModel(
        LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=1, **sizes)
    ).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def measure(table: Table, model: str, rows: int) -> dict[str, Any]:
    frame = table.read()
    if rows > len(frame):  # New pairings of cells, so that rows stay distinct.
        names = [*frame.select_dtypes(object), table.label]
        frame = pd.DataFrame(
            {
                n: frame[n].sample(rows, replace=True, random_state=i).to_numpy()
                for i, n in enumerate(names)
            }
        )
    frame = frame.head(rows)
    labels = frame.pop(table.label)
    with tempfile.TemporaryDirectory() as folder:
        if model == "tiny":
            save_tiny_model(folder)
        transformer = CASETransformer(folder if model == "tiny" else DEFAULT_MODEL, verbose=False)
        seconds, output = timed(lambda: transformer.fit_transform(frame, labels))
    sizes = {"peak GB": peak_gigabytes(), "output GB": float(output.memory_usage().sum() / 1e9)}
    return {"seconds": seconds, "ms a row": 1000 * seconds / rows} | sizes


def main() -> None:
    args = parser(__doc__).parse_args()
    table = read_manifest(args.tables)["spotify"]
    results = {
        f"{model} model, {rows:,} rows": stored(
            args.out / "scale" / f"{model} {rows}.json",
            partial(in_own_process, partial(measure, table, model, rows)),
        )
        for model, rows in SIZES
    }
    print(markdown(pd.DataFrame(results).T, digits=2))


if __name__ == "__main__":
    main()
