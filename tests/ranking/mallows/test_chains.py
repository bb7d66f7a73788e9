"""The chains of the other distances and of hidden ranks, against enumeration."""

from functools import cache

import numpy as np
import oracles
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from skpref import MallowsEstimator, goodness_of_fit

OTHERS = "footrule", "spearman", "hamming", "cayley"
PHI = (np.arange(400) + 0.5) / 400
X = np.array(
    [[2, 3, 1, 4], [1, 1, 2, nan], [nan, 2, 1, 2], [3, nan, 1, 2], [nan, 1, nan, 2]]
)
brief = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@cache
def law(distance, centre):
    return oracles.mallows_law(distance, centre, PHI)


def enumerated_posterior(model, X, voters):
    """Return the posterior on a grid, with a row for each of `all_rankings`."""
    logs, centres = 0, oracles.all_rankings(X.shape[1])
    for x, count in zip(X, voters, strict=True):
        shown = ~np.isnan(x) | (model.unranked != "unknown") | np.isnan(x).all()
        patterns, which = np.unique(
            centres[:, shown].argsort().argsort(), axis=0, return_inverse=True
        )
        agree = oracles.agrees(x[shown], model.unranked)
        chances = [law(model.distance, tuple(pattern)) @ agree for pattern in patterns]
        logs = logs + count * np.log(chances)[which.ravel()]
    joint = np.exp(logs - logs.max())
    return joint / joint.sum()


def check_phi(model, chances):
    below = model.posterior_["phi"][..., None] < PHI[::20] + 1 / 800
    oracles.assert_chains_average(below, chances.cumsum()[::20], 0.015)


def check_draws(model, X, voters, n_iter=6000):
    model.set_params(n_iter=n_iter, n_chains=2, random_state=0)
    model.fit(X, sample_weight=voters)
    joint, centres = (
        enumerated_posterior(model, X, voters),
        oracles.all_rankings(X.shape[1]),
    )
    visits = (model.posterior_["central_ranking"][:, :, None] == centres + 1).all(
        axis=-1
    )
    oracles.assert_chains_average(visits, joint.sum(axis=1), 0.03)
    check_phi(model, joint.sum(axis=0))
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


def test_draws_weigh_two_peaks_that_no_plain_chain_could_leave():
    camps = np.array([[1, 2, 3, 4, 5], [2, 3, 4, 5, 1]])
    model = MallowsEstimator(distance="hamming", unranked="last")
    joint = check_draws(model, camps, [20, 20.1])
    assert np.sort(joint.sum(axis=1))[-2:].sum() > 1 - 1e-6


def test_tempering_crosses_between_two_camps():
    camps = [[1, 2, 3, 4, 5, 6], [4, 5, 6, 1, 2, 3]]
    noise = np.random.default_rng(0).random((60, 6))
    model = MallowsEstimator(distance="cayley", random_state=0, n_chains=2)
    model.set_params(n_iter=1200)
    model.fit(np.vstack([camps * 30, noise, noise[:, [3, 4, 5, 0, 1, 2]]]))
    # The data are symmetric, so each chain must share its time equally.
    for draws in model.posterior_["central_ranking"]:
        first, second = ((draws == camp).all(axis=1) for camp in camps)
        assert (first | second).mean() > 0.6
        oracles.assert_chains_average((1.0 * first - second)[None], 0, 0.1)


@pytest.mark.filterwarnings("error")
def test_cayley_converges_on_few_long_rankings():
    truth = MallowsEstimator.from_parameters(range(30), 0.2, distance="cayley")
    model = MallowsEstimator(distance="cayley", random_state=0)
    model.fit(truth.sample(5, random_state=0))
    assert model.rhat_ <= 1.02 and model.ess_ >= 400


def test_screened_steps_of_phi_are_exact():
    # Spearman's normaliser for 12 is dear enough for steps to be screened.
    centre, phi = np.arange(12), np.linspace(0.005, 0.695, 70)
    ballots, voters = [centre, [1, 0, *centre[2:]]], np.array([12, 2])
    model = MallowsEstimator(distance="spearman", n_chains=2, random_state=0)
    draws = model.fit(ballots, sample_weight=voters).posterior_
    known = (model.from_parameters(centre, x, distance="spearman") for x in phi)
    chances = softmax([voters @ x.score_samples(ballots) for x in known])
    assert (draws["central_ranking"] == centre + 1).all()
    for power in 1, 2:
        oracles.assert_chains_average(draws["phi"] ** power, chances @ phi**power, 0.01)


def test_chains_that_rest_on_different_peaks_are_reported_plainly():
    # With so many voters, not even the hottest replica can leave its camp.
    camps = [[1, 2, 3, 4, 5], [2, 3, 4, 5, 1]]
    model = MallowsEstimator(distance="hamming", n_iter=30, n_chains=16, random_state=0)
    with pytest.warns(ConvergenceWarning, match="R-hat is over 10 "):
        model.set_params(n_warmup=10).fit(camps, sample_weight=[10**5] * 2)
    assert model.rhat_ == np.inf


