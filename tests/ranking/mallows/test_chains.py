"""The chains of the other distances and of hidden ranks, against enumeration."""

import numpy as np
import oracles
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from skpref import MallowsEstimator, goodness_of_fit
from skpref.ranking._mallows import _fitting, _pair_chain, _tempering

OTHERS = "footrule", "spearman", "hamming", "cayley"
PHI = (np.arange(400) + 0.5) / 400
X = np.array(
    [[2, 3, 1, 4], [1, 1, 2, nan], [nan, 2, 1, 2], [3, nan, 1, 2], [nan, 1, nan, 2]]
)
brief = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def enumerated_posterior(model, X, voters):
    """Return the posterior on a grid, with a row for each of `all_rankings`."""
    logs = 0
    for x, count in zip(X, voters, strict=True):
        chances = [
            oracles.mallows_chance(model.distance, x, centre, PHI, model.unranked)
            for centre in oracles.all_rankings(X.shape[1])
        ]
        logs = logs + count * np.log(chances)
    joint = np.exp(logs - logs.max())
    return joint / joint.sum()


def check_draws(model, X, voters, n_iter=10_000):
    model.set_params(n_iter=n_iter, n_chains=2, random_state=0)
    model.fit(X, sample_weight=voters)
    joint, m = enumerated_posterior(model, X, voters), X.shape[1]
    draws = model.posterior_["central_ranking"].reshape(-1, m) - 1
    found = [(draws == centre).all(axis=1).mean() for centre in oracles.all_rankings(m)]
    assert_allclose(found, joint.sum(axis=1), atol=0.015)
    below = (model.posterior_["phi"].reshape(-1, 1) < PHI[::20] + 1 / 800).mean(axis=0)
    assert_allclose(below, joint.sum(axis=0).cumsum()[::20], atol=0.02)
    return joint


@pytest.mark.parametrize(
    ("distance", "unranked"),
    [
        *((name, unranked) for name in OTHERS for unranked in ("unknown", "last")),
        ("kendall", "hidden"),
    ],
)
def test_draws_match_the_enumerated_posterior(distance, unranked):
    model = MallowsEstimator(distance=distance, unranked=unranked)
    joint = check_draws(model, X, [1, 2.5, 1, 2, 0.7])
    given = joint[(oracles.all_rankings(4) + 1 == model.central_ranking_).all(axis=1)][
        0
    ]
    assert model.phi_ == pytest.approx(given @ PHI / given.sum(), abs=1e-4)
    heights = (joint * PHI * (1 - PHI)).max(axis=1)
    assert (given * PHI * (1 - PHI)).max() == pytest.approx(heights.max(), rel=0.02)


@pytest.mark.parametrize("distance", OTHERS)
def test_a_sharp_centre_stays_while_phi_moves(distance):
    truth = MallowsEstimator.from_parameters(range(5), 0.8, distance=distance)
    full = truth.sample(3000, random_state=0)
    model = MallowsEstimator(distance=distance, unranked="last", random_state=0)
    model.fit(np.where(full <= 3, full, nan), sample_weight=np.full(3000, 1e4))
    # Some distances cannot tell the two places apart that no ballot shows.
    assert (model.posterior_["central_ranking"][..., :3] == [1, 2, 3]).all()
    assert model.rhat_ < 1.02


def test_so_do_tempered_draws(monkeypatch):
    monkeypatch.setattr(_tempering, "_SLOW", np.inf)
    monkeypatch.setattr(_tempering, "_N_REPLICAS", 3)
    model = MallowsEstimator(distance="cayley", unranked="last")
    check_draws(model, X, [3, 7.5, 3, 6, 2], n_iter=6000)


def test_tempering_crosses_between_two_camps():
    camps = [[1, 2, 3, 4, 5, 6], [4, 5, 6, 1, 2, 3]]
    noise = np.random.default_rng(0).random((60, 6))
    model = MallowsEstimator(distance="cayley", random_state=0, n_chains=2)
    model.set_params(n_iter=6000)
    model.fit(np.vstack([camps * 30, noise, noise[:, [3, 4, 5, 0, 1, 2]]]))
    # The data are symmetric, so each chain must share its time equally.
    for camp in camps:
        visits = (model.posterior_["central_ranking"] == camp).all(axis=2)
        assert_allclose(visits.mean(axis=1), 0.45, atol=0.15)


def test_so_do_insertions_within_windows(monkeypatch):
    monkeypatch.setattr(_pair_chain, "_NARROWEST", 2)
    monkeypatch.setattr(_pair_chain, "_WINDOW", 2.5)
    check_draws(MallowsEstimator(unranked="last"), X, [1, 2.5, 1, 2, 0.7])


