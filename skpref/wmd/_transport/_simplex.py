"""A network simplex for dense transport problems with integer masses.

Nodes ``0..n-1`` are the rows and ``n..`` the columns. The basis is a spanning tree,
kept in preorder so that a subtree is a slice. The caller perturbs the masses so that
no basic flow is zero; every pivot then lowers the cost, and none can cycle.
See Ahuja, Magnanti and Orlin, "Network Flows" (1993), chapter 11.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import (
    LANES,
    first_within,
    lesser,
    load,
    lowest,
    padded,
    spread,
)

# Rows of the tree array. FLOW is on the arc from a node to its parent, SIZE counts a
# subtree's nodes, ORDER lists the nodes in preorder and PLACE is its inverse.
PARENT, FLOW, SIZE, ORDER, PLACE, SCRATCH = range(6)
# Pricing takes the best arc of this many rows: more find better pivots, but slowly.
_ROWS_PER_PIVOT = 12
# Potentials are computed afresh after this many pivots for each node.
_PIVOTS_PER_REFRESH = 4
# An upper bound on the relative rounding error that each arc adds to a potential.
_ROUNDING = 2.0**-50


@kernel
def optimal_tree(
    cost: NDArray,
    estimate: NDArray,
    supply: NDArray,
    demand: NDArray,
    max_pivots: int,
    stop: NDArray,
) -> tuple[NDArray, bool]:
    """Return a basis and whether it is proven optimal.

    The first basis fills the arcs in the order of `estimate`, an estimate of their
    reduced costs. `supply` and `demand` are used up.
    """
    n, m = len(supply), len(demand)
    tree = _greedy_tree(estimate, supply, demand)
    # The dual potentials of the nodes. An arc's reduced cost is its cost, less its
    # row's potential, plus its column's.
    potential = np.zeros(n + cost.shape[1])
    row, pivots = 0, 0
    while pivots <= max_pivots and not stop[0]:
        # Optimality counts only on fresh potentials, free of accumulated rounding.
        tolerance = _set_potentials(cost, tree, potential, n) * (n + m) * _ROUNDING
        for step in range(_PIVOTS_PER_REFRESH * (n + m)):
            row, i, j, reduced_cost = _price(cost, potential, row, tolerance)
            if i < 0 and step == 0:
                return tree, True
            if i < 0 or stop[0]:
                break
            _pivot(tree, potential, n, i, n + j, reduced_cost)
            pivots += 1
    return tree, False


@kernel
def _lowest(costs: NDArray, i: int, offsets: NDArray) -> float:
    width = len(offsets)
    least = load(costs, i * width) + load(offsets, 0)
    for j in range(LANES, width, LANES):
        least = lesser(least, load(costs, i * width + j) + load(offsets, j))
    return lowest(least)


@kernel
def _where_lowest(costs: NDArray, i: int, offsets: NDArray, least: float) -> int:
    width = len(offsets)
    for j in range(0, width, LANES):
        sums = load(costs, i * width + j) + load(offsets, j)
        lane = first_within(sums, spread(least))
        if lane < LANES:
            return j + lane
    return 0


@kernel
def _greedy_tree(estimate: NDArray, supply: NDArray, demand: NDArray) -> NDArray:
    """Build a first basis by the least-cost method, on the estimated reduced costs.

    The cheapest arc takes all the flow it can. Of its two nodes, the one whose mass is
    then used up becomes the other's child.
    """
    n, m = len(supply), len(demand)
    tree = np.ones((SCRATCH + 1, n + m), np.int64)
    closed = np.zeros(estimate.shape[1], np.float32)
    best = np.full((1, padded(n)), np.inf, np.float32)
    done = np.zeros(padded(n), np.float32)
    for j in range(m, len(closed)):
        closed[j] = np.inf
    for i in range(n):
        best[0, i] = _lowest(estimate, i, closed)
    count = root = 0
    while count < n + m - 1:
        i = _where_lowest(best, 0, done, _lowest(best, 0, done))
        least = _lowest(estimate, i, closed)
        if least > best[0, i]:  # Its best column has been filled since.
            best[0, i] = least
            continue
        j = _where_lowest(estimate, i, closed, least)
        amount = min(supply[i], demand[j])
        supply[i] -= amount
        demand[j] -= amount
        if supply[i] == 0:
            done[i], child, root = np.inf, i, n + j
        else:
            closed[j], child, root = np.inf, n + j, i
        tree[PARENT, child], tree[FLOW, child] = root, amount
        tree[SIZE, root] += tree[SIZE, child]
        tree[SCRATCH, count] = child
        count += 1
    # Parents were used up after their children, so the reverse order is top-down.
    taken = np.ones(n + m, np.int64)
    tree[PARENT, root], tree[PLACE, root], tree[ORDER, 0] = -1, 0, root
    for step in range(count - 1, -1, -1):
        node = tree[SCRATCH, step]
        parent = tree[PARENT, node]
        tree[PLACE, node] = tree[PLACE, parent] + taken[parent]
        tree[ORDER, tree[PLACE, node]] = node
        taken[parent] += tree[SIZE, node]
    return tree


@kernel
def _set_potentials(cost: NDArray, tree: NDArray, potential: NDArray, n: int) -> float:
    """Give every basic arc reduced cost zero; return the largest potential's size."""
    potential[tree[ORDER, 0]] = largest = 0.0
    for place in range(1, tree.shape[1]):
        node = tree[ORDER, place]
        parent = tree[PARENT, node]
        if node < n:
            potential[node] = potential[parent] + cost[node, parent - n]
        else:
            potential[node] = potential[parent] - cost[parent, node - n]
        largest = max(largest, abs(potential[node]))
    return largest


