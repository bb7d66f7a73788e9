"""Each form of metric and of prior, against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal

from skpref._sampling._builder import build_chain
from skpref._sampling._chain import run_chain
from skpref._sampling._low_rank import compressed
from skpref._sampling._metric import (
    MAX_DENSE,
    BandedMetric,
    JacobiMetric,
    TriangularMetric,
    as_metric,
)
from skpref._sampling._posterior import Posterior, learn_scales
from skpref._sampling._prior import Factor, Prior

GO = np.zeros(1, dtype=bool)


def autoregression(n, rho=0.9):
    """Return the precision of a stationary series with variance 1."""
    main = np.r_[1, np.full(n - 2, 1 + rho**2), 1]
    bands = [np.full(n - 1, -rho), main, np.full(n - 1, -rho)]
    return sparse.diags_array(bands, offsets=[-1, 0, 1]).tocsr() / (1 - rho**2)


class Noisy:
    """Each parameter is seen once, with a standard normal error."""

    def __init__(self, seen):
        self.seen = seen

    def evaluate(self, points, want_values, want_gradients, stop):
        return -((points - self.seen) ** 2).sum(axis=1) / 2, self.seen - points

    def curvature(self, point, stop):
        return np.ones(len(point))


@given(st.integers(0, 999), st.integers(0, 3), st.booleans())
def test_a_metric_is_a_root_of_the_covariance(seed, bandwidth, banded):
    rng, eye = np.random.default_rng(seed), np.eye(7)
    factor = np.triu(np.tril(rng.normal(size=(7, 7)), bandwidth))
    precision = 100 * (factor.T @ factor + eye)
    if banded:
        metric = BandedMetric(sparse.csr_array(precision), bandwidth)
    else:
        metric = as_metric(precision if bandwidth else precision.diagonal())
    covariance, root = np.linalg.inv(precision), metric.colour(eye).T
    assert_allclose(root @ root.T, covariance, atol=1e-7)
    assert_allclose(metric.pull_back(eye), root, atol=1e-12)
    assert_allclose(metric.whiten(root.T), eye, atol=1e-12)
    assert_allclose(metric.solve(eye[2]), covariance[2], atol=1e-7)
    assert_allclose(metric.variances(), covariance.diagonal(), atol=1e-7)


def test_a_large_dense_metric_multiplies_one_vector_as_it_does_many():
    metric = as_metric(autoregression(300).toarray())
    rows = np.random.default_rng(0).normal(size=(2, 300))
    assert isinstance(metric, TriangularMetric)
    for multiply in metric.colour, metric.pull_back:
        assert_allclose(multiply(rows[0]), multiply(rows)[0], atol=1e-12)
        assert_allclose(multiply(rows[:1]), multiply(rows)[:1], atol=1e-12)


def test_the_form_follows_the_size_and_the_structure():
    small, large = autoregression(MAX_DENSE), autoregression(MAX_DENSE + 1)
    order = np.random.default_rng(0).permutation(MAX_DENSE + 1)
    forms = [type(as_metric(x)) for x in (small, large, large[order][:, order])]
    assert forms == [TriangularMetric, BandedMetric, JacobiMetric]


def test_a_nearly_diagonal_metric_keeps_only_the_directions_that_are_not():
    rng, n = np.random.default_rng(0), 500
    units, eye = rng.uniform(1, 9, n), np.eye(n)
    # All meet all, so only their common level is weakly known.
    precision = units * (100 * (eye - 1 / n) + eye) * units[:, None]
    metric, covariance = compressed(as_metric(precision)), np.linalg.inv(precision)
    root = metric.colour(eye).T
    assert metric.axes.shape == (n, 1)
    assert_allclose(np.linalg.eigvalsh(root.T @ precision @ root), 1, atol=0.01)
    assert_allclose(metric.pull_back(eye), root, atol=1e-12)
    assert_allclose(metric.whiten(root.T), eye, atol=1e-10)
    assert_allclose(metric.variances(), covariance.diagonal(), rtol=0.01)
    series = as_metric(autoregression(n))
    assert compressed(series) is series


def test_a_prior_is_the_product_of_its_factors():
    odd, structure = np.arange(8) % 2 == 1, autoregression(4)
    prior = Prior(8, [Factor(odd, 2.0, structure=structure), Factor(~odd, 0.5)])
    points = np.random.default_rng(0).normal(size=(3, 8))
    lags = np.abs(np.arange(4) - np.arange(4)[:, None])
    expected = multivariate_normal(cov=4 * 0.9**lags).logpdf(points[:, odd])
    expected += multivariate_normal(cov=np.eye(4) / 4).logpdf(points[:, ~odd])
    assert_allclose(np.diff(prior.evaluate(points)[0]), np.diff(expected))


def test_the_scale_of_a_series_maximises_the_evidence():
    rng, n = np.random.default_rng(0), 200
    shape = np.linalg.inv(autoregression(n).toarray())
    seen = rng.multivariate_normal(np.zeros(n), 9 * shape + np.eye(n))
    values, axes = np.linalg.eigh(shape)

    def loss(scale):
        variances = scale**2 * values + 1
        return (np.log(variances) + (seen @ axes) ** 2 / variances).sum()

    prior = Prior(n, [Factor(slice(n), 1.0, "evidence", autoregression(n))])
    learned, _ = learn_scales(Posterior([Noisy(seen)], prior), np.zeros(n), GO)
    best = minimize_scalar(loss, bounds=(0.1, 10)).x
    assert learned.prior.scales[0] == pytest.approx(best, rel=0.06)


def test_a_long_series_is_sampled_with_its_banded_metric():
    rng, n = np.random.default_rng(0), MAX_DENSE + 1
    seen, structure = rng.normal(size=n), autoregression(n)
    posterior = Posterior(
        [Noisy(seen)], Prior(n, [Factor(slice(n), 1, None, structure)])
    )
    chain = build_chain(posterior, np.zeros(n), "auto", None, rng, GO)
    assert isinstance(chain.laplace.metric, BandedMetric)
    draws = run_chain(chain, 50, 400, 0, GO).draws
    covariance = np.linalg.inv(structure.toarray() + np.eye(n))
    errors = (draws - covariance @ seen) / np.sqrt(covariance.diagonal())
    assert abs(errors.mean(axis=0)).max() < 0.3
    assert errors.std() == pytest.approx(1, abs=0.02)
