"""Removing documents, and changing a model that others are using."""

import copy
import pickle
import threading
import tracemalloc

import joblib
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from stored import make

from skpref import (
    WMDKNeighborsClassifier,
    WMDKNeighborsRegressor,
    WMDKNeighborsTransformer,
)
from skpref.datasets import load_sample_texts

DOCS, VECTORS = oracles.corpus(0, 30, 200)
LABELS = np.arange(30) % 3
SEARCHES = [{}, {"m": 5}, {"algorithm": "rwmd"}, {"algorithm": "exhaustive"}]


def fit(kind=WMDKNeighborsClassifier, **options):
    return kind(embeddings=VECTORS, **options).fit(DOCS, LABELS)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(SEARCHES), st.booleans(), st.booleans())
def test_removing_and_adding_equal_a_fit_to_what_is_left(seed, search, tokens, cramped):
    rng = np.random.default_rng(seed)
    pool, vectors = oracles.corpus(seed, 14)
    if tokens:
        pool, vectors = [np.array([vectors[w] for w in doc]) for doc in pool], None
    docs, y = [pool[i] for i in rng.integers(14, size=36)], rng.integers(3, size=36)
    model = WMDKNeighborsClassifier(embeddings=vectors, **search).fit(docs[:24], y[:24])
    left = np.arange(24)
    for start in 24, 28, 32:
        gone = rng.choice(left, rng.integers(1, 6), replace=False)
        model.remove(gone).partial_fit(docs[start : start + 4], y[start : start + 4])
        left = np.append(np.setdiff1d(left, gone), range(start, start + 4))
    whole = clone(model).fit([docs[i] for i in left], y[left])
    assert model.vocabulary_.keys() == whole.vocabulary_.keys()
    for twin in model, pickle.loads(pickle.dumps(model)):
        with config_context(working_memory=0.001 if cramped else 1024):
            distances, rows, stats = twin.kneighbors(pool, return_stats=True)
        assert_array_equal(distances, whole.kneighbors(pool)[0])
        assert_array_equal(rows, left[whole.kneighbors(pool)[1]])
        assert sum(stats.values()) == 14 * len(left) and min(stats.values()) >= 0
        own = twin.kneighbors()[1]
        assert_array_equal(own[left], left[whole.kneighbors()[1]])
        assert (np.delete(own, left, axis=0) == -1).all()
        assert sorted(twin.radius_neighbors(pool[:1], np.inf)[1][0]) == left.tolist()
        assert_allclose(twin.explain(pool[0]).distances, distances[0])


def test_the_regressor_the_graph_and_the_fallbacks_forget():
    gone, left = [0, 4, 29], np.delete(np.arange(30), [0, 4, 29])
    with pytest.warns(UserWarning, match="no known word"):
        shares = fit().remove([0, 3]).predict_proba([[]])
        mean = fit(WMDKNeighborsRegressor).remove(gone).predict([[]])
        graph = fit(WMDKNeighborsTransformer).remove(gone).transform([*DOCS, []])
    assert_allclose(shares * 28, [[8, 10, 10]])
    assert mean == pytest.approx(LABELS[left].mean())
    assert graph.shape == (31, 30) and set(graph.indices) == set(left)
    model = WMDKNeighborsRegressor(embeddings=VECTORS).fit(DOCS, np.arange(30) + 0.123)
    secret = np.float64(4 + 0.123).tobytes()
    assert secret in pickle.dumps(model)
    assert secret not in pickle.dumps(model.remove([4]))


@pytest.mark.parametrize(
    "form", ["learned", "recommended", "file", "tokens", "same vector"]
)
@pytest.mark.parametrize("added", [False, True])
def test_no_word_of_a_removed_document_stays_readable(form, added, tmp_path):
    sample = load_sample_texts()
    X, y = [*sample.data[::3], "oven zwetschgenbaum bread"], [*sample.target[::3], 0]
    if form == "same vector":
        X, y = [*X, "oven apricot bread"], [*y, 0]
    options = {"k": 1, "stop_words": None, "use_idf": True}
    if form == "recommended":
        options |= {"weights": "learned"}
    elif form != "learned":
        words = sorted({w.strip(".,?!").lower() for text in X for w in text.split()})
        table = pd.DataFrame(
            np.random.default_rng(0).normal(size=(len(words), 5)), words
        )
        table.loc["apricot"] = table.loc["zwetschgenbaum"]
        table.to_csv(tmp_path / "vectors.txt", sep=" ", header=False)
        options |= {"embeddings": tmp_path / "vectors.txt", "use_idf": False}
        if form == "tokens":
            X = [table.loc[[w.strip(".,?!") for w in x.lower().split()]] for x in X]
            options |= {"embeddings": None, "use_idf": True}
    model = WMDKNeighborsClassifier(**options)
    n = 15 if added else len(X)
    model.fit(X[:n], y[:n])
    if added:
        model.partial_fit(X[n:], y[n:])
    assert b"zwetschgenbaum" in pickle.dumps(model)
    stored = pickle.dumps(model.remove(15))
    for encoding in "utf-8", "utf-32-le":
        assert not any(run.encode(encoding) in stored for run in ("zwets", "nbaum"))
    assert "zwetschgenbaum" not in model.vocabulary_
    loaded = pickle.loads(stored)
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-12)
    assert_allclose(loaded.kneighbors(X), model.kneighbors(X), atol=1e-12)
    if form == "same vector":
        assert loaded.explain(X[-1]).matches[0].word.tolist() == X[-1].split()


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        ([1, 30], ValueError, "0 to 29, but has 30"),
        ([-1], ValueError, "but has -1"),
        ([1, 5], ValueError, "documents 5 were already removed"),
        ([1.0], TypeError, "whole numbers"),
        (LABELS == 0, TypeError, "flatnonzero"),
        (["a text"], TypeError, "whole numbers"),
    ],
)
def test_wrong_indices_remove_nothing(indices, error, message):
    model = fit().remove({5}).remove([]).remove(np.array([[6, 6]], np.uint8))
    with pytest.raises(error, match=message):
        model.remove(indices)
    assert len(model.radius_neighbors(DOCS[:1], np.inf)[1][0]) == 28


