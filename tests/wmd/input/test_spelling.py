"""Vectors from spelling, unknown words in `score_samples`, and warnings on words."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from stored import make

from skpref import WMDKNeighborsClassifier, document_distances
from skpref.datasets import load_sample_texts
from skpref.wmd._input import _spelling
from skpref.wmd._input._spelling import letter_runs, word_keys

SAMPLE = load_sample_texts()
X = [*SAMPLE.data, "my card was stolen", "stolen card", "I need a card"]
y = [*SAMPLE.target, 7, 7, 8]
VECTORS = dict(zip(["card", "lost", "rate", "euro"], np.eye(4), strict=True))
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "supervised"])
def model(request):
    fitted = WMDKNeighborsClassifier(1, supervised=request.param, stop_words=None)
    return fitted.fit(X, y)


@given(st.lists(st.text("abé𝒳<", max_size=6), min_size=1, max_size=6, unique=True))
def test_runs_are_those_of_the_strings(words):
    marked = [f"<{word}>" for word in words]
    sets = [
        {w[i : i + n] for n in (2, 4) for i in range(len(w) - n + 1)} for w in marked
    ]
    table = letter_runs(words, (2, 4)).matrix().toarray()
    assert_array_equal(table @ table.T, [[len(a & b) for b in sets] for a in sets])
    assert len(set(word_keys(words))) == len(words)


def test_a_misspelt_word_stands_for_the_right_one(model, monkeypatch):
    why = model.explain("my card was stollen")
    assert (why.prediction, why.guessed, why.unknown) == (7, {"stollen": "stolen"}, [])
    assert why.distances[0] < 1e-6
    queries = ["stollen", "bred ovn", "plannet"]
    together = model.kneighbors(queries)
    monkeypatch.setattr(_spelling, "_CHUNK", 1)
    assert_allclose(model.kneighbors(queries), together, atol=1e-12)
    if not model.supervised:
        table = document_distances(queries, X, stop_words=None)
        assert_allclose(table.min(axis=1), together[0][:, 0], atol=1e-12)


def test_an_added_word_is_found_and_another_new_word_is_not_taken_for_it(model):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*spelt like no word")
        grown = copy.copy(model).partial_fit(["I need a pension"], [9])
    assert grown.predict(["pension", "pensions"]).tolist() == [9, 9]
    distances, rows = grown.kneighbors(["I need a lawyer"], len(X) + 1)
    assert distances[rows == len(X)] > 0.4
    assert "pension" not in model.vocabulary_


def test_a_word_like_no_other_is_unknown_until_it_is_added(model):
    assert model.explain("card ξψζ").unknown == ["ξψζ"]
    with pytest.warns(UserWarning, match="'ξψζ' of X are spelt like no word"):
        grown = copy.copy(model).partial_fit(["card ξψζ"], [9])
    assert grown.predict(["ξψζ"]) == 9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_adding_a_word_without_a_vector_warns():
    given = WMDKNeighborsClassifier(1, embeddings=VECTORS).fit(["card", "rate"], [0, 1])
    with pytest.warns(UserWarning, match="'pension' of X have no vector.*embeddings"):
        given.partial_fit(["lost card pension"], [2])
    stored = pickle.loads((make.HERE / "estimators-0.2.0.pickle").read_bytes())
    old = next(m for m, *_ in stored if hasattr(m, "k") and m.embeddings is None)
    assert old.explain("cat cats").unknown == ["cats"]
    with pytest.warns(UserWarning, match="'cats' of X have no vector.*Fit again"):
        old.partial_fit(["cat dog cats"], [2])


def test_unknown_words_lower_the_score(model):
    queries = ["stolen card", "stollen card", "stolen card pizza", "card ξψζ ξψζ", ""]
    with pytest.warns(UserWarning, match="Rows 4 .*lowest score"):
        scores = model.score_samples(queries)
    assert_allclose(scores[:2], 0, atol=1e-6)
    assert scores[1] - 0.2 > scores[2] > scores[3] > scores[4] == -3
    given = WMDKNeighborsClassifier(1, embeddings=VECTORS).fit(["card", "rate"], [0, 1])
    found = given.score_samples(["card", "card pizza pizza pizza", "card euro"])
    assert_allclose(found, [0, -0.75, -(2**0.5) / 2 - 0.25], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "train", "query", "advice"),
    [
        ({}, ["card"], "the", "embeddings lacks.*stop_words=None"),
        ({"stop_words": None}, ["card"], "the", "embeddings lacks.$"),
        ({"stop_words": []}, ["card"], "the", "embeddings lacks.$"),
        ({}, [["card"]], ["lost card"], "lacks. In a token list, each string must be"),
        ({"embeddings": None}, [np.eye(2)], np.zeros((1, 2)), "are all zero.$"),
    ],
)
def test_advice_on_an_empty_document_fits_the_case(options, train, query, advice):
    fitted = WMDKNeighborsClassifier(1, **{"embeddings": VECTORS} | options)
    with pytest.warns(UserWarning, match=f"no known word.*{advice}"):
        fitted.fit(train, [0]).predict([query])


def test_a_stop_list_that_removes_most_of_short_texts_warns():
    short = ["Why is my card not here?", "Where is my card?"]
    fitted = WMDKNeighborsClassifier(1, embeddings=VECTORS)
    with pytest.warns(UserWarning, match="removes 80% .*stop_words=None"):
        fitted.fit(short, [0, 1])
    with pytest.warns(UserWarning, match="removes 80% .* in Y"):
        document_distances(["card"], short, embeddings=VECTORS)
    fitted.fit([f"{text} " * 20 for text in short], [0, 1]).predict(short)
    fitted.fit(["the lost card", "euro rate"], [0, 1])
    chosen = ["why", "is", "my", "not", "here", "where"]
    fitted.set_params(stop_words=chosen).fit(short, [0, 1])
