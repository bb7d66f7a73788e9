"""Exact draws from a Mallows model, by repeated insertion."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._generate import fill_forms
from skpref.ranking._mallows._likelihood import Mallows


def mallows_ballots(
    model: Mallows, forms: Ballots, picks: NDArray, rng: Generator, stop: NDArray
) -> NDArray:
    """Fill in the forms `picks`; return a rank matrix."""
    centre = model.centre
    if not forms.last:
        owner = np.repeat(np.arange(len(forms.lengths)), forms.lengths)
        by_centre = np.argsort(owner * (len(centre) + 1) + centre[forms.items])
        forms = forms._replace(items=forms.items[by_centre])
    tails = np.expm1(np.arange(1, len(centre) + 1) * model.log_phi)
    voter = _Inserter(np.argsort(centre).astype(np.int16), model.log_phi, tails)
    return fill_forms(voter, forms, picks, rng, stop)


class _Inserter(NamedTuple):
    """Takes the alternatives in the centre's order. ``tails[i]`` is phi**(i+1) - 1."""

    everyone: NDArray
    log_phi: float
    tails: NDArray

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        log_phi = self.log_phi
        for i in range(len(items)):
            # How many of the better alternatives this one passes: geometric.
            u = rng.random()
            passes = np.log1p(u * self.tails[i]) / log_phi if log_phi else u * (i + 1)
            place = np.int16(i - min(int(passes), i))
            for j in range(i):
                places[j] += places[j] >= place
            places[i] = place
