"""Moves of the centre and of phi, on a likelihood that is a product of terms.

A move of the centre swaps the alternatives in two places, or shifts one of them to the
other's place. Only the terms that tell the moved alternatives apart are summed again.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._sampling._chain import random_below
from skpref.ranking._mallows._distance import Tables
from skpref.ranking._mallows._model import log_phi_of, log_prior, propose_logit
from skpref.ranking._mallows._terms import SUBSET, Terms, weigh_terms

# The kinds of move from a place: swap with a neighbour, with a place that is more often
# near than far, or with any place alike; and shift to one that is more often near.
_ADJACENT_SWAP, _NEAR_SWAP, _ANY_SWAP, _SHIFT = range(4)
NEAR_KINDS, FAR_KINDS = [_ADJACENT_SWAP, _NEAR_SWAP, _SHIFT], [_ANY_SWAP, _ANY_SWAP]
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

    In each round, a move of each of the `kinds` is proposed from each place, with a
    chance of `eagerness` times its promise so far. So sharp parts of the centre cost
    little. Promise is learned only if `tune`. Then phi takes some steps, and the
    replicas' powers are multiplied by `cooling`, which is 1 except in annealing.
    """

    kinds: NDArray
    eagerness: float
    n_rounds: int
    n_phi_steps: int
    logit_sd: float
    tune: bool = False
    cooling: float = 1.0


class Replicas(NamedTuple):
    """States that each sample a power of the posterior. The first gives the draws.

    `orders` has their centres, listed best first. By replica, kind of move and place,
    `tried` counts the proposals, and `taken` adds up the cube roots of their chances of
    acceptance. The ratio is that move's promise.
    """

    powers: NDArray
    orders: NDArray
    logits: NDArray
    taken: NDArray
    tried: NDArray

    @classmethod
    def at(
        cls, order: NDArray, logit: float, schedule: Schedule, powers: NDArray
    ) -> "Replicas":
        """Start them all from one state."""
        n = len(powers)
        taken, tried = np.zeros((2, n, len(schedule.kinds), len(order)))
        return cls(powers, np.tile(order, (n, 1)), np.full(n, logit), taken, tried)


class _State(NamedTuple):
    """A centre in both forms, its terms' values, and scratch space for a trial.

    ``distance[0]`` is the total over all voters. If no term depends on phi, a centre
    that was tried before needs no more work: `memo` has its total distance, beside its
    hash in `keys`. The Cayley fit of Dublin North needs that.
    """

    order: NDArray
    centre: NDArray
    distance: NDArray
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
    replicas: Replicas,
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray, NDArray, float]:
    """Return the draws' ranks, logits and log densities, and the acceptance rate.

    The replicas are changed in place.
    """
    powers, orders, logits = replicas.powers, replicas.orders, replicas.logits
    terms, distance, m = target.terms, target.terms.distance, orders.shape[1]
    state, values = _blank_state(target, m), np.zeros(len(powers))
    tables = type(distance).tabulate(distance, log_phi_of(logits[0]))
    centres, logit_draws = np.zeros((n_iter, m), np.int64), np.zeros(n_iter)
    log_densities, accepted, proposed = np.zeros(n_iter), 0, 0
    for step in range(n_iter * schedule.n_rounds):
        for k in range(0 if stop[0] else len(powers)):
            if len(powers) > 1:
                tables = type(distance).tabulate(distance, log_phi_of(logits[k]))
            if len(powers) > 1 or step == 0:
                _load(target, state, orders[k], tables, stop)
            taken, tried = _sweep(
                target, schedule, replicas, k, state, tables, rng, stop
            )
            values[k] = _log_density(target, state, state.log_sums, tables, logits[k])
            for _ in range(schedule.n_phi_steps):
                logit = propose_logit(
                    logits[k], schedule.logit_sd / powers[k] ** 0.5, rng
                )
                n, log_phi = terms.n_summed, log_phi_of(logit)
                _, sums, trial = weigh_terms(terms, state.centre, log_phi, n, stop)
                value = _log_density(target, state, sums, trial, logit)
                if np.log(rng.random()) < powers[k] * (value - values[k]):
                    logits[k], values[k], tables, taken = logit, value, trial, taken + 1
                    for term in range(n):
                        state.log_sums[term] = sums[term]
            if k == 0:
                accepted += taken
                proposed += tried + schedule.n_phi_steps
            for place in range(m):
                orders[k, place] = state.order[place]
            powers[k] *= schedule.cooling
        # Neighbouring replicas may trade states: the even pairs and the odd in turn.
        for k in range(step % 2, len(powers) - 1, 2):
            gain = (powers[k] - powers[k + 1]) * (values[k + 1] - values[k])
            if np.log(rng.random()) < gain:
                logits[k], logits[k + 1] = logits[k + 1], logits[k]
                values[k], values[k + 1] = values[k + 1], values[k]
                for i in range(m):
                    orders[k, i], orders[k + 1, i] = orders[k + 1, i], orders[k, i]
        draw = step // schedule.n_rounds
        for place in range(m):
            centres[draw, orders[0, place]] = place + 1
        logit_draws[draw], log_densities[draw] = logits[0], values[0]
    return centres, logit_draws, log_densities, accepted / max(proposed, 1)


