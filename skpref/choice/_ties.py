"""Tied blocks in a conditional logit, by the formula of Plackett-Luce."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.ranking._plackett_luce._tied_blocks import log_tie, tie_workspace


class LuceTies(NamedTuple):
    """Blocks of any size, each of which beats the rest of its situation's options.

    Row i of `options` lists the ``sizes[i]`` members and then the others that were left
    in ``situations[i]``, which makes ``n_left[i]`` in all.
    """

    options: NDArray
    sizes: NDArray
    n_left: NDArray
    situations: NDArray
    voters: NDArray

    @classmethod
    def of(
        cls, members: NDArray, left: NDArray, situations: NDArray, voters: NDArray
    ) -> "LuceTies":
        """Take masks, by (block, option), of the members and of all those left."""
        options = np.argsort(-(members + left.astype(np.int8)), kind="stable")
        sizes = members.sum(axis=1), left.sum(axis=1)
        return cls(options.astype(np.int16), *sizes, situations, voters)

    def log_likelihoods(self, log_shares: NDArray) -> NDArray:
        """Score each block under each point's log-probabilities of the options."""
        return self.expect(log_shares)[0]

    def expect(self, log_shares: NDArray) -> tuple[NDArray, NDArray]:
        """Score the blocks, and return the gradient of their total in `log_shares`."""
        return _score(self, np.ascontiguousarray(log_shares))


@kernel
def _score(ties: LuceTies, log_shares: NDArray) -> tuple[NDArray, NDArray]:
    m, work = log_shares.shape[1], tie_workspace()
    scores = np.empty((len(log_shares), len(ties.sizes)))
    gradients, log_ratios, slopes = np.zeros(log_shares.shape), np.empty(m), np.empty(m)
    for point in range(len(log_shares)):
        logs, gradient = log_shares[point], gradients[point]
        for tie in range(len(ties.sizes)):
            options, size, s = ties.options[tie], ties.sizes[tie], ties.situations[tie]
            peak, total, pull = -np.inf, 0.0, 0.0
            for i in range(size, ties.n_left[tie]):
                peak = max(peak, logs[options[i], s])
            for i in range(size, ties.n_left[tie]):
                total += np.exp(logs[options[i], s] - peak)
            log_rest = peak + np.log(total)
            for i in range(size):
                log_ratios[i] = logs[options[i], s] - log_rest
            scores[point, tie] = log_tie(log_ratios[:size], slopes, work)
            for i in range(size):
                gradient[options[i], s] += ties.voters[tie] * slopes[i]
                pull += ties.voters[tie] * slopes[i]
            for i in range(size, ties.n_left[tie]):
                gradient[options[i], s] -= pull * np.exp(logs[options[i], s] - log_rest)
    return scores, gradients