def test_the_live_model_drops_the_order_of_removed_words():
    model = fit()
    twin, longest = copy.copy(model), np.argmax([len(doc) for doc in DOCS])
    model.remove([longest]).partial_fit(DOCS[:1], [0])
    kept = [[] if row == longest else doc for row, doc in enumerate(DOCS)] + DOCS[:1]
    for holder, docs in (model, kept), (copy.deepcopy(model), kept), (twin, DOCS):
        names = {row: word for word, row in holder.vocabulary_.items()}
        starts, words = holder._order  # No public call shows a removed document.
        found = np.split(words, starts[1:-1])
        assert [[names[word] for word in doc] for doc in found] == docs


def test_all_may_be_removed_and_empty_ones_too():
    with pytest.warns(UserWarning, match="no known word"):
        model = fit(k=1).partial_fit([[]], [0])
    model = pickle.loads(pickle.dumps(model.remove([30]).remove(range(30))))
    with pytest.raises(ValueError, match="only 0 usable"):
        model.predict(DOCS)
    assert model.partial_fit(DOCS[:1], [2]).kneighbors(DOCS[5:6])[1] == 31


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_of_a_release_without_remove_removes():
    for path in (make.HERE / f"estimators-{x}.pickle" for x in ("0.1.0", "0.2.0")):
        cases = pickle.loads(path.read_bytes())
        for model in (m for m, *_ in cases if hasattr(m, "kneighbors")):
            model = pickle.loads(pickle.dumps(model.remove([2, 3])))
            assert set(model.vocabulary_) == {"cat", "dog"}
            assert set(model.kneighbors(["cat"], 3)[1][0]) == {0, 1, 4}
            assert model.explain("cat cat").matches[0].word.tolist()[0] == "cat"


def test_removing_copies_nothing_large_and_leaves_a_mapped_file_alone(tmp_path):
    docs = list(np.random.default_rng(0).normal(size=(5000, 4, 8)))
    joblib.dump(
        WMDKNeighborsClassifier().fit(docs, np.arange(5000) % 3), tmp_path / "m"
    )
    model = joblib.load(tmp_path / "m", mmap_mode="r")
    twin = copy.copy(model).remove([1])
    tracemalloc.start()
    twin.remove([7])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000
    assert (
        model.kneighbors(docs[7:8])[1][0, 0] == 7 not in twin.kneighbors(docs[7:8])[1]
    )


class Hooked(dict):
    """Vectors that call `hook` when the word "hook" is looked up."""

    hook = None

    def __contains__(self, word):
        if word == "hook" and (hook := vars(self).pop("hook", None)):
            hook()
        return super().__contains__(word)


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_change_that_fails_late_leaves_no_trace(error):
    model = WMDKNeighborsClassifier(embeddings=Hooked(VECTORS)).fit(
        DOCS[:9], LABELS[:9]
    )
    before = pickle.dumps(model)

    def fail():
        raise error

    # partial_fit has taken the labels by then.
    for change in model.partial_fit, model.fit:
        model.embeddings.hook = fail
        with pytest.raises(error):
            change([*DOCS[10:], ["hook"]], LABELS[9:] - 5)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
def test_a_query_sees_all_of_a_change_or_none(method):
    model = WMDKNeighborsClassifier(1, embeddings=Hooked(VECTORS)).fit(DOCS, LABELS)
    ask, X, during = getattr(model, method), [[*doc, "hook"] for doc in DOCS], []
    expected = ask(X)
    model.embeddings.hook = lambda: during.append(ask(X))
    model.partial_fit(X[:1], [-1])
    assert_array_equal(during, [expected])

    expected = ask(X)
    model.embeddings.hook = lambda: model.remove(range(20)).partial_fit(X[:1], [-2])
    assert_array_equal(ask(X), expected)
    assert not np.array_equal(ask(X), expected)


def test_additions_from_several_threads_are_all_kept():
    model = WMDKNeighborsClassifier(1, embeddings=VECTORS).fit(DOCS[:1], [0])
    threads = [
        threading.Thread(target=model.partial_fit, args=([DOCS[i]], [i]))
        for i in range(1, 30)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert model.predict(DOCS).tolist() == list(range(30))
