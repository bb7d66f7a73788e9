import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, softmax
from scipy.stats import norm

from skpref._sampling._chain import run_chain
from skpref._sampling._density import approximate
from skpref._sampling._hamiltonian import Integrator
from skpref._sampling._posterior import Factor
from skpref._sampling._shrinkage import ShrinkageChain

GO = np.zeros(1, dtype=bool)
FACTOR = Factor(slice(0, 3), 1.7)
SCALES = np.array([1.7, 1.7, 1.7, 0.5])


class Coins:
    """Four coins' log odds. Only the first three have a prior that is learned."""

    def __init__(self, heads, tails):
        self.heads, self.tails = np.array(heads), np.array(tails)

    def evaluate(self, x, want_values, want_gradients, stop):
        values = log_expit(x) @ self.heads + log_expit(-x) @ self.tails
        slopes = expit(-x) * self.heads - expit(x) * self.tails - x / SCALES**2
        return values - ((x / SCALES) ** 2).sum(axis=1) / 2, slopes

    def log_scale_moments(self):
        logs, z = np.linspace(-6, 6, 241), np.linspace(-7, 7, 4001)
        x, total = np.exp(logs)[:, None] * z, norm.logpdf(logs)
        for heads, tails in zip(self.heads[:3], self.tails[:3], strict=True):
            total += np.log(expit(x) ** heads * expit(-x) ** tails @ norm.pdf(z))
        mean = softmax(total) @ logs
        return mean, np.sqrt(softmax(total) @ (logs - mean) ** 2)


class WithDiagonal(Coins):
    def curvature(self, x, stop):
        return (self.heads + self.tails) * expit(x) * expit(-x) + SCALES**-2


def shaped(density, proposal):
    start = np.log((density.heads + 1) / (density.tails + 1))
    chain = ShrinkageChain(density, approximate(density, start, GO), FACTOR, GO)
    chain.proposal, chain.integrator = proposal, Integrator.suited_to(1, True)
    return chain


@pytest.mark.parametrize("Density", [Coins, WithDiagonal])
def test_the_gradient_is_that_of_the_value(Density):
    joint = shaped(Density([3, 0, 9, 1], [1, 4, 2, 1]), "hmc").density
    point, nudges = np.random.default_rng(0).normal(size=(1, 5)), 1e-6 * np.eye(5)
    above, below = (
        joint.evaluate(point + x, True, False, GO)[0] for x in (nudges, -nudges)
    )
    assert_allclose(
        joint.evaluate(point, False, True, GO)[1][0], (above - below) / 2e-6, 1e-6
    )


@pytest.mark.parametrize(
    ("density", "proposal", "n_iter"),
    [
        (Coins([30, 10, 25, 5], [10, 40, 20, 5]), "laplace", 20_000),
        (WithDiagonal([3, 1, 2, 5], [1, 4, 2, 5]), "hmc", 1500),
        (Coins([9, 0, 9, 5], [0, 9, 0, 5]), "hmc", 2500),
    ],
    ids=["much data", "little data", "one-sided data"],
)
def test_the_scale_has_its_integrated_posterior(density, proposal, n_iter):
    draws = run_chain(shaped(density, proposal), 50, n_iter, 1, 0, GO).draws
    logs, (mean, spread) = np.log(draws[:, -1]), density.log_scale_moments()
    assert logs.mean() == pytest.approx(mean, abs=0.15 * spread)
    assert logs.std() == pytest.approx(spread, rel=0.1)
    assert draws[:, 3].std() == pytest.approx(0.395, rel=0.1)
