"""Utilities that are linear in the features of voters and of alternatives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._parallel import raise_if_stopped
from skpref._sampling._density import finite_differences
from skpref.choice._logit import Design, Likelihood
from skpref.choice._model import SAFE_EXPONENT
from skpref.choice._stages import Stages

# The information matrix is summed over this many situations at a time.
_SITUATIONS_AT_ONCE = 1024


class Features(NamedTuple):
    """What is known of some voters.

    `own` has axes (feature, voter), and begins with a row of ones. `shared` has axes
    (feature, alternative, voter). A point holds, for each of the former, a coefficient
    per alternative, and then one for each of the latter.
    """

    own: NDArray
    shared: NDArray

    def select(self, voters: NDArray | slice) -> "Features":
        """Return those of some voters."""
        parts = self.own[:, voters], self.shared[..., voters]
        return Features(*map(np.ascontiguousarray, parts))

    def split(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return coefficients by (..., alternative, feature), and the shared ones."""
        f, m = len(self.own), self.shared.shape[1]
        own = points[..., : f * m].reshape(*points.shape[:-1], f, m)
        return own.swapaxes(-1, -2), points[..., f * m :]

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, alternative, voter)."""
        own, shared = self.split(points)
        out = own.reshape(-1, len(self.own)).dot(self.own).reshape(*own.shape[:2], -1)
        if len(self.shared):
            out += shared.dot(self._flat).reshape(out.shape)
        return out

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        own = (self.own @ slopes.swapaxes(1, 2)).reshape(len(slopes), -1)
        return np.hstack([own, slopes.reshape(len(slopes), -1) @ self._flat.T])

    @property
    def _flat(self) -> NDArray:
        g, m, n = self.shared.shape
        return self.shared.reshape(g, m * n)


class RankerDesign(Design):
    """All stages of a ballot share its voter's utilities, and their exponentials."""

    def __init__(self, features: Features, stages: Stages) -> None:
        voters, self.owners = np.unique(stages.situations.ballots, return_inverse=True)
        self.features, n = features.select(voters), len(self.owners)
        self.by_voter = sparse.csr_array((np.ones(n), (self.owners, np.arange(n))))
        options, situations = np.nonzero(stages.choices.available)  # type: ignore[arg-type]
        cells = options * len(voters) + self.owners[situations]
        shape = n, features.shared.shape[1] * len(voters)
        self.offers = sparse.csr_array(
            (np.ones(len(cells)), (situations, cells)), shape
        )
        self.offered_in = self.offers.T.tocsr()

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, alternative, situation)."""
        return self.features.utilities(points).take(self.owners, axis=2)

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        summed = self.by_voter @ slopes.reshape(-1, slopes.shape[2]).T
        return self.features.pull_back(summed.T.reshape(*slopes.shape[:2], -1))

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of the total odds on offer in each situation."""
        if (odds := self._odds(points)) is None:
            return super().log_sums(points, available)
        return np.log(self.offers @ odds.T).T

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`."""
        if (odds := self._odds(points)) is None:
            return super().log_sums_and_gradients(points, available, totals)
        sums = self.offers @ odds.T
        odds *= (self.offered_in @ (totals[:, None] / sums)).T
        slopes = odds.reshape(len(points), *self.features.shared.shape[1:])
        return np.log(sums).T, self.features.pull_back(slopes)

    def information(self, totals: NDArray, shares: NDArray, stop: NDArray) -> NDArray:
        """Return the sum of second moments, less the squares of the means."""
        (own, shared), m = self.features, len(shares)
        n_own = len(own) * m
        matrix = np.zeros((n_own + len(shared),) * 2)
        for k, weights in enumerate((self.by_voter @ (shares * totals).T).T):
            raise_if_stopped(stop)
            rows = np.vstack([own, shared[:, k]])
            places = np.r_[k:n_own:m, n_own : len(matrix)]
            matrix[np.ix_(places, places)] += (rows * weights) @ rows.T
        for first in range(0, len(totals), _SITUATIONS_AT_ONCE):
            raise_if_stopped(stop)
            some = slice(first, first + _SITUATIONS_AT_ONCE)
            x, z = self.features.select(self.owners[some])
            p = shares[:, some] * np.sqrt(totals[some])
            means = np.vstack(
                [(x[:, None] * p).reshape(n_own, -1), (z * p).sum(axis=1)]
            )
            matrix -= means @ means.T
        return matrix

    def _odds(self, points: NDArray) -> NDArray | None:
        """Return a flat row of odds for each point, or None if they might overflow."""
        utilities = self.features.utilities(points).reshape(len(points), -1)
        if max(utilities.max(), -utilities.min()) < SAFE_EXPONENT:
            return np.exp(utilities, out=utilities)
        return None


class RankerLikelihood(Likelihood):
    """The likelihood of ballots, given their voters' features."""

    def __init__(self, features: Features, stages: Stages) -> None:
        super().__init__(stages.choices, RankerDesign(features, stages))

    def curvature(self, point: NDArray, stop: NDArray) -> NDArray:
        """Return minus the Hessian. That of a tied block has no short formula."""
        if self.choices.ties is None:
            return super().curvature(point, stop)
        return finite_differences(self, point, stop)
