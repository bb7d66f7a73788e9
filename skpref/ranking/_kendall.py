"""Counting the pairs that rankings reverse, and seeking the one that reverses fewest.

An ordering lists the alternatives best first. ``margins[a, b]`` is the weight that
prefers a to b less the weight that prefers b to a.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg.blas import dasum

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref._data._columns import check_same_names, column_names
from skpref._data._ranks import check_ranks
from skpref._parallel import run_task
from skpref._sampling._chain import random_below
from skpref._validation import check_real

# How hard `anneal` tries for a final answer.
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


def kendall_distance(reference: Any, X: Any, *, penalty: float = 0.5) -> Any:
    """Count the pairs on which rankings differ from a reference.

    Each pair that `reference` orders adds 1 if the other ranking reverses it, and
    `penalty` if it is tied or missing there.

    Parameters
    ----------
    reference : array-like of shape (n_alternatives,)
        The rank of each alternative. It may have ties and NaN.
    X : array-like of shape (n_voters, n_alternatives) or (n_alternatives,)
        Ranks: lower is better, equal is a tie, NaN is unranked.
    penalty : float, default=0.5
        The cost of a pair that a ranking does not order, from 0 to 1.

    Returns
    -------
    ndarray of shape (n_voters,), or float for a single ranking

    Examples
    --------
    >>> from numpy import nan
    >>> from skpref import kendall_distance
    >>> kendall_distance([1, 2, 3], [[1, 3, 2], [1, 2, nan], [3, 2, 1]])
    array([1., 1., 3.])
    """
    penalty = check_real("penalty", penalty, 0, 1)
    single = _is_one_ranking(X)
    if single:
        X = _as_row(X)
    ranks = check_ranks(X)
    centre = check_reference(reference, "reference", ranks.shape[1], column_names(X))
    ballots = Ballots.from_ranks(ranks, last=False)
    distances = run_task(kendall_distances, centre, ballots, penalty)
    return float(distances[0]) if single else distances


def check_reference(
    ranking: Any, name: str, n_alternatives: int | None = None, names: Any = None
) -> NDArray:
    """Return one ranking as floats, checked against the columns of X if given."""
    if not _is_one_ranking(ranking):
        raise ValueError(f"{name} must be one ranking: a rank for each alternative.")
    row = _as_row(ranking)
    ranks = np.array(check_ranks(row, name)[0], dtype=np.float64)
    if n_alternatives not in (None, len(ranks)):
        raise ValueError(
            f"{name} has {len(ranks)} alternatives but X has {n_alternatives}. Give "
            "both the same columns, with NaN where one does not rank an alternative."
        )
    check_same_names(column_names(row), names, name)
    return ranks


def _is_one_ranking(X: Any) -> bool:
    if isinstance(X, list | tuple | range):
        return len(X) > 0 and np.ndim(X[0]) == 0
    return getattr(X, "ndim", None) == 1


def _as_row(ranking: Any) -> Any:
    if isinstance(ranking, pd.Series) and not isinstance(ranking.index, pd.RangeIndex):
        return ranking.to_frame().T
    return ranking[None] if isinstance(ranking, np.ndarray) else [list(ranking)]


def kendall_distances(
    reference: NDArray, ballots: Ballots, penalty: float, stop: NDArray
) -> NDArray:
    """Return each ballot's Kendall distance from the float ranks `reference`."""
    ranked = np.sort(reference[~np.isnan(reference)])
    known = ~np.isnan(reference)
    ahead = known * np.searchsorted(ranked, reference)
    behind = known * (len(ranked) - np.searchsorted(ranked, reference, side="right"))
    against, along = _count_pairs(reference, ahead, behind, ballots, stop)
    return against + penalty * (ahead.sum() - against - along)


@kernel
def _count_pairs(
    reference: NDArray, ahead: NDArray, behind: NDArray, ballots: Ballots, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Count the pairs that each ballot orders against the reference, and along it."""
    starts, items, blocks = ballots.starts, ballots.items, ballots.blocks
    against, along = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    ranks = np.empty(ballots.n_alternatives)
    for row in range(len(against)):
        if stop[0]:
            break
        first, length = starts[row], starts[row + 1] - starts[row]
        n_against = n_along = n_ordered = 0
        for i in range(length):
            item, block = items[first + i], blocks[first + i]
            rank = ranks[i] = reference[item]
            for j in range(i):
                strict = blocks[first + j] < block
                n_against += strict & (ranks[j] > rank)
                n_along += strict & (ranks[j] < rank)
                n_ordered += (ranks[j] > rank) | (ranks[j] < rank)
            if ballots.last:
                n_against += ahead[item]
                n_along += behind[item]
        # Pairs within the ballot were counted in `ahead` and in `behind` once each.
        against[row] = n_against - ballots.last * n_ordered
        along[row] = n_along - ballots.last * n_ordered
    return against, along


@kernel
def pair_counts(ballots: Ballots, voters: NDArray, stop: NDArray) -> NDArray:
    """Return how many voters put a strictly ahead of b."""
    starts, items, m = ballots.starts, ballots.items, ballots.n_alternatives
    counts, ranked = np.zeros((m, m)), np.zeros(m)
    for row in range(len(voters)):
        count, first, last = voters[row], starts[row], starts[row + 1]
        slot = first if count > 0 and not stop[0] else last
        while slot < last:
            end = block_end(ballots.blocks, slot, last)
            for s in range(slot, end):
                a = items[s]
                if ballots.last:  # It beats all but those at or above its own block.
                    ranked[a] += count
                    for t in range(first, end):
                        counts[a, items[t]] -= count
                else:
                    for t in range(end, last):
                        counts[a, items[t]] += count
            slot = end
    for a in range(m):
        for b in range(m):
            counts[a, b] += ranked[a]
    return counts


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


def anneal(
    margins: NDArray, start: NDArray, effort: float, rng: Generator, stop: NDArray
) -> NDArray:
    """Improve on `start`, about `effort` times on a small problem.

    To save memory, the margins are scaled in place.
    """
    # BLAS adds absolute values without the copy that numpy would make.
    typical = dasum(margins.ravel()) / max(int(np.count_nonzero(margins)), 1)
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
