"""Vectors for words that training did not see, from their character n-grams.

A word that is spelt much like known words takes their mean vector. One that is not
gets a direction of its own, so that it counts as far from everything but itself.
Words and n-grams are kept as 64-bit hashes, which a pickle does not spell out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref.wmd._input._bags import find, owners_of, spans, unit

# The multiplier of the rolling hash.
_BASE = np.uint64(0x9E3779B97F4A7C15)
# The lengths of the n-grams by which spellings are compared.
_SIZES = 2, 3
# The similarity of two words is the cosine between their sets of n-grams: 0.86 for
# "stollen" and "stolen", and 0.33 for "pension" and "pending". A word that has no more
# than this with any known word is not known.
_LEAST_SIMILARITY = 0.2
# Up to the first of these, a known word is alike by chance. From the second on, it
# stands for the new word.
_CHANCE, _SAME = 0.45, 0.75
# A word's own direction is as long as this quantile of the known words' vectors, since
# a word that was never seen is more likely a telling one than not.
_NORM_QUANTILE = 0.9
# Known words take part if they have this share of the best similarity, and are
# weighted by this power of it.
_RIVAL, _POWER = 0.8, 10
# An n-gram lists only this many of its words, the commonest, to bound a guess's cost.
_MAX_LISTED = 2000
# New words are compared with the known ones this many at a time.
_CHUNK = 256


def scrambled(bits: NDArray) -> NDArray:
    """Mix the bits of each number, as the generator SplitMix64 does."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def word_keys(words: list) -> NDArray:
    """Return a hash of each word, the same in every process."""
    letters, lengths = _letters(words)
    edges, places = spans(np.zeros_like(lengths), lengths)
    placed = scrambled(letters + (places.astype(np.uint64) << np.uint64(32)))
    return np.add.reduceat(placed, edges[:-1])


def character_ngrams(words: list, sizes: tuple[int, ...]) -> tuple[NDArray, csr_array]:
    """Return the sorted hashes of n-grams of these sizes, and which words have which.

    A word's two ends count as letters, as in fastText (Bojanowski et al. 2017). Words
    that are not strings, such as column numbers, have no n-grams.
    """
    if not words or not isinstance(words[0], str):
        return np.empty(0, np.uint64), csr_array((len(words), 0), dtype=np.float32)
    letters, lengths = _letters(words)
    owner = np.arange(len(words)).repeat(lengths)
    hashes, found, holders = letters + _BASE, [], []
    for size in range(2, max(sizes) + 1):
        hashes = hashes[:-1] * _BASE + letters[size - 1 :]
        if size in sizes:
            inside = owner[: len(hashes)] == owner[size - 1 :]
            found.append(hashes[inside])
            holders.append(owner[size - 1 :][inside])
    keys, columns = np.unique(scrambled(np.concatenate(found)), return_inverse=True)
    owner, columns, _ = tally(np.concatenate(holders), columns, len(keys))
    starts = owner.searchsorted(np.arange(len(words) + 1))
    cells = np.ones(len(owner), np.float32), columns, starts
    return keys, csr_array(cells, (len(words), len(keys)))


