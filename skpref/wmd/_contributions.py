"""What each word of a document does to the answer: ask again without it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._explanation import Transport, WrittenWords
from skpref.wmd._heads import word_counts
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import Counts, Order
from skpref.wmd._input._reader import Reading
from skpref.wmd._search._index import Index
from skpref.wmd._search._queries import Matches, Request, search

# The copies that lack the heaviest words are searched for, until their words times
# ``k + 4`` add up to this. That takes some 15 ms among 10,000 messages, and covers all
# copies of a text of 18 distinct words at ``k=3``, or of 10 at ``k=20``.
_SEARCH_BUDGET = 2500
# For the others, the distances to the whole document's neighbours are corrected to
# first order. One may take another's place, so at least this many are considered.
_LEAST_CANDIDATES = 8
# All copies together have at most this many words, so one of over 1,024 distinct words
# loses only its heaviest in turn.
_MAX_CELLS = 2**20


class Deletions:
    """Copies of a document: the whole, and then one without each of `words`.

    `transport` solves the whole document against one of the index's.
    """

    def __init__(
        self,
        reading: Reading,
        source: WrittenWords,
        request: Request,
        transport: Callable[[int], Transport],
    ) -> None:
        bag, counts = reading.bags, word_counts(reading.counts)
        names = source.names if counts is None else counts.words
        mass = dict(zip(source.names, source.totals(bag.masses), strict=False))
        names = sorted(names, key=lambda word: -mass.get(word, 0))
        most = _MAX_CELLS // max(len(names), 1)
        self.words, self.untried = names[:most], names[most:]
        self._request, self._transport = request, transport
        self._n_searched = _SEARCH_BUDGET // (((request.k or 1) + 4) * len(names) or 1)
        known = reading.known[reading.found][bag.words]
        owners = np.append(self._copies_without(source.names), -1)[source.owners]
        kept = self._kept(owners)
        kept[~(kept & known).any(axis=1)] = False  # Such a copy counts as empty.
        self._masses = kept * bag.masses
        self._masses /= np.where(kept, self._masses.sum(axis=1, keepdims=True), 1)
        starts, slots = _compressed(kept)
        bags = Bags(bag.vectors, starts, bag.words[slots], self._masses[kept])
        counts = reading.counts if counts is None else self._counts(counts)
        self.reading = reading._replace(bags=bags, counts=counts)

    def nearest(
        self, index: Index, k: int, found: Matches | None = None
    ) -> tuple[NDArray, NDArray]:
        """Return tables of each copy's `k` nearest distances and training rows.

        `found` holds those of the whole document, if they are at hand.
        """
        bags, request = self.reading.bags, self._request._replace(k=k)
        n, asked = bags.n_documents, np.flatnonzero(bags.lengths)
        distances, rows = np.full((n, k), np.inf), np.full((n, k), -1)
        if len(asked) > (most := self._n_searched) + 1:
            rest, asked = np.delete(asked, slice(1, most + 1)), asked[1 : most + 1]
            wider = min(_LEAST_CANDIDATES, request.m or index.n_rows, index.n_rows)
            if found is None or wider > k:
                whole, wanted = bags.select(rest[:1]), request._replace(k=max(wider, k))
                found, _ = search(whole, index, wanted, 1, False)
            slopes = [self._transport(d).slopes for d in index.documents_at(found.rows)]
            changes = (self._masses[rest] - self._masses[0]) @ np.transpose(slopes)
            estimates = np.maximum(found.distances + changes, 0)
            order = estimates.argsort(axis=1, kind="stable")[:, :k]
            distances[rest] = np.take_along_axis(estimates, order, 1)
            rows[rest] = found.rows[order]
        if len(asked):
            found, _ = search(bags.select(asked), index, request, 1, False)
            distances[asked], rows[asked] = found.tables(k)
        return distances, rows

    def _copies_without(self, names: list) -> NDArray:
        """Return the copy that lacks each of `names`, or -1."""
        copies = {word: copy for copy, word in enumerate(self.words, 1)}
        return np.array([copies.get(name, -1) for name in names], np.int64)

    def _kept(self, copies: NDArray) -> NDArray:
        """Mark what each copy keeps of some items, given the copy that lacks each."""
        return copies != np.arange(len(self.words) + 1)[:, None]

    def _counts(self, counts: Counts) -> Counts:
        """Return the words of each copy, which the learned vote's wording reads."""
        copies, order = self._copies_without(counts.words), counts.order
        if order is not None:
            starts, places = _compressed(self._kept(copies[order.words]))
            order = Order(starts, order.words[places])
        starts, cells = _compressed(self._kept(copies[counts.columns]))
        columns, values = counts.columns[cells], counts.values[cells]
        return counts._replace(
            starts=starts, columns=columns, values=values, order=order
        )


def _compressed(marks: NDArray) -> tuple[NDArray, NDArray]:
    """Return where each row's marks start, and the column of each mark."""
    return np.append(0, marks.sum(axis=1).cumsum()), marks.nonzero()[1]
