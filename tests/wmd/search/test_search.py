"""Pruned searches against the full table of distances, and against POT."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from skpref import WMDKNeighborsClassifier, document_distances

seeds = st.integers(0, 10**6)


def fit(docs, vectors, **options):
    model = WMDKNeighborsClassifier(embeddings=vectors, **options)
    return model.fit(docs, np.arange(len(docs)) % 2)


def assert_nearest(found, table, k):
    expected = np.argsort(table, axis=1, kind="stable")[:, :k]
    assert_array_equal(found[1], expected)
    assert_array_equal(found[0], np.take_along_axis(table, expected, axis=1))


@given(
    seeds,
    st.sampled_from([1e-30, 1e-6, 1, 1e6, 1e30]),
    st.sampled_from([0, 1e-9, 1e-7, 1e-4, 1]),
    st.sampled_from([0, 1000]),
    st.sampled_from([1, 3, 300]),
    st.integers(1, 8),
)
def test_pruning_never_drops_a_neighbour(seed, scale, jitter, offset, dim, k):
    docs, vectors = oracles.corpus(seed, 40, 24, dim)
    rows = np.array(list(vectors.values()))
    rows[8:] = np.tile(rows[:8], (2, 1)) + jitter * rows[8:]
    vectors = dict(zip(vectors, (rows + offset) * scale, strict=True))
    train, queries = docs[5:] + docs[3:12], docs[:8]
    for algorithm, metric in [
        ("prefetch_and_prune", "wmd"),
        ("exhaustive", "wmd"),
        ("rwmd", "rwmd"),
    ]:
        model = fit(train, vectors, k=k, algorithm=algorithm, normalize=False)
        table = document_distances(
            queries, train, embeddings=vectors, normalize=False, metric=metric
        )
        assert_nearest(model.kneighbors(queries), table, k)


# Vectors whose costs tie, or differ by less than their 16-bit copies can show.
KINDS = {
    "plain": lambda x, rng: x,
    "signs": lambda x, rng: np.sign(x),
    "synonyms": lambda x, rng: x[rng.integers(30, size=len(x))],
    "near synonyms": lambda x, rng: x[rng.integers(30, size=len(x))] + 1e-6 * x,
    "uneven lengths": lambda x, rng: x * 10 ** rng.uniform(-4, 1, (len(x), 1)),
    "loose cluster": lambda x, rng: 1 + 0.02 * x,
    "tight cluster": lambda x, rng: 1 + 1e-5 * x,
}


@given(seeds, st.sampled_from(list(KINDS)), st.sampled_from(["wmd", "rwmd"]))
def test_long_documents_get_the_distances_of_pot(seed, kind, metric):
    rng, words = np.random.default_rng(seed), [f"w{i}" for i in range(150)]
    points = KINDS[kind](rng.normal(size=(len(words), 20)), rng)
    vectors = dict(zip(words, points, strict=True))
    docs = [list(rng.choice(words, 64)) for _ in range(6)]
    queries = [docs[0][1:], docs[1][:2], list(rng.choice(words, 150))]
    options = {"normalize": False, "metric": metric}
    table = document_distances(queries, docs, embeddings=vectors, **options)
    expected = oracles.distances(queries, docs, vectors, **options)
    assert_allclose(table, expected, atol=1e-11)
    algorithm = "rwmd" if metric == "rwmd" else "prefetch_and_prune"
    model = fit(docs, vectors, algorithm=algorithm, normalize=False)
    distances, rows = model.kneighbors(queries, 4)
    assert_array_equal(rows, np.argsort(table, kind="stable")[:, :4])
    assert_allclose(distances, np.sort(table)[:, :4], rtol=1e-12)
    [within] = model.radius_neighbors(queries[2:], distances[2, -1], False)
    assert_array_equal(within[:4], rows[2])


@given(seeds, st.integers(1, 5), st.integers(1, 50))
def test_m_searches_the_nearest_centroids(seed, k, m):
    docs, vectors = oracles.corpus(seed, 30)
    train, queries = docs[4:] + docs[4:14], docs[:6]
    wmd, wcd = (
        document_distances(queries, train, embeddings=vectors, metric=metric)
        for metric in ("wmd", "wcd")
    )
    beyond = np.argsort(wcd, axis=1, kind="stable")[:, max(m, k) :]
    np.put_along_axis(wmd, beyond, np.inf, axis=1)
    assert_nearest(fit(train, vectors, k=k, m=m).kneighbors(queries), wmd, k)


@pytest.mark.parametrize("algorithm", ["prefetch-and-prune", "exhaustive"])
def test_training_documents_are_not_their_own_neighbours(algorithm):
    docs, vectors = oracles.corpus(0, 20)
    docs += docs[:5]
    table = document_distances(docs, docs, embeddings=vectors)
    np.fill_diagonal(table, np.inf)
    assert_nearest(fit(docs, vectors, algorithm=algorithm).kneighbors(k=4), table, 4)


@pytest.mark.parametrize("m", [None, 4, 30])
@pytest.mark.parametrize("n_words", [150, 2000])
def test_results_do_not_depend_on_batch_workers_or_memory(n_words, m):
    docs, vectors = oracles.corpus(1, 90, n_words, 30, 80)
    model, queries = fit(docs[20:], vectors, m=m), docs[:20]
    expected = model.kneighbors(queries)
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(lambda doc: model.kneighbors([doc]), queries))
    assert_array_equal(np.concatenate(singles, axis=1), expected)
    assert_array_equal(model.set_params(n_jobs=2).kneighbors(queries), expected)
    with config_context(working_memory=0.1):
        assert_array_equal(model.kneighbors(queries), expected)


def test_working_memory_bounds_the_tables():
    docs, vectors = oracles.corpus(2, 400, 6000, 64, 100)
    model = fit(docs[100:], vectors)
    model.kneighbors(docs[:1])
    peaks = []
    for megabytes in 1, 1024:
        with config_context(working_memory=megabytes):
            tracemalloc.start()
            model.kneighbors(docs[:100])
            peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
            tracemalloc.stop()
    assert peaks[0] < 8 < 30 < peaks[1]


def test_stats_cover_every_pair_and_leave_no_state():
    docs, vectors = oracles.corpus(3, 110, 300, 20, 30)
    model = fit(docs[10:], vectors, m=60)
    before = pickle.dumps(model)
    *_, stats = model.kneighbors(docs[:10], return_stats=True)
    assert pickle.dumps(model) == before
    assert sum(stats.values()) == 1000
    assert stats["prefetch"] == 400
    assert 30 <= stats["solved"] < 60


def test_real_search_equals_exhaustive(news, pretrained):
    train, queries = news.data[::3], news.data[1::150]
    found = fit(train, pretrained, k=19).kneighbors(queries)
    assert_nearest(found, document_distances(queries, train, embeddings=pretrained), 19)


def test_search_finds_the_nearest_by_pot():
    docs, vectors = oracles.corpus(4, 30)
    nearest = np.sort(oracles.distances(docs[:5], docs[5:], vectors))[:, :3]
    assert_allclose(fit(docs[5:], vectors).kneighbors(docs[:5])[0], nearest)


def test_progress_bar_only_if_verbose(capsys):
    docs, vectors = oracles.corpus(0)
    fit(docs, vectors).predict(docs)
    assert capsys.readouterr().err == ""
    fit(docs, vectors, verbose=True).predict(docs)
    assert "30/30" in capsys.readouterr().err
