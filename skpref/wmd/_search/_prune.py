"""Prefetch and prune (Kusner et al. 2015): one query's nearest, from few solved pairs.

`prefetch` keeps the `m` nearest by centroid. `prune` is a best-first search. It takes
the candidate with the least lower bound one stage further, until every bound exceeds
the cutoff, which is the radius or the k-th least distance so far.

The bounds read the query's table of floors, and count their steps. The table has a row
for each word of the candidates, and a column for each word of the query.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import LANES, convert, lesser, load, lowest, splat, total
from skpref.wmd._input._bags import Bags
from skpref.wmd._search._index import Index
from skpref.wmd._transport._costs import (
    HIGHEST,
    Floors,
    all_costs,
    ceiling,
    encode,
    floor_rows,
    step_for,
)
from skpref.wmd._transport._distance import (
    Points,
    exact_distance,
    relaxed_from_floors,
    unshared,
)
from skpref.wmd._transport._sinkhorn import dual_bound

# The last thing computed for a pair. Each costs several times the one before: the
# document's side of RWMD, the query's, a guess at the dual potentials, a round of
# Sinkhorn steps, and the distance itself.
STAGES = ("rwmd_one_sided", "rwmd", "dual", "sinkhorn", "solved")
_ONE_SIDED, _TWO_SIDED, _DUAL, _SINKHORN, _SOLVED = range(5)
# Covers the double-precision rounding of masses and sums; costs are below 2**16 steps.
_SLACK = 1e-6
_ZERO: Any = np.intp(0)  # For a literal 0, plain numba compiles a callee once more.


def prefetch(
    queries: Bags, index: Index, m: int, max_floors: float
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield each query's `m` nearest training rows by centroid, and their documents."""
    centroids, size = queries.centroids(), max(int(max_floors / len(index.rows)), 1)
    for start in range(0, len(centroids), size):
        group = centroids[start : start + size]
        codes = encode(group)
        step = step_for(codes.norms.max(initial=index.longest_centroid))
        table = floor_rows(codes, index.centroid_codes, step)
        table[:, index.removed_documents] = HIGHEST
        for centroid, floors in zip(group, table, strict=True):
            yield _nearest_rows(centroid, floors, index, m)


