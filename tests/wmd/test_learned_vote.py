"""weights="learned": its heads, its calibration, and what later changes do to it."""

import copy
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from skpref import WMDKNeighborsClassifier
from skpref.datasets import fetch_banking77

rng = np.random.default_rng(0)
WORDS = np.array(["".join(rng.choice([*"abcdefghijklmnop"], 6)) for _ in range(60)])
TABLE = rng.normal(size=(60, 12))
VECTORS = dict(zip(WORDS, TABLE, strict=True))
CHANCES = softmax(0.8 * rng.normal(size=(4, 60)), axis=1)


def messages(n, seed):
    """Draw words by class; return them, the classes and the true probabilities."""
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=n)
    rows = np.array([rng.choice(60, 6, p=CHANCES[c]) for c in y])
    return rows, y, softmax(np.log(CHANCES)[:, rows].sum(axis=2).T, axis=1)


def texts(rows):
    return [" ".join(WORDS[row]) for row in rows]


@pytest.fixture(scope="module")
def model():
    rows, y, _ = messages(600, 0)
    return WMDKNeighborsClassifier(20, weights="learned").fit(texts(rows), y)


def test_probabilities_are_near_the_true_ones(model):
    rows, y, truth = messages(800, 1)
    found = model.predict_proba(texts(rows))
    assert_allclose(found.sum(axis=1), 1)
    assert found.min() > 0
    assert log_loss(y, found) < log_loss(y, truth) + 0.12
    expected_hits = truth[range(len(y)), found.argmax(axis=1)]
    assert found.max(axis=1).mean() == pytest.approx(expected_hits.mean(), abs=0.04)


def test_probabilities_of_articles_are_near_the_true_ones():
    def articles(n, seed):
        """Hide each message among 40 words that say nothing of its class."""
        rows, y, truth = messages(n, seed)
        padding = np.random.default_rng(seed).integers(80, size=(n, 40))
        X = [[*WORDS[a], *map(str, b)] for a, b in zip(rows, padding, strict=True)]
        return X, y, truth

    (X, y, _), (new, _, truth) = articles(300, 0), articles(200, 1)
    fitted = WMDKNeighborsClassifier(5, m=10, weights="learned").fit(X, y)
    found = fitted.predict_proba(new)
    hits = truth[range(len(new)), found.argmax(axis=1)]
    # A rate of hits among 300 held-out articles has a standard error of 0.03.
    assert hits.mean() > 0.5
    assert found.max(axis=1).mean() == pytest.approx(hits.mean(), abs=0.09)


def test_labels_that_are_noise_give_no_confidence_even_with_copies():
    rows, y = messages(100, 0)[0], np.arange(100) % 2
    fitted = WMDKNeighborsClassifier(20, weights="learned")
    fitted.fit(texts(rows) * 3, np.tile(y, 3))
    assert fitted.predict_proba(texts(messages(200, 1)[0])).max(axis=1).mean() < 0.65


@pytest.mark.parametrize("form", ["words", "arrays", "named tokens", "matrix"])
def test_every_form_of_documents_beats_the_plain_vote(form):
    def documents(rows):
        if form == "matrix":
            return CountVectorizer(vocabulary=WORDS).transform(texts(rows))
        if form == "named tokens":
            return [pd.DataFrame(TABLE[row], WORDS[row]) for row in rows]
        return texts(rows) if form == "words" else list(TABLE[rows])

    embeddings = {"words": VECTORS, "matrix": TABLE}.get(form)
    (rows, y, _), (new, truth, _) = messages(200, 0), messages(200, 1)
    plain = WMDKNeighborsClassifier(embeddings=embeddings).fit(documents(rows), y)
    learned = clone(plain).set_params(weights="learned").fit(documents(rows), y)
    X = documents(new)
    assert log_loss(truth, learned.predict_proba(X)) < 0.9 * np.log(4)
    assert learned.score(X, truth) > plain.score(X, truth)
    assert_array_equal(learned.kneighbors(X), plain.kneighbors(X))
    if form == "named tokens":
        with pytest.raises(ValueError, match="bare arrays"):
            learned.predict([TABLE[:3]])


def test_an_answer_does_not_depend_on_its_company_or_on_storing(model, tmp_path):
    X = [*texts(messages(300, 2)[0]), f"{WORDS[0]}s {WORDS[1][1:]}"]
    expected = model.predict_proba(X)
    joblib.dump(model, tmp_path / "model")
    for twin in model, joblib.load(tmp_path / "model", mmap_mode="r"):
        singles = [twin.predict_proba([text])[0] for text in X[-5:]]
        assert_allclose(singles, expected[-5:], atol=1e-12)
    assert not np.allclose(copy.copy(model).set_params(k=1).predict_proba(X), expected)


def test_a_corrected_label_and_a_new_class_take_effect(model):
    rows, y, truth = messages(600, 0)
    surest = truth.max(axis=1).argmax()
    text, label = texts(rows)[surest], (y[surest] + 1) % 4
    changed = copy.copy(model).remove([surest]).partial_fit([text], [label])
    assert (model.predict([text]), changed.predict([text])) == (y[surest], label)
    others = texts(messages(200, 3)[0])
    changed.partial_fit([f"{WORDS[0][:3]}quux"], [-1], classes=[9])
    assert changed.predict([f"{WORDS[0][:3]}quux"]) == -1
    assert np.mean(changed.predict(others) == model.predict(others)) > 0.98
    changed.remove(np.setdiff1d(np.flatnonzero(y == 2), surest))
    found = changed.predict_proba(others)
    assert_allclose(found.sum(axis=1), 1)
    assert found[:, 0].min() > 0.005
    assert not found[:, -1].any() and (label == 2 or not found[:, 3].any())


