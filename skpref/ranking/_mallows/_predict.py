"""What a known Mallows model says of ballots: scores, draws and completions."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots, fill_forms
from skpref.ranking._impute import (
    MAX_STATES,
    count_states,
    estimate,
    impute_each,
    lattice_places,
)
from skpref.ranking._mallows._distance import Distance, Tables
from skpref.ranking._mallows._hidden_chain import Rankings, choose_leaps, shuffle
from skpref.ranking._mallows._model import Mallows, Variant
from skpref.ranking._mallows._pairs import likelihood_of
from skpref.ranking._mallows._place_distances import Placewise
from skpref.ranking._mallows._swap_distances import (
    Cayley,
    enumerate_orders,
    insert_with_weights,
)
from skpref.ranking._mallows._terms import MAX_WORK, ballot_work

# At phi = 0 a ballot may be impossible. Its completion is the limit as phi falls to 0,
# for which this stands.
_LEAST_LOG_PHI = -100.0
# A completion by Metropolis-Hastings has this many chains, and so many sweeps make up
# for one independent draw. Each chain first discards this share of its sweeps.
_N_CHAINS, _SWEEPS_PER_DRAW, _BURN_IN = 16, 8, 0.25
# Its places are counted after every so many sweeps.
_THINNING = 2


def log_likelihoods(
    variant: Variant, model: Mallows, ballots: Ballots, stop: NDArray
) -> NDArray:
    """Score each ballot: exactly, or else by importance sampling."""
    variant = variant.on(ballots)
    if not (variant.kind.by_pairs and variant.hidden):
        return likelihood_of(variant, ballots).log_likelihoods(model, stop)

    variant.check_alternatives(ballots.n_alternatives)
    scores = log_likelihoods(variant._replace(hidden=False), model, ballots, stop)
    if model.phi in (0, 1):  # Then it makes no difference what is hidden.
        return scores
    partial_rows = (ballots.lengths < len(model.centre)) & (ballots.n_blocks > 1)
    exact = np.flatnonzero(partial_rows & (ballot_work(variant, ballots) <= MAX_WORK))
    scores[partial_rows] = -np.inf
    if len(exact):
        terms = likelihood_of(variant, ballots.select(exact))
        scores[exact] = terms.log_likelihoods(model, stop)
    # These are too large to sum, or their sums have underflowed.
    rows = np.flatnonzero(np.isinf(scores))
    if len(rows):
        tables = variant.distance_for(ballots).tabulate(model.log_phi)
        by_rank = ballots.select(rows).levels()[:, model.centre.argsort()]
        for row, levels in zip(rows, by_rank.copy(), strict=True):
            simulate = partial(insert_with_weights, levels, tables)
            scores[row] = estimate(simulate, levels, stop, score=True)
    return scores


def generate(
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
    distance = variant.distance_for(forms)
    full = np.zeros(m if variant.hidden and forms.lengths.min() < m else 0, np.int16)
    voter = _Voter(order, centre - 1, distance, distance.tabulate(model.log_phi), full)
    return fill_forms(voter, forms, picks, rng, stop)


class _Voter(NamedTuple):
    """Orders alternatives, which it takes in the centre's order.

    Unless the scratch array `full` is empty, it ranks everyone there, and tells only
    the order of those that it was asked about.
    """

    everyone: NDArray
    ranks: NDArray
    distance: Distance
    tables: Tables
    full: NDArray

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        distance, full = self.distance, self.full
        n, drawn = (len(full), full) if len(full) else (len(items), places)
        type(distance).draw(distance, n, self.tables, drawn, rng)
        for i in range(len(items) if len(full) else 0):
            own, ahead = full[self.ranks[items[i]]], 0
            for j in range(len(items)):
                ahead += full[self.ranks[items[j]]] < own
            places[i] = ahead


def expected_ranks(
    kind: type[Distance], model: Mallows, ballots: Ballots, stop: NDArray
) -> NDArray:
    """Return each alternative's expected rank, from 1, for each ballot.

    In the functions that this calls, an alternative is known by its rank in the centre.
    """
    m, log_phi = len(model.centre), max(model.log_phi, _LEAST_LOG_PHI)
    distance, ballots = kind.of(m), ballots.with_last_block()
    tables = distance.tabulate(log_phi)
    if isinstance(distance, Cayley):
        exact = distance.hidden_work(ballots) <= MAX_WORK
    else:
        exact = count_states(ballots) <= MAX_STATES
    drifts = _drifts(tables) if distance.by_pairs else np.zeros(0)
    costs = distance.costs() if isinstance(distance, Placewise) else np.zeros((0, 0))
    chooser = _Chooser(costs, log_phi)

    def run_chains(
        levels: NDArray, tables: Tables, n_draws: int, rng: Generator, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return equal log weights, and the mean places in each of some chains."""
        rankings = Rankings.nearest(np.tile(levels, (_N_CHAINS, 1)))
        leaps, means = choose_leaps(distance, log_phi), np.zeros((_N_CHAINS, m))
        sweep = partial(shuffle, distance, rankings, leaps, tables)
        n_kept = n_draws * _SWEEPS_PER_DRAW // (_N_CHAINS * _THINNING)
        sweep(int(_BURN_IN * n_kept * _THINNING), rng, stop)
        for _ in range(n_kept):
            sweep(_THINNING, rng, stop)
            means += rankings.places / n_kept
        return np.zeros(_N_CHAINS), means

    def solve(row: int, items: NDArray, blocks: NDArray) -> NDArray:
        ranks = model.centre[items] - 1
        if distance.by_pairs and len(ranks) in (0, m):
            places = _within_blocks(ranks, blocks, drifts)
        elif exact[row] and isinstance(distance, Cayley):
            places = np.zeros(m)
            enumerate_orders(ranks, blocks, m, tables, places[None])
        elif exact[row]:
            places = lattice_places(chooser, ranks, blocks, m, False)
        else:
            levels = np.bincount(ranks, blocks, m).astype(np.int16)
            draw = insert_with_weights if distance.by_pairs else run_chains
            places = estimate(partial(draw, levels, tables), levels, stop)
        return places[model.centre - 1]

    return impute_each(ballots, solve, stop)


