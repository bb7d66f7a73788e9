"""The stored index: adding to it, copies in it, mapping it, and searching a radius."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from stored import make

from skpref import (
    WMDKNeighborsClassifier,
    WMDKNeighborsTransformer,
    _memory,
    document_distances,
)
from skpref.wmd._search import _index, _queries

seeds = st.integers(0, 10**6)
DOCS, VECTORS = oracles.corpus(0, 60, 200, 40)
LABELS = np.arange(60) % 3


def fit(docs, vectors=VECTORS, **options):
    model = WMDKNeighborsClassifier(embeddings=vectors, **options)
    return model.fit(docs, np.arange(len(docs)) % 3)


def with_copies(seed, n=40, dim=5):
    docs, vectors = oracles.corpus(seed, 15, dim=dim)
    return [docs[i] for i in np.random.default_rng(seed).integers(15, size=n)], vectors


@given(seeds, st.sampled_from([None, 6]), st.booleans())
def test_partial_fit_equals_a_refit(seed, m, as_tokens):
    rng = np.random.default_rng(seed)
    docs, vectors = with_copies(seed)
    y = rng.choice(["e", "bb", "d", "a", "ccc"], len(docs))
    if as_tokens:
        docs, vectors = [np.array([vectors[w] for w in doc]) for doc in docs], None
    whole = WMDKNeighborsClassifier(embeddings=vectors, m=m, mass="norm").fit(docs, y)
    grown = WMDKNeighborsClassifier(embeddings=vectors, m=m, mass="norm")
    for rows in np.split(np.arange(40), np.unique([3, *rng.integers(4, 40, 6)])):
        grown.partial_fit([docs[row] for row in rows], y[rows])
    assert_array_equal(grown.classes_, whole.classes_)
    assert_array_equal(grown.predict_proba(docs), whole.predict_proba(docs))
    *found, stats = grown.kneighbors(return_stats=True)
    assert_array_equal(found, whole.kneighbors())
    assert stats["identical"] == whole.kneighbors(return_stats=True)[2]["identical"]


def test_copies_are_found_among_thousands_of_old_documents_and_the_latest():
    words = list(VECTORS)
    docs = [[a, b] for a in words[:50] for b in words[50:100]]
    model = fit(docs[:1200])
    for part in docs[1200:2400], docs[2400:], docs[::50]:
        model.partial_fit(part, np.zeros(len(part), int))
    _, rows, stats = model.kneighbors(docs[::50], 2, return_stats=True)
    assert_array_equal(rows.T, [np.arange(0, 2500, 50), np.arange(2500, 2550)])
    assert stats["identical"] == 50 * 50


def test_partial_fit_keeps_the_idf_and_counts_empty_documents():
    model = fit(DOCS[:30], use_idf=True, k=30)
    before = model.kneighbors(DOCS[50:])[0]
    with pytest.warns(UserWarning, match="Rows 0 of X have no known word"):
        model.partial_fit([[], DOCS[50]], [7, 8], classes=[9])
    distances, rows = model.kneighbors(DOCS[50:], 31)
    assert_array_equal(distances[rows < 30].reshape(10, 30), before)
    assert (distances[0, 0], rows[0, 0]) == (0, 31)
    assert model.classes_.tolist() == [0, 1, 2, 7, 8, 9]
    with pytest.warns(UserWarning, match="no known word"):
        model.partial_fit([[]], [0])
        assert_allclose(model.predict_proba([[]]) * 33, [[11, 10, 10, 1, 1, 0]])


def test_a_refused_addition_changes_nothing_and_copies_part_ways():
    model = fit(DOCS[:30], max_words=20)
    expected = model.predict_proba(DOCS)
    for X, y, message in [
        (DOCS[30:33], [5, 6], "inconsistent"),
        (DOCS[30:31], ["text"], "Mix of label input types"),
        (DOCS[30:31], [0.5], "continuous|Mix type"),
        ([list(VECTORS)], [5], "max_words"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, y)
        assert_array_equal(model.predict_proba(DOCS), expected)
    twin = copy.copy(model)
    model.partial_fit(DOCS[30:33], LABELS[30:33])
    twin.partial_fit(DOCS[42:45], LABELS[42:45])
    for grown, docs in (model, DOCS[:33]), (twin, DOCS[:30] + DOCS[42:45]):
        assert_array_equal(grown.kneighbors(DOCS), fit(docs).kneighbors(DOCS))


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_neither_an_addition_nor_a_query_copies_the_index(tmp_path):
    docs = list(np.random.default_rng(0).normal(size=(3000, 12, 64)))
    model = fit(docs, None, m=10)
    fresh = [np.random.default_rng(1).normal(size=(12, 64))]
    assert peak_bytes(lambda: model.partial_fit(fresh, [0])) < 900_000
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    mapped.predict(docs[:1])
    assert peak_bytes(lambda: mapped.predict(docs[:1])) < 200_000


@pytest.mark.parametrize("options", [{}, {"m": 9}, {"algorithm": "rwmd"}])
def test_a_mapped_model_compiles_nothing_and_serves_threads(
    options, tmp_path, monkeypatch
):
    model = fit(DOCS[:50], **options)
    expected = model.kneighbors(DOCS)
    model.predict(DOCS[:1])
    asked, build = [], Dispatcher.compile  # It is called to load from a cache too.
    monkeypatch.setattr(Dispatcher, "compile", lambda *a: asked.append(a) or build(*a))
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert isinstance(mapped._index["word_pairs"], np.memmap)
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(lambda doc: mapped.kneighbors([doc]), DOCS))
    assert_array_equal(np.concatenate(singles, axis=1), expected)
    assert_array_equal(mapped.kneighbors(DOCS), expected)
    assert not asked
    mapped.partial_fit(DOCS[50:], LABELS[50:])
    assert_array_equal(mapped.predict(DOCS), fit(DOCS, **options).predict(DOCS))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_of_the_first_release_grows_and_explains():
    stored = pickle.loads((make.HERE / "estimators-0.1.0.pickle").read_bytes())
    [old] = [case[0] for case in stored if type(case[0]) is WMDKNeighborsClassifier]
    new = clone(old).fit(make.TEXTS, make.LABELS)
    for model in old, new:
        model.partial_fit(["pup pup van"], [-1])
    assert_allclose(old.kneighbors(), new.kneighbors(), atol=1e-12)
    assert old.explain("pup van").labels[0] == -1


def test_a_pickle_holds_no_spare_room():
    model = fit(DOCS[:30]).partial_fit(DOCS[30:], LABELS[30:])
    assert len(pickle.dumps(model)) < 1.02 * len(pickle.dumps(fit(DOCS)))


@pytest.mark.parametrize("algorithm", ["prefetch_and_prune", "exhaustive", "rwmd"])
def test_identical_documents_are_solved_once(algorithm):
    model = fit(DOCS[:1] * 2000, algorithm=algorithm)
    _, rows, stats = model.kneighbors(DOCS[1:2] * 50, return_stats=True)
    assert (rows == [0, 1, 2]).all()
    assert (stats["solved"], sum(stats.values())) == (1, 100_000)
    assert model.kneighbors()[1][[0, 2, 9]].tolist() == [
        [1, 2, 3],
        [0, 1, 3],
        [0, 1, 2],
    ]


def test_equal_digests_alone_merge_nothing(monkeypatch):
    docs, vectors = with_copies(0)
    expected = fit(docs, vectors).kneighbors(docs)
    monkeypatch.setattr(_index, "_digests", lambda b: b.lengths.astype(np.uint64) % 2)
    model = fit(docs[:21], vectors).partial_fit(docs[21:], np.arange(19) % 3)
    assert_array_equal(model.kneighbors(docs), expected)


@given(seeds, st.integers(3, 30), st.sampled_from([2, 32, 45, 70]), st.booleans())
def test_m_counts_copies_and_leaves_out_the_query_itself(seed, m, dim, in_pieces):
    docs, vectors = with_copies(seed, dim=dim)
    wmd, wcd = (
        document_distances(docs, docs, embeddings=vectors, metric=metric)
        for metric in ("wmd", "wcd")
    )
    model = fit(docs, vectors, m=m)
    with config_context(working_memory=1e-4 if in_pieces else 1024):
        one, others = model.kneighbors(docs[:1])[1], model.kneighbors()[1]
    for found, diagonal in (one, 0), (others, np.inf):
        np.fill_diagonal(wcd, diagonal)
        table = wmd.copy()
        np.put_along_axis(table, np.argsort(wcd, kind="stable")[:, m:], np.inf, axis=1)
        assert_array_equal(found, np.argsort(table, kind="stable")[: len(found), :3])


@pytest.mark.parametrize("algorithm", ["prefetch_and_prune", "rwmd"])
def test_search_among_thousands_equals_exhaustive(algorithm):
    docs, vectors = oracles.corpus(5, 2504, 300, 33, 6)
    metric = "rwmd" if algorithm == "rwmd" else "wmd"
    table = document_distances(docs[:4], docs[4:], embeddings=vectors, metric=metric)
    for k in 1, 900:
        rows = fit(docs[4:], vectors, k=k, algorithm=algorithm).kneighbors(docs[:4])[1]
        assert_array_equal(rows, np.argsort(table, kind="stable")[:, :k])


@pytest.mark.parametrize("n_queries", [1, 12])
def test_m_among_thousands_passes_over_removed_rows(n_queries):
    docs, vectors = oracles.corpus(6, 2000, 300, 33, 6)
    queries, model = docs[:n_queries], fit(docs, vectors, k=20, m=20)
    wcd = document_distances(queries, docs, embeddings=vectors, metric="wcd")
    removed = np.unique(np.argsort(wcd)[:, :30])
    wcd[:, removed] = np.inf
    rows = model.remove(removed).kneighbors(queries)[1]
    assert_array_equal(np.sort(rows), np.sort(np.argsort(wcd, kind="stable")[:, :20]))


@given(seeds, st.sampled_from(["prefetch_and_prune", "exhaustive", "rwmd"]))
def test_radius_neighbors_are_all_within_it_and_no_others(seed, algorithm):
    docs, vectors = with_copies(seed)
    metric = "rwmd" if algorithm == "rwmd" else "wmd"
    table = document_distances(docs, docs, embeddings=vectors, metric=metric)
    model = fit(docs, vectors, algorithm=algorithm, m=3)
    for radius in 0, table[0, -1], np.inf:
        for X in docs, None:
            distances, rows = model.radius_neighbors(X, radius)
            assert rows.shape == distances.shape == (40,)
            for i, row in enumerate(table):
                order = np.argsort(row, kind="stable")
                near = order[(row[order] <= radius) & ((order != i) | (X is docs))]
                assert_array_equal(rows[i], near)
                assert_array_equal(distances[i], row[near])


@pytest.mark.parametrize(("X", "n_queries"), [(DOCS[:1], 1), (DOCS[:2], 2), (None, 5)])
def test_nothing_is_within_a_radius_once_all_are_removed(X, n_queries):
    model = fit(DOCS[:5]).remove(range(5))
    rows, stats = model.radius_neighbors(X, np.inf, False, return_stats=True)
    assert [len(near) for near in rows] == [0] * n_queries
    assert not any(stats.values())


def test_a_radius_search_prunes():
    rows, stats = fit(DOCS).radius_neighbors(DOCS[:9], 0.3, False, return_stats=True)
    assert stats["solved"] == sum(map(len, rows)) < 20
    assert sum(stats.values()) == 9 * 60


@pytest.mark.filterwarnings("ignore:.*no known word")
def test_a_radius_graph_gives_dbscan_the_clusters_of_the_full_table():
    docs, vectors = oracles.corpus(0, 50, 200)
    clusters = DBSCAN(eps=0.8, min_samples=5, metric="precomputed")
    expected = clusters.fit_predict(document_distances(docs, embeddings=vectors))
    assert expected.min() < 0 <= expected.max()
    model = WMDKNeighborsTransformer(radius=0.8, embeddings=vectors)
    graph = model.fit_transform([*docs, []])
    assert_array_equal(clusters.fit_predict(graph), [*expected, -1])
    model.set_params(mode="connectivity").fit(docs[:9]).partial_fit([*docs[9:], []])
    links = model.transform([*docs, []])
    assert_array_equal(links.indices, graph.indices)
    assert links.shape == graph.shape and (links.data == 1).all()
    assert model.radius_neighbors([[]])[1][0].tolist() == []


@pytest.mark.parametrize("radius", [-0.1, np.nan, "near", True, None])
def test_a_wrong_radius_is_refused(radius):
    with pytest.raises((ValueError, TypeError), match="radius"):
        fit(DOCS).radius_neighbors(DOCS, radius)


def test_a_result_too_large_is_refused_before_the_search(monkeypatch):
    docs, vectors = oracles.corpus(1, 1000, 300)
    model = fit(docs, vectors)
    for module in _memory, _queries:
        monkeypatch.setattr(module, "usable_bytes", lambda: 4e6)
    assert sum(map(len, model.radius_neighbors(docs, 0.1)[1])) >= 1000
    monkeypatch.setattr(_queries, "run_tasks", None)
    with pytest.raises(MemoryError, match=r"1,000,000 neighbours.*Lower radius"):
        model.radius_neighbors(docs, 2)
    with pytest.raises(MemoryError, match=r"500,000 neighbours.*Lower k"):
        model.kneighbors(docs, 500)
    with pytest.raises(MemoryError, match=r"1,000,000 distances.*paired"):
        document_distances(docs, embeddings=vectors)
