from itertools import combinations

import mpmath
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.stats import chisquare

from skpref import MallowsEstimator, PlackettLuceEstimator, kendall_distance
from skpref._data._ballots import Ballots
from skpref._sampling._density import value_and_gradient, value_at
from skpref.ranking._plackett_luce._likelihood import (
    LuceDensity,
    find_terms,
    term_counts,
)

seeds = st.integers(0, 10**6)
meanings = st.sampled_from(["unknown", "last"])
GO = np.zeros(1, dtype=bool)
FORMS = [[1, 2, 3, 4, 5], [1, 1, 2, nan, 3], [nan, 2, nan, 1, 2], [1, nan, nan, nan, 2]]


def models(unranked):
    return [
        MallowsEstimator.from_parameters([2, 3, 5, 1, 4], 0.6, unranked=unranked),
        PlackettLuceEstimator.from_parameters([2, 1, 4, 6, 3], unranked=unranked),
    ]


@given(
    seeds, st.integers(2, 6), meanings, st.sampled_from([0, 1e-9, 0.3, 1 - 1e-12, 1])
)
def test_mallows_matches_enumeration(seed, m, unranked, phi):
    X = oracles.random_ballots(seed, 4, m)
    centre = np.random.default_rng(seed).permutation(m)
    model = MallowsEstimator.from_parameters(centre, phi, unranked=unranked)
    expected = [oracles.mallows_probability(x, centre, phi, unranked) for x in X]
    assert_allclose(np.exp(model.score_samples(X)), expected, rtol=1e-9)


@given(seeds, st.integers(2, 6), meanings, st.sampled_from([1, 30, 690]))
def test_plackett_luce_matches_enumeration(seed, m, unranked, spread):
    X = oracles.random_ballots(seed, 4, m)
    weights = np.exp(spread * np.random.default_rng(seed).permutation(m) / (1 - m))
    model = PlackettLuceEstimator.from_parameters(weights, unranked=unranked)
    exact = [mpmath.mpf(w) for w in weights]
    expected = [mpmath.log(oracles.luce_probability(x, exact, unranked)) for x in X]
    assert_allclose(model.score_samples(X), np.array(expected, float), atol=1e-9)


@pytest.mark.parametrize("sizes", [(4, 4), (5, 4), (1, 49), (25, 25), (100, 100)])
@pytest.mark.parametrize(
    "weights", [(1, 1), (1e6, 1), (1e-6, 1), (1e6, 1e6), (1e-6, 1e-6), (1e-30, 0.2)]
)
def test_large_tied_blocks(sizes, weights):
    # With two kinds of member, the orders reduce to paths on a grid.
    a, b = map(mpmath.mpf, weights)
    chance = {(0, 0): mpmath.mpf(1)}
    for i, j in list(np.ndindex(sizes[0] + 1, sizes[1] + 1))[1:]:
        onward = i * a * chance.get((i - 1, j), 0) + j * b * chance.get((i, j - 1), 0)
        chance[i, j] = onward / (i * a + j * b + 1)
    model = PlackettLuceEstimator.from_parameters([*np.repeat(weights, sizes), 1])
    found = model.score([[1] * sum(sizes) + [2]])
    assert found == pytest.approx(float(mpmath.log(chance[sizes])), abs=1e-9)


@pytest.mark.parametrize("last", [True, False])
@pytest.mark.parametrize("spread", [1, 400])
def test_gradient_matches_differences(last, spread):
    X = oracles.random_ballots(0, 12, 30) // np.arange(1, 25, 2)[:, None]
    terms = find_terms(Ballots.from_ranks(X, last), GO)
    assert terms.ties[:, 1].min() < 8 < terms.ties[:, 1].max()
    density = LuceDensity(terms, term_counts(terms, np.arange(1.0, 13)), 7)
    theta = spread * np.random.default_rng(0).normal(size=29)
    expected = approx_fprime(theta, lambda x: value_at(density, x, GO), 1e-6)
    assert_allclose(value_and_gradient(density, theta, GO)[1], expected, atol=2e-3)


@pytest.mark.parametrize("unranked", ["unknown", "last"])
@pytest.mark.parametrize("form", FORMS)
def test_probabilities_sum_to_one(form, unranked):
    for model in models(unranked):
        scores = model.score_samples(oracles.ballots_like(form, unranked))
        assert np.exp(scores).sum() == pytest.approx(1)


@pytest.mark.parametrize("unranked", ["unknown", "last"])
@pytest.mark.parametrize("Model", [MallowsEstimator, PlackettLuceEstimator])
def test_sample_frequencies_match_scores_and_training_forms(Model, unranked):
    shares = np.array([0.4, 0.3, 0.2, 0.1])
    model = Model(unranked=unranked, random_state=0)
    model.fit(np.array(FORMS)[:, [2, 0, 4, 1, 3]], sample_weight=4 * shares)
    assert_allclose(model.length_distribution_, [0, 0, 0.1, 0.2, 0.3, 0.4])
    groups = [
        oracles.ballots_like(np.array(f)[[2, 0, 4, 1, 3]], unranked) for f in FORMS
    ]
    for complete, parts in (False, shares), (True, [1]):
        possible = np.concatenate(groups[: len(parts)])
        chances = np.exp(model.score_samples(possible))
        chances *= np.repeat(parts, [len(g) for g in groups[: len(parts)]])
        drawn = model.sample(200_000, random_state=1, complete=complete)
        codes = [
            (np.nan_to_num(x) @ 6 ** np.arange(5)).astype(int)
            for x in (drawn, possible)
        ]
        counts = np.bincount(codes[0], minlength=6**5)[codes[1]]
        assert counts.sum() == len(drawn)
        assert chisquare(counts, chances * len(drawn)).pvalue > 0.001


def test_sample_at_the_ends_of_phi():
    exact = MallowsEstimator.from_parameters([2, 3, 1], 0).sample(50)
    assert (exact == [2, 3, 1]).all()
    noise = MallowsEstimator.from_parameters([2, 3, 1], 1).sample(6000, 0)
    assert chisquare(np.unique(noise, axis=0, return_counts=True)[1]).pvalue > 0.001


@given(seeds, st.integers(2, 7), st.floats(0, 1))
def test_kendall_distance_matches_its_definition(seed, m, penalty):
    reference, *X = oracles.random_ballots(seed, 5, m)
    expected = np.zeros(4)
    for row, x in enumerate(X):
        for a, b in combinations(range(m), 2):
            ours, theirs = np.sign(reference[a] - reference[b]), np.sign(x[a] - x[b])
            if abs(ours) == 1:
                expected[row] += ours != theirs if abs(theirs) == 1 else penalty
    assert_allclose(kendall_distance(reference, X, penalty=penalty), expected)


def test_kendall_distance_of_single_rankings():
    assert kendall_distance([1, 2, 3], [1, 3, 2]) == 1
    assert kendall_distance([1, 2, 3, nan], np.array([1, 2, nan, 3])) == 1
    with pytest.raises(ValueError, match="2 alternatives but X has 3"):
        kendall_distance([1, 2], [[1, 2, 3]])
