"""Sparse factors, solves and learned scales, against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from skpref._sampling import _metric
from skpref._sampling._propagation import LatentModel, Propagation, Search, Sites
from skpref._sampling._sparse import Partition, Precision, SparseMetric

GO = np.zeros(1, dtype=bool)


@given(st.integers(0, 999), st.integers(1, 14), st.floats(0, 0.5))
def test_a_sparse_factor_solves_draws_and_inverts(seed, size, density):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(size, size)) * (rng.random((size, size)) < density)
    rows = sparse.csr_array(np.vstack([rows, np.eye(size)]))
    matrix = rows.T @ rows
    metric, inverse = SparseMetric.of(matrix), np.linalg.inv(matrix.toarray())
    z, pattern = rng.normal(size=(3, size)), metric.pattern
    assert_allclose(metric.solve(z), z @ inverse, atol=1e-10)
    assert_allclose(metric.whiten(metric.unwhiten(z)), z, atol=1e-10)
    assert_allclose(metric.variances(), inverse.diagonal())
    gram = pattern.lower(pattern.gram(rows, np.ones(2 * size)))
    assert_allclose(gram.toarray(), np.tril(matrix.toarray()), atol=1e-10)
    forms = pattern.forms(metric.covariances(), rows, rows)
    assert_allclose(forms, (rows @ inverse @ rows.T).diagonal(), atol=1e-10)


def regression():
    """Normal data with two crossed sets of effects, and an intercept."""
    rng, n = np.random.default_rng(0), 300
    each = sparse.eye_array(60, format="csr")
    design = each[rng.integers(40, size=n)] + each[rng.integers(40, 60, n)]
    y = design @ rng.normal(0, np.repeat([0.6, 2], [40, 20])) + rng.normal(size=n)

    def match(cavities, shapes):
        none = np.empty((0, n)), np.empty(0), np.empty((0, 0))
        return Sites(y, np.zeros(n), np.ones(n), *none)

    def root(logs):
        return sparse.diags_array(
            np.r_[np.exp(-logs).repeat([40, 20]), 1], format="csr"
        )

    blocks = np.arange(60)
    return LatentModel(design, np.ones((1, n)), match, 1.0, blocks, blocks), root, y


@pytest.mark.parametrize("refitted", [[], [0]])
@pytest.mark.parametrize(("max_dense", "error"), [(1000, 0.2), (0, 0.7)])
def test_scales_maximise_the_evidence_of_normal_data(
    refitted, max_dense, error, monkeypatch
):
    monkeypatch.setattr(_metric, "MAX_DENSE", max_dense)
    model, root, y = regression()
    whole = np.c_[model.design.toarray(), model.dense.T]

    def loss(logs):
        covariance = whole / root(logs).diagonal() ** 2 @ whole.T + np.eye(len(y))
        return logs @ logs / 2 - multivariate_normal.logpdf(y, cov=covariance)

    best = minimize(loss, [-0.5, 0.7], tol=0.01).x
    steps = 0.05 * np.eye(2)
    bends = [
        (loss(best + x) + loss(best - x) - 2 * loss(best)) / 0.05**2 for x in steps
    ]
    start, priors = np.array([2.0, -2]), np.tile([0.0, 1], (2, 1))
    search = Search(Propagation(model, root(start)), root, priors, GO)
    learned = search.run(start, refitted)
    assert learned.settled
    assert_allclose((learned.logs - best) * np.sqrt(bends), 0, atol=error)
    assert_allclose((learned.root**2).sum(axis=1) * bends, 1, atol=0.3)
    prior_precision = np.diag(root(learned.logs).diagonal() ** 2)
    mean = np.linalg.solve(whole.T @ whole + prior_precision, whole.T @ y)
    assert_allclose(whole @ learned.fit.mean, whole @ mean, atol=0.02)


@pytest.mark.parametrize(("max_dense", "error"), [(1000, 1e-6), (0, 0.3)])
def test_variances_come_from_an_inverse_or_from_few_draws(
    max_dense, error, monkeypatch
):
    monkeypatch.setattr(_metric, "MAX_DENSE", max_dense)
    model, root, y = regression()
    root, rng = root(np.zeros(2)), np.random.default_rng(0)
    parts = Partition.of(model.design, model.blocks, root)
    weights, none = rng.exponential(size=len(y)), np.empty((0, 0))
    precision = Precision(model.design, model.dense, weights, none, root, parts)
    covariance = precision.covariance(lambda x: x, np.ones(61), rng, GO)
    whole, each = (
        np.c_[model.design.toarray(), model.dense.T],
        sparse.eye_array(61).tocsr(),
    )
    variances = np.linalg.inv(whole.T * weights @ whole + np.eye(61)).diagonal()
    assert_allclose(covariance.covariances(each, each), variances, rtol=error)
    assert np.mean(covariance.covariances(each, each) / variances) == pytest.approx(
        1, error / 5
    )
