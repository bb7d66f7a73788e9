"""A normal population: its prior, and its conditional distributions in two forms.

Member i has the parameters ``mean + scales * (root @ z[i])``, with z standard normal.
The scales are half-normal and ``root @ root.T`` is inverse Wishart. That is the prior
of Huang and Wand (2013), under which each standard deviation is half-t and each
correlation is uniform.

Given the members' parameters, the population is drawn exactly. That barely moves it if
members have little data each, and then moving it with z held fixed does. Making both
moves is the interweaving of Yu and Meng (2011).
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import lapack

from skpref._sampling._members import Fit, Members, shifted
from skpref._sampling._metric import ArrayMetric

# The degrees of freedom of the half-t. With 2, correlations are uniform.
_NU = 2
# Where the prior on the root matters, its curvature is about this multiple of the
# square of the inverse Wishart's degrees of freedom.
_ROOT_CURVATURE = 4.0


class Hyperprior(NamedTuple):
    """The mean's precision matrix, and the scale of the standard deviations' half-t."""

    precision: NDArray
    spread_scale: float

    @property
    def scale_precision(self) -> float:
        """The precision of the half-normal that gives the half-t."""
        return 1 / (_NU * self.spread_scale**2)


class Population(NamedTuple):
    """A state of the whole hierarchy.

    `offsets` holds each member's deviation from the first entries of `mean`. The other
    entries are common to all. `inverse` is that of `root`.
    """

    mean: NDArray
    offsets: NDArray
    scales: NDArray
    root: NDArray
    inverse: NDArray

    @classmethod
    def independent(
        cls, mean: NDArray, offsets: NDArray, spreads: NDArray
    ) -> "Population":
        """Return a state with these standard deviations and no correlation."""
        typical, eye = math.sqrt(_degrees(len(spreads))), np.eye(len(spreads))
        return cls(mean, offsets, spreads * typical, eye / typical, eye * typical)

    def covariance(self) -> NDArray:
        """Return the covariance of a member's offsets."""
        root = self.scales[:, None] * self.root
        return root @ root.T

    def precision(self) -> NDArray:
        """Return its inverse."""
        inverse = self.inverse / self.scales
        return inverse.T @ inverse

    def redrawn(self, prior: Hyperprior, rng: Generator) -> "Population":
        """Draw the mean, the scales and the covariance in turn, given the members."""
        (n, size), precision = self.offsets.shape, self.precision()
        pull = precision @ self.offsets.sum(axis=0) - prior.precision[:size] @ self.mean
        inverse = _inverse_factor(n * precision + prior.precision[:size, :size])
        shift = (inverse @ pull + rng.standard_normal(size)) @ inverse
        mean, offsets = self.mean.copy(), self.offsets - shift
        mean[:size] += shift

        rates = precision.diagonal() + prior.scale_precision
        scales = np.sqrt(rng.chisquare(_degrees(size) + 1, size) / rates)

        # Bartlett's decomposition of a Wishart matrix.
        bartlett = np.tril(rng.standard_normal((size, size)))
        squares = rng.chisquare(_degrees(size) + n - np.arange(size))
        bartlett.flat[:: size + 1] = np.sqrt(squares)
        scaled = offsets / scales
        inverse = bartlett.T @ _inverse_factor(scaled.T @ scaled + np.eye(size))
        return Population(mean, offsets, scales, np.linalg.inv(inverse), inverse)


def _degrees(size: int) -> int:
    return _NU + size - 1


def _inverse_factor(matrix: NDArray) -> NDArray:
    """Return the inverse of the lower Cholesky factor."""
    return lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]


