import numpy as np
import oracles
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from skpref import (
    WCDTransformer,
    document_distances,
    paired_document_distances,
    word_flow,
)
from skpref._compile._lanes import LANES
from skpref.wmd._search import _pairwise
from skpref.wmd._transport._costs import floors_of
from skpref.wmd._transport._distance import exact_distance

METRICS = ["wmd", "wcd", "rwmd", "rwmd_one_sided"]
seeds = st.integers(0, 10**6)
GO = np.zeros(1, dtype=bool)


def solve(cost, a, b, stop=GO, *limit, cutoff=np.inf):
    table = np.pad(cost, [(0, 0), (0, -len(b) % LANES)])
    floors, rows = floors_of(table, len(b)), np.arange(len(a))
    steps = cutoff / floors.step + 1e-6
    return exact_distance(table, floors, rows, a, b, None, steps, stop, *limit)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("metric", METRICS)
def test_metrics_match_their_definitions(metric, normalize):
    docs, vectors = oracles.corpus(0, 14, longest=40)
    options = {"metric": metric, "normalize": normalize}
    expected = oracles.distances(docs, docs, vectors, **options)
    square = document_distances(docs, embeddings=vectors, **options)
    assert_allclose(square, expected, atol=1e-11)
    with config_context(working_memory=0.001):
        part = document_distances(docs[:5], docs[5:], embeddings=vectors, **options)
    assert_allclose(part, expected[:5, 5:], atol=1e-11)


@pytest.mark.parametrize("normalize", [True, False])
def test_real_documents_match_gensim_and_pot(news, pretrained, normalize):
    from gensim.models import KeyedVectors

    vectors = KeyedVectors.load_word2vec_format(pretrained, binary=True)
    analyze = CountVectorizer(stop_words="english").build_analyzer()
    texts = news.data[::120]
    docs = [[word for word in analyze(text) if word in vectors] for text in texts]
    options = {"stop_words": "english", "normalize": normalize}
    found = document_distances(texts, embeddings=pretrained, **options)
    theirs = [vectors.wmdistance(docs[0], doc, norm=normalize) for doc in docs]
    assert_allclose(found[0], theirs, atol=1e-6)
    exact = oracles.distances(docs, docs, vectors, normalize=normalize)
    assert_allclose(found, exact, atol=1e-10)


@given(seeds, st.integers(1, 6))
def test_bounds_never_exceed_wmd(seed, dim):
    docs, vectors = oracles.corpus(seed, 6, dim=dim)
    wmd, wcd, both, one = (
        document_distances(docs, embeddings=vectors, metric=m) for m in METRICS
    )
    assert (np.maximum(wcd, both) <= wmd + 1e-12).all()
    assert (one <= both + 1e-12).all()


@pytest.mark.parametrize("metric", ["wmd", "rwmd"])
def test_equal_documents_and_equal_vectors_are_at_exactly_zero(metric):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 300)).astype(np.float32)
    vectors = {"a": x, "b": x, "c": x, "d": y}
    docs = [list("abd"), list("dba"), list("ccd"), list("aaabccddd")]
    assert not document_distances(docs, embeddings=vectors, metric=metric).any()


@given(seeds, st.integers(1, 40), st.integers(1, 40), st.booleans(), st.integers(1, 4))
def test_solver_on_degenerate_problems(seed, n, m, equal_weights, n_levels):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, n_levels + 1, (n + m, 3))
    cost = cdist(points[:n], points[n:], "hamming" if seed % 2 else "cityblock")
    a, b = (np.ones(k) if equal_weights else rng.random(k) ** 20 for k in (n, m))
    a, b = a / a.sum(), b / b.sum()
    assert solve(cost, a, b) == pytest.approx(ot.emd2(a, b, cost), abs=1e-11)


@given(seeds, st.integers(1, 60), st.sampled_from([1e-3, 1e-7, 1e-10]))
def test_solver_tells_plans_apart_that_single_precision_cannot(seed, n, gap):
    rng = np.random.default_rng(seed)
    excess, (a, b) = rng.random((n, n)), rng.dirichlet(np.ones(n), 2)
    expected = 1 + gap * ot.emd2(a, b, excess)
    assert solve(1 + gap * excess, a, b) == pytest.approx(expected, abs=1e-12)


@given(seeds, st.integers(1, 150), st.sampled_from([1e-20, 1, 1e20]))
def test_solver_gives_up_only_beyond_its_cutoff(seed, n, scale):
    rng = np.random.default_rng(seed)
    cost, (a, b) = cdist(*rng.normal(size=(2, n, 30))), rng.dirichlet(np.ones(n), 2)
    distance = solve(cost * scale, a, b)
    assert distance / scale == pytest.approx(ot.emd2(a, b, cost), rel=1e-11)
    assert solve(cost * scale, a, b, cutoff=distance) == distance
    assert solve(cost * scale, a, b, cutoff=distance / 2) == np.inf


