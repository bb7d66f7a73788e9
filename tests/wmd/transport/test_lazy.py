"""Long documents in many dimensions get exact costs only where a plan may use them."""

import numpy as np
import oracles
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skpref import WMDKNeighborsTransformer
from skpref.wmd._search._queries import _FEW_DIMENSIONS, _FEW_WORDS

KINDS = {
    "plain": lambda x, rng: x,
    "signs": lambda x, rng: np.sign(x),
    "synonyms": lambda x, rng: x[rng.integers(30, size=len(x))],
    "near synonyms": lambda x, rng: x[rng.integers(30, size=len(x))] + 1e-6 * x,
    "uneven lengths": lambda x, rng: x * 10 ** rng.uniform(-4, 1, (len(x), 1)),
    "one cluster": lambda x, rng: 1 + 1e-5 * x,
}


@given(st.integers(0, 10**6), st.sampled_from(list(KINDS)))
def test_the_search_equals_pot_and_the_exhaustive_one(seed, kind):
    rng, words = np.random.default_rng(seed), [f"w{i}" for i in range(150)]
    points = KINDS[kind](rng.normal(size=(len(words), _FEW_DIMENSIONS + 4)), rng)
    vectors = dict(zip(words, points, strict=True))
    docs = [list(rng.choice(words, 2 * _FEW_WORDS)) for _ in range(6)]
    queries = [docs[0][1:], docs[1][:2], list(rng.choice(words, 90))]
    model = WMDKNeighborsTransformer(4, embeddings=vectors, normalize=False).fit(docs)
    distances, indices = model.kneighbors(queries)
    expected = oracles.distances(queries, docs, vectors, normalize=False)
    assert_allclose(distances, np.sort(expected)[:, :4], atol=1e-11)
    every = model.set_params(algorithm="exhaustive").kneighbors(queries)
    assert_array_equal(indices, every[1])
    assert_allclose(distances, every[0], rtol=1e-12)
