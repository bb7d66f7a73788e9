"""Models whose consensus is the order of a weight for each alternative."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from skpref._sampling._draws import Draws, ranks_by, summarise
from skpref.ranking._summary import ConsensusModel


class WeightModel(ConsensusModel):
    """Keeps the posterior of the weights, and adds them to the summary."""

    def _set_weights(self, draws: NDArray) -> None:
        """Take normalised log weights with the axes (chain, draw, alternative)."""
        self.posterior_ = {"weights": np.exp(draws), "log_weights": draws}
        totals = logsumexp(draws, axis=(0, 1))
        self._log_weights = totals - logsumexp(totals)
        self.weights_ = np.maximum(np.exp(self._log_weights), np.finfo(float).tiny)
        self.central_ranking_ = ranks_by(self._log_weights)

    def _summary_columns(self, interval: float) -> dict[str, NDArray]:
        draws = Draws(self.posterior_).pooled("weights")
        columns = summarise("weight", draws, interval, self.weights_)
        return super()._summary_columns(interval) | columns

    def _consensus_draws(self) -> NDArray:
        return ranks_by(self._log_weight_draws())

    def _log_weight_draws(self) -> NDArray:
        return self.posterior_["log_weights"].reshape(-1, self.n_features_in_)
