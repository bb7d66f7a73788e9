"""The distance between two bags of words, WMD or its relaxation, given their costs.

The costs of a pair are some `rows` of a `table`, one for each word of the first bag.
The table has a column for each word of the second, and is padded with infinity.

A search has only floors of the costs, and hands over the `Points` with them. A cost is
then made exact only if the answer may depend on it: a plan that is optimal for lower
bounds, and uses only exact costs, is optimal for the exact costs too. The published
speed of exact search at k=19 (benchmarks/wmd.py) needs this: computing every cost adds
40%.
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
    lowest,
    splat,
    store,
)
from skpref.wmd._transport._costs import HIGHEST, exact_costs
from skpref.wmd._transport._simplex import (
    FLOW,
    PARENT,
    TINY,
    first_basis,
    optimise,
    scale_costs,
)
from skpref.wmd._transport._sinkhorn import dual_bound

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
def lower_costs(floors: NDArray, rows: NDArray, step: float, points: Points) -> NDArray:
    """Turn some rows of floors into a table that is zero only where the costs are."""
    n, m, width = len(rows), len(points.columns), floors.shape[1]
    table, places = np.empty((n, width)), np.empty(m, np.int64)
    for i in range(n):
        least = splat(HIGHEST)
        for j in range(0, width, LANES):
            steps = load(floors, rows[i] * width + j)
            store(table, i * width + j, convert(steps, np.float64) * splat(step))
            least = lesser(least, steps)
        for j in range(m, width):
            table[i, j] = np.inf
        if lowest(least) == 0:
            count = 0
            for j in range(m):
                places[count] = j
                count += table[i, j] == 0
            _make_exact(table, i, places[:count], points)
    return table


@kernel
def _make_exact(table: NDArray, row: int, places: NDArray, points: Points) -> None:
    """Compute the costs at some `places` of one row."""
    if len(places) == 0:
        return
    left, rows, right, columns = points
    words = np.empty(len(places), np.int64)
    for c in range(len(places)):
        words[c] = columns[places[c]]
    costs = exact_costs(right, words, left, rows[row : row + 1], 1)
    for c in range(len(places)):
        table[row, places[c]] = costs[c, 0]


@kernel
def each_row(table: NDArray) -> NDArray:
    """Return the numbers of a table's rows."""
    rows = np.empty(len(table), np.int64)
    for i in range(len(table)):
        rows[i] = i
    return rows


@kernel
def relaxed_distance(
    table: NDArray,
    rows: NDArray,
    a: NDArray,
    b: NDArray,
    points: Points | None,
    two_sided: bool,
) -> float:
    """Return the relaxed WMD (Kusner et al. 2015), or only the side of `b`.

    A side is the cost of moving each of its words to the nearest of the other bag.
    """
    by_row, by_column = np.empty(len(a)), np.full(len(b), np.inf)
    for i in range(len(a)):
        costs, least = table[rows[i]], np.inf
        for j in range(len(b)):
            least = smaller(least, costs[j])
            by_column[j] = smaller(by_column[j], costs[j])
        by_row[i] = least
    if points is not None:
        # The costs at the least floors are upper bounds on the least costs, so a second
        # pass finds those.
        minima = np.full(len(a), np.inf), np.full(len(b), np.inf)
        _lower_minima(table, (by_row, by_column), minima, points)
        _lower_minima(table, minima, minima, points)
        by_row, by_column = minima
    a_side = b_side = 0.0
    for i in range(len(a)):
        a_side += a[i] * by_row[i]
    for j in range(len(b)):
        b_side += b[j] * by_column[j]
    return _rounded(max(a_side, b_side) if two_sided else b_side, _NOISY_BITS)


