"""``examples/serve.py`` under gunicorn on loopback: latency, and rows/s from several clients."""

import json
import socket
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator
from benchmarks.common import parser, read_manifest
from benchmarks.speed import timed

CLIENTS, BATCH = 4, 25


def post(port: int, rows: pd.DataFrame) -> list[object]:
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/predict",
        rows.to_json(orient="records").encode(),
        {"Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=300) as answer:
        return json.load(answer)["predictions"]


def main() -> None:
    args = parser(__doc__).parse_args()
    table = read_manifest(args.tables)["ramen_ratings"]
    train, test = table.split(512, 0)
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as door:
        predictor = TabularPredictor(table.label, path=f"{folder}/fit", verbosity=0).fit(
            train, feature_generator=CASEFeatureGenerator(cache_dir=args.out / "vectors")
        )
        clone = Path(predictor.clone_for_deployment(f"{folder}/clone"))
        size = sum(path.stat().st_size for path in clone.rglob("*") if path.is_file())
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            "--preload",
            "--workers",
            "2",
            "--threads",
            "4",
        ]
        command += ["--env", "OMP_NUM_THREADS=1", "--bind", f"fd://{door.fileno()}"]
        command += ["--chdir", "examples", f"serve:create_app({str(clone)!r})"]
        server = subprocess.Popen(command, pass_fds=[door.fileno()])
        ask = partial(post, door.getsockname()[1])
        try:
            ask(test.head(0))  # Waits for the start.
            alone = [timed(partial(ask, test.iloc[[row]]))[0] for row in range(30)]
            batches = [test.iloc[start : start + BATCH] for start in range(100, 500, BATCH)]
            with ThreadPoolExecutor(CLIENTS) as pool:
                seconds, answers = timed(lambda: sum(pool.map(ask, batches), []))
        finally:
            server.terminate()
            server.wait()
        same = np.mean(predictor.predict(test[100:]) == answers)
    print(
        f"clone {size / 1e6:.0f} MB; one row: first {alone[0]:.2f} s, "
        f"median {np.median(alone):.2f} s; {len(answers) / seconds:.0f} rows/s from {CLIENTS} "
        f"clients; {same:.0%} as the original"
    )


if __name__ == "__main__":
    main()
