"""Learning from targets helps, is repeatable, and leaves the search exact."""

import pickle
import tracemalloc

import numpy as np
import ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

from skpref import (
    WMDKNeighborsClassifier,
    WMDKNeighborsRegressor,
    WMDKNeighborsTransformer,
)
from skpref.datasets import fetch_banking77
from skpref.wmd._supervision import FreeVectors, LinearMap, Targets, centroid_gradient

WORDS = np.array([f"w{i}" for i in range(400)])
TABLE = np.random.default_rng(0).normal(size=(400, 24))
VECTORS = dict(zip(WORDS, TABLE, strict=True))
KINDS = ["learned", "pretrained", "tokens"]


def corpus(kind, y, seed):
    """Hide two of each class's three words among ten of thirty common ones."""
    rng = np.random.default_rng(seed)
    rows = [
        np.r_[30 + 3 * c + rng.permutation(3)[:2], rng.integers(0, 30, 10)] for c in y
    ]
    return [TABLE[row] if kind == "tokens" else WORDS[row].tolist() for row in rows]


def make(kind, estimator=WMDKNeighborsClassifier, **options):
    embeddings = VECTORS if kind == "pretrained" else None
    if estimator is not WMDKNeighborsTransformer:
        options["weights"] = "uniform"
    return estimator(**{"embeddings": embeddings, "supervised": True} | options)


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    kind, y = request.param, np.arange(120) % 4
    X = corpus(kind, y, 0)
    return kind, make(kind).fit(X, y), X, corpus(kind, y, 1), y


def test_labels_help_on_new_documents(case):
    kind, model, X, new, y = case
    plain = make(kind, supervised=False).fit(X, y).score(new, y)
    assert model.score(new, y) >= max(0.95, plain + 0.05)


def test_learning_is_repeatable_and_blind_to_the_names_of_classes(case):
    kind, model, X, new, _ = case
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    graph = make(kind, WMDKNeighborsTransformer).fit(X, pd.Series([*"dcab"] * 30))
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    expected = model.kneighbors(new)
    for twin in graph, pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.kneighbors(new), expected)
    assert_array_equal(model.kneighbors(new[7:8])[0], expected[0][7:8])
    assert not model.kneighbors(X, 1)[0].any()


