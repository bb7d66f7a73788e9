"""Hamiltonian Monte Carlo (Neal 2011), with a `Metric` as the mass matrix.

Paths are followed in whitened coordinates z, in which the mass matrix is the identity.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel, simd_kernel
from skpref._sampling._chain import Run
from skpref._sampling._density import Density, is_compiled
from skpref._sampling._metric import ArrayMetric, Laplace

# A path lasts about a quarter of a standard normal's orbit, which forgets the start.
DURATIONS = 1.1, 2.0
_MAX_STEPS = 100
# Splitting pays unless some direction is this many times wider than the metric says.
_SPLIT_WIDTH = 1.5
# Long tails make a density about this much wider than its curvature at the mode says.
_LONG_TAIL_WIDTH = 1.2
# Tuning multiplies the step by exp(rate * (chance of acceptance - target)).
_TUNING_RATE, _TARGET_ACCEPTANCE = 0.15, 0.85
# An error in the energy that only a divergent path can reach.
DIVERGENCE = 1000.0


class Integrator(NamedTuple):
    """The leapfrog integrator's settings. If `tune`, `step` adapts, up to `longest`.

    Paths last `stretch` times as long as a standard normal needs. With `split`, the
    motion under the standard normal is made exactly, as a rotation, and only the rest
    of the force is discretised (Shahbaba et al. 2014). The number of gradients that a
    move needs then follows the error of the Laplace approximation, not the dimension.
    On a leaderboard of 1,000 players that is 2.7 times as efficient.
    """

    step: float = 0.5
    # A plain leapfrog step on a standard normal is unstable from 2.
    longest: float = 1.2
    stretch: float = 1.0
    split: bool = False
    tune: bool = False

    @classmethod
    def suited_to(cls, width: float, long_tails: bool) -> "Integrator":
        """Return the settings for directions `width` times as wide as the metric's.

        A whole path in one step may suit the bulk, but sticks in `long_tails`.
        """
        if width > _SPLIT_WIDTH:
            return cls(stretch=width)
        if long_tails:
            return cls(0.8, 1.0, max(width, _LONG_TAIL_WIDTH), split=True)
        return cls(0.8, DURATIONS[1], width, split=True)


class _Whitened(NamedTuple):
    """A density as a function of z, driven from Python."""

    density: Density
    laplace: Laplace

    def evaluate(
        self, z: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        points = self.laplace.to_points(z)
        values, gradients = self.density.evaluate(points, want_values, True, stop)
        return values, np.ascontiguousarray(self.laplace.metric.pull_back(gradients))


class _CompiledWhitened(NamedTuple):
    """The same for a compiled density, at one point ``centre + root @ z``.

    Whole paths then run without Python, which halves Plackett-Luce's time on NASCAR.
    """

    density: Density
    centre: NDArray
    root: NDArray

    @kernel
    def evaluate(
        self, z: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        density, point = self.density, _unwhiten(self.root, self.centre, z)
        values, slopes = type(density).evaluate(density, point, want_values, True, stop)
        return values, _pull_back(self.root, slopes)


# The products are written out, so that a chain gives the same draws however many
# threads BLAS has.


@simd_kernel
def _unwhiten(root: NDArray, centre: NDArray, z: NDArray) -> NDArray:
    point = np.empty(z.shape)
    for i in range(len(root)):
        if root.ndim == 1:
            offset = root[i] * z[0, i]
        else:
            offset = 0.0
            for j in range(len(root)):
                offset += root[i, j] * z[0, j]
        point[0, i] = centre[i] + offset
    return point


@simd_kernel
def _pull_back(root: NDArray, slopes: NDArray) -> NDArray:
    pulled = np.zeros(slopes.shape)
    for i in range(len(root)):
        slope = slopes[0, i]
        if root.ndim == 1:
            pulled[0, i] = root[i] * slope
        else:
            for j in range(len(root)):
                pulled[0, j] += root[i, j] * slope
    return pulled


class _RandomInputs(NamedTuple):
    """Each iteration's momentum, path duration, and uniform for the Metropolis test."""

    momenta: NDArray
    durations: NDArray
    uniforms: NDArray


