"""The consensus ranking, with a proof that none is better."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform
from sklearn.utils import Bunch

from skpref._data._ballots import Ballots, check_alternatives, read_ballots
from skpref._data._columns import column_names, label_index
from skpref._data._ranks import check_ranks
from skpref._memory import require_memory
from skpref._parallel import run_task
from skpref._validation import check_real, check_weights
from skpref.ranking._kendall import THOROUGH, anneal, kendall_distances, pair_counts

# Larger groups keep the bound from their pairs: one programme would outlast any wait.
_MAX_PROGRAMME = 1000
# Costs closer than this share of the voters are taken for equal, unless both are whole
# numbers and this is less than one voter.
_RESOLUTION = 1e-9
# For each ordered pair: its margin, a copy for the annealer, and some temporaries.
_BYTES_PER_PAIR = 17
# Far above the solver's tolerances, and far below a unit of cost.
_SLACK = 1e-3
# A round adds the worst violations through each alternative, up to this many, since
# most of the others are mended along with them.
_CUTS_PER_ALTERNATIVE = 100


def kemeny_ranking(
    X: Any,
    *,
    unranked: str = "auto",
    sample_weight: ArrayLike | None = None,
    time_limit: float = 60,
) -> Bunch:
    """Find the ranking that reverses the fewest of the voters' pairs, and prove it.

    The alternatives are split into groups that the majorities put in order. Within
    each, an annealed ranking is held against the majorities on its pairs, and then
    against linear and integer programmes.

    Parameters
    ----------
    X : array-like of shape (n_voters, n_alternatives)
        Ranks: lower is better, equal is a tie, NaN is unranked.
    unranked : {"auto", "unknown", "last"}, default="auto"
        What NaN means, as in :class:`PlackettLuceEstimator`. A pair that a ballot does
        not order costs nothing.
    sample_weight : array-like of shape (n_voters,), default=None
        How many voters each row stands for. With fractions, or more than a billion
        voters, costs within a billionth of the number of voters count as equal.
    time_limit : float, default=60
        The seconds to spend on the search, once the pairs are counted.

    Returns
    -------
    Bunch
        ``ranking`` holds each alternative's rank, from 1; it is a Series if X is a
        DataFrame. ``cost`` is the number of the voters' pairs that it reverses, and no
        ranking reverses fewer than ``lower_bound``. ``optimal`` says whether the two
        meet. ``unique`` says whether every other ranking costs more, and is None if
        time ran out before that was known. ``unranked`` is the meaning that was used.

    References
    ----------
    J. G. Kemeny, "Mathematics without numbers", Daedalus 88, 1959.

    M. Grötschel, M. Jünger and G. Reinelt, "A cutting plane algorithm for the linear
    ordering problem", Operations Research 32, 1984.

    Examples
    --------
    >>> from skpref import kemeny_ranking
    >>> cycle = [[1, 2, 3], [3, 1, 2], [2, 3, 1]]
    >>> result = kemeny_ranking(cycle, sample_weight=[4, 3, 2])
    >>> result.ranking, result.cost, result.optimal, result.unique
    (array([1, 2, 3]), 10.0, True, True)
    >>> kemeny_ranking(cycle).unique
    False
    """
    seconds = check_real("time_limit", time_limit, 0, np.inf)
    ranks = check_ranks(X)
    check_alternatives(m := ranks.shape[1])
    require_memory(
        _BYTES_PER_PAIR * m**2,
        f"Comparing all pairs of {m:,} alternatives",
        "Drop the columns that few voters ranked.",
    )
    voters = check_weights(sample_weight, len(ranks))
    ballots, voters = read_ballots(ranks, voters, unranked)[0].merge(voters)
    result = run_task(_search, ballots, voters, min(seconds, threading.TIMEOUT_MAX))
    result.unranked = "last" if ballots.last else "unknown"
    names = column_names(X)
    if names is not None:
        index = label_index(names, "alternative")
        result.ranking = pd.Series(result.ranking, index, name="rank")
    return result


def _search(ballots: Ballots, voters: NDArray, seconds: float, stop: NDArray) -> Bunch:
    unit = voters.sum() * _RESOLUTION
    whole = unit <= 1 and not (voters % 1).any()
    unit = 1.0 if whole else unit
    margins = pair_counts(ballots, voters, stop)
    margins -= margins.T
    margins /= unit
    margins[np.abs(margins) < 0.5] = 0

    deadline = time.monotonic() + seconds

    def time_left() -> float:
        return 0.0 if stop[0] else max(deadline - time.monotonic(), 0.0)

    timer = threading.Timer(seconds, stop.fill, [True])  # The annealer has no clock.
    timer.start()
    try:
        groups = [_anneal(margins, group, stop) for group in _ordered_groups(margins)]
    finally:
        timer.cancel()

    gap, programmes = 0.0, []
    for group in sorted(groups, key=len):
        if len(group) > _MAX_PROGRAMME:
            for place, a in enumerate(group):
                gap -= np.minimum(margins[a, group[place:]], 0).sum()
        elif len(group) > 1:
            own = margins[np.ix_(group, group)]
            programmes.append((group, Programme(own, time_left)))
    for integral in False, True:
        for _, programme in programmes:
            programme.tighten(integral)
    for group, programme in programmes:
        group[:] = group[programme.order]
        gap += programme.gap

    order = np.concatenate(groups)
    unique: bool | None = None
    if gap == 0:
        # If a majority holds each alternative above the next, the groups cannot move,
        # and a rival can differ only within one.
        unique = bool((margins[order[:-1], order[1:]] != 0).all())
        for _, programme in programmes:
            unique = unique and programme.is_unique()
    # The timer may have raised `stop`, and the cost must be counted all the same.
    centre, never = order.argsort().astype(np.float64), np.zeros(1, bool)
    cost = float(voters @ kendall_distances(centre, ballots, 0.0, never))
    return Bunch(
        ranking=order.argsort() + 1,
        cost=cost,
        lower_bound=float(cost - gap * unit),
        optimal=bool(gap == 0),
        unique=unique,
    )


def _ordered_groups(margins: NDArray) -> list[NDArray]:
    """Return the majority graph's strong components, so that no edge leads back.

    This is Kosaraju's algorithm. scipy's would copy the graph, at 12 bytes an edge.
    """
    scores = margins.sum(axis=1)
    finished = np.concatenate(_depth_first(margins > 0, scores.argsort(kind="stable")))
    groups = map(np.sort, _depth_first(margins < 0, finished[::-1]))
    return [group[np.argsort(-scores[group], kind="stable")] for group in groups]


def _depth_first(edges: NDArray, roots: NDArray) -> list[list[int]]:
    """Return the nodes that each new root leads to, in the order they are finished."""
    unseen, trees = np.ones(len(edges), bool), []
    for root in roots:
        if not unseen[root]:
            continue
        unseen[root], path, tree = False, [root], []
        while path:
            onward = edges[path[-1]] & unseen
            if onward[node := onward.argmax()]:
                unseen[node] = False
                path.append(node)
            else:
                tree.append(path.pop())
        trees.append(tree)
    return trees


def _anneal(margins: NDArray, group: NDArray, stop: NDArray) -> NDArray:
    if len(group) == 1 or stop[0]:
        return group
    start, rng = np.arange(len(group)), np.random.default_rng(0)
    return group[anneal(margins[np.ix_(group, group)], start, THOROUGH, rng, stop)]


class Programme:
    """Proves an order best, or finds a better one, as an integer programme with cuts.

    There is a variable for each pair i < j, which is 1 if the order reverses it. An
    order has no cycle of three, but the n**3 constraints that say so are added only as
    solutions break them. Costs are counted from the order 0, 1, 2, ..., in units such
    that two orders either tie or differ by at least 1.

    `variable` numbers the pairs. `order` is the best known, `cost` its cost, and
    `bound` a cost that none is below. The first bound, `least`, is that of the pairs.
    """

    def __init__(self, margins: NDArray, time_left: Callable[[], float]) -> None:
        self.n, self.time_left = len(margins), time_left
        self.pairs = np.triu_indices(self.n, 1)
        self.costs = margins[self.pairs]
        self.variable = squareform(np.arange(len(self.costs)))
        self.triples = np.empty((0, 4), np.int64)
        self.order, self.cost = np.arange(self.n), 0.0
        self.bound = self.least = float(np.minimum(self.costs, 0).sum())
        self._cut(1.0 * (self.costs < 0))

    @property
    def gap(self) -> float:
        """How much better than `order` the best may be, in whole units."""
        return max(np.floor(self.cost - self.bound + _SLACK), 0.0)

    def tighten(self, integral: bool) -> None:
        """Close the gap by linear programmes or, if `integral`, by integer ones.

        The first are as a rule proof enough. On 9 noisy rankings of 100, the second
        alone take three times as long.
        """
        while self.gap and self.time_left():
            values, bound = self._solve_within(self.cost - 1, integral, [])
            self.bound = max(self.bound, min(bound, self.cost))
            if values is None:
                return
            self._offer(values)
            if not self._cut(values) and not integral:
                return

    def is_unique(self) -> bool | None:
        """Tell whether no order ties with the proven one; None if out of time."""
        # Every other order swaps two that are neighbours in this one.
        ahead, behind = self.order[:-1], self.order[1:]
        signs, row = np.sign(behind - ahead), np.zeros(len(self.costs))
        row[self.variable[ahead, behind]] = signs
        differs = LinearConstraint(row, lb=1 - (signs < 0).sum())
        while self.time_left():
            values, bound = self._solve_within(self.cost, True, [differs])
            if bound > self.cost + 0.5:
                return True
            if values is None:
                break
            if not self._cut(values) and self.time_left():
                return False
        return None

    def _solve_within(
        self, ceiling: float, integral: bool, more: list[LinearConstraint]
    ) -> tuple[NDArray | None, float]:
        """Seek the best solution that costs at most `ceiling`.

        Returns it, if one was found, and a bound on all of them.
        """
        ceiling += 0.5
        # Going against a pair's majority adds its margin to the least cost.
        settled = np.abs(self.costs) > ceiling - self.least
        bounds = 1.0 * np.c_[settled & (self.costs < 0), ~(settled & (self.costs > 0))]
        signs, n_rows = self.triples[:, 3:], len(self.triples)
        entries = (signs * [1.0, 1.0, -1.0]).ravel()
        columns = self.triples[:, :3].ravel().astype(np.int32)
        starts = np.arange(0, 3 * n_rows + 1, 3, dtype=np.int32)
        matrix = csr_array((entries, columns, starts), (n_rows, len(self.costs)))
        limits, options = 1.0 * (signs[:, 0] > 0), {"time_limit": self.time_left()}
        if not integral:
            result = linprog(self.costs, matrix, limits, bounds=bounds, options=options)
            if not result.success:  # The integer programme will tell why.
                return None, -np.inf
            # Any multipliers of the right sign give a bound, whatever the tolerances.
            duals = np.minimum(result.ineqlin.marginals, 0)
            reduced = self.costs - duals @ matrix
            return result.x, duals @ limits + (reduced * bounds.T).min(axis=0).sum()
        result = milp(
            self.costs,
            integrality=1,
            bounds=Bounds(*bounds.T),
            constraints=[LinearConstraint(matrix, ub=limits), *more],
            options=options | {"mip_rel_gap": 0},
        )
        infeasible = result.status == 2
        if infeasible or (result.success and result.fun > ceiling):
            return None, np.inf
        bound = result.get("mip_dual_bound")
        found = result.x is not None and result.fun <= ceiling
        return result.x.round() if found else None, -np.inf if bound is None else bound

    def _cut(self, values: NDArray) -> bool:
        """Add constraints that `values` break; return whether there were any.

        For i < j < k, the sum ``ij + jk - ik`` must lie between 0 and 1. A row of
        `triples` holds the three variables and the sign of the side that was broken.
        """
        square, before = squareform(values), len(self.triples)
        found, rng = [self.triples], np.random.default_rng(before)
        for j in range(1, self.n - 1):
            if not self.time_left():
                break
            sums = square[:j, j, None] + square[j, j + 1 :] - square[:j, j + 1 :]
            excess = np.abs(sums - 0.5) - 0.5
            i, k = np.nonzero(excess > _SLACK)
            worst = np.argsort(_SLACK * rng.random(len(i)) - excess[i, k])
            i, k = i[worst[:_CUTS_PER_ALTERNATIVE]], k[worst[:_CUTS_PER_ALTERNATIVE]]
            sign, k = np.where(sums[i, k] > 0, 1, -1), k + j + 1
            pair = self.variable
            found.append(np.c_[pair[i, j], pair[j, k], pair[i, k], sign])
        self.triples = np.concatenate(found)
        return len(self.triples) > before

    def _offer(self, values: NDArray) -> None:
        """Sort by how many others `values` put ahead, and keep that if it is better."""
        square = np.triu(squareform(values))
        ahead = np.arange(self.n) + square.sum(axis=1) - square.sum(axis=0)
        order = np.argsort(ahead, kind="stable")
        places = order.argsort()
        cost = self.costs[places[self.pairs[0]] > places[self.pairs[1]]].sum()
        if cost < self.cost:
            self.order, self.cost = order, float(cost)
