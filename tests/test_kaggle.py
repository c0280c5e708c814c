import functools
import math
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor

from tests import tiny

IDS = ["007", "NA", "1e5", "x y", "a,b", "12345678901234567890123"]


@pytest.fixture
def submit(llama, tmp_path, monkeypatch):
    """Writes the files, runs the script, and returns the submission as written."""
    monkeypatch.chdir(tmp_path)
    quick = functools.partialmethod(TabularPredictor.fit, hyperparameters={"CASE-PROBE": {}})
    monkeypatch.setattr(TabularPredictor, "fit", quick)

    def run(train, arguments="--id id --label kind", save=None, sample=None):
        train = train.assign(id=range(len(train)))
        (save or (lambda frame: frame.to_csv("train.csv", index=False)))(train)
        test = train.head(6).drop(columns=["kind", "second"], errors="ignore")
        test.assign(id=IDS).to_csv("test.csv", index=False)
        if sample:
            pd.DataFrame({"id": IDS} | sample).to_csv("sample_submission.csv", index=False)
        line = f"kaggle train.csv test.csv --cpus 1 --model {llama} {arguments}"
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(str(Path(__file__).parents[1] / "examples/kaggle.py"), run_name="__main__")
        submission = pd.read_csv("submission.csv", dtype=str, keep_default_na=False)
        assert submission.pop("id").tolist() == IDS
        return submission

    return run


@pytest.mark.parametrize("classes", [("07", "7x"), ("01", "02"), (True, False), (1, 0)])
def test_classes_are_kept_as_written_and_the_predictor_evaluates(submit, classes):
    train = tiny.table()
    train["kind"] = train["kind"].map(dict(zip(["fish", "tree"], classes, strict=True)))
    assert submit(train)["kind"].tolist() == train["kind"].head(6).astype(str).tolist()
    predictor = TabularPredictor.load(str(next(Path().glob("AutogluonModels/*"))))
    assert "id" not in predictor.original_features
    assert predictor.evaluate(pd.read_csv("train.csv"))["accuracy"] > 0.95


def priced():
    train = tiny.with_target("regression")
    return train.assign(kind=(300 * train["kind"]).round().astype(int))


def with_commas(frame):
    frame.assign(kind=frame["kind"].map("{:,}".format)).to_csv("train.csv", index=False)


def with_a_title(frame):
    Path("train.csv").write_text("Prices\n\n" + frame.to_csv(index=False) + ",,,,,\n")


SAVED_AS = {
    "semicolons": lambda frame: frame.to_csv("train.csv", index=False, sep=";", decimal=","),
    "tabs": lambda frame: frame.to_csv("train.csv", index=False, sep="\t", encoding="utf-8-sig"),
    "capitals": lambda frame: frame.rename(columns=str.upper).to_csv("train.csv", index=False),
    "title": with_a_title,
    "order": lambda frame: frame.iloc[:, ::-1].assign(notes="x").to_csv("train.csv", index=False),
    "thousands": with_commas,
}


def test_files_as_people_save_them_give_the_clean_files_submission(submit):
    clean = submit(priced()).astype(float)
    assert clean["kind"].tolist() == pytest.approx(priced()["kind"].head(6).tolist(), abs=200)
    for name, save in SAVED_AS.items():
        found = submit(priced(), save=save).astype(float)
        tolerance = 30 if name == "capitals" else 1e-3  # The model reads the label's name.
        pd.testing.assert_frame_equal(found, clean, atol=tolerance, obj=name)


def with_totals(frame):
    totals = pd.DataFrame({"name": ["Total"], "kind": [frame["kind"].sum()]})
    pd.concat([frame, totals]).to_csv("train.csv", index=False)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda frame: with_commas(frame.assign(size=1)), "may mark thousands or decimals"),
        (with_totals, "holds totals"),
        (lambda frame: frame.to_csv("train.csv", index=False, encoding="utf-16"), "--encoding"),
    ],
)
def test_doubt_stops_with_its_cause(submit, save, message):
    with pytest.raises(SystemExit, match=message):
        submit(priced(), save=save)


@pytest.mark.parametrize(
    ("problem", "sample"),
    [
        ("binary", {"Kind": "fish"}),
        ("binary", {"kind": 0.5}),
        ("multiclass", {"kind_tree": 0, "kind_giant": 1, "kind_fish": 0}),
    ],
)
def test_the_sample_tells_what_is_wanted(submit, problem, sample):
    train = tiny.with_target(problem)
    found, truth = submit(train, "--metric log_loss", sample=sample), train["kind"].head(6)
    assert list(found) == list(sample)
    if "Kind" in sample:
        assert found["Kind"].tolist() == truth.tolist()
    elif problem == "binary":
        assert ((found["kind"].astype(float) > 0.5) == (truth == "tree")).all()
    else:
        assert (found.astype(float).idxmax(axis=1) == "kind_" + truth).all()


def test_rmsle_with_two_targets_and_their_out_of_fold_predictions(submit):
    train = priced().assign(second=lambda rows: (rows["size"] / 3).map(math.exp))
    train["kind"] += 600
    train.loc[7, "second"] = None
    found = submit(train, "--metric rmsle --oof oof.csv", sample={"Second": 0.5, "kind": 0.5})
    assert list(found) == ["Second", "kind"]
    unseen = pd.read_csv("oof.csv")
    assert unseen.pop("id").tolist() == list(range(len(train)))
    assert unseen.isna().to_numpy().nonzero()[0].tolist() == [7]
    for written in (found.astype(float), unseen):
        ratios = written.set_axis(["second", "kind"], axis=1) / train[["second", "kind"]]
        assert ((ratios - 1).abs().median() < 0.15).all()


def test_several_flags_get_a_probability_each_and_noise_stays_noise_out_of_fold(submit):
    train = tiny.table().assign(second=tiny.table(seed=5)["kind"].eq("fish").astype(int))
    found = submit(train, "--oof oof.csv", sample={"kind": 0.5, "second": 0.5}).astype(float)
    assert ((found["kind"] > 0.5) == (train["kind"].head(6) == "tree")).all()
    assert abs(pd.read_csv("oof.csv")["second"].corr(train["second"])) < 0.3


def test_rmsle_refuses_negative_labels(submit):
    with pytest.raises(SystemExit, match="RMSLE needs labels of 0 or more"):
        submit(priced().assign(kind=lambda rows: -rows["kind"]), "--id id --metric rmsle")


def test_text_keeps_its_symbols(submit, monkeypatch):
    seen, stock = [], TabularPredictor.fit
    monkeypatch.setattr(
        TabularPredictor, "fit", lambda *a, **k: seen.append(a[1]) or stock(*a, **k)
    )
    train = tiny.table()
    train["name"] += " № 4, 33 m²"
    submit(train)
    assert seen[0]["name"].tolist() == train["name"].tolist()
