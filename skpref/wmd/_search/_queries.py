"""A whole search: merge equal queries, share out blocks of them, gather the matches."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile._lanes import padded
from skpref._memory import require_memory, usable_bytes
from skpref._parallel import run_task, run_tasks, with_progress
from skpref.wmd._input._bags import Bags, frozen, spans
from skpref.wmd._search._index import Index, distinct
from skpref.wmd._search._pairwise import (
    EXHAUSTIVE_ROWS,
    even_blocks,
    sent_once,
    solve_all,
    table_bytes,
)
from skpref.wmd._search._prune import STAGES, prefetch, prune
from skpref.wmd._transport._costs import (
    blur,
    encode,
    equal_first,
    floor_table,
    pad,
    step_for,
    transposed,
)
from skpref.wmd._transport._distance import WMD, Points

ALGORITHMS = ("prefetch_and_prune", "prefetch-and-prune", "exhaustive", "rwmd")
# Queries in one task. They share most of their words, so more are less work for each.
_MAX_ROWS = 512
# A match is a row and a distance, which are held up to three times on the way out.
_MATCH_BYTES = 48
_NEVER = np.zeros(1, dtype=bool)  # The `stop` of a search that is not to be stopped.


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
    own, wanted = None, _adjusted(request, index, spare=int(queries is None))
    if index.n_rows == 0:  # All were removed.
        starts = np.zeros(1 if queries is None else len(queries.starts), np.int64)
        found = Matches.join([])._replace(starts=starts)
        counts = np.zeros(len(STAGES), np.int64)
    elif queries is None:
        own, documents = index.all_rows()
        bags, (rows, sets) = index.documents, np.unique(documents, return_inverse=True)
        found, counts = _run(bags, rows, sets, index, wanted, n_jobs, verbose)
        found = found.without(own, request.k)
        counts[-1] -= len(rows)  # Each was solved against itself.
    elif queries.n_documents == 1 and not verbose and _is_brief(queries, index, wanted):
        found, counts = _search_block(queries, index, wanted, table_bytes(), _NEVER)
    else:
        rows, sets = distinct(queries)
        found, counts = _run(queries, rows, sets, index, wanted, n_jobs, verbose)
    n_queries, considered = len(found.starts) - 1, wanted.m or index.n_rows
    stats = {"prefetch": n_queries * (index.n_rows - considered)}
    stats |= zip(STAGES, counts.tolist(), strict=True)
    n_pairs = n_queries * (index.n_rows - (own is not None))
    return found, stats | {"identical": n_pairs - sum(stats.values())}


def _is_brief(queries: Bags, index: Index, request: Request) -> bool:
    """Tell whether the queries are so short and few that they take seconds at most.

    They then run in the calling thread, where Ctrl-C cannot stop them. Starting a
    thread would nearly double the time of one message (benchmarks/serving.py).
    """
    a, b = (len(x.words) + 4 * len(x.starts) for x in (queries, index.documents))
    share = (request.m or index.n_rows) / index.n_rows
    return a * b * share < 2**26 and queries.lengths.max(initial=0) <= 100


def _adjusted(request: Request, index: Index, spare: int) -> Request:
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
    each = request.k or _estimated_matches(queries, rows[sets], index, request)
    _check_matches(each * len(sets), request)
    copies = np.bincount(sets)
    max_rows = EXHAUSTIVE_ROWS if request.algorithm == "exhaustive" else _MAX_ROWS
    blocks, max_bytes = even_blocks(len(rows), max_rows, n_jobs), table_bytes()
    n_jobs = n_jobs if len(blocks) > 1 else 1
    shared = sent_once(index, n_jobs)
    tasks = (
        (queries.select(rows[block]).compact(), shared, request, max_bytes)
        for block in blocks
    )
    if n_jobs == 1 and _is_brief(queries, index, request):
        results: Iterator[tuple] = (_search_block(*task, _NEVER) for task in tasks)
    else:
        results = run_tasks(_search_block, tasks, n_jobs)
    sizes = [int(copies[block].sum()) for block in blocks]
    results = with_progress(results, sizes, "query", verbose)
    parts, counts, n_matches = [], np.zeros(len(STAGES), np.int64), 0
    for block, (part, stages) in zip(blocks, results, strict=True):
        parts.append(part)
        counts += stages
        n_matches += part.counts @ copies[block]
        _check_matches(n_matches, request)
    found = Matches.join(parts)
    in_place = np.array_equal(sets, np.arange(len(rows)))
    return found if in_place else found.select(sets), counts


def _estimated_matches(
    queries: Bags, rows: NDArray, index: Index, request: Request
) -> float:
    """Estimate a query's matches within a radius; zero if all will surely fit."""
    n_pairs = len(rows) * index.n_rows
    fitting_share = usable_bytes() / _MATCH_BYTES / max(n_pairs, 1)
    if fitting_share >= 1:
        return 0
    rng, size, (_, documents) = np.random.default_rng(0), 16, index.all_rows()
    while True:
        asked = queries.select(rng.choice(rows, size)).compact()
        sample = index.documents.select(rng.choice(documents, size)).compact()
        part = Index.build(sample, np.arange(size))
        found, _ = run_task(_search_block, asked, part, request, table_bytes())
        # A sample with 200 matches tells the number of all to within about a tenth.
        if max(len(found.rows), fitting_share * size**2) >= 200:
            return index.n_rows * len(found.rows) / size**2
        size *= 2


