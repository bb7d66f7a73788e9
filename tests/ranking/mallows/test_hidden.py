"""Ballots that are parts of full rankings."""

import pickle
import warnings

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from skpref import (
    ContextualPlackettLuceEstimator,
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BRIEF = {"n_iter": 60, "n_warmup": 30, "n_chains": 1, "random_state": 0}


def subsets(X, size):
    shown = np.random.default_rng(0).random(X.shape).argsort() < size
    return np.where(shown, X, nan)


@pytest.fixture(scope="module")
def triples():
    truth = MallowsEstimator.from_parameters(range(10), 0.78)
    return subsets(truth.sample(3000, random_state=0), 3)


def test_from_triples_hidden_recovers_phi_and_unknown_does_not(triples):
    hidden = MallowsEstimator(unranked="hidden", **BRIEF).fit(triples)
    assert hidden.phi_ == pytest.approx(0.78, abs=0.015)
    assert MallowsEstimator(unranked="unknown", **BRIEF).fit(triples).phi_ < 0.6


def test_sampled_hidden_ranks_recover_phi_among_many_alternatives():
    truth = MallowsEstimator.from_parameters(range(24), 0.75)
    X = subsets(truth.sample(300, random_state=0), 8)
    model = MallowsEstimator(unranked="hidden", **BRIEF).fit(X)
    assert model.proposal_ == "swap"
    assert model.phi_ == pytest.approx(0.75, abs=0.02)
    assert np.abs(model.central_ranking_ - truth.central_ranking_).max() <= 2


def test_triples_of_real_rankings_score_them_nearly_as_well(real_ballots):
    X = real_ballots("00028-00000001.soi")
    X = X[~np.isnan(X).any(axis=1)]
    full, hidden = (
        MallowsEstimator(unranked="hidden", **BRIEF).fit(Y).score(X)
        for Y in (X, subsets(X, 3))
    )
    assert full - hidden < 0.1 * (full + np.log(120))


@pytest.mark.parametrize("phi", [0.01, 0.6, 0.95])
def test_estimated_scores_keep_to_their_stated_error(phi):
    # Unseen alternatives that the centre puts last change nothing, but forbid the sum.
    small, model = (
        MallowsEstimator.from_parameters(range(m), phi, unranked="hidden")
        for m in (14, 50)
    )
    X = subsets(np.random.default_rng(0).integers(1, 40, (30, 14)), 5)
    exact, X = small.score_samples(X), np.c_[X, np.full((30, 36), nan)]
    estimated = model.score_samples(X)
    assert 0 < np.sqrt(np.mean((estimated - exact) ** 2)) < 0.03
    assert model.score_samples(X[7:8]) == estimated[7]


@pytest.mark.parametrize("distance", ["kendall", "footrule"])
def test_the_orders_of_a_triple_sum_to_one_in_a_large_field(distance, monkeypatch):
    # Orders so unlikely that they underflow are simulated, and add nothing to the sum.
    monkeypatch.setattr("skpref.ranking._impute._MAX_CELLS", 2**18)
    X = np.full((6, 100), nan)
    X[:, [3, 50, 90]] = [
        [1, 2, 3],
        [1, 3, 2],
        [2, 1, 3],
        [2, 3, 1],
        [3, 1, 2],
        [3, 2, 1],
    ]
    for phi in 1e-6, 0.97:
        scores = MallowsEstimator.from_parameters(
            range(100), phi, distance=distance, unranked="hidden"
        ).score_samples(X)
        assert np.isfinite(scores).all()
        assert np.exp(scores).sum() == pytest.approx(1, rel=1e-9)


def test_hidden_is_unknown_for_plackett_luce_and_refused_by_the_contextual_model(
    triples,
):
    unknown, hidden = (
        PlackettLuceEstimator(unranked=x, **BRIEF).fit(triples[:100]).weights_
        for x in ("unknown", "hidden")
    )
    assert_array_equal(unknown, hidden)
    with pytest.raises(
        ValueError, match="one of 'auto', 'unknown', 'last'; got 'hidden'"
    ):
        ContextualPlackettLuceEstimator(unranked="hidden").fit(triples)


@pytest.mark.parametrize("mixture", [False, True])
def test_unknown_warns_of_a_field_much_larger_than_it_saw(
    mixture, triples, monkeypatch
):
    monkeypatch.setattr("skpref.ranking._base._N_RANKS", 1)
    model = MallowsEstimator(unranked="unknown", **BRIEF)
    model = RankingMixture(model, n_init=1) if mixture else model
    model.fit(triples[:100])
    for ask in (
        lambda: model.score([range(1, 11)]),
        lambda: model.sample(complete=True),
        lambda: model.forecast(range(6)),
        lambda: model.impute(triples[:1]),
    ):
        with pytest.warns(UserWarning, match="at most 3.*unranked='hidden'"):
            ask()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.score(triples), model.sample(), model.forecast(range(4))


def test_the_model_stays_what_was_fitted(triples):
    model = MallowsEstimator(unranked="hidden", **BRIEF).fit(triples[:50])
    before = model.score_samples(triples[:9])
    model.set_params(unranked="last", distance="hamming")
    assert_allclose(
        pickle.loads(pickle.dumps(model)).score_samples(triples[:9]), before
    )
