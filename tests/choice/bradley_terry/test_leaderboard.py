"""The posterior, against formulas, integration, known truth and reference fits."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, log_softmax, softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from skpref import BradleyTerryClassifier
from skpref._sampling._density import curvature, metric_at
from skpref._sampling._posterior import Factor, Posterior, Prior
from skpref.choice._bradley_terry import _model
from skpref.choice._logit import Choices, Likelihood
from skpref.datasets import load_sample_contests

GO = np.zeros(1, dtype=bool)
OUTCOMES = {0: "first", 1: "second", 2: "draw"}


def fit(X, y, weights=None, **parameters):
    parameters = {"outcomes": OUTCOMES, "random_state": 0} | parameters
    return BradleyTerryClassifier(**parameters).fit(X, y, weights)


def play(strengths, n_contests, rng):
    first = rng.integers(len(strengths), size=n_contests)
    second = (first + rng.integers(1, len(strengths), n_contests)) % len(strengths)
    lost = rng.random(n_contests) > expit(strengths[first] - strengths[second])
    return np.c_[first, second], lost.astype(int)


@pytest.fixture(scope="module")
def league():
    data = load_sample_contests()
    return fit(data.data, data.target, outcomes=data.outcomes, advantage=True)


def signs_of(first, second, n):
    each = sparse.eye_array(n, format="csr")
    return each[first] - each[second]


@given(
    st.integers(0, 999),
    st.sampled_from(
        [[1, -1], [1, -1, 0], [2, 5, -2, -5], [0.5, 1, 3, -0.5, -1, -3, 0]]
    ),
    st.integers(0, 2),
    st.sampled_from([1, 500]),
)
def test_the_likelihood_is_davidsons_with_grades(seed, grades, n_covariates, size):
    rng, grades = np.random.default_rng(seed), np.array(grades, float)
    ends, covariates = rng.integers(4, size=(2, 9)), rng.normal(size=(n_covariates, 9))
    counts, sizes = rng.exponential(size=(len(grades), 9)), [*grades[grades >= 0]]
    point = size * rng.normal(size=3 + n_covariates + len(sizes))
    arguments = signs_of(*ends, 4), covariates, grades
    design = _model.ContestDesign(*arguments)
    if grades.max() == 1:
        design = _model.DuelDesign(*arguments, ends)
    density = Likelihood(Choices(counts), design)

    def literal(x):
        e = x[ends[0]] - x[ends[1]] + x[4:][:n_covariates] @ covariates
        log_nu = dict(zip(sizes, [0, *x[4 + n_covariates :]], strict=True))
        return np.vdot(
            counts, log_softmax([g * e / 2 + log_nu[abs(g)] for g in grades], 0)
        )

    slopes = [
        literal(point + x) - literal(point - x) for x in 1e-4 * np.eye(len(point))
    ]
    for want_gradients in False, True:
        values, gradients = density.evaluate(point[None], True, want_gradients, GO)
        assert values[0] == pytest.approx(literal(point))
    assert_allclose(gradients[0], np.array(slopes) / 2e-4, atol=1e-5)
    numerical = type("Blind", (), {"evaluate": staticmethod(density.evaluate)})
    assert_allclose(
        curvature(density, point, GO).toarray(),
        curvature(numerical, point, GO),
        atol=1e-5,
    )


def test_an_unbeaten_player_has_the_integrated_posterior():
    model = fit([["a", "b"]], [0], [6], n_iter=1000, n_chains=2)
    logs, z = np.meshgrid(np.linspace(-6, 6, 301), np.linspace(-7, 7, 2001))
    edges = np.sqrt(2) * np.exp(logs) * z
    mass = norm.pdf(logs) * norm.pdf(z) * expit(edges) ** 6
    chance, log_scale = (np.average(x, weights=mass) for x in (expit(edges), logs))
    assert model.predict_proba([["a", "b"]])[0, 0] == pytest.approx(chance, abs=0.02)
    assert np.log(model.posterior_["prior_scale"]).mean() == pytest.approx(
        log_scale, abs=0.12
    )
    assert model.rhat_ < 1.03


@pytest.mark.filterwarnings("error")
def test_challengers_who_meet_one_house_player_once_have_the_integrated_posterior():
    X, y = [["house", f"c{i}"] for i in range(300)], (np.arange(300) >= 210) * 1
    model = fit(X, y)
    assert not model.rhat_ > 1.05
    scales = np.exp(np.linspace(-4, 4, 81))[:, None, None]
    house, z = np.linspace(-3, 3, 601)[:, None], norm.ppf(np.arange(0.5, 200) / 200)
    wins = expit(scales * (house - z))
    chance = wins.mean(axis=2, keepdims=True)
    mass = norm.pdf(np.log(scales)) * norm.pdf(house) * chance**210 * (1 - chance) ** 90
    again = (wins**2).mean(axis=2, keepdims=True) / chance
    # The data hardly tell the scale, so a rematch's chance has a deviation of 0.07.
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(
        np.average(again, weights=mass), abs=0.035
    )
    row = model.summary().loc["house"]
    mean = np.average(scales * house, weights=mass)
    assert row["strength_lower"] < mean < row["strength_upper"]
    with pytest.warns(UserWarning, match="not seen"):
        stranger = model.predict_proba([["house", "new"]])[0, 0]
    assert stranger == pytest.approx(0.7, abs=0.03)


def test_intervals_cover_the_truth():
    rng, inside, ranks_inside = np.random.default_rng(0), [], []
    for _ in range(30):
        truth = rng.normal(size=20) * 0.7
        table = fit(*play(truth, 3000, rng), n_chains=2).summary().sort_index()
        truth, ranks = truth - truth.mean(), pd.Series(-truth).rank()
        inside += [
            table["strength_lower"].lt(truth) & table["strength_upper"].gt(truth)
        ]
        ranks_inside += [ranks.between(table["rank_lower"], table["rank_upper"])]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.035)
    assert 0.9 < np.mean(ranks_inside) < 0.99


@pytest.mark.filterwarnings("ignore:The players fall", "ignore:The chains")
def test_many_players_need_no_dense_hessian(monkeypatch):
    monkeypatch.setattr(np.linalg, "eigh", pytest.fail)
    monkeypatch.setattr("scipy.linalg.cholesky", pytest.fail)
    rng = np.random.default_rng(0)
    truth = 1.5 * rng.normal(size=2000)
    model = fit(*play(truth, 6000, rng), n_chains=1, n_iter=200, n_warmup=60)
    table = model.summary()
    truth = truth[table.index] - truth[table.index].mean()
    inside = table["strength_lower"].lt(truth) & table["strength_upper"].gt(truth)
    # All intervals share the scale's error, which moves their coverage by about 0.015.
    assert inside.mean() == pytest.approx(0.9, abs=0.05)
    assert model.prior_scale_ == pytest.approx(1.5, abs=0.15)


def test_paths_lengthen_only_where_players_meet_their_neighbours():
    def stretch(first, second):
        signs, grades = signs_of(first, second, 1500), np.array([1.0, -1.0])
        design = _model.ContestDesign(signs, np.empty((0, 9000)), grades)
        likelihood = Likelihood(Choices(np.full((2, 9000), 50.0)), design)
        density = Posterior([likelihood], Prior(1500, [Factor(slice(None), 1.0)]))
        return metric_at(density, np.zeros(1500), GO).widest(slice(None))

    rng, first = np.random.default_rng(0), np.arange(9000) % 1500
    assert stretch(first, rng.permutation(first)) < 1.3
    assert stretch(first, (first + rng.integers(1, 9, 9000)) % 1500) > 8


def test_the_sample_league_is_recovered(league):
    table = league.summary(0.99)
    names = [
        "Otters",
        "Herons",
        "Lynxes",
        "Badgers",
        "Wrens",
        "Stoats",
        "Newts",
        "Voles",
    ]
    truth = pd.Series(1.05 - 0.3 * np.arange(8), names)[table.index]
    assert truth.between(table["strength_lower"], table["strength_upper"]).all()
    assert (league.advantage_, league.draw_) == pytest.approx((0.4, 0.6), abs=0.15)
    assert league.proposal_ == "laplace"


def test_a_default_fit_of_the_league_has_enough_effective_draws():
    data = load_sample_contests()
    options = {"outcomes": data.outcomes, "advantage": True}
    fits = [fit(data.data, data.target, random_state=s, **options) for s in range(9)]
    assert np.quantile([model.ess_ for model in fits], 0.25) > 400


def test_the_summary_counts_and_rescales(league):
    data, table, elo = (
        load_sample_contests(),
        league.summary(),
        league.summary(scale="elo"),
    )
    (home, away), y = data.data.T.to_numpy(), data.target
    for column, own, other in [("wins", "home", "away"), ("draws", "draw", "draw")]:
        counted = pd.Series([*home[y == own], *away[y == other]]).value_counts()
        assert table[column].to_dict() == counted.to_dict()
    assert (table[["wins", "draws", "losses"]].sum(axis=1) == 210).all()
    assert (table["contests"] == 210).all()
    assert table["rank"].tolist() == [*range(1, 9)]
    assert table["strength"].is_monotonic_decreasing
    units = (elo.iloc[:, :3] - 1000) / table.iloc[:, :3]
    assert_allclose(units, units.iloc[0, 0])
    assert elo["strength"].mean() == pytest.approx(1000)


def test_probabilities_average_over_the_posterior_and_samples_follow_them(league):
    draws, (i, j) = (
        league.posterior_,
        np.searchsorted(league.players_, ["Newts", "Otters"]),
    )
    e = draws["strengths"][..., i] - draws["strengths"][..., j] + draws["advantage"]
    chances = softmax([-e / 2, np.log(draws["draw_odds"]), e / 2], axis=0).mean(
        axis=(1, 2)
    )
    X = pd.DataFrame({"home": ["Newts"] * 40_000, "away": "Otters"})
    assert_allclose(league.predict_proba(X)[-1], chances)
    labels = league.sample(X, random_state=0)
    assert_allclose(
        (labels[:, None] == league.classes_).mean(axis=0), chances, atol=0.01
    )
    assert_array_equal(labels, league.sample(X, random_state=0))


def test_an_unseen_player_gets_the_prior():
    model = fit([["a", "b"]] * 2, [0, 1], [9000, 1000], prior_scale=2)
    with pytest.warns(UserWarning, match="'c', 'd' were not seen"):
        chances = model.predict_proba([["a", "c"], ["c", "a"], ["c", "d"]])[:, 0]
    a, b, new = np.random.default_rng(0).normal(0, 2, (3, 10**6))
    expected = expit((a + b) / 2 + np.log(3) - new).mean()
    assert_allclose(chances, [expected, 1 - expected, 0.5], atol=0.003)


def test_covariates_agree_with_logistic_regression_in_any_units():
    rng = np.random.default_rng(0)
    x, first = rng.integers(5, size=20_000), rng.integers(3, size=20_000)
    second = (first + rng.integers(1, 3, len(x))) % 3
    y = (rng.random(len(x)) > expit((first - second) / 2 - 1 + 0.4 * x)).astype(int)
    plain, moved = (
        fit(np.c_[first, second, column], y, advantage=True)
        for column in (x, 1e6 * (x + 500))
    )
    columns = np.c_[np.eye(3)[first] - np.eye(3)[second], x]
    peer = LogisticRegression(C=1e6).fit(columns, y == 0)
    assert plain.advantage_ == pytest.approx(peer.intercept_[0], abs=0.005)
    assert_allclose([*plain.strengths_, *plain.coef_], peer.coef_[0], atol=0.005)
    assert_allclose(moved.coef_ * 1e6, plain.coef_, atol=0.002)
    assert_allclose(
        moved.predict_proba([[0, 2, 503e6]]),
        plain.predict_proba([[0, 2, 3]]),
        atol=0.002,
    )


@pytest.mark.parametrize("name", ["paired/baseball-1987.csv", "paired/llmfao.csv"])
def test_real_contests_agree_with_maximum_likelihood(name, cached):
    data = pd.read_csv(cached(name))
    reference = json.loads(cached("reference-choice.json").read_text())[name]
    if "winner" in data:
        y = data["winner"].map({"left": 0, "right": 1, "tie": 2})
        model = fit(data.iloc[:, :2], y, prior_scale=10)
        extra = {"log_nu": np.log(model.posterior_["draw_odds"].ravel())}
    else:
        X, y = pd.concat([data.iloc[:, :2]] * 2), np.repeat([0, 1], len(data))
        wins = data.iloc[:, 2:].to_numpy().T.ravel()
        model = fit(X, y, wins, prior_scale=10, advantage=True, n_iter=4000)
        extra = {"advantage": model.posterior_["advantage"].ravel()}
    draws = pd.DataFrame(
        np.vstack(model.posterior_["strengths"]), columns=model.players_
    )
    draws = draws.sub(draws.pop(reference["baseline"]), axis=0).assign(**extra)
    estimates, errors = (
        pd.Series(reference[key]) for key in ("estimate", "standard_error")
    )
    assert_allclose((draws.mean() - estimates) / errors, 0, atol=0.4)
    assert_allclose(draws.std() / errors, 1, atol=0.12)


@pytest.mark.filterwarnings("ignore:The players")
def test_football_is_forecast(cached):
    data = pd.read_csv(cached("paired/football.csv"))
    X = data[["home_team", "away_team"]].assign(at_home=~data["neutral"])
    y = np.sign(data["home_score"] - data["away_score"]).map({1: 0, -1: 1, 0: 2})
    past = data["date"] < "2024"
    model = fit(X[past], y[past], n_chains=2, n_iter=300)
    assert log_loss(y[~past], model.predict_proba(X[~past])) < 0.872
