"""The distance between two bags of words, WMD or its relaxation, given their costs.

The costs of a pair are some `rows` of a `table`, one for each word of the first bag.
The table has a column for each word of the second, and is padded.

A search has only floors in its table, and hands over the `Points` with them. A cost is
then made exact only if the answer may depend on it: a plan that is optimal for lower
bounds, and uses only exact costs, is optimal for the exact costs too. The published
speed of exact search at k=19 (benchmarks/wmd.py) needs this: computing every cost adds
over 40%.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel, smaller
from skpref._compile._lanes import (
    LANES,
    convert,
    first_within,
    lesser,
    load,
    splat,
    store,
)
from skpref.wmd._transport._costs import Floors, fill_costs
from skpref.wmd._transport._simplex import FLOW, PARENT, WHOLE, first_basis, optimise
from skpref.wmd._transport._sinkhorn import dual_bound, rate_arcs

WMD, RWMD, RWMD_ONE_SIDED, WCD = range(4)

# A distance's last bits depend on rounding, and would part distances that are equal.
_NOISY_BITS = 10


class Points(NamedTuple):
    """Cost ``[i, j]`` is from ``left[rows[i]]`` to ``right[columns[j]]``."""

    left: NDArray
    rows: NDArray
    right: NDArray
    columns: NDArray


@kernel
def relaxed_distance(
    table: NDArray, rows: NDArray, a: NDArray, b: NDArray, two_sided: bool
) -> float:
    """Return the relaxed WMD (Kusner et al. 2015), or only the side of `b`.

    A side is the cost of moving each of its words to the nearest of the other bag.
    """
    by_row, by_column = _minima(table, rows, len(b))
    a_side = b_side = 0.0
    for i in range(len(a)):
        a_side += a[i] * by_row[i]
    for j in range(len(b)):
        b_side += b[j] * by_column[j]
    return _rounded(max(a_side, b_side) if two_sided else b_side, _NOISY_BITS)


@kernel
def relaxed_from_floors(
    floors: Floors, rows: NDArray, a: NDArray, b: NDArray, points: Points, blur: float
) -> float:
    """Return the two-sided relaxed WMD, given the floors' `blur`.

    A cost may be the least of its row or column only if its floor is within the ceiling
    of the least floor there.
    """
    costs, own = _gather(floors.table, rows, floors.step), np.arange(len(a))
    by_row, by_column = _minima(costs, own, len(b))
    for limits in by_row, by_column:
        for i in range(len(limits)):
            limits[i] = np.hypot(limits[i] + floors.step, blur * floors.step)
    too_high = np.ones(costs.shape, np.float32)
    for i in range(len(a)):
        for j in range(len(b)):
            too_high[i, j] = costs[i, j] > max(by_row[i], by_column[j])
    _tighten(costs, np.zeros(costs.shape, np.bool_), too_high, 0.0, rows, points)
    return relaxed_distance(costs, own, a, b, True)


@kernel
def _minima(table: NDArray, rows: NDArray, m: int) -> tuple[NDArray, NDArray]:
    """Return the least cost of each of `rows`, and of each of the `m` columns."""
    by_row, by_column = np.empty(len(rows)), np.full(m, np.inf)
    for i in range(len(rows)):
        costs, least = table[rows[i]], np.inf
        for j in range(m):
            least = smaller(least, costs[j])
            by_column[j] = smaller(by_column[j], costs[j])
        by_row[i] = least
    return by_row, by_column


@kernel
def unshared(
    floors: Floors, rows: NDArray, a: NDArray, b: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the rows that must move mass, their supply and the columns' demand.

    The mass that both bags have at one point stays in place. By the triangle
    inequality, some optimal plan leaves it there.
    """
    grain, kept, n = _grain(len(a)), np.empty(len(a), np.int64), 0
    supply = _in_grains(a, grain, len(a))
    demand = _in_grains(b, grain, floors.table.shape[1])
    for i in range(len(a)):
        mass, same = supply[i], floors.same[rows[i]]
        if same >= 0:
            shared = min(mass, demand[same])
            demand[same] -= shared
            mass -= shared
        kept[n], supply[n] = rows[i], mass
        n += mass > 0
    return kept[:n], supply, demand


@kernel
def _grain(n: int) -> int:
    """Return the parts of `WHOLE` that masses are rounded to, with `n` rows."""
    grain = 2**10
    while grain <= 2 * n:  # This leaves room for the simplex's perturbation.
        grain *= 2
    return grain


@kernel
def _in_grains(masses: NDArray, grain: int, size: int) -> NDArray:
    """Round masses to whole grains that sum to one exactly, and pad them to `size`."""
    rounded, left, heaviest, most = np.zeros(size), 1.0, 0, 0.0
    for i in range(len(masses)):
        rounded[i] = mass = np.rint(masses[i] * (WHOLE / grain)) * (grain / WHOLE)
        left -= mass
        if mass > most:
            heaviest, most = i, mass
    rounded[heaviest] += left
    return rounded


