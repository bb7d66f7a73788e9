import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skpref import PlackettLuceEstimator
from skpref.ranking._mixture._luce import Prefixes, ballot_scores, weighted_counts
from skpref.ranking._mixture._posterior import People
from skpref.ranking._plackett_luce._likelihood import (
    ballot_sums,
    find_terms,
    term_counts,
)


@pytest.mark.parametrize("unranked", ["unknown", "last"])
def test_shared_beginnings_give_the_sums_over_single_ballots(unranked):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (400, 5)).astype(float)
    X[rng.random(X.shape) < 0.3] = np.nan
    ballots, voters = PlackettLuceEstimator(unranked=unranked)._read_training(
        X, None, None
    )
    terms = find_terms(ballots, np.zeros(1, bool))
    prefixes = Prefixes.of(terms)
    assert len(terms.ties) and len(prefixes.steps) < (terms.of_slot >= 0).sum()
    logs = rng.normal(size=prefixes.n_terms)
    assert_allclose(ballot_scores(prefixes, logs), ballot_sums(terms, logs), atol=1e-12)
    assert_allclose(weighted_counts(prefixes, voters), term_counts(terms, voters))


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
