import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from autogluon_case import CASEClassifier, CASETransformer
from autogluon_case.engine.causal import CausalBackend
from autogluon_case.engine.passes.linear import FeedForward, Linear, Normalised
from autogluon_case.engine.quantized import compiled, int8
from autogluon_case.engine.running import hardware, memory
from tests import tiny
from tests.test_engine import SHARED


def layer(seed, width=96):
    """A map, and inputs of which a few channels are a hundred times the rest."""
    torch.manual_seed(seed)
    sizes = torch.ones(width).index_fill_(0, torch.randint(width, (3,)), 100)
    weight = torch.randn(64, width) / sizes
    return Linear(weight, torch.randn(64)), torch.randn(200, width) * sizes


@given(st.integers(0, 1000), st.sampled_from([24, 96, 101]))
def test_large_channels_do_not_drown_the_others(seed, width):
    linear, x = layer(seed, width)
    assert tiny.relative_error(int8.in_int8(linear, x[:100])(x[100:]), linear(x[100:])) < 0.08


@given(st.integers(0, 1000), st.sampled_from(["swish", "gelu"]), st.sampled_from([24, 64, 101]))
def test_fused_steps_give_what_floats_give(seed, activation, width):
    torch.manual_seed(seed)
    x = torch.randn(200, 32) * torch.logspace(-4, 3, 200)[torch.randperm(200), None]
    gate, up = (Linear(torch.randn(width, 32) / 4, torch.randn(width)) for _ in range(2))
    down = Linear(torch.randn(32, width), torch.randn(32))
    for part in (Normalised(gate, 1e-5), FeedForward(gate, up, down, activation, 1e-5)):
        assert tiny.relative_error(int8.in_int8(part, x[:100])(x[100:]), part(x[100:])) < 0.04
        rounded, onto = int8.in_int8(part, x), torch.randn_like(part(x))
        torch.testing.assert_close(rounded(x, onto=onto), rounded(x) + onto)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_an_overflow_is_not_rounded_away(value):
    linear, x = layer(0)
    rounded = int8.in_int8(linear, x)
    x[3, 5] = value
    assert rounded(x).isfinite().all(dim=1).tolist() == [row != 3 for row in range(200)]


def test_our_exponential_is_as_exact_as_float32():
    x = np.linspace(-60, 60, 2001, dtype=np.float32)
    np.testing.assert_allclose([compiled.exp(value) for value in x], np.exp(x), rtol=1e-5)


def test_a_token_does_not_depend_on_its_neighbours():
    linear, x = layer(0)
    rounded = int8.in_int8(linear, x)
    beside = rounded(torch.stack([x[0], 1e6 * x[1], 0 * x[2]]))
    torch.testing.assert_close(beside[:1], rounded(x[:1]))
    torch.testing.assert_close(beside[2], linear.bias)


def compare_kernels_with_floats():
    # Neighbouring weights and inputs that are all at their largest overflow AVX2's 16 bits.
    linear, x = layer(0, width=101)
    for part, rows in ((linear, x), (Linear(torch.ones(8, 101)), torch.ones(4, 101))):
        found = int8.in_int8(part, rows)(rows)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(int8, "has_kernels", lambda: False)
            torch.testing.assert_close(found, int8.in_int8(part, rows)(rows), atol=1e-4, rtol=1e-5)


@pytest.mark.skipif(not int8.has_kernels(), reason="needs an x86 processor")
def test_kernels_give_what_floats_give_also_on_avx2():
    compare_kernels_with_floats()
    if torch.backends.cpu.get_cpu_capability() == "AVX2":
        return
    check = (
        "from tests.test_int8 import *; assert int8.has_kernels(); compare_kernels_with_floats()"
    )
    on_avx2 = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", check], env=on_avx2, check=True)