def test_tiny_data_falls_back_and_an_unfitted_vote_is_refused():
    X, y = ["lost card", "card stolen", "exchange rate"], ["card", "card", "rate"]
    tiny = WMDKNeighborsClassifier(1, weights="learned")
    with pytest.warns(UserWarning, match="no known word"):
        found = tiny.fit(X, y).predict_proba(["stolen", "rate", ""])
    assert tiny.fit(X, [0, 0, 0]).predict_proba(["card"]) == 1
    tiny.set_params(weights="uniform").fit(X, y)
    wide = WMDKNeighborsClassifier(20, weights="learned").fit(X, y)
    assert wide.predict(["stolen", "rate"]).tolist() == ["card", "rate"]
    assert len(wide.explain("stolen").indices) == 3
    assert 0.5 < found[0, 0] < 0.99 and 0.5 < found[1, 1] < 0.99
    assert_allclose(found[2], [2 / 3, 1 / 3])
    with pytest.raises(ValueError, match="Fit it again"):
        tiny.set_params(weights="learned").predict(X)


def test_several_labels_each_get_a_head():
    def labelled(seed):
        rows = np.random.default_rng(seed).integers(30, size=(250, 7))
        return texts(rows), (rows[:, :, None] == np.arange(5)).any(axis=1)

    (X, Y), (new, truth) = labelled(0), labelled(1)
    plain = WMDKNeighborsClassifier(9, embeddings=VECTORS).fit(X, Y)
    learned = clone(plain).set_params(weights="learned").fit(X, Y)
    scores = [
        f1_score(truth, m.predict(new), average="micro") for m in (plain, learned)
    ]
    assert scores[0] < 0.8 and scores[1] > 0.97
    assert_array_equal(learned.decision_function(new) > 0, learned.predict(new))
    assert not hasattr(clone(plain).fit(X, Y[:, 0]), "decision_function")
    assert learned.partial_fit(new[:1], ~truth[:1]).score(new[:1], ~truth[:1]) == 1
    pipeline = make_pipeline(clone(learned))
    assert (
        cross_val_predict(pipeline, X, Y, cv=2, method="predict_proba").shape == Y.shape
    )


@pytest.mark.parametrize("n_classes", [2, 40])
def test_the_wording_sees_the_order_of_words(n_classes):
    # With many classes the weights are kept sparse.
    pairs = WORDS[:n_classes].reshape(-1, 2)
    phrases = [" ".join(pair[::step]) for pair in pairs for step in (1, -1)]
    X = [f"{phrase} {word}" for word in WORDS[40:50] for phrase in phrases]
    fitted = WMDKNeighborsClassifier(20, weights="learned", embeddings=VECTORS)
    fitted.fit(X, np.arange(len(X)) % n_classes)
    queries = [f"{phrase} {WORDS[55]}" for phrase in phrases]
    assert fitted.predict(queries).tolist() == list(range(n_classes))
    alone = fitted.predict_proba(queries[:1])
    assert_allclose(alone, fitted.predict_proba(queries)[:1], atol=1e-12)


@pytest.mark.parametrize("n", [1, 2])
def test_few_examples_do_as_well_as_an_svm(cached, n):
    data = fetch_banking77(data_home=cached("banking77/train.csv").parents[1])
    frame = pd.DataFrame({"text": data.data, "y": data.target})
    words_and_letters = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    svm = make_pipeline(words_and_letters, LinearSVC(random_state=0))
    ours, lead = WMDKNeighborsClassifier(20, weights="learned"), 0
    for seed in range(3 // n):
        by_class = frame.sample(frac=1, random_state=seed).groupby("y")
        train, held = by_class.head(n), by_class.tail(15)
        with warnings.catch_warnings(action="ignore"):  # Of so many classes.
            lead += ours.fit(train.text, train.y).score(held.text, held.y)
            lead -= svm.fit(train.text, train.y).score(held.text, held.y)
    assert lead >= 0


def test_real_messages(cached):
    data = fetch_banking77(data_home=cached("banking77/train.csv").parents[1])
    frame = pd.DataFrame({"text": data.data, "y": data.target})
    frame = frame.sample(frac=1, random_state=0)
    train = frame[frame.y % 4 == 0].groupby("y").head(12)
    held = frame.drop(train.index).tail(600)
    known = held.y % 4 == 0
    fitted = WMDKNeighborsClassifier(20, weights="learned").fit(train.text, train.y)
    assert log_loss(held.y[known], fitted.predict_proba(held.text[known])) < 0.55
    scores = fitted.score_samples(held.text)
    assert roc_auc_score(known, scores) > 0.83
    assert fitted.score_samples(["cancel my pizza order"]) < np.median(scores[known])
    grown = pickle.loads(pickle.dumps(fitted)).partial_fit(["I need a pension"], [99])
    pension, lawyer = grown.predict_proba(["pension", "I need a lawyer"])[:, -1]
    assert pension > 0.5 > lawyer
