"""Multiplying, solving and drawing with a precision matrix P, in its cheapest form.

A metric is known by C, a square root of the covariance: ``C @ C.T`` is the inverse of
P, so C turns standard normal ("white") vectors into draws. The metric preconditions the
search for the mode, and is the mass matrix of Hamiltonian moves. All methods
take one vector, or a matrix with a vector in each row.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import cg

# Past this many parameters a product with a dense matrix costs more than the gradients
# that it saves, so a curvature that has a structure keeps it.
MAX_DENSE = 1100
# No direction is taken to have a standard deviation above 100.
_LEAST_CURVATURE = 1e-4
# Wide directions are sought with this many random vectors, to this relative error.
_PROBES, _TOLERANCE, _MAX_CG_STEPS = 8, 0.02, 200
# The mean square of that many standard normals seldom passes this, even among 10,000.
_CHANCE_PEAK = 4.0


class Metric(ABC):
    """A positive definite precision matrix, or an approximation to one."""

    @abstractmethod
    def unwhiten(self, z: NDArray) -> NDArray:
        """Multiply by C."""

    @abstractmethod
    def pull_back(self, gradients: NDArray) -> NDArray:
        """Multiply by the transpose of C, which gives gradients with respect to z."""

    @abstractmethod
    def whiten(self, deviations: NDArray) -> NDArray:
        """Undo `unwhiten`."""

    @abstractmethod
    def variances(self) -> NDArray:
        """Return the diagonal of the covariance."""

    def solve(self, gradients: NDArray) -> NDArray:
        """Multiply by the covariance."""
        return self.unwhiten(self.pull_back(gradients))

    def widest(self, contrasts: slice | None = None) -> float:
        """Return how many times wider than the metric says some directions are.

        Of the parameters `contrasts` only differences matter, so a shift of them all
        does not count.
        """
        return 1.0


class ArrayMetric(Metric):
    """A diagonal or dense metric: C is `root`, which is 1-D if it is diagonal."""

    def __init__(self, root: NDArray, inverse: NDArray) -> None:
        self.root, self.inverse = np.ascontiguousarray(root), inverse

    @classmethod
    def of(cls, precision: NDArray) -> "ArrayMetric":
        """Factorise a matrix or its diagonal. Negative curvature counts as positive."""
        if precision.ndim == 1:
            roots = np.sqrt(np.maximum(precision, _LEAST_CURVATURE))
            return ArrayMetric(1 / roots, roots)
        ridge = _LEAST_CURVATURE * np.eye(len(precision))
        upper, failed = linalg.lapack.dpotrf(np.asarray_chkfinite(precision + ridge))
        if not failed:
            return ArrayMetric(linalg.lapack.dtrtri(upper)[0], upper)
        values, axes = np.linalg.eigh(precision)  # Not at a mode, or lost in rounding.
        roots = np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE))
        return ArrayMetric(axes / roots, (axes * roots).T)

    def unwhiten(self, z: NDArray) -> NDArray:
        """Multiply by C."""
        return _times(self.root, z)

    def pull_back(self, gradients: NDArray) -> NDArray:
        """Multiply by the transpose of C."""
        return _times(self.root.T, gradients)

    def whiten(self, deviations: NDArray) -> NDArray:
        """Undo `unwhiten`."""
        return _times(self.inverse, deviations)

    def variances(self) -> NDArray:
        """Return the diagonal of the covariance."""
        return self.root**2 if self.root.ndim == 1 else (self.root**2).sum(axis=1)

    def scaled(self, factor: float) -> "ArrayMetric":
        """Return the metric whose standard deviations are `factor` times as large."""
        return ArrayMetric(self.root * factor, self.inverse / factor)


def _times(matrix: NDArray, rows: NDArray) -> NDArray:
    return rows * matrix if matrix.ndim == 1 else rows @ matrix.T


class JacobiMetric(ArrayMetric):
    """The diagonal of a sparse `matrix` that is too large to factorise.

    It knows how wrong it is. On a ladder of 1,300 players, paths of the length that
    `widest` gives yield four times the effective samples a second.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        diagonal = ArrayMetric.of(matrix.diagonal())
        super().__init__(diagonal.root, diagonal.inverse)
        self.matrix = matrix

    def widest(self, contrasts: slice | None = None) -> float:
        """Return the standard deviation of the wide directions, in whitened units.

        Players who meet only their neighbours move together, for example. Solving the
        whitened precision against noise multiplies each direction by its variance,
        which brings such directions out.
        """
        root = sparse.diags_array(self.root)
        whitened = root @ self.matrix @ root
        noise = np.random.default_rng(0).standard_normal((_PROBES, len(self.root)))
        if contrasts is not None:
            noise = self.whiten(noise)
            noise[:, contrasts] -= noise[:, contrasts].mean(axis=1, keepdims=True)
            noise = self.unwhiten(noise)
        solved = np.array(
            [cg(whitened, x, rtol=_TOLERANCE, maxiter=_MAX_CG_STEPS)[0] for x in noise]
        )
        typical = np.sqrt(np.vdot(solved, solved) / np.vdot(solved, noise))
        worst = ((solved**2).mean(axis=0).max() / _CHANCE_PEAK) ** 0.25
        return float(max(1, typical, worst))


def as_metric(precision: Any) -> Metric:
    """Choose the form for a curvature, as `Density` describes it."""
    if isinstance(precision, Metric):
        return precision
    if not sparse.issparse(precision):
        return ArrayMetric.of(precision)
    if precision.shape[0] <= MAX_DENSE:
        return ArrayMetric.of(precision.toarray())
    return JacobiMetric(precision)


class Laplace(NamedTuple):
    """The normal approximation to a density at its mode."""

    mode: NDArray
    metric: Metric

    def to_points(self, z: NDArray) -> NDArray:
        """Map standard normal rows to draws."""
        return self.mode + self.metric.unwhiten(z)

    def to_standard(self, points: NDArray) -> NDArray:
        """Undo `to_points`."""
        return self.metric.whiten(points - self.mode)
