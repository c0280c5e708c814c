"""What needs a real card. ``test_engine.py`` checks the forward pass itself on one."""

import os
import subprocess
import sys

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from autogluon_case import CASEClassifier, CASETransformer, CellFeatureGenerator
from autogluon_case.engine.running import hardware, memory
from autogluon_case.training import train_tlm
from tests import tiny
from tests.test_cells import KEYS, by_species
from tests.test_training import QUICK, TABLES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")

ON_A_CPU = """
import sys, pandas, torch
from autogluon.tabular import TabularPredictor
assert not torch.cuda.is_available()
rows = pandas.read_pickle(sys.argv[2])
pandas.to_pickle(TabularPredictor.load(sys.argv[1]).predict_proba_multi(rows), sys.argv[2])
"""


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma3", "gpt2", "sentences"])
def test_a_card_is_as_exact_as_a_cpu(checkpoint, sentence_model, architecture, dtype):
    model = sentence_model if architecture == "sentences" else checkpoint(architecture)
    X, y = tiny.features_and_labels()

    def vectors(**options):
        memory.vectors.clear()
        return CASETransformer(model, **options).fit(X, y).embed(X)

    exact = vectors(device="cpu", dtype="float32")
    rounding = tiny.relative_error(vectors(device="cpu", dtype=dtype), exact)
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    assert tiny.relative_error(vectors(dtype=dtype), exact) < 2 * rounding + 1e-3
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before


def test_memory_left_by_earlier_work_counts_as_free():
    before = hardware.free_bytes_of(0)
    block = torch.empty(1 << 31, dtype=torch.uint8, device="cuda")
    assert hardware.free_bytes_of(0) < before - (1 << 30)
    del block
    assert hardware.free_bytes_of(0) > before - (1 << 30)


def test_a_card_scores_labels_as_a_cpu_does(llama):
    X, y = tiny.features_and_labels(40)
    on_cpu, on_card = (
        CASEClassifier(llama, device=device, dtype="float32").fit(X, y).predict_proba(X)
        for device in ("cpu", "cuda")
    )
    assert tiny.relative_error(on_card, on_cpu) < 1e-3


def test_what_a_card_fitted_predicts_without_one(fit, generator, sentence_model, tmp_path):
    network = {"encoder": sentence_model, "width": 16, "epochs": 3, "ag.num_gpus": 1}
    cells = CellFeatureGenerator(sentence_model, base=generator())
    models = {"CASE-PROBE": {}} | dict.fromkeys(KEYS, network)
    predictor = fit(by_species("binary"), feature_generator=cells, hyperparameters=models)
    (rows := by_species("binary", 30, seed=1)).to_pickle(file := tmp_path / "rows.pkl")
    command = [sys.executable, "-c", ON_A_CPU, predictor.path, file]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    found = pd.read_pickle(file)
    assert len(found) == len(models) + 1
    for name, expected in predictor.predict_proba_multi(rows).items():
        pd.testing.assert_frame_equal(found[name], expected, atol=5e-3)


def test_a_batch_that_outgrows_the_card_is_halved(llama):
    X = pd.DataFrame({"text": tiny.made_up(600, 20)})
    fitted = CASETransformer(llama, dtype="float32").fit(X[:40])
    expected = fitted.embed(X)
    memory.vectors.clear()
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (24 << 20)
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        assert tiny.relative_error(fitted.embed(X), expected) < 1e-3
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


def test_training_on_a_card(llama, tmp_path):
    train_tlm(TABLES, llama, tmp_path / "tuned", **QUICK)
    before, after = (load_file(f / "model.safetensors") for f in (llama, tmp_path / "tuned"))
    assert all(weight.isfinite().all() for weight in after.values())
    assert any(not torch.equal(before[name], after[name]) for name in before)