def tally(
    rows: NDArray, columns: NDArray, width: int, weights: NDArray | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the row, column and total weight of each distinct cell, row by row.

    This is a sparse matrix without SciPy's cost of making one, which would be most of
    the time that a single query takes.
    """
    if weights is None:  # Counting is several times as fast.
        cells, totals = np.unique(rows * width + columns, return_counts=True)
    else:
        cells, places = np.unique(rows * width + columns, return_inverse=True)
        totals = np.bincount(places, weights)
    return *np.divmod(cells, width), totals.astype(float)


def _letters(words: list) -> tuple[NDArray, NDArray]:
    """Return the code points of all the words between end marks, and their numbers."""
    marked = [f"<{word}>" for word in words]
    text = "".join(marked).encode("utf-32-le", "surrogatepass")
    lengths = np.fromiter(map(len, marked), np.int64, len(marked))
    return np.frombuffer(text, "<u4").astype(np.uint64), lengths


class Guess(NamedTuple):
    """What the spelling of some words says of them."""

    vectors: NDArray
    trust: NDArray  # From 0 to 1: how much of the vector is that of known words.
    nearest: NDArray  # The row of the word that is spelt most alike, or -1 if none is.
    own_norm: float  # The length of a direction of a word's own.


class Spellings(NamedTuple):
    """The rows of the words that hold each n-gram, in compressed sparse rows."""

    keys: NDArray
    starts: NDArray
    rows: NDArray
    n_ngrams: NDArray  # Of each word.
    own_norm: float
    normalized: bool  # Whether the known vectors are kept at unit length.

    @classmethod
    def build(
        cls, words: list, frequency: NDArray, norms: NDArray, normalized: bool
    ) -> "Spellings":
        """Index the learned `words`, whose vectors have these `norms`."""
        keys, ngrams = character_ngrams(words, _SIZES)
        commonest = np.argsort(-frequency, kind="stable").astype(np.int32)
        lists = ngrams[commonest].tocsc()
        lengths = np.minimum(np.diff(lists.indptr), _MAX_LISTED)
        starts, kept = spans(lists.indptr[:-1], lengths)
        rows, norm = commonest[lists.indices[kept]], np.quantile(norms, _NORM_QUANTILE)
        return cls(keys, starts, rows, np.diff(ngrams.indptr), float(norm), normalized)

    def only(self, kept: NDArray) -> "Spellings":
        """Return the index of the words in the mask `kept`, renumbered."""
        [listed] = kept[self.rows].nonzero()
        starts = listed.searchsorted(self.starts)
        used = np.diff(starts) > 0
        return self._replace(
            keys=self.keys[used],
            starts=starts[np.append(True, used)],
            rows=(kept.cumsum(dtype=np.int32) - 1)[self.rows[listed]],
            n_ngrams=self.n_ngrams[kept[: len(self.n_ngrams)]],
        )

    def guess(
        self, words: list, vectors: NDArray, norms: NDArray | None, holders: NDArray
    ) -> Guess:
        """Guess from the known words' `vectors`, but for words that nobody holds."""
        guessed = np.empty((len(words), vectors.shape[1]))
        trust, nearest = np.empty(len(words)), np.full(len(words), -1)
        for start in range(0, len(words), _CHUNK):
            part = slice(start, start + _CHUNK)
            keys, ngrams = character_ngrams(words[part], _SIZES)
            owner, rows, similarity = self._similarities(keys, ngrams, holders)
            best = np.zeros(ngrams.shape[0])
            np.maximum.at(best, owner, similarity)
            # Text with a space in it is a phrase that was not cut into words.
            best[[len(word.split()) > 1 for word in words[part]]] = 0
            best[best <= _LEAST_SIMILARITY] = 0
            rivals = (similarity >= _RIVAL * best[owner]) & (best[owner] > 0)
            owner, rows, similarity = owner[rivals], rows[rivals], similarity[rivals]
            trust[part] = np.clip((best - _CHANCE) / (_SAME - _CHANCE), 0, 1)
            weights = similarity**_POWER
            weights *= trust[part][owner] / np.bincount(owner, weights)[owner]
            if norms is not None:
                weights *= norms[rows]
            # A pseudo-random vector for each n-gram makes like spellings point alike.
            own = unit(ngrams @ _random_vectors(keys, vectors.shape[1]))[0]
            guessed[part] = self.own_norm * (1 - trust[part, None]) * own
            np.add.at(guessed[part], owner, weights[:, None] * vectors[rows])
            top = similarity == best[owner]
            np.maximum.at(nearest[part], owner[top], rows[top])
        return Guess(guessed, trust, nearest, self.own_norm)

    def _similarities(
        self, keys: NDArray, ngrams: csr_array, holders: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return each new and held word that may be alike, and their similarity."""
        places = find(keys, self.keys)
        lengths = (self.starts[places + 1] - self.starts[places]) * (places >= 0)
        starts, slots = spans(self.starts[places], lengths)
        lists = np.ones(len(slots), np.float32), self.rows[slots], starts
        shared = ngrams @ csr_array(lists, (len(keys), len(self.n_ngrams)))
        owner, rows = owners_of(shared.indptr), shared.indices
        sizes = np.diff(ngrams.indptr)[owner] * self.n_ngrams[rows]
        similarity = shared.data / np.sqrt(sizes)
        near = np.flatnonzero(similarity >= _RIVAL * _LEAST_SIMILARITY)
        near = near[holders[rows[near]] > 0]
        return owner[near], rows[near], similarity[near]


def sign_directions(words: list, width: int) -> NDArray:
    """Return a pseudo-random direction for each word, whatever it is spelt like."""
    return unit(_random_vectors(scrambled(word_keys(words)), width))[0]


def _random_vectors(keys: NDArray, width: int) -> NDArray:
    return scrambled(keys[:, None] + np.arange(width, dtype=np.uint64)) / 2.0**64 - 0.5
