"""Metropolis-Hastings moves on the full rankings that ballots hide.

This is data augmentation, as in Vitelli et al. (2018). A move of the centre also
renames the alternatives in each hidden ranking where the ballot allows it. Otherwise
those rankings, which were drawn around the present centre, would hold it in place.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._sampling._chain import random_below
from skpref.ranking._mallows._distances._base import Distance, Tables, power
from skpref.ranking._mallows._likelihood import log_phi_of
from skpref.ranking._mallows._moves import UNIT_WIDTH

_N_LEAPS = 64


class Rankings(NamedTuple):
    """A row for each voter.

    For each place, `patterns` has the centre's rank of the alternative there, and
    `levels` its block on the ballot, or 0 if it is hidden. `places` inverts `patterns`.
    """

    patterns: NDArray
    levels: NDArray
    places: NDArray

    @classmethod
    def nearest(cls, levels: NDArray) -> "Rankings":
        """Start near the centre, given each voter's block for each of its ranks.

        The hidden stay in their own places, and the shown share out the others.
        """
        patterns = np.tile(np.arange(levels.shape[1], dtype=np.int16), (len(levels), 1))
        shown = np.argsort(levels, axis=1, kind="stable")
        patterns[levels > 0] = shown[np.sort(levels, axis=1) > 0]
        places = patterns.argsort(axis=1).astype(np.int16)
        return cls(patterns, np.take_along_axis(levels, patterns, 1), places)


class Steps(NamedTuple):
    """How far apart two swapped places may be, and the walk on the logit of phi."""

    leaps: NDArray
    n_rounds: int
    n_phi_steps: int
    phi_step: float


def choose_leaps(distance: Distance, log_phi: float) -> NDArray:
    """Return leaps that are spread evenly in the logarithm, as far as is likely."""
    if not distance.is_local:
        return np.arange(1, distance.size + 1)
    longest = np.clip(3 / max(-log_phi, 1e-9), 3, distance.size + 1)
    return np.geomspace(1, longest, _N_LEAPS, endpoint=False).astype(np.int64)


@kernel
def advance(
    distance: Distance,
    steps: Steps,
    rankings: Rankings,
    state: tuple[NDArray, float, int],
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray, float, int]:
    """Return each draw's ranks and logit, the acceptance rate and the total distance.

    `state` is the centre listed best first, the logit and the rankings' total distance.
    The centre and the rankings are changed in place.
    """
    order, logit, total = state
    n, m = rankings.patterns.shape
    tables = type(distance).tabulate(distance, log_phi_of(logit))
    centres, logits = np.zeros((n_iter, m), np.int64), np.zeros(n_iter)
    accepted = proposed = 0
    for draw in range(n_iter):
        for _ in range(steps.n_rounds):
            for voter in range(n):
                if stop[0]:
                    return centres, logits, 0.0, total
                total += shuffle(distance, rankings, voter, steps.leaps, tables, rng)
            for _ in range(steps.n_phi_steps):
                candidate = logit + steps.phi_step * UNIT_WIDTH * (rng.random() - 0.5)
                trial = type(distance).tabulate(distance, log_phi_of(candidate))
                gain = (
                    (total + 2) * (trial.log_phi - tables.log_phi) + logit - candidate
                )
                if np.log(rng.random()) < gain - n * (trial.log_z[m] - tables.log_z[m]):
                    logit, tables, accepted = candidate, trial, accepted + 1
            proposed += steps.n_phi_steps
        for move in range(2 * m):
            r = move % m
            s = r + (
                steps.leaps[random_below(len(steps.leaps), rng)] if move < m else 1
            )
            if s < m and rng.random() < 0.9:  # Idling keeps the chain aperiodic.
                change, proposed = (
                    _centre_change(distance, rankings, r, s),
                    proposed + 1,
                )
                if np.log(rng.random()) < change * tables.log_phi:
                    _swap_centre(rankings, r, s)
                    order[r], order[s] = order[s], order[r]
                    total, accepted = total + change, accepted + 1
        for place in range(m):
            centres[draw, order[place]] = place + 1
        logits[draw] = logit
    return centres, logits, accepted / max(proposed, 1), total


@kernel
def shuffle(
    distance: Distance,
    rankings: Rankings,
    voter: int,
    leaps: NDArray,
    tables: Tables,
    rng: Generator,
) -> int:
    """Propose a swap from each place of one ranking; return the change in distance."""
    pattern, levels = rankings.patterns[voter], rankings.levels[voter]
    places, total = rankings.places[voter], 0
    for p in range(len(pattern) - 1):
        u = rng.random() * len(leaps)  # Its whole part picks, and its fraction accepts.
        pick = np.int64(u)
        q = p + leaps[pick]
        if q < len(pattern) and _may_exchange(levels, p, q):
            change = type(distance).swap_change(distance, pattern, p, q)
            if change <= 0 or u - pick < power(tables, change):
                a, b = pattern[p], pattern[q]
                pattern[p], pattern[q], places[a], places[b] = b, a, q, p
                levels[p], levels[q], total = levels[q], levels[p], total + change
    return total


@kernel
def total_distance(distance: Distance, rankings: Rankings) -> int:
    """Return the rankings' total distance from the centre, by sorting them."""
    n, m = rankings.patterns.shape
    pattern, total = np.empty(m, np.int16), 0
    for voter in range(n):
        for place in range(m):
            pattern[place] = rankings.patterns[voter, place]
        for p in range(m):
            while pattern[p] != p:
                q = pattern[p] + 0  # As int64.
                total -= type(distance).swap_change(distance, pattern, p, q)
                pattern[p], pattern[q] = pattern[q], pattern[p]
    return total


@kernel
def _may_exchange(levels: NDArray, p: int, q: int) -> bool:
    """Tell whether the ballot would still hold with the places p < q exchanged."""
    if levels[p] == levels[q]:
        return True
    if levels[p] and levels[q]:
        return False
    shown = levels[p] + levels[q]
    for place in range(p + 1, q):
        if levels[place] and levels[place] != shown:
            return False
    return True


@kernel
def _centre_change(distance: Distance, rankings: Rankings, r: int, s: int) -> int:
    """Return the change in distance if the centre swapped its ranks r and s."""
    change = 0
    for voter in range(len(rankings.places)):
        p, q = _places_of(rankings, voter, r, s)
        if not _may_exchange(rankings.levels[voter], p, q):
            pattern = rankings.patterns[voter]
            change += type(distance).swap_change(distance, pattern, p, q)
    return change


@kernel
def _swap_centre(rankings: Rankings, r: int, s: int) -> None:
    patterns, levels, places = rankings
    for voter in range(len(places)):
        p, q = _places_of(rankings, voter, r, s)
        if _may_exchange(levels[voter], p, q):
            levels[voter, p], levels[voter, q] = levels[voter, q], levels[voter, p]
        else:
            a, b = places[voter, r], places[voter, s]
            patterns[voter, a], patterns[voter, b] = s, r
            places[voter, r], places[voter, s] = b, a


@kernel
def _places_of(rankings: Rankings, voter: int, r: int, s: int) -> tuple[int, int]:
    """Return the places of the centre's ranks r and s in a ranking, the first first."""
    a, b = rankings.places[voter, r] + 0, rankings.places[voter, s] + 0  # As int64.
    return min(a, b), max(a, b)
