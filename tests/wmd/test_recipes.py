"""Text beside other columns, and clusters of texts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import HDBSCAN
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skpref import WMDKNeighborsClassifier, WMDKNeighborsTransformer


def test_stacking_joins_what_the_text_and_a_column_each_know():
    rng = np.random.default_rng(0)
    topic, channel = rng.integers(2, size=(2, 240))
    topics = [["card", "lost", "stolen", "pin"], ["rate", "euro", "fee", "exchange"]]
    texts = [" ".join(rng.choice(topics[t], 5)) for t in topic]
    X, y = pd.DataFrame({"text": texts, "channel": channel}), 2 * topic + channel
    text = make_pipeline(
        make_column_transformer(("passthrough", ["text"])), WMDKNeighborsClassifier()
    )
    columns = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["channel"])), LogisticRegression()
    )
    both = StackingClassifier([("text", text), ("columns", columns)], cv=3)
    scores = [m.fit(X[:160], y[:160]).score(X[160:], y[160:]) for m in (text, both)]
    assert scores[0] < 0.7 and scores[1] > 0.95


@pytest.mark.parametrize("copies", [1, 12])
def test_hdbscan_finds_topics_that_no_neighbour_links(copies):
    rng = np.random.default_rng(0)
    centres = np.eye(8)[:3].repeat(10, axis=0)
    vectors = {f"w{i}": c + 0.05 * rng.normal(size=8) for i, c in enumerate(centres)}
    topics = np.arange(45) % 3
    texts = [
        " ".join(f"w{10 * t + i}" for i in rng.permutation(10)[:5]) for t in topics
    ]
    texts += texts[:1] * (copies - 1)
    graph = WMDKNeighborsTransformer(8, mode="symmetric", embeddings=vectors)
    hdbscan = HDBSCAN(14, min_samples=5, metric="precomputed", copy=True)
    found = make_pipeline(graph, hdbscan).fit_predict(texts)
    assert adjusted_rand_score(topics, found[:45]) == 1
    assert (found[45:] == found[0]).all()
    both, directed = graph.fit_transform(texts).toarray(), graph.transform(texts)
    assert_array_equal(both, both.T)
    links = directed.tocoo()
    assert_allclose(both[links.row, links.col], links.data, atol=1e-9)
