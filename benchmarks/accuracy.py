"""Test scores of CASE and its peers under AutoGluon. A stopped run resumes."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks import accuracy_report
from benchmarks.common import Table, parser, read_manifest, stored
from benchmarks.contenders import ABLATIONS, MAIN, run

PARTS = ("main", "numeric", "generator", "paper", "curve", "ablations")
SUBSET = ["play_store_apps", "spotify", "ramen_ratings"]


def jobs(tables: dict[str, Table], args: Any) -> Iterator[tuple[str, Table, int, int]]:
    """(contender, table, training rows, seed)."""
    semantic = [table for table in tables.values() if table.group == "semantic"]
    numeric = [table for table in tables.values() if table.group == "numeric"]
    subset = [tables[name] for name in args.subset if name in tables]
    quick = ["stock", "StringEncoder", "e5", "CASE"]
    plans = {
        "main": (quick, semantic, [512], range(args.seeds)),
        "numeric": (["stock", "CASE"], numeric, [512], [0]),
        "generator": (["CASE generator"], semantic, [512], [0]),
        "paper": (["paper recipe"], semantic, [512], [0]),
        "curve": (quick, subset, [128, 512, 2048], [0]),
        "ablations": (["CASE", *args.ablations], subset, [512], [0]),
    }
    for part in args.parts:
        names, chosen, sizes, seeds = plans[part]
        for seed in seeds:
            yield from ((n, t, rows, seed) for t in chosen for rows in sizes for n in names)


def measure(name: str, table: Table, rows: int, seed: int, args: Any) -> dict[str, Any]:
    job = {"contender": name, "table": table.name, "group": table.group, "rows": rows, "seed": seed}
    return job | run((MAIN | ABLATIONS)[name], table, rows, seed, args.out / "vectors")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    options.add_argument("--seeds", type=int, default=1)
    options.add_argument("--subset", nargs="+", default=SUBSET, help="for the curve and ablations")
    options.add_argument("--ablations", nargs="+", choices=ABLATIONS, default=list(ABLATIONS))
    args = options.parse_args()
    warnings.simplefilter("ignore")
    for name, table, rows, seed in jobs(read_manifest(args.tables), args):
        path = args.out / "accuracy" / f"{table.name} {rows} {seed} {name}.json"
        stored(path, partial(measure, name, table, rows, seed, args))
    accuracy_report.write(args.out)


if __name__ == "__main__":
    main()
