"""Best-first search: tighten the least lower bound until all exceed the cutoff.

The cutoff is the radius, or the k-th least distance so far. This is the prefetch and
prune of Kusner et al. (2015), with a chain of ever tighter lower bounds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.wmd._search._bounds import (
    document_side_bounds,
    find_same_words,
    nearest_costs,
    padded_masses,
    query_side_bound,
    row_minima,
    unshared_bound,
)
from skpref.wmd._transport._costs import exact_costs
from skpref.wmd._transport._distance import each_row, exact_distance, relaxed_distance
from skpref.wmd._transport._lazy import cost_floors

# The last thing computed for a pair. Each costs several times the one before.
STAGES = ("rwmd_one_sided", "rwmd", "dual", "sinkhorn", "solved")
_ONE_SIDED, _TWO_SIDED, _DUAL, _SINKHORN, _SOLVED = range(5)
# A candidate's steps towards its WMD, as (stage, Sinkhorn rounds).
_STEPS = np.array(
    [
        (_ONE_SIDED, 0),
        (_TWO_SIDED, 0),
        (_DUAL, 0),
        (_SINKHORN, 1),
        (_SINKHORN, 5),
        (_SOLVED, 0),
    ]
)
_ONE_ROUND = 3
# Covers the double-precision rounding of masses and sums; costs are below 2**16 steps.
_SLACK = 1e-6
# Candidates enter the queue by ranges of their lower bounds, which begin above this.
_NEVER_QUEUED = -1.0
# The candidates with the least bounds are searched first, and the cutoff that they set
# keeps most others out of the queue. A sample of one in `_SAMPLE_EVERY`, taken
# `_N_SAMPLES` times, selects about 500.
_SAMPLE_EVERY, _N_SAMPLES = 256, 4


class Query(NamedTuple):
    """One bag, which puts ``masses[j]`` on ``vectors[words[j]]``, and its limit.

    No document further than the last of `best` is wanted. If `tightens`, distances
    that are found enter `best`, which stays sorted.
    """

    vectors: NDArray
    words: NDArray
    masses: NDArray
    best: NDArray
    tightens: bool


class Tile(NamedTuple):
    """The candidates, as in ``Bags``, and how to read the floors to their words."""

    vectors: NDArray
    starts: NDArray
    words: NDArray
    masses: NDArray
    slots: NDArray  # The row of the table for each entry of `words`.
    vocabulary: NDArray  # The row of `vectors` for each row of the table.
    removed: NDArray  # The candidates to pass over.
    step: float
    error: float  # The floors' `rounding_error`.


# A kernel for each distance, so that a search compiles only the one that it uses.
@kernel
def search_wmd(
    lazy: bool | None,
    query: Query,
    tile: Tile,
    table: NDArray,
    tally: NDArray,
    stop: NDArray,
) -> NDArray:
    """Return each candidate's WMD, or NaN if that is proven beyond the limit.

    `tally` counts the candidates that end at each of ``STAGES``. Unless `lazy` is None,
    exact costs are computed only where a plan may use them.
    """
    vectors, words, query_masses, best, tightens = query
    starts, slots, masses = tile.starts, tile.slots, tile.masses
    nearest, demand = row_minima(table), padded_masses(query_masses, table.shape[1])
    same_words = find_same_words(
        table, nearest, vectors, words, tile.vectors, tile.vocabulary
    )
    first_bounds = document_side_bounds(starts, slots, masses, nearest)
    n, high = len(first_bounds), _first_pass_limit(first_bounds)
    out, steps = np.full(n, np.nan), np.zeros(n, np.int8)
    for place in range(len(tile.removed)):
        first_bounds[tile.removed[place]] = _NEVER_QUEUED
    tally[_ONE_SIDED] += n - len(tile.removed)
    low, cutoff = _NEVER_QUEUED, best[-1] / tile.step + _SLACK
    while low < cutoff:
        heap, bounds, size = _queue(first_bounds, low, min(high, cutoff))
        low, high = high, np.inf
        while size and bounds[0] <= cutoff and not stop[0]:
            c = heap[0]
            start, end = span = starts[c], starts[c + 1]
            tally[_STEPS[steps[c], 0]] -= 1
            # Until k are solved, the first after one round is most likely a neighbour.
            steps[c] += 2 if steps[c] == _ONE_ROUND and cutoff == np.inf else 1
            stage, n_rounds = _STEPS[steps[c], 0], _STEPS[steps[c], 1]
            tally[stage] += 1
            if stage == _TWO_SIDED:
                bound = query_side_bound(table, slots, start, end, demand)
            elif stage != _SOLVED:
                bound = unshared_bound(
                    table,
                    same_words,
                    slots,
                    masses,
                    span,
                    query_masses,
                    n_rounds,
                    cutoff,
                )
            else:
                points = tile.vectors, tile.words[start:end], vectors, words
                supply = masses[start:end]
                if lazy is None:
                    cost = exact_costs(*points, table.shape[1])
                    out[c] = exact_distance(
                        cost, each_row(cost), supply, query_masses, None, stop
                    )
                else:
                    cost = cost_floors(table, slots, start, tile.step, points)
                    out[c] = exact_distance(
                        cost, each_row(cost), supply, query_masses, points, stop
                    )
                if tightens:
                    cutoff = _offer(best, out[c]) / tile.step + _SLACK
                bound = np.nan
            size = _requeue(heap, bounds, size, bound, cutoff)
    return out


@kernel
def search_rwmd(
    query: Query, tile: Tile, table: NDArray, tally: NDArray, stop: NDArray
) -> NDArray:
    """Return each candidate's relaxed distance, or NaN, as `search_wmd` does."""
    vectors, words, query_masses, best, tightens = query
    starts, slots, masses = tile.starts, tile.slots, tile.masses
    nearest, demand = row_minima(table), padded_masses(query_masses, table.shape[1])
    first_bounds = document_side_bounds(starts, slots, masses, nearest)
    n, high = len(first_bounds), _first_pass_limit(first_bounds)
    out, stages = np.full(n, np.nan), np.zeros(n, np.int8)
    for place in range(len(tile.removed)):
        first_bounds[tile.removed[place]] = _NEVER_QUEUED
    tally[_ONE_SIDED] += n - len(tile.removed)
    low, cutoff = _NEVER_QUEUED, best[-1] / tile.step + _SLACK
    while low < cutoff:
        heap, bounds, size = _queue(first_bounds, low, min(high, cutoff))
        low, high = high, np.inf
        while size and bounds[0] <= cutoff and not stop[0]:
            c = heap[0]
            start, end = starts[c], starts[c + 1]
            tally[stages[c]] -= 1
            if stages[c] == _ONE_SIDED:
                stages[c] = _TWO_SIDED
                bound = query_side_bound(table, slots, start, end, demand)
            else:
                rows = tile.words[start:end]
                cost = nearest_costs(
                    table,
                    slots[start:end],
                    tile.error,
                    tile.vectors,
                    rows,
                    vectors,
                    words,
                )
                out[c] = relaxed_distance(cost, masses[start:end], query_masses, True)
                if tightens:
                    cutoff = _offer(best, out[c]) / tile.step + _SLACK
                stages[c], bound = _SOLVED, np.nan
            tally[stages[c]] += 1
            size = _requeue(heap, bounds, size, bound, cutoff)
    return out