@pytest.mark.parametrize("architecture", SHARED)
def test_vectors_are_near_those_in_floats(checkpoint, architecture):
    X, y = tiny.features_and_labels(30)
    found, exact = (
        CASETransformer(checkpoint(architecture), dtype=dtype).fit(X, y).embed(X)
        for dtype in ("int8", "float32")
    )
    assert 1e-3 < tiny.relative_error(found, exact) < 0.2


def test_a_sentence_model_runs_in_it_and_keeps_its_own_cache_entries(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "is_faster_in_int8", lambda _: True)
    X, model = tiny.features_and_labels(30)[0], "sentence-transformers/all-MiniLM-L6-v2"
    fitted = [
        CASETransformer(model, dtype=dtype, cache_dir=tmp_path).fit(X)
        for dtype in ("auto", "float32")
    ]
    found, exact = (each.embed(X) for each in fitted)
    assert 1e-3 < tiny.relative_error(found, exact) < 0.1

    monkeypatch.setattr(int8, "has_kernels", lambda: False)
    memory.release()
    elsewhere = fitted[0].set_params(cache_dir=None).embed(X)
    memory.release()
    assert tiny.relative_error(elsewhere, found) < tiny.relative_error(elsewhere, exact)


def test_it_stays_on_the_cpu_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(hardware, "choose_device", lambda _: torch.device("cuda"))
    assert CausalBackend(None, None, dtype="int8").resolve()[0].type == "cpu"


def test_the_classifier_refuses_it(llama):
    with pytest.raises(ValueError, match="needs a float dtype"):
        CASEClassifier(llama, dtype="int8").fit(*tiny.features_and_labels(10))


def test_another_architecture_is_refused_by_name(checkpoint):
    with pytest.raises(ValueError, match="int8.*'gpt2'"):
        CASETransformer(checkpoint("gpt2"), dtype="int8").fit(*tiny.features_and_labels(10))


@pytest.mark.parametrize("is_faster", [True, False])
def test_the_default_model_keeps_its_choice_on_another_machine(monkeypatch, is_faster):
    X, y = tiny.features_and_labels(12)
    rows = tiny.features_and_labels(20, seed=1)[0]
    monkeypatch.setattr(hardware, "is_faster_in_int8", lambda _: is_faster)
    monkeypatch.setattr(hardware, "_has_bfloat16_instructions", lambda: False)
    saved = pickle.dumps(CASETransformer(depth=9, context_rows=2).fit(X, y))
    here = pickle.loads(saved).embed(rows)
    exact = pickle.loads(saved).set_params(dtype="float32").embed(rows)

    monkeypatch.setattr(hardware, "is_faster_in_int8", lambda _: not is_faster)
    monkeypatch.setattr(int8, "has_kernels", lambda: False)
    memory.models.clear()
    memory.vectors.clear()
    elsewhere = pickle.loads(saved).embed(rows)
    memory.models.clear()
    if is_faster:
        assert 0.01 < tiny.relative_error(here, exact) < 0.15
        assert tiny.relative_error(elsewhere, here) < tiny.relative_error(elsewhere, exact)
    else:
        np.testing.assert_array_equal(elsewhere, exact)


def test_the_papers_recipe_and_narrow_models_stay_in_floats(monkeypatch, llama):
    monkeypatch.setattr(hardware, "is_faster_in_int8", lambda _: True)
    X, y = tiny.features_and_labels(4)
    for options in ({"model": llama}, {"recipe": "paper", "depth": 1}):
        assert not CASETransformer(**options).fit(X, y).encoder_.parts[0].prompt.int8


def test_it_runs_with_numbas_compiler_off_and_with_its_cache_damaged(tmp_path):
    check = "from tests.test_int8 import *; test_a_token_does_not_depend_on_its_neighbours()"
    command, env = [sys.executable, "-c", check], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(command, env=env | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    assert [path.write_bytes(path.read_bytes()[:40]) for path in tmp_path.rglob("*.nb?")]
    subprocess.run(command, env=env, check=True)
