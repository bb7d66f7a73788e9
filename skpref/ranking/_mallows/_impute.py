"""The expected full ranking behind a ballot, under a Mallows model.

Throughout, an alternative is known by its rank in the centre, from 0.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._impute import (
    MAX_STATES,
    count_states,
    estimate_places,
    impute_each,
    lattice_places,
    levels_of,
)
from skpref.ranking._mallows._distances._base import Distance, Tables
from skpref.ranking._mallows._distances._cayley import Cayley, enumerate_orders
from skpref.ranking._mallows._distances._placewise import Placewise
from skpref.ranking._mallows._hidden_moves import Rankings, choose_leaps, shuffle
from skpref.ranking._mallows._importance import insert_with_weights
from skpref.ranking._mallows._likelihood import Mallows
from skpref.ranking._mallows._terms import MAX_WORK

# At phi = 0 a ballot may be impossible. This stands for the limit as phi falls to 0.
_LEAST_LOG_PHI = -100.0
# A simulation by Metropolis-Hastings has this many chains, and so many sweeps make up
# for one independent draw. Each chain first discards this share of its sweeps.
_N_CHAINS, _SWEEPS_PER_DRAW, _BURN_IN = 16, 8, 0.25


def expected_ranks(
    kind: type[Distance], model: Mallows, ballots: Ballots, stop: NDArray
) -> NDArray:
    """Return each alternative's expected rank, from 1, for each ballot."""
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
    run_chains = partial(_run_chains, distance)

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
            levels = levels_of(ranks, blocks, m)
            draw = insert_with_weights if distance.by_pairs else run_chains
            places = estimate_places(partial(draw, levels, tables), levels, stop)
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


def _run_chains(
    distance: Distance,
    levels: NDArray,
    tables: Tables,
    n_draws: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray]:
    """Return equal log weights, and the mean places in each of some chains."""
    rankings = Rankings.nearest(np.tile(levels, (_N_CHAINS, 1)))
    leaps = choose_leaps(distance, tables.log_phi)
    n_sweeps = n_draws * _SWEEPS_PER_DRAW // _N_CHAINS
    means = _mean_places(distance, rankings, leaps, tables, n_sweeps, rng, stop)
    return np.zeros(_N_CHAINS), means


@kernel
def _mean_places(
    distance: Distance,
    rankings: Rankings,
    leaps: NDArray,
    tables: Tables,
    n_sweeps: int,
    rng: Generator,
    stop: NDArray,
) -> NDArray:
    n, m = rankings.places.shape
    means = np.zeros((n, m))
    for sweep in range(-np.int64(_BURN_IN * n_sweeps), n_sweeps):
        for chain in range(0 if stop[0] else n):
            shuffle(distance, rankings, chain, leaps, tables, rng)
            for rank in range(m if sweep >= 0 else 0):
                means[chain, rank] += rankings.places[chain, rank] / n_sweeps
    return means
