"""Simulating ballots from any model: exact draws, and the forecasts made of them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._validation import listing

# A forecast simulates this many ranks in all, within these numbers of ballots, shared
# evenly among at most this many posterior draws.
_N_RANKS, _N_BALLOTS, _MAX_DRAWS = 20_000_000, (2000, 1_000_000), 2000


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


def find_field(alternatives: Any, labels: NDArray) -> NDArray:
    """Return the columns of `alternatives`, given as `labels`; all of them for None."""
    if alternatives is None:
        return np.arange(len(labels))
    if isinstance(alternatives, str | bytes | Mapping) or not isinstance(
        alternatives, Iterable
    ):
        raise TypeError(
            f"alternatives must be a list of names or None; got {alternatives!r}."
        )
    wanted = list(alternatives)
    if any(isinstance(label, bool | np.bool_) for label in wanted):
        raise TypeError(
            "alternatives must list names or column numbers, not a mask. Pass "
            "X.columns[mask], or np.flatnonzero(mask)."
        )
    column = {label: i for i, label in enumerate(labels.tolist())}
    if unknown := [label for label in wanted if label not in column]:
        raise ValueError(
            f"alternatives has {listing(unknown)}, which the model was not fitted on. "
            f"Choose from {listing(labels)}, or fit with a NaN column for a newcomer."
        )
    field = np.array([column[label] for label in wanted], np.int64)
    if not len(field) or len(set(field)) < len(field):
        raise ValueError(
            "alternatives must name at least one alternative, and none twice; got "
            f"[{listing(wanted)}]."
        )
    return field


def place_shares(
    generate: Callable[..., NDArray],
    n_draws: int,
    m: int,
    last: bool,
    field: NDArray,
    stop: NDArray,
) -> NDArray:
    """Return how often each of the `field` takes each place among them.

    `generate` is the ``_generate`` of a model of `m` alternatives with `n_draws` draws.
    """
    n = len(field)
    # Under "last" a voter knows every alternative, in the field or not.
    shown = np.arange(m) if last else np.sort(field)
    ranks = np.full((1, m), np.nan)
    ranks[0, shown] = np.arange(len(shown))
    form = Ballots.from_ranks(ranks, last)

    n_ballots = int(np.clip(_N_RANKS // m, *_N_BALLOTS))
    draws = np.linspace(0, n_draws - 1, min(n_draws, _MAX_DRAWS)).round().astype(int)
    picks = np.zeros(n_ballots // len(draws), np.int64)
    rng, counts = np.random.default_rng(0), np.zeros((n, n))
    for draw in draws:
        if stop[0]:
            break
        ballots = generate(draw, form, picks, rng, stop)
        np.add.at(counts, (ballots[:, field].argsort(axis=1), np.arange(n)), 1)
    return counts / (len(draws) * len(picks))
