from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from scipy.special import digamma, polygamma
from sklearn.exceptions import ConvergenceWarning

from skpref._compile import kernel
from skpref._sampling._builder import build_chain, has_long_tails
from skpref._sampling._chain import Chain, Run, SamplerMixin, run_chain
from skpref._sampling._density import approximate, metric_at
from skpref._sampling._draws import Draws
from skpref._sampling._hamiltonian import Integrator
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._smooth import SmoothChain, expected_acceptance, independent_moves

GO = np.zeros(1, dtype=bool)
SHAPES = np.array([2.0, 5.0, 300.0])


class LogGamma:
    """The logarithms of gamma variables, whose moments are known."""

    def __init__(self, shapes=SHAPES):
        self.shapes = shapes

    def evaluate(self, points, want_values, want_gradients, stop):
        return points @ self.shapes - np.exp(points).sum(1), self.shapes - np.exp(
            points
        )


class WithDiagonal(LogGamma):
    def curvature(self, point, stop):
        return np.exp(point)


class Compiled(NamedTuple):
    shapes: np.ndarray

    @kernel
    def evaluate(self, points, want_values, want_gradients, stop):
        values, gradients = np.zeros(len(points)), np.empty(points.shape)
        for row in range(len(points)):
            for i in range(len(self.shapes)):
                x = points[row, i]
                values[row] += self.shapes[i] * x - np.exp(x)
                gradients[row, i] = self.shapes[i] - np.exp(x)
        return values, gradients


def shaped(density, proposal):
    start, rng = np.zeros(len(density.shapes)), np.random.default_rng(0)
    return build_chain(density, start, proposal, None, rng, GO)


@pytest.mark.parametrize("proposal", ["laplace", "hmc"])
@pytest.mark.parametrize("Density", [LogGamma, WithDiagonal])
def test_draws_have_the_known_moments(Density, proposal):
    n_iter = 100_000 if proposal == "laplace" else 8000
    draws = run_chain(shaped(Density(), proposal), 200, n_iter, 1, 0, GO).draws
    spread = np.sqrt(polygamma(1, SHAPES))
    assert_allclose((draws.mean(axis=0) - digamma(SHAPES)) / spread, 0, atol=0.05)
    assert_allclose(draws.std(axis=0), spread, rtol=0.05)


def test_compiled_and_interpreted_chains_are_the_same():
    chains = shaped(LogGamma(), "hmc"), shaped(Compiled(SHAPES), "hmc")
    assert_allclose(*(run_chain(c, 0, 20, 1, 0, GO).draws for c in chains), atol=1e-6)


@pytest.mark.parametrize("size", [1, 10, 40])
def test_a_small_pilot_foretells_the_acceptance_rate_of_a_long_run(size):
    density, rng = LogGamma(np.full(size, 10.0)), np.random.default_rng(0)
    laplace = approximate(density, np.zeros(size), GO)

    def counted(n):
        run = independent_moves(density, laplace, laplace.mode, n, rng, GO)
        return run.acceptance_rate

    rates = [expected_acceptance(density, laplace, 100, rng, GO) for _ in range(1000)]
    assert np.mean(rates) == pytest.approx(counted(200_000), abs=0.03)
    assert np.std(rates) < 0.75 * np.std([counted(100) for _ in range(1000)])


def test_auto_takes_independent_draws_only_where_they_are_accepted():
    assert shaped(LogGamma(np.full(30, 1e4)), "auto").proposal == "laplace"
    assert shaped(LogGamma(np.full(30, 0.5)), "auto").proposal == "hmc"


def test_a_known_hessian_spares_the_finite_differences():
    density = WithDiagonal()
    density.evaluate = pytest.fail
    assert_allclose(metric_at(density, np.log(SHAPES), GO).variances(), 1 / SHAPES)


def test_divergences_are_counted_rejected_and_reported():
    class Cliff(LogGamma):
        def evaluate(self, points, *wanted):
            values, gradients = super().evaluate(points, *wanted)
            return np.where(points[:, 2] > 5.75, np.nan, values), gradients

    def fit(chain):
        model = SamplerMixin()
        model.n_warmup, model.n_iter, model.n_chains = 0, 300, 1
        model.random_state, model.n_jobs, model.verbose = 0, None, False
        sample = model._sample(
            lambda rng, stop: chain, lambda x: Draws(first=x.draws[..., 0]), 1
        )
        model._report(sample, "")
        return model.n_divergences_, sample.draws

    assert fit(shaped(LogGamma(np.full(3, 50.0)), "hmc"))[0] == 0
    chain = SmoothChain(Cliff(), shaped(LogGamma(), "hmc").laplace, "hmc")
    chain.initialise = lambda rng, stop: None
    with pytest.warns(ConvergenceWarning, match="of 300 Hamiltonian paths diverged"):
        n_divergences, draws = fit(chain)
    assert 30 < n_divergences < 100
    assert draws[..., 2].max() <= 5.75