def hamiltonian_moves(
    density: Density,
    laplace: Laplace,
    integrator: Integrator,
    start: NDArray,
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[Run, Integrator]:
    """Make `n_iter` moves from `start`; return them and the tuned integrator."""
    rows = rng.standard_normal((n_iter, len(start)))
    durations = integrator.stretch * rng.uniform(*DURATIONS, n_iter)
    inputs = _RandomInputs(rows, durations, rng.random(n_iter))
    moves: Any = _moves
    whitened: Any
    mode, metric = laplace
    if is_compiled(density) and isinstance(metric, ArrayMetric):
        whitened = _CompiledWhitened(density, mode, metric.root)
    else:
        whitened, moves = _Whitened(density, laplace), moves.__wrapped__
    z = laplace.to_standard(start)[None]
    with np.errstate(all="ignore"):  # A divergent path overflows, and is counted.
        accepted, divergent, step = moves(whitened, integrator, z, inputs, stop)
    run = Run(laplace.to_points(rows), accepted / n_iter, divergent)
    return run, integrator._replace(step=step)


@kernel
def _moves(
    density: Density,
    integrator: Integrator,
    z: NDArray,
    inputs: _RandomInputs,
    stop: NDArray,
) -> tuple[int, int, float]:
    """Replace each row of momenta by the state to which it leads."""
    evaluate, step, split = type(density).evaluate, integrator.step, integrator.split
    values, force = evaluate(density, z, True, True, stop)
    current, accepted, divergent = values[0], 0, 0
    for draw in range(len(inputs.momenta)):
        momentum, duration = inputs.momenta[draw], inputs.durations[draw]
        n_steps = math.ceil(min(duration / step, _MAX_STEPS))
        time = min(duration / n_steps, step)
        candidate, pull = z, force
        before = current - _kick(momentum, z, force, 0.0, split)
        for i in range(n_steps):
            if stop[0]:
                return accepted, divergent, step
            _kick(momentum, candidate, pull, time if i else time / 2, split)
            candidate = _drift(candidate, momentum, time, split)
            values, pull = evaluate(density, candidate, i == n_steps - 1, True, stop)
        gain = values[0] - _kick(momentum, candidate, pull, time / 2, split) - before
        chance = 0.0
        if -DIVERGENCE < gain < np.inf:
            chance = math.exp(min(gain, 0.0))
        else:
            divergent += 1
        if inputs.uniforms[draw] < chance:
            z, force, current = candidate, pull, values[0]
            accepted += 1
        if integrator.tune:
            factor = math.exp(_TUNING_RATE * (chance - _TARGET_ACCEPTANCE))
            step = min(step * factor, integrator.longest)
        for i in range(len(momentum)):
            momentum[i] = z[0, i]
    return accepted, divergent, step


@kernel
def _kick(
    momentum: NDArray, z: NDArray, force: NDArray, time: float, split: bool
) -> float:
    """Update the momentum by the force that `_drift` leaves out; return its energy."""
    total = 0.0
    for i in range(len(momentum)):
        momentum[i] += time * (force[0, i] + split * z[0, i])
        total += momentum[i] * momentum[i]
    return total / 2


@kernel
def _drift(z: NDArray, momentum: NDArray, time: float, split: bool) -> NDArray:
    """Return the position after a straight line, or a rotation with the momentum."""
    cos, sin, moved = 1.0, time, np.empty(z.shape)
    if split:
        cos, sin = math.cos(time), math.sin(time)
    for i in range(len(momentum)):
        moved[0, i] = cos * z[0, i] + sin * momentum[i]
        momentum[i] = cos * momentum[i] - split * sin * z[0, i]
    return moved