class Conditional(ABC):
    """The `Density` of a part of the population that carries the members along.

    Its argument is a whitened step away from the current state, so paths start at 0. It
    remembers the last state that it was asked about, where a path ends.
    """

    size: int

    def __init__(self, members: Members, state: Population, fit: Fit) -> None:
        self.members, self.start, self.start_fit = members, state, fit

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at the one row of `points`."""
        self.state, self.fit = self.start, self.start_fit
        if points.any():
            self.state = self.moved(points[0])
            parameters = shifted(self.state.mean, self.state.offsets)
            self.fit = Fit(*self.members.evaluate(parameters, want_values))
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
    """Shifts and stretches all members together.

    A scale may pass through 0, since its sign makes no difference to the model.
    `matrices` holds the members' typical `information`, and `total` is their sum.
    """

    def __init__(
        self,
        members: Members,
        state: Population,
        fit: Fit,
        prior: Hyperprior,
        matrices: NDArray,
        total: NDArray,
    ) -> None:
        super().__init__(members, state, fit)
        self.prior, self.scaled = prior, state.offsets / state.scales
        k, r = len(state.mean), len(state.scales)
        self.size = k + r
        curvature = np.empty((k + r, k + r))
        scaled = np.ascontiguousarray(self.scaled.T)
        weighted = matrices[:r] * scaled[:, None]
        curvature[:k, :k] = total + prior.precision
        curvature[k:, :k] = np.einsum("ijn->ij", weighted)
        curvature[:k, k:] = curvature[k:, :k].T
        curvature[k:, k:] = np.einsum("ijn,jn->ij", weighted[:, :r], scaled)
        curvature[k:, k:] += prior.scale_precision * np.eye(r)
        self.metric = ArrayMetric.of(curvature)

    def moved(self, step: NDArray) -> Population:
        """Return the state to which a step leads."""
        (mean, _, scales, root, inverse), step = self.start, self.metric.colour(step)
        mean, scales = mean + step[: len(mean)], scales + step[len(mean) :]
        return Population(mean, self.scaled * scales, scales, root, inverse)

    def log_prior(self) -> float:
        """Return the log prior of the mean and the scales."""
        mean, scales, prior = self.state.mean, self.state.scales, self.prior
        squares = (
            mean @ prior.precision @ mean + prior.scale_precision * scales @ scales
        )
        return -squares / 2

    def gradient(self) -> NDArray:
        """Return the gradient of the log density in the step."""
        slopes, scales, prior = self.fit.gradients, self.state.scales, self.prior
        by_mean = np.einsum("ij->j", slopes) - prior.precision @ self.state.mean
        by_scale = np.einsum("ij,ij->j", slopes[:, : len(scales)], self.scaled)
        by_scale -= prior.scale_precision * scales
        return self.metric.pull_back(np.concatenate([by_mean, by_scale]))


class Root(Conditional):
    """Shears all members together, which changes the correlations.

    The root is a full square matrix, with the density under which ``root @ root.T`` has
    its prior. Neither that nor this move changes if the root and z are rotated, so it
    does not matter which root of the covariance the state holds.
    """

    def __init__(
        self, members: Members, state: Population, fit: Fit, total: NDArray
    ) -> None:
        super().__init__(members, state, fit)
        scales, r = state.scales, len(state.scales)
        self.z, self.size = state.offsets @ (state.inverse / scales).T, r * r
        self.power = _degrees(r) + r
        # As z is standard normal, all columns of the root have about this curvature.
        curvature = total[:r, :r] * scales * scales[:, None]
        curvature.flat[:: r + 1] += _ROOT_CURVATURE * _degrees(r) ** 2
        self.colour = ArrayMetric.of(curvature).root

    def moved(self, step: NDArray) -> Population:
        """Return the state to which a step leads."""
        mean, _, scales, root, _ = self.start
        root = root + self.colour @ step.reshape(root.shape)
        offsets = self.z @ (root.T * scales)
        return Population(mean, offsets, scales, root, np.linalg.inv(root))

    def log_prior(self) -> float:
        """Return the log prior of the root."""
        inverse = self.state.inverse
        return self.power * np.linalg.slogdet(inverse)[1] - (inverse**2).sum() / 2

    def gradient(self) -> NDArray:
        """Return the gradient of the log density in the step."""
        scales, transposed = self.state.scales, self.state.inverse.T
        slopes = self.fit.gradients[:, : len(scales)].T @ self.z * scales[:, None]
        slopes += transposed @ transposed.T @ transposed - self.power * transposed
        return (self.colour.T @ slopes).ravel()
