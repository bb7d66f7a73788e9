"""The kernels and the chain, against formulas."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

from skpref._sampling._chain import run_chain
from skpref._sampling._draws import diagnose
from skpref.choice._mixed_logit import _chain, _panel

GO = np.zeros(1, dtype=bool)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1, 16, 37]), st.sampled_from([0.5, 300]))
def test_each_persons_likelihood_is_the_product_over_their_choices(seed, n, size):
    rng = np.random.default_rng(seed)
    owners, sizes = rng.integers(n, size=50), rng.integers(1, 7, 50)
    counts, differences = (
        rng.uniform(1, 2, 50),
        rng.integers(-8, 8, (sizes.sum(), 3)) / 4,
    )
    situations = _panel.Situations(owners, counts, sizes, differences)
    panel, coefs = (
        _panel.Panel.of(situations, n, np.eye(3), np.zeros(3, bool)),
        rng.normal(0, size, (n, 3)),
    )
    values, gradients = panel.evaluate(coefs)
    rivals = np.split(differences, sizes.cumsum()[:-1])
    logs = [-logsumexp([0, *x @ coefs[i]]) for i, x in zip(owners, rivals, strict=True)]
    assert_allclose(values, np.bincount(owners, counts * logs, n), 1e-11, 1e-11)
    for step, slopes in zip(1e-4 * np.eye(3), gradients.T, strict=True):
        above, below = (panel.evaluate(coefs + x).values for x in (step, -step))
        assert_allclose(slopes, (above - below) / 2e-4, atol=1e-5)


def test_a_log_enters_the_likelihood_by_the_chain_rule():
    rng, logs = np.random.default_rng(0), np.array([False, True, False])
    choices = np.arange(20) % 4, np.ones(20), np.full(20, 2), rng.normal(size=(40, 3))
    plain, panel = (
        _panel.Panel.of(_panel.Situations(*choices), 4, np.eye(3), x)
        for x in (0 * logs, logs)
    )
    points = rng.normal(size=(4, 3))
    coefs, slopes = (np.where(logs, np.exp(points), x) for x in (points, 1))
    assert_allclose(panel.evaluate(points)[0], plain.evaluate(coefs)[0])
    assert_allclose(panel.evaluate(points)[1], plain.evaluate(coefs)[1] * slopes)
    expected = np.einsum("ijn,ni,nj->ijn", plain.information(coefs), slopes, slopes)
    assert_allclose(panel.information(points), expected)
    assert np.isfinite(panel.evaluate(points + 1e9)[0]).all()


class Measurements(NamedTuple):
    """Each parameter of each person is seen once, with normal noise."""

    seen: np.ndarray
    precisions: np.ndarray

    def evaluate(self, points, want_values=True):
        slopes = (self.seen - points) * self.precisions
        return _panel.Fit((slopes * (points - self.seen)).sum(axis=1) / 2, slopes)

    def information(self, points):
        return np.eye(points.shape[1])[..., None] * self.precisions.T


def test_a_leap_solves_with_each_persons_own_matrix():
    rng = np.random.default_rng(0)
    roots, common = rng.normal(size=(19, 4, 4)), np.eye(4) + 0.3
    matrices = roots @ roots.swapaxes(1, 2)
    offsets, momenta, forces = rng.normal(size=(3, 19, 4))
    kicks, drifts = rng.random((2, 19))
    inverses = np.linalg.inv(np.linalg.cholesky(matrices + common))
    pushed = momenta + np.einsum("n,nij,nj->ni", kicks, inverses, forces)
    moved = offsets + np.einsum("n,nji,nj->ni", drifts, inverses, pushed)
    factors = _panel.factorise(_panel.in_lanes(np.moveaxis(matrices, 0, 2)), common)
    _panel.leap(factors, offsets, momenta, forces, kicks, drifts)
    assert_allclose([offsets, momenta], [moved, pushed])


@pytest.mark.parametrize("kind", [_chain.MeanAndScales, _chain.Root])
def test_a_conditionals_gradient_is_that_of_its_value(kind):
    rng = np.random.default_rng(1)
    people = Measurements(rng.normal(size=(7, 4)), rng.uniform(1, 3, (7, 4)))
    prior = _chain.Hyperprior(np.kron(np.eye(2), np.eye(4) + 0.2), np.r_[1.5, 1, 2])
    design = np.c_[np.ones(7), np.arange(-3, 4) / 2]
    chain = _chain.HierarchyChain(people, design, prior, 1, GO)
    chain.initialise(rng, GO)
    chain.advance(2, False, rng, GO)
    part = kind(chain)

    def at(step):
        return part.evaluate(step[None], True, True, GO)

    step, nudges = 0.3 * rng.normal(size=part.size), 1e-5 * np.eye(part.size)
    slopes = [(at(step + x)[0][0] - at(step - x)[0][0]) / 2e-5 for x in nudges]
    assert_allclose(at(step)[1][0], slopes, atol=1e-6)
    assert at(1e-12 * step)[0] == pytest.approx(at(0 * step)[0])


def test_the_chain_agrees_with_weighted_draws_from_the_prior():
    rng, n, scale = np.random.default_rng(2), 200_000, 0.8
    seen = rng.multivariate_normal([1, 0, -1], [[2, 1, 0], [1, 1, 0], [0, 0, 0.1]], 5)
    people = Measurements(seen, rng.uniform(0.5, 1.5, seen.shape))
    precision = np.array([[1.5, 0.3, 0.6], [0.3, 1, 0], [0.6, 0, 1.5]])
    prior = _chain.Hyperprior(precision, np.full(2, scale))
    chain = _chain.HierarchyChain(people, np.ones((5, 1)), prior, 500, GO)
    run = run_chain(chain, 100, 2500, 1, 0, GO)

    # Huang and Wand's own statement of their prior, with the people integrated out.
    means = rng.multivariate_normal(np.zeros(3), np.linalg.inv(precision), n)
    roots = np.sqrt(4 * rng.gamma(0.5, scale**2, (n, 2)))
    z = rng.normal(size=(n, 2, 3))
    covariances = (
        np.linalg.inv(z @ z.swapaxes(1, 2)) * roots[:, None] * roots[..., None]
    )
    logs = np.zeros(n)
    for row, precisions in zip(*people, strict=True):
        total, gaps = covariances + np.diag(1 / precisions[:2]), row - means
        pulls = np.linalg.solve(total, gaps[:, :2, None])[..., 0]
        logs -= (pulls * gaps[:, :2]).sum(axis=1) + precisions[2] * gaps[:, 2] ** 2
        logs -= np.linalg.slogdet(total)[1]
    weights = softmax(logs / 2)
    last = softmax(logs / 2) @ (means[:, :2] + (covariances @ pulls[..., None])[..., 0])

    def quantities(means, flat):
        spreads = np.sqrt(flat[:, [0, 3]])
        correlation = flat[:, 1] / spreads.prod(axis=1)
        return np.c_[means, spreads, correlation, correlation**2, means**2]

    exact = quantities(means, covariances.reshape(n, 4))
    found = quantities(run.draws[:, :3], run.draws[:, 3:])
    errors = (found.mean(axis=0) - weights @ exact) / found.std(axis=0)
    sizes = np.array([diagnose(x[None, :, None])[1] for x in found.T])
    assert (np.abs(errors) < 4 * np.sqrt(1 / sizes + weights @ weights)).all()
    own, _, draws = run.latent
    error = draws[:, -1, :2].std() * np.sqrt(1 / sizes.min() + weights @ weights)
    assert_allclose(own[-1, :2], last, atol=4 * error)
    assert_allclose(draws[:, 0, 2], run.draws[4::5, 2], 1e-6)
    assert stats.kstest(np.sqrt(covariances[:9999, 0, 0]), half_t(scale)).pvalue > 0.01


def half_t(scale):
    return lambda x: 2 * stats.t.cdf(x / scale, 2) - 1
