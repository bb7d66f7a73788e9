"""What each word of a document does to the answer: ask again without it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._explanation import Transport, WrittenWords
from skpref.wmd._heads import word_counts
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import Counts, Order
from skpref.wmd._input._reader import Reading
from skpref.wmd._search._index import Index
from skpref.wmd._search._queries import Request, search

# With more distinct words than this, a search for each would take seconds. No word then
# has much of the mass, so the distances are corrected to first order instead: those of
# the neighbours, and of this many more documents that might take their places.
_MAX_SEARCHED, _SPARE = 40, 5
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

    def nearest(self, index: Index, k: Any) -> tuple[NDArray, NDArray]:
        """Return tables of each copy's `k` nearest distances and training rows."""
        bags, request = self.reading.bags, self._request._replace(k=k)
        if not bags.lengths[0]:
            return np.full((bags.n_documents, k), np.inf), np.full(
                (bags.n_documents, k), -1
            )
        if len(self.words) <= _MAX_SEARCHED:
            found, _ = search(bags.nonempty(), index, request, 1, False)
            return found.among(np.flatnonzero(bags.lengths), bags.n_documents).tables(k)
        most = min(max(request.m or index.n_rows, k), index.n_rows)
        wider = request._replace(k=min(k + _SPARE, most))
        found, _ = search(bags.select(np.array([0])), index, wider, 1, False)
        slopes = [self._transport(d).slopes for d in index.documents_at(found.rows)]
        changes = (self._masses - self._masses[0]) @ np.transpose(slopes)
        distances = np.maximum(found.distances + changes, 0)
        order = distances.argsort(axis=1, kind="stable")[:, :k]
        distances, rows = np.take_along_axis(distances, order, 1), found.rows[order]
        distances[bags.lengths == 0], rows[bags.lengths == 0] = np.inf, -1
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
