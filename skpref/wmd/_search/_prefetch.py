"""Each query's `m` nearest training rows by centroid (Kusner et al. 2015)."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skpref._compile._lanes import LANES
from skpref.wmd._input._bags import Bags
from skpref.wmd._search._index import Index
from skpref.wmd._transport._costs import all_costs
from skpref.wmd._transport._floors import (
    HIGHEST,
    Codes,
    encode,
    floor_rows,
    rounding_error,
    step_for,
)

# Queries that share one scan of the centroids, and the floors computed at a time.
_QUERIES, _FLOORS = 64, 2**20


def prefetch(
    queries: Bags, index: Index, m: int, stop: NDArray
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield each query's rows, and the document that each of them is.

    Bounds from the 16-bit centroids settle most rows, and exact distances the rest.
    Equal distances go to the lower row.
    """
    centroids = queries.centroids()
    error = rounding_error(centroids.shape[1])
    for start in range(0, len(centroids), _QUERIES):
        group = centroids[start : start + _QUERIES]
        for centroid, near in zip(group, _scan(group, index, m, stop), strict=False):
            rows, places = index.rows_of(near[0])
            documents, floors = near[0][places], near[1][places]
            cut = np.partition(floors, m - 1)[m - 1]
            # The m-th distance lies between `cut` and the upper bound of that floor.
            chosen = floors <= np.hypot(cut + 1.0, error)
            if np.count_nonzero(chosen) > m:
                [unsure] = (chosen & (np.hypot(floors + 1.0, error) >= cut)).nonzero()
                chosen[unsure] = False
                kinds, kind = np.unique(documents[unsure], return_inverse=True)
                exact = index.documents.select(kinds).centroids()
                order = np.lexsort(
                    (rows[unsure], all_costs(exact, centroid[None])[kind, 0])
                )
                chosen[unsure[order[: m - np.count_nonzero(chosen)]]] = True
            yield rows[chosen], documents[chosen]


def _scan(
    centroids: NDArray, index: Index, m: int, stop: NDArray
) -> list[tuple[NDArray, NDArray]]:
    """Return for each query the documents that may be among `m`, and their floors."""
    codes, n = encode(centroids), len(index.rows)
    step = step_for(codes.norms.max(initial=index.longest_centroid))
    error, size = (
        rounding_error(centroids.shape[1]),
        _FLOORS // max(len(centroids), LANES),
    )
    near = [(np.empty(0, np.int64), np.empty(0, np.uint16))] * len(centroids)
    limits = np.full(len(centroids), HIGHEST)
    for start in range(0, n, size):
        if stop[0]:
            return []
        part = Codes(*(array[start : start + size] for array in index.centroid_codes))
        table = floor_rows(codes, part, step)
        span = index.removed_documents.searchsorted([start, start + size])
        removed = index.removed_documents[slice(*span)] - start
        for query, floors in enumerate(table):
            within = floors <= limits[query]
            within[removed] = False
            [new] = within.nonzero()
            pool = np.concatenate([near[query][1], floors[new]])
            if len(pool) == len(near[query][1]):
                continue
            if len(pool) >= m:
                cut = np.partition(pool, m - 1)[m - 1]
                limits[query] = min(np.hypot(cut + 1.0, error), HIGHEST)
            new = new[floors[new] <= limits[query]]
            old = near[query][0][near[query][1] <= limits[query]]
            near[query] = (
                np.concatenate([old, new + start]),
                pool[pool <= limits[query]],
            )
    return near