def test_solver_with_equal_costs():
    a, b = np.full(30, 1 / 30), np.full(60, 1 / 60)
    assert solve(np.full((30, 60), 2.0), a, b) == pytest.approx(2)


def test_two_thousand_words():
    _, vectors = oracles.corpus(1, n_words=3500, dim=20)
    a, b = list(vectors)[:2000], list(vectors)[1500:] + ["w1600"] * 7
    found = document_distances([a], [b, ["w1"]], embeddings=vectors)
    assert_allclose(found, oracles.distances([a], [b, ["w1"]], vectors), atol=1e-10)


def test_a_solver_that_stops_early_gives_no_distance():
    rng = np.random.default_rng(0)
    cost, mass = cdist(*rng.normal(size=(2, 80, 3))), np.full(80, 1 / 80)
    with pytest.raises(RuntimeError, match="before it reached the optimum"):
        solve(cost, mass, mass, GO, 0)


def test_a_cancelled_solver_returns():
    cost, mass = (
        cdist(*np.random.default_rng(0).normal(size=(2, 8, 3))),
        np.full(8, 1 / 8),
    )
    assert solve(cost, mass, mass, ~GO) >= ot.emd2(mass, mass, cost) - 1e-11


def test_each_pair_is_solved_once(monkeypatch):
    solved, solve = [], _pairwise._solve_row

    def counting(*args):
        solved.extend(result := solve(*args))
        return result

    monkeypatch.setattr(_pairwise, "_solve_row", counting)
    docs, vectors = oracles.corpus(0, 20)
    document_distances(docs * 2, embeddings=vectors)
    assert len(solved) == 20 * 19 // 2


def test_idf_is_scikit_learns_also_for_unseen_words():
    docs, vectors = oracles.corpus(2, 8)
    tfidf = TfidfVectorizer(analyzer=list, vocabulary=list(vectors)).fit(docs[3:])
    idf = dict(zip(vectors, tfidf.idf_, strict=True))
    found = document_distances(docs[:3], docs[3:], embeddings=vectors, use_idf=True)
    assert_allclose(found, oracles.distances(docs[:3], docs[3:], vectors, idf=idf))


def test_centroids_give_wcd_and_have_names():
    docs, vectors = oracles.corpus(3, 8, dim=2)
    frame = WCDTransformer(embeddings=vectors).set_output(transform="pandas")
    centroids = frame.fit_transform(iter(docs))
    assert list(centroids) == ["wcdtransformer0", "wcdtransformer1"]
    expected = oracles.distances(docs, docs, vectors, metric="wcd")
    assert_allclose(cdist(centroids, centroids), expected, atol=1e-12)


def test_word_flow_moves_each_bag_onto_the_other():
    _, vectors = oracles.corpus(4)
    a, b = ["w1", "w1", "w2", "w3"], ["w3", "w4", "w5"]
    result = word_flow(a, b, embeddings=vectors, normalize=False)
    flow = result.flow
    assert result.distance == pytest.approx(
        oracles.distance(a, b, vectors, normalize=False)
    )
    assert_allclose(flow.groupby("source")["mass"].sum(), [0.5, 0.25, 0.25])
    assert_allclose(flow.groupby("target")["mass"].sum(), [1 / 3] * 3)
    for move in flow.itertuples():
        gap = np.linalg.norm(vectors[move.source] - vectors[move.target])
        assert move.cost == pytest.approx(move.mass * gap)
    with pytest.raises(ValueError, match="Document b has no known word"):
        word_flow(a, [], embeddings=vectors)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.filterwarnings("ignore:.*no known word")
def test_pairs_are_the_diagonal(metric):
    docs, vectors = oracles.corpus(5, 12)
    X, Y = [*docs[:6] * 3, [], docs[0]], [*docs[3:] * 2, docs[0], []]
    X, Y = X + X[:4], Y + Y[:4]
    options = {"embeddings": vectors, "metric": metric, "use_idf": True, "mass": "norm"}
    found = paired_document_distances(iter(X), Y, n_jobs=2, **options)
    assert_allclose(found, document_distances(X, Y, **options).diagonal(), rtol=1e-14)
    assert np.isinf(found).sum() == 2


def test_pairs_match_pot_and_need_equal_lengths():
    docs, vectors = oracles.corpus(6, 16)
    found = paired_document_distances(docs[:8], docs[8:], embeddings=vectors)
    assert_allclose(found, oracles.distances(docs[:8], docs[8:], vectors).diagonal())
    with pytest.raises(ValueError, match="X has 7 documents but Y has 9"):
        paired_document_distances(docs[:7], docs[7:], embeddings="no such file")


@pytest.mark.parametrize("metric", METRICS)
def test_tables_with_copies_match_their_definitions(metric):
    docs, vectors = oracles.corpus(7, 4)
    docs = [docs[i] for i in (2, 0, 2, 1, 0, 3, 2)]
    expected = oracles.distances(docs, docs, vectors, metric=metric)
    found = document_distances(docs, embeddings=vectors, metric=metric)
    assert_allclose(found, expected, atol=1e-11)
