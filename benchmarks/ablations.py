"""What each of CASE's settings is worth, under a small bagged fit. A stopped run resumes."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.common import Dataset, load_results, markdown, parser, read_manifest, stored
from benchmarks.contenders import ABLATIONS, MAIN, run

SUBSET = ["play_store_apps", "spotify", "ramen_ratings"]
CONTENDERS = MAIN | ABLATIONS


def measure(name: str, table: Dataset, rows: int, out: Path) -> dict[str, Any]:
    job = {"contender": name, "table": table.name, "rows": rows}
    return job | run(CONTENDERS[name], table, rows, 0, out / "vectors")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--subset", nargs="+", default=SUBSET)
    options.add_argument("--rows", type=int, default=512)
    options.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=list(CONTENDERS))
    args = options.parse_args()
    warnings.simplefilter("ignore")
    tables = read_manifest(args.tables)
    for name, table in ((name, table) for name in args.contenders for table in args.subset):
        path = args.out / "ablations" / f"{table} {args.rows} {name}.json"
        stored(path, partial(measure, name, tables[table], args.rows, args.out))
    results = load_results(args.out / "ablations").query(f"rows == {args.rows}")
    scores = results.pivot_table("score", "contender", "table").reindex(columns=args.subset)
    # A contender that lacks a table gets no mean: it would not compare.
    print(markdown(scores.assign(mean=scores.mean(axis=1, skipna=False))))


if __name__ == "__main__":
    main()
