"""What a model hands to the samplers."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from skpref._compile import Kernel

# The step of the finite differences, for parameters on a log or logit scale.
_STEP = 1e-4


class Density(Protocol):
    """A log density on vectors of real numbers, known up to a constant.

    If it is a named tuple of arrays and scalars whose `evaluate` is a kernel, the
    Hamiltonian sampler is compiled together with it, which pays when one evaluation
    takes microseconds. Any other object is driven from Python.

    It may also have ``curvature(point, stop)``, which returns minus the Hessian: as a
    dense or sparse matrix, as its diagonal alone, or as a ready `Metric`.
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
    """Return minus the Hessian: the density's own, or else `finite_differences`."""
    if hasattr(density, "curvature"):
        return density.curvature(point, stop)
    return finite_differences(density, point, stop)


def finite_differences(density: Density, point: NDArray, stop: NDArray) -> NDArray:
    """Return minus the Hessian, by central differences of the gradient."""
    steps = _STEP * np.eye(len(point))
    below, above = (
        density.evaluate(points, False, True, stop)[1]
        for points in (point - steps, point + steps)
    )
    return (below - above) / (2 * _STEP)
