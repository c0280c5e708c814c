import json
import pickle
import shutil
import subprocess
import sys

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from autogluon_case import CASEClassifier, CASETransformer, ModelUnavailableError
from autogluon_case.encoders.recipes import RECIPES, find_recipe
from autogluon_case.engine.files.loading import load_model
from autogluon_case.engine.files.source import ModelSource
from autogluon_case.engine.running import memory
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from tests import tiny


def test_import_loads_no_transformers():
    code = "import sys, autogluon_case.training; sys.exit('transformers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("head", [False, True])
@pytest.mark.parametrize(
    "stem", ["language_model.model.", "model.language_model.", "language_model."]
)
def test_wrapped_gemma_loads_only_its_text_model(checkpoint, tmp_path, stem, head):
    folder = shutil.copytree(checkpoint("gemma3-wrapped"), tmp_path / "model")
    text = tiny.model("gemma3-wrapped").model.language_model.state_dict()
    save_file({stem + name: weight for name, weight in text.items()}, folder / "model.safetensors")
    loaded = load_model(ModelSource.pin(folder), torch.float32, head=head)
    torch.testing.assert_close((loaded.model if head else loaded).state_dict(), text)


def test_missing_weights_are_an_error(tmp_path):
    path = tiny.save(tmp_path) / "model.safetensors"
    save_file({k: v.clone() for k, v in load_file(path).items() if "1.mlp.up" not in k}, path)
    with pytest.raises(ModelUnavailableError, match="missing 1 weights"):
        CASETransformer(tmp_path).fit(*tiny.features_and_labels(10))


@pytest.mark.parametrize(
    ("change", "message"),
    [(shutil.rmtree, "is missing"), (lambda f: tiny.save(f, seed=1), "has changed")],
)
def test_a_changed_folder_never_gives_other_features(tmp_path, change, message):
    folder = tiny.save(tmp_path / "model", seed=2)
    fitted = CASETransformer(folder).fit(*tiny.features_and_labels(10))
    memory.models.clear()
    change(folder)
    with pytest.raises(ModelUnavailableError, match=message):
        fitted.transform(tiny.table(5, seed=9))


def test_only_the_files_that_are_read_count(tmp_path):
    fitted = CASETransformer(tiny.save(tmp_path, seed=3)).fit(*tiny.features_and_labels(10))
    for name in ("notes.txt", "scores.json", "old.safetensors"):
        (tmp_path / name).write_text("{}")
    memory.models.clear()
    assert len(fitted.transform(tiny.table(5, seed=9))) == 5


def with_config(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return folder


def with_adapter(folder):
    from peft import LoraConfig, get_peft_model

    lora = LoraConfig(r=2, target_modules=["v_proj", "up_proj"], init_lora_weights=False)
    get_peft_model(hf.AutoModelForCausalLM.from_pretrained(folder), lora).save_pretrained(folder)
    return folder


def with_odd_layers(folder, monkeypatch):
    """As if a later transformers changed what this model type computes."""
    mlp = hf.models.llama.modeling_llama.LlamaMLP
    monkeypatch.setattr(mlp, "forward", lambda *a, forward=mlp.forward: 0.3 * forward(*a))
    return folder


@pytest.fixture
def no_compiler():
    with torch.compiler.set_stance("force_eager"):  # transformers' BitNet layers call one.
        yield


BITNET = {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "online"}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", ["adapter", "bitnet", "changed"])
@pytest.mark.usefixtures("no_compiler")
def test_vectors_are_those_of_transformers_own_model(tmp_path, monkeypatch, kind, dtype):
    folder = tiny.save(tmp_path, seed=5)
    memory.models.clear()
    if kind == "adapter":
        with_adapter(folder)
    elif kind == "bitnet":
        with_config(folder, quantization_config=BITNET)
    else:
        with_odd_layers(folder, monkeypatch)
    X = tiny.features_and_labels(12)[0]
    fitted = CASETransformer(folder, dtype=dtype, readout=[(2 / 3, "last")]).fit(X)
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    with torch.no_grad():
        rows = (torch.tensor([fitted.prefix_ids_ + ids]) for ids in fitted.tokenize(X))
        own = [model(ids, output_hidden_states=True).hidden_states[2][0, -1] for ids in rows]
    error = tiny.relative_error(fitted.embed(X), torch.stack(own).float())
    assert error < (0.1 if dtype == "bfloat16" or kind == "bitnet" else 1e-3)
    with pytest.raises(ValueError, match="CASEClassifier supports|forward pass"):
        CASEClassifier(folder).fit(X, [0, 1] * 6).predict(X)


def test_a_quantised_multimodal_gemma_is_scaled_or_refused(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("gemma3-wrapped"), tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    for name in [n for n in weights if "language_model" in n and n.endswith("proj.weight")]:
        weights[name] = (weights[name] * 8).to(torch.float8_e4m3fn)
        shape = [size // 16 for size in weights[name].shape]
        weights[name + "_scale_inv"] = torch.full(shape, 1 / 8)
    save_file(weights, folder / "model.safetensors")
    with_config(folder, quantization_config={"quant_method": "fp8", "weight_block_size": [16, 16]})
    X = tiny.features_and_labels(12)[0]
    found, exact = (
        CASETransformer(each, dtype="float32", recipe="plain").fit(X).embed(X)
        for each in (folder, checkpoint("gemma3-wrapped"))
    )
    assert tiny.relative_error(found, exact) < 0.3


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_model_that_is_not_causal_is_refused(tmp_path, dtype):
    folder = with_config(tiny.save(tmp_path), is_causal=False)
    with pytest.raises(ValueError, match="needs a causal"):
        CASETransformer(folder, dtype=dtype, depth=1).fit(*tiny.features_and_labels(10))


@pytest.mark.parametrize(("name", "recipe"), [("CASE", "paper"), ("my-gemma", "plain")])
def test_a_local_gemma_says_which_recipe_it_gets(checkpoint, tmp_path, log, name, recipe):
    folder = shutil.copytree(checkpoint("gemma3-wrapped"), tmp_path / name)
    assert find_recipe("auto", ModelSource.pin(folder)) == RECIPES[recipe]
    assert [f"gets recipe='{recipe}'" in line for line in log] == [True]


def test_hub_models_are_pinned_to_a_commit():
    source = ModelSource.pin(DEFAULT_MODEL)
    assert len(source.revision) == 40
    assert source.folder().name == source.revision


def test_an_unavailable_model_lists_the_steps(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    with pytest.raises(ModelUnavailableError, match="(?s)spelling.*gated.*hf download") as error:
        CASETransformer("nobody/misspelt").fit(*tiny.features_and_labels(10))
    assert "hf_secret" not in str(error.value)
    with pytest.raises(ModelUnavailableError, match=f"hf download {DEFAULT_MODEL} --revision 0000"):
        ModelSource(DEFAULT_MODEL, "0" * 40).folder()


def test_remote_code_never_runs(tmp_path):
    folder = tiny.save(tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelUnavailableError, match="custom code"):
        CASETransformer(folder).fit(*tiny.features_and_labels(10))
    assert not (tmp_path / "ran").exists()


def test_auto_recipe(llama):
    assert find_recipe("auto", ModelSource("SAP/CASE", "0" * 40)) == RECIPES["paper"]
    assert find_recipe("auto", ModelSource.pin(llama)) == RECIPES["plain"]


def test_a_newer_format_is_refused(transformer, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("autogluon_case.storage.stored.FORMAT_VERSION", 99)
        saved = pickle.dumps(transformer())
    with pytest.raises(ValueError, match="format 99"):
        pickle.loads(saved)
