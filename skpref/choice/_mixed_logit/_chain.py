"""The mixed logit's Markov chain: a normal population, and the people in it.

Person i has the point ``design[i] @ means + scales * (root @ z[i])``, with z standard
normal. The design's first column is 1, and any others are the people's traits; its
columns are orthogonal, with mean squares of 1. `mean` is the matrix `means`, flattened.

The scales are half-normal and ``root @ root.T`` is inverse Wishart. That is the prior
of Huang and Wand (2013), under which each standard deviation is half-t and each
correlation is uniform.

Given the people's coefficients, the population is drawn exactly. That barely moves it
if people have few tasks each, and then moving it with z held fixed does. Making both
moves is the interweaving of Yu and Meng (2011).
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import lapack

from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import OVERDISPERSION, Chain, Run
from skpref._sampling._density import approximate
from skpref._sampling._hamiltonian import Integrator, hamiltonian_moves
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref.choice._mixed_logit._panel import Fit, Panel, factorise, in_lanes, leap

# The degrees of freedom of the half-t. With 2, correlations are uniform.
_NU = 2
# Where the prior on the root matters, its curvature is about this multiple of the
# square of the inverse Wishart's degrees of freedom.
_ROOT_CURVATURE = 4.0
# Starting standard deviations are log-normal, with this median and this log spread.
_START_SPREAD, _START_RANGE = 0.5, 0.5
# During warm-up, the people's information is taken every so many iterations, and has
# this weight in a running mean. Without that, the camera survey mixes half as fast.
_REFRESH, _NEW_SHARE = 15, 0.25
# A person's path goes past the quarter orbit that forgets its start. Overshooting
# speeds up the alternation with the population, as over-relaxation does a Gibbs
# sampler. Each path's step is shortened at random, by a factor in this range.
_N_LEAPS, _JITTER = 4, (0.55, 1.0)
# A person's step is at most this many posterior standard deviations. Tuning multiplies
# it by exp(rate * (chance of acceptance - target)).
_LONGEST_STEP, _TUNING_RATE, _TARGET_ACCEPTANCE = 0.8, 0.2, 0.8
# The population's paths overshoot by this factor, like the people's, but are cut short
# if they would need many more leaps than this.
_STRETCH, _MAX_LEAPS = 1.4, 4


class Hyperprior(NamedTuple):
    """The mean's precision matrix, and the scale of each standard deviation's half-t.

    The rows of the means are independent.
    """

    precision: NDArray
    spread_scales: NDArray

    @property
    def scale_precision(self) -> NDArray:
        """The precisions of the half-normals that give the half-t."""
        return 1 / (_NU * self.spread_scales**2)


class Population(NamedTuple):
    """A state of the whole hierarchy.

    `offsets` holds each person's deviation in the first entries of their point. The
    other entries follow from the design alone. `inverse` is that of `root`.
    """

    mean: NDArray
    offsets: NDArray
    scales: NDArray
    root: NDArray
    inverse: NDArray

    def people(self, design: NDArray) -> NDArray:
        """Return each person's point."""
        points = expected(design, self.mean)
        points[:, : len(self.scales)] += self.offsets
        return points

    def covariance(self) -> NDArray:
        """Return the covariance of a person's offsets."""
        root = self.scales[:, None] * self.root
        return root @ root.T

    def precision(self) -> NDArray:
        """Return its inverse."""
        inverse = self.inverse / self.scales
        return inverse.T @ inverse

    def redrawn(
        self, design: NDArray, prior: Hyperprior, rng: Generator
    ) -> "Population":
        """Draw the mean, the scales and the covariance in turn, given the people."""
        (n, size), precision = self.offsets.shape, self.precision()
        mean, shifts = self.mean.copy(), design.T @ self.offsets
        for row, shift in enumerate(shifts):
            at = slice(first := row * len(mean) // len(shifts), first + size)
            pull = precision @ shift - prior.precision[at] @ self.mean
            inverse = _inverse_factor(n * precision + prior.precision[at, at])
            shift[:] = (inverse @ pull + rng.standard_normal(size)) @ inverse
            mean[at] += shift
        offsets = self.offsets - expected(design, shifts)

        rates = precision.diagonal() + prior.scale_precision
        scales = np.sqrt(rng.chisquare(_degrees(size) + 1, size) / rates)

        # Bartlett's decomposition of a Wishart matrix.
        bartlett = np.tril(rng.standard_normal((size, size)))
        squares = rng.chisquare(_degrees(size) + n - np.arange(size))
        bartlett.flat[:: size + 1] = np.sqrt(squares)
        scaled = offsets / scales
        inverse = bartlett.T @ _inverse_factor(scaled.T @ scaled + np.eye(size))
        return Population(mean, offsets, scales, np.linalg.inv(inverse), inverse)


def expected(design: NDArray, mean: NDArray) -> NDArray:
    """Return the point that each person's traits lead one to expect."""
    if design.shape[1] == 1:  # Copying is faster than a product.
        return mean.reshape(1, -1).repeat(len(design), axis=0)
    return design @ mean.reshape(design.shape[1], -1)


def kept_iterations(n_kept: int, n_iter: int) -> NDArray:
    """Return the evenly spaced iterations at which the people's points are kept."""
    return (np.arange(n_kept) + 1) * n_iter // max(n_kept, 1) - 1


def _degrees(size: int) -> int:
    return _NU + size - 1


def _inverse_factor(matrix: NDArray) -> NDArray:
    """Return the inverse of the lower Cholesky factor."""
    return lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]


