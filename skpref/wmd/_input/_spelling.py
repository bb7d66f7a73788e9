"""Vectors for words that training did not see, from their runs of letters.

A word that is spelt much like known words takes their mean vector. One that is not
gets a direction of its own, so that it counts as far from everything but itself.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref.wmd._input._bags import find, spans, unit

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


def _letters(words: list) -> tuple[NDArray, NDArray]:
    """Return the code points of all the words between end marks, and their numbers."""
    marked = [f"<{word}>" for word in words]
    text = "".join(marked).encode("utf-32-le", "surrogatepass")
    lengths = np.fromiter(map(len, marked), np.int64, len(marked))
    return np.frombuffer(text, "<u4").astype(np.uint64), lengths


_SIZES = 2, 3
# The similarity of two words is the cosine between their sets of runs: 0.86 for
# "stollen" and "stolen", and 0.33 for "pension" and "pending". A word that has no more
# than this with any known word gets no vector.
_ALIEN = 0.2
# Up to the first of these, a known word is alike by chance. From the second on, it
# stands for the new word.
_CHANCE, _SAME = 0.45, 0.75
# A word's own direction is as long as this quantile of the known words' vectors, since
# a word that was never seen is more likely a telling one than not.
_NORM_QUANTILE = 0.9
# Known words take part if they have this share of the best similarity, and are
# weighted by this power of it.
_RIVAL, _POWER = 0.8, 10
# A run lists only this many of its words, the commonest, which bounds a word's cost.
_MAX_LISTED = 2000
# New words are compared with the known ones this many at a time.
_CHUNK = 256


class Guess(NamedTuple):
    """What the spelling of some words says of them."""

    vectors: NDArray
    trust: NDArray  # From 0 to 1: how much of the vector is that of known words.
    nearest: NDArray  # The row of the word that is spelt most alike, or -1 if none is.
    own_norm: float  # The length of a direction of a word's own.


class Spellings(NamedTuple):
    """The rows of the words that hold each run, in compressed sparse rows."""

    keys: NDArray
    starts: NDArray
    rows: NDArray
    n_runs: NDArray  # Of each word.
    own_norm: float
    normalized: bool  # Whether the known vectors are kept at unit length.

    @classmethod
    def build(
        cls, words: list, frequency: NDArray, norms: NDArray, normalized: bool
    ) -> "Spellings":
        """Index the learned `words`, whose vectors have these `norms`."""
        runs = letter_runs(words, _SIZES)
        commonest = np.argsort(-frequency, kind="stable").astype(np.int32)
        lists = runs.matrix()[commonest].tocsc()
        lengths = np.minimum(np.diff(lists.indptr), _MAX_LISTED)
        starts, kept = spans(lists.indptr[:-1], lengths)
        rows, norm = commonest[lists.indices[kept]], np.quantile(norms, _NORM_QUANTILE)
        return cls(runs.keys, starts, rows, runs.lengths, float(norm), normalized)

    def only(self, kept: NDArray) -> "Spellings":
        """Return the index of the words in the mask `kept`, renumbered."""
        [listed] = kept[self.rows].nonzero()
        starts = listed.searchsorted(self.starts)
        used = np.diff(starts) > 0
        return self._replace(
            keys=self.keys[used],
            starts=starts[np.append(True, used)],
            rows=(kept.cumsum(dtype=np.int32) - 1)[self.rows[listed]],
            n_runs=self.n_runs[kept[: len(self.n_runs)]],
        )

    def guess(
        self, words: list, vectors: NDArray, norms: NDArray | None, holders: NDArray
    ) -> Guess:
        """Guess from the known words' `vectors`, but for words that nobody holds."""
        parts = self._guesses(words, vectors, norms, holders)
        table, trust, nearest = map(np.concatenate, zip(*parts, strict=True))
        return Guess(table, trust, nearest, self.own_norm)

    def _guesses(
        self, words: list, vectors: NDArray, norms: NDArray | None, holders: NDArray
    ) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        for start in range(0, len(words), _CHUNK):
            chunk = words[start : start + _CHUNK]
            runs = letter_runs(chunk, _SIZES)
            owner, rows, similarity = self._similarities(runs)
            similarity[holders[rows] == 0] = 0
            best = np.zeros(len(chunk))
            np.maximum.at(best, owner, similarity)
            # Text with a space in it is a phrase that was not cut into words.
            best[[len(word.split()) > 1 for word in chunk]] = 0
            rivals = (similarity >= _RIVAL * best[owner]) & (best[owner] > _ALIEN)
            owner, rows, similarity = owner[rivals], rows[rivals], similarity[rivals]
            trust = np.clip((best - _CHANCE) / (_SAME - _CHANCE), 0, 1)
            weights = similarity**_POWER
            weights *= trust[owner] / np.bincount(owner, weights)[owner]
            if norms is not None:
                weights *= norms[rows]
            guessed = _own_directions(runs, vectors.shape[1])
            guessed *= self.own_norm * (1 - trust[:, None])
            np.add.at(guessed, owner, weights[:, None] * vectors[rows])
            nearest, top = np.full(len(chunk), -1), similarity == best[owner]
            np.maximum.at(nearest, owner[top], rows[top])
            yield guessed, trust, nearest

    def _similarities(self, runs: Runs) -> tuple[NDArray, NDArray, NDArray]:
        """Return each new and known word that share a run, and their similarity."""
        places = find(runs.keys, self.keys)[runs.columns]
        owner, places = runs.words[places >= 0], places[places >= 0]
        lengths = self.starts[places + 1] - self.starts[places]
        rows = self.rows[spans(self.starts[places], lengths)[1]]
        owner, rows, shared = tally(owner.repeat(lengths), rows, len(self.n_runs))
        return owner, rows, shared / np.sqrt(runs.lengths[owner] * self.n_runs[rows])


def sign_directions(words: list, width: int) -> NDArray:
    """Return a pseudo-random direction for each word, whatever it is spelt like."""
    return unit(_random_vectors(mixed(word_keys(words)), width))[0]


def _own_directions(runs: Runs, width: int) -> NDArray:
    """Sum a pseudo-random vector for each run, so that like spellings point alike."""
    starts = runs.words.searchsorted(np.arange(runs.n_words))
    vectors = _random_vectors(runs.keys, width)[runs.columns]
    return unit(np.add.reduceat(vectors, starts))[0]


def _random_vectors(keys: NDArray, width: int) -> NDArray:
    return mixed(keys[:, None] + np.arange(width, dtype=np.uint64)) / 2.0**64 - 0.5
