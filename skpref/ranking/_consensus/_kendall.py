"""Counting the pairs on which rankings agree and disagree."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref._data._columns import check_same_names, column_names
from skpref._data._ranks import check_ranks
from skpref._parallel import run_task
from skpref._validation import check_real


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
