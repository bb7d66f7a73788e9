"""Lower bounds on WMD, from lower bounds on the distances between words.

Those are the floors of ``_floors.py``, and all bounds are in its steps. A query's table
of them has a row for each word of the documents, and a column for each of the query.
The two one-sided bounds are the relaxed WMD of Kusner et al. (2015).
"""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import (
    LANES,
    convert,
    greater,
    lesser,
    load,
    lowest,
    spread,
    store,
    total,
)
from skpref.wmd._transport._costs import exact_costs
from skpref.wmd._transport._duals import dual_bound
from skpref.wmd._transport._floors import HIGHEST

# Less unshared mass than this may be rounding alone, and bounds nothing.
_NO_MASS = 1e-9
# Running totals are kept for `_RUN` words at a time, as integers: a step is `_PARTS`.
_RUN, _PARTS = 2048, 2.0**16


@kernel
def row_minima(table: NDArray) -> NDArray:
    """Return each document word's floor to its nearest query word, in ``_PARTS``."""
    n_words, width = table.shape
    nearest = np.empty(n_words)
    for word in range(n_words):
        least = spread(HIGHEST)
        for j in range(0, width, LANES):
            least = lesser(least, load(table, word * width + j))
        nearest[word] = lowest(least) * _PARTS
    return nearest


@kernel
def find_same_words(
    table: NDArray,
    nearest: NDArray,
    query_vectors: NDArray,
    query_words: NDArray,
    vectors: NDArray,
    words: NDArray,
) -> NDArray:
    """For each document word, find a query word with the same vector, or -1."""
    same_words = np.full(len(words), -1, np.int32)
    for word in range(len(words)):
        if nearest[word] > 0:
            continue
        for j in range(len(query_words)):
            if table[word, j] > 0:
                continue
            for t in range(vectors.shape[1]):
                if vectors[words[word], t] != query_vectors[query_words[j], t]:
                    break
            else:
                same_words[word] = j
                break
    return same_words


@kernel
def document_side_bounds(
    starts: NDArray, slots: NDArray, masses: NDArray, nearest: NDArray
) -> NDArray:
    """Bound each document's cost of moving each word to its `nearest` query word.

    A loop for each short document would end at an unpredictable branch. So one total
    runs over all words, in integers that are rounded down, and is read at each start.
    """
    bounds, totals = np.empty(len(starts) - 1), np.empty(_RUN, np.int64)
    d, running, before = 0, np.int64(0), np.int64(0)
    for first in range(0, len(slots), _RUN):
        size = min(len(slots) - first, _RUN)
        for i in range(size):
            s = np.uint64(first + i)
            running += np.int64(masses[s] * nearest[np.uint64(slots[s])])
            totals[i] = running
        while d < len(bounds) and starts[d + 1] <= first + size:
            after = totals[np.uint64(starts[d + 1] - first - 1)]
            bounds[d], before = (after - before) / _PARTS, after
            d += 1
    return bounds


@kernel
def query_side_bound(
    table: NDArray, slots: NDArray, start: int, end: int, demand: NDArray
) -> float:
    """Bound the cost of moving each query word to its nearest of ``slots[start:end]``.

    `demand` holds the query's masses, padded with zeros.
    """
    width = table.shape[1]
    costs = spread(0.0)
    for j in range(0, width, LANES):
        least = spread(HIGHEST)
        for s in range(start, end):
            least = lesser(least, load(table, slots[np.uint64(s)] * width + j))
        costs += convert(least, np.float64) * load(demand, j)
    return total(costs)


@kernel
def unshared_bound(
    table: NDArray,
    same_words: NDArray,
    slots: NDArray,
    masses: NDArray,
    span: tuple[int, int],
    query_masses: NDArray,
    n_rounds: int,
    cutoff: float,
) -> float:
    """Bound the transport of the mass that the two documents do not share.

    The document is that `span` of `slots` and `masses`.
    """
    width, (start, end) = table.shape[1], span
    places, supply = np.empty(end - start, np.int64), np.empty(end - start)
    demand = padded_masses(query_masses, width)
    n, unshared = 0, 0.0
    for i in range(start, end):
        slot, mass = np.uint64(slots[i]), masses[i]
        if same_words[slot] >= 0:
            shared = min(mass, demand[same_words[slot]])
            demand[same_words[slot]] -= shared
            mass -= shared
        places[n], supply[n] = slots[i] * width, mass
        unshared += mass
        n += mass > 0
    if unshared < _NO_MASS:
        return 0.0
    if n_rounds == 0:
        return _reduction_bound(table, places, n, supply, demand)
    cost = np.empty((n, width), np.float32)
    for i in range(n):
        for j in range(0, width, LANES):
            store(cost, i * width + j, convert(load(table, places[i] + j), np.float32))
    return dual_bound(cost, supply, demand, n_rounds, cutoff)[0]


