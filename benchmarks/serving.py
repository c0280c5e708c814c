"""Clones of a 512-row fit beside stock AutoGluon's: start, one row, memory, size, and the service.

Each is the probe and bagged LightGBM, and stock has the same LightGBM. Pin it to one core.
"""

import compileall
import json
import socket
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor

import autogluon_case
from autogluon_case import CASEFeatureGenerator
from benchmarks.common import Dataset, markdown, parser, read_manifest, score
from benchmarks.speed import timed

DEPTHS = {"stock": None, "25 layers": 25, "9 layers": 9, "depth 0": 0}
CLIENTS, TURNS, TEST_ROWS, INFER_LIMIT = 16, 3, 2000, 0.02
# A program of its own, which imports nothing that a user's would not.
CLIENT = """
import json, re, sys, time
start = time.perf_counter()
import numpy as np, pandas as pd
from autogluon.tabular import TabularPredictor
predictor, rows = TabularPredictor.load(sys.argv[1]), pd.read_pickle(sys.argv[2])
predictor.predict(rows[:1])
found, in_model = {"start s": time.perf_counter() - start}, [0.0]
def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start
if backbone := sys.modules.get("autogluon_case.engine.passes.backbone"):
    def embed(*arguments, stock=backbone.Backbone.embed):
        start, vectors = time.perf_counter(), stock(*arguments)
        in_model.append(time.perf_counter() - start)
        return vectors
    backbone.Backbone.embed = embed
predictor.persist()
alone = [seconds(predictor.predict, rows[n : n + 1]) for n in range(1, 61)]
found |= {"one row ms": 1000 * np.median(alone), "its pass ms": 1000 * np.median(in_model)}
found["peak MB"] = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
found["batch rows/s"] = 400 / seconds(predictor.predict, rows[100:500])
print(json.dumps(found))
"""


def deploy(table: Dataset, folder: Path, **options: Any) -> dict[str, float]:
    train, test = table.split(512, 0, TEST_ROWS)
    predictor = TabularPredictor(table.label, path=f"{folder}-fit", verbosity=0)
    predictor.fit(train, **options)
    predictor.clone_for_deployment(str(folder))
    models = predictor._trainer.get_minimum_model_set(predictor.model_best)
    return {
        "score": score(test[table.label], predictor.predict_proba(test)),
        "has the probe": float(any("Probe" in name for name in models)),
        "disk MB": sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6,
    }


def at_depth(depth: int | None) -> dict[str, Any]:
    options: dict[str, Any] = {"hyperparameters": {"GBM": {}}, "num_bag_folds": 5}
    options["ag_args_ensemble"] = {"fold_fitting_strategy": "sequential_local"}
    if depth is not None:
        options["feature_generator"] = CASEFeatureGenerator(depth=depth)
        options["hyperparameters"]["CASE-PROBE"] = {}
    return options


def in_new_process(clone: Path, rows: Path) -> dict[str, float]:
    command = [sys.executable, "-c", CLIENT, str(clone), str(rows)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def post(port: int, body: bytes) -> list[object]:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/predict", body, headers)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=300) as answer:
        return json.load(answer)["predictions"]


def served_rate(clone: Path, rows: pd.DataFrame) -> float:
    """Rows a second under gunicorn on loopback, each in a request of its own."""
    bodies = [rows[n : n + 1].to_json(orient="records").encode() for n in range(len(rows))]
    with socket.create_server(("127.0.0.1", 0)) as door:
        command = [sys.executable, "-m", "gunicorn", "--preload", "--threads", "32"]
        command += ["--bind", f"fd://{door.fileno()}", "--log-level", "warning"]
        command += ["--chdir", "examples", f"serve:create_app({str(clone)!r})"]
        server = subprocess.Popen(command, pass_fds=[door.fileno()])
        ask = partial(post, door.getsockname()[1])
    try:  # The socket is now the server's alone, so if that fails, a request does too.
        ask(b"[]")  # Waits for the start.
        with ThreadPoolExecutor(CLIENTS) as pool:
            return len(rows) / timed(lambda: list(pool.map(ask, bodies)))[0]
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    table = read_manifest(parser(__doc__).parse_args().tables)["ramen_ratings"]
    test = table.split(512, 0, TEST_ROWS)[1].drop(columns=table.label)
    compileall.compile_dir(Path(autogluon_case.__file__).parent, quiet=1)  # As pip would.
    fits = {name: at_depth(depth) for name, depth in DEPTHS.items()}
    limited = {"infer_limit": INFER_LIMIT, "infer_limit_batch_size": 1}
    fits[f"infer_limit={INFER_LIMIT}"] = {"feature_generator": CASEFeatureGenerator(), **limited}
    with tempfile.TemporaryDirectory() as folder:
        test.to_pickle(rows := Path(folder, "rows.pkl"))
        clones = {name: Path(folder, str(number)) for number, name in enumerate(fits)}
        found = pd.DataFrame({name: deploy(table, clones[name], **fits[name]) for name in fits})
        # They take turns, because a shared machine's speed drifts.
        turns = [{n: in_new_process(c, rows) for n, c in clones.items()} for _ in range(TURNS)]
        medians = pd.concat(map(pd.DataFrame, turns)).groupby(level=0, sort=False).median()
        found = pd.concat([found, medians])
        for name in ("25 layers", "depth 0"):
            found.loc["served rows/s", name] = served_rate(clones[name], test[100:500])
    print(markdown(found))
    print(markdown(found.div(found["stock"], axis=0).loc[["start s", "one row ms", "peak MB"]], 2))


if __name__ == "__main__":
    main()
