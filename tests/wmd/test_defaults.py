"""Whoever sets nothing gets the right answer, without a warning."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skpref import (
    WCDTransformer,
    WMDKNeighborsClassifier,
    WMDKNeighborsRegressor,
    WMDKNeighborsTransformer,
    document_distances,
    paired_document_distances,
    word_flow,
)
from skpref.datasets import fetch_banking77, load_sample_texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SAMPLE = load_sample_texts()
X = [*SAMPLE.data, "my card is working", "I want the plan", "my order came"]
y = np.array([*SAMPLE.target, 3, 3, 3])
WORDS = ["my", "card", "is", "working", "want", "plan", "order"]
VECTORS = dict(zip(WORDS, np.random.default_rng(0).normal(size=(7, 20)), strict=True))
SIGNS = [
    *"ABI178猫👍👎❤‼",
    *["1000", "10000", "not", "never", "👍🏽", "👍🏿", "🇩🇪", "🇪🇩", "1️⃣", "#️⃣"],
    "👨\u200d👩\u200d👧\u200d👦",
    "👨\u200d👩\u200d👦\u200d👧",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
    "\U0001fae8",  # Newer than some Pythons' Unicode.
]
SOURCES = [
    {},
    {"supervised": False},
    {"stop_words": None},
    {"embeddings": VECTORS},
    {"embeddings": VECTORS, "mass": "norm", "normalize": False},
    {"embeddings": VECTORS, "supervised": True},
]


@pytest.mark.parametrize("options", SOURCES)
@pytest.mark.parametrize("together", [False, True])
def test_texts_that_differ_in_one_sign_are_apart(options, together):
    # Training never sees the signs, or sees them only all in one text.
    train = [*X[-3:-1] * 30, f"my plan {' '.join(SIGNS)}" if together else "my plan"]
    texts = ["my order", *(f"my order {sign}" for sign in SIGNS)]
    model = WMDKNeighborsClassifier(1, **options).fit(train, [0, 1] * 30 + [0])
    before = model.kneighbors(texts, len(train))[0]
    assert pdist(before).min() > 1e-6
    distances, rows = model.partial_fit(texts, [0] * len(texts)).kneighbors(texts, 2)
    assert (distances[:, 0] < 1e-9).all() and (distances[:, 1] > 1e-3).all()
    assert_array_equal(rows[:, 0], len(train) + np.arange(len(texts)))


@pytest.mark.parametrize("embeddings", [None, VECTORS])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("my card is not working", "my card is working"),
        ("my card isn't working", "my card is working"),
        ("I want plan A", "I want plan B"),
        ("my order 👍", "my order 👎"),
    ],
)
def test_every_function_tells_two_texts_apart(a, b, embeddings):
    options = {"embeddings": embeddings}
    assert document_distances([a, b], **options)[0, 1] > 0.01
    assert document_distances([a], [b], **options)[0, 0] > 0.01
    assert paired_document_distances([b], [a], **options)[0] > 0.01
    assert word_flow(a, b, **options).distance > 0.01


def test_an_unseen_word_counts_but_is_no_evidence_by_itself():
    table = document_distances(["ξψζ card", "ωωω card", "card"], ["card", "rate"])
    assert (table[:2, 0] > 0.5).all() and table[2, 0] == 0
    model = WMDKNeighborsClassifier().fit(X, y)
    with pytest.warns(UserWarning, match="Rows 0 of X have no known word"):
        assert_allclose(model.predict_proba(["ξψζ 👍"])[0], np.bincount(y) / len(y))


@pytest.mark.parametrize(
    ("word", "other"),
    [
        ("iptal", "İptal"),
        ("iptal", "I\u0307PTAL"),
        ("straße", "STRASSE"),
        ("strasse", "Straße"),
        ("café", "CAFE\u0301"),
        ("cafe\u0301", "Café"),
        ("λόγος", "ΛΌΓΟΣ"),
        ("file", "ﬁle"),
        ("❤\ufe0f", "❤"),
        ("order", "or\u00adder"),
    ],
)
def test_case_and_encoding_make_no_difference(word, other):
    texts = [f"{word} card", f"{other} card", "plan card"]
    assert document_distances(texts)[0, 1] == 0
    vectors = {word: [1, 0], "card": [0, 1]}
    centroids = WCDTransformer(embeddings=vectors).fit_transform(texts[:2])
    assert_allclose(centroids, 0.5)


def test_function_words_weigh_a_quarter_in_raw_text_alone():
    words = ["the", "not", "card"]
    model = WCDTransformer(embeddings=dict(zip(words, np.eye(3), strict=True)))
    assert_allclose(model.fit_transform(["The card, not"]) * 9, [[1, 4, 4]])
    for X in [words], np.ones((1, 3)), pd.DataFrame([[1, 1, 1]], columns=words):
        assert_allclose(model.fit_transform(X), 1 / 3)
    assert_allclose(
        model.set_params(stop_words=None).fit_transform(["the not card"]), 1 / 3
    )


def test_the_published_method_drops_what_has_no_vector():
    texts = ["my card is not working 7 👍", "card working pizza"]
    assert word_flow(*texts, embeddings=VECTORS, stop_words="english").distance == 0


RANDOM = np.random.default_rng(0).random(len(y))
TARGETS = {
    "classes": (y, True),
    "names": (pd.Series(y).map("class {}".format), True),
    "objects": (y.astype(object), True),
    "a column": (y[:, None], True),
    "columns of names": (np.c_[y, y % 2].astype(str), True),
    "several labels": (csr_array(np.eye(4)[y]), True),
    "amounts": (y + RANDOM, True),
    "whole amounts": ((1000 * (y + RANDOM)).astype(int), True),
    "none": (None, False),
    "one class": (0 * y, False),
    "one amount": (0 * y + 0.5, False),
    "one example a class": (np.arange(len(y)), False),
    "mostly one example": (np.arange(len(y)).clip(2), False),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_a_transformer_learns_from_y_if_that_can_teach(kind):
    targets, teaches = TARGETS[kind]
    found = WCDTransformer().fit(X, targets)
    expected = WCDTransformer(supervised=teaches).fit(X, targets)
    assert found.supervised_ == teaches
    assert_array_equal(found.transform(X), expected.transform(X))


@pytest.mark.parametrize(
    "kind", [WMDKNeighborsClassifier, WMDKNeighborsRegressor, WMDKNeighborsTransformer]
)
def test_vectors_are_learned_from_y_unless_they_are_given(kind):
    docs, vectors = oracles.corpus(0, 12)
    labels, counts = (
        np.arange(12) % 2,
        CountVectorizer(analyzer=list).fit_transform(docs),
    )
    assert (
        kind().fit(docs, labels).supervised_ and kind().fit(counts, labels).supervised_
    )
    given = kind(embeddings=vectors, normalize=False).fit(docs, labels)
    assert_array_equal(given.vectors_, [vectors[word] for word in given.vocabulary_])
    arrays = [np.array([vectors[word] for word in doc]) for doc in docs]
    given = kind(normalize=False).fit(arrays, labels)
    assert_array_equal(given.vectors_, np.concatenate(arrays))


TINY = st.lists(st.sampled_from(["a", "no", "7", "👍", "card", "cards"]), min_size=1)


@settings(max_examples=25)
@given(st.lists(st.tuples(TINY, st.integers(0, 2)), min_size=1, max_size=6))
def test_on_any_tiny_corpus_only_equal_bags_are_at_distance_zero(rows):
    texts, labels = [" ".join(words) for words, _ in rows], [row[1] for row in rows]
    bags = [{w: words.count(w) / len(words) for w in words} for words, _ in rows]
    for model in WMDKNeighborsClassifier(), WMDKNeighborsRegressor():
        assert np.isfinite(model.fit(texts, labels).predict(texts)).all()
        distances, others = model.kneighbors(texts, len(texts))
        equal = [
            [bags[j] == bag for j in near]
            for bag, near in zip(bags, others, strict=True)
        ]
        assert_array_equal(distances < 1e-9, equal)


def test_one_example_a_class_and_a_start_from_one_document():
    labels = np.arange(len(X))
    assert_array_equal(WMDKNeighborsClassifier().fit(X, labels).predict(X), labels)
    for model in WMDKNeighborsClassifier(), WMDKNeighborsRegressor():
        for row in range(0, len(X), 5):
            assert model.partial_fit([X[row]], [row]).predict([X[row]]) == row


@pytest.mark.parametrize("weights", ["distance", "uniform", "learned"])
@pytest.mark.parametrize("several", [False, True])
def test_a_label_whose_documents_were_all_removed_is_not_predicted(weights, several):
    labels = np.c_[np.eye(4)[y], y < 2] if several else y
    model = WMDKNeighborsClassifier(weights=weights, supervised=False).fit(X, labels)
    assert model.predict_proba(X)[:, 1].max() > 0.5
    model.remove(np.flatnonzero(y == 1))
    assert model.predict_proba(X)[:, 1].max() < 1e-15
    assert model.partial_fit(X[20:21], labels[y == 1][:1]).predict_proba(X)[20, 1] > 0.3


def test_k_m_and_algorithm_decide_and_pruning_does_not():
    docs, labels = oracles.corpus(0, 60)[0], np.arange(40) % 4
    model = WMDKNeighborsClassifier().fit(docs[:40], labels)
    expected = model.predict_proba(docs[40:])
    for change in {"k": 9}, {"m": 3}, {"algorithm": "rwmd"}:
        other = clone(model).set_params(**change).fit(docs[:40], labels)
        assert not np.allclose(other.predict_proba(docs[40:]), expected)
    model.set_params(algorithm="exhaustive")
    assert_array_equal(model.predict_proba(docs[40:]), expected)


@pytest.fixture(scope="module")
def banking(cached):
    home = cached("banking77/test.csv").parents[1]
    return [fetch_banking77(subset=part, data_home=home) for part in ("train", "test")]


@pytest.mark.parametrize(
    ("model", "least"),
    [
        (WMDKNeighborsClassifier(), 0.915),
        (make_pipeline(WCDTransformer(), LogisticRegression()), 0.88),
    ],
)
def test_accuracy_on_real_messages(banking, model, least):
    train, test = banking
    assert model.fit(train.data, train.target).score(test.data, test.target) >= least


def test_real_neighbours_and_duplicates_without_labels(banking):
    train, test = banking
    model = WMDKNeighborsTransformer(1).fit(train.data)
    nearest = model.kneighbors(test.data, return_distance=False)[:, 0]
    assert np.mean(train.target[nearest] == test.target) >= 0.82
    words = CountVectorizer(token_pattern=r"\w+").build_analyzer()
    for row, others in enumerate(model.radius_neighbors(radius=0)[1]):
        for other in others:
            assert set(words(train.data[row])) == set(words(train.data[other]))


def test_accuracy_on_real_articles(news):
    scores = cross_val_score(WMDKNeighborsClassifier(), news.data, news.target)
    assert scores.mean() >= 0.99


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 7, "m": 9},
        {"k": 2, "m": 3},
        {"weights": "uniform"},
        {"weights": "learned"},
    ],
)
def test_articles_get_the_vote_of_their_true_neighbours(options):
    # Many together take a shortcut where the vote is sure to be unanimous.
    rng = np.random.default_rng(0)
    words = np.arange(240).astype(str).reshape(3, 80)
    topics = np.arange(18) % 3
    docs = [rng.choice(words[topic], 50).tolist() for topic in topics]
    mixed = [
        [*rng.choice(words[0], n), *rng.choice(words[1 + n % 2], 60 - n)]
        for n in range(0, 61, 3)
    ]
    labels = np.where(np.arange(19) == 4, 2, [*topics, 1])  # Two of them are wrong.
    model = WMDKNeighborsClassifier(**options).fit([*docs, docs[0]], labels)
    for change in None, "remove", "add":
        if change == "remove":
            model.remove([4, 18])
        elif change == "add":
            model.partial_fit(docs[:2], [0, 7])
        found = model.predict_proba(mixed)
        assert_allclose(found, [model.predict_proba([x])[0] for x in mixed], atol=1e-12)
