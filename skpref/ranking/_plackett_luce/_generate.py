"""Exact draws from a Plackett-Luce model, by sorting Gumbel keys."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._generate import fill_forms


def luce_ballots(
    log_weights: NDArray, forms: Ballots, picks: NDArray, rng: Generator, stop: NDArray
) -> NDArray:
    """Fill in the forms `picks`; return a rank matrix."""
    m = len(log_weights)
    voter = _Racer(np.arange(m, dtype=np.int16), log_weights, np.empty(m))
    return fill_forms(voter, forms, picks, rng, stop)


class _Racer(NamedTuple):
    """Lets each alternative arrive after an exponential time. `keys` is scratch."""

    everyone: NDArray
    log_weights: NDArray
    keys: NDArray

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        keys, n = self.keys, len(items)
        for i in range(n):
            keys[i] = np.log(rng.standard_exponential()) - self.log_weights[items[i]]
        for i in range(n):
            key, ahead = keys[i], 0
            for j in range(n):
                ahead += keys[j] < key
            places[i] = ahead
