"""What a model hands to the samplers, and the Laplace approximation at its mode."""

from collections import deque
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from skpref._compile import Kernel
from skpref._parallel import raise_if_stopped
from skpref._sampling._metric import Laplace, Metric, as_metric

# The step of the finite differences, for parameters on a log or logit scale.
_STEP = 1e-4


class Density(Protocol):
    """A log density on vectors of real numbers, known up to a constant.

    If it is a named tuple of arrays and scalars whose `evaluate` is a kernel, the
    Hamiltonian sampler is compiled together with it, which pays when one evaluation
    takes microseconds. Any other object is driven from Python.

    It may also have ``curvature(point, stop)``, which returns minus the Hessian: as a
    dense or sparse matrix, its diagonal alone, a ready `Metric`, or None if unknown.
    """

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each row of `points`.

        What is not wanted may hold anything, but the results' types must not vary.
        """


def is_compiled(density: Density) -> bool:
    """Tell whether kernels can evaluate `density`."""
    return isinstance(type(density).evaluate, Kernel)


def value_at(density: Density, point: NDArray, stop: NDArray) -> float:
    """Return the log density at one point."""
    return density.evaluate(point[None], True, False, stop)[0][0]


def value_and_gradient(
    density: Density, point: NDArray, stop: NDArray
) -> tuple[float, NDArray]:
    """Return the log density at one point, and its gradient."""
    values, gradients = density.evaluate(point[None], True, True, stop)
    return values[0], gradients[0]


def curvature(density: Density, point: NDArray, stop: NDArray) -> Any:
    """Return minus the Hessian: the density's own, or else central differences."""
    own = density.curvature(point, stop) if hasattr(density, "curvature") else None
    if own is not None:
        return own
    steps = _STEP * np.eye(len(point))
    below, above = (
        density.evaluate(points, False, True, stop)[1]
        for points in (point - steps, point + steps)
    )
    return (below - above) / (2 * _STEP)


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


def metric_at(density: Density, point: NDArray, stop: NDArray) -> Metric:
    """Return the curvature of `density` at `point`."""
    return as_metric(curvature(density, point, stop))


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
