"""What a column is, and that each kind which carries meaning reaches a model."""

import hashlib
import string
import unicodedata
import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from autogluon_case import CASEFeatureGenerator, CASEProbeClassifier, CASETransformer, prompt_text
from autogluon_case.heads.outputs import Classes
from autogluon_case.table.column import Column
from autogluon_case.table.grams import count_grams
from autogluon_case.table.languages import kind_of_text
from autogluon_case.table.spec import Table
from tests import tiny
from tests.test_probe import as_blocks, split_fit

RNG = np.random.default_rng(0)
NAMES = tiny.made_up(200, 1)
BOILERPLATE = "Thank you for contacting support. Your ticket has been received. " * 4
ENDINGS = ["In the end we sent it back for a refund.", "All in all we would gladly buy it again."]
ONE_LINE = {"hyperparameters": None, "included_model_types": ["CASE-PROBE"], "num_bag_folds": 0}
ONE_LINE["refit_full"] = False


def random_strings(alphabet, length):
    return ["".join(row) for row in RNG.choice(list(alphabet), (200, length))]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("words", [BOILERPLATE + name for name in NAMES]),
        ("words", [BOILERPLATE * 40 + name for name in NAMES]),
        ("words", [f"{name}{n}@example.org" for n, name in enumerate(NAMES)]),
        ("words", [f"shop.example/{name}-shoes-{n}" for n, name in enumerate(NAMES)]),
        ("words", [f"https://shop.example/p/{n}/{name}?id={n}" for n, name in enumerate(NAMES)]),
        ("code", [f"{'KMN'[n % 3]}{n}.{n % 7}" for n in range(200)]),
        ("code", [f"K{n}.{n % 7}" for n in range(200)]),
        ("code", [f"naics_{n % 70}" for n in range(200)]),
        ("identifier", [f"user{n}@example.org" for n in range(200)]),
        ("identifier", [f"C{n}" for n in RNG.choice(10**6, 200, replace=False)]),
        ("identifier", [hashlib.md5(bytes([n])).hexdigest()[:10] for n in range(200)]),
        ("identifier", [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(200)]),
        ("identifier", random_strings(string.ascii_letters + string.digits, 22)),
        ("identifier", random_strings(string.ascii_letters + string.digits, 11)),
        ("number", [f"{n} kg" for n in range(200)]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[5][-20:],
)
def test_kinds(kind, values):
    assert Column.judge(pd.Series(values))[0].kind == kind


def column_that_decides(kind, n=400):
    rng, names = np.random.default_rng(1), tiny.made_up(n, 1, seed=1)
    y = rng.integers(2, size=n)
    word, serial = np.array(["red", "blue"])[y], rng.permutation(n)
    rows = list(zip(word, names, serial, y, strict=True))
    values = {
        "boilerplate": [f"{BOILERPLATE * 8}{name} {w}" for w, name, _, _ in rows],
        "address": [f"{w}{s}@{name}.org" for w, name, s, _ in rows],
        "code": [f"K{5 + k}{s % 10}.{s}" for _, _, s, k in rows],
        "price": [f"${1000 * k + 2 * s:,}.50" for _, _, s, k in rows],
        "late": [f"{text} {ENDINGS[k]}" for text, k in zip(tiny.made_up(n, 700), y, strict=True)],
        "order": [f"{name} {['oak not elm', 'elm not oak'][k]} here" for _, name, _, k in rows],
    }[kind]
    return pd.DataFrame({"column": values, "noise": rng.normal(size=n), "kind": y})


@pytest.mark.whole_heads
@pytest.mark.parametrize("kind", ["boilerplate", "address", "code", "price", "late", "order"])
def test_the_one_line_reads_it(fit, generator, embedded, kind):
    frame = column_that_decides(kind)
    ours = generator(depth=0 if kind in ("late", "order") else "auto")
    predictor = fit(frame[:300], feature_generator=ours, **ONE_LINE)
    assert predictor.evaluate(frame[300:])["accuracy"] > 0.95
    assert bool(embedded) == (kind in ("boilerplate", "address"))
    if kind == "boilerplate":
        assert prompt_text(predictor, frame[:1]).endswith(f"{frame['column'][0][-10:]} | kind:")


