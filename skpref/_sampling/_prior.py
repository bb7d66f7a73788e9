"""Normal priors around zero, whose precision has a structure and a learned scale."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._sampling._metric import Laplace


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