def test_so_do_swaps_alone_on_enough_ballots_to_remember_centres():
    rng = np.random.default_rng(0)
    many = np.where(rng.random((200, 5)) < 0.3, nan, rng.random((200, 5)).argsort() + 1)
    model = MallowsEstimator(distance="footrule", proposal="swap")
    check_draws(model, many, np.full(200, 0.5), n_iter=4000)


@pytest.mark.parametrize("distance", ["kendall", "footrule"])
def test_so_do_draws_that_sample_the_hidden_ranks(distance, monkeypatch):
    monkeypatch.setattr(_fitting, "MAX_WORK", 0)
    model = MallowsEstimator(distance=distance, unranked="hidden")
    joint = check_draws(model, X, [2, 2, 1, 3, 1])
    assert model.proposal_ == "swap"
    assert model.phi_ == pytest.approx(joint.sum(axis=0) @ PHI, abs=0.01)


@brief
@pytest.mark.parametrize("distance", ["kendall", *OTHERS])
def test_each_draw_has_its_least_total_distance(distance):
    model = MallowsEstimator(distance=distance, unranked="last", n_iter=20).fit(X)
    centres, totals = model.posterior_["central_ranking"], model.posterior_["distance"]
    for centre, total in zip(centres[0] - 1, totals[0], strict=True):
        options = (oracles.all_rankings(4)[oracles.agrees(x, "last")] for x in X)
        least = (
            min(oracles.rank_distance(distance, r, centre) for r in o) for o in options
        )
        assert total == sum(least)


@brief
def test_weights_are_repeats_and_workers_change_nothing():
    model = MallowsEstimator(distance="footrule", n_iter=50, random_state=0)
    weighted = model.fit(X, sample_weight=[2, 1, 3, 0, 1]).posterior_
    repeated = model.set_params(n_jobs=2).fit(X.repeat([2, 1, 3, 0, 1], axis=0))
    for name, draws in repeated.posterior_.items():
        assert_array_equal(draws, weighted[name])


@brief
@pytest.mark.parametrize(
    ("distance", "phi"),
    [
        ("kendall", 0.5),
        ("footrule", 0.6),
        ("spearman", 0.85),
        ("hamming", 0.35),
        ("cayley", 0.3),
    ],
)
def test_a_grid_search_finds_the_distance_behind_the_data(distance, phi):
    centre = [3, 1, 6, 2, 5, 4]
    truth = MallowsEstimator.from_parameters(centre, phi, distance=distance)
    ballots = truth.sample(1000, random_state=0)
    model = MallowsEstimator(n_iter=50, n_warmup=20, n_chains=1, random_state=0)
    search = GridSearchCV(model, {"distance": ["kendall", *OTHERS]}, cv=2).fit(ballots)
    assert search.best_params_ == {"distance": distance}
    assert_array_equal(search.best_estimator_.central_ranking_, centre)
    assert search.best_estimator_.phi_ == pytest.approx(phi, abs=0.025)


@brief
def test_a_fit_check_tells_the_right_distance_from_a_wrong_one():
    truth = MallowsEstimator.from_parameters(range(6), 0.35, distance="hamming")
    ballots, least = truth.sample(500, random_state=0), {}
    for name in "hamming", "footrule":
        model = MallowsEstimator(distance=name, n_iter=50, random_state=0).fit(ballots)
        checks = goodness_of_fit(model, ballots, n_replicates=60, random_state=0)
        least[name] = checks["p_value"].min()
    assert least["footrule"] < 0.02 < least["hamming"]


@pytest.mark.parametrize(
    ("distance", "total", "phi", "centre"),
    [
        ("kendall", -70_568.1, 0.8032, [3, 2, 1, 4, 5]),
        ("footrule", -70_170.6, 0.8417, [4, 2, 1, 3, 5]),
        ("spearman", -70_580.3, 0.9565, [3, 2, 1, 4, 5]),
        ("hamming", -70_490.6, 0.6577, [4, 2, 1, 3, 5]),
        ("cayley", -70_805.7, 0.6287, [4, 2, 1, 3, 5]),
    ],
)
def test_apa_has_the_maximum_found_by_enumeration(
    distance, total, phi, centre, real_ballots
):
    ballots = real_ballots("00028-00000001.soi")
    model = MallowsEstimator(distance=distance, unranked="last", random_state=0)
    model.set_params(n_iter=400).fit(ballots)
    assert_array_equal(model.central_ranking_, centre)
    assert model.phi_ == pytest.approx(phi, abs=2e-4)  # A mean, not the maximum.
    assert model.score(ballots) * len(ballots) == pytest.approx(total, abs=0.06)
