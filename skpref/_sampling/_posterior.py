"""A model's named parameters, their normal prior, and the learning of its scales."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._sampling import _metric
from skpref._sampling._density import (
    Density,
    approximate,
    curvature,
    find_mode,
    metric_at,
)
from skpref._sampling._metric import Laplace, Metric, as_metric


class Block(NamedTuple):
    """Parameters with a list of labels for each axis, or with no axis for a scalar.

    The user's value is the sampled one times `unit`, which broadcasts against them.
    """

    labels: tuple[Sequence | NDArray, ...] = ()
    unit: Any = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(map(len, self.labels))


class Blocks:
    """Named blocks, laid end to end. One that is None is not in the model."""

    def __init__(self, **blocks: Block | None) -> None:
        self.blocks = {name: x for name, x in blocks.items() if x is not None}
        self.slices, self.size = {}, 0
        for name, block in self.blocks.items():
            self.slices[name] = slice(self.size, self.size + math.prod(block.shape))
            self.size = self.slices[name].stop

    def __getitem__(self, name: str) -> slice:
        return self.slices[name]

    def split(self, points: NDArray) -> dict[str, NDArray]:
        """Cut the last axis of `points` into the blocks, in their shapes and units."""
        return {
            name: points[..., self[name]].reshape(*points.shape[:-1], *block.shape)
            * block.unit
            for name, block in self.blocks.items()
        }


class Factor(NamedTuple):
    """Some of the parameters, whose prior precision is ``structure / scale**2``.

    `structure` is a sparse positive definite matrix, such as the tridiagonal one of an
    autoregression or one that ties each member of a group to its mean. None means
    independent parameters.

    The scale of independent parameters can be learned. With ``learn="evidence"`` it is
    replaced by the one that makes the data most probable. With ``learn="sample"``, for
    one slice at most, it is sampled under a standard normal prior on its logarithm.
    """

    where: Any
    scale: float
    learn: Literal["evidence", "sample"] | None = None
    structure: sparse.csr_array | None = None


class Prior:
    """Independent factors, which between them cover all `size` parameters once.

    `precision` is a sparse matrix or, if no factor has a structure, its diagonal.
    """

    def __init__(self, size: int, factors: Sequence[Factor]) -> None:
        self.size, self.factors = size, factors
        diagonal, structured = np.zeros(size), []
        for where, scale, _, structure in factors:
            if structure is None:
                diagonal[where] = scale**-2.0
            else:
                places = sparse.eye_array(size, format="csr")[np.arange(size)[where]]
                structured.append(places.T @ structure @ places / scale**2)
        self.precision: Any = diagonal
        if structured:
            self.precision = sum(structured, sparse.diags_array(diagonal)).tocsr()

    def evaluate(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return the log density, up to a constant, and its gradient at each row."""
        if self.precision.ndim == 1:
            gradients = points * -self.precision
        else:
            gradients = -(self.precision @ points.T).T
        return np.einsum("ij,ij->i", points, gradients) / 2, gradients

    def plus(self, information: Any) -> Any:
        """Add the precision to a likelihood's curvature, in the form of that."""
        precision = self.precision
        if precision.ndim == 1:
            if information.ndim == 1:
                return information + precision
            precision = sparse.diags_array(precision)
        if information.ndim == 1:
            information = sparse.diags_array(information)
        return information + precision

    def updated(self, first: "Prior", laplace: Laplace) -> "Prior":
        """Take one step towards the scales that maximise the approximate evidence.

        This is the fixed point of MacKay (1992): a variance is the sum of squares at
        the mode, over the number of parameters that the data determine. The scale in
        `first` counts as one more such parameter, so it stands where the data say
        nothing.
        """
        variances, factors = laplace.metric.variances(), []
        for factor, guess in zip(self.factors, first.factors, strict=True):
            if factor.learn:
                mode = laplace.mode[factor.where]
                squares, trace = mode @ mode, variances[factor.where].sum()
                determined = max(len(mode) - trace / factor.scale**2, 0)
                variance = (squares + guess.scale**2) / (determined + 1)
                factor = factor._replace(scale=float(np.sqrt(variance)))
            factors.append(factor)
        return Prior(self.size, factors)

    @property
    def scales(self) -> NDArray:
        """The scale of each factor."""
        return np.array([factor.scale for factor in self.factors])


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
