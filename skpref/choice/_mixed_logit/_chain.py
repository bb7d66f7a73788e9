"""The mixed logit's Markov chain: a normal population, and the people in it.

Person i has the point ``design[i] @ means + scales * (root @ z[i])``, with z standard
normal. The design's first column is 1, and any others are the people's traits; its
columns are orthogonal, with mean squares of 1. `mean` is the matrix `means`, flattened.

The scales are half-normal and ``root @ root.T`` is inverse Wishart. That is the prior
of Huang and Wand (2013), under which each standard deviation is half-t and each
correlation is uniform.

Given the people's coefficients, Gibbs steps redraw the population. They barely move it
if people have few tasks each, and then moving it with z held fixed does. Making both
moves is the interweaving of Yu and Meng (2011). All moves overshoot, which speeds up
their alternation: that is over-relaxation (Adler 1981).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import chdtr, chdtri, ndtr, ndtri

from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import OVERDISPERSION, Chain, Run
from skpref._sampling._density import approximate
from skpref._sampling._hamiltonian import DIVERGENCE
from skpref._sampling._metric import ArrayMetric
from skpref.choice._mixed_logit._panel import LANES, Panel, move_people

# The degrees of freedom of the half-t. With 2, correlations are uniform.
NU = 2
# Where the prior on the root matters, its curvature is about this multiple of the
# square of the inverse Wishart's degrees of freedom.
_ROOT_CURVATURE = 4.0
# Starting standard deviations are log-normal, with this median and this log spread.
_START_SPREAD, _START_RANGE = 0.5, 0.5
# During warm-up, the people's information is taken every so many iterations, and has
# this weight in a running mean. Without that, the camera survey mixes half as fast.
_REFRESH, _NEW_SHARE = 15, 0.25
# Paths turn by an angle in this range: past the quarter orbit that forgets the start.
# They are cut short after so many leaps.
_ANGLES, _MAX_LEAPS = (2.0, 2.9), 4
# A person's leaps are shortened at random, by a factor in this range.
_JITTER = 0.8, 1.0
# A leap turns by at most this angle. Tuning multiplies it by
# exp(rate * (chance of acceptance - target)).
_FIRST_STEP, _LONGEST_STEP, _TUNING_RATE = 1.0, 2.2, 0.2
# In a large panel the population's parts take turns, and the targets, the people's and
# theirs, allow fewer leaps.
_TARGETS, _LARGE_TARGETS = (0.92, 0.85), (0.83, 0.6)
# Minus the correlation of successive normal scores, and a bound that keeps them finite.
_RELAXATION, _FARTHEST = 0.9, 7.0
# The curvature of a move of the scales is judged from about this many people.
_ENOUGH_PEOPLE = 1000


class Hyperprior(NamedTuple):
    """The precisions of the mean, whose rows are independent, and of the scales."""

    precision: NDArray
    scale_precision: NDArray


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
        """Move the mean, the scales and the covariance in turn, given the people."""
        (n, size), precision = self.offsets.shape, self.precision()
        mean, shifts = self.mean.copy(), design.T @ self.offsets
        for row, shift in enumerate(shifts):
            at = slice(first := row * len(mean) // len(shifts), first + size)
            pull = precision @ shift - prior.precision[at] @ self.mean
            factor = np.linalg.cholesky(n * precision + prior.precision[at, at])
            centre = (inverse := np.linalg.inv(factor)) @ pull
            shift[:] = (centre + _relax(-centre, rng)) @ inverse
            mean[at] += shift
        offsets = self.offsets - expected(design, shifts)

        roots = np.sqrt(precision.diagonal() + prior.scale_precision)
        scales = _relax_chi(self.scales * roots, _degrees(size) + 1, rng) / roots

        # In Bartlett's decomposition of a Wishart matrix, the entries are independent.
        factor = np.linalg.cholesky(offsets.T @ offsets + np.diag(scales**2))
        old: Any = np.linalg.qr(self.inverse / self.scales @ factor, "r")
        bartlett = np.triu(_relax(old * np.sign(old.diagonal())[:, None], rng))
        degrees = _degrees(size) + n - np.arange(size)
        bartlett.flat[:: size + 1] = _relax_chi(old.diagonal(), degrees, rng)
        inverse = bartlett @ np.linalg.inv(factor) * scales
        return Population(mean, offsets, scales, np.linalg.inv(inverse), inverse)


def _relax(z: NDArray, rng: Generator) -> NDArray:
    """Move standard normals to about their opposites, which keeps them normal."""
    return rng.normal(0, math.sqrt(1 - _RELAXATION**2), z.shape) - _RELAXATION * z


def _relax_chi(x: NDArray, degrees: Any, rng: Generator) -> NDArray:
    """Do the same to the quantiles of numbers whose squares are chi-squared."""
    z = ndtri(chdtr(degrees, x**2)).clip(-_FARTHEST, _FARTHEST)
    return np.sqrt(chdtri(degrees, ndtr(-_relax(z, rng))))


def expected(design: NDArray, mean: NDArray) -> NDArray:
    """Return the point that each person's traits lead one to expect."""
    if design.shape[1] == 1:  # Copying is faster than a product.
        return mean.reshape(1, -1).repeat(len(design), axis=0)
    return design @ mean.reshape(design.shape[1], -1)


