"""A contest as a choice between its outcomes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref.choice._bradley_terry._contests import DRAW, FIRST, SECOND, Contests
from skpref.choice._logit import Design
from skpref.choice._model import SAFE_EXPONENT


class ContestDesign(Design):
    """The utilities ``e``, 0 and ``e / 2 + log(nu)``, for the first side's edge e.

    A point holds the strengths, the coefficients and, if there are draws, ``log(nu)``.
    """

    def __init__(self, contests: Contests, n_players: int, draws: bool) -> None:
        self.contests, self.n_players, self.draws = contests, n_players, draws
        n, self.n_linear = len(contests.first), n_players + len(contests.covariates)
        ends = np.c_[contests.first, contests.second].ravel()
        self.signs = sparse.csr_array(
            (np.tile([1.0, -1.0], n), ends, np.arange(0, 2 * n + 1, 2)), (n, n_players)
        )
        self.signs.sum_duplicates()
        self.by_player = self.signs.T.tocsr()
        self.reach = np.abs(contests.covariates).max(axis=1)

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, outcome, contest)."""
        n, (first, second, covariates) = self.n_players, self.contests
        out = np.zeros((len(points), 2 + self.draws, len(first)))
        out[:, FIRST] = points.take(first, 1) - points.take(second, 1)
        out[:, FIRST] += points[:, n : self.n_linear] @ covariates
        if self.draws:
            out[:, DRAW] = out[:, FIRST] / 2 + points[:, -1:]
        return out

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        return self._pull(slopes[:, FIRST], slopes[:, DRAW] if self.draws else None)

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of each contest's total odds."""
        if not self._is_safe(points):
            return super().log_sums(points, available)
        sums = self._odds(points)[2]
        return np.log(sums, out=sums)

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`."""
        if not self._is_safe(points):
            return super().log_sums_and_gradients(points, available, totals)
        wins, draws, sums = self._odds(points)
        weights = totals / sums
        wins *= weights
        if draws is not None:
            draws *= weights
        return np.log(sums, out=sums), self._pull(wins, draws)

    def information(
        self, totals: NDArray, shares: NDArray, stop: NDArray
    ) -> sparse.csr_array:
        """Return the information matrix."""
        wins, losses = shares[FIRST], shares[SECOND]
        draws = shares[DRAW] if self.draws else 0.0
        rows = sparse.hstack([self.signs, sparse.csr_array(self.contests.covariates.T)])
        variances = totals * (wins * losses + draws * (wins + losses) / 4)
        matrix = rows.T @ sparse.diags_array(variances) @ rows
        if self.draws:
            cross = (rows.T @ (totals * draws * (losses - wins) / 2))[None]
            corner = np.array([[totals @ (draws * (wins + losses))]])
            matrix = sparse.block_array([[matrix, cross.T], [cross, corner]])
        return matrix.tocsr()

    def _is_safe(self, points: NDArray) -> bool:
        peaks = np.abs(points).max(axis=0)
        effects = peaks[self.n_players : self.n_linear] @ self.reach
        return bool(2 * peaks.max() + effects < SAFE_EXPONENT)

    def _odds(self, points: NDArray) -> tuple[NDArray, NDArray | None, NDArray]:
        """Return the odds of a win and of a draw against a loss, and all three's sum.

        It takes an exponential for each player, and none for a plain contest.
        """
        n, (first, second, covariates) = self.n_players, self.contests
        scaled = points / 2 if self.draws else points
        powers = np.exp(scaled[:, :n])
        odds = powers.take(first, 1, mode="wrap")
        odds *= (1 / powers).take(second, 1, mode="wrap")
        if len(covariates):
            odds *= np.exp(scaled[:, n : self.n_linear].dot(covariates))
        if not self.draws:
            return odds, None, odds + 1
        draws = odds * np.exp(points[:, -1:])
        odds *= odds
        sums = odds + draws
        sums += 1
        return odds, draws, sums

    def _pull(self, wins: NDArray, draws: NDArray | None) -> NDArray:
        edges = wins if draws is None else wins + draws / 2
        parts = [(self.by_player @ edges.T).T, edges @ self.contests.covariates.T]
        return np.hstack(parts if draws is None else [*parts, draws.sum(1)[:, None]])
