"""The index: all that a search needs and that depends on the documents alone.

A *row* is a place in the training data, and a *document* is a distinct bag. Rows that
are copies of each other are found by hashing, and share a document that is solved once.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._input._bags import Bags, append, find, merged
from skpref.wmd._transport._costs import Codes, encode

_NONE = np.empty(0, np.int64)
_CHUNK = 2048  # Vectors are worked on about this many at a time, to bound the memory.


@dataclass(frozen=True, eq=False)
class Index:
    """The distinct documents, in the order of their first rows in the training data.

    Nothing in it is ever overwritten, so threads and memory maps may share it. A row
    that is removed is therefore only listed as such, until the index is built again.
    """

    vectors: NDArray
    starts: NDArray
    words: NDArray
    masses: NDArray
    word_pairs: NDArray  # With the next, the `Codes` of `vectors`.
    word_norms: NDArray
    centroid_pairs: NDArray  # With the next, the `Codes` of the centroids.
    centroid_norms: NDArray
    longest_word: float
    longest_centroid: float
    rows: NDArray  # Each document's first training row.
    copy_rows: NDArray  # The rows that repeat an earlier one, ascending.
    copy_documents: NDArray  # The document that each of those is.
    digests: NDArray  # A hash of each document.
    by_digest: NDArray  # The order of the digests, but for the latest.
    removed_rows: NDArray = field(default_factory=lambda: _NONE)  # Ascending.
    removed_documents: NDArray = field(default_factory=lambda: _NONE)  # With no row.

    @classmethod
    def build(cls, bags: Bags, rows: NDArray, tokens: bool = True) -> "Index":
        """Index `bags`, none of them empty, which are these training `rows`."""
        no_bags = Bags(bags.vectors, np.zeros(1, np.int64), _NONE, np.empty(0))
        no_codes, no_rows = encode(bags.vectors[:0]), (_NONE, _NONE, _NONE)
        no_digests = np.empty(0, np.uint64), _NONE
        empty = cls(*no_bags, *no_codes, *no_codes, 0.0, 0.0, *no_rows, *no_digests)
        return empty.add(bags, rows, tokens)

    def state(self) -> dict[str, Any]:
        """Return the fields to store. The estimator keeps the vectors itself."""
        return {name: value for name, value in vars(self).items() if name != "vectors"}

    @property
    def documents(self) -> Bags:
        """The bags."""
        return Bags(self.vectors, self.starts, self.words, self.masses)

    @property
    def word_codes(self) -> Codes:
        """The codes of the vectors."""
        return Codes(self.word_pairs, self.word_norms)

    @property
    def centroid_codes(self) -> Codes:
        """The codes of the documents' centroids."""
        return Codes(self.centroid_pairs, self.centroid_norms)

    @property
    def n_rows(self) -> int:
        """The number of training rows, copies included."""
        return len(self.rows) + len(self.copy_rows) - len(self.removed_rows)

    def all_rows(self) -> tuple[NDArray, NDArray]:
        """Return every training row, ascending, and the document that each is."""
        rows = np.concatenate([self.rows, self.copy_rows])
        documents = np.concatenate([np.arange(len(self.rows)), self.copy_documents])
        order = np.argsort(rows, kind="stable")
        return self._remaining(rows[order], documents[order])

    def documents_at(self, rows: NDArray) -> NDArray:
        """Return the document in each training row, or -1 if that was empty."""
        documents, copies = find(rows, self.rows), find(rows, self.copy_rows)
        documents[copies >= 0] = self.copy_documents[copies[copies >= 0]]
        return documents

    def rows_of(self, documents: NDArray) -> tuple[NDArray, NDArray]:
        """Return the rows that are one of the ascending `documents`, and which one."""
        places = np.arange(len(documents))
        if len(self.copy_rows) == 0:
            return self._remaining(self.rows[documents], places)
        wanted = np.zeros(len(self.rows), dtype=bool)
        wanted[documents] = True
        [copies] = wanted[self.copy_documents].nonzero()
        rows = np.concatenate([self.rows[documents], self.copy_rows[copies]])
        copied = documents.searchsorted(self.copy_documents[copies])
        return self._remaining(rows, np.concatenate([places, copied]))

    def _remaining(self, rows: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
        if len(self.removed_rows) == 0:
            return rows, values
        kept = find(rows, self.removed_rows) < 0
        return rows[kept], values[kept]

    def remove(self, rows: NDArray) -> "Index":
        """Return the index without these ascending rows, which it must have."""
        index = replace(self, removed_rows=merged(self.removed_rows, rows))
        documents = np.unique(self.documents_at(rows))
        emptied = np.delete(documents, index.rows_of(documents)[1])
        return replace(index, removed_documents=merged(self.removed_documents, emptied))

    def add(self, bags: Bags, rows: NDArray, tokens: bool = True) -> "Index":
        """Return the index with later `rows`, whose vectors begin with its own.

        Equal vectors in different rows are the same word only if they are `tokens`.
        """
        hashes = _digests(bags)
        firsts, sets = distinct(bags, hashes, tokens)
        numbers = self._find(bags, firsts, hashes[firsts], tokens)
        numbers[find(numbers, self.removed_documents) >= 0] = -1
        new = firsts[numbers < 0]
        numbers[numbers < 0] = len(self.rows) + np.arange(len(new))
        copies = np.delete(np.arange(len(rows)), new)
        added = bags.select(new) if len(copies) else bags
        words = encode(bags.vectors[len(self.word_norms) :])
        centroids = _centroid_codes(added)
        extra = {
            "starts": added.starts[1:] + self.starts[-1],
            "words": added.words,
            "masses": added.masses,
            "word_pairs": words.pairs,
            "word_norms": words.norms,
            "centroid_pairs": centroids.pairs,
            "centroid_norms": centroids.norms,
            "rows": rows[new],
            "copy_rows": rows[copies],
            "copy_documents": numbers[sets[copies]],
            "digests": hashes[new],
        }
        grown: dict[str, Any] = {
            name: append(getattr(self, name), part) for name, part in extra.items()
        }
        # Digests are sorted seldom, so that an addition does not cost a pass over all.
        n = len(grown["digests"])
        if n - len(self.by_digest) > max(1024, n / 64):
            grown["by_digest"] = np.argsort(grown["digests"])
        return replace(
            self,
            vectors=bags.vectors,
            longest_word=float(words.norms.max(initial=self.longest_word)),
            longest_centroid=float(centroids.norms.max(initial=self.longest_centroid)),
            **grown,
        )

    def _find(
        self, bags: Bags, rows: NDArray, hashes: NDArray, tokens: bool
    ) -> NDArray:
        """Return the document that each of `rows` is, or -1."""
        found, n_sorted = np.full(len(rows), -1), len(self.by_digest)
        older, latest = self.digests[:n_sorted], self.digests[n_sorted:]
        for first, known, order in [
            (0, older, self.by_digest),
            (n_sorted, latest, np.argsort(latest)),
        ]:
            if len(known):
                near = order.take(known.searchsorted(hashes, sorter=order), mode="clip")
                [hits] = (known[near] == hashes).nonzero()
                others = first + near[hits]
                same = _identical(bags, rows[hits], self.documents, others, tokens)
                found[hits[same]] = others[same]
        return found


def _centroid_codes(bags: Bags) -> Codes:
    """Return the codes of the centroids, holding few at a time in double precision."""
    n, n_pairs = bags.n_documents, (bags.vectors.shape[1] + 1) // 2
    codes = Codes(np.empty((n, n_pairs), np.int32), np.empty(n))
    for rows in np.array_split(np.arange(n), 1 + n // _CHUNK):
        codes.pairs[rows], codes.norms[rows] = encode(bags.select(rows).centroids())
    return codes


def _digests(bags: Bags) -> NDArray:
    """Return a number for each bag, equal for identical bags and seldom for others.

    It hashes each mass with a projection of its vector, not with the vector's row,
    since equal tokens have different rows.
    """
    bags = bags.compact()
    direction = np.sin(np.arange(1, bags.vectors.shape[1] + 1))
    # Unlike BLAS, einsum rounds a row alike wherever it stands.
    projections = np.einsum("ij,j->i", bags.vectors, direction)
    hashes = _mixed(projections.view(np.uint64))[bags.words]
    return np.add.reduceat(
        _mixed(hashes + bags.masses.view(np.uint64)), bags.starts[:-1]
    )


def _mixed(bits: NDArray) -> NDArray:
    """Mix each number's bits. Stored indexes hold digests, so this must not change."""
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)


def _identical(
    a: Bags, rows: NDArray, b: Bags, others: NDArray, tokens: bool
) -> NDArray:
    """Tell whether each of `rows` in `a` is its partner in `b`, over `a`'s vectors.

    Equal vectors in different rows are the same word only if they are `tokens`.
    """
    lengths = a.starts[rows + 1] - a.starts[rows]
    same = lengths == b.starts[others + 1] - b.starts[others]
    a, b = a.select(rows[same]), b.select(others[same])
    equal = (a.masses == b.masses) & (tokens | (a.words == b.words))
    unsure = np.flatnonzero(equal & (a.words != b.words))
    for part in np.array_split(unsure, 1 + len(unsure) // _CHUNK):
        equal[part] &= (a.vectors[a.words[part]] == a.vectors[b.words[part]]).all(1)
    same[same] = np.logical_and.reduceat(equal, a.starts[:-1])
    return same


def distinct(
    bags: Bags, hashes: NDArray | None = None, tokens: bool = True
) -> tuple[NDArray, NDArray]:
    """Return the first of each set of identical bags, and the set that each bag is in.

    `hashes` are their digests, if those are at hand. No bag may be empty.
    """
    numbers = np.arange(bags.n_documents)
    if len(numbers) < 2:
        return numbers, numbers
    hashes = _digests(bags) if hashes is None else hashes
    _, firsts, sets = np.unique(hashes, return_index=True, return_inverse=True)
    original = firsts[sets]
    later = np.flatnonzero(original != numbers)
    mistaken = later[~_identical(bags, later, bags, original[later], tokens)]
    original[mistaken] = mistaken
    is_first = original == numbers
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]
