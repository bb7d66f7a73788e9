"""A search for a vote alone, which can often be proven unanimous with few distances.

The distance between centroids bounds WMD from below. So if any `k` documents are nearer
than the centroids of all classes but one, the vote is unanimous, and they stand in for
the `k` nearest. Under supervision most articles are settled so, which is over three
times as fast (benchmarks/serving.py).
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances_chunked

from skpref.wmd._input._bags import Bags
from skpref.wmd._search._index import Index
from skpref.wmd._search._queries import Matches, Request, search


def voters(
    queries: Bags,
    index: Index,
    request: Request,
    n_jobs: int | None,
    verbose: bool,
    classes: NDArray,
) -> tuple[Matches, dict[str, int]]:
    """Return matches that vote as those of `search` do, given each row's class."""
    k, n = request.k or 1, queries.n_documents
    # One query costs about as much as the centroids of some hundreds of documents.
    pays = queries.are_long and n > max(index.n_rows / 200, 1)
    if not pays or request.algorithm in ("exhaustive", "rwmd"):
        return search(queries, index, request, n_jobs, verbose)
    rows, documents = index.all_rows()
    classes, centroids = classes[rows], index.documents.centroids()[documents]

    def rivals(table: NDArray, _: int) -> NDArray:
        """Return how far the second class is, or 0 if it is among the `k` nearest."""
        own = classes == classes[table.argmin(axis=1), None]
        least = table.min(axis=1, where=~own, initial=np.inf)
        least -= 1e-6 * index.longest_word  # Far more than the table's rounding.
        return np.where((table < least[:, None]).sum(axis=1) >= k, least, 0)

    def nearest(bags: Bags, among: Index, k: int, m: int | None) -> tuple:
        wanted = request._replace(k=k, m=m)
        return search(bags, among, wanted, n_jobs, verbose)[0].tables(k)

    parts = pairwise_distances_chunked(
        queries.centroids(), centroids, reduce_func=rivals, working_memory=32
    )
    limits = np.concatenate(list(parts))
    distances, voting = np.full((n, k), np.inf), np.empty((n, k), np.int64)
    if len(asked := np.flatnonzero(limits)):
        # By the triangle inequality, one distance to the most central document of a
        # class bounds the distances to all those around it.
        means = pd.DataFrame(centroids).groupby(classes).transform("mean")
        central = (means - centroids).pow(2).sum(axis=1).groupby(classes).idxmin()
        hubs = index.remove(np.delete(rows, central))
        steps, reached = nearest(queries.select(asked), hubs, 1, 1)
        used, places = np.unique(index.documents_at(reached[:, 0]), return_inverse=True)
        radii, around = nearest(index.documents.select(used), index, k, k)
        distances[asked], voting[asked] = steps + radii[places], around[places]
    # Then try the shorter half of each class, which is sooner solved, and then all.
    ranks = pd.Series(index.documents.lengths[documents]).groupby(classes).rank("first")
    long = rows[ranks > np.maximum(np.bincount(classes)[classes] / 2, 2 * k)]
    for pool, m, tried in (index.remove(long), k, limits > 0), (index, request.m, True):
        if len(asked := np.flatnonzero(tried & (distances[:, -1] >= limits))):
            distances[asked], voting[asked] = nearest(queries.select(asked), pool, k, m)
    return Matches(k * np.arange(n + 1), voting.ravel(), distances.ravel()), {}
