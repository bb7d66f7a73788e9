"""Moves of the centre and of phi, on a likelihood that is a product of terms.

A move of the centre is a row of three numbers: an alternative's old place, its new one,
and 1 if those between shift along or 0 if it swaps with the one there. Only the terms
that tell the moved alternatives apart are summed again.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.ranking._mallows._distance import Tables
from skpref.ranking._mallows._model import log_phi_of, log_prior, propose_logit
from skpref.ranking._mallows._swap_distances import cayley_change
from skpref.ranking._mallows._terms import SUBSET, Terms, weigh_terms

# The memo's size, a prime, and the number of terms from which it pays.
_MEMO_SLOTS, _MANY_TERMS = 8191, 100
# A centre's hash is a polynomial in this number, to 62 bits. A clash would only reject
# a move wrongly.
_HASH_BASE, _HASH_MASK = 1_000_003, 2**62 - 1


class Target(NamedTuple):
    """Terms with their voters, who are `weights`.

    ``levels[a, t]`` is the block of alternative a in term t, or 0. ``costs[a, r]`` is
    the distance outside the terms if a has rank r. `untied` lists the terms for
    `cayley_change`. Either may be empty. `exponents` are those of the likelihood's
    factors, whose logarithms `weigh_terms` gives.
    """

    terms: Terms
    levels: NDArray
    untied: NDArray
    weights: NDArray
    costs: NDArray
    exponents: NDArray


class Schedule(NamedTuple):
    """How an iteration is spent.

    Each of `menus` lists moves from the first place. In each round, every place draws a
    move from each menu, with a chance of `eagerness` times its promise so far. So sharp
    parts of the centre cost little. Promise is learned only if `tune`. Then phi takes
    some steps, and the replicas' powers are multiplied by `cooling`, which is 1 except
    in annealing.

    If `screens`, a step of phi must first pass a cheap test: that of a t distribution
    around `logit_mean`. The real test allows for it (Christen and Fox 2005). On Dublin
    North, that halves the evaluations of the likelihood.
    """

    menus: NDArray
    eagerness: float
    n_rounds: int
    n_phi_steps: int
    logit_sd: float
    logit_mean: float = 0.0
    screens: bool = False
    tune: bool = False
    cooling: float = 1.0


class Replicas(NamedTuple):
    """States that each sample a power of the posterior. The first gives the draws.

    `orders` has their centres, listed best first. By replica, menu and place, `tried`
    counts the proposals, and `taken` adds up the cube roots of their chances of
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
        taken, tried = np.zeros((2, n, len(schedule.menus), len(order)))
        return cls(powers, np.tile(order, (n, 1)), np.full(n, logit), taken, tried)


class _State(NamedTuple):
    """A centre in both forms, and what `weigh_terms` says of it.

    ``distance[0]`` is the total over all voters. If no term depends on phi, a centre
    that was tried before needs no more work: `memo` has its total distance, beside its
    hash in `keys`. The Cayley fit of Dublin North needs that.
    """

    order: NDArray
    centre: NDArray
    distance: NDArray
    least: NDArray
    logs: NDArray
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
    distance, m, values = target.terms.distance, orders.shape[1], np.zeros(len(powers))
    centres, logit_draws = np.zeros((n_iter, m), np.int64), np.zeros(n_iter)
    log_densities, accepted, proposed = np.zeros(n_iter), 0, 0
    for step in range(n_iter * schedule.n_rounds):
        for k in range(0 if stop[0] else len(powers)):
            if len(powers) > 1 or step == 0:
                tables = type(distance).tabulate(distance, log_phi_of(logits[k]))
                state = _state_at(target, orders[k], tables, stop)
            taken, tried = _sweep(
                target, schedule, replicas, k, state, tables, rng, stop
            )
            values[k] = _log_density(target, state, state.logs, logits[k])
            sd = schedule.logit_sd / np.sqrt(powers[k])
            for _ in range(schedule.n_phi_steps):
                logit = propose_logit(logits[k], sd, rng)
                expected = _screen(schedule, logits[k], logit)
                if expected < 0 and np.log(rng.random()) > expected:
                    continue
                value, logs, trial = _try_logit(target, state, logit, stop)
                if np.log(rng.random()) < powers[k] * (value - values[k]) - expected:
                    logits[k], values[k], tables, taken = logit, value, trial, taken + 1
                    for i in range(len(logs)):
                        state.logs[i] = logs[i]
            if k == 0:
                accepted += taken
                proposed += tried + schedule.n_phi_steps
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
    moves: NDArray,
    tolerance: float,
    stop: NDArray,
) -> NDArray:
    """Return each move's gain. If over this share of the log density, it is made."""
    distance = target.terms.distance
    tables = type(distance).tabulate(distance, log_phi_of(logit))
    state = _state_at(target, order, tables, stop)
    floor = tolerance * (1 + abs(_log_density(target, state, state.logs, logit)))
    return _try_moves(target, state, tables, moves, np.full(len(moves), floor), stop)


