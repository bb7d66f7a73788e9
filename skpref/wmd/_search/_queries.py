"""A whole search: merge identical queries, share out blocks and gather the matches."""

import numpy as np
from numpy.typing import NDArray

from skpref._memory import usable_bytes
from skpref._parallel import run_task, run_tasks, with_progress
from skpref.wmd._input._bags import Bags
from skpref.wmd._search._blocks import search_block
from skpref.wmd._search._copies import distinct
from skpref.wmd._search._index import Index
from skpref.wmd._search._matches import Matches, Request
from skpref.wmd._search._prune import STAGES
from skpref.wmd._search._room import (
    block_bytes,
    check_room,
    even_blocks,
    sent_once,
)

# Queries share most of their words, so the larger a block, the less work for each.
# Solving every pair gains nothing by that, and small blocks keep the workers even.
_MAX_ROWS, _MAX_EXHAUSTIVE_ROWS = 512, 8
# A match is a row and a distance, which are held up to three times on the way out.
_MATCH_BYTES = 48
# A sample with this many matches tells the number of all to within about a tenth.
_ENOUGH_MATCHES = 200
# A query with fewer pairs of words than this takes under a second, so it runs in the
# calling thread, where Ctrl-C cannot stop it.
_BRIEF = 2**22
_NEVER = np.zeros(1, dtype=bool)


def search(
    queries: Bags | None,
    index: Index,
    request: Request,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[Matches, dict[str, int]]:
    """Return each query's matches, and how many pairs ended at each stage.

    Without `queries`, each row of the index is one, and is not its own match.
    """
    own = None
    wanted = _effective(request, index, spare=int(queries is None))
    considered = wanted.m or index.n_rows
    if queries is None:
        own, documents = index.all_rows()
        rows, sets = np.unique(documents, return_inverse=True)
        found, tally = _run(index.documents, rows, sets, index, wanted, n_jobs, verbose)
        found = found.without(own, request.k)
        tally[-1] -= len(rows)
    elif queries.n_documents == 1 and not verbose and _is_brief(queries, index, wanted):
        found, tally = search_block(queries, index, wanted, block_bytes(), _NEVER)
    else:
        found, tally = _run(queries, *distinct(queries), index, wanted, n_jobs, verbose)
    n_queries = len(found.starts) - 1
    stats = {"prefetch": n_queries * (index.n_rows - considered)}
    stats |= zip(STAGES, tally.tolist(), strict=True)
    n_pairs = n_queries * (index.n_rows - (own is not None))
    return found, stats | {"identical": n_pairs - sum(stats.values())}


def _is_brief(query: Bags, index: Index, request: Request) -> bool:
    share = (request.m or index.n_rows) / index.n_rows
    return len(query.words) * len(index.words) * share < _BRIEF


def _effective(request: Request, index: Index, spare: int) -> Request:
    """Ask for `spare` more matches, and drop an `m` that does not apply."""
    if request.k is None:
        return request._replace(m=None)
    m = max(request.m or index.n_rows, request.k) + spare
    applies = m < index.n_rows and request.algorithm not in ("exhaustive", "rwmd")
    return request._replace(k=request.k + spare, m=m if applies else None)


def _run(
    queries: Bags,
    rows: NDArray,
    sets: NDArray,
    index: Index,
    request: Request,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[Matches, NDArray]:
    """Search once for each of these `rows` of `queries`, and answer ``rows[sets]``."""
    if request.k is None:
        _check_matches(_estimated_matches(queries, rows[sets], index, request), request)
    else:
        _check_matches(len(sets) * request.k, request)
    copies = np.bincount(sets)
    max_rows = _MAX_EXHAUSTIVE_ROWS if request.algorithm == "exhaustive" else _MAX_ROWS
    blocks, budget = even_blocks(len(rows), max_rows, n_jobs), block_bytes()
    n_jobs = n_jobs if len(blocks) > 1 else 1
    shared = sent_once(index, n_jobs)
    tasks = (
        (queries.select(rows[block]).compact(), shared, request, budget)
        for block in blocks
    )
    results = run_tasks(search_block, tasks, n_jobs)
    sizes = [int(copies[block].sum()) for block in blocks]
    results = with_progress(results, sizes, "query", verbose)
    parts, tally, n_matches = [], np.zeros(len(STAGES), np.int64), 0
    for block, (part, stages) in zip(blocks, results, strict=True):
        parts.append(part)
        tally += stages
        n_matches += part.counts @ copies[block]
        _check_matches(n_matches, request)
    found = Matches.join(parts)
    in_place = np.array_equal(sets, np.arange(len(rows)))
    return found if in_place else found.select(sets), tally


def _estimated_matches(
    queries: Bags, rows: NDArray, index: Index, request: Request
) -> float:
    """Estimate the matches within a radius from samples; zero if they surely fit."""
    n_pairs = len(rows) * index.n_rows
    fitting_share = usable_bytes() / _MATCH_BYTES / max(n_pairs, 1)
    if fitting_share >= 1:
        return 0
    rng, size, (_, documents) = np.random.default_rng(0), 16, index.all_rows()
    while True:
        asked = queries.select(rng.choice(rows, size)).compact()
        sample = index.documents.select(rng.choice(documents, size)).compact()
        part = Index.build(sample, np.arange(size))
        found, _ = run_task(search_block, asked, part, request, block_bytes())
        if max(len(found.rows), fitting_share * size**2) >= _ENOUGH_MATCHES:
            return n_pairs * len(found.rows) / size**2
        size *= 2


def _check_matches(n_matches: float, request: Request) -> None:
    setting = "radius" if request.k is None else "k"
    remedy = f"Lower {setting}, or pass fewer documents at a time."
    check_room(n_matches, _MATCH_BYTES, "neighbours", remedy)
