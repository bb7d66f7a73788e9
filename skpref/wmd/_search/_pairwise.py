"""Distances of every pair of documents, in blocks of bounded size."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn import get_config

from skpref._compile import kernel
from skpref._compile._lanes import padded
from skpref._memory import require_memory
from skpref._parallel import n_workers, run_tasks, with_progress
from skpref.wmd._input._bags import Bags, frozen
from skpref.wmd._search._index import distinct
from skpref.wmd._transport._costs import all_costs, exact_costs
from skpref.wmd._transport._distance import (
    RWMD,
    RWMD_ONE_SIDED,
    WCD,
    WMD,
    each_row,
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


# Pairs of words in one task: few, so that the workers finish together.
_MAX_WORD_PAIRS = 2**19


def paired_distances(
    metric: int, left: Bags, right: Bags, n_jobs: int | None, verbose: bool
) -> NDArray:
    """Return the distance from each bag in `left` to the same one in `right`.

    It is infinite if either is empty.
    """
    out = np.full(left.n_documents, np.inf)
    usable = np.flatnonzero(left.lengths * right.lengths)
    if len(usable) == 0:
        return out
    left, right = left.select(usable), right.select(usable)
    kinds = distinct(left)[1] * len(usable) + distinct(right)[1]
    _, firsts, sets = np.unique(kinds, return_index=True, return_inverse=True)
    max_rows = max(int(_MAX_WORD_PAIRS / (left.lengths * right.lengths).mean()), 1)
    blocks = [firsts[rows] for rows in even_blocks(len(firsts), max_rows, n_jobs)]
    tasks = (
        (metric, left.select(rows).compact(), right.select(rows).compact())
        for rows in blocks
    )
    results = run_tasks(_solve_pairs, tasks, n_jobs)
    sizes = [len(rows) for rows in blocks]
    solved = np.concatenate(list(with_progress(results, sizes, "pair", verbose)))
    out[usable] = solved[sets]
    return out


def _solve_pairs(metric: int, left: Bags, right: Bags, stop: NDArray) -> NDArray:
    if metric == WCD:
        return np.linalg.norm(left.centroids() - right.centroids(), axis=1)
    left, right = left.frozen(), right.frozen()
    if metric == WMD:
        return _exact_pairs(left, right, stop)
    return _relaxed_pairs(left, right, metric == RWMD, stop)


@kernel
def _exact_pairs(left: Bags, right: Bags, stop: NDArray) -> NDArray:
    out = np.empty(len(left.starts) - 1)
    for d in range(len(out)):
        if stop[0]:
            break
        cost, document, query = _pair(left, right, d)
        out[d] = exact_distance(cost, each_row(cost), document, query, None, stop)
    return out


@kernel
def _relaxed_pairs(left: Bags, right: Bags, two_sided: bool, stop: NDArray) -> NDArray:
    out = np.empty(len(left.starts) - 1)
    for d in range(len(out)):
        if stop[0]:
            break
        cost, document, query = _pair(left, right, d)
        out[d] = relaxed_distance(cost, document, query, two_sided)
    return out


@kernel
def _pair(left: Bags, right: Bags, d: int) -> tuple[NDArray, NDArray, NDArray]:
    """Return the costs of pair `d`, and the masses of their rows and columns."""
    a = slice(left.starts[d], left.starts[d + 1])
    b = slice(right.starts[d], right.starts[d + 1])
    rows, columns = right.words[b], left.words[a]
    cost = exact_costs(right.vectors, rows, left.vectors, columns, padded(len(columns)))
    return cost, right.masses[b], left.masses[a]


def block_bytes() -> float:
    """Return the room for one task's tables. More than 256 MiB gains no speed."""
    return min(get_config()["working_memory"], 256) * 2.0**20


def even_blocks(n_rows: int, max_rows: int, n_jobs: int | None) -> list[NDArray]:
    """Split ``range(n_rows)`` into blocks that the workers can share equally."""
    if n_rows < 2:
        return [np.arange(1)] * n_rows
    workers = n_workers(n_jobs)
    n_blocks = workers * -(-n_rows // (max_rows * workers))
    return np.array_split(np.arange(n_rows), min(n_blocks, n_rows))


def sent_once(value: Any, n_jobs: int | None) -> Any:
    """Return what to give every task in place of `value`, which is large.

    Threads share it, and joblib maps its arrays for processes. For Dask it becomes a
    task's result: each worker fetches that once, and unlike scattered data it can be
    made again if a worker dies.
    """
    client = getattr(get_active_backend(prefer="threads")[0], "client", None)
    if client is None or n_workers(n_jobs) == 1:
        return value
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_itself, value), key=f"index-{uuid4()}")


def _itself(value: Any) -> Any:
    return value


def check_room(n_items: float, item_bytes: int, items: str, remedy: str) -> None:
    """Refuse a result that cannot fit, before the system ends the process for it."""
    result = f"A result of about {n_items:,.0f} {items}"
    require_memory(n_items * item_bytes, result, remedy)