def _nearest_rows(
    centroid: NDArray, floors: NDArray, index: Index, m: int
) -> tuple[NDArray, NDArray]:
    """Settle most rows by their documents' `floors`, and the rest by exact distances.

    Equal distances go to the lower row.
    """
    # The m-th least of a sample rules out most documents, and is quicker to find.
    codes, limit = index.centroid_codes, HIGHEST
    if len(floors) >= m:
        sample = floors[:: math.isqrt(len(floors) // m)]
        limit = min(ceiling(np.partition(sample, m - 1)[m - 1], codes), HIGHEST)
    [near] = (floors <= np.uint16(limit)).nonzero()
    rows, places = index.rows_of(near)
    documents, floors = near[places], floors[near[places]]
    # The m-th least distance lies between the m-th least floor and its ceiling.
    cut = np.partition(floors, m - 1)[m - 1]
    chosen = floors <= ceiling(cut, codes)
    if np.count_nonzero(chosen) > m:
        [unsure] = (chosen & (ceiling(floors, codes) >= cut)).nonzero()
        chosen[unsure] = False
        doubtful, places = np.unique(documents[unsure], return_inverse=True)
        exact = all_costs(index.documents.select(doubtful).centroids(), centroid[None])
        order = np.lexsort((rows[unsure], exact[places, 0]))
        chosen[unsure[order[: m - np.count_nonzero(chosen)]]] = True
    return rows[chosen], documents[chosen]


@kernel
def prune(
    table: NDArray,
    step: float,
    points: Points,
    starts: NDArray,
    rows: NDArray,
    masses: NDArray,
    removed: NDArray,
    query: NDArray,
    best: NDArray,
    by_radius: bool,
    blur: float | None,
    counts: NDArray,
    stop: NDArray,
) -> tuple[NDArray, NDArray]:
    """Return the candidates that no bound rules out, and their distances.

    The candidates are as in ``Bags``, with `rows` of the table for words; the `removed`
    ones are passed over. `query` holds the masses of the columns. No document further
    than the last of `best` is wanted. In a search for the k nearest (not `by_radius`),
    distances that are found enter `best`, which stays sorted.

    The distance is WMD, or RWMD if the floors' `blur` is given; numba compiles that
    only then. `counts` gains the number of candidates that end at each of ``STAGES``.
    """
    n, demand = len(starts) - 1, np.zeros(table.shape[1])
    for j in range(len(query)):
        demand[j] = query[j]
    nearest, same = np.empty(len(points.rows)), np.full(len(points.rows), -1)
    _nearest_words(table, points, nearest, same)
    floors = Floors(table, step, same)
    first_bounds = _document_side_bounds(nearest, starts, rows, masses)
    for place in range(len(removed)):
        first_bounds[removed[place]] = -1  # The heap takes only what is above this.
    solved, distances, n_solved = np.empty(n, np.int64), np.empty(n), 0
    stages = np.zeros(n, np.int8)
    counts[_ONE_SIDED] += n - len(removed)
    # The 500 or so least bounds are searched first, and the cutoff that they set keeps
    # most others out of the heap. The fourth least of every 128th is about the 500th.
    sample, low, high = np.full(4, np.inf), -1.0, np.inf
    for c in range(0, n, 128):
        high = _insert(sample, first_bounds[c])
    cutoff = best[-1] / step + _SLACK
    while low < cutoff:
        heap, bounds, size = _heap(first_bounds, low, min(high, cutoff))
        low, high = high, np.inf
        while size and bounds[0] <= cutoff and not stop[0]:
            c, bound = heap[0], np.nan
            start, end, stage = starts[c], starts[c + 1], stages[c] + 1
            own, a = rows[start:end], masses[start:end]
            if blur is not None and stage > _TWO_SIDED:  # The rest bound only WMD.
                stage = _SOLVED
            if stage == _TWO_SIDED:
                bound = _query_side_bound(table, own, demand)
            elif stage != _SOLVED:
                kept, supply, rest = unshared(floors, own, a, query)
                bound = dual_bound(table, kept, supply, rest, stage - _DUAL, cutoff)[0]
            else:
                if blur is None:
                    distance = exact_distance(
                        table, floors, own, a, query, points, cutoff, stop
                    )
                else:
                    distance = relaxed_from_floors(floors, own, a, query, points, blur)
                if distance == np.inf:  # The solver's own bounds ruled it out.
                    stage = _SINKHORN
                else:
                    solved[n_solved], distances[n_solved] = c, distance
                    n_solved += 1
                if not by_radius:
                    cutoff = _insert(best, distance) / step + _SLACK
            counts[stages[c]] -= 1
            counts[stage] += 1
            stages[c] = stage
            if bound <= cutoff:
                bounds[0] = max(bounds[0], bound)
            else:  # It is ruled out, or the bound is NaN because it is solved.
                size -= 1
                heap[0], bounds[0] = heap[size], bounds[size]
            _sift_down(heap, bounds, size, _ZERO)
    return solved[:n_solved], distances[:n_solved]


@kernel
def _nearest_words(
    table: NDArray, points: Points, nearest: NDArray, same: NDArray
) -> None:
    """Write each row's least floor, and the first column that has the same vector."""
    (left, vocabulary, right, words), width = points, table.shape[1]
    for row in range(len(vocabulary)):
        least = splat(HIGHEST)
        for j in range(0, width, LANES):
            least = lesser(least, load(table, row * width + j))
        nearest[row] = lowest(least)
        for j in range(len(words) if nearest[row] == 0 else 0):
            a, b, equal = np.uint64(vocabulary[row]), np.uint64(words[j]), True
            if table[row, j] == 0 and left[a, 0] == right[b, 0]:
                for t in range(left.shape[1]):
                    equal &= left[a, t] == right[b, t]
                if equal:
                    same[row] = j
                    break


@kernel
def _document_side_bounds(
    nearest: NDArray, starts: NDArray, rows: NDArray, masses: NDArray
) -> NDArray:
    """Bound each document's cost of moving each word to its `nearest` query word.

    A loop for each short document would end at an unpredictable branch. So one total
    runs over all words, in integer parts of a step, and is read at each start.
    """
    bounds, totals = np.empty(len(starts) - 1), np.empty(2048, np.int64)
    d, running, before, parts = 0, np.int64(0), np.int64(0), 2.0**16
    for first in range(0, len(rows), len(totals)):
        size = min(len(rows) - first, len(totals))
        for i in range(size):
            s = np.uint64(first + i)  # Unsigned indices spare a test for negative ones.
            running += np.int64(masses[s] * parts * nearest[np.uint64(rows[s])])
            totals[i] = running
        while d < len(bounds) and starts[d + 1] <= first + size:
            after = totals[np.uint64(starts[d + 1] - first - 1)]
            bounds[d], before = (after - before) / parts, after
            d += 1
    return bounds


@kernel
def _query_side_bound(table: NDArray, rows: NDArray, demand: NDArray) -> float:
    """Bound the cost of moving each query word to its nearest of `rows`.

    `demand` holds the query's masses, padded with zeros.
    """
    width = table.shape[1]
    costs = splat(0.0)
    for j in range(0, width, LANES):
        least = splat(HIGHEST)
        for s in range(len(rows)):
            least = lesser(least, load(table, rows[s] * width + j))
        costs += convert(least, np.float64) * load(demand, j)
    return total(costs)


@kernel
def _insert(least: NDArray, value: float) -> float:
    """Keep the sorted `least` values up to date, and return the last of them."""
    for place in range(len(least)):
        if value < least[place]:
            value, least[place] = least[place], value
    return least[-1]


@kernel
def _heap(bounds: NDArray, low: float, high: float) -> tuple[NDArray, NDArray, int]:
    """Return a heap of the candidates with bounds in ``(low, high]``, keys and size."""
    heap, keys, size = np.empty(len(bounds), np.int64), np.empty(len(bounds)), _ZERO
    for c in range(len(bounds)):
        if bounds[c] <= high and bounds[c] > low:
            heap[size], keys[size] = c, bounds[c]
            size += 1
    for place in range(size // 2 - 1, -1, -1):
        _sift_down(heap, keys, size, place)
    return heap, keys, size


@kernel
def _sift_down(heap: NDArray, keys: NDArray, size: int, place: int) -> None:
    item, key = heap[place], keys[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += keys[np.uint64(min(child + 1, size - 1))] < keys[np.uint64(child)]
        if key <= keys[np.uint64(child)]:
            break
        here, below = np.uint64(place), np.uint64(child)
        heap[here], keys[here], place = heap[below], keys[below], child
    heap[place], keys[place] = item, key