class _Chooser(NamedTuple):
    """Weighs a choice by phi to the power of what it adds to the distance.

    That is its entry in `costs` or, if there are none, the better ranks that it passes.
    """

    costs: NDArray
    log_phi: float

    @kernel
    def log_weights(
        self, placed: NDArray, previous: int, place: int, out: NDArray
    ) -> None:
        passed = 0.0
        for rank in range(len(out)):
            cost = self.costs[rank, place] if len(self.costs) else passed
            out[rank], passed = cost * self.log_phi, passed + (not placed[rank])


def _drifts(tables: Tables) -> NDArray:
    """Return how many of the next 0, 1, ... ranks are expected to pass a given rank.

    Under Kendall distance, ranks g apart keep their order with probability
    ``(1 + 2 phi + ... + g phi**(g - 1)) / ([g] [g + 1])`` (Mallows 1957).
    """
    q_integers = tables.table[0, 1:]
    gaps = np.arange(1, len(q_integers))
    kept = np.cumsum(gaps * tables.powers[gaps - 1]) / q_integers[:-1] / q_integers[1:]
    return np.r_[0, np.cumsum(1 - kept)]


def _within_blocks(ranks: NDArray, blocks: NDArray, drifts: NDArray) -> NDArray:
    """Under Kendall distance each block is a Mallows ranking of its own."""
    m = len(drifts)
    if len(ranks) < m:  # The ballot orders nothing.
        ranks, blocks = np.arange(m), np.ones(m)
    slots, places = np.arange(m), np.empty(m)
    better = slots - np.searchsorted(blocks, blocks)
    worse = np.searchsorted(blocks, blocks, side="right") - 1 - slots
    places[ranks[np.lexsort((ranks, blocks))]] = slots + drifts[worse] - drifts[better]
    return places