class Autoregression(Chain):
    """A standard normal chain, with an ESS of (1 - rho) / (1 + rho) for each move."""

    proposal = "gibbs"

    def __init__(self, rho):
        self.rho = rho

    def initialise(self, rng, stop):
        self.x = rng.standard_normal()

    def advance(self, n_iter, tune, rng, stop):
        noise = np.sqrt(1 - self.rho**2) * rng.standard_normal(n_iter)
        draws = lfilter([1], [1, -self.rho], noise, zi=[self.rho * self.x])[0]
        self.x = draws[-1]
        return Run(draws[:, None], 1.0)


@pytest.mark.parametrize(
    ("rho", "n_iter", "n_cells", "thin", "converges"),
    [
        (0.5, 1000, 1, 1, True),
        (0.89, 1000, 1, 3, True),
        (0.97, 1000, 1, 7, True),
        (0.999, 1000, 1, 9, False),
        (0.999, 200, 1, 1, False),  # A short run is taken as asked.
        (0.999, 1000, 200_000, 5, False),  # Slow iterations get less patience.
        (0.999, 1000, 10**7, 1, False),
    ],
)
def test_slow_chains_go_on_for_a_bounded_time(rho, n_iter, n_cells, thin, converges):
    model = SamplerMixin()
    model.n_warmup, model.n_iter, model.n_chains = 10, n_iter, 4
    model.random_state, model.n_jobs, model.verbose = 0, None, False
    sample = model._sample(
        lambda rng, stop: Autoregression(rho), lambda x: Draws(x=x.draws), n_cells
    )
    assert (sample.thin, sample.draws.shape) == (thin, (4, n_iter, 1))
    assert (model.rhat_ <= 1.02 and model.ess_ >= 400) == converges
    lag_one = np.corrcoef(sample.draws[:, 1:].ravel(), sample.draws[:, :-1].ravel())
    assert lag_one[0, 1] == pytest.approx(rho**thin, abs=4 / np.sqrt(4 * n_iter))


@pytest.mark.parametrize(("shape", "weak"), [(1, True), (5, True), (12, False)])
def test_one_long_tail_among_many_parameters_is_noticed(shape, weak):
    density = LogGamma(np.r_[np.full(60, 1e4), shape])
    assert has_long_tails(density, approximate(density, np.zeros(61), GO), GO) == weak


@pytest.mark.parametrize("width", [1, 2], ids=["split", "leapfrog"])
@pytest.mark.parametrize("root", [np.ones(2), np.array([[0.5, 0.4], [0, 1.5]])])
def test_a_skewed_density_is_sampled_exactly_whatever_the_approximation(root, width):
    metric = ArrayMetric(root, np.linalg.inv(root) if root.ndim == 2 else 1 / root)
    chain = SmoothChain(
        Compiled(np.full(2, 1.5)), Laplace(np.arange(2.0), metric), "hmc"
    )
    chain.integrator = Integrator.suited_to(width, True)
    for series in run_chain(chain, 100, 20_000, 1, 0, GO).draws[::10].T:
        assert stats.kstest(series, stats.loggamma(1.5).cdf).pvalue > 0.01


def test_a_nearly_normal_density_takes_few_gradients_in_many_dimensions():
    class Counted(LogGamma):
        def evaluate(self, *arguments):
            calls.append(None)
            return super().evaluate(*arguments)

    calls = []
    chain = shaped(Counted(np.full(400, 1e4)), "hmc")
    calls.clear()
    assert run_chain(chain, 50, 150, 1, 0, GO).acceptance_rate > 0.8
    assert len(calls) < 1.2 * 200


def test_slightly_long_tails_get_both_kinds_of_proposal_and_are_still_sampled():
    chain = shaped(LogGamma(np.array([3.0, 20.0, 300.0])), "auto")
    assert chain.proposal == "hmc" and chain.period > 1
    draws = run_chain(chain, 100, 20_001, 1, 0, GO).draws
    assert len(draws) == 20_001
    for series, shape in zip(draws[::5].T, [3, 20, 300], strict=True):
        assert stats.kstest(series, stats.loggamma(shape).cdf).pvalue > 0.01


def test_many_slightly_skewed_parameters_get_independent_proposals_around_the_mean():
    chain, shape = shaped(LogGamma(np.full(300, 150.0)), "auto"), 150.0
    assert chain.proposal == "laplace"
    for found in chain.laplace.mode, run_chain(chain, 50, 4000, 1, 0, GO).draws:
        gap = found.mean() - np.log(shape)
        assert gap == pytest.approx(digamma(shape) - np.log(shape), rel=0.1)
