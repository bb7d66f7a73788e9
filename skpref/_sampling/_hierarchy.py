"""A chain on the parameters of many members and on those of their population."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import OVERDISPERSION, Chain, Run
from skpref._sampling._density import approximate
from skpref._sampling._hamiltonian import Integrator, hamiltonian_moves
from skpref._sampling._members import (
    LONGEST_STEP,
    Fit,
    Masses,
    Members,
    information,
    interleave,
    move_members,
    shifted,
    tuned,
)
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._population import (
    Conditional,
    Hyperprior,
    MeanAndScales,
    Population,
    Root,
)

# Starting standard deviations are log-normal, with this median and this log spread.
_START_SPREAD, _START_RANGE = 0.5, 0.5
# During warm-up, the members' information is taken every so many iterations, and has
# this weight in a running mean.
_REFRESH, _NEW_SHARE = 15, 0.25
# The population's paths overshoot by this factor, like the members', but are cut short
# if they would need many more leaps than this.
_STRETCH, _MAX_LEAPS = 1.4, 4


class Kept(NamedTuple):
    """The members' parameters: their mean over a run, and those at some iterations."""

    mean: NDArray
    iterations: NDArray
    draws: NDArray


class _Alike(NamedTuple):
    """The posterior `Density` if all members had the same parameters."""

    members: Members
    n_members: int
    precision: NDArray

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        gradients = -points @ self.precision
        values = (points * gradients).sum(axis=1) / 2
        for i, point in enumerate(points):
            raise_if_stopped(stop)
            fit = self.members.evaluate(np.tile(point, (self.n_members, 1)), True)
            values[i] += fit[0].sum()
            gradients[i] += fit[1].sum(axis=0)
        return values, gradients


class HierarchyChain(Chain):
    """Samples members whose first few parameters are normal in a population.

    `shape` holds the number of members and that of those parameters.

    An iteration moves each member, then the population with the members carried along,
    and then draws the population given the members. A row of its draws holds the mean
    and then the flattened covariance. The members are `Kept` at `n_kept` iterations.
    """

    proposal = "hmc"

    def __init__(
        self,
        members: Members,
        shape: tuple[int, int],
        prior: Hyperprior,
        n_kept: int,
        stop: NDArray,
    ) -> None:
        self.members, self.prior, self.n_kept = members, prior, n_kept
        self.shape, self.n_done, n_members = shape, 0, shape[0]
        alike = _Alike(members, n_members, prior.precision)
        self.alike = approximate(alike, np.zeros(len(prior.precision)), stop)
        self._set_information(
            information(members, np.tile(self.alike.mode, (n_members, 1)))
        )
        self.steps = np.full(n_members, LONGEST_STEP / 2)
        self.integrators = Integrator(), Integrator()

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        """Start near the fit without differences, with random standard deviations."""
        n, size = self.shape
        z = OVERDISPERSION * rng.standard_normal(len(self.alike.mode))
        spreads = _START_SPREAD * np.exp(_START_RANGE * rng.standard_normal(size))
        # A drift without force draws each member with its own posterior's spread.
        offsets, momenta = np.zeros(self.shape), rng.standard_normal(self.shape)
        masses = Masses.of(self.interleaved, np.diag(spreads**-2))
        masses.leap(offsets, momenta, momenta, np.zeros(n), np.ones(n))
        self.state = Population.independent(self.alike.to_points(z), offsets, spreads)
        self.fit = Fit(*self.members.evaluate(self._parameters(), True))

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` iterations. The acceptance rate is that of the members."""
        (n, size), width = self.shape, len(self.state.mean)
        rows, total = np.empty((n_iter, width + size**2)), np.zeros((n, width))
        n_kept = 0 if tune else min(self.n_kept, n_iter)
        iterations = (np.arange(n_kept) + 1) * n_iter // max(n_kept, 1) - 1
        places = {int(iteration): place for place, iteration in enumerate(iterations)}
        draws, accepted, divergent = np.empty((n_kept, n, width), np.float32), 0.0, 0
        for i, row in enumerate(rows):
            raise_if_stopped(stop)
            accepted += self._move_members(tune, rng)
            divergent += self._move_population(tune, rng, stop)
            self.state = self.state.redrawn(self.prior, rng)
            row[:width], row[width:] = self.state.mean, self.state.covariance().ravel()
            total += (parameters := self._parameters())
            if i in places:
                draws[places[i]] = parameters
            self.n_done += 1
            if tune and self.n_done % _REFRESH == 0:
                new = _NEW_SHARE * information(self.members, parameters)
                new += (1 - _NEW_SHARE) * self.matrices
                self._set_information(new)
        kept = Kept(total / n_iter, iterations, draws)
        return Run(rows, accepted / n_iter, divergent, kept)

    def _parameters(self) -> NDArray:
        return shifted(self.state.mean, self.state.offsets)

    def _set_information(self, matrices: NDArray) -> None:
        size = self.shape[1]
        self.matrices, self.total = matrices, matrices.sum(axis=2)
        self.interleaved = interleave(matrices[:size, :size])

    def _move_members(self, tune: bool, rng: Generator) -> float:
        """Return the mean chance of acceptance."""
        (mean, offsets, *_), precision = self.state, self.state.precision()
        masses = Masses.of(self.interleaved, precision)
        offsets, self.fit, chances = move_members(
            self.members, mean, offsets, self.fit, precision, masses, self.steps, rng
        )
        self.state = self.state._replace(offsets=offsets)
        if tune:
            self.steps = tuned(self.steps, chances)
        return chances.mean()

    def _move_population(self, tune: bool, rng: Generator, stop: NDArray) -> bool:
        """Tell whether a path diverged. The root moves in every other iteration."""
        first, second = (x._replace(tune=tune) for x in self.integrators)
        part: Conditional = MeanAndScales(
            self.members, self.state, self.fit, self.prior, self.matrices, self.total
        )
        diverged, first = self._follow(part, first, rng, stop)
        if self.n_done % 2:
            part = Root(self.members, self.state, self.fit, self.total)
            also, second = self._follow(part, second, rng, stop)
            diverged |= also
        self.integrators = first, second
        return diverged

    def _follow(
        self, part: Conditional, integrator: Integrator, rng: Generator, stop: NDArray
    ) -> tuple[bool, Integrator]:
        """Make one Hamiltonian move of a part, and tell whether it diverged."""
        origin, ones = np.zeros(part.size), np.ones(part.size)
        standard = Laplace(origin, ArrayMetric(ones, ones))
        stretch = min(_STRETCH, _MAX_LEAPS * integrator.step)
        integrator = integrator._replace(stretch=stretch)
        run, integrator = hamiltonian_moves(
            part, standard, integrator, origin, 1, rng, stop
        )
        if run.acceptance_rate:
            self.state, self.fit = part.state, part.fit
        return run.n_divergences > 0, integrator
