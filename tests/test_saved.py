"""What is saved: plain state under stable names, and no row's text."""

import gc
import pickle
import pickletools
from pathlib import Path

import pytest
from autogluon.tabular import TabularPredictor

import autogluon_case
from autogluon_case import (
    CASEProbeClassifier,
    CellFeatureGenerator,
    ModelUnavailableError,
    prompt_text,
)
from autogluon_case.engine.running import memory
from tests import tiny

NOTES = [
    f"{name} {words}"
    for name, words in zip(tiny.table(150)["name"], tiny.made_up(150, 3), strict=True)
]
OPENING = "Our reference is kept strictly private: "
# Each note is there twice, so that it could be a category.
TRAIN = tiny.table(150).assign(name=[OPENING + note for note in NOTES]).loc[[*range(150)] * 2]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def notes_in(saved):
    return [note for note in [*NOTES, OPENING] if note.encode() in saved]


@pytest.fixture(scope="module")
def predictor(llama, generator, tmp_path_factory):
    network = {"encoder": str(llama), "epochs": 1, "width": 8}
    models = {
        "CASE-PROBE": {},
        "CELL-MLP": [network, network | {"encoder": None}],
        "XT": {"n_estimators": 2},
    }
    # AutoGluon's own generator keeps a repeated text as a category.
    ours = CellFeatureGenerator(
        llama, base=generator(base=False, tfidf_components=2), n_components=1
    )
    return TabularPredictor("kind", path=str(tmp_path_factory.mktemp("fit")), verbosity=0).fit(
        TRAIN, feature_generator=ours, hyperparameters=models, num_bag_folds=2, time_limit=1000
    )


def test_a_predictor_holds_no_text_but_the_contexts_tokens(predictor):
    assert 0 < sum(note in prompt_text(predictor) for note in NOTES) < 40
    assert any(path.name == "X.pkl" for path in files(predictor.path))
    assert not notes_in(b"".join(files(predictor.path).values()))


def test_nor_does_a_probe_estimator(llama):
    probe = CASEProbeClassifier(llama).fit(TRAIN.drop(columns="kind"), TRAIN["kind"])
    assert not notes_in(pickle.dumps(probe))


def test_after_unpersist_the_process_holds_no_new_rows_text(predictor):
    predictor.predict(TRAIN[:1].assign(name=" ".join(["a", "private", "note"])))
    predictor.unpersist()
    gc.unfreeze()
    gc.collect()
    held = (item for holder in gc.get_objects() for item in gc.get_referents(holder))
    keys = (part for item in held for part in (item if type(item) is tuple else [item]))
    assert not any(type(k) is str and k.split()[-2:] == ["private", "note"] for k in keys)


def test_pickles_name_only_the_packages_top(predictor):
    pickles = [data for path, data in files(predictor.path).items() if path.suffix == ".pkl"]
    words = {arg for data in pickles for _, arg, _ in pickletools.genops(data) if type(arg) is str}
    assert {word for word in words if word.startswith("autogluon_case")} == {"autogluon_case"}
    named = {word for word in words if isinstance(getattr(autogluon_case, word, None), type)}
    assert {"CASEProbeModel", "CellMLPModel", "TimedXTModel", "CellFeatureGenerator"} < named
    assert not any(word.startswith(("torch", "scipy")) for word in words)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", lambda data: data[:-2000] + bytes(2000)),
        ("model.safetensors", lambda data: data[:-2000]),
        ("case_model.json", lambda data: data[:20]),
        ("tokenizer.json", lambda data: b""),
    ],
)
def test_a_damaged_clone_says_what_to_restore(predictor, tmp_path, name, damage):
    clone = predictor.clone_for_deployment(str(tmp_path / "clone"))
    for path in Path(clone).rglob(name):
        path.write_bytes(damage(path.read_bytes()))
    memory.release()
    with pytest.raises(ModelUnavailableError, match=f"{name}.*Restore it"):
        TabularPredictor.load(clone).predict(TRAIN[:2])
