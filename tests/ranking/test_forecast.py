from itertools import permutations

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture

CENTRE, WEIGHTS, NAMES = np.array([2, 4, 1, 3]), np.array([3, 1, 9, 2]), list("abcd")


def enumerated(probability, shown, field):
    """Sum the probability of every order of `shown` by the places within `field`."""
    out = np.zeros((len(field), len(field)))
    for ranks in permutations(range(len(shown))):
        ballot = np.full(4, nan)
        ballot[shown] = ranks
        out[ballot[field].argsort(), range(len(field))] += probability(ballot)
    return out


@pytest.mark.parametrize("unranked", ["unknown", "last"])
def test_places_match_enumeration(unranked):
    field = [3, 2, 1]
    shown = field if unranked == "unknown" else [0, 1, 2, 3]
    for model, probability in [
        (
            MallowsEstimator.from_parameters(CENTRE, 0.5, unranked=unranked),
            lambda x: oracles.mallows_probability(x, CENTRE, 0.5, unranked),
        ),
        (
            PlackettLuceEstimator.from_parameters(WEIGHTS, unranked=unranked),
            lambda x: oracles.luce_probability(x, WEIGHTS, unranked),
        ),
    ]:
        table = model.forecast(field)
        assert table.index.tolist() == field and table.columns.tolist() == [1, 2, 3]
        assert_allclose(table, enumerated(probability, shown, field), atol=0.002)


def test_a_forecast_averages_over_the_posterior():
    X = pd.DataFrame([[2, 4, 1, 3]], columns=NAMES)
    model = PlackettLuceEstimator(alpha=0.5, n_iter=500, random_state=0).fit(X)
    draws, everyone = model.posterior_["weights"].reshape(-1, 4).T, [0, 1, 2, 3]
    averaged, at_the_mean = (
        enumerated(
            lambda x, w=w: np.mean(oracles.luce_probability(x, w, "unknown")),
            everyone,
            everyone,
        )
        for w in (draws, model.weights_)
    )
    assert np.abs(averaged - at_the_mean).max() > 0.02
    assert_allclose(model.forecast().loc[NAMES], averaged, atol=0.002)


def test_a_mixture_forecasts_each_camp_by_its_size():
    model = RankingMixture(MallowsEstimator(n_iter=200), random_state=0)
    model.fit([[1, 2, 3, 4], [4, 3, 2, 1]], sample_weight=[3000, 1000])
    expected = 0.75 * np.eye(3) + 0.25 * np.eye(3)[::-1]
    assert_allclose(model.forecast([0, 1, 3]), expected, atol=0.005)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (["a", "z"], "'z'.*Choose from 'a'"),
        (["a", "a"], "twice"),
        ([], "at least one"),
        ("ab", "list of names"),
        ([True, False, True, True], "mask"),
    ],
)
def test_a_wrong_field_is_refused(field, message):
    model = PlackettLuceEstimator.from_parameters(WEIGHTS, feature_names=NAMES)
    with pytest.raises((ValueError, TypeError), match=message):
        model.forecast(field)
