"""A whole search: merge identical queries, share out blocks and gather the matches."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._memory import usable_bytes
from skpref._parallel import run_task, run_tasks, with_progress
from skpref.wmd._input._bags import Bags, find, frozen, spans
from skpref.wmd._search._index import Index, distinct
from skpref.wmd._search._pairwise import (
    block_bytes,
    check_room,
    even_blocks,
    sent_once,
    solve_query,
)
from skpref.wmd._search._prefetch import prefetch
from skpref.wmd._search._prune import STAGES, Query, Tile, search_rwmd, search_wmd
from skpref.wmd._search._shared import shared_tables, sharing_pays
from skpref.wmd._transport._distance import WMD
from skpref.wmd._transport._floors import (
    encode,
    floor_table,
    padded_length,
    rounding_error,
    step_for,
)

ALGORITHMS = ("prefetch_and_prune", "prefetch-and-prune", "exhaustive", "rwmd")


class Request(NamedTuple):
    """The `k` nearest among the `m` nearest by centroid, or all within `radius`."""

    algorithm: str
    k: int | None = None
    m: int | None = None
    radius: float = np.inf


class Matches(NamedTuple):
    """Each query's training rows, nearest first, from its start to the next one's."""

    starts: NDArray
    rows: NDArray
    distances: NDArray

    @classmethod
    def of(cls, rows: NDArray, distances: NDArray) -> "Matches":
        """Return the matches of one query."""
        return cls(np.array([0, len(rows)]), rows, distances)

    @classmethod
    def join(cls, parts: list["Matches"]) -> "Matches":
        """Return the queries of one part after those of another."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([[0], *(part.counts for part in parts)]).cumsum(),
            np.concatenate([np.empty(0, np.int64), *(part.rows for part in parts)]),
            np.concatenate([np.empty(0), *(part.distances for part in parts)]),
        )

    @property
    def counts(self) -> NDArray:
        """The number of each query's matches."""
        return self.starts[1:] - self.starts[:-1]

    def select(self, queries: NDArray) -> "Matches":
        """Return the matches of these queries, which may repeat."""
        starts, items = spans(self.starts[queries], self.counts[queries])
        return Matches(starts, self.rows[items], self.distances[items])

    def without(self, own: NDArray, k: int | None) -> "Matches":
        """Drop each query's `own` row. Of ``k + 1`` matches that lack it, the last."""
        dropped = self.rows == own.repeat(self.counts)
        if k is not None:
            table = dropped.reshape(-1, k + 1)
            table[:, -1] |= ~table.any(axis=1)
        starts = self.starts - np.flatnonzero(dropped).searchsorted(self.starts)
        return Matches(starts, self.rows[~dropped], self.distances[~dropped])

    def among(self, queries: NDArray, n_queries: int) -> "Matches":
        """Make these the matches of the ascending `queries`; the others have none."""
        before = queries.searchsorted(np.arange(n_queries + 1))
        return self._replace(starts=self.starts[before])

    def tables(self, k: Any) -> tuple[NDArray, NDArray]:
        """Return distances and rows, `k` a query; infinity and -1 where it has none."""
        shape, found = (len(self.starts) - 1, k), self.counts > 0
        distances, rows = np.full(shape, np.inf), np.full(shape, -1, np.int64)
        distances[found] = self.distances.reshape(-1, k)
        rows[found] = self.rows.reshape(-1, k)
        return distances, rows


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


_FLOOR_BYTES = 2
# Roughly, the number of distinct words in a set of documents over their total length.
_DISTINCT_SHARE = 0.5
# With no more words a document, or dimensions, it is as quick to compute every cost.
_FEW_WORDS, _FEW_DIMENSIONS = 32, 16


def search_block(
    queries: Bags, index: Index, request: Request, budget: float, stop: NDArray
) -> tuple[Matches, NDArray]:
    """Return the matches, and how many pairs ended at each of ``STAGES``.

    `budget` is the room for tables, in bytes.
    """
    block = _Block(queries, index, request, budget, stop)
    parts = []
    shortlists: Any = repeat(None)
    if request.m is not None:
        shortlists = prefetch(queries, index, request.m, stop)
    for (row, table), shortlist in zip(block.tables(), shortlists, strict=False):
        if stop[0]:
            break
        parts.append(block.matches(row, table, shortlist))
        del table  # Before the next one is made.
    return Matches.join(parts), block.tally


