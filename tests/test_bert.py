"""Our own pass of BERT, against sentence-transformers'."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

from autogluon_case import CASETransformer, CellTransformer, ModelUnavailableError
from autogluon_case.engine.bert_backend import BertBackend
from autogluon_case.engine.causal import NARROWEST_IN_INT8
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.quantized import bert_loops
from autogluon_case.engine.running import hardware, memory
from autogluon_case.engine.sentence import SentenceBackend
from autogluon_case.planning.catalogue import BERT_MODELS
from tests import tiny

TEXTS = [text[: 3 + 11 * n % 90] for n, text in enumerate(tiny.made_up(30, 14))]
ODD_TEXTS = ["", "[SEP] Ünï <s> 東京", "oak " * 500]


def saved(folder, pooling=None, **config):
    sizes = {"hidden_size": NARROWEST_IN_INT8, "num_hidden_layers": 2, "initializer_range": 0.05}
    tokenizer = tiny.tokenizer(adds_eos=True)
    torch.manual_seed(0)
    model = hf.BertModel(hf.BertConfig(**tiny.SIZES | sizes | config))
    with torch.no_grad():
        for weight in (weight for weight in model.parameters() if weight.ndim == 1):
            weight += 0.2 * torch.randn_like(weight)
    path = tiny.save_sentence_model(folder, model, tokenizer) / "1_Pooling/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | (pooling or {})))
    return folder


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.sampled_from([1.0, 30.0]))
def test_attention_is_torchs_at_any_lengths_and_sizes(lengths, size):
    torch.manual_seed(0)
    products, bias = torch.randn(sum(lengths), 96), torch.randn(96)
    step, found = size * torch.rand(sum(lengths)), np.empty((sum(lengths), 32), np.float32)
    ends = np.cumsum([0, *lengths])
    bert_loops.attend(products.numpy(), step.numpy(), bias.numpy(), ends, max(lengths), 16, found)
    texts = (products * step[:, None] + bias).double().view(-1, 3, 2, 16).split(lengths)
    attend = torch.nn.functional.scaled_dot_product_attention
    expected = [attend(*t.permute(1, 2, 0, 3), scale=1.0).transpose(0, 1) for t in texts]
    np.testing.assert_allclose(found, torch.cat(expected).flatten(1), atol=1e-3 * size**1.5)


@pytest.mark.parametrize("name", BERT_MODELS)
def test_the_real_models(name):
    theirs = SentenceBackend.at(ModelSource.pin(name))
    ours = BertBackend.like(theirs)
    assert ours.token_ids(TEXTS + ODD_TEXTS) == theirs.token_ids(TEXTS + ODD_TEXTS)
    found = ours.embed((), TEXTS + ODD_TEXTS)
    assert tiny.relative_error(found, theirs.embed((), TEXTS + ODD_TEXTS)) < 0.07
    np.testing.assert_array_equal(ours.embed((), TEXTS[7:8]), found[7:8])
    memory.release()


@pytest.mark.parametrize(
    ("pooling", "config", "is_ours"),
    [
        ({}, {}, True),
        ({"pooling_mode": "cls"}, {}, True),
        ({"pooling_mode": "max"}, {}, False),
        ({}, {"hidden_act": "relu"}, False),
        ({}, {"num_attention_heads": 32}, False),
    ],
)
def test_it_is_taken_only_where_it_does_the_same(tmp_path, pooling, config, is_ours):
    X = pd.DataFrame({"text": [text.strip() for text in TEXTS]})
    fitted = CASETransformer(folder := saved(tmp_path, pooling, **config), dtype="int8").fit(X)
    assert isinstance(fitted.encoder_.parts[0].model, BertBackend) == is_ours
    expected = SentenceTransformer(str(folder)).encode(X["text"].tolist())
    assert tiny.relative_error(fitted.embed(X), expected) < 0.15


def test_fewer_layers_and_shorter_cells_are_as_in_floats(tmp_path):
    X, folder = pd.DataFrame({"text": TEXTS}), saved(tmp_path)
    ours, exact = (
        CASETransformer(folder, dtype=dtype, depth=1, cell_tokens=9).fit(X)
        for dtype in ("int8", "float32")
    )
    assert ours.tokenize(X) == exact.tokenize(X)
    assert tiny.relative_error(ours.embed(X), exact.embed(X)) < 0.1


def test_cells_may_be_read_in_it(tmp_path, sentence_model):
    X, folder = pd.DataFrame({"text": TEXTS}), saved(tmp_path)
    ours, exact = (CellTransformer(folder, dtype=d).fit(X).embed(X) for d in ("int8", "float32"))
    assert 1e-3 < tiny.relative_error(ours, exact) < 0.15
    best = ours if hardware.is_faster_in_int8(hardware.choose_device("auto")) else exact
    np.testing.assert_allclose(CellTransformer(folder).fit(X).embed(X), best, atol=1e-5)
    with pytest.raises(ValueError, match="BERT's make"):
        CellTransformer(sentence_model, dtype="int8").fit(X)


def test_a_missing_weight_and_a_cut_file_are_named(tmp_path):
    path, X = saved(tmp_path) / "model.safetensors", pd.DataFrame({"text": TEXTS})
    kept = {k: v.clone() for k, v in load_file(path).items() if "1.output.dense.weight" not in k}
    save_file(kept, path)
    with pytest.raises(ModelUnavailableError, match="missing.*layer.1.output.dense"):
        CASETransformer(tmp_path, dtype="int8").fit(X)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ModelUnavailableError, match="model.safetensors is damaged"):
        CASETransformer(tmp_path, dtype="int8").fit(X)


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("config_sentence_transformers.json", {"truncate_dim": 64}),
        ("tokenizer_config.json", {"truncation_side": "left"}),
        ("tokenizer_config.json", {"do_lower_case": False}),
    ],
)
def test_a_models_own_settings_hold_in_int8(tmp_path, file, setting):
    folder = shutil.copytree(ModelSource.pin(BERT_MODELS[0]).folder(), tmp_path / "own")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | setting))
    texts = [text.title() for text in TEXTS] + [" ".join(tiny.made_up(1, 400, n)) for n in range(9)]
    theirs = SentenceTransformer(str(folder))
    theirs.max_seq_length = 160
    ours = CASETransformer(folder, dtype="int8").fit(X := pd.DataFrame({"text": texts}))
    assert tiny.relative_error(ours.embed(X), theirs.encode(ours.prompts(X))) < 0.1


def test_tokens_that_a_model_cannot_read_are_not_reported():
    ours = CASETransformer(BERT_MODELS[2], cell_tokens=384).fit(pd.DataFrame({"text": TEXTS}))
    assert ours.readers_["cell_tokens"].tolist() == [128]


def test_a_bert_takes_int8_also_where_a_causal_model_takes_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "is_faster_in_int8", lambda device: False)
    ours = CASETransformer(saved(tmp_path), device="cpu").fit(pd.DataFrame({"text": TEXTS}))
    assert isinstance(ours.encoder_.parts[0].model, BertBackend) == hardware.has_kernels()
