"""The 16-bit lower bounds on costs, against SciPy's distances."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from skpref.wmd._transport._costs import (
    ceiling,
    encode,
    equal_first,
    floor_rows,
    floor_table,
    pad,
    step_for,
    transposed,
)


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 31, 32, 45, 300]),
    st.sampled_from([1e-140, 1e-20, 1, 1e140]),
    st.sampled_from([1, 3, 21]),
    st.booleans(),
)
def test_floors_and_their_ceilings_enclose_the_distances(seed, dim, scale, n, signs):
    rng = np.random.default_rng(seed)
    right = rng.normal(size=(526, dim))
    if signs:  # Every coordinate is then rounded the same way, which is the worst case.
        right = np.sign(right)
    right[200:] *= rng.choice([0, 1e-6, 0.5], (326, 1))
    left = right[:n] * rng.choice([1, -1, 1 + 1e-4], (n, 1))
    a, b = encode(left * scale), encode(right * scale)
    step = step_for(max(a.norms.max(), b.norms.max()))
    exact = cdist(left, right) * scale / step
    table = floor_table(a, np.arange(n), b, np.arange(526), step)
    for floors in table[:, :526], floor_rows(a, b, step):
        assert (floors <= exact).all()
        assert (exact <= ceiling(floors, a)).all()
    rows = rng.integers(n, size=19)
    assert_array_equal(transposed(table, pad(rows), 528)[:, :19], table[rows].T)


@example(0, 5, 1200)
@given(st.integers(0, 10**6), st.sampled_from([1, 5, 40]), st.integers(0, 1200))
def test_mirrored_floors_enclose_the_distances(seed, dim, n_shared):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(2, 1200, dim))
    right[rng.permutation(1200)[:n_shared]] = left[:n_shared]
    right[:30] *= 2  # The same direction is not enough,
    right[30:60, -1] *= -1  # nor are the same length and first coordinates.
    a, b, used = encode(left), encode(right), rng.permutation(1200)[:1150]
    order, columns, n_equal = equal_first(a, used, b)
    assert (sorted(order), sorted(columns)) == ([*range(1150)], [*range(1200)])
    assert dim == 1 or n_equal >= n_shared - 120
    step = step_for(max(a.norms.max(), b.norms.max()))
    floors = floor_table(a, used[order], b, columns, step, n_equal)[:, :1200]
    exact = cdist(left[used[order]], right[columns]) / step
    assert (floors <= exact).all()
    assert (exact <= ceiling(floors, a)).all()