class _Block:
    """What the queries of a block share."""

    def __init__(
        self,
        queries: Bags,
        index: Index,
        request: Request,
        budget: float,
        stop: NDArray,
    ) -> None:
        self.queries, self.documents = queries.frozen(), index.documents.frozen()
        self.index, self.request, self.budget, self.stop = index, request, budget, stop
        self.codes = encode(queries.vectors)
        self.step = step_for(self.codes.norms.max(initial=index.longest_word))
        self.error = rounding_error(queries.vectors.shape[1])
        self.tally = np.zeros(len(STAGES), np.int64)
        # Candidates with fewer words than the index has get tables of just their own.
        n_words = len(index.word_norms)
        n_slots = len(index.words) / len(index.rows) * (request.m or np.inf)
        self.whole = _DISTINCT_SHARE * n_slots > n_words
        # The two ways are compiled separately, so the index alone decides.
        long = len(index.words) > _FEW_WORDS * len(index.rows)
        self.lazy = (long and index.vectors.shape[1] > _FEW_DIMENSIONS) or None
        self.all_words = frozen(np.arange(n_words if self.whole else 0))

    def tables(self) -> Iterator[tuple[int, NDArray | None]]:
        """Yield each query with its floors to all words of the index, if it has any."""
        queries, words, codes = self.queries, self.all_words, self.index.word_codes
        rows = np.arange(queries.n_documents)
        if not self.whole or self.request.algorithm == "exhaustive":
            yield from zip(rows, repeat(None))
            return
        widths = padded_length(queries.lengths)
        room = self.budget / _FLOOR_BYTES / len(words)
        # Sharing also needs room for one query's table and for a copy of the codes.
        spare = room - widths.max() - queries.vectors.shape[1]
        for group in queries.split(rows, spare):
            if len(group) > 1 and sharing_pays(part := queries.select(group)):
                tables = shared_tables(part, self.codes, codes, self.step)
                yield from zip(group, tables, strict=True)
                continue
            for row in group:
                yield row, self._own_table(row, words) if widths[row] <= room else None

    def matches(
        self, row: int, table: NDArray | None, shortlist: tuple[NDArray, NDArray] | None
    ) -> Matches:
        """Search for one query, among the rows that `prefetch` gave or among all."""
        k = self.request.k
        best = np.full(k or 1, self.request.radius)
        if shortlist is None:
            distances = self._distances(row, table, None, best)
            [near] = (distances <= best[-1]).nonzero()
            rows, places = self.index.rows_of(near)
            distances = distances[near[places]]
        else:
            rows, documents = shortlist
            candidates, places = np.unique(documents, return_inverse=True)
            distances = self._distances(row, table, candidates, best)[places]
        order = np.lexsort((rows, distances))[:k]
        return Matches.of(rows[order], distances[order])

    def _distances(
        self, row: int, table: NDArray | None, candidates: NDArray | None, best: NDArray
    ) -> NDArray:
        """Return each candidate's distance, or NaN if it is certainly no match.

        Without `candidates`, all documents are.
        """
        queries, documents, request = self.queries, self.documents, self.request
        removed = frozen(self.index.removed_documents)
        if request.algorithm == "exhaustive":
            self.tally[-1] += documents.n_documents - len(removed)
            bag = queries.select(np.array([row]))
            return solve_query(WMD, bag, documents, 0, self.budget, self.stop)
        search: Callable[..., NDArray] = partial(search_wmd, self.lazy)
        if request.algorithm == "rwmd":
            search = search_rwmd
        span = slice(queries.starts[row], queries.starts[row + 1])
        words, masses = queries.words[span], queries.masses[span]
        query = Query(queries.vectors, words, masses, best, request.k is not None)
        scale = self.step, self.error
        if table is not None:
            if candidates is not None:
                documents = documents.select(candidates).frozen()
                removed = removed[:0]
            tile = Tile(*documents, documents.words, self.all_words, removed, *scale)
            return search(query, tile, table, self.tally, self.stop)
        if candidates is None:
            candidates = np.arange(documents.n_documents)
        else:
            removed = removed[:0]
        parts = []
        room = self.budget / _FLOOR_BYTES / padded_length(len(words))
        for columns in documents.split(candidates, room):
            part = documents.select(columns).frozen()
            used, slots = map(frozen, part.vocabulary())
            skipped = frozen(np.flatnonzero(find(columns, removed) >= 0))
            tile = Tile(*part, slots, used, skipped, *scale)
            table = self._own_table(row, used)
            parts.append(search(query, tile, table, self.tally, self.stop))
            if self.stop[0]:
                return np.full(len(candidates), np.nan)
        return np.concatenate(parts)

    def _own_table(self, row: int, words: NDArray) -> NDArray:
        starts = self.queries.starts
        columns = self.queries.words[starts[row] : starts[row + 1]]
        return floor_table(self.index.word_codes, words, self.codes, columns, self.step)
