import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from autogluon_case import CASETransformer
from autogluon_case.engine.causal import CausalBackend
from autogluon_case.engine.files.loading import load_model
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.passes import attention, fused, linear
from autogluon_case.engine.passes.backbone import Backbone
from autogluon_case.engine.passes.batch import Batch
from autogluon_case.engine.passes.decoder import SharedPrefixDecoder
from autogluon_case.engine.passes.readout import Query, Readout, Tap
from autogluon_case.engine.running import hardware
from autogluon_case.engine.running.batcher import split_into_batches
from tests import tiny
from tests.conftest import exhaustive

READOUT = Readout((Tap(2, "mean"), Tap(3, "last"), Tap(1, "cells")))
CPU = torch.device("cpu")
SHARED = ["llama", "mistral", "qwen2", "qwen3", "gemma3", "gemma3-wrapped"]
DEVICES = ["cpu", *(name for name in ("cuda", "mps") if hardware.is_present(name))]


def random_job(prefix_length):
    rng = np.random.default_rng(0)
    rows = [rng.integers(3, 400, n).tolist() for n in (2, 7, 7, 40, 3, 19)]
    # Rows that open alike, one that is the start of another, and a repeat.
    rows += [rows[3][:33] + [5, 6], rows[3][:35], rows[3][:2] + [7], rows[1]]
    return rng.integers(3, 400, prefix_length).tolist(), [
        Query(row, [(1, 2), (0, 2)]) for row in rows
    ]


@torch.no_grad()
def full_pass(model, prefix, queries):
    vectors = []
    for query in queries:
        hidden = model(torch.tensor([prefix + query.ids]), output_hidden_states=True).hidden_states
        one, two, three = (hidden[layer][0, len(prefix) :] for layer in (1, 2, 3))
        vectors.append(torch.cat([two.mean(0), three[-1], one[1], one[:2].mean(0)]))
    return torch.stack(vectors)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("prefix_length", [5, 1100])
@pytest.mark.parametrize("architecture", [*SHARED, "gpt2", "gemma2"])
def test_equals_a_full_forward_pass(checkpoint, architecture, prefix_length, device):
    spec = CausalBackend(
        ModelSource.pin(checkpoint(architecture)), READOUT, device=device, dtype="float32"
    )
    job = random_job(prefix_length)
    reference = tiny.model(architecture)
    assert tiny.relative_error(spec.embed(*job), full_pass(reference, *job)) < 1e-4
    assert isinstance(spec.model().decoder, SharedPrefixDecoder) == (architecture in SHARED)


@pytest.mark.parametrize("has_kernel", [True, False])
@pytest.mark.parametrize("architecture", ["llama", "gemma3"])
def test_the_path_of_gpus_and_other_cpus_is_exact(architecture, has_kernel, monkeypatch):
    if not has_kernel:
        monkeypatch.setattr(fused, "_softmax_attention", fused.by_hand)
    for module in (attention, linear):
        monkeypatch.setattr(module, "can_pack", lambda *_: False)
    job = random_job(600)
    found = Backbone(tiny.model(architecture).model, 3, CPU).embed(*job, READOUT)
    assert tiny.relative_error(found, full_pass(tiny.model(architecture), *job)) < 1e-4


@pytest.mark.parametrize("prefix_length", [40, 1100])
@pytest.mark.parametrize("factor", [4, 12, 60])
def test_huge_attention_scores_stay_exact(factor, prefix_length):
    def sharpened():
        model = tiny.model("llama")
        model.model.layers[0].self_attn.q_proj.weight.data *= factor
        return model

    job = random_job(prefix_length)
    found = Backbone(sharpened().model, 3, CPU).embed(*job, READOUT)
    assert tiny.relative_error(found, full_pass(sharpened(), *job)) < 2e-4


@pytest.mark.parametrize("recipe", ["plain", *exhaustive("paper")])
def test_the_real_default_model(recipe):
    X, y = tiny.features_and_labels(12)
    rows = tiny.features_and_labels(6, seed=1)[0]
    options = {"recipe": recipe, "readout": [(5 / 6, "last")] if recipe == "plain" else None}
    fitted = CASETransformer(dtype="float32", context_rows=2, **options).fit(X, y)
    model = load_model(fitted.encoder_.source, torch.float32)
    with torch.no_grad():
        passes = [
            model(torch.tensor([fitted.prefix_ids_ + ids]), output_hidden_states=True)
            for ids in fitted.tokenize(rows)
        ]
    expected = [p.hidden_states[25 if recipe == "plain" else 30][0, -1].numpy() for p in passes]
    assert tiny.relative_error(fitted.embed(rows), expected) < 1e-3
    assert tiny.relative_error(fitted.set_params(dtype="bfloat16").embed(rows), expected) < 0.3


@pytest.mark.parametrize("architecture", ["bert", "mamba"])
def test_other_architectures_are_refused(checkpoint, architecture):
    with pytest.raises((ValueError, OSError), match="not supported|missing"):
        CASETransformer(checkpoint(architecture)).fit(*tiny.features_and_labels(10))


def test_layers_past_the_readout_are_not_kept(llama):
    spec = CausalBackend(ModelSource.pin(llama), Readout((Tap(2, "last"),)))
    assert len(spec.model().decoder.layers) == 2


def test_a_row_alone_and_beside_a_long_one(llama):
    spec = CausalBackend(ModelSource.pin(llama), READOUT, dtype="float32")
    prefix, queries = random_job(50)
    apart = np.vstack([spec.embed(prefix, [query]) for query in queries])
    assert tiny.relative_error(apart, spec.embed(prefix, queries)) < 1e-4


def test_overflow_is_an_error():
    model = tiny.model("gemma3").model
    model.layers[0].mlp.up_proj.weight.data *= 3e4
    with pytest.raises(FloatingPointError, match="float16"):
        Backbone(model.half(), 3, CPU).embed(*random_job(5), READOUT)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")]
)
def test_batches_shrink_when_memory_runs_out(monkeypatch, error):
    backbone, job = Backbone(tiny.model("llama").model, 3, CPU), random_job(5)
    states, most = backbone.decoder.states, 45

    def small_card(prefix, batch, *args):
        if len(batch.ids) > most:
            raise error
        return states(prefix, batch, *args)

    monkeypatch.setattr(backbone.decoder, "states", small_card)
    assert (
        tiny.relative_error(backbone.embed(*job, READOUT), full_pass(tiny.model("llama"), *job))
        < 1e-4
    )
    most = 10
    with pytest.raises(MemoryError, match="single row"):
        backbone.embed(*job, READOUT)


@given(
    st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=20), max_size=40),
    st.integers(1, 60),
    st.booleans(),
)
def test_batches_hold_each_row_once_within_the_budget(rows, budget, share):
    batches = list(split_into_batches(rows, budget, "shared" if share else "packed"))
    assert sorted(row for batch in batches for row in batch) == list(range(len(rows)))
    for numbers in batches:
        batch = Batch([rows[number] for number in numbers], share)
        assert len(numbers) == 1 or len(batch.ids) <= budget
        for row, tokens in zip(batch.rows, batch.grid, strict=True):
            assert batch.ids[tokens].tolist() == row + row[-1:] * (batch.longest - len(row))


def test_common_openings_are_held_once():
    assert Batch([[1, 2, 3], [1, 2, 4], [1, 5]], share=True).ids.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("native", [False, True])
def test_only_a_cpu_with_bfloat16_instructions_gets_it(native, monkeypatch):
    monkeypatch.setattr(hardware, "can_pack", lambda *_: True)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert hardware.choose_dtype("auto", CPU) == (torch.bfloat16 if native else torch.float32)
