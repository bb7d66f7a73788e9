"""The mode of a density, and the normal approximation there."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from skpref._parallel import raise_if_stopped
from skpref._sampling._density import Density, value_and_gradient
from skpref._sampling._metric import Laplace, Metric, metric_at

_MAX_STEPS, _MEMORY = 300, 10
# The line search shortens a step by this factor, at most this often.
_BACKTRACK, _MAX_BACKTRACKS = 0.25, 12
# No parameter moves further than this at first. It doubles when it proves too tight.
_TRUST_RADIUS = 1.5
# The search ends when it expects the log density to rise by less than this.
TOLERANCE = 1e-4
# It is given up if this many times the expected rise would not reach the floor.
_OPTIMISM = 3.0
# Values are taken to be known to this relative error.
_ROUNDING = 1e-14
# The curvature is taken at most this often, until the mode is within this many standard
# deviations of where it was taken.
_MAX_ROUNDS, _SETTLED = 8, 0.2


def find_mode(
    density: Density,
    start: NDArray,
    metric: Metric,
    stop: NDArray,
    floor: float = -np.inf,
    tolerance: float = TOLERANCE,
) -> tuple[float, NDArray]:
    """Return the log density at the mode uphill from `start`, and that mode.

    This is L-BFGS (Liu and Nocedal 1989), preconditioned by `metric`: with the true
    curvature its first step is Newton's. It stops early if the value will clearly stay
    below `floor`.
    """
    point, radius = start, _TRUST_RADIUS
    value, gradient = value_and_gradient(density, point, stop)
    history: deque[tuple[NDArray, NDArray, float]] = deque(maxlen=_MEMORY)
    for _ in range(_MAX_STEPS):
        raise_if_stopped(stop)
        step = _quasi_newton_step(gradient, history, metric)
        rise = step.dot(gradient) / 2
        if not rise > tolerance or value + _OPTIMISM * rise < floor:
            break
        if (length := abs(step).max()) > radius:
            step, radius = step * (radius / length), 2 * radius
        for _ in range(_MAX_BACKTRACKS):
            new_value, new_gradient = value_and_gradient(density, point + step, stop)
            # With billions of voters, rounding hides a rise that the slope still shows.
            if new_value > value or (
                new_value > value - _ROUNDING * abs(value)
                and abs(step.dot(new_gradient)) < step.dot(gradient)
            ):
                break
            step, radius = step * _BACKTRACK, _TRUST_RADIUS
        else:
            break
        change = gradient - new_gradient
        if (bend := step.dot(change)) > 0:
            history.append((step, change, bend))
        point, value, gradient = point + step, new_value, new_gradient
    return value, point


def _quasi_newton_step(gradient: NDArray, history: deque, metric: Metric) -> NDArray:
    """Return L-BFGS's direction, by the two-loop recursion."""
    weights = []
    for step, change, bend in reversed(history):
        weights.append(step.dot(gradient) / bend)
        gradient = gradient - weights[-1] * change
    direction = metric.solve(gradient)
    if history:  # Rescale the metric to the curvature along the last step.
        whitened = metric.pull_back(history[-1][1])
        direction *= history[-1][2] / whitened.dot(whitened)
    for step, change, bend in history:
        direction += (weights.pop() - change.dot(direction) / bend) * step
    return direction


def approximate(density: Density, start: NDArray, stop: NDArray) -> Laplace:
    """Return the Laplace approximation, taking the curvature and climbing in turn."""
    for _ in range(_MAX_ROUNDS):
        metric = metric_at(density, start, stop)
        laplace = Laplace(find_mode(density, start, metric, stop)[1], metric)
        if np.abs(laplace.to_standard(start)).max(initial=0) < _SETTLED:
            break
        start = laplace.mode
    return laplace
