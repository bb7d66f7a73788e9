"""The exact distances between two bags of words, given their cost matrix."""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel, simd_kernel, smaller
from skpref._compile._lanes import (
    LANES,
    convert,
    lesser,
    load,
    padded,
    spread,
    store,
)
from skpref.wmd._transport._duals import dual_bound
from skpref.wmd._transport._simplex import FLOW, PARENT, optimal_tree

WMD, RWMD, RWMD_ONE_SIDED, WCD = range(4)

# Rounds of Sinkhorn iteration that choose the simplex's first basis: one for every 32
# words of the two documents, and at most four. More cost more time than they save.
_WARM_START_ROUNDS, _WORDS_PER_ROUND = 4, 32
# The solver needs a few pivots for each word, so only a fault can reach this limit.
_PIVOTS_PER_WORD = 1000
# Scaled costs are capped at this, to stay finite in single precision.
_MAX_ESTIMATE = 1e6


@kernel
def relaxed_distance(
    cost: NDArray, document: NDArray, query: NDArray, two_sided: bool
) -> float:
    """Return the relaxed WMD (Kusner et al. 2015), or only the query's side of it."""
    query_side, document_side = _relaxed_costs(cost, document, query)
    return _rounded(max(query_side, document_side) if two_sided else query_side)


@kernel
def _rounded(value: float) -> float:
    """Round away the last ten bits, by Veltkamp's splitting.

    They depend on the order of summation, and would part distances that are equal.
    """
    spread = value * 1025.0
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
def exact_distance(
    cost: NDArray,
    a: NDArray,
    b: NDArray,
    stop: NDArray,
    pivots_per_word: int = _PIVOTS_PER_WORD,
) -> float:
    """Return the least cost of moving `a` onto `b`. The costs must be a metric's.

    It is an error if the network simplex needs more than `pivots_per_word`.
    """
    # Masses become integers that add up to `n_units`, so that pivots are exact. That
    # total leaves room in an int64 to multiply them by `multiple`, as is done below.
    multiple = 2**10
    while multiple <= 2 * len(a):
        multiple *= 2
    n_units = 2**62 // multiple
    supply, demand = _to_units(a, n_units), _to_units(b, n_units)
    unshared = n_units - _cancel_shared(cost, supply, demand)
    if unshared <= len(a) + len(b):  # No more than the rounding of the masses.
        return 0.0
    rows, columns = _remaining(supply), _remaining(demand)
    n, m = len(rows), len(columns)
    width = padded(m)

    exact, estimate = np.full((n, width), np.inf), np.empty((n, width), np.float32)
    scale = spread(1 / cost[rows[0], columns[0]])
    for i in range(n):
        for j in range(m):
            exact[i, j] = cost[rows[i], columns[j]]
        for at in range(i * width, (i + 1) * width, LANES):
            scaled = lesser(load(exact, at) * scale, spread(_MAX_ESTIMATE))
            store(estimate, at, convert(scaled, np.float32))

    # Orden's (1956) perturbation: add 1 to each supply and n to the last demand. No
    # basic flow is then zero, so the simplex cannot cycle. The masses are multiplied
    # first by more than 2n, so that rounding the flows undoes it.
    row_mass, column_mass = np.empty(n), np.zeros(width)
    perturbed_supply, perturbed_demand = np.empty(n, np.int64), np.empty(m, np.int64)
    for i in range(n):
        row_mass[i], perturbed_supply[i] = (
            supply[rows[i]],
            supply[rows[i]] * multiple + 1,
        )
        row_mass[i] /= n_units
    for j in range(m):
        column_mass[j] = demand[columns[j]] / n_units
        perturbed_demand[j] = demand[columns[j]] * multiple
    perturbed_demand[m - 1] += n

    # Approximate dual potentials u and v turn the costs into estimated reduced costs.
    n_rounds = min((n + m) // _WORDS_PER_ROUND, _WARM_START_ROUNDS)
    _, u, v = dual_bound(estimate, row_mass, column_mass, n_rounds, np.inf)
    for i in range(n):
        for j in range(0, width, LANES):
            at = i * width + j
            store(estimate, at, load(estimate, at) - spread(u[i]) - load(v, j))
    tree, optimal = optimal_tree(
        exact,
        estimate,
        perturbed_supply,
        perturbed_demand,
        pivots_per_word * (n + m),
        stop,
    )
    if not optimal and not stop[0]:
        raise RuntimeError(
            "The transport solver stopped before it reached the optimum, so there is "
            "no distance. Please report the two documents as a bug in skpref."
        )

    total = 0.0
    for node in range(n + m):
        parent = tree[PARENT, node]
        units = (tree[FLOW, node] + multiple // 2) // multiple
        if parent >= 0:
            total += units * exact[min(node, parent), max(node, parent) - n]
    return _rounded(total / n_units)


@kernel
def _to_units(masses: NDArray, n_units: int) -> NDArray:
    """Round masses that sum to one to integers that sum to `n_units`."""
    units = np.empty(len(masses), np.int64)
    left, heaviest = n_units, 0
    for i in range(len(masses)):
        units[i] = round(masses[i] * n_units)
        left -= units[i]
        if units[i] > units[heaviest]:
            heaviest = i
    units[heaviest] += left
    return units


@kernel
def _cancel_shared(cost: NDArray, supply: NDArray, demand: NDArray) -> int:
    """Leave in place the mass that both bags have at one point; return its total.

    By the triangle inequality some optimal plan does so.
    """
    total = 0
    for i in range(len(supply)):
        for j in range(len(demand)):
            if cost[i, j] == 0:
                shared = min(supply[i], demand[j])
                supply[i] -= shared
                demand[j] -= shared
                total += shared
    return total


@kernel
def _remaining(mass: NDArray) -> NDArray:
    found = np.empty(len(mass), np.uint64)
    count = 0
    for i in range(len(mass)):
        if mass[i] > 0:
            found[count] = i
            count += 1
    return found[:count]
