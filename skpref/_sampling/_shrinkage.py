"""A normal prior whose scale is sampled together with the parameters that it shrinks.

Where the data say little, the parameters' spread follows the scale, and the posterior
is a funnel that no fixed proposal fits. So the chain is partially non-centred
(Papaspiliopoulos, Roberts and Skold 2007). Were the likelihood normal, the parameters
given the scale would be normal too, with a mean and a covariance in closed form; the
chain sees them standardised by those, next to the log of the scale. It is only a change
of variables, so the posterior stays exact.

If the data only bound the parameters, as when the favourite always wins, their spread
goes on growing with the scale. A second, fully non-centred move therefore rescales both
together, as in the interweaving of Yu and Meng (2011). Without it, such chains do not
converge.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import Run, join_runs
from skpref._sampling._density import Density, value_and_gradient, value_at
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._posterior import Factor
from skpref._sampling._smooth import SmoothChain

# The mode of the log scale is sought this far from its first estimate, and to this
# precision, which is also the step of its finite differences.
_REACH, _STEP = 5.0, 1e-3
# A diagonal metric leaves the scale correlated with z. Its marginal variance is then
# about this many times its variance given z.
_MARGINAL_RATIO = 3.0
# The scale is loosely known if its logarithm has a standard deviation above this.
LOOSE = 0.1
# Rescaling then chooses among this many factors, at most this far apart in logs.
_N_FACTORS, _MAX_SPACING = 8, 0.5


class _NonCentred(NamedTuple):
    """The joint density of z and, last, the log of the scale over ``factor.scale``.

    `density` is the posterior given that scale, under which the parameters are
    ``axes.unwhiten(y)`` for y about standard normal around `centre`. The axes are
    turned so that the factor's precision is diagonal in y too: it supplies the `shares`
    of the whole.
    """

    density: Density
    factor: Factor
    axes: ArrayMetric
    shares: NDArray
    centre: NDArray

    @classmethod
    def around(cls, laplace: Laplace, density: Density, factor: Factor) -> Self:
        """Take `density` to be this normal distribution."""
        axes = laplace.metric
        if not isinstance(axes, ArrayMetric):
            axes = ArrayMetric.of(1 / axes.variances())
        shrunk = axes.root[factor.where] / factor.scale
        if shrunk.ndim == 1:
            shares = np.zeros_like(laplace.mode)
            shares[factor.where] = shrunk**2
        else:
            shares, turn = np.linalg.eigh(shrunk.T @ shrunk)
            axes = ArrayMetric(axes.root @ turn, turn.T @ axes.inverse)
        return cls(density, factor, axes, shares.clip(0, 1), axes.whiten(laplace.mode))

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each row of `points`."""
        (y, spreads), tightening = self._undo(points), np.exp(-2 * points[:, -1:])
        values, slopes = self.density.evaluate(
            self.axes.unwhiten(y), want_values, want_gradients, stop
        )
        shrunk, logs = self.factor.where, points[:, -1] + math.log(self.factor.scale)
        n, pulls = shrunk.stop - shrunk.start, self.shares * y
        squares = np.einsum("ij,ij->i", pulls, y)
        if want_values:  # The Jacobian, the change of prior, and the scale's own prior.
            values = values + np.log(spreads).sum(axis=1) - n * points[:, -1]
            values -= ((tightening[:, 0] - 1) * squares + logs**2) / 2
        gradients = np.empty(points.shape)
        if want_gradients:
            slopes = self.axes.pull_back(slopes) - (tightening - 1) * pulls
            gradients[:, :-1], variances = slopes * spreads, spreads**2
            drift = (slopes * (y + self.centre * variances) + 1) * variances
            gradients[:, -1] = tightening[:, 0] * (drift @ self.shares + squares)
            gradients[:, -1] -= n + logs
        return values, gradients

    def laplace(self, log_ratio: float, stop: NDArray) -> Laplace:
        """Return a normal approximation: z is standard, and the log scale independent.

        The curvature of the latter may be greater where z has its usual length than at
        z = 0, so both are tried.
        """
        point = np.r_[np.zeros(len(self.centre)), log_ratio]
        step, signs = np.zeros((2, len(point)))
        step[-1], signs[:-1] = _STEP, (-1.0) ** np.arange(len(point) - 1)
        bend = max(
            value_and_gradient(self, place - step, stop)[1][-1]
            - value_and_gradient(self, place + step, stop)[1][-1]
            for place in (point, point + signs)
        ) / (2 * _STEP * (_MARGINAL_RATIO if self.axes.root.ndim == 1 else 1))
        precision = np.r_[np.ones(len(self.centre)), max(bend, 1)]
        return Laplace(point, ArrayMetric.of(precision))

    def to_parameters(self, points: NDArray) -> NDArray:
        """Return rows of the model's parameters, each followed by the scale."""
        scales = self.factor.scale * np.exp(points[:, -1:])
        return np.hstack([self.axes.unwhiten(self._undo(points)[0]), scales])

    def rescaled(self, point: NDArray, rng: Generator, stop: NDArray) -> NDArray:
        """Multiply the shrunk parameters and their scale by one factor, maybe 1.

        It is a Gibbs move among evenly spaced factors, with 1 at a random place.
        """
        places, (shrunk, scale, *_) = np.arange(_N_FACTORS), self.factor
        steps = (places - rng.integers(_N_FACTORS)) * rng.uniform(0, _MAX_SPACING)
        tried = np.tile(self.to_parameters(point[None])[:, :-1], (_N_FACTORS, 1))
        tried[:, shrunk] *= np.exp(steps)[:, None]
        # Their prior cancels against the Jacobian, which leaves the scale's own.
        values = self.density.evaluate(tried, True, False, stop)[0]
        values = values + ((tried[:, shrunk] / scale) ** 2).sum(axis=1) / 2
        values -= (point[-1] + steps + math.log(scale)) ** 2 / 2
        chosen = np.argmax(values + rng.gumbel(size=_N_FACTORS))
        moved = np.append(self.axes.whiten(tried[chosen]), point[-1] + steps[chosen])
        spreads = self._spreads(moved[-1])
        moved[:-1] = moved[:-1] / spreads - self.centre * spreads
        return moved

    def _undo(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return y, and its standard deviations given the scale."""
        spreads = self._spreads(points[:, -1:])
        return (self.centre * spreads + points[:, :-1]) * spreads, spreads

    def _spreads(self, log_ratios: NDArray) -> NDArray:
        return 1 / np.sqrt(1 - self.shares + self.shares * np.exp(-2 * log_ratios))


class ShrinkageChain(SmoothChain):
    """A chain that also samples the scale of `factor`, as its draws' last column.

    `laplace` approximates `density`, in which that scale is fixed.
    """

    density: _NonCentred

    def __init__(
        self, density: Density, laplace: Laplace, factor: Factor, stop: NDArray
    ) -> None:
        joint = _NonCentred.around(laplace, density, factor)
        best = minimize_scalar(
            lambda x: -value_at(joint, np.r_[np.zeros_like(laplace.mode), x], stop),
            bounds=(-_REACH, _REACH),
            options={"xatol": _STEP},
        )
        super().__init__(joint, joint.laplace(best.x, stop))
        self.target = density

    @property
    def log_scale_sd(self) -> float:
        """About the posterior standard deviation of the scale's logarithm."""
        return float(np.sqrt(self.laplace.metric.variances()[-1]))

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` moves."""
        run = super().advance(n_iter, tune, rng, stop)
        return run._replace(draws=self.density.to_parameters(run.draws))

    def _follow_paths(
        self, n_iter: int, tune: bool, rng: Generator, stop: NDArray
    ) -> Run:
        if self.log_scale_sd <= LOOSE:
            return super()._follow_paths(n_iter, tune, rng, stop)
        runs = []
        for _ in range(n_iter):
            raise_if_stopped(stop)
            self.point = self.density.rescaled(self.point, rng, stop)
            runs.append(super()._follow_paths(1, tune, rng, stop))
        return join_runs(runs)
