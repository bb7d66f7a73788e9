"""What the models do alike, because they share the posterior layer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict

from skpref import (
    MallowsEstimator,
    PlackettLuceEstimator,
    PlackettLuceRanker,
    RankingMixture,
)
from skpref._sampling import _hamiltonian
from skpref.datasets import load_sample_ballots
from skpref.ranking._mixture import _chain

SHORT = {"n_iter": 200, "n_warmup": 50, "n_chains": 2, "random_state": 0}


@pytest.mark.parametrize("size", [2, 11, 25])
def test_the_ranker_takes_ties_of_any_size_as_plackett_luce_does(size):
    rng, m, n = np.random.default_rng(0), size + 3, 600 if size == 2 else 60
    strengths, X = rng.normal(0, 0.5, m), rng.normal(size=(n, 1))
    places = (-strengths - rng.gumbel(size=(n, m))).argsort().argsort()
    y = np.where((places > 0) & (places <= size), 1, places)
    ranker = PlackettLuceRanker(prior_scale=0.5, n_iter=20, n_warmup=10, n_chains=1)
    with pytest.warns(ConvergenceWarning, match="too short"):
        ranker.set_params(random_state=0).fit(X, y)
    intercepts, slopes = ranker.posterior_["intercept"][0], ranker.posterior_["coef"][0]
    chances = [
        np.exp(PlackettLuceEstimator.from_parameters(np.exp(a + b @ X[0])).score(y[:1]))
        for a, b in zip(intercepts, slopes, strict=True)
    ]
    assert ranker.score(X[:1], y[:1]) == pytest.approx(np.log(np.mean(chances)))
    assert np.corrcoef(ranker.intercept_, strengths)[0, 1] > 0.8


def choices(n, scale):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(n, 20)), rng.normal(0, scale, (20, 3))
    best = (X @ coef + rng.gumbel(size=(n, 3))).argmax(axis=1)
    return X, np.array(["tram", "bus", "car"])[best]


def test_first_choices_have_classes_and_rankings_have_none():
    X, y = choices(600, 0.2)
    ranker = PlackettLuceRanker(**SHORT)
    assert not hasattr(ranker, "classes_")
    assert ranker.fit(X[:, :2], y).classes_.tolist() == ["bus", "car", "tram"]
    chances = cross_val_predict(ranker, X[:, :2], y, cv=2, method="predict_proba")
    assert chances.shape == (600, 3)
    assert not hasattr(ranker.fit(X[:, :2], X[:, 2:5].argsort()), "classes_")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_rankers_prior_scale_is_learned_and_helps_with_weak_features():
    X, y = choices(3300, 0.15)
    auto, fixed = (
        PlackettLuceRanker(prior_scale=scale, **SHORT).fit(X[:300], y[:300])
        for scale in ("auto", 2.5)
    )
    assert (auto.prior_scale_, fixed.prior_scale_) == (pytest.approx(0.15, 0.4), 2.5)
    losses = [log_loss(y[300:], x.predict_proba(X[300:])) for x in (auto, fixed)]
    assert losses[0] < losses[1] - 0.01


@pytest.mark.parametrize("Model", [MallowsEstimator, PlackettLuceEstimator])
def test_a_mixtures_summary_stacks_its_groups(Model):
    X = pd.DataFrame([[1, 2, 3], [3, 2, 1]], columns=list("abc"))
    mixture = RankingMixture(Model(**SHORT), n_init=1).fit(X, sample_weight=[300, 100])
    table = mixture.summary(0.8)
    assert table.index.names == ["group", "alternative"]
    assert table.loc[1].index.tolist() == list("cba")
    own = mixture.estimators_[1].summary(0.8)
    assert_array_equal(table.loc[1][own.columns], own)
    # The groups are all but certain, so the proportion has a beta posterior.
    assert_allclose(table.loc[0, "a"].iloc[-3:], [0.749, 0.721, 0.776], atol=0.01)


def test_a_mixture_warns_about_divergences(monkeypatch):
    def too_long(step=0.5, tune=False):
        return _hamiltonian.Integrator(1e4 if step != 0.5 else step, 1e4)

    monkeypatch.setattr(_chain, "Integrator", too_long)
    mixture = RankingMixture(PlackettLuceEstimator(**SHORT), n_init=1)
    with pytest.warns(ConvergenceWarning, match="Hamiltonian paths diverged"):
        mixture.fit(load_sample_ballots().data)
