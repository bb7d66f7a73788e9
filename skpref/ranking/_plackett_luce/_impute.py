"""The expected full ranking behind a ballot, under Plackett-Luce.

Each alternative arrives after an exponential time, with its weight as the rate. Given a
strict order of the shown, the waits between them are exponential too, with the total
weight of those still to come. That gives the probability of every pair's order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._impute import chooser_places, impute_each, normalise
from skpref.ranking._orders import count_states


def expected_ranks(log_weights: NDArray, ballots: Ballots, stop: NDArray) -> NDArray:
    """Return each alternative's expected rank, from 1, for each ballot."""
    m, ballots = len(log_weights), ballots.with_last_block()
    n_states = count_states(ballots)
    # How many others are expected ahead of each alternative, if nothing is known.
    prior = np.array([expit(log_weights - own).sum() for own in log_weights]) - 0.5

    def solve(row: int, items: NDArray, blocks: NDArray) -> NDArray:
        n_strict = len(items)
        if len(items) == m:  # Those in the last block only come after the others.
            n_strict = np.searchsorted(blocks, blocks[-1])
        if (blocks[: n_strict + 1] != np.arange(len(blocks))[: n_strict + 1] + 1).any():
            chooser, ballot = _Chooser(log_weights), (items, blocks)
            return chooser_places(chooser, ballot, m, n_states[row], False, stop)
        shown, slots = items[:n_strict], np.arange(n_strict)
        places = prior - expit(log_weights[shown, None] - log_weights).sum(axis=0)
        if len(items) == m:
            places += n_strict
            places[shown] = slots
            return places
        rates = np.logaddexp.accumulate(log_weights[shown][::-1])[::-1]
        ahead = np.exp(log_expit(rates[:, None] - log_weights).cumsum(axis=0))
        places += ahead.sum(axis=0)
        ahead[:, shown] = 1
        places[shown] = slots + (1 - ahead).sum(axis=1)
        return places

    return impute_each(ballots, solve, stop)


class _Chooser(NamedTuple):
    """Picks in proportion to the weights that remain."""

    utilities: NDArray

    @kernel
    def log_weights(
        self, placed: NDArray, previous: int, place: int, out: NDArray
    ) -> None:
        for a in range(len(out)):
            out[a] = self.utilities[a]
        normalise(placed, out)
