import json
import pickle
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from autogluon_case import CASETransformer, ModelUnavailableError
from autogluon_case.encoders.recipes import DEFAULT_MODEL, RECIPES, find_recipe
from autogluon_case.engine import backbone
from autogluon_case.engine.loading import load_model
from autogluon_case.engine.source import ModelSource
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
    backbone.unload()
    change(folder)
    with pytest.raises(ModelUnavailableError, match=message):
        fitted.transform(tiny.table(5, seed=9))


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
        later.setattr("autogluon_case.estimators.stored.FORMAT_VERSION", 99)
        saved = pickle.dumps(transformer())
    with pytest.raises(ValueError, match="format 99"):
        pickle.loads(saved)
