"""The shortcut to a unanimous vote, against the full table of distances."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skpref import WMDKNeighborsClassifier, document_distances
from skpref.wmd._search._queries import Request
from skpref.wmd._search._voters import voters


@pytest.mark.parametrize("k", [2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_stand_ins_are_within_their_bounds_and_vote_as_the_nearest(seed, k):
    rng = np.random.default_rng(seed)
    points = 3 * np.eye(3).repeat(80, axis=0) + rng.normal(size=(240, 3))
    vectors = {str(i): point for i, point in enumerate(points)}

    def draw(shares):
        topics = rng.choice(3, 50, p=shares)
        return (80 * topics + rng.integers(80, size=50)).astype(str).tolist()

    classes = np.arange(36) % 3
    docs = [draw(rng.dirichlet(0.3 + 8 * np.eye(3)[c])) for c in classes]
    queries = [draw(shares) for shares in rng.dirichlet([0.3] * 3, 40)]
    model = WMDKNeighborsClassifier(embeddings=vectors).fit(docs, classes)
    bags, request = model._read(queries).bags, Request("prefetch_and_prune", k)
    found, _ = voters(bags, model._fitted_index(), request, 1, False, classes)
    bounds, rows = found.tables(k)
    table = document_distances(queries, docs, embeddings=vectors)
    true = np.take_along_axis(table, rows, axis=1)
    assert_array_equal(classes[rows], classes[table.argsort(kind="stable")[:, :k]])
    assert (true <= bounds + 1e-12).all()
    assert (true < bounds - 1e-3).any()  # Some were never solved.