@kernel
def _price(
    cost: NDArray, potential: NDArray, row: int, tolerance: float
) -> tuple[int, int, int, float]:
    """Choose the entering arc by partial pricing, starting at `row`.

    Return the next row to price, and the row, column and reduced cost of the most
    negative arc among a few rows. Its row is -1 if no reduced cost is negative.
    """
    n = len(cost)
    columns = potential[n:]
    chosen, reduced_cost, chosen_least = -1, -tolerance, 0.0
    for scanned in range(1, n + 1):
        least = _lowest(cost, row, columns)
        if least - potential[row] < reduced_cost:
            chosen, reduced_cost, chosen_least = row, least - potential[row], least
        row = row + 1 if row + 1 < n else 0
        if chosen >= 0 and scanned >= _ROWS_PER_PIVOT:
            break
    if chosen < 0:
        return row, -1, -1, 0.0
    return row, chosen, _where_lowest(cost, chosen, columns, chosen_least), reduced_cost


@kernel
def _pivot(
    tree: NDArray,
    potential: NDArray,
    n: int,
    source: int,
    sink: int,
    reduced_cost: float,
) -> None:
    """Bring the arc from `source` to `sink` into the basis."""
    # Climb to the common ancestor. Flow falls on the arcs above rows on the source's
    # side and above columns on the sink's; the smallest of them leaves.
    a, b = source, sink
    amount, leaving = 2**63 - 1, -1
    while a != b:
        if tree[SIZE, a] < tree[SIZE, b]:
            if a < n and tree[FLOW, a] < amount:
                amount, leaving = tree[FLOW, a], a
            a = tree[PARENT, a]
        else:
            if b >= n and tree[FLOW, b] < amount:
                amount, leaving = tree[FLOW, b], b
            b = tree[PARENT, b]
    apex, moved = a, tree[SIZE, leaving]
    inner, outer = (source, sink) if leaving < n else (sink, source)

    node, change = outer, -amount
    while node != apex:
        tree[FLOW, node] += change
        tree[SIZE, node] += moved
        node, change = tree[PARENT, node], -change
    node, change, shrink = inner, -amount, 0
    while node != apex:
        tree[FLOW, node] += change
        tree[SIZE, node] -= shrink
        if node == leaving:
            shrink = moved
        node, change = tree[PARENT, node], -change

    _rehang(tree, inner, leaving, outer, amount)
    shift = reduced_cost if inner == source else -reduced_cost
    for t in range(moved):
        potential[np.uint64(tree[SCRATCH, t])] += shift


@kernel
def _rehang(tree: NDArray, inner: int, leaving: int, outer: int, flow: int) -> None:
    """Re-root the subtree of `leaving` at `inner` and hang it below `outer`.

    The moved nodes are left in the scratch row.
    """
    moved, origin = tree[SIZE, leaving], tree[PLACE, leaving]
    node, parent, count = inner, outer, 0
    gap = tree[PLACE, inner]  # Where the part that is already copied begins.
    while parent != leaving:
        start, size, copied = tree[PLACE, node], tree[SIZE, node], count
        for place in range(start, start + size - copied):
            skip = copied if place >= gap else 0
            tree[SCRATCH, np.uint64(count)] = tree[ORDER, np.uint64(place + skip)]
            count += 1
        above, old_flow = tree[PARENT, node], tree[FLOW, node]
        tree[PARENT, node], tree[FLOW, node] = parent, flow
        tree[SIZE, node] = moved - copied
        node, parent, flow, gap = above, node, old_flow, start

    target = tree[PLACE, outer] + 1
    if target <= origin:
        for place in range(origin - 1, target - 1, -1):
            _put(tree, tree[ORDER, np.uint64(place)], place + moved)
    else:
        for place in range(origin + moved, target):
            _put(tree, tree[ORDER, np.uint64(place)], place - moved)
        target -= moved
    for t in range(moved):
        _put(tree, tree[SCRATCH, t], target + t)


@kernel
def _put(tree: NDArray, node: int, place: int) -> None:
    # Unsigned indices spare numba its test for negative ones.
    tree[ORDER, np.uint64(place)] = node
    tree[PLACE, np.uint64(node)] = place
