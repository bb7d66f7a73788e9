"""A stray value must decide neither a feature's scale nor its coefficient."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

from skpref import BradleyTerryClassifier, MixedLogitClassifier, PlackettLuceRanker
from skpref._data._units import centre, pull_in_strays, unit_factors

NAMES = np.array(["x"], dtype=object)
KINDS = ["plain", "advantage", "laplace", "ranker", "varying", "survey"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@given(st.integers(1, 150), st.sampled_from([999, -9999, 2.0**63]), st.floats(-50, 50))
def test_far_values_leave_the_centre_and_the_scale_alone(n_far, far, origin):
    x, weights = np.random.default_rng(0).normal(origin, 1, (1, 400)), np.ones(400)
    x[0, :n_far] = far
    mean = centre(x, weights)
    assert [*mean, *1 / unit_factors(x - mean, weights, NAMES)] == pytest.approx(
        [x[0, n_far:].mean(), x[0, n_far:].std()]
    )


@pytest.mark.parametrize(
    "x",
    [
        np.arange(1000) == 0,
        np.arange(1000),
        np.r_[1, np.arange(999) % 7 * 1e-16],
        np.random.default_rng(0).exponential(size=1000),
    ],
)
def test_rare_flags_and_skewed_values_count_in_full(x):
    x, weights = x[None].astype(float), np.ones(1000)
    mean = centre(x, weights)
    assert [*mean, *1 / unit_factors(x - mean, weights, NAMES)] == pytest.approx(
        [x.mean(), x.std()]
    )
    assert_array_equal(pull_in_strays(x, weights, NAMES), x)


@given(st.integers(0, 999), st.integers(5, 500))
def test_long_tails_and_far_clusters_are_never_refused(seed, n):
    rng = np.random.default_rng(seed)
    prices = rng.normal(20_000, 100, n) * (rng.random(n) < 0.8)
    fares = rng.normal(np.where(rng.random(n) < 0.8, 5, 900))
    x = np.array([rng.lognormal(0, 3, n), rng.standard_cauchy(n), prices, fares])
    changed = pull_in_strays(x, np.ones(n), np.arange(4)) != x
    assert changed.sum(axis=1).max() <= 3


def effect(kind, x, y):
    """Fit a logistic regression of y on x, as each model writes it."""
    short = {"n_iter": 300, "n_chains": 2, "random_state": 0}
    if kind == "ranker":
        return np.diff(PlackettLuceRanker(**short).fit(x[:, None], y * 1).coef_[:, 0])
    if kind == "varying":
        model = PlackettLuceRanker(varying={"z": [0, 1]}, **short)
        return model.fit(np.c_[0 * x, x], y * 1).shared_coef_
    if kind == "survey":
        X = pd.DataFrame({"task": [*range(len(x))] * 2, "x": np.r_[x + 1, 0 * x + 1]})
        return MixedLogitClassifier(task="task", **short).fit(X, np.r_[y, ~y]).coef_
    inference = "laplace" if kind == "laplace" else "auto"
    model = BradleyTerryClassifier(
        advantage=kind == "advantage", inference=inference, **short
    )
    return model.fit(np.c_[0 * x, 0 * x + 1, x], y).coef_


def regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    return x, rng.logistic(1.3 * x) > 0


@pytest.mark.parametrize("won", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_one_stray_does_not_erase_an_effect(kind, won):
    x, y = regression()
    expected = LogisticRegression(C=1e4).fit(x[:, None], y).coef_[0, 0]
    x[(y == won).argmax()] = 9999
    # The coefficient's standard error is 0.15.
    assert effect(kind, x, y) == pytest.approx([expected], abs=0.15)


@pytest.mark.parametrize("kind", KINDS)
def test_a_recurring_code_is_refused(kind):
    x, y = regression()
    x[::20] = -9999
    with pytest.raises(ValueError, match=r"is -999.*a column of its own"):
        effect(kind, x, y)


def test_a_column_of_its_own_gets_past_the_refusal():
    (x, y), far = regression(), np.arange(400) % 20 == 0
    model = BradleyTerryClassifier(inference="laplace", random_state=0)
    model.fit(np.c_[0 * x, 0 * x + 1, x * ~far, 9999 * far], y)
    peer = LogisticRegression(C=1e4).fit(x[~far, None], y[~far])
    assert model.coef_[0] == pytest.approx(peer.coef_[0, 0], abs=0.05)


@pytest.mark.parametrize("x", [np.arange(400) % 4 > 0, np.arange(400) % 5])
def test_a_stray_among_flags_or_counts_is_the_largest_of_them(x):
    (_, y), model = regression(), BradleyTerryClassifier(inference="laplace")
    found, expected = (
        model.set_params(random_state=0)
        .fit(np.c_[0 * x, 0 * x + 1, np.r_[first, x[1:]]], y)
        .coef_
        for first in (9999, x.max())
    )
    assert found == pytest.approx(expected, abs=1e-6)
