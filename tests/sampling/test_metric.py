"""Each form of metric and of prior, against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import multivariate_normal

from skpref._sampling._builder import build_chain
from skpref._sampling._chain import run_chain
from skpref._sampling._metric import (
    MAX_DENSE,
    ArrayMetric,
    JacobiMetric,
    as_metric,
)
from skpref._sampling._posterior import Factor, Posterior, Prior, learn_scales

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
def test_a_metric_is_a_root_of_the_covariance(seed, bandwidth, stored_sparse):
    rng, eye = np.random.default_rng(seed), np.eye(7)
    factor = np.triu(np.tril(rng.normal(size=(7, 7)), bandwidth))
    precision = 100 * (factor.T @ factor + eye)
    given = precision if bandwidth else precision.diagonal()
    metric = as_metric(sparse.csr_array(precision) if stored_sparse else given)
    covariance, root = np.linalg.inv(precision), metric.unwhiten(eye).T
    assert_allclose(root @ root.T, covariance, atol=1e-7)
    assert_allclose(metric.pull_back(eye), root, atol=1e-12)
    assert_allclose(metric.whiten(root.T), eye, atol=1e-12)
    assert_allclose(metric.solve(eye[2]), covariance[2], atol=1e-7)
    assert_allclose(metric.variances(), covariance.diagonal(), atol=1e-7)


def test_a_large_dense_metric_is_a_root_for_one_vector_and_for_many():
    precision, eye = autoregression(300).toarray(), np.eye(300)
    metric = as_metric(precision)
    root = metric.unwhiten(eye).T
    assert_allclose(root.T @ precision @ root, eye, atol=0.01)
    assert_allclose(metric.pull_back(eye), root, atol=1e-12)
    for multiply in metric.unwhiten, metric.pull_back:
        assert_allclose(multiply(eye[7]), multiply(eye)[7], atol=1e-12)
        assert_allclose(multiply(eye[:1]), multiply(eye)[:1], atol=1e-12)


def test_a_matrix_too_large_to_factorise_knows_how_wide_it_is():
    forms = [type(as_metric(autoregression(MAX_DENSE + n))) for n in (0, 1)]
    assert forms == [ArrayMetric, JacobiMetric]
    # In units of the diagonal, the slowest wave has a variance of (1 + r²) / (1 - r)².
    widest = (1 + 0.9**2) ** 0.5 / (1 - 0.9)
    assert widest / 2 < as_metric(autoregression(MAX_DENSE + 1)).widest() < widest


def test_a_prior_is_the_product_of_its_factors():
    odd, structure = np.arange(8) % 2 == 1, autoregression(4)
    prior = Prior(8, [Factor(odd, 2.0, structure=structure), Factor(~odd, 0.5)])
    points = np.random.default_rng(0).normal(size=(3, 8))
    lags = np.abs(np.arange(4) - np.arange(4)[:, None])
    expected = multivariate_normal(cov=4 * 0.9**lags).logpdf(points[:, odd])
    expected += multivariate_normal(cov=np.eye(4) / 4).logpdf(points[:, ~odd])
    assert_allclose(np.diff(prior.evaluate(points)[0]), np.diff(expected))


def test_a_learned_scale_maximises_the_evidence():
    rng, n = np.random.default_rng(0), 200
    seen = rng.normal(0, 10**0.5, n)
    prior = Prior(n, [Factor(slice(n), 1.0, "evidence")])
    learned, _ = learn_scales(Posterior([Noisy(seen)], prior), np.zeros(n), GO)
    best = np.sqrt(np.mean(seen**2) - 1)
    assert learned.prior.scales[0] == pytest.approx(best, rel=0.03)


def test_a_long_series_is_sampled_without_a_dense_metric():
    rng, n = np.random.default_rng(0), MAX_DENSE + 1
    seen, structure = rng.normal(size=n), autoregression(n)
    posterior = Posterior(
        [Noisy(seen)], Prior(n, [Factor(slice(n), 1, None, structure)])
    )
    chain = build_chain(posterior, np.zeros(n), "auto", None, rng, GO)
    assert isinstance(chain.laplace.metric, JacobiMetric)
    draws = run_chain(chain, 50, 800, 1, 0, GO).draws
    covariance = np.linalg.inv(structure.toarray() + np.eye(n))
    errors = (draws - covariance @ seen) / np.sqrt(covariance.diagonal())
    assert abs(errors.mean(axis=0)).max() < 0.3
    assert errors.std() == pytest.approx(1, abs=0.02)
