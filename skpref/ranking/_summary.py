"""Reading the posterior of a model that has one consensus ranking."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import label_index
from skpref._sampling._draws import (
    pairwise_probabilities,
    rank_probabilities,
    summarise,
)
from skpref.ranking._base import RankingModel


class ConsensusModel(RankingModel):
    """Tables of `central_ranking_` and of the posterior draws around it."""

    central_ranking_: NDArray
    posterior_: dict[str, NDArray]

    def summary(self, interval: float = 0.9) -> pd.DataFrame:
        """Tabulate the alternatives, best first, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.

        Returns
        -------
        DataFrame
            Indexed by name, or else by column number. ``rank`` is the place in
            `central_ranking_`; ``rank_mean``, ``rank_lower`` and ``rank_upper``
            describe its posterior. Plackett-Luce adds ``weight``, ``weight_lower``
            and ``weight_upper``.
        """
        check_is_fitted(self)
        index = label_index(self._labels, "alternative")
        return pd.DataFrame(self._summary_columns(interval), index).sort_values("rank")

    def rank_probabilities(self) -> Any:
        """Return the posterior probability of each place in the consensus.

        This is the certainty about the consensus. For the next ballot or race, see
        `forecast`.

        Returns
        -------
        ndarray of shape (n_alternatives, n_alternatives)
            Entry ``[a, r]`` is for alternative a having rank ``r + 1``. A DataFrame
            if the alternatives have names.
        """
        check_is_fitted(self)
        shares = rank_probabilities(self._consensus_draws())
        return self._table(shares, range(1, self.n_features_in_ + 1))

    def pairwise_probabilities(self) -> Any:
        """Return the posterior probability that the consensus puts a ahead of b.

        This is the certainty about the order, not the share of voters who agree.

        Returns
        -------
        ndarray of shape (n_alternatives, n_alternatives)
            Entry ``[a, b]``, with 0.5 on the diagonal. A DataFrame if the
            alternatives have names.
        """
        check_is_fitted(self)
        return self._table(
            pairwise_probabilities(self._consensus_draws()), self._labels
        )

    def _table(self, values: NDArray, columns: Any) -> Any:
        if self._names is None:
            return values
        return pd.DataFrame(values, list(self._names), list(columns))

    def _summary_columns(self, interval: float) -> dict[str, NDArray]:
        ranks, centre = self._consensus_draws(), self.central_ranking_
        columns = {"rank": centre, "rank_mean": ranks.mean(axis=0)}
        return columns | summarise("rank", ranks, interval, centre)
