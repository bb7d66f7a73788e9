"""Drawing ballots from any model that can put a set of alternatives in order."""

from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots


class Voter(Protocol):
    """A named tuple of a model's parameters, whose `order` is a kernel."""

    @property
    def everyone(self) -> NDArray:
        """All alternatives, listed as `order` wants them."""

    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        """Draw an order of `items`, and put the place of each, from 0, in `places`."""


@kernel
def fill_forms(
    voter: Voter, forms: Ballots, picks: NDArray, rng: Generator, stop: NDArray
) -> NDArray:
    """Order what each of the forms `picks` covers, and cut that into its blocks."""
    m = forms.n_alternatives
    out, places = np.full((len(picks), m), np.nan), np.zeros(m, np.int16)
    for row in range(len(picks)):
        if stop[0]:
            break
        first, last = forms.starts[picks[row]], forms.starts[picks[row] + 1]
        items = voter.everyone if forms.last else forms.items[first:last]
        type(voter).order(voter, items, places, rng)
        for i in range(len(items)):
            if places[i] < last - first:
                out[row, items[i]] = forms.blocks[first + places[i]]
    return out