def _check_matches(n_matches: float, request: Request) -> None:
    setting = "radius" if request.k is None else "k"
    remedy = f"Lower {setting}, or pass fewer documents at a time."
    result = f"A result of about {n_matches:,.0f} neighbours"
    require_memory(n_matches * _MATCH_BYTES, result, remedy)


def _search_block(
    queries: Bags, index: Index, request: Request, max_bytes: float, stop: NDArray
) -> tuple[Matches, NDArray]:
    """Run one task; return its matches, and how many pairs ended at each stage."""
    block = _Block(queries, index, request, max_bytes, stop)
    return Matches.join(list(block.matches())), block.counts


class _Table(NamedTuple):
    """The floors from the words of some documents to those of one query."""

    floors: NDArray
    documents: Bags  # Their words are rows of `floors`.
    vocabulary: NDArray  # The word of the index in each of those rows.


class _Block:
    """The search of some queries, with tables of floors that fit in `max_bytes`."""

    def __init__(
        self,
        queries: Bags,
        index: Index,
        request: Request,
        max_bytes: float,
        stop: NDArray,
    ) -> None:
        self.queries, self.documents = queries.frozen(), index.documents.frozen()
        self.index, self.request, self.stop = index, request, stop
        self.max_bytes = max_bytes
        # A floor takes two bytes. With `m`, half of them are for the centroids.
        self.max_floors = max_bytes / (4 if request.m else 2)
        self.codes = encode(queries.vectors)
        self.step = step_for(self.codes.norms.max(initial=index.longest_word))
        self.counts = np.zeros(len(STAGES), np.int64)

    def matches(self) -> Iterator[Matches]:
        """Yield the matches of each query."""
        index, (_, k, m, radius) = self.index, self.request
        if m is not None:
            shortlists = prefetch(self.queries, index, m, self.max_floors)
        tables, candidates = self._whole_tables(), None
        for query in range(self.queries.n_documents):
            if m is not None:
                shortlist, listed = next(shortlists)
                candidates = np.unique(listed)
            documents, distances = self._solve(query, next(tables), candidates)
            if self.stop[0]:
                return
            order = documents.argsort()
            rows, places = index.rows_of(documents[order])
            distances = distances[order[places]]
            wanted = distances <= radius
            if m is not None:  # It may have only some of a document's rows.
                wanted &= np.isin(rows, shortlist)
            rows, distances = rows[wanted], distances[wanted]
            order = np.lexsort((rows, distances))[:k]
            yield Matches(np.array([0, len(order)]), rows[order], distances[order])

    def _whole_tables(self) -> Iterator[_Table | None]:
        """Yield each query's table for the whole index, if that fits and pays."""
        queries, index, (algorithm, _, m, _) = self.queries, self.index, self.request
        n_words, widths = len(index.word_norms), padded(queries.lengths)
        # Candidates may have fewer words than the index. About half are distinct.
        n_needed = (m or np.inf) * len(index.words) / len(index.rows) / 2
        if n_needed < n_words or algorithm == "exhaustive":
            yield from repeat(None)
        whole = self.documents, np.arange(n_words)
        max_width = self.max_floors / n_words
        everyone = np.arange(queries.n_documents)
        for group in queries.split(everyone, max_width - widths.max()):
            if len(group) > 1 and _sharing_pays(part := queries.select(group)):
                yield from self._shared_tables(part)
                continue
            for query in group:
                yield self._table(query, *whole) if widths[query] <= max_width else None

    def _shared_tables(self, queries: Bags) -> Iterator[_Table]:
        """Yield the `_table` of each query, multiplying each distinct word once.

        The published speed of exact search at k=3 (benchmarks/wmd.py) needs this: a
        product for each query adds over 50%.
        """
        (used, rows), theirs = queries.vocabulary(), self.index.word_codes
        order, words, n_equal = equal_first(self.codes, used, theirs)
        table = floor_table(self.codes, used[order], theirs, words, self.step, n_equal)
        documents = self.documents._replace(words=words.argsort()[self.documents.words])
        for own in np.split(order.argsort()[rows], queries.starts[1:-1]):
            yield _Table(transposed(table, pad(own), len(table.T)), documents, words)

    def _table(self, query: int, documents: Bags, words: NDArray) -> _Table:
        """Return the table from some `words` of the index to those of one query."""
        starts, theirs = self.queries.starts, self.index.word_codes
        columns = self.queries.words[starts[query] : starts[query + 1]]
        floors = floor_table(theirs, words, self.codes, columns, self.step)
        return _Table(floors, documents, words)

    def _solve(
        self, query: int, table: _Table | None, candidates: NDArray | None
    ) -> tuple[NDArray, NDArray]:
        """Return the candidates that may be matches, and their distances.

        Without `candidates`, all documents are. Without a whole `table`, they get
        tables of just their own words.
        """
        queries, documents = self.queries, self.documents
        algorithm, k, _, radius = self.request
        span = slice(queries.starts[query], queries.starts[query + 1])
        words, masses = queries.words[span], queries.masses[span]
        best, removed = np.full(k or 1, radius), frozen(self.index.removed_documents)
        error = blur(self.codes) if algorithm == "rwmd" else None

        def among(table: _Table, removed: NDArray) -> tuple[NDArray, NDArray]:
            floors, (vectors, starts, rows, a) = table.floors, table.documents.frozen()
            points = Points(vectors, frozen(table.vocabulary), queries.vectors, words)
            sought = masses, best, k is None, error, self.counts, self.stop
            return prune(floors, self.step, points, starts, rows, a, removed, *sought)

        if table is not None:
            if candidates is None:
                return among(table, removed)
            table = table._replace(documents=table.documents.select(candidates))
            found, distances = among(table, removed[:0])
            return candidates[found], distances
        if candidates is None:
            candidates = np.delete(np.arange(documents.n_documents), removed)
        if algorithm == "exhaustive":
            self.counts[-1] += len(candidates)
            bag, limits = queries.select(np.array([query])), (self.max_bytes, self.stop)
            return candidates, solve_all(WMD, bag, documents, candidates, *limits)
        results, max_words = [], self.max_floors / padded(len(words))
        for part in documents.split(candidates, max_words):
            bags = documents.select(part)
            used, rows = bags.vocabulary()
            bags = bags._replace(words=rows)
            found, distances = among(self._table(query, bags, used), removed[:0])
            results.append((part[found], distances))
            if self.stop[0]:
                break
        found, distances = map(np.concatenate, zip(*results, strict=True))
        return found, distances


def _sharing_pays(queries: Bags) -> bool:
    """Tell whether one table for these queries is much less work than one for each."""
    # To lay out the index's words as columns is as much work as 48 more words.
    return padded(queries.lengths).sum() > 1.5 * (len(queries.vocabulary()[0]) + 48)