def _degrees(size: int) -> int:
    return NU + size - 1


def _leap_times(angles: Any) -> tuple[Any, Any]:
    """Return the half kick and the drift that turn an orbit by these angles.

    Leapfrog's own, half the angle and the angle, err even on a standard normal.
    """
    return np.tan(angles / 2), np.sin(angles)


def _tuned(steps: Any, surplus: Any) -> Any:
    return np.minimum(steps * np.exp(_TUNING_RATE * surplus), _LONGEST_STEP)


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
            fits = self.panel.evaluate(expected(self.design, point), True)
            values[i] += fits[:, -1].sum()
            gradients[i] += (self.design.T @ fits[:, :-1]).ravel()
        return values, gradients


class HierarchyChain(Chain):
    """Samples people whose points are normal in a population, in the first few entries.

    An iteration moves each person, then the population with the people carried along,
    and then redraws the population given the people. A row of its draws holds the mean
    and then the flattened covariance. A run's `latent` holds the people's mean points,
    and their points at the draws `kept`, which end with the last.
    """

    proposal = "hmc"

    def __init__(
        self,
        panel: Panel,
        design: NDArray,
        prior: Hyperprior,
        kept: NDArray,
        stop: NDArray,
    ) -> None:
        self.panel, self.prior, self.kept = panel, prior, kept
        self.shape = len(design), len(prior.scale_precision)
        self.design, self.n_done = design, 0
        pooled = PooledLogit(panel, design, prior.precision)
        self.pooled = approximate(pooled, np.zeros(len(prior.precision)), stop)
        self._set_information(panel.information(expected(design, self.pooled.mode)))
        self.steps = np.full(panel.people.shape, _FIRST_STEP)
        self.part_steps = dict.fromkeys((MeanAndScales, Root), _FIRST_STEP)
        self.targets = _LARGE_TARGETS if panel.is_large else _TARGETS

    def initialise(self, rng: Generator, stop: NDArray) -> None:
        """Start near the fit without differences, with random standard deviations."""
        n, size = self.shape
        z = OVERDISPERSION * rng.standard_normal(len(self.pooled.mode))
        spreads = _START_SPREAD * np.exp(_START_RANGE * rng.standard_normal(size))
        precisions = self.matrices.diagonal()[:, :size] + spreads**-2
        offsets = rng.standard_normal((n, size)) / np.sqrt(precisions)
        typical, eye = math.sqrt(_degrees(size)), np.eye(size)
        uncorrelated = spreads * typical, eye / typical, eye * typical
        self.state = Population(self.pooled.to_points(z), offsets, *uncorrelated)
        self.fits = self.panel.evaluate(self.state.people(self.design), True)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` iterations. The acceptance rate is that of the people."""
        (n, size), width = self.shape, len(self.state.mean)
        rows = np.empty((n_iter, width + size**2))
        total = np.zeros((n, len(self.matrices)))
        kept = self.kept[:0] if tune else self.kept  # Warm-up is thrown away.
        iterations = (kept + 1) * n_iter // (self.kept[-1] + 1) - 1
        draws = np.empty((len(iterations), *total.shape), np.float32)
        accepted, divergent = 0.0, 0
        for i, row in enumerate(rows):
            raise_if_stopped(stop)
            accepted += self._move_people(tune, rng)
            kinds = [*self.part_steps]
            kinds = [kinds[self.n_done % 2]] if self.panel.is_large else kinds
            divergent += max([self._move_part(kind, tune, rng) for kind in kinds])
            self.state = self.state.redrawn(self.design, self.prior, rng)
            row[:width], row[width:] = self.state.mean, self.state.covariance().ravel()
            total += (points := self.state.people(self.design))
            draws[iterations == i] = points
            self.n_done += 1
            if tune and self.n_done % _REFRESH == 0:
                new = _NEW_SHARE * self.panel.information(points)
                new += (1 - _NEW_SHARE) * self.matrices
                self._set_information(new)
        return Run(rows, accepted / n_iter, divergent, (total / n_iter, draws))

    def _set_information(self, matrices: NDArray) -> None:
        """Keep the people's typical `information`, which shapes all proposals."""
        size, design = self.shape[1], self.design
        blocks = [[matrices @ (a * b) for a in design.T] for b in design.T]
        self.matrices, self.total = matrices, np.block(blocks)
        self.in_lanes = np.moveaxis(
            matrices[:size, :size, self.panel.people], 2, 0
        ).copy()

    def _move_people(self, tune: bool, rng: Generator) -> float:
        """Make a Hamiltonian move of each person; return the mean chance of acceptance.

        Given the population, people are independent. So each has a mass matrix, a step
        and a Metropolis test of their own, and paths do not grow with their number.
        """
        old, shape, real = self.state, self.steps.shape, self.panel.people >= 0
        angle = rng.uniform(*_ANGLES)
        n_leaps = min(math.ceil(angle / self.steps[real].mean()), _MAX_LEAPS)
        steps = np.minimum(angle / n_leaps, self.steps * rng.uniform(*_JITTER, shape))
        momenta = rng.standard_normal((len(steps), self.shape[1], LANES))
        noise = momenta, *_leap_times(steps), -rng.standard_exponential(shape)
        prior = expected(self.design, old.mean), old.precision()
        offsets, self.fits = state = old.offsets.copy(), self.fits.copy()
        gains = move_people(self.panel, self.in_lanes, prior, state, noise, n_leaps)
        self.state, chances = old._replace(offsets=offsets), np.exp(gains.clip(max=0))
        if tune:
            self.steps = _tuned(self.steps, chances - self.targets[0])
        return chances[real].mean()

    @np.errstate(all="ignore")  # A divergent path overflows, and is counted.
    def _move_part(self, kind: Any, tune: bool, rng: Generator) -> bool:
        """Move a part of the population, with the people; tell if the path diverged."""
        part, step, angle = kind(self), self.part_steps[kind], rng.uniform(*_ANGLES)
        n_leaps = min(max(round(angle / step), 1), _MAX_LEAPS)
        kick, drift = _leap_times(min(angle / n_leaps, step))
        position, momentum = np.zeros(part.size), rng.standard_normal(part.size)
        value, force = part.log_density(self.state, self.fits)
        before = value - momentum @ momentum / 2
        for leap in range(n_leaps):
            momentum += kick * force
            position += drift * momentum
            state = part.moved(position)
            fits = self.panel.evaluate(state.people(self.design), leap == n_leaps - 1)
            value, force = part.log_density(state, fits)
            momentum += kick * force
        gain = value - momentum @ momentum / 2 - before
        diverged = not -DIVERGENCE < gain < np.inf
        chance = 0.0 if diverged else math.exp(min(gain, 0))
        if rng.random() < chance:
            self.state, self.fits = state, fits
        if tune:
            step = _tuned(step, chance - self.targets[1])
            self.part_steps = self.part_steps | {kind: step}
        return diverged


class MeanAndScales:
    """Shifts and stretches all people together.

    A scale may pass through 0, since its sign makes no difference to the model.
    Without this move, the camera survey mixes less than half as fast.
    """

    def __init__(self, chain: HierarchyChain) -> None:
        self.start, self.prior, self.design = chain.state, chain.prior, chain.design
        self.scaled = chain.state.offsets / chain.state.scales
        k, (n, r) = len(chain.total), chain.shape
        some = slice(0, n, 1 + n // _ENOUGH_PEOPLE)
        scaled = self.scaled[some].T
        weighted = chain.matrices[:r, :, some] * (scaled[:, None] * some.step)
        cross = (weighted @ self.design[some]).swapaxes(1, 2).reshape(r, k)
        own = np.einsum("ijn,jn->ij", weighted[:, :r], scaled)
        own += np.diag(self.prior.scale_precision)
        blocks = [chain.total + self.prior.precision, cross.T], [cross, own]
        self.metric, self.size = ArrayMetric.of(np.block([*blocks])), k + r

    def moved(self, step: NDArray) -> Population:
        """Return the state to which a whitened step from the start leads."""
        (mean, _, scales, root, inverse), step = self.start, self.metric.unwhiten(step)
        mean, scales = mean + step[: len(mean)], scales + step[len(mean) :]
        return Population(mean, self.scaled * scales, scales, root, inverse)

    def log_density(self, state: Population, fits: NDArray) -> tuple[float, NDArray]:
        """Return the log density of a state, and its gradient in the step."""
        mean, scales, prior = state.mean, state.scales, self.prior
        sums = self.design.T @ fits
        by_scale = np.einsum("ij,ij->j", fits[:, : len(scales)], self.scaled)
        pulls = prior.precision @ mean, prior.scale_precision * scales
        slopes = np.concatenate([sums[:, :-1].ravel() - pulls[0], by_scale - pulls[1]])
        value = sums[0, -1] - (pulls[0] @ mean + pulls[1] @ scales) / 2
        return value, self.metric.pull_back(slopes)


class Root:
    """Shears all people together, which changes the correlations.

    The root is a full square matrix, with the density under which ``root @ root.T`` has
    its prior. Neither that nor this move changes if the root and z are rotated, so it
    does not matter which root of the covariance the state holds. Without this move,
    the correlations of 600 people with three tasks each do not converge.
    """

    def __init__(self, chain: HierarchyChain) -> None:
        self.start = state = chain.state
        scales, r = state.scales, len(state.scales)
        self.z, self.size = state.offsets @ (state.inverse / scales).T, r * r
        self.power = _degrees(r) + r
        # As z is standard normal, all columns of the root have about this curvature.
        curvature = chain.total[:r, :r] * scales * scales[:, None]
        curvature.flat[:: r + 1] += _ROOT_CURVATURE * _degrees(r) ** 2
        self.covariance_root = ArrayMetric.of(curvature).root

    def moved(self, step: NDArray) -> Population:
        """Return the state to which a whitened step from the start leads."""
        mean, _, scales, root, _ = self.start
        root = root + self.covariance_root @ step.reshape(root.shape)
        offsets = self.z @ (root.T * scales)
        return Population(mean, offsets, scales, root, np.linalg.inv(root))

    def log_density(self, state: Population, fits: NDArray) -> tuple[float, NDArray]:
        """Return the log density of a state, and its gradient in the step."""
        scales, inverse = state.scales, state.inverse
        prior = self.power * np.linalg.slogdet(inverse)[1] - (inverse**2).sum() / 2
        slopes = fits[:, : len(scales)].T @ self.z * scales[:, None]
        slopes += inverse.T @ inverse @ inverse.T - self.power * inverse.T
        return fits[:, -1].sum() + prior, (self.covariance_root.T @ slopes).ravel()
