import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture
from skpref.ranking._kendall import kendall_distances
from skpref.ranking._mixture import _chain, _search
from skpref.ranking._mixture._labels import match_labels

CENTRES = np.array(
    [[1, 2, 3, 4, 5, 6, 7], [7, 5, 6, 4, 1, 3, 2], [6, 7, 1, 2, 5, 4, 3]]
)
SIZES, STOP = [450, 300, 150], np.zeros(1, bool)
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
    rng = np.random.default_rng(0)
    switched = rng.permuted(np.tile([0, 1, 2], (50, 1)), axis=1)
    points = np.eye(3)[switched] + rng.normal(0, 0.1, (50, 3, 3))
    labels = match_labels(points, np.full((50, 3), 1 / 3), pivot=7)
    assert (np.take_along_axis(switched, labels, axis=1) == switched[7]).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_model
def test_draws_do_not_depend_on_n_jobs(Model):
    model, X = Model(n_iter=20, n_warmup=10, random_state=0), planted(Model)
    fits = [RankingMixture(model, n_init=1, n_jobs=n).fit(X) for n in (1, 2)]
    assert_array_equal(*(fit.posterior_["weights"] for fit in fits))


@each_model
def test_a_dropped_chain_still_counts_against_every_group(Model, monkeypatch):
    # Two groups for three camps: the second search is made to join the wrong two.
    X = np.repeat(CENTRES, [300, 300, 40], axis=0)
    X = np.argsort(X + np.random.default_rng(0).normal(0, 1, X.shape)).argsort()
    search, calls = _chain.find_modes, []

    def unlucky(posterior, n_init, rng):
        calls.append(None)
        if len(calls) != 2:
            return search(posterior, n_init, rng)
        ballots = posterior.people.ballots
        third = kendall_distances(CENTRES[2] * 1.0, ballots, 0.0, STOP) < 5
        members = np.array([third, ~third]) * posterior.people.counts
        return [posterior.climb(_search._fit_groups(posterior, members, rng), rng)]

    monkeypatch.setattr(_chain, "find_modes", unlucky)
    model = Model(n_iter=200, n_warmup=40, n_chains=3)
    with pytest.warns(ConvergenceWarning, match="1 of the 3 chains.*n_init"):
        mixture = RankingMixture(model, n_init=2, random_state=0).fit(X)
    assert mixture.kept_chains_.tolist() == [True, False, True]
    assert mixture.weights_[1] > 0.4
    assert mixture.rhat_ > 1.3
    assert mixture.posterior_["weights"].shape == (3, 200, 2)
    for group in mixture.estimators_:
        assert (group.rhat_, group.ess_) == (mixture.rhat_, mixture.ess_)
        assert {draws.shape[:2] for draws in group.posterior_.values()} == {(2, 200)}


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
