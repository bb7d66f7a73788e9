"""Distances of all pairs or of given ones, with no pruning, in bounded tasks."""

import warnings
from collections.abc import Iterator
from functools import partial
from operator import getitem
from typing import Any
from uuid import uuid4

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn import get_config

from skpref._compile import kernel
from skpref._compile._lanes import padded
from skpref._parallel import n_workers, run_tasks, with_progress
from skpref.wmd._input._bags import Bags, frozen
from skpref.wmd._search._index import distinct
from skpref.wmd._transport._costs import all_costs, fill_costs, floors_of
from skpref.wmd._transport._distance import (
    RWMD,
    RWMD_ONE_SIDED,
    WCD,
    WMD,
    exact_distance,
    relaxed_distance,
)

# Queries in a task that solves every pair: few, so that the workers finish together.
EXHAUSTIVE_ROWS = 8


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
    if metric == WCD:  # A few rows at a time, so that Ctrl-C works.
        a, b = queries.centroids(), documents.centroids()
        blocks = even_blocks(len(rows), 64, 1)
        results: Iterator[NDArray] = (all_costs(a[block], b) for block in blocks)
    else:
        blocks = even_blocks(len(rows), EXHAUSTIVE_ROWS, n_jobs)
        shared, size = sent_once(documents, n_jobs), table_bytes()
        tasks = (
            (metric, queries.select(block).compact(), shared, upper * (block + 1), size)
            for block in blocks
        )
        results = run_tasks(_solve_block, tasks, n_jobs)
        results = with_progress(results, [*map(len, blocks)], "query", verbose)
    for block, values in zip(blocks, results, strict=True):
        out[np.ix_(rows[block], columns)] = values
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


def _solve_block(
    metric: int,
    queries: Bags,
    documents: Bags,
    firsts: NDArray,
    max_bytes: float,
    stop: NDArray,
) -> NDArray:
    """Solve each query from its one of `firsts` on, and leave zeros before that."""
    out = np.zeros((queries.n_documents, documents.n_documents))
    for row in np.flatnonzero(firsts < documents.n_documents).tolist():
        query = queries.select(np.array([row]))
        columns = np.arange(firsts[row], documents.n_documents)
        out[row, columns] = solve_all(
            metric, query, documents, columns, max_bytes, stop
        )
    return out


def solve_all(
    metric: int,
    query: Bags,
    documents: Bags,
    columns: NDArray,
    max_bytes: float,
    stop: NDArray,
) -> NDArray:
    """Return the distances from one query to the documents in these `columns`.

    Documents share a table of the costs from their words to the query's. With its
    floor, a cost takes ten bytes.
    """
    query, width, done = query.frozen(), padded(len(query.words)), 0
    out = np.full(len(columns), np.inf)
    for part in documents.split(columns, max_bytes / 10 / width):
        if stop[0]:
            break
        bags = documents.select(part).frozen()
        used, rows = bags.vocabulary()
        table = np.zeros((len(used), width))
        fill_costs(bags.vectors, frozen(used), query.vectors, query.words, table)
        out[done : done + len(part)] = _solve_row(
            metric, table, bags.starts, rows, bags.masses, query.masses, stop
        )
        done += len(part)
        del table  # Before the next one is made.
    return out


@kernel
def _solve_row(
    metric: int,
    table: NDArray,
    starts: NDArray,
    rows: NDArray,
    masses: NDArray,
    query: NDArray,
    stop: NDArray,
) -> NDArray:
    """Solve a `query` against documents whose words are `rows` of the `table`."""
    out, floors = np.empty(len(starts) - 1), floors_of(table, len(query))
    for d in range(len(out)):
        if stop[0]:
            break
        own, a = rows[starts[d] : starts[d + 1]], masses[starts[d] : starts[d + 1]]
        if metric == WMD:
            out[d] = exact_distance(table, floors, own, a, query, None, np.inf, stop)
        else:
            out[d] = relaxed_distance(table, own, a, query, metric == RWMD)
    return out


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
    # A task has half a million costs: few, so that the workers finish together.
    max_rows = max(int(2**19 / (left.lengths * right.lengths).mean()), 1)
    blocks = [firsts[rows] for rows in even_blocks(len(firsts), max_rows, n_jobs)]
    tasks = (
        (metric, left.select(rows).compact(), right.select(rows).compact())
        for rows in blocks
    )
    results = run_tasks(_paired_block, tasks, n_jobs)
    sizes = [len(rows) for rows in blocks]
    solved = np.concatenate(list(with_progress(results, sizes, "pair", verbose)))
    out[usable] = solved[sets]
    return out


def _paired_block(metric: int, left: Bags, right: Bags, stop: NDArray) -> NDArray:
    if metric == WCD:
        return np.linalg.norm(left.centroids() - right.centroids(), axis=1)
    return _solve_pairs(metric, left.frozen(), right.frozen(), stop)


@kernel
def _solve_pairs(metric: int, left: Bags, right: Bags, stop: NDArray) -> NDArray:
    out = np.empty(len(left.starts) - 1)
    for d in range(len(out)):
        if stop[0]:
            break
        a = slice(right.starts[d], right.starts[d + 1])
        b = slice(left.starts[d], left.starts[d + 1])
        rows, columns = right.words[a], left.words[b]
        table = np.zeros((len(rows), padded(len(columns))))
        fill_costs(right.vectors, rows, left.vectors, columns, table)
        document = np.array([0, len(rows)]), np.arange(len(rows)), right.masses[a]
        out[d] = _solve_row(metric, table, *document, left.masses[b], stop)[0]
    return out


def table_bytes() -> float:
    """Return the memory for one task's tables. More than 256 MiB gains no speed."""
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
        return client.submit(partial(getitem, [value], 0), key=f"index-{uuid4()}")
