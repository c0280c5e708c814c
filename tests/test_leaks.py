import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from autogluon_case import CASETransformer
from autogluon_case.encoders.context import ContextChooser, Room
from autogluon_case.planning.catalogue import DEFAULT_MODEL
from tests import tiny
from tests.conftest import QUICK_TREES


def choose(keys, codes, budget):
    """Each row is written as its key, some padding, and its label."""
    keys, codes = np.array(keys), np.array(codes)
    lengths = 1 + keys % 7

    def write(rows):
        return [
            [keys[r]] + [-1] * (lengths[r] - 1) + [-10 - codes[r]] * (2 + codes[r]) for r in rows
        ]

    return ContextChooser(keys, lengths, codes, lengths + 2 + codes, budget, write).guarded([-2])


@given(
    rows=st.lists(st.tuples(st.integers(0, 40), st.integers(0, 5)), min_size=1, max_size=40),
    budget=st.builds(
        lambda r, t, s: Room(r, t, t * s),
        st.integers(0, 12),
        st.integers(0, 90),
        st.integers(1, 3),
    ),
)
def test_no_prefix_depends_on_its_rows_label(rows, budget):
    keys, codes = map(list, zip(*rows, strict=True))
    context = choose(keys, codes, budget)
    assert max(map(len, context.prefixes)) <= 1 + budget.hard_tokens
    for row, key in enumerate(keys):
        prefix = context.prefixes[context.guard.get(key, 0)].tolist()
        assert key not in prefix
        for code in ((codes[row] + 1) % 6, 6):
            changed = choose(keys, [*codes[:row], code, *codes[row + 1 :]], budget)
            assert changed.prefixes[changed.guard.get(key, 0)].tolist() == prefix


@pytest.mark.parametrize("recipe", ["plain", "paper"])
@pytest.mark.parametrize("problem", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("n", [2, 5, 30])
def test_changing_a_label_leaves_the_rows_embedding(transformer, n, problem, recipe):
    X = tiny.with_target(problem, n)
    y = X.pop("kind")
    options = {"recipe": recipe, "target_type": "regression" if problem == "regression" else "auto"}
    fitted = transformer(**options).fit(X, y)
    before = fitted.embed(X)
    for row in fitted.encoder_.parts[0].context.rows[:3]:
        changed = y.copy()
        changed[row] = 99.5 if problem == "regression" else "other"
        refitted = transformer(**options).fit(X, changed)
        assert refitted.prefix_ids_ != fitted.prefix_ids_
        np.testing.assert_allclose(refitted.embed(X)[row], before[row], atol=1e-3)


def test_duplicates_never_meet_their_label(transformer, embedded):
    X, y = tiny.features_and_labels(30)
    X["name"] += " old old old"
    # The copies differ only in an unread column, in spacing, and past the cell cap.
    copies = X.assign(size=0, name=X["name"].str.replace(" ", "  ") + " extra")
    fitted = transformer(cell_tokens=5)
    fitted.fit_transform(pd.concat([X, copies]), pd.concat([y, y]))
    fitted.transform(copies)
    assert fitted.encoder_.parts[0].context.rows
    for prefix, row in set(embedded):
        assert f", {str(row)[1:-1]}," not in str(prefix)


def test_context_rows_do_not_stand_out_with_the_real_model():
    X, y = tiny.features_and_labels(160)
    X = X.drop_duplicates(["name", "place"])
    fitted = CASETransformer(DEFAULT_MODEL)  # Named, it has a long context.
    features = fitted.fit_transform(X, y[X.index])
    in_context = np.isin(np.arange(len(X)), fitted.encoder_.parts[0].context.rows)
    detector = ExtraTreesClassifier(200, random_state=0)
    suspicion = cross_val_predict(detector, features, in_context, method="predict_proba")[:, 1]
    assert in_context.sum() > 30
    assert roc_auc_score(in_context, suspicion) < 0.65


def test_random_labels_validate_at_chance(fit, generator):
    scores = []
    for seed in range(3):
        train = tiny.table(240, seed)
        train["kind"] = np.random.default_rng(seed + 7).permutation(train["kind"])
        predictor = fit(
            train,
            init={"eval_metric": "roc_auc"},
            feature_generator=generator(context_tokens=1400),
            hyperparameters={"XT": {"n_estimators": 50}, "CASE-PROBE": {}} | QUICK_TREES,
            num_bag_folds=4,
            fit_weighted_ensemble=False,
        )
        scores.append(predictor.leaderboard().set_index("model")["score_val"])
    assert (abs(pd.concat(scores, axis=1).mean(axis=1) - 0.5) < 0.08).all()
