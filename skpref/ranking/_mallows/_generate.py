"""Exact draws of ballots from a Mallows model."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._generate import Voter, fill_forms
from skpref.ranking._mallows._likelihood import Mallows
from skpref.ranking._mallows._variant import Variant


def mallows_ballots(
    variant: Variant,
    model: Mallows,
    forms: Ballots,
    picks: NDArray,
    rng: Generator,
    stop: NDArray,
) -> NDArray:
    """Fill in the forms `picks`; return a rank matrix."""
    centre, m = model.centre, len(model.centre)
    if not forms.last:
        owner = np.repeat(np.arange(len(forms.lengths)), forms.lengths)
        by_centre = np.argsort(owner * (m + 1) + centre[forms.items])
        forms = forms._replace(items=forms.items[by_centre])
    order = np.argsort(centre).astype(np.int16)
    voter = variant.distance_for(forms).voter(order, model.log_phi)
    if variant.hidden and forms.lengths.min() < m:
        voter = _Concealer(order, voter, centre - 1, np.zeros(m, np.int16))
    return fill_forms(voter, forms, picks, rng, stop)


class _Concealer(NamedTuple):
    """Ranks everyone, in the scratch array `full`, and tells the order of some."""

    everyone: NDArray
    voter: Voter
    ranks: NDArray
    full: NDArray

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        voter, full = self.voter, self.full
        type(voter).order(voter, self.everyone, full, rng)
        for i in range(len(items)):
            own, ahead = full[self.ranks[items[i]]], 0
            for j in range(len(items)):
                ahead += full[self.ranks[items[j]]] < own
            places[i] = ahead
