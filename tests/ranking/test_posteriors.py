from functools import cache
from itertools import permutations

import numpy as np
import oracles
import pytest
from numpy import nan
from numpy.testing import assert_allclose
from scipy.stats import dirichlet, qmc
from scipy.stats import gamma as gamma_distribution

from skpref import MallowsEstimator, PlackettLuceEstimator

DATA = {
    3: [[2, 3, 1], [2, 3, 1], [1, 1, 2], [nan, 2, 1], [1, nan, nan]],
    4: [[2, 3, 1, 4], [1, 1, 2, nan], [nan, 2, 1, 2], [3, nan, 1, 2], [2, 3, 1, nan]],
    5: [[2, 3, 1, 4, 5], [1, 1, 1, nan, 2], [nan, 2, 1, 3, nan], [2, nan, 1, 3, 3]],
}
each_case = pytest.mark.parametrize(
    ("m", "unranked"), [(3, "last"), (4, "unknown"), (4, "last"), (5, "unknown")]
)


@each_case
@pytest.mark.parametrize("proposal", ["auto", "swap"])
def test_mallows_draws_match_the_enumerated_posterior(proposal, m, unranked):
    X, phi = DATA[m], (np.arange(400) + 0.5) / 400
    centres = np.array(list(permutations(range(1, m + 1))))
    joint = np.array(
        [
            np.prod([oracles.mallows_probability(x, c, phi, unranked) for x in X], 0)
            for c in centres
        ]
    )
    joint /= joint.sum()
    model = MallowsEstimator(
        unranked=unranked, proposal=proposal, n_iter=15_000, random_state=0
    ).fit(X)
    draws = model.posterior_["central_ranking"].reshape(-1, m)
    found = [(draws == centre).all(axis=1).mean() for centre in centres]
    assert_allclose(found, joint.sum(axis=1), atol=0.008)
    below = (model.posterior_["phi"].reshape(-1, 1) < phi[::20]).mean(axis=0)
    assert_allclose(below, joint.sum(axis=0).cumsum()[::20], atol=0.012)
    given = joint[(centres == model.central_ranking_).all(axis=1)][0]
    assert model.phi_ == pytest.approx(given @ phi / given.sum(), abs=1e-4)

    chances = joint.sum(axis=1)
    places = np.tensordot(chances, centres[:, :, None] == np.arange(1, m + 1), 1)
    assert_allclose(model.rank_probabilities(), places, atol=0.012)
    ahead = np.tensordot(chances, centres[:, :, None] < centres[:, None, :], 1)
    assert_allclose(model.pairwise_probabilities(), ahead + np.eye(m) / 2, atol=0.012)


@cache
def integrated_moments(m, alpha, unranked):
    """Return the posterior means and standard deviations of the weights."""
    prior = gamma_distribution.ppf(qmc.Sobol(m, seed=0).random(2**16), alpha).T
    prior /= prior.sum(axis=0)
    odds = np.prod([oracles.luce_probability(x, prior, unranked) for x in DATA[m]], 0)
    odds /= odds.sum()
    return prior @ odds, np.sqrt(prior**2 @ odds - (prior @ odds) ** 2)


@each_case
@pytest.mark.parametrize(
    "options",
    [
        {"proposal": "auto", "alpha": 2.0},
        {"proposal": "laplace"},
        {"proposal": "hmc", "alpha": 0.7},
        {"proposal": "transfer"},
        {"proposal": "transfer", "step_size": 0.6, "alpha": 2.0},
    ],
)
def test_plackett_luce_draws_match_the_integrated_posterior(options, m, unranked):
    model = PlackettLuceEstimator(
        unranked=unranked, n_iter=45_000, random_state=0, **options
    ).fit(DATA[m])
    mean, spread = integrated_moments(m, model.alpha, unranked)
    assert_allclose(model.weights_, mean, atol=0.005)
    assert_allclose(model.posterior_["weights"].std(axis=(0, 1)), spread, atol=0.004)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("Model", [MallowsEstimator, PlackettLuceEstimator])
def test_intervals_are_calibrated(Model):
    rng, covered = np.random.default_rng(0), []
    for trial in range(400):
        if Model is MallowsEstimator:
            name, truth = "phi", rng.random()
            source = Model.from_parameters(rng.permutation(4), truth)
        else:
            name, truth = "weights", dirichlet.rvs([1] * 4, random_state=rng)[0]
            source = Model.from_parameters(truth)
        X = source.sample(8, rng)
        X[:4][X[:4] > 2] = nan
        X[4:6][X[4:6] == 2] = 1
        model = Model(unranked="last", n_iter=400, n_chains=1, random_state=trial)
        low, high = np.quantile(model.fit(X).posterior_[name][0], [0.05, 0.95], axis=0)
        covered.append((low < truth) & (truth < high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def top_three(model):
    X = model.sample(5000, random_state=0)
    return np.where(X > 3, nan, X)


def test_parameters_are_recovered_from_top_three_of_ten():
    centre = np.array([3, 1, 7, 2, 10, 4, 6, 9, 5, 8])
    X = top_three(MallowsEstimator.from_parameters(centre, 0.5))
    model = MallowsEstimator(unranked="last", random_state=0).fit(X)
    assert model.phi_ == pytest.approx(0.5, abs=0.01)
    assert model.central_ranking_.tolist() == centre.tolist()
    X = top_three(PlackettLuceEstimator.from_parameters(centre))
    model = PlackettLuceEstimator(unranked="last", random_state=0).fit(X)
    assert_allclose(model.weights_, centre / 55, atol=0.008)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_centre_is_optimal_on_noise(seed):
    X = oracles.random_ballots(seed, 9, 12)
    for unranked in "unknown", "last":
        model = MallowsEstimator(unranked=unranked, n_iter=50, random_state=seed).fit(X)
        cost = oracles.kemeny_cost(model.central_ranking_, X, unranked)
        assert cost == oracles.least_kemeny_cost(X, unranked)
