"""Downloads, against a stand-in for the hub on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests import tiny

COMMIT = "2" * 40
SCRIPT = """
import huggingface_hub, autogluon_case.engine.files.hub as hub, sys
from autogluon.tabular import TabularPredictor
from autogluon_case import *
from tests import tiny
hub._ANSWER_SECONDS = 1

def attempt(name):
    try:
        print(name, CASETransformer(f"mock/{name}", depth=0).fit(tiny.table(9)).depth_)
    except ModelUnavailableError as error:
        print(name, type(error).__name__, f"hf download mock/{name}" in str(error))

for name in ("good", "sharded", "silent", "dropping", "absent"):
    attempt(name)
hub._snapshots.clear()
attempt("good")
for file in ("config.json", "model.safetensors"):
    huggingface_hub.hf_hub_download("mock/partly", file)
attempt("partly")
for name in ("busy-429", "busy-503"):
    attempt(name)
def sentences():
    hub._snapshots.clear()
    try:
        print(CASETransformer("mock/sentences").fit(tiny.table(9)).encoder_.parts[0].model.depth)
    except ModelUnavailableError as error:
        print(type(error).__name__)
import transformers
transformers.AutoModel.from_pretrained("mock/sentences")
transformers.AutoTokenizer.from_pretrained("mock/sentences")
huggingface_hub.constants.HF_HUB_OFFLINE = True
sentences()
huggingface_hub.constants.HF_HUB_OFFLINE = False
sentences()
cache = huggingface_hub.constants.HF_HUB_CACHE
huggingface_hub.constants.HF_HUB_CACHE = sys.executable
try:
    attempt("unwritable")
except OSError as error:
    print(type(error).__name__)
huggingface_hub.constants.HF_HUB_CACHE = cache
for name in ("silent", "dropping", "stalling"):
    generator = CASEFeatureGenerator(f"mock/{name}", time_limit=3)
    options = {"feature_generator": generator, "hyperparameters": {"CASE-PROBE": {}}}
    predictor = TabularPredictor("kind", path=sys.argv[1] + name, verbosity=0)
    predictor.fit(tiny.table(), **options)
    print(name, predictor.evaluate(tiny.table(40, 1))["accuracy"] > 0.9)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        name = self.path.split("mock/")[-1].split("/")[0].split("?")[0]
        listing = self.path.startswith("/api/")
        if name == "silent" or (name == "stalling" and not listing):
            self.server.finished.wait()
        elif name.startswith("busy") and listing and self.server.requests.count(self.path) == 1:
            self.send_error(int(name[-3:]))
        elif name == "absent" or "mock/" not in self.path:
            self.send_error(404)
        elif name != "dropping":
            folder = self.server.folders.get(name, self.server.folders["good"])
            files = [p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()]
            info = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": f} for f in files]}
            file = self.path.split("/", 5)[-1]
            if "/tree/" in self.path:
                self.answer(b"[]")
            elif listing or file in files:
                self.answer(json.dumps(info).encode() if listing else (folder / file).read_bytes())
            else:
                self.answer(b"", 404)

    do_HEAD = do_GET

    def answer(self, body, status=200):
        self.send_response(status)
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def session(llama, sentence_model, tmp_path_factory):
    """What one process printed and asked for. That it ends at all is part of the test."""
    root = tmp_path_factory.mktemp("hub")
    good, sharded = shutil.copytree(llama, root / "good"), root / "sharded"
    tiny.model("llama").save_pretrained(sharded, max_shard_size="60KB")
    tiny.tokenizer().save_pretrained(sharded)
    for extra in ("consolidated.safetensors", "pytorch_model.bin", "onnx/model.safetensors"):
        for folder in (good, sharded):
            (folder / extra).parent.mkdir(exist_ok=True)
            (folder / extra).write_text("unread")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.finished = [], threading.Event()
    server.folders = {"good": good, "sharded": sharded, "sentences": sentence_model}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(root / "home")}
    env |= {"HF_HUB_CACHE": str(root / "cache")}
    env |= {"HF_HUB_DOWNLOAD_TIMEOUT": "9000", "HF_HUB_ETAG_TIMEOUT": "9000"}
    try:
        command = [sys.executable, "-c", SCRIPT, str(root / "fit-")]
        done = subprocess.run(
            command, env=env, text=True, stdout=subprocess.PIPE, timeout=600, check=True
        )
    finally:
        server.finished.set()
        server.shutdown()
    return done.stdout.splitlines(), server.requests


def test_only_what_is_loaded_is_fetched(session):
    lines, requests = session
    assert lines[:2] == ["good 0", "sharded 0"]
    assert sum("-of-" in path for path in set(requests)) > 1
    assert not any(word in path for path in requests for word in ("consolidated", ".bin", "onnx"))


def test_a_hub_that_fails_gives_an_error_that_says_what_to_fetch(session):
    assert session[0][2:5] == [
        "silent HubUnreachableError True",
        "dropping HubUnreachableError True",
        "absent ModelUnavailableError True",
    ]


def test_a_cached_model_asks_nothing(session):
    lines, requests = session
    assert lines[5] == "good 0"
    first_failure = next(n for n, path in enumerate(requests) if "silent" in path)
    assert not any("good" in path for path in requests[first_failure:])


def test_a_model_that_another_program_fetched_in_part_is_completed(session):
    assert session[0][6] == "partly 0"


def test_a_busy_hub_is_asked_again(session):
    assert session[0][7:9] == ["busy-429 0", "busy-503 0"]


def test_part_of_a_sentence_model_is_completed_or_refused(session):
    assert session[0][9:11] == ["HubUnreachableError", "3"]


def test_a_cache_that_cannot_be_written_gives_the_disks_error(session):
    assert session[0][11] == "NotADirectoryError"


def test_under_a_time_limit_the_fit_goes_on_without_the_model(session):
    assert session[0][12:] == ["silent True", "dropping True", "stalling True"]
