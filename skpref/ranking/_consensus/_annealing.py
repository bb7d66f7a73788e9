"""Moves on orderings, and the search for the one that reverses the fewest pairs.

An ordering lists the alternatives best first. ``margins[a, b]`` is the weight that
prefers a to b less the weight that prefers b to a.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._sampling._chain import random_below

# How hard `best_order` tries for a final answer.
THOROUGH = 60
# One run cools in this many sweeps from the first inverse temperature to the last, in
# units of the typical margin. Then it descends until so many sweeps gain nothing.
_SWEEPS, _HOT, _COLD, _FROZEN, _PATIENCE = 100, 0.5, 30.0, 1e18, 5
# A smaller gain is rounding.
_TOLERANCE = 1e-10
# ``exp(-x)`` at this many steps to the unit, which bounds it until the next step. From
# x = 37 it is below the resolution of a uniform draw, and the last entry is zero.
_STEPS = 16
_ENVELOPE = np.r_[np.exp(-np.arange(37 * _STEPS) / _STEPS), 0]
# An alternative with a narrow window may go anywhere in this share of its moves.
_ANYWHERE = 0.03
_LONGEST_RUN = 8
# So many rows of the margins are copied at a time.
_ROWS = 1000


@kernel
def total_cost(counts: NDArray, order: NDArray) -> float:
    """Return the weight of the pairs that `order` reverses."""
    cost = 0.0
    for j in range(len(order)):
        for i in range(j):
            cost += counts[order[j], order[i]]
    return cost


@kernel
def reinsert_all(
    margins: NDArray, order: NDArray, beta: float, windows: NDArray, rng: Generator
) -> float:
    """Take out each alternative in turn and put it back; return the change in cost.

    A place is drawn in proportion to ``exp(-beta * cost)``, by rejection sampling, so
    the Hastings ratio is exactly 1. An alternative keeps within a window of so many
    places, laid over it at random: one that is as likely from any place inside it.
    """
    m, scale, last = len(order), beta * _STEPS, len(_ENVELOPE) - 1.0
    changes, odds, places = np.empty(m), np.empty(m), np.empty(m, np.int64)
    for place in range(m):
        places[order[place]] = place
    total_change = 0.0
    for item in range(m):
        old, first, end, row = places[item], 0, m, margins[item]
        if windows[item] < m and rng.random() > _ANYWHERE:
            first = old - random_below(windows[item], rng)
            first, end = max(first, 0), min(first + windows[item], m)
        changes[old] = least = change = 0.0
        for place in range(old - 1, first - 1, -1):
            change -= row[np.uint64(order[np.uint64(place)])]
            changes[np.uint64(place)] = change
            least = change if change < least else least
        change = 0.0
        for place in range(old + 1, end):
            change += row[np.uint64(order[np.uint64(place)])]
            changes[np.uint64(place)] = change
            least = change if change < least else least
        total = 0.0
        for place in range(first, end):
            steps = scale * (changes[np.uint64(place)] - least)
            total += _ENVELOPE[np.uint32(np.int32(min(steps, last)))]
            odds[np.uint64(place)] = total
        while True:
            target, new, size = rng.random() * total, first, end - first
            while size > 1:  # Bisection.
                half = size >> 1
                new += half * (odds[np.uint64(new + half - 1)] <= target)
                size -= half
            steps = scale * (changes[new] - least)
            excess = (steps - int(steps)) / _STEPS
            if excess == 0 or rng.random() < np.exp(-excess):
                break
        step = 1 if new > old else -1
        for place in range(old, new, step):
            other = order[np.uint64(place)] = order[np.uint64(place + step)]
            places[np.uint64(other)] = place
        order[new], places[item] = item, new
        total_change += changes[new]
    return total_change


@kernel
def exchange_runs(
    margins: NDArray, order: NDArray, beta: float, rng: Generator
) -> tuple[float, int]:
    """Propose m exchanges of two adjacent runs; return the change and those accepted.

    These cross the barriers that hold a close-knit group in place. Both lengths have
    the same distribution, so the proposal is symmetric. The starts work down the order,
    which keeps the margins in the cache.
    """
    m = len(order)
    longest = min(m - 1, _LONGEST_RUN)
    held = np.empty(longest, np.int64)
    total_change, accepted = 0.0, 0
    for turn in range(m):
        left, right = 1 + random_below(longest, rng), 1 + random_below(longest, rng)
        n_starts = m - left - right + 1
        if n_starts < 1:
            continue
        start = (turn * n_starts + random_below(n_starts, rng)) // m
        change = 0.0
        for p in range(start, start + left):
            a = np.uint64(order[np.uint64(p)])
            for q in range(start + left, start + left + right):
                change += margins[a, np.uint64(order[np.uint64(q)])]
        if change <= 0 or rng.random() < np.exp(-beta * change):
            for i in range(left):
                held[i] = order[start + i]
            for j in range(right):
                order[start + j] = order[start + left + j]
            for i in range(left):
                order[start + right + i] = held[i]
            total_change += change
            accepted += 1
    return total_change, accepted


def best_order(
    counts: NDArray, start: NDArray, effort: float, rng: Generator, stop: NDArray
) -> NDArray:
    """Improve on `start` by annealing, about `effort` times on a small problem."""
    return anneal(counts - counts.T, start, effort, rng, stop)


def anneal(
    margins: NDArray, start: NDArray, effort: float, rng: Generator, stop: NDArray
) -> NDArray:
    """Do as `best_order`, given margins. To save memory they are scaled in place."""
    total = sum(
        np.abs(margins[i : i + _ROWS]).sum() for i in range(0, len(start), _ROWS)
    )
    typical = total / max(int(np.count_nonzero(margins)), 1)
    if typical == 0:
        return start
    m = len(start)
    # Under 30 alternatives few runs are needed; over 100 each costs too much.
    n_runs = int(np.ceil(effort * min(m / 30, 1, 100 / m) ** 2))
    margins /= typical
    return _anneal(margins, np.array(start), n_runs, rng, stop)


@kernel
def _anneal(
    margins: NDArray, order: NDArray, n_runs: int, rng: Generator, stop: NDArray
) -> NDArray:
    """Descend from `order`, then reheat and cool `n_runs` times; return the best."""
    best, cost, least = np.empty(len(order), np.int64), 0.0, np.inf
    windows = np.full(len(order), len(order))
    for run in range(n_runs + 1):
        sweep, idle = 0 if run > 0 else _SWEEPS, 0
        while idle < _PATIENCE and not stop[0]:
            beta = _HOT * (_COLD / _HOT) ** (sweep / _SWEEPS)
            beta = beta if sweep < _SWEEPS else _FROZEN
            change = reinsert_all(margins, order, beta, windows, rng)
            change += exchange_runs(margins, order, beta, rng)[0]
            # Ties are broken at random, so one idle sweep proves little.
            idle = 0 if sweep < _SWEEPS or change < -_TOLERANCE else idle + 1
            cost, sweep = cost + change, sweep + 1
        if cost < least - _TOLERANCE:
            least = cost
            for place in range(len(order)):
                best[place] = order[place]
    return best
