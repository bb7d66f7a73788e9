import pickle
import warnings
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture
from skpref.ranking._kendall import kendall_distances
from skpref.ranking._mixture import _chain, _estimator

CENTRES = np.array(
    [[1, 2, 3, 4, 5, 6, 7], [7, 5, 6, 4, 1, 3, 2], [6, 7, 1, 2, 5, 4, 3]]
)
SIZES = [450, 300, 150]
each_model = pytest.mark.parametrize("Model", [MallowsEstimator, PlackettLuceEstimator])


def planted(Model):
    groups = [
        Model.from_parameters(*([c, 0.3] if Model is MallowsEstimator else [0.3**c]))
        for c in CENTRES
    ]
    X = np.vstack([g.sample(n, n) for g, n in zip(groups, SIZES, strict=True)])
    X[np.random.default_rng(0).random(X.shape) < 0.15] = nan
    return X


@each_model
def test_planted_groups_are_recovered_from_incomplete_ballots(Model):
    X = planted(Model)
    mixture = RankingMixture(Model(n_iter=500), 3, n_init=2, random_state=0).fit(X)
    assert (mixture.predict(X) == np.repeat([0, 1, 2], SIZES)).mean() > 0.93
    assert_allclose(mixture.weights_, np.array(SIZES) / 900, atol=0.03)
    assert_array_equal(
        [group.central_ranking_ for group in mixture.estimators_], CENTRES
    )
    assert mixture.rhat_ <= 1.02 and mixture.kept_chains_.all()
    parts = np.exp([group.score_samples(X) for group in mixture.estimators_])
    assert_allclose(np.exp(mixture.score_samples(X)), mixture.weights_ @ parts)
    generated = mixture.predict_proba(mixture.sample(20_000, 0)).mean(axis=0)
    assert_allclose(generated, mixture.weights_, atol=0.015)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_model
def test_grid_search_finds_the_number_of_groups(Model):
    model = Model(n_iter=50, n_warmup=20, n_chains=1)
    mixture = RankingMixture(model, n_init=1, random_state=0)
    folds = KFold(3, shuffle=True, random_state=0)
    grid = GridSearchCV(mixture, {"n_components": [1, 2, 3]}, cv=folds)
    scores = grid.fit(planted(Model)).cv_results_["mean_test_score"]
    assert (np.diff(scores) > 0.2).all()


def test_switched_labels_are_matched():
    # With so few voters the centres roam, and the chains' groups change places.
    X = [[2, 1, 3, 4, 5], [2, 5, 4, 3, 1]]
    X = np.repeat([*X, *np.array(X)[:, [1, 0, 2, 3, 4]]], [4, 4, 4, 4], axis=0)
    mixture = RankingMixture(
        MallowsEstimator(n_iter=500), n_init=1, random_state=0
    ).fit(X)
    last = [g.posterior_["central_ranking"][..., 4].mean() for g in mixture.estimators_]
    assert_allclose(sorted(last), [1, 5], atol=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_model
def test_draws_do_not_depend_on_n_jobs(Model):
    model, X = Model(n_iter=20, n_warmup=10, random_state=0), planted(Model)
    fits = [RankingMixture(model, n_init=1, n_jobs=n).fit(X) for n in (1, 2)]
    assert_array_equal(*(fit.posterior_["weights"] for fit in fits))


def fit_with_unlucky_searches(Model, is_unlucky, monkeypatch, n_chains=3):
    """Fit two groups to three camps, with some searches joining the wrong two."""
    X = np.repeat(CENTRES, [300, 300, 40], axis=0)
    X = np.argsort(X + np.random.default_rng(0).normal(0, 1, X.shape)).argsort()
    calls, find_modes = count(), _chain.find_modes

    def search(make, n_init, seed, stop):
        if not is_unlucky(next(calls)):
            return find_modes(make, n_init, seed, stop)
        posterior, rng = make(stop), np.random.default_rng(seed)
        ballots = posterior.people.ballots
        third = kendall_distances(CENTRES[2] * 1.0, ballots, 0.0, stop) < 5
        members = np.array([third, ~third]) * posterior.people.counts
        mode = posterior.climb(_chain._fit_groups(posterior, members, rng), rng)
        return _chain.Search(
            mode.log_density + posterior.log_width(mode.state), mode, []
        )

    monkeypatch.setattr(_chain, "find_modes", search)
    model = Model(n_iter=500, n_warmup=40, n_chains=n_chains)
    return RankingMixture(model, n_init=2, random_state=0).fit(X)


@pytest.mark.filterwarnings("error")
@each_model
@pytest.mark.parametrize("n_chains", [1, 3])
def test_an_unlucky_search_is_overruled_in_silence(Model, n_chains, monkeypatch):
    mixture = fit_with_unlucky_searches(Model, lambda i: i == 0, monkeypatch, n_chains)
    assert mixture.kept_chains_.all() and mixture.weights_[1] > 0.4


def test_a_grouping_that_was_found_only_once_is_used_with_a_warning(monkeypatch):
    with pytest.warns(ConvergenceWarning, match="one of 6 searches.*n_init"):
        mixture = fit_with_unlucky_searches(
            MallowsEstimator, lambda i: i != 0, monkeypatch
        )
    assert mixture.kept_chains_.all() and mixture.weights_[1] > 0.4


@each_model
def test_a_dropped_chain_still_counts_against_every_group(Model, monkeypatch):
    kept = np.array([True, False, True])
    monkeypatch.setattr(_estimator, "agreeing_chains", lambda _: kept)
    mixture = RankingMixture(
        Model(n_iter=20, n_warmup=10, n_chains=3), 3, n_init=1, random_state=0
    )
    with pytest.warns(ConvergenceWarning, match="1 of the 3 chains.*n_init"):
        mixture.fit(planted(Model))
    assert mixture.posterior_["weights"].shape == (3, 20, 3)
    assert_allclose(
        mixture.weights_, mixture.posterior_["weights"][kept].mean(axis=(0, 1))
    )
    for group in mixture.estimators_:
        assert (group.rhat_, group.ess_) == (mixture.rhat_, mixture.ess_)
        assert {draws.shape[:2] for draws in group.posterior_.values()} == {(2, 20)}


@each_model
def test_five_groups_of_unequal_size_are_found_among_many_alternatives(Model):
    rng, sizes = np.random.default_rng(0), [120, 60, 30, 20, 10]
    truth = np.repeat(range(5), sizes)
    X = rng.normal(0, 2, (5, 20))[truth] - rng.gumbel(size=(len(truth), 20))
    model = Model(n_iter=20, n_warmup=10, n_chains=1)
    with pytest.warns(ConvergenceWarning, match="n_iter"):
        mixture = RankingMixture(model, 5, random_state=0).fit(X)
    assert_array_equal(mixture.predict(X), truth)


def test_a_stored_mixture_tells_which_chains_it_kept():
    stored = Path(__file__).parents[2] / "stored" / "estimators-0.1.0.pickle"
    with warnings.catch_warnings(action="ignore"):
        models = [case[0] for case in pickle.loads(stored.read_bytes())]
    mixtures = [model for model in models if isinstance(model, RankingMixture)]
    assert len(mixtures) >= 2
    for mixture in mixtures:
        kept = mixture.posterior_["weights"][mixture.kept_chains_]
        assert_allclose(kept.mean(axis=(0, 1)), mixture.weights_)
