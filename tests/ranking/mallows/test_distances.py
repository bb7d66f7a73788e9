"""Each distance's likelihood and samples, against enumeration and formulas."""

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose
from scipy.special import gammaln
from scipy.stats import chisquare

from skpref import MallowsEstimator

DISTANCES = "kendall", "footrule", "spearman", "hamming", "cayley"
each_distance = pytest.mark.parametrize("distance", DISTANCES)
each_meaning = pytest.mark.parametrize("unranked", ["unknown", "last", "hidden"])


def known(distance, centre, phi, unranked="unknown"):
    return MallowsEstimator.from_parameters(
        centre, phi, distance=distance, unranked=unranked
    )


@each_distance
@each_meaning
@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    m=st.integers(2, 6),
    phi=st.sampled_from([0, 1e-4, 0.3, 0.8, 1 - 1e-9, 1]),
)
def test_likelihoods_equal_enumeration(distance, unranked, seed, m, phi):
    rng, X = np.random.default_rng(seed), oracles.random_ballots(seed, 10, m)
    X[:4] = np.where(np.isnan(X[:4]), nan, rng.random((4, m)).argsort() + 1)
    X[4], centre = rng.permutation(m) + 1, np.roll(np.arange(m)[::-1], seed % 2)
    expected = [oracles.mallows_chance(distance, x, centre, phi, unranked) for x in X]
    found = known(distance, centre, phi, unranked).score_samples(X)
    assert_allclose(np.exp(found), expected, rtol=1e-9)


@each_distance
@each_meaning
def test_samples_follow_the_likelihood(distance, unranked):
    forms = np.array([[1, 2, 3, 4, 5], [1, nan, 2, nan, 3], [nan, 1, 1, 2, 3]])
    centre, phi = [3, 1, 5, 2, 4], 0.85 if distance == "spearman" else 0.6
    model = known(distance, centre, phi, unranked)
    for form in forms:
        model._describe(model._read([form]), np.ones(1), None)
        ballots = oracles.ballots_like(form, unranked)
        chances = [
            oracles.mallows_chance(distance, x, centre, phi, unranked) for x in ballots
        ]
        codes = np.nan_to_num(model.sample(40_000, random_state=0)) @ 6 ** np.arange(5)
        counts = [
            (codes == c).sum() for c in np.nan_to_num(ballots) @ 6 ** np.arange(5)
        ]
        assert chisquare(counts, 40_000 * np.array(chances)).pvalue > 1e-4


@each_distance
def test_the_ends_of_phi_are_unanimity_and_noise(distance):
    m = 12 if distance == "spearman" else 1000
    centre = np.random.default_rng(0).permutation(m) + 1
    assert (known(distance, centre, 0).sample(3, random_state=0) == centre).all()
    noise = known(distance, centre, 1, "last")
    X = noise.sample(4, random_state=0)
    assert (np.sort(X) == np.arange(1, m + 1)).all()
    X[1:][X[1:] > np.array([[1], [m // 2], [m - 3]])] = nan
    expected = gammaln(np.isnan(X).sum(axis=1) + 1) - gammaln(m + 1)
    assert_allclose(noise.score_samples(X), expected, rtol=1e-9)


@each_distance
@pytest.mark.parametrize("phi", [1e-3, 0.7, 0.99])
def test_in_a_large_field_the_first_choices_sum_to_one(distance, phi):
    m = 14 if distance == "spearman" else 300
    firsts = np.where(np.eye(m), 1, nan)
    scores = known(distance, np.arange(m), phi, "last").score_samples(firsts)
    assert np.isfinite(scores).all()
    assert np.exp(scores).sum() == pytest.approx(1, rel=1e-9)


@each_distance
def test_samples_in_a_large_field_have_the_mean_distance(distance):
    m, phi = (12, 0.95) if distance == "spearman" else (60, 0.8)
    phi, centre = 0.02 if distance in ("hamming", "cayley") else phi, np.arange(m)
    X = known(distance, centre, phi).sample(1000, random_state=0).astype(int) - 1
    found = [oracles.rank_distance(distance, x, centre) for x in X]
    # The centre has probability 1 / Z, and the mean is the slope of log Z in log phi.
    low, high = (known(distance, centre, phi * np.exp(h)) for h in (-1e-5, 1e-5))
    mean = (low.score([centre]) - high.score([centre])) / 2e-5
    assert abs(np.mean(found) - mean) < 4 * np.std(found) / np.sqrt(len(X))


@each_distance
def test_forecasts_are_the_enumerated_places(distance, monkeypatch):
    monkeypatch.setattr("skpref.ranking._base._N_RANKS", 400_000)
    centre, field = [2, 4, 1, 3], [3, 0, 1]
    law = oracles.mallows_law(distance, centre, 0.6)
    places = oracles.all_rankings(4)[:, field].argsort().argsort()
    expected = np.tensordot(law, places[:, :, None] == np.arange(3), 1)
    found = known(distance, centre, 0.6, "hidden").forecast(field)
    assert_allclose(found, expected, atol=0.007)


def test_many_last_blocks_are_scored_as_each_alone_is():
    X = np.random.default_rng(0).random((60, 7)).argsort() + 1.0
    X[np.arange(60)[:, None] % 5 + 1 < X] = nan
    model = known("footrule", [4, 2, 7, 1, 3, 6, 5], 0.4, "last")
    assert_allclose(model.score_samples(X), [model.score([x]) for x in X], rtol=1e-12)