@kernel
def _lower_minima(
    table: NDArray,
    limits: tuple[NDArray, NDArray],
    minima: tuple[NDArray, NDArray],
    points: Points,
) -> None:
    """Move into `minima` the exact costs of the entries within either of `limits`.

    Each is a pair of arrays, for the rows and for the columns.
    """
    (row_limits, column_limits), (by_row, by_column) = limits, minima
    places = np.empty(len(by_column), np.int64)
    for i in range(len(by_row)):
        count, costs, limit = 0, table[i], row_limits[i]
        for j in range(len(by_column)):
            if costs[j] <= limit or costs[j] <= column_limits[j]:
                places[count] = j
                count += 1
        _make_exact(table, i, places[:count], points)
        for c in range(count):
            j = places[c]
            by_row[i] = min(by_row[i], costs[j])
            by_column[j], costs[j] = min(by_column[j], costs[j]), np.inf


@kernel
def exact_distance(
    table: NDArray,
    rows: NDArray,
    a: NDArray,
    b: NDArray,
    points: Points | None,
    cutoff: float,
    stop: NDArray,
    pivots_per_word: int = 1000,
) -> float:
    """Return the least cost of moving `a` onto `b`. The costs must be a metric's.

    It may return infinity instead, once the cost is proven to exceed `cutoff`. The
    simplex needs a few pivots for each word, so only a fault reaches `pivots_per_word`.
    """
    # Masses become integers that add up to `n_units`, so that pivots are exact. That
    # total leaves room in an int64 to multiply them by `multiple`, for `_perturb`.
    multiple, n_words = 2**10, len(a) + len(b)
    while multiple <= 2 * len(a):
        multiple *= 2
    n_units = 2**62 // multiple
    supply = _to_units(a, n_units, len(a))
    demand = _to_units(b, n_units, table.shape[1])
    if n_units - _cancel_shared(table, rows, supply, demand) <= n_words:
        return 0.0  # What is left is no more than the rounding of the masses.
    n, kept = 0, np.empty(len(a), np.int64)
    for i in range(len(a)):
        kept[n], supply[n] = rows[i], supply[i]
        n += supply[n] > 0
    kept, reduced = kept[:n], np.empty((n, len(demand)), np.float32)
    if _warm_start(table, kept, supply, demand, n_units, cutoff, reduced) > cutoff:
        return np.inf
    _perturb(supply, n, demand, multiple)
    tree, times = first_basis(reduced, supply, demand)
    if points is not None:
        # The margin is a share of the largest potential: twice a floor's usual error.
        exact, margin = np.zeros(table.shape, np.bool_), 2.0**-10
    while optimise(table, kept, reduced, tree, times, pivots_per_word * n_words, stop):
        if points is not None:  # noqa: SIM102 (numba drops this branch only if alone)
            if not _is_exact(exact, kept, tree):
                _tighten(table, exact, kept, reduced, margin, points)
                margin *= 2
                continue
        return _rounded(_plan_cost(table, kept, tree, multiple) / n_units, _NOISY_BITS)
    if not stop[0]:
        raise RuntimeError(
            "The transport solver stopped before it reached the optimum, so there is "
            "no distance. Please report the two documents as a bug in skpref."
        )
    return np.inf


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
    table: NDArray, rows: NDArray, supply: NDArray, demand: NDArray
) -> int:
    """Leave in place the mass that both bags have at one point; return its total.

    By the triangle inequality some optimal plan does so.
    """
    total, width = 0, table.shape[1]
    for i in range(len(supply)):
        least = splat(np.inf)
        for j in range(0, width, LANES):
            least = lesser(least, load(table, rows[i] * width + j))
        if lowest(least) == 0:
            for j in range(len(demand)):
                if table[rows[i], j] == 0:
                    shared = min(supply[i], demand[j])
                    supply[i] -= shared
                    demand[j] -= shared
                    total += shared
    return total


