"""A diagonal metric that is corrected in a few directions.

When many alternatives each meet many others, their curvature is close to its diagonal.
A product with the dense matrix then costs more than a gradient, and gains nothing.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._sampling._metric import MAX_DENSE, ArrayMetric, Metric

# Below this many parameters a dense product is cheap anyway.
_FEWEST = 500
# The diagonal will do in directions where it is right to within this factor. It pays if
# at most this share of the directions are not.
_TOLERATED, _MAX_SHARE = 1.4, 0.1


class LowRankMetric(Metric):
    """Standard deviations `spreads`, times `widths` along the orthonormal `axes`."""

    def __init__(self, spreads: NDArray, axes: NDArray, widths: NDArray) -> None:
        self.spreads, self.axes, self.widths = spreads, axes, widths

    def colour(self, z: NDArray) -> NDArray:
        """Multiply by C."""
        return self.spreads * self._widen(z, self.widths)

    def pull_back(self, gradients: NDArray) -> NDArray:
        """Multiply by the transpose of C."""
        return self._widen(self.spreads * gradients, self.widths)

    def whiten(self, deviations: NDArray) -> NDArray:
        """Undo `colour`."""
        return self._widen(deviations / self.spreads, 1 / self.widths)

    def variances(self) -> NDArray:
        """Return the diagonal of the covariance."""
        return self.spreads**2 * (1 + self.axes**2 @ (self.widths**2 - 1))

    def _widen(self, rows: NDArray, factors: NDArray) -> NDArray:
        return rows + (rows @ self.axes * (factors - 1)) @ self.axes.T


def compressed(metric: Metric) -> Metric:
    """Return a low-rank form of a large dense metric if that is close, else itself."""
    if not isinstance(metric, ArrayMetric) or metric.root.ndim == 1:
        return metric
    if not _FEWEST <= len(metric.root) <= MAX_DENSE:
        return metric
    spreads = 1 / np.linalg.norm(metric.inverse, axis=0)
    # A quick test first: most of Cholesky's pivots must be close to the diagonal.
    if np.median((metric.inverse.diagonal() * spreads) ** 2) < 1 / _TOLERATED:
        return metric
    values, axes = np.linalg.eigh(spreads * metric.precision() * spreads[:, None])
    wrong = (values > _TOLERATED) | (values < 1 / _TOLERATED)
    if wrong.mean() > _MAX_SHARE or values[0] <= 0:
        return metric
    return LowRankMetric(spreads, axes[:, wrong], values[wrong] ** -0.5)
