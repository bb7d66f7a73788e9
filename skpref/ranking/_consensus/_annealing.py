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
# exp(-37) is below the resolution of a uniform draw.
_NEGLIGIBLE = 37.0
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
    margins: NDArray, order: NDArray, beta: float, rng: Generator
) -> float:
    """Take out each alternative in turn and put it back; return the change in cost.

    A place is proposed in proportion to ``exp(-beta * cost)``. For that proposal the
    Hastings ratio is exactly 1.
    """
    m = len(order)
    changes, odds = np.empty(m), np.empty(m)
    total_change = 0.0
    for item in range(m):
        old = 0
        while order[old] != item:
            old += 1
        changes[old] = least = change = 0.0
        for place in range(old - 1, -1, -1):
            change -= margins[item, np.uint64(order[place])]
            changes[place] = change
            least = change if change < least else least
        change = 0.0
        for place in range(old + 1, m):
            change += margins[item, np.uint64(order[place])]
            changes[place] = change
            least = change if change < least else least
        total = 0.0
        for place in range(m):
            exponent = beta * (changes[place] - least)
            if exponent < _NEGLIGIBLE:
                total += np.exp(-exponent)
            odds[place] = total
        target, new = rng.random() * total, 0
        while new < m - 1 and odds[new] <= target:
            new += 1
        step = 1 if new > old else -1
        for place in range(old, new, step):
            order[place] = order[place + step]
        order[new] = item
        total_change += changes[new]
    return total_change


@kernel
def exchange_runs(
    margins: NDArray, order: NDArray, beta: float, rng: Generator
) -> tuple[float, int]:
    """Propose m exchanges of two adjacent runs; return the change and those accepted.

    These cross the barriers that hold a close-knit group in place. Both lengths have
    the same distribution, so the proposal is symmetric.
    """
    m = len(order)
    longest = min(m - 1, _LONGEST_RUN)
    held = np.empty(longest, np.int64)
    total_change, accepted = 0.0, 0
    for _ in range(m):
        left, right = 1 + random_below(longest, rng), 1 + random_below(longest, rng)
        if left + right > m:
            continue
        start = random_below(m - left - right + 1, rng)
        change = 0.0
        for i in range(start, start + left):
            for j in range(start + left, start + left + right):
                change += margins[order[i], order[j]]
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
    for run in range(n_runs + 1):
        sweep, idle = 0 if run > 0 else _SWEEPS, 0
        while idle < _PATIENCE and not stop[0]:
            beta = _HOT * (_COLD / _HOT) ** (sweep / _SWEEPS)
            beta = beta if sweep < _SWEEPS else _FROZEN
            change = reinsert_all(margins, order, beta, rng)
            change += exchange_runs(margins, order, beta, rng)[0]
            # Ties are broken at random, so one idle sweep proves little.
            idle = 0 if sweep < _SWEEPS or change < -_TOLERANCE else idle + 1
            cost, sweep = cost + change, sweep + 1
        if cost < least - _TOLERANCE:
            least = cost
            for place in range(len(order)):
                best[place] = order[place]
    return best