@kernel
def scan(
    target: Target,
    order: NDArray,
    logit: float,
    reach: int,
    greedy: bool,
    shifts: bool,
    stop: NDArray,
) -> tuple[NDArray, NDArray]:
    """Return the gain from swapping the places i < j that are at most `reach` apart.

    If `greedy`, each move that gains is made, and the second result is the centre after
    them all. If `shifts`, those are tried too.
    """
    m, distance = len(order), target.terms.distance
    state, tables = (
        _blank_state(target, m),
        type(distance).tabulate(distance, log_phi_of(logit)),
    )
    _load(target, state, order, tables, stop)
    gains, floor = np.full((m, m), -np.inf), np.inf
    if greedy:
        value = _log_density(target, state, state.log_sums, tables, logit)
        floor = _ROUNDING * (1 + abs(value))
    for i in range(m):
        for j in range(i + 1, min(i + reach + 1, m)):
            for kind in range(3 if shifts and j > i + 1 else 1):
                if stop[0]:
                    return gains, state.order
                old, new = (j, i) if kind == 2 else (i, j)
                gain = _try_move(target, state, tables, old, new, kind > 0, floor)
                if kind == 0:
                    gains[i, j] = gain
    return gains, state.order


@kernel
def evaluate(
    target: Target, orders: NDArray, logits: NDArray, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Return each centre's total distance, and its log density at each of `logits`."""
    terms, distance = target.terms, target.terms.distance
    state = _blank_state(target, orders.shape[1])
    first = type(distance).tabulate(distance, log_phi_of(logits[0]))
    distances, values = np.zeros(len(orders)), np.zeros((len(orders), len(logits)))
    for i in range(len(orders)):
        _load(target, state, orders[i], first, stop)
        distances[i], sums, tables = state.distance[0], state.log_sums, first
        for j in range(0 if stop[0] else len(logits)):
            if j:
                n, log_phi = terms.n_summed, log_phi_of(logits[j])
                _, sums, tables = weigh_terms(terms, state.centre, log_phi, n, stop)
            values[i, j] = _log_density(target, state, sums, tables, logits[j])
    return distances, values


@kernel
def _blank_state(target: Target, m: int) -> _State:
    n = len(target.weights)
    n_slots = _MEMO_SLOTS if n > _MANY_TERMS and target.terms.n_summed == 0 else 0
    order, centre = np.zeros(m, np.int64), np.zeros(m, np.int64)
    total, least, sums, trial = np.zeros(1), np.zeros(n), np.zeros(n), np.empty((n, 2))
    touched, scratch = np.zeros(n, np.bool_), np.empty((2, m), np.int64)
    keys, memo = np.full(n_slots, -1), np.zeros(n_slots)
    return _State(
        order, centre, total, least, sums, trial, touched, scratch, keys, memo
    )


@kernel
def _load(
    target: Target, state: _State, order: NDArray, tables: Tables, stop: NDArray
) -> None:
    """Make `order` the state's centre."""
    terms, weights, total = target.terms, target.weights, 0.0
    for place in range(len(order)):
        state.order[place], state.centre[order[place]] = order[place], place
        if len(target.costs):
            total += target.costs[order[place], place]
    for t in range(len(weights)):
        if weights[t] > 0 and not stop[0]:
            found = type(terms).weigh(terms, t, state.centre, state.scratch, tables)
            state.least[t], state.log_sums[t] = found
            total += weights[t] * state.least[t]
    state.distance[0] = total


@kernel
def _log_density(
    target: Target, state: _State, log_sums: NDArray, tables: Tables, logit: float
) -> float:
    """Return the log posterior density of the state's centre and the logit of phi."""
    value = state.distance[0] * tables.log_phi + log_prior(logit)
    for term in range(target.terms.n_summed):
        if target.weights[term] > 0:
            value += target.weights[term] * log_sums[term]
    for size in range(len(target.fields)):
        value -= target.fields[size] * tables.log_z[size]
    return value


@kernel
def _sweep(
    target: Target,
    schedule: Schedule,
    replicas: Replicas,
    k: int,
    state: _State,
    tables: Tables,
    rng: Generator,
    stop: NDArray,
) -> tuple[int, int]:
    """Move the centre of replica k; return the numbers accepted and proposed."""
    taken, tried, m = replicas.taken[k], replicas.tried[k], len(state.order)
    accepted = proposed = 0
    for row in range(len(schedule.kinds)):
        kind = schedule.kinds[row]
        for i in range(m):
            chance = schedule.eagerness * (taken[row, i] + 0.25) / (tried[row, i] + 1)
            if stop[0] or (chance < 1 and rng.random() >= chance):
                continue
            if kind == _ANY_SWAP:
                j = random_below(m, rng)
            else:
                leap = 1 if kind == _ADJACENT_SWAP else int(m ** rng.random())
                j = i + leap if rng.random() < 0.5 else i - leap
            if j < 0 or j >= m or j == i:
                continue
            # A shift is undone by the opposite one, which must be as likely.
            old, new = (j, i) if kind == _SHIFT and rng.random() < 0.5 else (i, j)
            floor = np.log(rng.random()) / replicas.powers[k]
            gain = _try_move(target, state, tables, old, new, kind == _SHIFT, floor)
            accepted, proposed = accepted + (gain > floor), proposed + 1
            if schedule.tune:
                taken[row, i] += np.exp(min(gain * replicas.powers[k], 0.0) / 3)
                tried[row, i] += 1
    return accepted, proposed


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
    further, key, slot = _move(target.costs, state, old, new, stride), 0, -1
    if len(state.keys):
        for item in range(len(centre)):
            key = (key * _HASH_BASE + centre[item]) & _HASH_MASK
        slot = key % len(state.keys)
        gain = (memo[slot] - state.distance[0]) * tables.log_phi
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
    gain = 0.0
    for term in range(len(touched)):
        if touched[term] and weights[term] > 0:
            least, log_sum = type(terms).weigh(terms, term, centre, scratch, tables)
            trial[term, 0], trial[term, 1] = least, log_sum
            further += weights[term] * (least - state.least[term])
            if term < terms.n_summed:  # The others' sums do not depend on the centre.
                gain += weights[term] * (log_sum - state.log_sums[term])
    gain += further * tables.log_phi
    if slot >= 0:
        state.keys[slot], memo[slot] = key, state.distance[0] + further
    if gain > floor:
        state.distance[0] += further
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
