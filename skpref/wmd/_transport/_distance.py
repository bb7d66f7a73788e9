"""The exact distances between two bags of words, given their cost matrix."""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel, simd_kernel, smaller
from skpref._compile._lanes import LANES, lesser, load, lowest, spread, store
from skpref.wmd._transport._duals import dual_bound
from skpref.wmd._transport._lazy import Points, all_known, tighten
from skpref.wmd._transport._simplex import (
    FLOW,
    PARENT,
    TINY,
    first_basis,
    optimise,
    scale_costs,
)

WMD, RWMD, RWMD_ONE_SIDED, WCD = range(4)

# Rounds of Sinkhorn iteration that choose the simplex's first basis: one for every 80
# words of the two documents, and at most four. More cost more time than they save.
_WARM_START_ROUNDS, _WORDS_PER_ROUND = 4, 80
# The solver needs a few pivots for each word, so only a fault can reach this limit.
_PIVOTS_PER_WORD = 1000
# Scaled costs are capped at this, to stay finite in single precision.
_MAX_ESTIMATE = 1e6
# A distance's last bits depend on rounding, and would part distances that are equal.
_NOISY_BITS = 10
# Lower bounds are first made exact up to this reduced cost, as a share of the largest
# potential. That is about twice their usual error. Each further round doubles it.
_FIRST_MARGIN = 2.0**-10


@kernel
def relaxed_distance(
    cost: NDArray, document: NDArray, query: NDArray, two_sided: bool
) -> float:
    """Return the relaxed WMD (Kusner et al. 2015), or only the query's side of it."""
    query_side, document_side = _relaxed_costs(cost, document, query)
    distance = max(query_side, document_side) if two_sided else query_side
    return _rounded(distance, _NOISY_BITS)


@kernel
def _rounded(value: float, n_bits: int) -> float:
    """Round away the last bits, by Veltkamp's splitting."""
    spread = value * ((1 << n_bits) + 1)
    return spread - (spread - value)


@simd_kernel
def _relaxed_costs(
    cost: NDArray, document: NDArray, query: NDArray
) -> tuple[float, float]:
    nearest = np.empty(len(query))
    for j in range(len(query)):
        nearest[j] = cost[0, j]
    query_side = document_side = 0.0
    for i in range(len(document)):
        least = cost[i, 0]
        for j in range(len(query)):
            least = smaller(least, cost[i, j])
            nearest[j] = smaller(nearest[j], cost[i, j])
        document_side += document[i] * least
    for j in range(len(query)):
        query_side += query[j] * nearest[j]
    return query_side, document_side


@kernel
def each_row(table: NDArray) -> NDArray:
    """Return the numbers of a table's rows."""
    rows = np.empty(len(table), np.int64)
    for i in range(len(table)):
        rows[i] = i
    return rows


@kernel
def exact_distance(
    table: NDArray,
    slots: NDArray,
    a: NDArray,
    b: NDArray,
    points: Points | None,
    stop: NDArray,
    pivots_per_word: int = _PIVOTS_PER_WORD,
) -> float:
    """Return the least cost of moving `a` onto `b`.

    The costs must be a metric's. They are the rows `slots` of `table`, which is padded
    with infinity. If `points` are given, it holds lower bounds on their distances.
    It is an error if the network simplex needs more than `pivots_per_word`.
    """
    # Masses become integers that add up to `n_units`, so that pivots are exact. That
    # total leaves room in an int64 to multiply them by `multiple`, for `_start`.
    multiple, max_pivots = 2**10, pivots_per_word * (len(a) + len(b))
    while multiple <= 2 * len(a):
        multiple *= 2
    n_units = 2**62 // multiple
    supply = _to_units(a, n_units, len(a))
    demand = _to_units(b, n_units, table.shape[1])
    unshared = n_units - _cancel_shared(table, slots, supply, demand)
    if unshared <= len(a) + len(b):  # No more than the rounding of the masses.
        return 0.0
    n, rows = 0, np.empty(len(a), np.int64)
    for i in range(len(a)):
        rows[n], supply[n] = slots[i], supply[i]
        n += supply[n] > 0
    rows, reduced = rows[:n], np.empty((n, len(demand)), np.float32)
    tree, times = _start(table, rows, reduced, supply, demand, multiple, n_units)
    if points is not None:
        known, margin = np.zeros(table.shape, np.bool_), _FIRST_MARGIN
    while optimise(table, rows, reduced, tree, times, max_pivots, stop):
        if points is not None:  # noqa: SIM102 (numba drops this branch only if alone)
            if not all_known(known, rows, tree):
                tighten(table, known, rows, reduced, margin, points)
                margin *= 2
                continue
        return _rounded(_plan_cost(table, rows, tree, multiple) / n_units, _NOISY_BITS)
    if not stop[0]:
        raise RuntimeError(
            "The transport solver stopped before it reached the optimum, so there is "
            "no distance. Please report the two documents as a bug in skpref."
        )
    return np.inf


