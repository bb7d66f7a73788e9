import numpy as np
import oracles
import pandas as pd
import pytest
from numpy import nan
from scipy.spatial.distance import cdist
from scipy.stats import binom, rankdata

from skpref import (
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
    compare_rankings,
    goodness_of_fit,
    kendall_distance,
    winners,
)

CENTRE = np.array([2, 3, 1, 5, 6, 4])
SOURCES = [
    MallowsEstimator.from_parameters(CENTRE, 0.5),
    PlackettLuceEstimator.from_parameters(0.5**CENTRE),
]


def test_equal_distributions_are_at_zero():
    X = oracles.random_ballots(0, 30, 5)
    weights = np.arange(30) % 3
    gaps = compare_rankings(X, 10 * X.repeat(2 * weights, 0), sample_weight=weights)
    assert gaps.max() < 1e-12


@pytest.mark.parametrize("unranked", ["unknown", "last"])
def test_marginals_match_their_definitions(unranked):
    X, Y = oracles.random_ballots(1, 30, 6), oracles.random_ballots(2, 20, 6)
    gaps = compare_rankings(X, Y, unranked=unranked, consensus=CENTRE)
    pairs = (
        oracles.pair_weights(X, unranked) / 30 - oracles.pair_weights(Y, unranked) / 20
    )
    assert gaps["pairwise"] == pytest.approx(np.abs(pairs).sum() / 30)
    fill = 99 if unranked == "last" else nan
    x, y = (kendall_distance(CENTRE, np.nan_to_num(Z, nan=fill)) for Z in (X, Y))
    assert gaps["kendall_mean"] == pytest.approx(abs(x.mean() - y.mean()))
    assert gaps["kendall_std"] == pytest.approx(abs(x.std() - y.std()))


def test_positions_and_lengths_by_hand():
    gaps = compare_rankings([[1, 2, 3], [1, 2, 3]], [[1, 2, 3], [1, 1, nan]])
    assert gaps["length"] == 0.5
    assert gaps["position"] == pytest.approx((0.25 + 0.25 + 0.5) / 3)


def test_energy_sees_what_marginals_miss():
    X = [[1, 2, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1], [2, 1, 3], [1, 3, 2]]
    # Two ballots and their reverses, against two others: all pairs split evenly.
    A, B = np.array(X)[[0, 3]], np.array(X)[[1, 4]]
    gaps = compare_rankings(A, B)
    assert gaps["pairwise"] == 0
    exact = 2 * cdist(A, B).mean() - cdist(A, A).mean() - cdist(B, B).mean()
    assert gaps["energy"] == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("m", [3, 6, 12, 40])
def test_energy_matches_its_definition(m):
    def points(ranks):
        places = rankdata(ranks, axis=1, nan_policy="omit")
        n = np.isfinite(ranks).sum(axis=1, keepdims=True)
        scaled = (n + 1 - 2 * places) / np.maximum(n - 1, 1)
        return np.hstack([np.nan_to_num(scaled), np.isfinite(ranks)])

    for seed in range(3):
        X, Y = (oracles.random_ballots(seed + n, n, m) for n in (30, 20))
        A, B = points(X), points(Y)
        exact = 2 * cdist(A, B).mean() - cdist(A, A).mean() - cdist(B, B).mean()
        found = compare_rankings(X, Y, consensus=range(m))["energy"]
        assert found == pytest.approx(exact, rel=0.015)


@pytest.mark.parametrize("source", SOURCES)
def test_data_from_the_model_are_accepted(source):
    lowest = []
    for seed in range(10):
        X = source.sample(300, seed)
        X[::2][X[::2] > 3] = nan
        model = type(source)(unranked="last", random_state=0).fit(X)
        checks = goodness_of_fit(model, X, n_replicates=100, random_state=0)
        lowest.append(checks["p_value"].min())
    assert np.median(lowest) > 0.05
    assert np.sum(np.array(lowest) < 0.02) <= 1


@pytest.mark.parametrize("source", SOURCES)
def test_two_camps_are_rejected_until_a_mixture_fits_them(source):
    X = np.vstack([source.sample(200, 0), 7 - source.sample(200, 1)])
    model = type(source)(n_iter=500, random_state=0)
    checks = goodness_of_fit(model.fit(X), X, random_state=0)
    assert checks.loc["energy", "p_value"] < 0.01
    mixture = RankingMixture(model).fit(X)
    checks = goodness_of_fit(mixture, X, n_replicates=1500, random_state=0)
    assert checks["p_value"].min() > 0.02


def test_bad_arguments():
    with pytest.raises(ValueError, match="same columns"):
        compare_rankings([[1, 2]], [[1, 2, 3]])
    with pytest.raises(ValueError, match="whole numbers"):
        goodness_of_fit(SOURCES[0], [CENTRE], sample_weight=[0.5])
    with pytest.raises(TypeError, match="Pipeline"):
        goodness_of_fit(None, [CENTRE])


def test_own_statistics_are_measured_on_every_voter_and_every_replicate():
    model = PlackettLuceEstimator.from_parameters([3, 1], feature_names=["a", "b"])
    X, n = pd.DataFrame({"a": [10, 20], "b": [20, 10]}), 400
    statistics = {
        "vandal": lambda ballots: ballots.pop("a").size,
        "firsts": lambda ballots: (ballots["a"] == 1).sum(),
        "wins": lambda ballots: winners(ballots, "condorcet") == ["a"],
    }
    options = {"sample_weight": [4, 5], "n_replicates": n, "random_state": 0}
    table = goodness_of_fit(model, X, statistics=statistics, **options)
    assert table[:5].equals(goodness_of_fit(model, X, **options))
    assert table["observed"][5:].to_dict() == {"vandal": 9, "firsts": 4, "wins": 0}
    votes, error = binom(9, 0.75), 4 / n**0.5
    assert abs(table.loc["firsts", "replicated"] - votes.mean()) < votes.std() * error
    spread = (votes.sf(4) * votes.cdf(4)) ** 0.5
    assert abs(table.loc["wins", "replicated"] - votes.sf(4)) < spread * error
    assert abs(table.loc["firsts", "p_value"] - 2 * votes.cdf(4)) < 2 * spread * error


@pytest.mark.parametrize(
    ("statistics", "message"),
    [
        ([len], "dict of names and functions"),
        ({"energy": len}, "its own 'energy'"),
        ({"who": lambda X: winners(X, "irv")}, "'who' must return one finite number"),
        ({"gap": lambda X: nan}, "'gap' must return"),
    ],
)
def test_unusable_statistics_are_refused(statistics, message):
    with pytest.raises((TypeError, ValueError), match=message):
        goodness_of_fit(SOURCES[1], [CENTRE], statistics=statistics)
