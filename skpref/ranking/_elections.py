"""Counting an election."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skpref._data._ballots import Ballots
from skpref._data._columns import column_names
from skpref._data._ranks import check_ranks, check_values
from skpref._parallel import run_task
from skpref._validation import check_integer, check_option, check_weights
from skpref.ranking._kendall import pair_counts

_RULES = "plurality", "borda", "irv", "stv", "condorcet"
# Totals that differ by less than this share of all votes differ only by rounding.
_ROUNDING = 1e-12


def winners(
    X: Any, rule: str, *, seats: int = 1, sample_weight: ArrayLike | None = None
) -> list:
    """Count an election.

    A candidate whom a ballot leaves out is below all whom it ranks, and an empty ballot
    is no vote. A tie on a ballot divides the vote equally. A tie in the count goes to
    whoever led at the latest stage at which they differed, and then, in place of a
    lot, to the earlier column.

    Parameters
    ----------
    X : array-like of shape (n_voters, n_candidates)
        Ranks: lower is better, equal is a tie, NaN is unranked.
    rule : {"plurality", "borda", "irv", "stv", "condorcet"}
        - ``"plurality"``: the most first choices.
        - ``"borda"``: a point for each candidate below, and half for each one level.
        - ``"stv"``: the Scottish single transferable vote, with the Droop quota and
          weighted inclusive Gregory transfers, which are not rounded. Exhausted ballots
          leave the count, and the quota stays.
        - ``"irv"``: instant runoff, which is the same for one seat.
        - ``"condorcet"``: whoever beats every other head to head, if anyone does.
    seats : int, default=1
        How many to elect. It must be 1 for ``"irv"`` and ``"condorcet"``.
    sample_weight : array-like of shape (n_voters,), default=None
        How many voters each row stands for. If some are fractions, the quota is not
        rounded up to a whole vote.

    Returns
    -------
    list
        The elected, in order: names for a DataFrame, and otherwise column numbers.

    Examples
    --------
    >>> from skpref import winners
    >>> X, voters = [[1, 2, 3], [3, 1, 2], [3, 2, 1]], [40, 25, 35]
    >>> [winners(X, r, sample_weight=voters) for r in ("plurality", "irv", "condorcet")]
    [[0], [2], [1]]
    """
    check_option("rule", rule, _RULES)
    ranks, names = check_ranks(X), column_names(X)
    seats = check_seats(seats, ranks.shape[1])
    if seats > 1 and rule in ("irv", "condorcet"):
        raise ValueError(
            f"The rule {rule!r} fills one seat; got seats={seats}. Use 'stv', 'borda' "
            "or 'plurality' for several."
        )
    voters = check_weights(sample_weight, len(ranks))
    check_values(ranks, voters)
    if np.isnan(ranks).all(where=voters[:, None] > 0):
        raise ValueError("No voter in X ranks anyone, so there is nothing to count.")
    rounding = _ROUNDING * voters.sum()
    if rule in ("irv", "stv"):
        elected = transferable_vote(ranks, voters, seats)
    elif rule == "plurality":
        elected = _in_order([favourites(ranks.T) @ voters], seats, rounding)
    else:
        counts = run_task(pair_counts, Ballots.from_ranks(ranks, last=True), voters)
        margins = counts - counts.T
        if rule == "borda":  # A score is a constant plus half the sum of its margins.
            elected = _in_order([margins.sum(axis=1)], seats, rounding)
        else:
            wins = (margins > rounding).sum(axis=1)
            elected = np.flatnonzero(wins == len(wins) - 1).tolist()
    return elected if names is None else names[elected].tolist()


def check_seats(seats: object, n_candidates: int) -> int:
    """Return a number of seats that the candidates can fill."""
    if (n_seats := check_integer("seats", seats, 1)) > n_candidates:
        raise ValueError(
            f"There are {n_seats} seats but only {n_candidates} candidates, one for "
            "each column of X. Lower seats."
        )
    return n_seats


def favourites(columns: NDArray) -> NDArray:
    """Divide each vote among those ranked best. The axes are (candidate, ballot)."""
    columns = np.ascontiguousarray(columns)
    best = columns == np.fmin.reduce(columns, axis=0)
    return best / np.maximum(best.sum(axis=0), 1)


def transferable_vote(ranks: NDArray, voters: NDArray, seats: int) -> list[int]:
    """Return the columns that Scottish STV elects, in order."""
    columns = np.ascontiguousarray(ranks.T)
    # What each candidate holds of each ballot. Passing on a part to the best who remain
    # is the same as dividing a tied ballot among all the orders that it allows.
    held = favourites(columns) * voters
    valid = voters @ held.any(axis=0)
    rounding = _ROUNDING * valid
    whole = (voters == np.floor(voters)).all()
    quota = valid // (seats + 1) + 1 if whole else valid / (seats + 1) + 2 * rounding
    stages, running = [held.sum(axis=1)], np.ones(len(columns), bool)
    elected: list[int] = []
    with_surplus = np.zeros_like(running)
    while True:
        totals = stages[-1].copy()
        through = running & (totals >= quota - rounding)
        if len(elected) + running.sum() == seats:
            through = running.copy()
        elected += _in_order(stages, through.sum(), rounding, through)
        if len(elected) >= seats:
            return elected[:seats]
        running &= ~through
        with_surplus |= through
        if with_surplus.any():
            giver = _leaders(stages, with_surplus, rounding)[0]
            value = max(1 - quota / totals[giver], 0)
        else:
            giver, value = _leaders(stages, running, rounding, sign=-1)[-1], 1
        running[giver] = with_surplus[giver] = False
        pile = np.flatnonzero(held[giver])
        moved = favourites(columns[:, pile][running]) * (value * held[giver, pile])
        held[np.ix_(running, pile)] += moved
        totals[running] += moved.sum(axis=1)
        stages.append(totals)


def _leaders(stages: list, among: NDArray, rounding: float, sign: int = 1) -> NDArray:
    """Return who has the most votes (or the fewest), looking back to settle ties."""
    leaders = np.flatnonzero(among)
    for totals in reversed(stages):
        votes = sign * totals[leaders]
        leaders = leaders[votes >= votes.max() - rounding]
        if len(leaders) == 1:
            break
    return leaders


def _in_order(stages: list, n: int, rounding: float, among: Any = True) -> list[int]:
    """Return the `n` candidates with the most votes, best first."""
    left, order = np.full(len(stages[0]), among), []
    for _ in range(n):
        order.append(int(_leaders(stages, left, rounding)[0]))
        left[order[-1]] = False
    return order
