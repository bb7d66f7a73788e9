from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from skpref._sampling._chain import run_chain
from skpref._sampling._hierarchy import HierarchyChain
from skpref._sampling._members import Fit, Masses, information, interleave, shifted
from skpref._sampling._population import Hyperprior, MeanAndScales, Population, Root

GO = np.zeros(1, dtype=bool)


class Measurements(NamedTuple):
    """Each parameter of each member is seen once, with normal noise."""

    seen: np.ndarray
    precisions: np.ndarray

    def evaluate(self, points, want_values):
        slopes = (self.seen - points) * self.precisions
        return (slopes * (points - self.seen)).sum(axis=1) / 2, slopes


def test_a_leap_solves_with_each_members_own_matrix():
    rng = np.random.default_rng(0)
    roots, common = rng.normal(size=(19, 4, 4)), np.eye(4) + 0.3
    matrices = roots @ roots.swapaxes(1, 2)
    offsets, momenta, forces = rng.normal(size=(3, 19, 4))
    kicks, drifts = rng.random((2, 19))
    inverses = np.linalg.inv(np.linalg.cholesky(matrices + common))
    pushed = momenta + np.einsum("n,nij,nj->ni", kicks, inverses, forces)
    moved = offsets + np.einsum("n,nji,nj->ni", drifts, inverses, pushed)
    masses = Masses.of(interleave(np.moveaxis(matrices, 0, 2)), common)
    masses.leap(offsets, momenta, forces, kicks, drifts)
    assert_allclose([offsets, momenta], [moved, pushed])


@pytest.mark.parametrize("kind", [MeanAndScales, Root])
def test_a_conditionals_gradient_is_that_of_its_value(kind):
    rng = np.random.default_rng(1)
    members = Measurements(rng.normal(size=(7, 4)), rng.uniform(1, 3, (7, 4)))
    prior = Hyperprior(np.eye(4) + 0.2, 1.5)
    state = Population.independent(
        rng.normal(size=4), rng.normal(size=(7, 3)), np.ones(3)
    ).redrawn(prior, rng)
    points = shifted(state.mean, state.offsets)
    matrices = information(members, points)
    extra = (prior, matrices) if kind is MeanAndScales else ()
    fit = Fit(*members.evaluate(points, True))
    part = kind(members, state, fit, *extra, matrices.sum(axis=2))

    def at(step):
        return part.evaluate(step[None], True, True, GO)

    step, nudges = 0.3 * rng.normal(size=part.size), 1e-5 * np.eye(part.size)
    slopes = [(at(step + x)[0][0] - at(step - x)[0][0]) / 2e-5 for x in nudges]
    assert_allclose(at(step)[1][0], slopes, atol=1e-6)
    assert at(1e-12 * step)[0] == pytest.approx(at(0 * step)[0])


def test_the_chain_agrees_with_weighted_draws_from_the_prior():
    rng, n, scale = np.random.default_rng(2), 200_000, 0.8
    seen = rng.multivariate_normal([1, 0, -1], [[2, 1, 0], [1, 1, 0], [0, 0, 0.1]], 5)
    members = Measurements(seen, rng.uniform(0.5, 1.5, seen.shape))
    precision = np.array([[1.5, 0.3, 0.6], [0.3, 1, 0], [0.6, 0, 1.5]])
    chain = HierarchyChain(members, (5, 2), Hyperprior(precision, scale), 500, GO)
    run = run_chain(chain, 100, 2500, 0, GO)

    # Huang and Wand's own statement of their prior, with the members integrated out.
    means = rng.multivariate_normal(np.zeros(3), np.linalg.inv(precision), n)
    roots = np.sqrt(4 * rng.gamma(0.5, scale**2, (n, 2)))
    z = rng.normal(size=(n, 2, 3))
    covariances = (
        np.linalg.inv(z @ z.swapaxes(1, 2)) * roots[:, None] * roots[..., None]
    )
    logs = np.zeros(n)
    for row, precisions in zip(*members, strict=True):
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
    assert_allclose(errors, 0, atol=0.09)
    assert_allclose(run.latent.mean[-1, :2], last, atol=0.05)
    assert_allclose(run.latent.draws[:, 0, 2], run.draws[4::5, 2], 1e-6)
    assert stats.kstest(np.sqrt(covariances[:9999, 0, 0]), half_t(scale)).pvalue > 0.01


def half_t(scale):
    return lambda x: 2 * stats.t.cdf(x / scale, 2) - 1
