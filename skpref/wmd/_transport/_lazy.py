"""Exact costs for only those arcs that a transport plan may use.

The others keep their floors, which are lower bounds. A plan that is optimal for such
costs, and uses only exact ones, is optimal for the exact costs too.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import (
    LANES,
    convert,
    first_within,
    lesser,
    load,
    lowest,
    spread,
    store,
)
from skpref.wmd._transport._costs import exact_costs
from skpref.wmd._transport._floors import HIGHEST
from skpref.wmd._transport._simplex import PARENT

# The arguments of `exact_costs`: vectors and words, for the rows and for the columns.
Points = tuple[NDArray, NDArray, NDArray, NDArray]


@kernel
def cost_floors(
    floors: NDArray, slots: NDArray, start: int, step: float, points: Points
) -> NDArray:
    """Return lower bounds on a document's costs, which are zero only if those are.

    They are in the rows of `floors` at the `slots` from `start` on.
    """
    n, m, width = len(points[1]), len(points[3]), floors.shape[1]
    cost, places = np.empty((n, width)), np.empty(m, np.int64)
    for i in range(n):
        least, row = spread(HIGHEST), slots[start + i]
        for j in range(0, width, LANES):
            steps = load(floors, row * width + j)
            store(cost, i * width + j, convert(steps, np.float64) * spread(step))
            least = lesser(least, steps)
        for j in range(m, width):
            cost[i, j] = np.inf
        if lowest(least) == 0:
            count = 0
            for j in range(m):
                places[count] = j
                count += floors[row, j] == 0
            _make_exact(cost, i, places, count, points)
    return cost


@kernel
def all_known(known: NDArray, rows: NDArray, tree: NDArray) -> bool:
    """Tell whether every arc is marked in a tree on these `rows`."""
    m = known.shape[1]
    for node in range(tree.shape[1]):
        parent = tree[PARENT, node]
        if parent >= 0 and not known[rows[max(node, parent) - m], min(node, parent)]:
            return False
    return True


@kernel
def tighten(
    cost: NDArray,
    known: NDArray,
    rows: NDArray,
    reduced: NDArray,
    margin: float,
    points: Points,
) -> None:
    """Make exact, and mark, the arcs of `rows` with a `reduced` cost up to `margin`."""
    m, width, limits = len(points[3]), cost.shape[1], spread(np.float32(margin))
    places = np.empty(m, np.int64)
    for i in range(len(rows)):
        count = 0
        for first in range(0, width, LANES):
            lane = first_within(load(reduced, i * width + first), limits)
            for j in range(first + lane, min(first + LANES, m)):
                if reduced[i, j] <= margin and not known[rows[i], j]:
                    places[count], known[rows[i], j] = j, True
                    count += 1
        _make_exact(cost, rows[i], places, count, points)


@kernel
def _make_exact(
    cost: NDArray, row: int, places: NDArray, count: int, points: Points
) -> None:
    left, rows, right, columns = points
    words = np.empty(count, np.int64)
    for c in range(count):
        words[c] = columns[places[c]]
    exact = exact_costs(right, words, left, rows[row : row + 1], 1)
    for c in range(count):
        cost[row, places[c]] = exact[c, 0]
