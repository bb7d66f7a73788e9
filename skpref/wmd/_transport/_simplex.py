"""A network simplex for dense transport problems with integer masses.

Nodes ``0..m-1`` are the columns, padding included, and ``m..`` the rows. The basis is a
tree that spans those with mass. The masses are perturbed so that no basic flow is zero,
and no pivot degenerate. See Ahuja, Magnanti and Orlin, "Network Flows" (1993).

Each node has the time at which an Euler tour of the tree enters it (Henzinger and King
1999). A subtree is then an interval of times, and re-rooting it is a rotation, so a
pivot updates all times and potentials by vector operations.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import (
    LANES,
    convert,
    first_within,
    if_less,
    lesser,
    load,
    lowest,
    padded,
    splat,
    store,
)

# Rows of the tree array. FLOW is on the arc from a node to its parent, and SPAN is the
# time that the tour spends in a subtree: two for each node.
PARENT, FLOW, SPAN = range(3)
# A mass of one, as an integer. Pivots are exact in integers.
WHOLE = 2**62


@kernel
def first_basis(
    ratings: NDArray, supply: NDArray, demand: NDArray
) -> tuple[NDArray, NDArray]:
    """Return a tree and its times, by the least-cost method on the arcs' `ratings`.

    Each row's best arc takes all the flow it can, if it is within a limit that grows
    from sweep to sweep. Of its two nodes, the one whose mass is then used up becomes
    the other's child.

    Each supply gains one part of `WHOLE`, and the last demand as many (Orden 1956). The
    masses must be multiples of over twice that, so that rounding the flows undoes it.
    """
    n, m = ratings.shape
    tree, children = np.full((SPAN + 1, n + m), 2), np.empty(n + m, np.int64)
    times, best = np.zeros(padded(n + m), np.int32), np.zeros(n, np.float32)
    closed, count = np.zeros(m, np.float32), 0  # Infinite once a column is used up.
    limit = 1.15  # The best ratings are about one.
    left, last = np.empty(n + m, np.int64), 0
    for node in range(n + m):
        mass = demand[node] if node < m else supply[node - m]
        tree[PARENT, node], left[node] = -1, np.int64(mass * WHOLE) + (node >= m)
        if mass == 0:
            closed[node] = np.inf
        elif node < m:
            last = node
    left[last] += n
    while limit < np.inf:
        least = np.inf
        for i in range(n):
            while best[i] <= limit:  # A lower bound: columns may have closed since.
                best[i] = _lowest(ratings, i, closed)
                if best[i] > limit:
                    break
                j = _where_lowest(ratings, i, closed, best[i])
                if left[m + i] <= left[j]:
                    best[i], child, parent = np.inf, m + i, j
                else:
                    closed[j], child, parent = np.inf, j, m + i
                amount = left[child]
                left[parent] -= amount
                tree[PARENT, child], tree[FLOW, child] = parent, amount
                times[child] = tree[SPAN, parent] - 1  # So far, from its parent's time.
                tree[SPAN, parent] += tree[SPAN, child]
                children[count] = child
                count += 1
            least = min(least, best[i])
        limit = max(limit * limit, least)
    # Parents were used up after their children, so the reverse order is top-down.
    for step in range(count):
        child = children[count - 1 - step]
        times[child] += times[tree[PARENT, child]]
    return tree, times


@kernel
def optimise(
    costs: NDArray,
    reduced: NDArray,
    tree: NDArray,
    times: NDArray,
    max_pivots: int,
    stop: NDArray,
) -> bool:
    """Pivot until the basis is proven optimal, and tell whether it is.

    This is iterative refinement: reduced costs are computed in double precision, which
    alone proves optimality, and rounded to single precision to choose the next pivots.
    They are left in `reduced`, in units of the largest potential.
    """
    n_nodes, m, row, pivots = tree.shape[1], costs.shape[1], 0, 0
    while pivots <= max_pivots and not stop[0]:
        tolerance = n_nodes * 2.0**-50  # Each arc adds at most 2**-50 of rounding.
        if _reduce(costs, tree, times, reduced) >= -tolerance:
            return True
        change = np.zeros(len(times), np.float32)
        for _ in range(4 * n_nodes):  # Then the reduced costs are computed afresh.
            row, i, j, reduced_cost = _price(reduced, change, row, tolerance)
            if i < 0 or stop[0]:
                break
            _pivot(tree, times, change, m, m + i, j, reduced_cost)
            # This share of the change in the potentials may be rounding.
            tolerance -= 2.0**-20 * reduced_cost
            pivots += 1
    return False


@kernel
def _reduce(costs: NDArray, tree: NDArray, times: NDArray, out: NDArray) -> float:
    """Write the reduced costs over the largest potential, and return the least.

    An arc's reduced cost is its cost, less its row's potential, plus its column's.
    Potentials are infinite outside the tree.
    """
    (n, m), largest = costs.shape, 1e-300  # Its inverse is still finite.
    potential, entered = np.full(n + m, np.inf), np.full(2 * (n + m), -1)
    for node in range(n + m):
        entered[times[node]] = node
        if tree[SPAN, node] > 2:  # The root is among these.
            potential[node] = 0
    for time in range(1, len(entered)):
        node = entered[time]
        if node >= 0:
            parent = tree[PARENT, node]
            arc = costs[max(node, parent) - m, min(node, parent)]
            potential[node] = potential[parent] + (arc if node >= m else -arc)
            largest = max(largest, abs(potential[node]))
    # The cap keeps the reduced costs finite in single precision.
    scale, cap, least = splat(1 / largest), splat(1e38), splat(np.float32(0))
    for i in range(n):
        shift = splat(potential[m + i])
        for j in range(0, m, LANES):
            exact = load(costs, i * m + j) + load(potential, j) - shift
            rounded = convert(lesser(exact * scale, cap), np.float32)
            store(out, i * m + j, rounded)
            least = lesser(least, rounded)
    return lowest(least)


@kernel
def _lowest(costs: NDArray, i: int, offsets: NDArray) -> float:
    """Return the least of ``costs[i] + offsets``."""
    width = costs.shape[1]
    least = load(costs, i * width) + load(offsets, 0)
    for j in range(LANES, width, LANES):
        least = lesser(least, load(costs, i * width + j) + load(offsets, j))
    return lowest(least)


@kernel
def _where_lowest(costs: NDArray, i: int, offsets: NDArray, least: float) -> int:
    """Return the first column at which ``costs[i] + offsets`` is its `least`."""
    width = costs.shape[1]
    for j in range(0, width, LANES):
        sums = load(costs, i * width + j) + load(offsets, j)
        lane = first_within(sums, splat(least))
        if lane < LANES:
            return j + lane
    return 0


@kernel
def _price(
    cost: NDArray, potential: NDArray, row: int, tolerance: float
) -> tuple[int, int, int, float]:
    """Choose the entering arc by partial pricing, starting at `row`.

    Return the next row to price, and the row, column and reduced cost of the most
    negative arc among a few rows. Its row is -1 if no reduced cost is negative.
    """
    n, m = cost.shape
    chosen, reduced_cost = -1, -tolerance
    for scanned in range(1, n + 1):
        least = _lowest(cost, row, potential) - potential[np.uint64(m + row)]
        if least < reduced_cost:
            chosen, reduced_cost = row, least
        row = row + 1 if row + 1 < n else 0
        if scanned >= 8 and chosen >= 0:  # More rows find better pivots, but slowly.
            break
    if chosen < 0:
        return row, -1, -1, 0.0
    column = _where_lowest(cost, chosen, potential, _lowest(cost, chosen, potential))
    return row, chosen, column, reduced_cost


@kernel
def _pivot(
    tree: NDArray,
    times: NDArray,
    potential: NDArray,
    m: int,
    source: int,
    sink: int,
    reduced_cost: float,
) -> None:
    """Bring the arc from `source` to `sink` into the basis."""
    # Climb to the common ancestor. Flow falls on the arcs above rows on the source's
    # side and above columns on the sink's; the smallest of them leaves.
    amount, leaving, apex, goal = 2**63 - 1, -1, source, times[sink]
    while True:
        at = np.uint64(apex)  # Unsigned indices spare numba its test for negative ones.
        if np.uint64(np.int64(goal - times[at])) < np.uint64(tree[SPAN, at]):
            break
        if (apex >= m) & (tree[FLOW, at] < amount):
            amount, leaving = tree[FLOW, at], apex
        apex = tree[PARENT, at]
    node = sink
    while node != apex:
        at = np.uint64(node)
        if (node < m) & (tree[FLOW, at] < amount):
            amount, leaving = tree[FLOW, at], node
        node = tree[PARENT, at]
    inner, outer = (source, sink) if leaving >= m else (sink, source)
    shift = reduced_cost if leaving >= m else -reduced_cost

    # The subtree of `leaving` is re-rooted at `inner`, and hung below `outer`.
    first, moved, cut = times[leaving], tree[SPAN, leaving], times[inner]
    target = times[outer]
    start = target + 1 - (moved if target > first else 0)
    _move_subtree(times, potential, first, cut, moved, target, start, shift)
    node, change = outer, -amount
    while node != apex:
        at = np.uint64(node)
        tree[FLOW, at] += change
        tree[SPAN, at] += moved
        node, change = tree[PARENT, at], -change
    node, change, parent, flow, span, time = inner, -amount, outer, amount, moved, start
    while parent != leaving:
        at = np.uint64(node)
        above, old_flow, old_span = tree[PARENT, at], tree[FLOW, at], tree[SPAN, at]
        # The tour now enters the node above when it used to return there.
        left = times[at] + old_span - moved + 1
        tree[PARENT, at], tree[FLOW, at], tree[SPAN, at] = parent, flow, span
        times[at], time = time, left
        flow, span = old_flow + change, moved - old_span
        node, parent, change = above, node, -change
    while node != apex:
        at = np.uint64(node)
        tree[FLOW, at] += change
        tree[SPAN, at] -= moved
        node, change = tree[PARENT, at], -change


@kernel
def _move_subtree(
    times: NDArray,
    potential: NDArray,
    first: int,
    cut: int,
    moved: int,
    target: int,
    start: int,
    shift: float,
) -> None:
    """Add `shift` to the potentials of a subtree, and move its part of the tour.

    That lasts `moved` from `first` on. It is rotated to begin just after `cut`, and put
    after `target`, which is at the new time `start`.
    """
    begin, middle = splat(np.int32(first)), splat(np.int32(cut + 1))
    end, place = splat(np.int32(first + moved)), splat(np.int32(target))
    early = splat(np.int32(start - cut + moved - 2))
    late, length = splat(np.int32(start - cut)), splat(np.int32(moved))
    stay, zero = splat(np.int32(0)), splat(np.float32(0))
    for at in range(0, len(times), LANES):
        old = load(times, at)
        others = if_less(place, old, length, stay)
        step = if_less(old, end, if_less(old, middle, early, late), others - length)
        store(times, at, old + if_less(old, begin, others, step))
        change = if_less(old, end, splat(np.float32(shift)), zero)
        store(potential, at, load(potential, at) + if_less(old, begin, zero, change))
