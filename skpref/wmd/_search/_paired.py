"""Distances of given pairs of documents."""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import padded
from skpref._parallel import run_tasks, with_progress
from skpref.wmd._input._bags import Bags
from skpref.wmd._search._copies import distinct
from skpref.wmd._search._room import even_blocks
from skpref.wmd._transport._costs import exact_costs
from skpref.wmd._transport._distance import (
    RWMD,
    WCD,
    WMD,
    each_row,
    exact_distance,
    relaxed_distance,
)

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