@kernel
def padded_masses(masses: NDArray, width: int) -> NDArray:
    """Return a copy that is padded with zeros."""
    out = np.zeros(width)
    for j in range(len(masses)):
        out[j] = masses[j]
    return out


@kernel
def _reduction_bound(
    table: NDArray, places: NDArray, n: int, supply: NDArray, demand: NDArray
) -> float:
    """Return the dual value of a row and column reduction, as in the Hungarian method.

    Each row's potential is its least cost, and then each column's is its least reduced
    cost; or columns go first. Both are feasible in exact integers, so the larger value
    is a lower bound. The `n` rows start at `places`.
    """
    width = len(demand)
    absent, by_column = np.empty(width, np.uint16), np.full(width, HIGHEST)
    least_reduced, by_row = np.full(width, HIGHEST), np.empty(n, np.uint16)
    for j in range(width):
        absent[j] = 0 if demand[j] > 0 else HIGHEST
    for i in range(n):
        least, place = spread(HIGHEST), places[i]
        for j in range(0, width, LANES):
            floors = load(table, place + j)
            least = lesser(least, greater(floors, load(absent, j)))
            store(by_column, j, lesser(load(by_column, j), floors))
        by_row[i] = lowest(least)
    rows_first = columns_first = 0.0
    for i in range(n):
        least, place, shift = spread(HIGHEST), places[i], spread(by_row[i])
        for j in range(0, width, LANES):
            floors = load(table, place + j)
            store(least_reduced, j, lesser(load(least_reduced, j), floors - shift))
            least = lesser(least, greater(floors - load(by_column, j), load(absent, j)))
        rows_first += supply[i] * by_row[i]
        columns_first += supply[i] * lowest(least)
    for j in range(width):
        rows_first += demand[j] * least_reduced[j]
        columns_first += demand[j] * by_column[j]
    return max(rows_first, columns_first)


@kernel
def nearest_costs(
    table: NDArray,
    slots: NDArray,
    error: float,
    left: NDArray,
    rows: NDArray,
    right: NDArray,
    columns: NDArray,
) -> NDArray:
    """Return `exact_costs`, with infinity where an entry is surely not a minimum.

    The least of each row and of each column is kept, which is all that RWMD reads.
    ``table[slots[i], j]`` is the floor of entry ``[i, j]``, and `error` is the floors'
    `rounding_error`.
    """
    n, m, width = len(rows), len(columns), table.shape[1]
    by_row, by_column = np.empty(n), np.full(width, HIGHEST)
    for i in range(n):
        least = spread(HIGHEST)
        for j in range(0, width, LANES):
            floors = load(table, slots[i] * width + j)
            least = lesser(least, floors)
            store(by_column, j, lesser(load(by_column, j), floors))
        by_row[i] = _upper_bound(lowest(least), error)
    for j in range(m):
        by_column[j] = min(_upper_bound(by_column[j], error), float(HIGHEST))
    out = np.full((n, m), np.inf)
    places, words = np.empty(m, np.int64), np.empty(m, np.int64)
    for i in range(n):
        slot, count, limit = np.uint64(slots[i]), 0, np.int64(by_row[i])
        for j in range(m):
            if table[slot, j] <= max(limit, by_column[j]):
                places[count], words[count] = j, columns[j]
                count += 1
        costs = exact_costs(right, words[:count], left, rows[i : i + 1], 1)
        for c in range(count):
            out[i, places[c]] = costs[c, 0]
    return out


@kernel
def _upper_bound(floor: int, error: float) -> float:
    """Return the most that a distance with this floor can be."""
    return np.sqrt((floor + 1.0) * (floor + 1.0) + error * error)