@kernel
def _start(
    table: NDArray,
    slots: NDArray,
    estimate: NDArray,
    supply: NDArray,
    demand: NDArray,
    multiple: int,
    n_units: int,
) -> tuple[NDArray, NDArray]:
    """Return a first basis for the perturbed masses. `estimate` is room to work in."""
    # Orden's (1956) perturbation: add 1 to each supply and n to the last demand. No
    # basic flow is then zero, so the simplex cannot cycle. The masses are multiplied
    # first by more than 2n, so that rounding the flows undoes it.
    n, width = estimate.shape
    row_mass, column_mass, typical, m = np.empty(n), np.empty(width), TINY, 0
    for i in range(n):
        row_mass[i], supply[i] = supply[i] / n_units, supply[i] * multiple + 1
    for j in range(width):
        column_mass[j], demand[j] = demand[j] / n_units, demand[j] * multiple
        if demand[j] > 0:
            typical, m = max(typical, table[slots[0], j]), j + 1
    demand[m - 1] += n
    scale_costs(table, slots, np.zeros(n + width), 1 / typical, _MAX_ESTIMATE, estimate)

    # Approximate dual potentials u and v turn the costs into estimated reduced costs.
    n_rounds = min((n + m) // _WORDS_PER_ROUND, _WARM_START_ROUNDS)
    _, u, v = dual_bound(estimate, row_mass, column_mass, n_rounds, np.inf)
    for i in range(n):
        for j in range(0, width, LANES):
            at = i * width + j
            store(estimate, at, load(estimate, at) - spread(u[i]) - load(v, j))
    return first_basis(estimate, supply, demand)


@kernel
def _plan_cost(table: NDArray, slots: NDArray, tree: NDArray, multiple: int) -> float:
    """Add up flows times costs in twice the precision (Dekker 1971).

    So all optimal bases give the same sum.
    """
    m, total, rest = table.shape[1], 0.0, 0.0
    for node in range(tree.shape[1]):
        parent = tree[PARENT, node]
        if parent >= 0:
            units = 1.0 * ((tree[FLOW, node] + multiple // 2) // multiple)
            arc = table[slots[max(node, parent) - m], min(node, parent)]
            x, y = _rounded(units, 27), _rounded(arc, 27)
            term = x * y  # Exact, since each has half of the bits.
            high, low, total = max(total, term), min(total, term), total + term
            rest += (low - (total - high)) + (units - x) * y + units * (arc - y)
    return total + rest


@kernel
def _to_units(masses: NDArray, n_units: int, size: int) -> NDArray:
    """Round masses that sum to one to `size` integers that sum to `n_units`."""
    units = np.zeros(size, np.int64)
    left, heaviest = n_units, 0
    for i in range(len(masses)):
        units[i] = round(masses[i] * n_units)
        left -= units[i]
        if units[i] > units[heaviest]:
            heaviest = i
    units[heaviest] += left
    return units


@kernel
def _cancel_shared(
    table: NDArray, slots: NDArray, supply: NDArray, demand: NDArray
) -> int:
    """Leave in place the mass that both bags have at one point; return its total.

    By the triangle inequality some optimal plan does so.
    """
    total, width = 0, table.shape[1]
    for i in range(len(supply)):
        least = spread(np.inf)
        for j in range(0, width, LANES):
            least = lesser(least, load(table, slots[i] * width + j))
        if lowest(least) == 0:
            for j in range(len(demand)):
                if table[slots[i], j] == 0:
                    shared = min(supply[i], demand[j])
                    supply[i] -= shared
                    demand[j] -= shared
                    total += shared
    return total