@kernel
def exact_distance(
    table: NDArray,
    floors: Floors,
    rows: NDArray,
    a: NDArray,
    b: NDArray,
    points: Points | None,
    cutoff: float,
    stop: NDArray,
    pivots_per_word: int = 1000,
) -> float:
    """Return the least cost of moving `a` onto `b`. The costs must be a metric's.

    It may return infinity instead, once the cost is proven to exceed `cutoff` steps.
    The simplex needs a few pivots for each word, so only a fault reaches
    `pivots_per_word`.
    """
    kept, supply, demand = unshared(floors, rows, a, b)
    n, n_words, grain = len(kept), len(a) + len(b), _grain(len(a))
    if n == 0:
        return 0.0
    # A round for every 150 words, up to four: more cost more time than they save.
    n_rounds = min(1 + n_words // 150, 4)
    bound, reduced, scaling = dual_bound(
        floors.table, kept, supply, demand, n_rounds, cutoff
    )
    if bound > cutoff:
        return np.inf
    rate_arcs(reduced, scaling, supply, demand)
    tree, times = first_basis(reduced, supply, demand)
    costs = _gather(table, kept, 1.0 if points is None else floors.step)
    # The margin is a share of the largest potential: twice a floor's usual error.
    exact, margin = np.zeros(costs.shape, np.bool_), 2.0**-10
    while optimise(costs, reduced, tree, times, pivots_per_word * n_words, stop):
        cost, is_exact = _plan_cost(costs, exact, tree, grain, n_words)
        if points is None:  # Alone, so that numba drops the rest.
            return cost
        if is_exact:
            return cost
        if cost > cutoff * floors.step:
            return np.inf
        _tighten(costs, exact, reduced, margin, kept, points)
        margin *= 2
    if not stop[0]:
        raise RuntimeError(
            "The transport solver stopped before it reached the optimum, so there is "
            "no distance. Please report the two documents as a bug in skpref."
        )
    return np.inf


@kernel
def _gather(table: NDArray, rows: NDArray, scale: float) -> NDArray:
    """Return some rows of a table times `scale`, in double precision."""
    width, costs = table.shape[1], np.empty((len(rows), table.shape[1]))
    for i in range(len(rows)):
        for j in range(0, width, LANES):
            entries = convert(load(table, rows[i] * width + j), np.float64)
            store(costs, i * width + j, entries * splat(scale))
    return costs


@kernel
def _tighten(
    costs: NDArray,
    exact: NDArray,
    reduced: NDArray,
    margin: float,
    rows: NDArray,
    points: Points,
) -> None:
    """Compute, and mark, at least the costs whose `reduced` cost is within `margin`.

    Two rows of a plan use about four columns, which is one tile of `fill_costs`.
    """
    (n, width), (left, own, right, columns) = costs.shape, points
    m, limits = len(columns), splat(np.float32(margin))
    places, words = np.empty(m, np.int64), np.empty(m, np.int64)
    pair, found = np.empty((2, left.shape[1])), np.empty((m, 2))
    both = np.zeros(2, np.int64)
    both[1] = 1
    for p in range(0, n, 2):
        q, count = min(p + 1, n - 1), 0
        for first in range(0, width, LANES):
            x, y = load(reduced, p * width + first), load(reduced, q * width + first)
            lane = first_within(lesser(x, y), limits)
            for j in range(first + lane, min(first + LANES, m)):
                if min(reduced[p, j], reduced[q, j]) <= margin and not exact[p, j]:
                    places[count], words[count] = j, columns[j]
                    count += 1
        if count:
            # A plain copy fetches the vectors from memory sooner than the tile would.
            a, b = np.uint64(own[rows[p]]), np.uint64(own[rows[q]])
            for t in range(left.shape[1]):
                pair[0, t], pair[1, t] = left[a, t], left[b, t]
            fill_costs(right, words[:count], pair, both, found)
            for c in range(count):
                j = places[c]
                costs[p, j], costs[q, j] = found[c, 0], found[c, 1]
                exact[p, j] = exact[q, j] = True


@kernel
def _plan_cost(
    costs: NDArray, exact: NDArray, tree: NDArray, grain: int, n_words: int
) -> tuple[float, bool]:
    """Return the sum of flows times costs, and whether all of those are `exact`.

    It is taken in twice the precision (Dekker 1971), so all optimal bases give the same
    sum. It is zero if no more has moved than the rounding of the masses of `n_words`.
    """
    m, total, rest, moved, is_exact = costs.shape[1], 0.0, 0.0, 0.0, True
    for node in range(tree.shape[1]):
        parent = tree[PARENT, node]
        if parent >= 0:
            flow = 1.0 * ((tree[FLOW, node] + grain // 2) & -grain)
            i, j = max(node, parent) - m, min(node, parent)
            arc, is_exact = costs[i, j], is_exact & exact[i, j]
            x, y = _rounded(flow, 27), _rounded(arc, 27)
            term = x * y  # Exact, since each has half of the bits.
            high, low, total = max(total, term), min(total, term), total + term
            rest += (low - (total - high)) + (flow - x) * y + flow * (arc - y)
            moved += flow * (arc > 0)
    if moved <= n_words * grain:
        return 0.0, is_exact
    return _rounded((total + rest) / WHOLE, _NOISY_BITS), is_exact


@kernel
def _rounded(value: float, n_bits: int) -> float:
    """Round away the last bits, by Veltkamp's splitting."""
    scaled = value * ((1 << n_bits) + 1)
    return scaled - (scaled - value)