def test_the_search_is_exact_under_what_was_learned(case):
    kind, model, X, new, _ = case

    def bag(document):
        if kind == "learned":
            rows = [model.vocabulary_[word] for word in document]
            vectors = model.vectors_[rows] * model._norms[rows, None]
        else:
            given = document if kind == "tokens" else [VECTORS[w] for w in document]
            vectors = given @ model._projection
        norms = np.linalg.norm(vectors, axis=1)
        return norms / norms.sum(), vectors / norms[:, None]

    queries = new[:4] if kind == "learned" else [*new[:3], corpus(kind, [50], 2)[0]]
    pairs = [(a, b) for a in map(bag, queries) for b in map(bag, X)]
    table = [ot.emd2(a[0], b[0], cdist(a[1], b[1])) for a, b in pairs]
    expected = np.sort(np.reshape(table, (4, -1)))[:, :3]
    assert_allclose(model.kneighbors(queries)[0], expected, atol=1e-9)
    exhaustive = pickle.loads(pickle.dumps(model)).set_params(algorithm="exhaustive")
    assert_allclose(model.kneighbors(new), exhaustive.kneighbors(new), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("outputs", [0, [0, 1]])
def test_near_documents_get_near_values(kind, outputs):
    classes, rng = np.arange(120) % 6, np.random.default_rng(0)
    values = (rng.normal(size=(6, 2)) * [1, 1e6])[classes][:, outputs]
    noisy = values * rng.normal(1, 0.05, values.shape)
    X, new = corpus(kind, classes, 0), corpus(kind, classes, 1)
    model = make(kind, WMDKNeighborsRegressor).fit(X, noisy)
    plain = make(kind, WMDKNeighborsRegressor, supervised=False).fit(X, noisy)
    assert 1 - model.score(new, values) < (1 - plain.score(new, values)) / 2
    graph = make(kind, WMDKNeighborsTransformer).fit(X, noisy)
    assert_array_equal(graph.vectors_, model.vectors_)


def test_thousands_of_classes_of_two_or_one_in_memory_that_follows_the_batch():
    rng = np.random.default_rng(0)
    own = rng.integers(100, 1500, (3000, 3))

    def documents(y):
        return [[*map(str, [*own[c], *rng.integers(0, 100, 8)])] for c in y]

    y = np.r_[np.arange(3000), np.arange(2000)]
    X, model = documents(y), WMDKNeighborsClassifier(1, m=5, supervised=True)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(y) ** 2
    tried = np.arange(0, 3000, 20)
    assert model.score(documents(tried), tried) > 0.95


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("free", [False, True])
def test_gradients_are_those_of_the_stated_loss(free, continuous):
    rng = np.random.default_rng(0)
    masses, vectors = csr_array(rng.random((7, 4)) ** 3), rng.normal(size=(4, 3))
    groups, values = np.array([0, 0, 0, 1, 1, 1, 2]), rng.normal(size=(7, 2))
    words = ["cards", "card", "lost", "a"]
    geometry = (
        FreeVectors(masses, words, 100, rng)
        if free
        else LinearMap(vectors, masses, groups)
    )
    geometry.centroids(masses, masses.data[::-1])  # An earlier step leaves no trace.
    geometry._ROW_DROPOUT, shape = 0, geometry.weights.shape

    def loss(weights):
        geometry.weights = weights.reshape(shape)
        left = geometry._features if free else vectors @ geometry._whiten
        table = left @ geometry.weights
        centroids = masses @ table
        logits = 15 * (1 - cdist(centroids, centroids, "cosine"))
        chances = softmax(logits - 1e9 * np.eye(7), axis=1)
        total = -np.log((chances * (groups[:, None] == groups)).sum(axis=1)[:6]).sum()
        if continuous:
            total = np.square(chances @ values - values).sum() / 2
        waste = (
            masses @ np.linalg.norm(table, axis=1) / np.linalg.norm(centroids, axis=1)
        )
        return (
            total / 15 + free * FreeVectors._CANCELLATION_PENALTY * np.log(waste).sum()
        )

    targets = Targets(groups, values if continuous else None)
    slopes = centroid_gradient(geometry.centroids(masses, masses.data), targets)
    gradient = geometry.gradient(slopes)[1].ravel()
    expected = approx_fprime(geometry.weights.ravel().astype(float), loss)
    assert_allclose(gradient, expected, atol=1e-3 * np.abs(expected).max())


def test_the_scale_of_given_vectors_does_not_matter():
    y = np.arange(24) % 3
    X = corpus("pretrained", y, 0)
    counts = CountVectorizer(analyzer=list, vocabulary=list(WORDS)).transform(X)
    expected = make("pretrained", embeddings=TABLE).fit(counts, y).kneighbors()[0]
    for scale in 2.0**-200, 2.0**200:
        model = make("pretrained", embeddings=TABLE * scale).fit(counts, y)
        assert_allclose(model.kneighbors()[0], expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 2]])
def test_labels_that_teach_nothing_warn(kind, y):
    X = corpus(kind, [0, 1, 2], 0)
    with pytest.warns(UserWarning) as caught:
        assert make(kind, k=1).fit(X, y).predict(X).tolist() == y
    assert any("nothing to learn" in str(warning.message) for warning in caught)


def test_copies_empty_documents_and_one_dimension():
    X, vectors = ["up", "up", "", "down", "down"], {"up": [1], "down": [-1]}
    model = WMDKNeighborsClassifier(
        1, embeddings=vectors, supervised=True, stop_words=None
    )
    with pytest.warns(UserWarning, match="Rows 2 "):
        assert model.fit(X, [0, 0, 2, 1, 1]).predict(["down", "up"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y.*supervised=False"),
        ([0, 1], "4 documents and 2 targets"),
        ([0.5, np.nan, 1, 1], "y contains NaN"),
        (pd.Series([{0}, {1}, {0}, {1}]), "Unknown label type.*supervised=False"),
    ],
)
def test_bad_targets_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        make("tokens", WMDKNeighborsTransformer).fit(corpus("tokens", range(4), 0), y)


def test_progress_is_shown_only_if_verbose(capsys):
    y = [0, 0, 1, 1]
    for verbose in False, True:
        make("tokens", verbose=verbose).fit(corpus("tokens", y, 0), y)
        assert ("100/100" in capsys.readouterr().err) == verbose


def test_real_messages_with_ten_examples_a_class(cached):
    data = fetch_banking77(data_home=cached("banking77/train.csv").parents[1])
    frame = pd.DataFrame({"text": data.data, "y": data.target}).sample(
        frac=1, random_state=0
    )
    train, held = frame.groupby("y").head(10), frame.tail(500)
    model = WMDKNeighborsClassifier(5, weights="distance", stop_words=None)
    plain, taught = (
        clone(model)
        .set_params(supervised=flag)
        .fit(train.text, train.y)
        .score(held.text, held.y)
        for flag in (False, True)
    )
    assert taught > max(0.62, plain + 0.05)
