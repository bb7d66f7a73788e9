"""Damped Plackett-Luce, against the enumeration of full rankings."""

from itertools import permutations

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from skpref import PlackettLuceEstimator, RankingMixture

WEIGHTS, DAMPING = np.array([9.0, 4, 2, 1, 0.3]), 0.7
ROWS = np.array(
    [
        [3, 1, 2, 5, 4],
        [1, 2, 2, 2, 3],
        [2, 1, 1, 3, 3],
        [nan, 1, nan, 2, nan],
        [1, nan, 1, nan, 2],
        [nan, nan, 1, nan, nan],
        [nan] * 5,
    ]
)


def orders(row, field, logs, damping, last):
    """Return the places and log-probabilities of the orders that agree with a row."""
    row = np.nan_to_num(row, nan=99) if last else row
    found, chances = [], []
    for order in map(list, permutations(field)):
        shown = row[order][~np.isnan(row[order])]
        if (np.diff(shown) >= 0).all():
            found.append(np.argsort(order) + 1)
            stages = [logs[order[j:]] * (j + 1) ** -damping for j in range(len(order))]
            chances.append(sum(x[0] - np.logaddexp.reduce(x) for x in stages))
    return np.array(found), np.array(chances)


def known(unranked):
    return PlackettLuceEstimator.from_parameters(
        WEIGHTS, damping=DAMPING, unranked=unranked
    )


@pytest.mark.parametrize("unranked", ["unknown", "last"])
def test_scores_and_expected_ranks_equal_sums_over_orders(unranked):
    model, last = known(unranked), unranked == "last"
    scores, imputed = model.score_samples(ROWS), model.impute(ROWS)
    for row, score, ranks in zip(ROWS, scores, imputed, strict=True):
        field = np.flatnonzero((row == row) | last)
        chances = orders(row, field, np.log(WEIGHTS), DAMPING, last)[1]
        assert score == pytest.approx(logsumexp(chances), abs=1e-12)
        places, chances = orders(row, range(5), np.log(WEIGHTS), DAMPING, last)
        assert_allclose(ranks, softmax(chances) @ places, atol=1e-8)


def test_samples_and_forecasts_follow_the_enumerated_places():
    model, n = known("unknown"), 20_000
    for field in [0, 2, 4], range(5):
        places, logs = orders(ROWS[-1], field, np.log(WEIGHTS), DAMPING, False)
        ranks = np.arange(len(field)) + 1
        exact = np.tensordot(np.exp(logs), places[..., None] == ranks, 1)
        assert_allclose(model.forecast(list(field)), exact, atol=4.5 * 0.001)
    shares = (model.sample(n, random_state=0)[..., None] == ranks).mean(axis=0)
    assert_allclose(shares, exact, atol=4.5 * 0.5 / n**0.5)


@pytest.mark.parametrize("damping", ["learned", 0.5])
def test_the_posterior_equals_that_by_importance_sampling(damping):
    X, voters = (
        np.array([[1, 2, 3], [1, nan, nan], [2, 1, nan], [1, 1, 2]]),
        [4, 2, 3, 2],
    )
    rng = np.random.default_rng(0)
    weights, d = rng.dirichlet([2.0] * 3, 100_000), rng.normal(0, 0.5, 100_000)
    d = d if damping == "learned" else np.full_like(d, damping)

    def chance(a, b):
        gap = np.log(weights[:, b] / weights[:, 3 - a - b])
        return weights[:, a] / (1 + np.exp(-gap * 2**-d))

    likelihood = chance(0, 1) ** 4 * weights[:, 0] ** 2 * chance(1, 0) ** 3
    likelihood *= (chance(0, 1) + chance(1, 0)) ** 2
    model = PlackettLuceEstimator(
        alpha=2,
        unranked="last",
        damping=damping,
        proposal="hmc",
        n_iter=400,
        n_chains=2,
        random_state=0,
    ).fit(X, sample_weight=voters)
    error, shares = 4.5 / model.ess_**0.5, likelihood / likelihood.sum()
    assert_allclose(model.weights_, shares @ weights, atol=0.13 * error)
    assert model.damping_ == pytest.approx(shares @ d, abs=0.5 * error)
    assert model.inference_ == "mcmc"


def test_a_learned_damping_finds_the_true_one_from_top_lists_with_ties():
    X = known("last").sample(4000, random_state=0)
    X = np.where(X > 4, nan, np.where(X == 3, 2, X))
    model = PlackettLuceEstimator(unranked="last", damping="learned", random_state=0)
    draws = model.fit(X).posterior_["damping"]
    assert abs(model.damping_ - DAMPING) < 4 * draws.std() < 0.3


def test_no_damping_is_the_plain_model():
    plain, zero = (
        PlackettLuceEstimator(unranked="last", damping=x, random_state=0).fit(ROWS)
        for x in ("auto", 0)
    )
    assert_array_equal(plain.posterior_["weights"], zero.posterior_["weights"])
    assert (plain.damping_, plain.drift_scale_, plain.inference_) == (0, 0, "mcmc")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"damping": -1}, "damping"),
        ({"damping": "yes"}, "'auto', 'learned' or a number"),
        ({"damping": 1, "unranked": "hidden"}, "which places a row fills"),
        ({"damping": 1, "proposal": "transfer"}, "neither time nor damping"),
        ({"inference": "laplace"}, "needs time"),
        ({"damping": 1}, "ties 13 alternatives.*limit is 12"),
    ],
)
def test_what_damping_cannot_do_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        PlackettLuceEstimator(**parameters).fit([[1] * 13 + [2, 3]])


@pytest.mark.parametrize(
    "setting", [{"damping": "learned"}, {"damping": 1}, {"time": 0}]
)
def test_a_mixture_refuses_time_and_damping(setting):
    with pytest.raises(ValueError, match="mixture cannot hold"):
        RankingMixture(PlackettLuceEstimator(**setting)).fit(ROWS[:3])
