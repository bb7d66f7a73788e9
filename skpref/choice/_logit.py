"""The conditional logit: a softmax over the options of each choice situation.

Arrays have the axes (point, option, situation), or the last two of them, so that numpy
runs along the situations. All situations have the same number of options, some of which
may be unavailable.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from skpref._parallel import raise_if_stopped

# Points are taken about this many utilities at a time, which stay in the cache.
_BATCH_CELLS = 2**16


class Ties(Protocol):
    """Tied blocks, each of which stands for the sum over its strict orders.

    `log_shares` holds the log-probability of each (point, option, situation).
    """

    @property
    def voters(self) -> NDArray:
        """How many voters gave each result."""

    def expect(self, log_shares: NDArray) -> tuple[NDArray, NDArray]:
        """Return each point's log-probabilities, and the gradient of their total."""


class Choices(NamedTuple):
    """What could be chosen in each situation, and how often it was.

    `counts` leaves out the choices in `ties`, which are not known one by one.
    `available` is None if every option always is.
    """

    counts: NDArray
    available: NDArray | None = None
    ties: Ties | None = None


class Design(ABC):
    """A model's linear map from its parameters to the utilities of the options."""

    @abstractmethod
    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to a new array (point, option, situation)."""

    @abstractmethod
    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`, which gives a row for each point."""

    def information(self, totals: NDArray, shares: NDArray, stop: NDArray) -> Any:
        """Return the information matrix: dense, sparse, or only its diagonal.

        It is the sum over situations of `totals` times the covariance of the options'
        rows of the map, each option having the probability in `shares`. None leaves it
        to finite differences.
        """
        return None

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of each softmax's denominator, with axes (point, situation).

        An independence sampler spends its time here, so a model whose utilities are
        sums of few distinct terms gains by multiplying their exponentials instead.
        """
        return softmax(self.utilities(points), available)[1]

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`.

        This is to a Hamiltonian sampler what `log_sums` is to an independence sampler.
        """
        shares, log_sums = softmax(self.utilities(points), available)
        shares *= totals
        return log_sums, self.pull_back(shares)


def softmax(utilities: NDArray, available: NDArray | None) -> tuple[NDArray, NDArray]:
    """Return the probabilities of the options, and the logs of their denominators."""
    if available is not None:
        utilities = np.where(available, utilities, -np.inf)
    peaks = utilities.max(axis=-2, keepdims=True)
    shares = utilities - peaks
    np.exp(shares, out=shares)
    sums = shares.sum(axis=-2, keepdims=True)
    shares /= sums
    return shares, (np.log(sums) + peaks)[..., 0, :]


class Likelihood:
    """The `Density` of some choices, in the parameters of a design."""

    def __init__(self, choices: Choices, design: Design) -> None:
        self.choices, self.design = choices, design
        self.totals = choices.counts.sum(axis=0)
        # The sum of the chosen options' utilities is linear in the parameters.
        self.statistic = design.pull_back(choices.counts[None])[0]

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each row of `points`."""
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        (counts, available, ties), design = self.choices, self.design
        step = 1 + _BATCH_CELLS // max(counts.size, 1)
        for first in range(0, len(points), step):
            raise_if_stopped(stop)
            some = points[rows := slice(first, first + step)]
            if ties is not None:
                values[rows], expected, totals, shares = self._expect(some)
                if want_gradients:
                    slopes = expected - totals[:, None] * shares
                    gradients[rows] = design.pull_back(slopes)
            elif want_gradients:
                sums, pull = design.log_sums_and_gradients(some, available, self.totals)
                values[rows] = self._untied(some, sums)
                gradients[rows] = self.statistic - pull
            else:
                values[rows] = self._untied(some, design.log_sums(some, available))
        return values, gradients

    def curvature(self, point: NDArray, stop: NDArray) -> Any:
        """Return minus the Hessian, in the form that the design gives it.

        Tied blocks count as if their hidden orders had been seen, which overstates what
        they tell. That only shapes proposals, and keeps the matrix positive.
        """
        return self.design.information(*self.totals_and_shares(point), stop)

    def totals_and_shares(self, point: NDArray) -> tuple[NDArray, NDArray]:
        """Return the voters in each situation, and each option's probability there."""
        _, _, totals, shares = self._expect(point[None])
        return totals.ravel(), np.ascontiguousarray(shares[0])

    def _untied(self, points: NDArray, log_sums: NDArray) -> NDArray:
        return points @ self.statistic - log_sums @ self.totals

    def _expect(self, points: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Return values, the expected counts and their totals, and probabilities."""
        counts, available, ties = self.choices
        utilities = self.design.utilities(points)
        shares, log_sums = softmax(utilities, available)
        values = self._untied(points, log_sums)
        if ties is None:
            return values, counts, self.totals, shares
        tied, hidden = ties.expect(utilities - log_sums[:, None])
        hidden += counts
        return values + tied @ ties.voters, hidden, hidden.sum(axis=1), shares
