"""A likelihood times a normal prior, and the learning of that prior's scales."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._sampling import _metric
from skpref._sampling._density import Density, curvature
from skpref._sampling._metric import Laplace, Metric, as_metric, metric_at
from skpref._sampling._mode import approximate, find_mode
from skpref._sampling._prior import Prior

# Scales are learned until none changes by this share, which is well within their error.
_SCALE_TOLERANCE, _SCALE_ROUNDS = 0.03, 30
# Meanwhile the information is taken again whenever one has changed by this share.
_STALE = 0.25


class Posterior(NamedTuple):
    """The `Density` of independent likelihoods in the same parameters, and a prior.

    ``large_metric(posterior, point, stop)`` stands in for the curvature where there are
    too many parameters for a dense one.
    """

    likelihoods: Sequence[Density]
    prior: Prior
    large_metric: Callable[["Posterior", NDArray, NDArray], Metric] | None = None

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each row of `points`."""
        values, gradients = self.prior.evaluate(points)
        for likelihood in self.likelihoods:
            part = likelihood.evaluate(points, want_values, want_gradients, stop)
            if want_values:
                values += part[0]
            if want_gradients:
                gradients += part[1]
        return values, gradients

    def curvature(self, point: NDArray, stop: NDArray) -> Any:
        """Return minus the Hessian, in the form that the likelihoods give it."""
        if self.large_metric is not None and len(point) > _metric.MAX_DENSE:
            return self.large_metric(self, point, stop)
        return self.prior.plus(self.information(point, stop))

    def information(self, point: NDArray, stop: NDArray) -> Any:
        """Return the likelihoods' part of the `curvature`."""
        first, *others = (curvature(x, point, stop) for x in self.likelihoods)
        return sum(others, first)


def learn_scales(
    posterior: Posterior, start: NDArray, stop: NDArray
) -> tuple[Posterior, Laplace]:
    """Set the learned scales by empirical Bayes, and approximate the result."""
    first, taken_under = posterior.prior, None
    large = posterior.large_metric is not None and len(start) > _metric.MAX_DENSE
    for _ in range(_SCALE_ROUNDS if any(f.learn for f in first.factors) else 0):
        old = posterior.prior
        if large:
            metric = metric_at(posterior, start, stop)
        else:
            if taken_under is None or not _within(old, taken_under, _STALE):
                information = posterior.information(start, stop)
                # The first is taken far from the mode, so it settles nothing.
                taken_under = None if old is first else old
            metric = as_metric(old.plus(information))
        laplace = Laplace(find_mode(posterior, start, metric, stop)[1], metric)
        new = old.updated(first, laplace)
        posterior, start = posterior._replace(prior=new), laplace.mode
        if old is not first and _within(new, old, _SCALE_TOLERANCE):
            start = find_mode(posterior, start, metric, stop)[1]
            break
    return posterior, approximate(posterior, start, stop)


def _within(new: Prior, old: Prior, share: float) -> bool:
    return np.allclose(new.scales, old.scales, share, 0)
