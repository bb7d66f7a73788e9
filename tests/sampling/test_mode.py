"""The mode finder, on densities whose mode is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from skpref._sampling._density import approximate, find_mode
from skpref._sampling._metric import ArrayMetric

GO = np.zeros(1, dtype=bool)


class MixedLogGamma:
    """Logarithms of gamma variables, seen through a matrix."""

    def __init__(self, shapes, matrix):
        self.shapes, self.matrix, self.n_calls = shapes, matrix, 0

    def evaluate(self, points, want_values, want_gradients, stop):
        self.n_calls += 1
        logs = points @ self.matrix
        terms = self.shapes * (logs - np.exp(logs - 3))
        return terms.sum(1), (self.shapes * -np.expm1(logs - 3)) @ self.matrix.T


@given(st.integers(0, 999), st.sampled_from([1, 1e6, 1e14]))
def test_the_mode_is_found_with_few_voters_and_with_very_many(seed, voters):
    rng = np.random.default_rng(seed)
    shapes, matrix = voters * 10 ** rng.random(5), np.eye(5) + rng.random((5, 5)) / 4
    laplace = approximate(MixedLogGamma(shapes, matrix), rng.normal(size=5), GO)
    assert np.linalg.norm((laplace.mode @ matrix - 3) * np.sqrt(shapes)) < 0.05
    covariance = np.linalg.inv(matrix * shapes @ matrix.T)
    assert_allclose(laplace.metric.variances(), covariance.diagonal(), rtol=0.3)


def test_a_curved_valley_is_followed_far_from_the_start():
    class Valley:
        def evaluate(self, points, *_):
            x = points.T / 50
            return -100 * rosen(x), -2 * rosen_der(x).T

    mode = find_mode(Valley(), np.array([-60.0, 50]), ArrayMetric.of(np.ones(2)), GO)[1]
    assert_allclose(mode, 50, rtol=0.01)


def test_a_hopeless_climb_is_given_up():
    density, metric = MixedLogGamma(np.ones(2), np.eye(2)), ArrayMetric.of(np.ones(2))
    assert find_mode(density, np.full(2, 2.0), metric, GO)[0] == pytest.approx(4, 1e-4)
    density.n_calls = 0
    find_mode(density, np.full(2, 2.0), metric, GO, floor=100)
    assert density.n_calls == 1
