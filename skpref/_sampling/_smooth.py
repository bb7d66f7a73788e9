"""A chain on any density that has a gradient.

Its independent proposals come from the Laplace approximation, whatever the current
state, so the density sees them all in one batch.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from skpref._sampling._chain import OVERDISPERSION, Chain, Run, join_runs
from skpref._sampling._density import Density
from skpref._sampling._hamiltonian import Integrator, hamiltonian_moves
from skpref._sampling._metric import Laplace

# The posterior's tails are heavier than a normal's, where an independence sampler
# would stick. So this share of the proposals comes from Student's t with 2 degrees.
_HEAVY_SHARE = 0.04
# The mean is estimated from this many pairs of opposite draws.
_N_PAIRS = 48


def recentred(
    density: Density, laplace: Laplace, rng: Generator, stop: NDArray
) -> Laplace:
    """Move the approximation from the mode to about the mean.

    Many slightly skewed parameters put the two far enough apart to halve the acceptance
    rate. This is one Newton step towards the centre at which the gradient averages to
    zero, as in a variational normal approximation (Opper and Archambeau 2009). It makes
    the contextual model four times as efficient on Burlington's ballots.
    """
    z = rng.standard_normal((_N_PAIRS, len(laplace.mode)))
    gradients = density.evaluate(laplace.to_points(np.r_[z, -z]), False, True, stop)[1]
    step = laplace.metric.solve(gradients.mean(axis=0))
    return laplace._replace(mode=laplace.mode + step)


def independent_moves(
    density: Density,
    laplace: Laplace,
    start: NDArray,
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> Run:
    """Make `n_iter` moves from `start`."""
    z = standard_proposals(1 + n_iter, len(start), rng)
    points = laplace.to_points(z)
    points[0], z[0] = start, laplace.to_standard(start)
    values = density.evaluate(points, True, False, stop)[0]
    states, n_accepted = accept_independent(values - log_proposal(z), rng)
    return Run(points[states], n_accepted / n_iter)


def expected_acceptance(
    density: Density, laplace: Laplace, n: int, rng: Generator, stop: NDArray
) -> float:
    """Estimate the long-run acceptance rate of `independent_moves` from `n` draws.

    With w the target over the proposal density, it is E min(w, w') / E w for two
    proposals. Averaging over all pairs is steadier than counting a short run's moves,
    and less hopeful: such a run may meet its stickiest state only near the end.
    """
    z = standard_proposals(n, len(laplace.mode), rng)
    values = density.evaluate(laplace.to_points(z), True, False, stop)[0]
    weights = softmax(np.nan_to_num(values - log_proposal(z), nan=-np.inf))
    # The k-th largest weight, counting from 0, is the smaller one in k pairs.
    return float(2 * (np.sort(weights)[::-1] * np.arange(n)).sum() / (n - 1))


def accept_independent(log_ratios: NDArray, rng: Generator) -> tuple[list[int], int]:
    """Run an independence sampler; return its states, and how often it moved.

    `log_ratios` holds the log of the target over the proposal density, at the current
    state (number 0) and then at each proposal.
    """
    ratios, state, states = log_ratios.tolist(), 0, []
    slacks = rng.standard_exponential(len(ratios) - 1).tolist()
    for candidate, slack in enumerate(slacks, 1):
        if ratios[candidate] + slack > ratios[state]:
            state = candidate
        states.append(state)
    return states, len(set(states) - {0})


def standard_proposals(n: int, size: int, rng: Generator) -> NDArray:
    """Draw `n` rows for `Laplace.to_points`: standard normal, with a heavy tail."""
    z = rng.standard_normal((n, size))
    heavy = rng.random(n) < _HEAVY_SHARE
    z[heavy] /= np.sqrt(rng.standard_exponential((heavy.sum(), 1)))
    return z


def log_proposal(z: NDArray) -> NDArray:
    """Return the log density of `standard_proposals`, up to a constant."""
    half, squares = z.shape[1] / 2, np.einsum("ij,ij->i", z, z)
    normal = math.log(1 - _HEAVY_SHARE) - squares / 2
    heavy = math.log(_HEAVY_SHARE) + math.lgamma(half + 1)
    return np.logaddexp(normal, heavy - (half + 1) * np.log1p(squares / 2))


# Independent proposals in an iteration, where one would fail too often.
TRIES = 2


class SmoothChain(Chain):
    """Makes independent (``"laplace"``) or Hamiltonian (``"hmc"``) proposals.

    Its draws are from `target`. It moves on `density`, which a subclass may make the
    same distribution in other coordinates. With a `period` above 1, only one iteration
    in that many is Hamiltonian: cheap independent proposals cover the bulk, and the
    paths bring the chain back from the tails.
    """

    def __init__(
        self, density: Density, laplace: Laplace, proposal: str = "hmc"
    ) -> None:
        self.target = self.density = density
        self.laplace, self.point, self.proposal = laplace, laplace.mode, proposal
        self.integrator, self.period, self.tries = Integrator(), 1, 1

    def initialise(self, rng: Generator, stop: NDArray) -> None:
        """Move to an overdispersed draw from the approximation."""
        z = rng.standard_normal(len(self.point))
        self.point = self.laplace.to_points(OVERDISPERSION * z)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` moves."""
        if self.proposal == "laplace":
            return self._jump(n_iter, 1 if tune else self.tries, rng, stop)
        if self.period == 1:
            return self._follow_paths(n_iter, tune, rng, stop)
        runs = []
        for done in range(0, n_iter, self.period):
            runs.append(self._follow_paths(1, tune, rng, stop))
            if rest := min(n_iter - done, self.period) - 1:
                runs.append(self._jump(rest, TRIES, rng, stop))
        return join_runs(runs)

    def _jump(self, n_iter: int, tries: int, rng: Generator, stop: NDArray) -> Run:
        run = independent_moves(
            self.density, self.laplace, self.point, n_iter * tries, rng, stop
        )
        self.point = run.draws[-1]
        return run._replace(draws=run.draws[tries - 1 :: tries])

    def _follow_paths(
        self, n_iter: int, tune: bool, rng: Generator, stop: NDArray
    ) -> Run:
        integrator = self.integrator._replace(tune=tune)
        run, self.integrator = hamiltonian_moves(
            self.density, self.laplace, integrator, self.point, n_iter, rng, stop
        )
        self.point = run.draws[-1]
        return run
