import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from skpref import PlackettLuceEstimator
from skpref.ranking._mixture._posterior import People


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_people_with_one_ballot_each_are_in_their_ballots_order(seed, n_rounds):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((40, 4)) < 0.3, np.nan, rng.random((40, 4)))
    ballots, weights = PlackettLuceEstimator(unranked="unknown")._read_rows(
        X, None, None
    )
    people = People.of(ballots, np.r_[0, rng.permutation(39)], weights)
    for _ in range(n_rounds):
        people = people.sample(people.counts.sum() / 2, rng)
        assume(len(people.counts))
    assume(len(people.rows) == len(people.counts))
    assert people.rows.tolist() == list(range(len(people.rows)))