@kernel
def _first_pass_limit(bounds: NDArray) -> float:
    """Return a limit that only the lowest few hundred bounds are within."""
    n = len(bounds)
    if n < _SAMPLE_EVERY * _N_SAMPLES:
        return np.inf
    limit = 0.0
    for sample in range(_N_SAMPLES):
        least = np.inf
        for c in range(sample * _SAMPLE_EVERY // _N_SAMPLES, n, _SAMPLE_EVERY):
            least = min(least, bounds[c])
        limit = max(limit, least)
    return limit


@kernel
def _queue(bounds: NDArray, low: float, high: float) -> tuple[NDArray, NDArray, int]:
    """Return a heap of the candidates with bounds in ``(low, high]``, keys and size."""
    heap, keys, size = np.empty(len(bounds), np.int64), np.empty(len(bounds)), 0
    for c in range(len(bounds)):
        if bounds[c] <= high and bounds[c] > low:
            heap[size], keys[size] = c, bounds[c]
            size += 1
    for place in range(size // 2 - 1, -1, -1):
        _sift_down(heap, keys, size, place)
    return heap, keys, size


@kernel
def _requeue(
    heap: NDArray, bounds: NDArray, size: int, bound: float, cutoff: float
) -> int:
    """Update the top's bound, or pop it if that is too high or NaN; return the size."""
    if bound <= cutoff:
        bounds[0] = max(bounds[0], bound)
    else:
        size -= 1
        heap[0], bounds[0] = heap[size], bounds[size]
    _sift_down(heap, bounds, size, 0)
    return size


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


@kernel
def _offer(best: NDArray, distance: float) -> float:
    """Insert into the sorted least distances, and return the last of them."""
    for place in range(len(best)):
        if distance < best[place]:
            distance, best[place] = best[place], distance
    return best[-1]
