"""AutoGluon's own fine-tuned text model beside the probe. It needs ``autogluon.multimodal``."""

import pytest
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

from tests import tiny

pytest.importorskip("autogluon.multimodal")


def test_it_gets_the_raw_text_and_is_blended_with_the_probe(fit, tmp_path):
    tiny.model("bert").bert.save_pretrained(tmp_path)
    tokenizer = tiny.tokenizer()
    tokenizer.cls_token, tokenizer.sep_token = "<bos>", "<eos>"
    tokenizer.save_pretrained(tmp_path)
    models = get_hyperparameter_config("multimodal")
    models["AG_AUTOMM"] = {
        "model.hf_text.checkpoint_name": str(tmp_path),
        "model.hf_text.text_trivial_aug_maxscale": 0,  # It would download word lists.
        "optim.max_epochs": 1,
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    kept = ["AG_AUTOMM", "CASE-PROBE"]
    predictor = fit(tiny.table(), hyperparameters=models, included_model_types=kept)
    assert predictor.model_names() == ["CASEProbe", "MultiModalPredictor", "WeightedEnsemble_L2"]
    features = predictor.model_info("MultiModalPredictor")["features"]
    assert "name_raw_text" in features
    assert not any("case_" in name for name in features)
    test = tiny.table(40, seed=1)
    assert predictor.transform_features(test)["name_raw_text"].equals(test["name"])
    scores = TabularPredictor.load(predictor.path).leaderboard(test).set_index("model")
    assert scores["score_test"].notna().all()
    assert scores["score_test"]["WeightedEnsemble_L2"] > 0.9