@kernel
def evaluate(
    target: Target, orders: NDArray, logits: NDArray, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Return each centre's total distance, and its log density at each of `logits`."""
    distance = target.terms.distance
    tables = type(distance).tabulate(distance, log_phi_of(logits[0]))
    distances, values = np.zeros(len(orders)), np.zeros((len(orders), len(logits)))
    for i in range(len(orders)):
        state = _state_at(target, orders[i], tables, stop)
        distances[i] = state.distance[0]
        values[i, 0] = _log_density(target, state, state.logs, logits[0])
        for j in range(1, 0 if stop[0] else len(logits)):
            values[i, j] = _try_logit(target, state, logits[j], stop)[0]
    return distances, values


@kernel
def _state_at(target: Target, order: NDArray, tables: Tables, stop: NDArray) -> _State:
    """Return the state of a centre. Its moves will change `order` itself."""
    centre, total, n = np.empty(len(order), np.int64), np.zeros(1), len(target.weights)
    for place in range(len(order)):
        centre[order[place]] = place
        total[0] += target.costs[order[place], place] if len(target.costs) else 0.0
    least, logs = weigh_terms(target.terms, centre, tables, n, stop)
    for term in range(n):
        total[0] += target.weights[term] * least[term]
    n_slots = _MEMO_SLOTS if n > _MANY_TERMS and target.terms.n_summed == 0 else 0
    keys, memo = np.full(n_slots, -1), np.empty(n_slots)
    return _State(order, centre, total, least, logs, keys, memo)


@kernel
def _log_density(target: Target, state: _State, logs: NDArray, logit: float) -> float:
    """Return the log posterior density of the state's centre and the logit of phi."""
    value = state.distance[0] * log_phi_of(logit) + log_prior(logit)
    for i in range(len(logs)):
        if target.exponents[i] != 0:
            value += target.exponents[i] * logs[i]
    return value


@kernel
def _try_logit(
    target: Target, state: _State, logit: float, stop: NDArray
) -> tuple[float, NDArray, Tables]:
    """Return the log density, its factors' logarithms and the tables at another phi."""
    terms, distance = target.terms, target.terms.distance
    tables = type(distance).tabulate(distance, log_phi_of(logit))
    logs = weigh_terms(terms, state.centre, tables, terms.n_summed, stop)[1]
    return _log_density(target, state, logs, logit), logs, tables


@kernel
def _screen(schedule: Schedule, old: float, new: float) -> float:
    """Return the t's gain. Its long tails hold no chain back from a distant peak."""
    mean, spread = schedule.logit_mean, 7 * schedule.logit_sd**2
    ratio = (spread + (old - mean) ** 2) / (spread + (new - mean) ** 2)
    return 4 * np.log(ratio) if schedule.screens else 0.0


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
    taken, tried, power = replicas.taken[k], replicas.tried[k], replicas.powers[k]
    menus, m, n, accepted = schedule.menus, len(state.order), 0, 0
    moves, floors = np.empty((taken.size, 5), np.int64), np.empty(taken.size)
    for menu in range(len(menus)):
        for i in range(m):
            chance = schedule.eagerness * (taken[menu, i] + 0.25) / (tried[menu, i] + 1)
            if chance < 1 and rng.random() >= chance:
                continue
            u = rng.random() * menus.shape[1]  # Its whole part picks; the rest tests.
            pick = np.uint64(u)
            old, new = i + menus[menu, pick, 0], i + menus[menu, pick, 1]
            moves[n, 0], moves[n, 1], moves[n, 2] = old, new, menus[menu, pick, 2]
            moves[n, 3], moves[n, 4], floors[n] = menu, i, np.log(u - pick) / power
            n += max(old, new) < m
    gains = _try_moves(target, state, tables, moves[:n], floors, stop)
    for row in range(n):
        accepted += gains[row] > floors[row]
        if schedule.tune:
            menu, i = moves[row, 3], moves[row, 4]
            taken[menu, i] += np.exp(min(gains[row] * power, 0.0) / 3)
            tried[menu, i] += 1
    return accepted, n


@kernel
def _try_moves(
    target: Target,
    state: _State,
    tables: Tables,
    moves: NDArray,
    floors: NDArray,
    stop: NDArray,
) -> NDArray:
    """Return each move's gain in log-likelihood; make those that exceed their floor.

    It takes many moves at once, since a call with so many arrays costs more than one.
    """
    terms, _, untied, weights, costs, _ = target
    order, centre, distance, least, logs, keys, memo = state
    gains, scratch = np.zeros(len(moves)), np.empty((2, len(order)), np.int64)
    touched, trial = np.zeros(len(weights), np.bool_), np.empty((len(weights), 2))
    for row in range(len(moves)):
        if stop[0]:
            break
        old, new = moves[row, 0], moves[row, 1]
        shift = moves[row, 2] == 1 or abs(new - old) == 1
        stride = (1 if new > old else -1) if shift else new - old
        further, gain, key = _carry(costs, order, centre, old, new, stride), 0.0, 0
        for item in range(len(centre) if len(keys) else 0):
            key = (key * _HASH_BASE + centre[item]) & _HASH_MASK
        slot = key % len(keys) if len(keys) else -1
        if slot >= 0 and keys[slot] == key:
            gains[row] = (memo[slot] - distance[0]) * tables.log_phi
            if gains[row] <= floors[row]:
                _carry(costs, order, centre, new, old, -stride)
                continue
        if len(untied):  # Swapping again would undo the move.
            further -= cayley_change(untied, weights, centre, order[old], order[new])
        elif len(weights):
            _touch(target, order, (old, new, stride), touched)
        for term in range(len(touched)):
            if touched[term] and weights[term] > 0:
                found, log_sum = type(terms).weigh(terms, term, centre, scratch, tables)
                trial[term, 0], trial[term, 1] = found, log_sum
                further += weights[term] * (found - least[term])
                if term < terms.n_summed:
                    gain += weights[term] * (log_sum - logs[term])
        gains[row] = gain + further * tables.log_phi
        if slot >= 0:
            keys[slot], memo[slot] = key, distance[0] + further
        if not gains[row] > floors[row]:
            _carry(costs, order, centre, new, old, -stride)
            continue
        distance[0] += further
        for term in range(len(touched)):
            if touched[term] and weights[term] > 0:
                least[term] = trial[term, 0]
                if term < terms.n_summed:
                    logs[term] = trial[term, 1]
    return gains


@kernel
def _touch(target: Target, order: NDArray, move: tuple, touched: NDArray) -> None:
    """Mark the terms that tell a moved alternative from one that it has passed."""
    (old, new, stride), levels, offsets = move, target.levels, target.terms.offsets
    own, shift = levels[order[new]], abs(stride) == 1
    for term in range(len(touched)):
        touched[term] = False
    for place in range(old, new, stride):
        other = levels[order[place]]
        for term in range(len(touched)):
            # Within a subset, a shift matters only if both alternatives are shown.
            absent = (own[term] == 0) | (other[term] == 0)
            unseen = shift & absent & (offsets[term] == SUBSET)
            touched[term] |= (own[term] != other[term]) & (not unseen)


@kernel
def _carry(
    costs: NDArray, order: NDArray, centre: NDArray, old: int, new: int, stride: int
) -> float:
    """Carry an alternative along by swaps; return the change in the table's costs."""
    change = 0.0
    while old != new:
        i, j = np.uint64(old), np.uint64(old + stride)
        a, b, old = np.uint64(order[i]), np.uint64(order[j]), old + stride
        order[i], order[j], centre[a], centre[b] = b, a, j, i
        if len(costs):
            change += costs[a, j] - costs[a, i] + costs[b, i] - costs[b, j]
    return change
