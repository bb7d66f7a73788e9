"""The mixture's density and draws, against the literal likelihood."""

from itertools import permutations

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture
from skpref._data._ballots import Ballots
from skpref.ranking._mixture._chain import MixtureChain
from skpref.ranking._mixture._luce import LucePosterior
from skpref.ranking._mixture._mallows import mallows_posterior
from skpref.ranking._mixture._posterior import People, State

X = np.array([[1, 2, 3], [3, 2, 1], [1, 1, 2], [2, nan, 1], [2, 1, 3], [1, 3, 2]])
STOP = np.zeros(1, bool)


def nodes(n):
    """Return Gauss-Legendre points and weights on the unit interval."""
    points, weights = np.polynomial.legendre.leggauss(n)
    return (points + 1) / 2, weights / 2


def on_a_grid(model):
    """Return each ballot's probability at nodes of a group's prior, and their mass."""
    u, mass = nodes(20)
    if isinstance(model, MallowsEstimator):
        centres = list(permutations(range(3)))
        chances = [
            np.hstack(
                [
                    oracles.mallows_chance(model.distance, x, c, u, model.unranked)
                    for c in centres
                ]
            )
            for x in X
        ]
        return np.array(chances), np.tile(mass, 6)
    a, b = u.repeat(len(u)), np.tile(u, len(u))
    weights = np.array([a, (1 - a) * b, (1 - a) * (1 - b)])
    chances = [oracles.luce_probability(x, weights, "unknown") for x in X]
    return np.array(chances), np.outer(mass, mass).ravel() * (1 - a)


def check_draws(model, people, counts, n_iter):
    """Check two posterior means that do not depend on the labels."""
    chances, mass = on_a_grid(model)
    share, share_mass = nodes(10)
    scores = 0
    for rows, count in zip(people, counts, strict=True):
        own = chances[rows].prod(axis=0)[:, None]
        scores = scores + count * np.log(share * own[:, None] + (1 - share) * own)
    odds = np.exp(scores) * mass[:, None, None] * mass[:, None] * share_mass
    odds /= odds.sum()

    owners = np.repeat(range(len(people)), list(map(len, people)))
    model.set_params(n_iter=n_iter, n_warmup=100, n_chains=1)
    mixture = RankingMixture(model, n_init=2, random_state=0)
    mixture.fit(X[np.hstack(people)], None, np.array(counts)[owners], groups=owners)
    found = mixture.posterior_
    oracles.assert_chains_average(found["log_likelihood"], (odds * scores).sum(), 0.12)
    balance = (odds * share * (1 - share)).sum()
    oracles.assert_chains_average(found["weights"].prod(axis=-1), balance, 0.003)


VOTERS = [[0], [1], [2], [3]], [4, 3, 1, 1]
RESPONDENTS = [[0, 0], [1, 3], [4, 2, 0], [5]]
each_proposal = pytest.mark.parametrize(
    "model",
    [
        MallowsEstimator(unranked="unknown"),
        MallowsEstimator(unranked="unknown", proposal="swap"),
        MallowsEstimator(distance="footrule", unranked="last"),
        PlackettLuceEstimator(unranked="unknown"),
        PlackettLuceEstimator(unranked="unknown", proposal="transfer"),
    ],
)


@each_proposal
def test_draws_match_the_integrated_posterior(model):
    check_draws(model, *VOTERS, 10_000)


@each_proposal
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_local_moves_alone_match_it_too(model, monkeypatch):
    # Good jumps would hide their faults. These draws cost more, so there are fewer.
    monkeypatch.setattr(
        MixtureChain, "_jump", lambda chain, n, rng: [chain.position] * n
    )
    n_iter = 5000 if isinstance(model, MallowsEstimator) else 2000
    check_draws(model, *VOTERS, n_iter)


@pytest.mark.parametrize(
    ("Model", "counts"),
    [(MallowsEstimator, [9, 5, 4, 3]), (PlackettLuceEstimator, [4.5, 2.3, 0.4, 1.5])],
)
def test_draws_match_the_integrated_posterior_of_respondents(Model, counts):
    n_iter = 6000 if Model is MallowsEstimator else 16_000
    check_draws(Model(unranked="unknown"), RESPONDENTS, counts, n_iter)


@given(
    st.integers(0, 10**6),
    st.sampled_from(
        [
            MallowsEstimator(unranked="unknown"),
            MallowsEstimator(unranked="unknown", distance="footrule"),
            MallowsEstimator(unranked="unknown", distance="cayley"),
            PlackettLuceEstimator(unranked="unknown", alpha=0.5),
        ]
    ),
    st.sampled_from(["unknown", "last"]),
)
def test_the_likelihood_is_literal_and_the_gradient_is_its_slope(seed, model, unranked):
    rng, luce = np.random.default_rng(seed), isinstance(model, PlackettLuceEstimator)
    ranks, owners = oracles.random_ballots(seed, 7, 4), rng.integers(4, size=7)
    weights, table = 3 * rng.random(4), rng.normal(size=(3, 5 if luce else 2))
    centres = rng.random((3, 0 if luce else 4)).argsort()
    ballots = Ballots.from_ranks(ranks, unranked == "last")
    people = People.of(ballots, owners, weights[owners])
    posterior = (LucePosterior if luce else mallows_posterior)(model, people, 3, STOP)

    def chance(x, k):
        if luce:
            return oracles.luce_probability(x, np.exp(table[k, :-1]), unranked)
        phi = expit(table[k, 0])
        return oracles.mallows_chance(
            model.distance, x, centres[k].argsort(), phi, unranked
        )

    chances = np.array([[chance(x, k) for k in range(3)] for x in ranks])
    joint = np.array([chances[owners == p].prod(axis=0) for p in range(4)])
    expected = weights @ np.log(joint @ softmax(table[:, -1]))
    assert posterior.memberships(State(centres, table))[1] == pytest.approx(expected)

    density, point = posterior.density(centres), table.reshape(1, -1)
    nudges = 1e-5 * np.eye(table.size)
    above, below = (
        density.evaluate(point + step, True, False, STOP)[0]
        for step in (nudges, -nudges)
    )
    gradient = density.evaluate(point, False, True, STOP)[1][0]
    assert_allclose(gradient, (above - below) / 2e-5, atol=1e-5)
