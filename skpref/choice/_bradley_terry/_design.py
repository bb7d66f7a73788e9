"""A contest as a choice between its outcomes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref.choice._logit import Design
from skpref.choice._model import SAFE_EXPONENT


def shape_members(grades: NDArray) -> NDArray:
    """Say, by (shape, grade), whose odds each shape multiplies.

    The shapes are ``log(nu)`` for each size of win but the narrowest, whose nu is 1,
    and last for a draw.
    """
    sizes = np.r_[grades[grades > 0][1:], grades[grades == 0]]
    return (sizes[:, None] == abs(grades)).astype(float)


class ContestDesign(Design):
    """The utility ``g * e / 2 + log(nu[|g|])`` of each grade g.

    A constant is added to all grades, so that the lowest is 0, which changes nothing.
    The first side's edge e is ``[signs, covariates.T] @ x``. A point holds x and then
    the shapes.
    """

    def __init__(
        self, signs: sparse.csr_array, covariates: NDArray, grades: NDArray
    ) -> None:
        self.signs, self.by_column = signs, signs.T.tocsr()
        self.covariates = np.ascontiguousarray(covariates)
        self.steps, self.members = (grades - grades.min()) / 2, shape_members(grades)
        self.n_sparse, self.n_linear = signs.shape[1], signs.shape[1] + len(covariates)

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, outcome, contest)."""
        edges = (self.signs @ points[:, : self.n_sparse].T).T
        edges += points[:, self.n_sparse : self.n_linear] @ self.covariates
        out = edges[:, None] * self.steps[:, None]
        out += (points[:, self.n_linear :] @ self.members)[..., None]
        return out

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        return self._pull(self.steps @ slopes, slopes.sum(axis=2) @ self.members.T)

    def information(
        self, totals: NDArray, shares: NDArray, stop: NDArray
    ) -> sparse.csr_array:
        """Return the information matrix."""
        gaps = self.steps[:, None] - self.steps @ shares
        variances = totals * (shares * gaps**2).sum(axis=0)
        cross, sizes = self.members @ (shares * gaps) * totals, self.members @ shares
        weighted = np.vstack([self.covariates * variances, cross])
        top = weighted @ self.covariates.T
        corner = np.diag(sizes @ totals) - (sizes * totals) @ sizes.T
        dense = np.hstack([top, np.vstack([top[len(self.covariates) :].T, corner])])
        matrix = self.by_column @ (self.signs * variances[:, None])
        if len(dense):
            border = sparse.csr_array(self.by_column @ weighted.T)
            matrix = sparse.block_array([[matrix, border], [border.T, dense]])
        return matrix.tocsr()

    def _pull(self, edges: NDArray, shapes: NDArray) -> NDArray:
        return np.hstack(
            [(self.by_column @ edges.T).T, edges @ self.covariates.T, shapes]
        )


class DuelDesign(ContestDesign):
    """The same, and faster, where two strengths meet with the grades 1, -1 and 0."""

    def __init__(
        self,
        signs: sparse.csr_array,
        covariates: NDArray,
        grades: NDArray,
        ends: NDArray,
    ) -> None:
        super().__init__(signs, covariates, grades)
        self.first, self.second = np.ascontiguousarray(ends)
        self.draws = len(grades) > 2

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of each contest's total odds."""
        if (odds := self._odds(points)) is None:
            return super().log_sums(points, available)
        return np.log(odds[2], out=odds[2])

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`."""
        if (odds := self._odds(points)) is None:
            return super().log_sums_and_gradients(points, available, totals)
        wins, draws, sums = odds
        weights, shapes = totals / sums, points[:, :0]
        wins *= weights
        if draws is not None:
            draws *= weights
            wins += draws / 2
            shapes = draws.sum(axis=1, keepdims=True)
        return np.log(sums, out=sums), self._pull(wins, shapes)

    def _odds(self, points: NDArray) -> tuple[NDArray, NDArray | None, NDArray] | None:
        """Return the odds of a win and of a draw against a loss, and all three's sum.

        It takes an exponential for each player, and none for a plain contest. None
        means that they might overflow.
        """
        if not np.abs(points).max() < SAFE_EXPONENT / 4:
            return None
        n, scaled = self.n_sparse, points / 2 if self.draws else points
        powers = np.exp(scaled[:, :n])
        odds = powers.take(self.first, 1, mode="wrap")
        odds *= (1 / powers).take(self.second, 1, mode="wrap")
        if len(self.covariates):
            effects = scaled[:, n : self.n_linear].dot(self.covariates)
            if max(effects.max(), -effects.min()) > SAFE_EXPONENT / 2:
                return None
            odds *= np.exp(effects, out=effects)
        if not self.draws:
            return odds, None, odds + 1
        draws = odds * np.exp(points[:, -1:])
        odds *= odds
        sums = odds + draws
        sums += 1
        return odds, draws, sums
