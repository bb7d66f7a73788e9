import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skpref._compile._elementary import exp_in_place, log_in_place

RNG = np.random.default_rng(0)


def applied(function, values):
    values = np.array(values, float)
    function(values)
    return values


def test_exponentials_equal_numpy_s():
    x = np.r_[RNG.uniform(-708, 709, 5001), RNG.normal(size=5000), 0, -708, 709]
    assert_allclose(applied(exp_in_place, x), np.exp(x), rtol=5e-16)


def test_exponentials_out_of_range_are_zero_or_infinite():
    x = np.tile([-np.inf, -1e300, -709, 710, 1e300, np.inf, np.nan], 9)
    expected = np.tile([0, 0, 0, np.inf, np.inf, np.inf, np.nan], 9)
    assert_array_equal(applied(exp_in_place, x), expected)


def test_logarithms_equal_numpy_s():
    x = np.exp(np.r_[RNG.uniform(-708, 709, 5001), RNG.normal(size=5000), 0, 1e-9])
    x = np.r_[x, np.nan, 0.5**0.5, 2**0.5]
    assert_allclose(applied(log_in_place, x), np.log(x), rtol=1e-15)