class PooledLogit(NamedTuple):
    """The posterior `Density` if people differ only by their rows of `design`."""

    panel: Panel
    design: NDArray
    precision: NDArray

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        gradients = -points @ self.precision
        values = (points * gradients).sum(axis=1) / 2
        for i, point in enumerate(points):
            raise_if_stopped(stop)
            fit = self.panel.evaluate(expected(self.design, point), want_values)
            values[i] += fit.values.sum()
            gradients[i] += (self.design.T @ fit.gradients).ravel()
        return values, gradients


class HierarchyChain(Chain):
    """Samples people whose points are normal in a population, in the first few entries.

    An iteration moves each person, then the population with the people carried along,
    and then draws the population given the people. A row of its draws holds the mean
    and then the flattened covariance. A run's `latent` holds the people's mean
    points, the numbers of `n_kept` iterations, and their points at those.
    """

    proposal = "hmc"

    def __init__(
        self,
        panel: Panel,
        design: NDArray,
        prior: Hyperprior,
        n_kept: int,
        stop: NDArray,
    ) -> None:
        self.panel, self.prior, self.n_kept = panel, prior, n_kept
        self.shape = len(design), len(prior.spread_scales)
        self.design, self.n_done = design, 0
        pooled = PooledLogit(panel, design, prior.precision)
        self.pooled = approximate(pooled, np.zeros(len(prior.precision)), stop)
        self._set_information(panel.information(expected(design, self.pooled.mode)))
        self.steps = np.full(len(design), _LONGEST_STEP / 2)
        self.integrators = {MeanAndScales: Integrator(), Root: Integrator()}

    def initialise(self, rng: Generator, stop: NDArray) -> None:
        """Start near the fit without differences, with random standard deviations."""
        n, size = self.shape
        z = OVERDISPERSION * rng.standard_normal(len(self.pooled.mode))
        spreads = _START_SPREAD * np.exp(_START_RANGE * rng.standard_normal(size))
        # A drift without force draws each person with their posterior's spread.
        offsets, momenta = np.zeros(self.shape), rng.standard_normal(self.shape)
        factors = factorise(self.in_lanes, np.diag(spreads**-2))
        leap(factors, offsets, momenta, momenta, np.zeros(n), np.ones(n))
        typical, eye = math.sqrt(_degrees(size)), np.eye(size)
        uncorrelated = spreads * typical, eye / typical, eye * typical
        self.state = Population(self.pooled.to_points(z), offsets, *uncorrelated)
        self.fit = self.panel.evaluate(self.state.people(self.design))

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` iterations. The acceptance rate is that of the people."""
        (n, size), width = self.shape, len(self.state.mean)
        rows = np.empty((n_iter, width + size**2))
        total = np.zeros((n, len(self.matrices)))
        n_kept = 0 if tune else min(self.n_kept, n_iter)
        iterations = kept_iterations(n_kept, n_iter)
        places = {int(iteration): place for place, iteration in enumerate(iterations)}
        draws, accepted, divergent = np.empty((n_kept, *total.shape), "f4"), 0.0, 0
        for i, row in enumerate(rows):
            raise_if_stopped(stop)
            accepted += self._move_people(tune, rng)
            divergent += self._move_population(tune, rng, stop)
            self.state = self.state.redrawn(self.design, self.prior, rng)
            row[:width], row[width:] = self.state.mean, self.state.covariance().ravel()
            total += (points := self.state.people(self.design))
            if i in places:
                draws[places[i]] = points
            self.n_done += 1
            if tune and self.n_done % _REFRESH == 0:
                new = _NEW_SHARE * self.panel.information(points)
                new += (1 - _NEW_SHARE) * self.matrices
                self._set_information(new)
        kept = total / n_iter, iterations, draws
        return Run(rows, accepted / n_iter, divergent, kept)

    def _set_information(self, matrices: NDArray) -> None:
        """Keep the people's typical `information`, which shapes all proposals."""
        size, design = self.shape[1], self.design
        blocks = [[matrices @ (a * b) for a in design.T] for b in design.T]
        self.matrices, self.total = matrices, np.block(blocks)
        self.in_lanes = in_lanes(matrices[:size, :size])

    def _move_people(self, tune: bool, rng: Generator) -> float:
        """Make a Hamiltonian move of each person; return the mean chance of acceptance.

        Given the population, people are independent. So each has a mass matrix, a step
        and a Metropolis test of their own, and paths do not grow with their number.
        """
        (n, size), old, precision = self.shape, self.state, self.state.precision()
        factors, offsets = factorise(self.in_lanes, precision), old.offsets.copy()
        new = old._replace(offsets=offsets)
        momenta = rng.standard_normal(self.shape)
        steps = self.steps * rng.uniform(*_JITTER, n)
        pulls, (values, gradients) = offsets @ precision, self.fit
        before = values - (momenta**2 + offsets * pulls).sum(axis=1) / 2
        for i in range(_N_LEAPS):
            forces = gradients[:, :size] - pulls
            leap(factors, offsets, momenta, forces, steps if i else steps / 2, steps)
            points = new.people(self.design)
            values, gradients = self.panel.evaluate(points, i == _N_LEAPS - 1)
            pulls = offsets @ precision
        forces = gradients[:, :size] - pulls
        leap(factors, offsets, momenta, forces, steps / 2, np.zeros(n))
        after = values - (momenta**2 + offsets * pulls).sum(axis=1) / 2
        chances = np.exp(np.minimum(after - before, 0))
        stay = np.flatnonzero(~(rng.random(n) < chances))
        offsets[stay], values[stay] = old.offsets[stay], self.fit.values[stay]
        gradients[stay] = self.fit.gradients[stay]
        self.state, self.fit = new, Fit(values, gradients)
        if tune:
            growth = np.exp(_TUNING_RATE * (chances - _TARGET_ACCEPTANCE))
            self.steps = np.minimum(self.steps * growth, _LONGEST_STEP)
        return chances.mean()

    def _move_population(self, tune: bool, rng: Generator, stop: NDArray) -> bool:
        """Tell whether a path diverged. The root moves in every other iteration."""
        diverged = False
        for kind in (MeanAndScales, Root)[: 1 + self.n_done % 2]:
            part, integrator = kind(self), self.integrators[kind]
            origin, ones = np.zeros(part.size), np.ones(part.size)
            standard = Laplace(origin, ArrayMetric(ones, ones))
            stretch = min(_STRETCH, _MAX_LEAPS * integrator.step)
            integrator = integrator._replace(stretch=stretch, tune=tune)
            run, integrator = hamiltonian_moves(
                part, standard, integrator, origin, 1, rng, stop
            )
            self.integrators = self.integrators | {kind: integrator}
            if run.acceptance_rate:
                self.state, self.fit = part.state, part.fit
            diverged |= run.n_divergences > 0
        return diverged


class Conditional(ABC):
    """The `Density` of a part of the population that carries the people along.

    Its argument is a whitened step away from the current state, so paths start at 0. It
    remembers the last state that it was asked about, where a path ends.
    """

    size: int

    def __init__(self, chain: HierarchyChain) -> None:
        self.panel, self.design, self.prior = chain.panel, chain.design, chain.prior
        self.start, self.start_fit = chain.state, chain.fit

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at the one row of `points`."""
        self.state, self.fit = self.start, self.start_fit
        if points.any():
            self.state = self.moved(points[0])
            self.fit = self.panel.evaluate(self.state.people(self.design), want_values)
        value = self.fit.values.sum() + self.log_prior() if want_values else 0.0
        return np.array([value]), self.gradient()[None]

    @abstractmethod
    def moved(self, step: NDArray) -> Population:
        """Return the state to which a step leads."""

    @abstractmethod
    def log_prior(self) -> float:
        """Return the log prior of the part that moves, at the last state."""

    @abstractmethod
    def gradient(self) -> NDArray:
        """Return the gradient of the log density in the step, at the last state."""


class MeanAndScales(Conditional):
    """Shifts and stretches all people together.

    A scale may pass through 0, since its sign makes no difference to the model.
    Without this move, the camera survey mixes less than half as fast.
    """

    def __init__(self, chain: HierarchyChain) -> None:
        super().__init__(chain)
        state, prior = chain.state, chain.prior
        self.scaled = state.offsets / state.scales
        k, r = len(state.mean), len(state.scales)
        self.size = k + r
        curvature = np.empty((k + r, k + r))
        scaled = np.ascontiguousarray(self.scaled.T)
        weighted = chain.matrices[:r] * scaled[:, None]
        curvature[:k, :k] = chain.total + prior.precision
        curvature[k:, :k] = (weighted @ self.design).swapaxes(1, 2).reshape(r, k)
        curvature[:k, k:] = curvature[k:, :k].T
        curvature[k:, k:] = np.einsum("ijn,jn->ij", weighted[:, :r], scaled)
        curvature[k:, k:] += np.diag(prior.scale_precision)
        self.metric = ArrayMetric.of(curvature)

    def moved(self, step: NDArray) -> Population:
        (mean, _, scales, root, inverse), step = self.start, self.metric.unwhiten(step)
        mean, scales = mean + step[: len(mean)], scales + step[len(mean) :]
        return Population(mean, self.scaled * scales, scales, root, inverse)

    def log_prior(self) -> float:
        mean, scales, prior = self.state.mean, self.state.scales, self.prior
        of_mean = mean @ prior.precision @ mean
        return -(of_mean + prior.scale_precision * scales @ scales) / 2

    def gradient(self) -> NDArray:
        slopes, scales, prior = self.fit.gradients, self.state.scales, self.prior
        by_mean = (self.design.T @ slopes).ravel() - prior.precision @ self.state.mean
        by_scale = np.einsum("ij,ij->j", slopes[:, : len(scales)], self.scaled)
        by_scale -= prior.scale_precision * scales
        return self.metric.pull_back(np.concatenate([by_mean, by_scale]))


class Root(Conditional):
    """Shears all people together, which changes the correlations.

    The root is a full square matrix, with the density under which ``root @ root.T`` has
    its prior. Neither that nor this move changes if the root and z are rotated, so it
    does not matter which root of the covariance the state holds. Without this move,
    the correlations of 600 people with three tasks each do not converge.
    """

    def __init__(self, chain: HierarchyChain) -> None:
        super().__init__(chain)
        state = chain.state
        scales, r = state.scales, len(state.scales)
        self.z, self.size = state.offsets @ (state.inverse / scales).T, r * r
        self.power = _degrees(r) + r
        # As z is standard normal, all columns of the root have about this curvature.
        curvature = chain.total[:r, :r] * scales * scales[:, None]
        curvature.flat[:: r + 1] += _ROOT_CURVATURE * _degrees(r) ** 2
        self.covariance_root = ArrayMetric.of(curvature).root

    def moved(self, step: NDArray) -> Population:
        mean, _, scales, root, _ = self.start
        root = root + self.covariance_root @ step.reshape(root.shape)
        offsets = self.z @ (root.T * scales)
        return Population(mean, offsets, scales, root, np.linalg.inv(root))

    def log_prior(self) -> float:
        inverse = self.state.inverse
        return self.power * np.linalg.slogdet(inverse)[1] - (inverse**2).sum() / 2

    def gradient(self) -> NDArray:
        scales, transposed = self.state.scales, self.state.inverse.T
        slopes = self.fit.gradients[:, : len(scales)].T @ self.z * scales[:, None]
        slopes += transposed @ transposed.T @ transposed - self.power * transposed
        return (self.covariance_root.T @ slopes).ravel()
