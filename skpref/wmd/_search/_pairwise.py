"""Distances of every pair of documents, in blocks of bounded size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._parallel import run_tasks, with_progress
from skpref.wmd._input._bags import Bags, frozen
from skpref.wmd._search._copies import distinct
from skpref.wmd._search._room import block_bytes, even_blocks, sent_once
from skpref.wmd._transport._costs import all_costs, exact_costs
from skpref.wmd._transport._distance import (
    RWMD,
    RWMD_ONE_SIDED,
    WCD,
    WMD,
    exact_distance,
    relaxed_distance,
)
from skpref.wmd._transport._floors import padded_length

# Queries in one task: few, so that the workers finish together and the bar moves.
_MAX_ROWS = 8
# Centroids are compared with this many at a time, so that Ctrl-C works.
_CENTROID_ROWS = 64


def all_distances(
    metric: int, left: Bags, right: Bags, n_jobs: int | None, verbose: bool
) -> NDArray:
    """Return each distance, infinite for an empty bag. `left` may be `right` itself."""
    out = np.full((left.n_documents, right.n_documents), np.inf)
    queries, rows, row_origins = _originals(left)
    documents, columns, column_origins = _originals(right)
    if len(rows) == 0 or len(columns) == 0:
        return out
    upper = left is right and metric != RWMD_ONE_SIDED
    if metric == WCD:
        blocks = _centroid_blocks(queries.centroids(), documents.centroids())
    else:
        blocks = _distance_blocks(metric, queries, documents, upper, n_jobs, verbose)
    for part, values in blocks:
        out[np.ix_(rows[part], columns)] = values
    for row in rows if upper else ():
        out[row:, row] = out[row, row:]
    if len(rows) * len(columns) < out.size:
        for row, origin in enumerate(row_origins):
            out[row] = out[origin, column_origins]
    return out


def _originals(bags: Bags) -> tuple[Bags, NDArray, NDArray]:
    """Return the distinct usable bags, their rows, and each row's first equal."""
    usable, origins = np.flatnonzero(bags.lengths), np.arange(bags.n_documents)
    firsts, sets = distinct(bags.nonempty())
    origins[usable] = usable[firsts[sets]]
    return bags.select(usable[firsts]), usable[firsts], origins


def _centroid_blocks(
    left: NDArray, right: NDArray
) -> Iterator[tuple[NDArray, NDArray]]:
    for rows in even_blocks(len(left), _CENTROID_ROWS, 1):
        yield rows, all_costs(left[rows], right)


def _distance_blocks(
    metric: int,
    queries: Bags,
    documents: Bags,
    upper: bool,
    n_jobs: int | None,
    verbose: bool,
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield blocks of query rows with their distances to all documents.

    With `upper`, only documents after the query's own index are solved, and the
    other entries are zero. No bag may be empty.
    """
    blocks = even_blocks(queries.n_documents, _MAX_ROWS, n_jobs)
    budget = block_bytes()
    shared = sent_once(documents, n_jobs)
    tasks = (
        (metric, queries.select(rows).compact(), shared, upper * (rows + 1), budget)
        for rows in blocks
    )
    results = run_tasks(_solve_block, tasks, n_jobs)
    sizes = [len(rows) for rows in blocks]
    return zip(blocks, with_progress(results, sizes, "query", verbose), strict=True)


def _solve_block(
    metric: int,
    queries: Bags,
    documents: Bags,
    firsts: NDArray,
    budget: float,
    stop: NDArray,
) -> NDArray:
    out = np.zeros((queries.n_documents, documents.n_documents))
    for row in np.flatnonzero(firsts < documents.n_documents):
        query = queries.select(np.array([row]))
        first = firsts[row]
        out[row, first:] = solve_query(metric, query, documents, first, budget, stop)
    return out


def solve_query(
    metric: int,
    query: Bags,
    documents: Bags,
    first: int,
    budget: float,
    stop: NDArray,
) -> NDArray:
    """Return one query's distances to documents from `first` on, in `budget` bytes."""
    out = np.empty(documents.n_documents)
    per_word = np.float64().itemsize * padded_length(len(query.words))
    for columns in documents.split(np.arange(first, len(out)), budget / per_word):
        if stop[0]:
            break
        out[columns] = _solve_row(metric, query, documents.select(columns), stop)
    return out[first:]


def _solve_row(metric: int, query: Bags, documents: Bags, stop: NDArray) -> NDArray:
    """Choose the kernel here, so that only the one in use is compiled."""
    used, slots = documents.vocabulary()
    query = query.frozen()
    vectors, width = frozen(documents.vectors), padded_length(len(query.words))
    table = exact_costs(vectors, frozen(used), query.vectors, query.words, width)
    over_table = documents._replace(vectors=table, words=slots).frozen()
    if metric == WMD:
        return _exact_row(over_table, query.masses, stop)
    return _relaxed_row(over_table, query.masses, metric == RWMD, stop)


@kernel
def _exact_row(documents: Bags, query: NDArray, stop: NDArray) -> NDArray:
    """Solve documents whose "vectors" are their words' costs to the query's words."""
    table, starts, slots, masses = documents
    out = np.empty(len(starts) - 1)
    for d in range(len(out)):
        if stop[0]:
            break
        span = slice(starts[d], starts[d + 1])
        out[d] = exact_distance(table, slots[span], masses[span], query, None, stop)
    return out


@kernel
def _relaxed_row(
    documents: Bags, query: NDArray, two_sided: bool, stop: NDArray
) -> NDArray:
    """Return the relaxed distances of documents given as for `_exact_row`."""
    table, starts, slots, masses = documents
    out = np.empty(len(starts) - 1)
    for d in range(len(out)):
        if stop[0]:
            break
        span = slice(starts[d], starts[d + 1])
        cost = _gather(table, slots[span])
        out[d] = relaxed_distance(cost, masses[span], query, two_sided)
    return out


@kernel
def _gather(table: NDArray, rows: NDArray) -> NDArray:
    out = np.empty((len(rows), table.shape[1]))
    for i in range(len(rows)):
        row = rows[i]
        for j in range(table.shape[1]):
            out[i, j] = table[row, j]
    return out
