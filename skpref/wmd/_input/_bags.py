"""Documents as the kernels see them, and arrays that grow as documents are added."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

# Sorting the words in use beats a pass over all vectors, if those are this many more.
_SORT_RATIO = 16
# Room is reserved for this many times the rows. Pages never written cost no memory.
_GROWTH = 1.5
_lock = threading.Lock()  # Copies of a model may ask for the same spare rows at once.


def frozen(array: NDArray) -> NDArray:
    """Return a read-only view, the one kind of array that the search hands to numba.

    numba compiles anew for a read-only array, and a memory-mapped model has no other.
    """
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def spans(starts: NDArray, lengths: NDArray) -> tuple[NDArray, NDArray]:
    """Join the ranges of these `starts` and `lengths`; return their edges and items."""
    edges = np.zeros(len(starts) + 1, np.int64)
    lengths.cumsum(out=edges[1:])
    items = (starts - edges[:-1]).repeat(lengths)
    items += np.arange(edges[-1])
    return edges, items


def owners_of(starts: NDArray) -> NDArray:
    """Return the row of each entry of compressed sparse rows with these `starts`."""
    return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])


def unit(rows: NDArray) -> tuple[NDArray, NDArray]:
    """Return the directions of rows, and a column of lengths; 1 for a zero row."""
    lengths = np.sqrt(np.vecdot(rows, rows))[:, None]
    lengths[lengths == 0] = 1
    return rows / lengths, lengths


def used_columns(matrix: csr_array) -> tuple[NDArray, csr_array]:
    """Return the columns that have an entry, and the matrix of those alone."""
    present, places = np.zeros(matrix.shape[1], bool), np.empty(matrix.shape[1], int)
    present[matrix.indices] = True
    used = np.flatnonzero(present)
    places[used] = np.arange(len(used))
    cells = matrix.data, places[matrix.indices], matrix.indptr
    return used, csr_array(cells, (matrix.shape[0], len(used)))


class Bags(NamedTuple):
    """Normalised bags of words, in compressed sparse rows.

    Document ``d`` puts ``masses[s]`` on ``vectors[words[s]]`` for each ``s`` from
    ``starts[d]`` to ``starts[d + 1]``.
    """

    vectors: NDArray
    starts: NDArray
    words: NDArray
    masses: NDArray

    @property
    def n_documents(self) -> int:
        """The number of bags."""
        return len(self.starts) - 1

    @property
    def lengths(self) -> NDArray:
        """The number of distinct words in each bag."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def are_long(self) -> bool:
        """Whether these are articles rather than messages, on average."""
        return len(self.words) > 30 * self.n_documents

    def centroids(self) -> NDArray:
        """Return each bag's weighted mean vector; zero for an empty bag."""
        shape = self.n_documents, len(self.vectors)
        return csr_array((self.masses, self.words, self.starts), shape) @ self.vectors

    def select(self, rows: NDArray) -> "Bags":
        """Return some of the documents, sharing the vectors."""
        firsts = self.starts[rows]
        starts, slots = spans(firsts, self.starts[rows + 1] - firsts)
        return Bags(self.vectors, starts, self.words[slots], self.masses[slots])

    def nonempty(self) -> "Bags":
        """Return the documents that have a word, without copying them."""
        return self._replace(starts=self.starts[np.append(True, self.lengths > 0)])

    def vocabulary(self) -> tuple[NDArray, NDArray]:
        """Return the vectors' rows in use, and `words` as positions among those."""
        if _SORT_RATIO * len(self.words) < len(self.vectors):
            return np.unique(self.words, return_inverse=True)
        used = np.zeros(len(self.vectors), dtype=bool)
        used[self.words] = True
        return np.flatnonzero(used), (np.cumsum(used) - 1)[self.words]

    def compact(self) -> "Bags":
        """Drop the vectors that no document uses, before sending the bags away."""
        used, words = self.vocabulary()
        if len(used) == len(self.vectors):
            return self
        return Bags(self.vectors[used], self.starts, words, self.masses)

    def frozen(self) -> "Bags":
        """Return read-only views, for a kernel."""
        return Bags(*map(frozen, self))

    def split(self, rows: NDArray, max_words: float) -> Iterator[NDArray]:
        """Halve `rows` until each part has one document or few enough words."""
        if (
            len(rows) == 1
            or len(self.vectors) <= max_words
            or len(self.select(rows).vocabulary()[0]) <= max_words
        ):
            yield rows
        else:
            for half in np.array_split(rows, 2):
                yield from self.split(half, max_words)


class _Store(np.ndarray):
    """An array with spare rows after its first `filled`."""

    filled: int


def append(array: NDArray, rows: NDArray) -> NDArray:
    """Return `array` followed by `rows`, in its dtype. `array` itself does not change.

    The result is a view of a larger store, and a pickle holds the view alone. Only the
    store's latest view grows in place, so copies of a model may part ways.
    """
    if len(rows) == 0:
        return array
    n, total = len(array), len(array) + len(rows)
    store = getattr(array.base, "base", None)
    grown = None
    with _lock:
        if isinstance(store, _Store) and store.filled == n and len(store) >= total:
            store.filled = total
            grown = store.view(np.ndarray)[:total]
    if grown is None:
        grown = with_room((total, *array.shape[1:]), array.dtype)
        grown[:n] = array
    grown[n:] = rows
    return grown


def merged(ascending: NDArray, more: NDArray) -> NDArray:
    """Return the items of two ascending arrays, ascending."""
    return np.insert(np.asarray(ascending), ascending.searchsorted(more), more)


def with_room(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray:
    """Return an array to be filled, which `append` can extend without copying it."""
    store = _Store((int(_GROWTH * shape[0]), *shape[1:]), dtype)
    store.filled = shape[0]
    return store.view(np.ndarray)[: shape[0]]


def find(keys: NDArray, known: NDArray) -> NDArray:
    """Return the place of each key among the sorted `known` keys, or -1."""
    if len(known) == 0:
        return np.full(len(keys), -1)
    places = known.searchsorted(keys)
    return np.where(known.take(places, mode="clip") == keys, places, -1)
