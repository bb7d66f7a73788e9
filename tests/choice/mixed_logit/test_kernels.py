"""The kernels and the chain, against formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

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
    fits = panel.evaluate(coefs, True)
    values, gradients = fits[:, -1], fits[:, :-1]
    rivals = np.split(differences, sizes.cumsum()[:-1])
    logs = [-logsumexp([0, *x @ coefs[i]]) for i, x in zip(owners, rivals, strict=True)]
    assert_allclose(values, np.bincount(owners, counts * logs, n), 1e-11, 1e-11)
    for step, slopes in zip(1e-4 * np.eye(3), gradients.T, strict=True):
        above, below = (panel.evaluate(coefs + x, True)[:, -1] for x in (step, -step))
        assert_allclose(slopes, (above - below) / 2e-4, atol=1e-5)
    rough = panel._replace(is_large=True).evaluate(coefs, False)
    assert_allclose(rough[:, :-1], gradients, atol=1e-3 * size)


def test_a_log_enters_the_likelihood_by_the_chain_rule():
    rng, logs = np.random.default_rng(0), np.array([False, True, False])
    choices = np.arange(20) % 4, np.ones(20), np.full(20, 2), rng.normal(size=(40, 3))
    plain, panel = (
        _panel.Panel.of(_panel.Situations(*choices), 4, np.eye(3), x)
        for x in (0 * logs, logs)
    )
    points = rng.normal(size=(4, 3))
    coefs, slopes = (np.where(logs, np.exp(points), x) for x in (points, 1))
    fits = plain.evaluate(coefs, True) * np.c_[slopes, np.ones(4)]
    assert_allclose(panel.evaluate(points, True), fits)
    expected = np.einsum("ijn,ni,nj->ijn", plain.information(coefs), slopes, slopes)
    assert_allclose(panel.information(points), expected)
    assert np.isfinite(panel.evaluate(points + 1e9, True)).all()


def small_panel(rng, n, size, n_tasks=4):
    """Return a panel of choices between two, and its differences by (person, task)."""
    differences = rng.normal(0.3, 1.5, (n, n_tasks, size)).astype("f4").astype(float)
    owners, ones = np.arange(n).repeat(n_tasks), np.ones(n * n_tasks, int)
    choices = _panel.Situations(owners, 1.0 * ones, ones, differences.reshape(-1, size))
    return _panel.Panel.of(choices, n, np.eye(size), np.zeros(size, bool)), differences


def test_a_persons_path_is_leapfrog_with_their_own_mass_matrix():
    rng, n, kick, drift = np.random.default_rng(0), 19, 0.2, 0.3
    panel, precision = small_panel(rng, n, 4)[0], np.eye(3) + 0.3
    centres, offsets, momenta = rng.normal(size=(n, 4)), *rng.normal(size=(2, n, 3))
    matrices = np.moveaxis(panel.information(centres)[:3, :3], 2, 0)
    inverses = np.linalg.inv(np.linalg.cholesky(matrices + precision))

    def at(x):
        fits = panel.evaluate(centres + np.pad(x, [(0, 0), (0, 1)]), True)
        force = np.einsum("nij,nj->ni", inverses, fits[:, :3] - x @ precision)
        return fits, fits[:, -1] - (x @ precision * x).sum(axis=1) / 2, force

    def in_lanes(x):
        return np.moveaxis(x[panel.people], 1, -1).copy()

    x, p = offsets, momenta
    for _ in range(2):
        p = p + kick * at(x)[2]
        x = x + drift * np.einsum("nji,nj->ni", inverses, p)
        p = p + kick * at(x)[2]
    gains = at(x)[1] - at(offsets)[1] - (p**2 - momenta**2).sum(axis=1) / 2
    moves = np.arange(n) % 3 > 0
    noise = momenta, np.full(n, kick), np.full(n, drift), np.where(moves, -9.0, 9.0)
    state, prior = (offsets.copy(), at(offsets)[0]), (centres, precision)
    found = _panel.move_people(
        panel, in_lanes(matrices), prior, state, tuple(map(in_lanes, noise)), 2
    )
    assert_allclose(found.ravel()[:n], gains)
    assert_allclose(state[0], np.where(moves[:, None], x, offsets))
    assert_allclose(state[1], at(state[0])[0], 1e-12, 1e-12)


@pytest.mark.parametrize("kind", [_chain.MeanAndScales, _chain.Root])
def test_a_parts_gradient_is_that_of_its_value(kind):
    rng = np.random.default_rng(1)
    panel = small_panel(rng, 7, 4)[0]
    prior = _chain.Hyperprior(np.kron(np.eye(2), np.eye(4) + 0.2), np.r_[1.5, 1, 2])
    design = np.c_[np.ones(7), np.arange(-3, 4) / 2]
    chain = _chain.HierarchyChain(panel, design, prior, np.arange(2), GO)
    chain.initialise(rng, GO)
    chain.advance(2, False, rng, GO)
    part = kind(chain)

    def at(step):
        state = part.moved(step)
        return part.log_density(state, panel.evaluate(state.people(design), True))

    step, nudges = 0.3 * rng.normal(size=part.size), 1e-5 * np.eye(part.size)
    slopes = [(at(step + x)[0] - at(step - x)[0]) / 2e-5 for x in nudges]
    assert_allclose(at(step)[1], slopes, atol=1e-6)
    assert at(0 * step)[0] == pytest.approx(
        part.log_density(chain.state, chain.fits)[0]
    )


@pytest.mark.parametrize("is_large", [False, True])
def test_the_chain_agrees_with_weighted_draws_from_the_prior(is_large):
    rng, n, scale = np.random.default_rng(2), 100_000, 0.8
    panel, differences = small_panel(rng, 5, 3)
    precision = np.array([[1.5, 0.3, 0.6], [0.3, 1, 0], [0.6, 0, 1.5]])
    prior = _chain.Hyperprior(precision, np.full(2, 1 / (2 * scale**2)))
    kept = np.arange(3, 2000, 4)
    panel = panel._replace(is_large=is_large)
    chain = _chain.HierarchyChain(panel, np.ones((5, 1)), prior, kept, GO)
    run = run_chain(chain, 100, 2000, 1, 0, GO)

    # Huang and Wand's own statement of their prior, and four draws of each person.
    means = rng.multivariate_normal(np.zeros(3), np.linalg.inv(precision), n)
    roots = np.sqrt(4 * rng.gamma(0.5, scale**2, (n, 2)))
    z = rng.normal(size=(n, 2, 3))
    covariances = (
        np.linalg.inv(z @ z.swapaxes(1, 2)) * roots[:, None] * roots[..., None]
    )
    weights, factors = np.ones(n), np.linalg.cholesky(covariances)
    for rivals in differences:
        points = means[..., None].repeat(4, axis=2)
        points[:, :2] += factors @ rng.normal(size=(n, 2, 4))
        chances = expit(-rivals @ points).prod(axis=1) + 1e-300
        weights *= chances.sum(axis=1)
    weights /= weights.sum()
    last = np.einsum("n,nd,nkd->k", weights / chances.sum(axis=1), chances, points)

    def quantities(means, flat):
        spreads = np.sqrt(flat[:, [0, 3]])
        correlation = flat[:, 1] / spreads.prod(axis=1)
        logs = np.log(spreads)
        return np.c_[means, logs, logs**2, correlation, correlation**2, means**2]

    exact = quantities(means, covariances.reshape(n, 4))
    found = quantities(run.draws[:, :3], run.draws[:, 3:])
    errors = (found.mean(axis=0) - weights @ exact) / found.std(axis=0)
    sizes = np.array([diagnose(x[None, :, None])[1] for x in found.T])
    assert (np.abs(errors) < 4 * np.sqrt(1 / sizes + weights @ weights)).all()
    own, draws = run.latent
    error = draws[:, -1, :2].std() * np.sqrt(1 / sizes.min() + weights @ weights)
    assert_allclose(own[-1], last, atol=4 * error)
    assert_allclose(draws[:, 0, 2], run.draws[kept, 2], 1e-6)
    assert stats.kstest(np.sqrt(covariances[:9999, 0, 0]), half_t(scale)).pvalue > 0.01


def half_t(scale):
    return lambda x: 2 * stats.t.cdf(x / scale, 2) - 1
