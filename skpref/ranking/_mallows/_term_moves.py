"""Metropolis-Hastings moves on a Mallows model whose likelihood is a product of terms.

A move of the centre swaps the alternatives in two places, or shifts one of them to the
other's place. Only the terms that tell the moved alternatives apart are summed again.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.ranking._mallows._distances._base import Tables
from skpref.ranking._mallows._likelihood import log_phi_of
from skpref.ranking._mallows._moves import UNIT_WIDTH
from skpref.ranking._mallows._terms import SUBSET, Terms, weigh_terms

# The kinds of move from a place: swap with a neighbour, swap with any, and shift.
N_KINDS = 3
# In a greedy climb, a gain below this many times the log density is rounding.
_ROUNDING = 1e-12
# The memo's size, a prime, and the number of terms from which it pays.
_MEMO_SLOTS, _MANY_TERMS = 8191, 100
# A centre's hash is a polynomial in this number, to 62 bits. A clash would only reject
# a move wrongly.
_HASH_BASE, _HASH_MASK = 1_000_003, 2**62 - 1


class Target(NamedTuple):
    """Terms with their voters.

    ``levels[a, t]`` is the block of alternative a in term t, or 0. ``costs[a, r]`` is
    the distance outside the terms if a has rank r, and may be empty. ``fields[n]`` is
    the number of voters whose normaliser is that of n alternatives, less those who have
    a pool of n.
    """

    terms: Terms
    levels: NDArray
    weights: NDArray
    costs: NDArray
    fields: NDArray


class Schedule(NamedTuple):
    """How an iteration is spent.

    A move of each kind from each place is proposed with a chance of `eagerness` times
    its promise so far: `taken` adds up the cube roots of its acceptance probabilities,
    and `tried` counts them. So sharp parts of the centre cost little. These grow only
    if `tune`. The density is raised to the power `beta`, which is 1 except in
    annealing and tempering.
    """

    n_rounds: int
    n_phi_steps: int
    phi_step: float
    eagerness: float
    taken: NDArray
    tried: NDArray
    tune: bool = False
    beta: float = 1.0


class _State(NamedTuple):
    """The centre in both forms, the terms' values, and scratch space for a trial.

    If no term depends on phi, a centre that was tried before needs no more work. Then
    `memo` has the terms' total distance from each, less that from the start, beside its
    hash in `keys`. Its last entry is for the present centre.
    """

    order: NDArray
    centre: NDArray
    least: NDArray
    log_sums: NDArray
    trial: NDArray
    touched: NDArray
    scratch: NDArray
    keys: NDArray
    memo: NDArray


@kernel
def advance(
    target: Target,
    schedule: Schedule,
    order: NDArray,
    logit: float,
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray, NDArray, float]:
    """Return the draws' ranks, logits and log densities, and the acceptance rate.

    `order` changes.
    """
    m, taken, tried = len(order), schedule.taken, schedule.tried
    state, tables = _start(target, order, log_phi_of(logit), stop)
    centres, logits = np.zeros((n_iter, m), np.int64), np.zeros(n_iter)
    heights, accepted, proposed = np.zeros(n_iter), 0, 0
    for step in range(n_iter * schedule.n_rounds):
        for move in range(len(tried) * m):
            if stop[0]:
                return centres, logits, heights, 0.0
            kind, i = move // m, move % m
            chance = schedule.eagerness * (taken[kind, i] + 0.25) / (tried[kind, i] + 1)
            if chance < 1 and rng.random() >= chance:
                continue
            leap = int(m ** rng.random()) if kind else 1
            j = i + leap if rng.random() < 0.5 else i - leap
            if j < 0 or j >= m:
                continue
            # A shift is undone by the opposite one, which must be as likely.
            old, new = (j, i) if rng.random() < 0.5 else (i, j)
            floor = np.log(rng.random()) / schedule.beta
            gain = _try_move(target, state, tables, old, new, kind == 2, floor)
            accepted, proposed = accepted + (gain > floor), proposed + 1
            if schedule.tune:
                taken[kind, i] += np.exp(gain / 3) if gain < 0 else 1.0
                tried[kind, i] += 1

        distance = _total_distance(target, state)
        current = _log_density(target, distance, state.log_sums, tables, logit)
        for _ in range(schedule.n_phi_steps):
            candidate = logit + schedule.phi_step * UNIT_WIDTH * (rng.random() - 0.5)
            n, log_phi = target.terms.n_summed, log_phi_of(candidate)
            _, sums, trial = weigh_terms(target.terms, state.centre, log_phi, n, stop)
            value = _log_density(target, distance, sums, trial, candidate)
            if np.log(rng.random()) < schedule.beta * (value - current):
                logit, current, tables, accepted = candidate, value, trial, accepted + 1
                for term in range(n):
                    state.log_sums[term] = sums[term]
        proposed += schedule.n_phi_steps
        draw = step // schedule.n_rounds
        for item in range(m):
            centres[draw, item] = state.centre[item] + 1
        logits[draw], heights[draw] = logit, current
    return centres, logits, heights, accepted / max(proposed, 1)


@kernel
def scan(
    target: Target,
    order: NDArray,
    logit: float,
    reach: int,
    greedy: bool,
    stop: NDArray,
) -> NDArray:
    """Return the gain from swapping the places i < j that are at most `reach` apart.

    If `greedy`, shifts are tried too, and each move that gains is made, in `order`.
    """
    m = len(order)
    state, tables = _start(target, order, log_phi_of(logit), stop)
    gains, floor = np.full((m, m), -np.inf), np.inf
    if greedy:
        distance = _total_distance(target, state)
        height = _log_density(target, distance, state.log_sums, tables, logit)
        floor = _ROUNDING * (1 + abs(height))
    for i in range(m):
        for j in range(i + 1, min(i + reach + 1, m)):
            for kind in range(3 if greedy and j > i + 1 else 1):
                if stop[0]:
                    return gains
                old, new = (j, i) if kind == 2 else (i, j)
                gain = _try_move(target, state, tables, old, new, kind > 0, floor)
                if kind == 0:
                    gains[i, j] = gain
    return gains


@kernel
def _start(
    target: Target, order: NDArray, log_phi: float, stop: NDArray
) -> tuple[_State, Tables]:
    m, n = len(order), len(target.weights)
    centre = np.empty(m, np.int64)
    for place in range(m):
        centre[order[place]] = place
    least, log_sums, tables = weigh_terms(target.terms, centre, log_phi, n, stop)
    trial, touched = np.empty((n, 2)), np.zeros(n, np.bool_)
    scratch = np.empty((2, m), np.int64)
    n_slots = _MEMO_SLOTS if n > _MANY_TERMS and target.terms.n_summed == 0 else 0
    keys, memo = np.full(n_slots, -1), np.zeros(n_slots + 1)
    state = _State(order, centre, least, log_sums, trial, touched, scratch, keys, memo)
    return state, tables


@kernel
def _total_distance(target: Target, state: _State) -> float:
    total = 0.0
    for item in range(len(target.costs)):
        total += target.costs[item, state.centre[item]]
    for term in range(len(target.weights)):
        total += target.weights[term] * state.least[term]
    return total


@kernel
def _log_density(
    target: Target, distance: float, log_sums: NDArray, tables: Tables, logit: float
) -> float:
    """Return the log posterior density of the centre and the logit of phi."""
    value = (distance + 2) * tables.log_phi - logit
    for term in range(target.terms.n_summed):
        if target.weights[term] > 0:
            value += target.weights[term] * log_sums[term]
    for size in range(len(target.fields)):
        value -= target.fields[size] * tables.log_z[size]
    return value


@kernel
def _try_move(
    target: Target,
    state: _State,
    tables: Tables,
    old: int,
    new: int,
    shift: bool,
    floor: float,
) -> float:
    """Return a move's gain in log-likelihood, and make it if that exceeds `floor`."""
    terms, weights, touched = target.terms, target.weights, state.touched
    centre, scratch, trial, memo = state.centre, state.scratch, state.trial, state.memo
    shift = shift or abs(new - old) == 1
    stride = (1 if new > old else -1) if shift else new - old
    outside, key, slot = _move(target.costs, state, old, new, stride), 0, -1
    if len(state.keys):
        for item in range(len(centre)):
            key = (key * _HASH_BASE + centre[item]) & _HASH_MASK
        slot = key % len(state.keys)
        gain = (outside + memo[slot] - memo[-1]) * tables.log_phi
        if state.keys[slot] == key and gain <= floor:
            _move(target.costs, state, new, old, -stride)
            return gain

    own = target.levels[state.order[new]]
    for term in range(len(touched)):
        touched[term] = False
    for place in range(old, new, stride):
        other = target.levels[state.order[place]]
        for term in range(len(touched)):
            # Within a subset, a shift matters only if both alternatives are shown.
            absent = (own[term] == 0) | (other[term] == 0)
            unseen = shift & absent & (terms.offsets[term] == SUBSET)
            touched[term] |= (own[term] != other[term]) & (not unseen)
    further = gain = 0.0
    for term in range(len(touched)):
        if touched[term] and weights[term] > 0:
            least, log_sum = type(terms).weigh(terms, term, centre, scratch, tables)
            trial[term, 0], trial[term, 1] = least, log_sum
            further += weights[term] * (least - state.least[term])
            if term < terms.n_summed:  # The others' sums do not depend on the centre.
                gain += weights[term] * (log_sum - state.log_sums[term])
    gain += (outside + further) * tables.log_phi
    if slot >= 0:
        state.keys[slot], memo[slot] = key, memo[-1] + further
    if gain > floor:
        memo[-1] += further
        for term in range(len(touched)):
            if touched[term] and weights[term] > 0:
                state.least[term], state.log_sums[term] = trial[term, 0], trial[term, 1]
    else:
        _move(target.costs, state, new, old, -stride)
    return gain


@kernel
def _move(costs: NDArray, state: _State, old: int, new: int, stride: int) -> float:
    """Carry an alternative along by swaps; return the change in the table's costs."""
    order, centre, change = state.order, state.centre, 0.0
    for i in range(old, new, stride):
        j = i + stride
        a, b = order[i], order[j]
        order[i], order[j], centre[a], centre[b] = b, a, j, i
        if len(costs):
            change += costs[a, j] - costs[a, i] + costs[b, i] - costs[b, j]
    return change