@pytest.mark.parametrize(
    ("first", "count", "size"), [(0x4E00, 300, 2), (0xE01, 40, 4), (0x627, 20, 4)]
)
def test_a_word_in_a_script_without_spaces(llama, first, count, size):
    rng, letters = np.random.default_rng(0), [chr(first + n) for n in range(count)]
    words, y = ["".join(w) for w in rng.choice(letters, (10, size))], rng.integers(10, size=700)
    texts = ["".join([*rng.choice(letters, 12), words[k], *rng.choice(letters, 12)]) for k in y]
    peer = make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(1, size)), LogisticRegression(C=100)
    )
    X = pd.DataFrame({"text": texts})
    assert CASEProbeClassifier(llama, depth=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
    found = split_fit(Classes(10), as_blocks(texts=texts), y, 300).argmax(axis=1)
    assert (found == y[300:]).mean() >= peer.fit(texts[:300], y[:300]).score(texts[300:], y[300:])


@given(
    st.lists(st.text("abAΣς İ\t\xa0\0語文é-"), min_size=1), st.sampled_from(["characters", "words"])
)
def test_a_text_has_its_n_grams_whatever_its_neighbours(texts, unit):
    for text, row in zip(texts, count_grams(texts, unit), strict=True):
        assert (count_grams([text], unit) != row).nnz == 0


def test_n_grams_are_those_of_each_script():
    def count(text, unit):
        return count_grams([text], unit).sum()

    assert count("Oak", "characters") == len([" oa", "oak", "ak ", " oak", "oak "])
    assert count("东京", "characters") == len(["东", "京", " 东", "东京", "京 "])
    assert count("old oak, old", "words") == len(["old", "oak", "old", "old oak", "oak old"])


def test_two_spellings_of_a_text_give_one_result(fit):
    train = tiny.table().replace({"place": {"lake": "étang", "hill": "언덕"}})
    train["name"] = train["name"].str.replace("e", "é")
    other = train.map(lambda v: unicodedata.normalize("NFD", v) if isinstance(v, str) else v)
    mixed = pd.concat([train[:60], other[60:]])
    first, second = (fit(frame, hyperparameters={"CASE-PROBE": {}}) for frame in (train, mixed))
    pd.testing.assert_frame_equal(
        first.predict_proba(train), second.predict_proba(other), atol=1e-3
    )


SENTENCES = {
    "en": "The film was slow but the actors made it worth the {} evening",
    "es": "La película es lenta pero los actores hacen que valga la pena el {} de la tarde",
    "de": "Der Film ist langsam, aber die Schauspieler sind gut und der {} Abend war es wert",
    "zh": "这部电影很慢但是演员很好{}",
    "ar": "الفيلم بطيء لكن الممثلين رائعون {}",
    "names": "Château de la {}",
    "titles": "Acme USB Cable {} Fast Charging Braided Nylon Black 2m Long Pack",
}


@pytest.mark.parametrize("language", SENTENCES)
def test_foreign_text_is_told_from_english(language):
    frame = pd.DataFrame({"text": [f"{n[:2]} {SENTENCES[language].format(n)}" for n in NAMES]})
    foreign = language in ("es", "de", "ar", "zh")
    assert (kind_of_text(Table.judge(frame), ["text"]) == "foreign") is foreign


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    weights = np.random.default_rng(0).normal(size=(400, 24)).astype(np.float32)
    folder = tmp_path_factory.mktemp("static")
    SentenceTransformer(modules=[StaticEmbedding(tiny.tokenizer(), weights)]).save(str(folder))
    return str(folder)


@pytest.mark.parametrize("model", ["sentence-transformers/all-MiniLM-L6-v2", "static"])
def test_a_sentence_model_feeds_columns_and_probe(fit, static, model):

    model, (X, _) = static if model == "static" else model, tiny.features_and_labels()
    fitted = CASETransformer(model, dtype="float32").fit(X)
    expected = SentenceTransformer(model).encode(X["name"][:5].tolist())
    np.testing.assert_allclose(fitted.embed(X[:5])[:, : expected.shape[1]], expected, atol=1e-4)
    assert fitted.depth_ == (0 if model == static else 6)
    only_embedding = {"CASE-PROBE": {"ngrams": False, "table": False}}
    generator = CASEFeatureGenerator(model, time_limit=1000)
    predictor = fit(tiny.table(), feature_generator=generator, hyperparameters=only_embedding)
    assert "case_0" in predictor.features("transformed")
    assert predictor.evaluate(tiny.table(60, seed=1))["accuracy"] > 0.8


@pytest.mark.parametrize("depth", [0, 2])
def test_a_sentence_model_has_depths_too(depth, tmp_path):
    X = tiny.features_and_labels(20)[0]
    options = {"model": "sentence-transformers/all-MiniLM-L6-v2", "cache_dir": tmp_path}
    whole, part = CASETransformer(**options).fit(X), CASETransformer(depth=depth, **options).fit(X)
    assert part.depth_ == depth
    assert tiny.relative_error(part.embed(X), whole.embed(X)) > 0.3
