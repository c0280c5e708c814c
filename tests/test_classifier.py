import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from sklearn.utils.estimator_checks import check_estimator

from autogluon_case import CASEClassifier
from tests import tiny


@pytest.mark.parametrize("recipe", ["plain", "paper"])
@pytest.mark.parametrize("architecture", ["llama", "gemma3-wrapped"])
def test_scores_whole_names_as_a_full_pass_does(checkpoint, architecture, recipe):
    X = tiny.features_and_labels(12)[0]
    y = ["oak", "oak tree", "oak tree old", "eel"] * 3
    fitted = CASEClassifier(checkpoint(architecture), recipe=recipe, dtype="float32").fit(X, y)
    rows, model = tiny.table(3, seed=1), tiny.model(architecture)

    @torch.no_grad()
    def log_probability(row, name):
        logits = model(torch.tensor([fitted.prefix_ids_ + row + name])).logits[
            0, -len(name) - 1 : -1
        ]
        return float(logits.log_softmax(-1)[range(len(name)), name].sum())

    names = [
        tiny.tokenizer().decode(ids, skip_special_tokens=True).strip() for ids in fitted.class_ids_
    ]
    assert names == fitted.classes_.tolist() == sorted(set(y))
    expected = [
        [log_probability(row, name) for name in fitted.class_ids_] for row in fitted.tokenize(rows)
    ]
    np.testing.assert_allclose(
        np.log(fitted.predict_proba(rows)), log_softmax(expected, axis=1), atol=2e-3
    )


def test_integer_classes_keep_their_order(llama):
    fitted = CASEClassifier(llama).fit(tiny.table(9), [10, 9, 100] * 3)
    assert fitted.classes_.tolist() == [9, 10, 100]
    assert [tiny.tokenizer().decode(ids) for ids in fitted.class_ids_] == [
        " 9\n",
        " 10\n",
        " 100\n",
    ]


def test_estimator_checks(llama):
    failures = {
        "check_classifiers_train": "a random model cannot predict",
        "check_methods_subset_invariance": "asks for 1e-7, which float32 batches do not give",
        "check_complex_data": "any value with a text form is read",
        "check_supervised_y_2d": "takes a column of labels without a warning",
    }
    check_estimator(
        CASEClassifier(llama, context_rows=4, dtype="float32"), expected_failed_checks=failures
    )


def test_other_architectures_are_refused(checkpoint):
    with pytest.raises(ValueError, match="gpt2"):
        CASEClassifier(checkpoint("gpt2")).fit(*tiny.features_and_labels(6)).predict(tiny.table(1))
