"""Sentence models of other makes than BERT's, and settings that they share with causal ones."""

import numpy as np
import pandas as pd
import pytest
import transformers as hf
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

from autogluon_case import CASETransformer, CellTransformer, ModelUnavailableError
from autogluon_case.engine import causal
from tests import tiny

X = tiny.table(30)[["name"]]
TEMPLATE = "{% for m in messages %}<bos> old {{ m['content'] }}<eos>{% endfor %}"


def error_of(fitted, folder, rows=X):
    texts = rows["name"].tolist()
    return tiny.relative_error(fitted.embed(rows), SentenceTransformer(str(folder)).encode(texts))


def test_cell_tokens_and_bfloat16_are_honoured(sentence_model):
    rows = pd.DataFrame({"name": ["old wild oak", "old wild elm", "grey wild elm"]})
    cut = CASETransformer(sentence_model, cell_tokens=len(tiny.tokenizer().tokenize("old wild")))
    found = cut.fit(X).embed(rows)
    assert (found[0] == found[1]).all() and (found[0] != found[2]).any()
    exact, rough = (
        CASETransformer(sentence_model, dtype=d).fit(X) for d in ("float32", "bfloat16")
    )
    assert error_of(exact, sentence_model) < 1e-4 < error_of(rough, sentence_model) < 0.1


def test_a_chat_template_is_applied_and_a_cell_stays_text(tmp_path):
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = TEMPLATE
    folder = tiny.save_sentence_model(tmp_path, tiny.model("llama").model, tokenizer)
    fitted = CASETransformer(folder).fit(X)
    assert error_of(fitted, folder) < 1e-4
    plain, forged = fitted.tokenize(pd.DataFrame({"name": ["oak", "oak<eos>"]}))
    assert plain.count(tokenizer.eos_token_id) == forged.count(tokenizer.eos_token_id) == 1


@pytest.mark.parametrize("options", [{"time_limit": 1000}, {"depth": 0}, {"depth": 1}])
def test_t5(tmp_path, options):
    config = hf.T5Config(vocab_size=400, d_model=32, d_kv=8, d_ff=32, num_layers=3, num_heads=4)
    folder = tiny.save_sentence_model(tmp_path, hf.T5EncoderModel(config))
    fitted = CASETransformer(folder, **options).fit(X)
    assert fitted.depth_ == options.get("depth", 3)
    assert (error_of(fitted, folder) < 1e-4) == (fitted.depth_ == 3)


def test_a_bert_with_an_adapter_stays_in_floats(tmp_path):
    from peft import LoraConfig, get_peft_model

    sizes = tiny.SIZES | {"hidden_size": causal.NARROWEST_IN_INT8, "num_hidden_layers": 1}
    folder = tiny.save_sentence_model(tmp_path, hf.BertModel(hf.BertConfig(**sizes)))
    lora = LoraConfig(r=2, target_modules=["query", "value"], init_lora_weights=False)
    get_peft_model(hf.AutoModel.from_pretrained(folder), lora).save_pretrained(folder)
    ours = CASETransformer(folder, dtype="int8")
    first, second = (SentenceTransformer(str(folder)).encode("oak") for _ in range(2))
    if np.array_equal(first, second):
        assert error_of(ours.fit(X), folder) < 1e-3
    else:  # transformers 5.14 fills this adapter at random.
        with pytest.raises(ModelUnavailableError, match="missing 4 weights.*lora_A"):
            ours.fit(X)


def test_an_empty_cell_where_the_tokenizer_adds_no_token(tmp_path):
    model, tokenizer = tiny.model("llama").model, tiny.tokenizer(adds_bos=False)
    fitted = CASETransformer(tiny.save_sentence_model(tmp_path, model, tokenizer)).fit(X)
    alone = fitted.embed(pd.DataFrame({"name": [None]}))
    beside = fitted.embed(pd.DataFrame({"name": ["", "an oak"]}))
    assert not alone.any() and not beside[0].any() and beside[1].any()


@pytest.mark.parametrize("kind", [CASETransformer, CellTransformer])
def test_missing_weights_are_named(tmp_path, kind):
    path = tiny.save_sentence_model(tmp_path) / "model.safetensors"
    kept = {k: v.clone() for k, v in load_file(path).items() if "1.output.dense.weight" not in k}
    save_file(kept, path)
    with pytest.raises(ModelUnavailableError, match="missing 1 weights.*layer.1.output.dense"):
        kind(tmp_path).fit(X)


def test_cells_come_from_the_disk_cache(sentence_model, tmp_path, monkeypatch):
    from autogluon_case.engine.running import memory

    fitted = CellTransformer(sentence_model, cache_dir=tmp_path).fit(X)
    expected = np.asarray(fitted.embed(X))
    memory.release()
    monkeypatch.delattr(SentenceTransformer, "encode")
    np.testing.assert_array_equal(fitted.embed(X), expected)
