"""A stray value must not set a feature's scale."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from skpref import BradleyTerryClassifier, PlackettLuceRanker
from skpref._data._units import centre, unit_factors

NAMES = np.array(["x"], dtype=object)


@given(st.integers(1, 150), st.sampled_from([999, -9999, 2.0**63]), st.floats(-50, 50))
def test_strays_leave_the_centre_and_the_scale_alone(n_strays, stray, origin):
    x, weights = np.random.default_rng(0).normal(origin, 1, (1, 400)), np.ones(400)
    x[0, :n_strays] = stray
    mean = centre(x, weights)
    with pytest.warns(UserWarning, match="'x' have values over 50 times"):
        factor = unit_factors(x - mean, weights, NAMES)
    assert [*mean, *1 / factor] == pytest.approx(
        [x[0, n_strays:].mean(), x[0, n_strays:].std()]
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
@pytest.mark.filterwarnings("error")
def test_rare_flags_and_skewed_values_are_no_strays(x):
    x, weights = x[None].astype(float), np.ones(1000)
    mean = centre(x, weights)
    assert [*mean, *1 / unit_factors(x - mean, weights, NAMES)] == pytest.approx(
        [x.mean(), x.std()]
    )


@pytest.mark.parametrize("kind", ["plain", "advantage", "laplace", "ranker", "varying"])
def test_one_stray_does_not_erase_an_effect(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = rng.logistic(1.3 * x) > 0
    x[y.argmax()] = 9999
    expected = LogisticRegression(C=1e4, tol=1e-9).fit(x[:, None], y).coef_[0, 0]
    short = {"n_iter": 200, "n_chains": 2, "random_state": 0}
    with pytest.warns(UserWarning, match="as far out as usual"):
        if kind == "ranker":
            found = np.diff(
                PlackettLuceRanker(**short).fit(x[:, None], y * 1).coef_[:, 0]
            )
        elif kind == "varying":
            model = PlackettLuceRanker(varying={"z": [0, 1]}, **short)
            found = model.fit(np.c_[0 * x, x], y * 1).shared_coef_
        else:
            inference = "laplace" if kind == "laplace" else "auto"
            model = BradleyTerryClassifier(
                advantage=kind == "advantage", inference=inference, **short
            )
            found = model.fit(np.c_[0 * x, 0 * x + 1, x], y).coef_
    assert found == pytest.approx([expected], abs=0.1)
