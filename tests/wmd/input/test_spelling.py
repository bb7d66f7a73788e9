"""Vectors from spelling, unknown words in `score_samples`, and warnings on words."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from stored import make

from skpref import WMDKNeighborsClassifier, document_distances
from skpref.datasets import load_sample_texts
from skpref.wmd._input._spelling import character_ngrams, word_keys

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
    table = character_ngrams(words, (2, 4))[1].toarray()
    assert_array_equal(table @ table.T, [[len(a & b) for b in sets] for a in sets])
    assert len(set(word_keys(words))) == len(words)


def test_a_misspelt_word_stands_for_the_right_one(model):
    why = model.explain("my card was stollen")
    assert (why.prediction, why.guessed, why.unknown) == (7, {"stollen": "stolen"}, [])
    assert why.distances[0] < 1e-6
    queries = ["stollen", "bred ovn", "plannet"]
    together = model.kneighbors(queries)
    crowd = [f"card a{number}" for number in range(300)]
    among_many = np.array(model.kneighbors(crowd + queries))[:, -3:]
    assert_allclose(among_many, together, atol=1e-12)
    if not model.supervised:
        table = document_distances(queries, X, stop_words=None)
        assert_allclose(table.min(axis=1), together[0][:, 0], atol=1e-12)


def test_an_added_word_is_found_and_another_new_word_is_not_taken_for_it(model):
    grown = copy.copy(model).partial_fit(["I need a pension"], [9])
    assert grown.predict(["pension", "pensions"]).tolist() == [9, 9]
    distances, rows = grown.kneighbors(["I need a lawyer"], len(X) + 1)
    assert distances[rows == len(X)] > 0.3
    assert "pension" not in model.vocabulary_


def test_a_word_like_no_other_is_unknown_until_it_is_added(model):
    assert model.explain("card ξψζ").unknown == ["ξψζ"]
    grown = copy.copy(model).partial_fit(["card ξψζ"], [9])
    assert grown.predict(["ξψζ"]) == 9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_adding_mostly_words_without_a_vector_warns():
    given = WMDKNeighborsClassifier(1, embeddings=VECTORS).fit(["card", "rate"], [0, 1])
    with pytest.warns(UserWarning, match="only 33%.*Missing are 'fund', 'pension'"):
        given.partial_fit(["card pension fund"], [2])
    stored = pickle.loads((make.HERE / "estimators-0.2.0.pickle").read_bytes())
    old = next(m for m, *_ in stored if hasattr(m, "k") and m.embeddings is None)
    assert old.explain("cat cats").unknown == ["cats"]
    with pytest.warns(UserWarning, match="Missing are 'cats'"):
        old.partial_fit(["cat cats cats"], [2])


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
        ({"stop_words": "english"}, ["card"], "the", "lacks.*stop_words='auto'"),
        ({}, ["card"], "the", "embeddings lacks.$"),
        ({"stop_words": []}, ["card"], "the", "embeddings lacks.$"),
        ({}, [["card"]], ["lost card"], "lacks. In a token list, each string must be"),
        ({"embeddings": None}, [np.eye(2)], np.zeros((1, 2)), "are all zero.$"),
    ],
)
def test_advice_on_an_empty_document_fits_the_case(options, train, query, advice):
    fitted = WMDKNeighborsClassifier(1, **{"embeddings": VECTORS} | options)
    with pytest.warns(UserWarning, match=f"no known word.*{advice}"):
        fitted.fit(train, [0]).predict([query])