@kernel
def _warm_start(
    table: NDArray,
    rows: NDArray,
    supply: NDArray,
    demand: NDArray,
    n_units: int,
    cutoff: float,
    reduced: NDArray,
) -> float:
    """Estimate the `reduced` costs by Sinkhorn's method, and return a lower bound.

    They are in units of a typical cost, and guide the choice of the first basis.
    """
    n, width = reduced.shape
    row_mass, column_mass, typical, m = np.empty(n), np.empty(width), TINY, 0
    for i in range(n):
        row_mass[i] = supply[i] / n_units
    for j in range(width):
        column_mass[j] = demand[j] / n_units
        if demand[j] > 0:
            typical, m = max(typical, table[rows[0], j]), j + 1
    # The cap keeps sums of the scaled costs finite in single precision.
    scale_costs(table, rows, np.zeros(n + width), 1 / typical, 1e6, reduced)
    # A round for every 80 words, up to four: more cost more time than they save.
    n_rounds = min((n + m) // 80, 4)
    bound, u, v = dual_bound(reduced, row_mass, column_mass, n_rounds, cutoff / typical)
    for i in range(n):
        for j in range(0, width, LANES):
            at = i * width + j
            store(reduced, at, load(reduced, at) - splat(u[i]) - load(v, j))
    return bound * typical


@kernel
def _perturb(supply: NDArray, n: int, demand: NDArray, multiple: int) -> None:
    """Add 1 to each of `n` supplies, and `n` to the last demand (Orden 1956).

    No basic flow is then zero, so the simplex cannot cycle. The masses are first
    multiplied by more than ``2 * n``, so that rounding the flows undoes the change.
    """
    last = 0
    for i in range(n):
        supply[i] = supply[i] * multiple + 1
    for j in range(len(demand)):
        demand[j] *= multiple
        if demand[j] > 0:
            last = j
    demand[last] += n


@kernel
def _is_exact(exact: NDArray, rows: NDArray, tree: NDArray) -> bool:
    """Tell whether every arc of the tree is marked as `exact`."""
    m = exact.shape[1]
    for node in range(tree.shape[1]):
        parent = tree[PARENT, node]
        if parent >= 0 and not exact[rows[max(node, parent) - m], min(node, parent)]:
            return False
    return True


@kernel
def _tighten(
    table: NDArray,
    exact: NDArray,
    rows: NDArray,
    reduced: NDArray,
    margin: float,
    points: Points,
) -> None:
    """Compute, and mark, the costs whose `reduced` cost is at most `margin`."""
    m, width, limits = len(points.columns), table.shape[1], splat(np.float32(margin))
    places = np.empty(m, np.int64)
    for i in range(len(rows)):
        row, count = rows[i], 0
        for first in range(0, width, LANES):
            lane = first_within(load(reduced, i * width + first), limits)
            for j in range(first + lane, min(first + LANES, m)):
                if reduced[i, j] <= margin and not exact[row, j]:
                    places[count], exact[row, j] = j, True
                    count += 1
        _make_exact(table, row, places[:count], points)


@kernel
def _plan_cost(table: NDArray, rows: NDArray, tree: NDArray, multiple: int) -> float:
    """Add up flows times costs in twice the precision (Dekker 1971).

    So all optimal bases give the same sum.
    """
    m, total, rest = table.shape[1], 0.0, 0.0
    for node in range(tree.shape[1]):
        parent = tree[PARENT, node]
        if parent >= 0:
            units = 1.0 * ((tree[FLOW, node] + multiple // 2) // multiple)
            arc = table[rows[max(node, parent) - m], min(node, parent)]
            x, y = _rounded(units, 27), _rounded(arc, 27)
            term = x * y  # Exact, since each has half of the bits.
            high, low, total = max(total, term), min(total, term), total + term
            rest += (low - (total - high)) + (units - x) * y + units * (arc - y)
    return total + rest


@kernel
def _rounded(value: float, n_bits: int) -> float:
    """Round away the last bits, by Veltkamp's splitting."""
    scaled = value * ((1 << n_bits) + 1)
    return scaled - (scaled - value)
