"""Words and their runs of letters as 64-bit hashes, which a pickle does not spell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref.wmd._input._bags import spans

_BASE = np.uint64(0x9E3779B97F4A7C15)


class Runs(NamedTuple):
    """Which words hold which runs: a cell for each, word by word."""

    keys: NDArray  # The runs' hashes, sorted.
    words: NDArray
    columns: NDArray  # Places among `keys`.
    n_words: int

    @property
    def lengths(self) -> NDArray:
        """The number of each word's runs."""
        return np.bincount(self.words, minlength=self.n_words)

    def matrix(self) -> csr_array:
        """Return the 0/1 table of words by runs."""
        ones, starts = np.ones(len(self.words), np.float32), self.lengths.cumsum()
        shape = self.n_words, len(self.keys)
        return csr_array((ones, self.columns, np.append(0, starts)), shape)


def mixed(bits: NDArray) -> NDArray:
    """Mix the bits of each number, as the generator SplitMix64 does."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def word_keys(words: list) -> NDArray:
    """Return a hash of each word, the same in every process."""
    letters, lengths = _letters(words)
    edges, places = spans(np.zeros_like(lengths), lengths)
    placed = mixed(letters + (places.astype(np.uint64) << np.uint64(32)))
    return np.add.reduceat(placed, edges[:-1])


def letter_runs(words: list, sizes: tuple[int, ...]) -> Runs:
    """Return the distinct runs of each word, of these numbers of letters.

    A word's two ends count as letters, as in fastText (Bojanowski et al. 2017). Words
    that are not strings, such as column numbers, have no runs.
    """
    if not words or not isinstance(words[0], str):
        none = np.empty(0, np.int64)
        return Runs(np.empty(0, np.uint64), none, none, len(words))
    letters, lengths = _letters(words)
    owner = np.arange(len(words)).repeat(lengths)
    hashes, found, owners = letters + _BASE, [], []
    for size in range(2, max(sizes) + 1):
        hashes = hashes[:-1] * _BASE + letters[size - 1 :]
        if size in sizes:
            inside = owner[: len(hashes)] == owner[size - 1 :]
            found.append(hashes[inside])
            owners.append(owner[size - 1 :][inside])
    keys, columns = np.unique(mixed(np.concatenate(found)), return_inverse=True)
    cells = tally(np.concatenate(owners), columns, len(keys))
    return Runs(keys, *cells[:2], len(words))


def tally(
    rows: NDArray, columns: NDArray, width: int, weights: NDArray | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the row, column and total weight of each distinct cell, row by row.

    This is a sparse matrix without SciPy's cost of making one, which would be most of
    the time that a single query takes.
    """
    cells = rows * width + columns
    order = cells.argsort()
    cells = cells[order]
    is_first = np.ones(len(cells), bool)
    np.not_equal(cells[1:], cells[:-1], out=is_first[1:])
    weights = None if weights is None else weights[order]
    totals = np.bincount(is_first.cumsum() - 1, weights).astype(float)
    rows, columns = np.divmod(cells[is_first], width)
    return rows, columns, totals


def find(keys: NDArray, known: NDArray) -> NDArray:
    """Return the place of each key among the sorted `known` keys, or -1."""
    if len(known) == 0:
        return np.full(len(keys), -1)
    places = known.searchsorted(keys)
    return np.where(known.take(places, mode="clip") == keys, places, -1)


def _letters(words: list) -> tuple[NDArray, NDArray]:
    """Return the code points of all the words between end marks, and their numbers."""
    marked = [f"<{word}>" for word in words]
    text = "".join(marked).encode("utf-32-le", "surrogatepass")
    lengths = np.fromiter(map(len, marked), np.int64, len(marked))
    return np.frombuffer(text, "<u4").astype(np.uint64), lengths
