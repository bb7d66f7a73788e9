"""Expected full rankings, against enumeration."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from skpref import (
    ContextualPlackettLuceEstimator,
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
)

KINDS = "kendall", "footrule", "spearman", "hamming", "cayley", "luce", "contextual"
each_kind = pytest.mark.parametrize("kind", KINDS)
each_meaning = pytest.mark.parametrize("unranked", ["unknown", "last"])


def random_model(kind, m, unranked, rng):
    if kind == "luce":
        weights = rng.lognormal(size=m)
        return PlackettLuceEstimator.from_parameters(weights, unranked=unranked)
    if kind != "contextual":
        centre, phi = np.roll(np.arange(m), 1), rng.uniform(0.3, 0.95)
        return MallowsEstimator.from_parameters(
            centre, phi, distance=kind, unranked=unranked
        )
    names = "stage chosen chosen_mean previous previous_by_stage previous_by_length"
    effects = {name: rng.normal(0, 0.4, (m, m)) for name in names.split()}
    effects["length"] = rng.normal(0, 0.4, (m + 1, m))
    return ContextualPlackettLuceEstimator.from_parameters(
        rng.lognormal(size=m), effects=effects, unranked=unranked
    )


def enumerated(model, X, unranked):
    """Other tests hold the scores of full rankings against their formulas."""
    law = np.exp(model.score_samples(oracles.all_rankings(X.shape[1]) + 1))
    return [oracles.expected_ranks(law, x, unranked) for x in X]


def some_ballots(seed, m):
    rng, X = np.random.default_rng(seed), oracles.random_ballots(seed, 9, m)
    X[:4] = np.where(np.isnan(X[:4]), nan, rng.random((4, m)).argsort() + 1)
    X[4], X[5] = rng.permutation(m) + 1, nan
    return X


@each_kind
@each_meaning
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), m=st.integers(2, 6))
def test_imputations_equal_enumeration(kind, unranked, seed, m):
    model = random_model(kind, m, unranked, np.random.default_rng(seed))
    X = some_ballots(seed, m)
    assert_allclose(model.impute(X), enumerated(model, X, unranked), atol=1e-8)


@each_kind
@each_meaning
def test_simulation_keeps_to_its_stated_error(kind, unranked, monkeypatch):
    for limit in "_impute.MAX_STATES", "_mallows._predict.MAX_STATES":
        monkeypatch.setattr(f"skpref.ranking.{limit}", 0)
    monkeypatch.setattr("skpref.ranking._mallows._predict.MAX_WORK", 0)
    model = random_model(kind, 6, unranked, np.random.default_rng(1))
    X = some_ballots(3, 6)
    found = model.impute(X)
    errors = (found - enumerated(model, X, unranked)) / (6 / 200)
    assert errors.std() < 1
    assert np.abs(errors).max() < 4
    assert_array_equal(model.impute(X[6:8]), found[6:8])


@pytest.mark.parametrize(
    "group",
    [
        PlackettLuceEstimator(unranked="unknown"),
        MallowsEstimator(unranked="unknown"),
        MallowsEstimator(distance="footrule", unranked="last"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_mixture_weighs_its_groups_by_the_ballot(group):
    camps = [[1, 2, 3, 4], [2, 1, 3, 4], [4, 3, 2, 1], [3, 4, 2, 1], [1, 3, 2, 4]]
    group.set_params(n_iter=20, n_warmup=20, n_chains=1)
    mixture = RankingMixture(group, n_init=1, random_state=0)
    mixture.fit(camps, sample_weight=[9, 5, 6, 3, 4])
    X = some_ballots(0, 4)
    assert_allclose(
        mixture.impute(X), enumerated(mixture, X, group.unranked), atol=1e-8
    )


def test_a_frame_keeps_its_labels():
    model = PlackettLuceEstimator.from_parameters(
        [1, 1, 1], unranked="last", feature_names=["a", "b", "c"]
    )
    X = pd.DataFrame([[nan, 7, nan], [30, 10, 20]], ["ann", "bo"], ["a", "b", "c"])
    expected = pd.DataFrame([[2.5, 1, 2.5], [3, 1, 2]], X.index, X.columns, dtype=float)
    pd.testing.assert_frame_equal(model.impute(X), expected, check_exact=True)
    with pytest.raises(ValueError, match="feature names"):
        model.impute(X[["b", "a", "c"]])
    with pytest.raises(NotFittedError):
        PlackettLuceEstimator().impute(X)


@pytest.mark.parametrize("distance", KINDS[:5])
def test_an_impossible_ballot_gets_the_limit_of_small_phi(distance):
    X = [[3, nan, 2, nan, 1], [nan, 2, nan, 1, nan]]
    unanimous, nearly = (
        MallowsEstimator.from_parameters(
            range(5), phi, distance=distance, unranked="unknown"
        ).impute(X)
        for phi in (0, 1e-7)
    )
    assert_allclose(unanimous, nearly, atol=1e-5)


def test_a_simulation_that_misses_its_error_warns():
    model = MallowsEstimator.from_parameters(range(200), 0.95, unranked="hidden")
    ballot = np.where(np.arange(200) % 2, nan, 200 - np.arange(200))
    with pytest.warns(ConvergenceWarning, match="standard error"):
        model.impute([ballot])
