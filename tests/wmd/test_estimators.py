import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn import config_context, get_config
from sklearn.cluster import DBSCAN
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpref import (
    WCDTransformer,
    WMDKNeighborsClassifier,
    WMDKNeighborsTransformer,
    document_distances,
)
from skpref.datasets import load_sample_texts

DOCS, VECTORS = oracles.corpus(0, 50, 200)
LABELS = np.arange(50) % 3


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_votes_match_scikit_learn(weights):
    train, queries, y = DOCS[10:], DOCS[:12], LABELS[10:]
    ours = WMDKNeighborsClassifier(5, embeddings=VECTORS, weights=weights).fit(train, y)
    theirs = KNeighborsClassifier(5, metric="precomputed", weights=weights)
    theirs.fit(document_distances(train, embeddings=VECTORS), y)
    table = document_distances(queries, train, embeddings=VECTORS)
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(table))
    assert_array_equal(ours.predict(queries), theirs.predict(table))


def test_one_graph_serves_a_grid_over_k(tmp_path):
    ks = [1, 3, 5]
    pipeline = make_pipeline(
        WMDKNeighborsTransformer(5, embeddings=VECTORS, memory=str(tmp_path)),
        KNeighborsClassifier(metric="precomputed", weights="distance"),
        memory=str(tmp_path),
    )
    shared = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": ks}, cv=3)
    direct = GridSearchCV(WMDKNeighborsClassifier(embeddings=VECTORS), {"k": ks}, cv=3)
    scores = [
        g.fit(DOCS, LABELS).cv_results_["mean_test_score"] for g in (shared, direct)
    ]
    assert_array_equal(*scores)
    # The graph searches each fold's two parts, and all documents to refit.
    assert len(list(tmp_path.rglob("search/*/output.pkl"))) == 2 * 3 + 1


def test_graph_feeds_dbscan_and_tsne_with_an_empty_document():
    with pytest.warns(UserWarning, match="no known word"):
        graph = WMDKNeighborsTransformer(48, embeddings=VECTORS).fit_transform(
            [*DOCS, []]
        )
    clusters = DBSCAN(eps=0.7, min_samples=3, metric="precomputed")
    expected = clusters.fit_predict(document_distances(DOCS, embeddings=VECTORS))
    assert expected.max() >= 0
    assert_array_equal(clusters.fit_predict(graph), [*expected, -1])
    tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250)
    assert np.isfinite(tsne.fit_transform(graph)).all()


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="a newer setting")
def test_graph_follows_the_sparse_interface():
    model = WMDKNeighborsTransformer(embeddings=VECTORS)
    for interface, kind in ("sparray", csr_array), ("spmatrix", csr_matrix):
        with config_context(sparse_interface=interface):
            assert type(model.fit_transform(DOCS[:5])) is kind


def test_connectivity_graph():
    model = WMDKNeighborsTransformer(2, mode="connectivity", embeddings=VECTORS)
    graph = model.fit(DOCS[5:]).transform(DOCS[:5])
    assert_array_equal(graph.indices.reshape(5, 2), model.kneighbors(DOCS[:5])[1])
    assert (graph.data == 1).all()


@pytest.mark.parametrize(
    "steps",
    [
        [WMDKNeighborsClassifier()],
        [CountVectorizer(stop_words="english"), WMDKNeighborsClassifier()],
        [WCDTransformer(), StandardScaler(), LogisticRegression()],
    ],
)
def test_pipelines_learn_the_sample(steps):
    texts = load_sample_texts()
    assert (
        cross_val_score(make_pipeline(*steps), texts.data, texts.target).mean() > 0.85
    )


def test_the_published_method_on_bbcsport(news, pretrained):
    published = {"stop_words": "english", "weights": "uniform"}
    model = WMDKNeighborsClassifier(3, embeddings=pretrained, **published)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(model, news.data, news.target, cv=folds).mean() >= 0.97
