import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest

from autogluon_case.engine.passes.backbone import Backbone
from autogluon_case.engine.running import disk_cache, memory
from autogluon_case.engine.running.disk_cache import DiskCache
from tests import tiny

X, Y = tiny.features_and_labels(60)


def afresh(estimator, y=Y):
    memory.vectors.clear()
    return estimator.fit_transform(X, y)


def test_a_stopped_run_goes_on_where_it_was(transformer, tmp_path, embedded, monkeypatch):
    expected, total = afresh(transformer()), len(embedded)
    embedded.clear()
    embed = Backbone.embed
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Backbone, "embed", lambda *a: embed(*a) if len(embedded) < 40 else 1 / 0)
        afresh(transformer(cache_dir=tmp_path))
    for _ in range(2):
        np.testing.assert_allclose(afresh(transformer(cache_dir=tmp_path)), expected, atol=1e-3)
    assert len(embedded) == total


@pytest.mark.parametrize("change", ["model", "readout", "dtype", "labels"])
def test_other_settings_miss(transformer, checkpoint, tmp_path, change):
    afresh(transformer(cache_dir=tmp_path))
    changes = {"model": checkpoint("mistral"), "readout": [(1, "last")], "dtype": "bfloat16"}
    other = transformer().set_params(**{k: v for k, v in changes.items() if k == change})
    y = Y.str.upper() if change == "labels" else Y
    expected = afresh(other, y)
    np.testing.assert_array_equal(afresh(other.set_params(cache_dir=tmp_path), y), expected)


@pytest.mark.parametrize(
    "damage", ["substr(entry, 1, 50)", "zeroblob(length(entry))", "NULL", "7", "swap", "file"]
)
def test_damage_never_gives_a_wrong_vector(transformer, tmp_path, damage):
    expected = afresh(transformer(cache_dir=tmp_path))
    path = DiskCache(tmp_path).path
    if damage == "file":
        path.write_bytes(b"not a database" * 100)
    else:
        value = "(SELECT max(entry) FROM vectors)" if damage == "swap" else damage
        with sqlite3.connect(path) as database:
            database.execute(f"UPDATE vectors SET entry = {value}")
    np.testing.assert_allclose(afresh(transformer(cache_dir=tmp_path)), expected, atol=1e-3)


WRITER = """
import runpy, sys, numpy as np
cache = runpy.run_path(sys.argv[1])["DiskCache"](sys.argv[2])
for start in range(0, 20000, 50):
    cache.put({b"%d" % n: np.full(500, n) for n in range(start, start + 50)})
"""


def test_two_writers_killed_midway(tmp_path):
    command = [sys.executable, "-c", WRITER, disk_cache.__file__, tmp_path]
    writers, cache = [subprocess.Popen(command) for _ in range(2)], DiskCache(tmp_path)
    while not cache.get([b"500"]) and any(writer.poll() is None for writer in writers):
        time.sleep(0.01)
    for writer in writers:
        writer.kill()
        writer.wait()
    found = cache.get([b"%d" % n for n in range(20000)])
    assert len(found) > 500
    assert all((vector == int(key)).all() for key, vector in found.items())


def test_the_memory_cache_is_bounded():
    for number in range(40):
        memory.vectors[bytes([number])] = np.empty(1 << 24, dtype=np.uint8)
    assert len(memory.vectors) < 16