def test_long_rankings_have_the_posterior_of_a_formula():
    # Given phi, four voters against one leave the centre Mallows, with phi cubed.
    m, phi = 100, np.linspace(0.8, 0.999, 800)[:, None]
    model = MallowsEstimator(n_chains=2, random_state=0)
    model.fit([range(1, m + 1), range(m, 0, -1)], sample_weight=[4, 1])
    j, n_pairs = np.arange(1, m + 1), m * (m - 1) / 2
    log_z, log_z_cubed = (
        np.log((1 - x**j) / (1 - x)).sum(axis=1) for x in (phi, phi**3)
    )
    chances = softmax(n_pairs * np.log(phi[:, 0]) + log_z_cubed - 5 * log_z)
    moved = (phi**3 / (1 - phi**3) - j * phi ** (3 * j) / (1 - phi ** (3 * j))).sum(
        axis=1
    )
    found = model.posterior_
    oracles.assert_chains_average(found["phi"], chances @ phi[:, 0], 0.001)
    oracles.assert_chains_average(found["distance"], n_pairs + 3 * chances @ moved, 20)


def test_swaps_alone_are_exact_on_enough_ballots_to_remember_centres():
    rng = np.random.default_rng(0)
    many = np.where(rng.random((200, 5)) < 0.3, nan, rng.random((200, 5)).argsort() + 1)
    model = MallowsEstimator(distance="footrule", unranked="unknown", proposal="swap")
    check_draws(model, many, np.full(200, 0.5), n_iter=4000)


@pytest.mark.parametrize("distance", ["kendall", "footrule"])
def test_draws_that_sample_the_hidden_ranks_are_exact(distance):
    rng, centres = np.random.default_rng(0), oracles.all_rankings(6)
    ballots = (rng.normal(size=(300, 6)) + 0.1 * np.arange(6)).argsort().argsort() + 1.0
    ballots[rng.random((300, 6)).argsort() < 2] = nan
    ballots[:230] = np.ceil(ballots[:230] / np.repeat([[2], [3]], 115, axis=0))
    model = MallowsEstimator(distance=distance, unranked="hidden", random_state=0)
    model.set_params(n_iter=1500, n_chains=2).fit(ballots)
    assert model.proposal_ == "swap"

    if distance == "kendall":
        ahead = 1.0 * (centres[:, :, None] < centres[:, None]).reshape(720, -1)
        apart = 15 - ahead @ ahead.T
    else:
        apart = np.abs(centres[:, None] - centres).sum(axis=-1)
    agree = np.array([oracles.agrees(x, "hidden") for x in ballots], float)
    counts = np.stack([agree @ (apart == d) for d in range(19)], axis=-1)
    powers = PHI[240:] ** np.arange(19)[:, None]
    laws = powers / (np.bincount(apart[0].astype(int), minlength=19) @ powers)
    joint = softmax(sum(np.log(own @ laws) for own in counts))
    in_place = model.posterior_["central_ranking"][..., None] == np.arange(1, 7)
    expected = np.tensordot(joint.sum(axis=1), centres[..., None] == np.arange(6), 1)
    oracles.assert_chains_average(in_place, expected, 0.04)
    oracles.assert_chains_average(
        model.posterior_["phi"], joint.sum(axis=0) @ PHI[240:], 0.003
    )
    given = joint[(centres + 1 == model.central_ranking_).all(axis=1)][0]
    assert given.sum() == pytest.approx(joint.sum(axis=1).max(), rel=0.05)
    assert model.phi_ == pytest.approx(given @ PHI[240:] / given.sum(), abs=1e-4)


def close_quartets():
    """Return 150 ballots on four of seven alternatives, which mostly agree."""
    rng = np.random.default_rng(0)
    ballots = rng.normal([0, 1, 1, 2, 3, 3, 4], 0.7, (150, 7))
    ballots[rng.random(ballots.shape).argsort() < 3] = nan
    return ballots


def test_hidden_ranks_do_not_freeze_the_centre():
    ballots, centres = close_quartets(), oracles.all_rankings(7)
    model = MallowsEstimator(distance="cayley", n_iter=500, n_chains=2, random_state=0)
    assert model.fit(ballots).unranked_ == "hidden"
    agree = np.array([oracles.agrees(x, "hidden") for x in ballots], float)
    near = centres[np.abs(centres - np.arange(7)).max(axis=1) <= 1]
    logs = [
        np.log(oracles.mallows_law("cayley", tuple(x), PHI[:80]) @ agree.T).sum(axis=1)
        for x in near
    ]
    visits = (model.posterior_["central_ranking"][:, :, None] == near + 1).all(axis=-1)
    oracles.assert_chains_average(visits, softmax(logs).sum(axis=1), 0.15)


def test_centres_that_sampled_ranks_freeze_are_reported(monkeypatch):
    monkeypatch.setattr("skpref.ranking._mallows._hidden_chain._MOST_SUMMED", 0)
    model = MallowsEstimator(distance="cayley", unranked="hidden", n_iter=200)
    with pytest.warns(ConvergenceWarning, match="R-hat is over 10"):
        model.set_params(random_state=0).fit(close_quartets())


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
