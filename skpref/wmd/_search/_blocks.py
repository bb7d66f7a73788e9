"""One task of a search: a block of queries against the index."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._input._bags import Bags, frozen
from skpref.wmd._input._runs import find
from skpref.wmd._search._index import Index
from skpref.wmd._search._matches import Matches, Request
from skpref.wmd._search._pairwise import solve_query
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
