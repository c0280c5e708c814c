"""A clone that holds its models as they run. ``freeze`` saves one from format 8 on."""

import json
import shutil
from pathlib import Path

import torch
import transformers as hf
from autogluon.tabular import TabularPredictor

from autogluon_case import CASEFeatureGenerator, label_issues, novelty
from autogluon_case.engine.causal import NARROWEST_IN_INT8
from tests import tiny

SIZES = tiny.SIZES | {"hidden_size": NARROWEST_IN_INT8, "num_hidden_layers": 2}
SIZES |= {"intermediate_size": 32, "initializer_range": 0.05}


def outputs(predictor, rows):
    return {
        "features": predictor.transform_features(rows).filter(regex="^case_").to_numpy().tolist(),
        "chances": predictor.predict_proba(rows).to_numpy().tolist(),
        "novelty": novelty(predictor, rows).tolist(),
        "doubt": label_issues(predictor, rows)["doubt"].sort_index().tolist(),
    }


def freeze():
    torch.manual_seed(0)
    hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES)).save_pretrained("llama")
    tiny.tokenizer().save_pretrained("llama")
    bert = hf.BertModel(hf.BertConfig(**SIZES | {"max_position_embeddings": 32}))
    tiny.save_sentence_model(Path("bert"), bert, tiny.tokenizer(adds_eos=True))
    options = {"depth": 1, "dtype": "int8", "n_components": 4, "context_rows": 2}
    predictor = TabularPredictor("kind", path="fit", verbosity=0).fit(
        tiny.table(40),
        feature_generator=CASEFeatureGenerator(["llama", "bert"], **options),
        hyperparameters={"CASE-PROBE": {}},
    )
    predictor.clone_for_deployment("clone")
    rows = tiny.table(40)  # Some are in the context.
    rows.loc[20:] = tiny.table(40, seed=1).loc[20:]
    expected = {"rows": rows.to_dict("list"), "outputs": outputs(predictor, rows)}
    Path("expected.json").write_text(json.dumps(expected))
    metadata = Path("clone/metadata.json")  # This file lists every installed package.
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"packages": {}}))
    for folder in ("llama", "bert", "fit"):
        shutil.rmtree(folder)
