"""Vectors for words that training did not see, from their character n-grams.

A word that is spelt much like known words takes their mean vector. One that is not
gets a direction of its own, so that it counts as far from everything but itself.
Words and n-grams are kept as 64-bit hashes, which a pickle does not spell out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref.wmd._input._bags import find, spans, unit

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


class NGrams(NamedTuple):
    """Which words hold which n-grams: a cell for each, word by word."""

    keys: NDArray  # The n-grams' hashes, sorted.
    words: NDArray
    columns: NDArray  # Places among `keys`.
    n_words: int

    @property
    def lengths(self) -> NDArray:
        """The number of each word's n-grams."""
        return np.bincount(self.words, minlength=self.n_words)

    def matrix(self) -> csr_array:
        """Return the 0/1 table of words by n-grams."""
        ones, starts = np.ones(len(self.words), np.float32), self.lengths.cumsum()
        shape = self.n_words, len(self.keys)
        return csr_array((ones, self.columns, np.append(0, starts)), shape)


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


def character_ngrams(words: list, sizes: tuple[int, ...]) -> NGrams:
    """Return the distinct n-grams of each word, of these numbers of letters.

    A word's two ends count as letters, as in fastText (Bojanowski et al. 2017). Words
    that are not strings, such as column numbers, have no n-grams.
    """
    if not words or not isinstance(words[0], str):
        none = np.empty(0, np.int64)
        return NGrams(np.empty(0, np.uint64), none, none, len(words))
    letters, lengths = _letters(words)
    owner = np.arange(len(words)).repeat(lengths)
    hashes, found, owners = letters + _BASE, [], []
    for size in range(2, max(sizes) + 1):
        hashes = hashes[:-1] * _BASE + letters[size - 1 :]
        if size in sizes:
            inside = owner[: len(hashes)] == owner[size - 1 :]
            found.append(hashes[inside])
            owners.append(owner[size - 1 :][inside])
    keys, columns = np.unique(scrambled(np.concatenate(found)), return_inverse=True)
    cells = tally(np.concatenate(owners), columns, len(keys))
    return NGrams(keys, *cells[:2], len(words))


def tally(
    rows: NDArray, columns: NDArray, width: int, weights: NDArray | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the row, column and total weight of each distinct cell, row by row.

    This is a sparse matrix without SciPy's cost of making one, which would be most of
    the time that a single query takes.
    """
    cells = rows * width + columns
    if weights is None and cells.max(initial=0) < 8 * len(cells):  # Faster than a sort.
        totals = np.bincount(cells)
        cells = np.flatnonzero(totals > 0)
        return *np.divmod(cells, width), totals[cells].astype(float)
    cells, places = np.unique(cells, return_inverse=True)
    rows, columns = np.divmod(cells, width)
    return rows, columns, np.bincount(places, weights).astype(float)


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
        ngrams = character_ngrams(words, _SIZES)
        commonest = np.argsort(-frequency, kind="stable").astype(np.int32)
        lists = ngrams.matrix()[commonest].tocsc()
        lengths = np.minimum(np.diff(lists.indptr), _MAX_LISTED)
        starts, kept = spans(lists.indptr[:-1], lengths)
        rows, norm = commonest[lists.indices[kept]], np.quantile(norms, _NORM_QUANTILE)
        return cls(ngrams.keys, starts, rows, ngrams.lengths, float(norm), normalized)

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
            ngrams = character_ngrams(words[part], _SIZES)
            owner, rows, similarity = self._similarities(ngrams)
            similarity[holders[rows] == 0] = 0
            best = np.zeros(ngrams.n_words)
            np.maximum.at(best, owner, similarity)
            # Text with a space in it is a phrase that was not cut into words.
            best[[len(word.split()) > 1 for word in words[part]]] = 0
            rivals = (similarity >= _RIVAL * best[owner]) & (
                best[owner] > _LEAST_SIMILARITY
            )
            owner, rows, similarity = owner[rivals], rows[rivals], similarity[rivals]
            trust[part] = np.clip((best - _CHANCE) / (_SAME - _CHANCE), 0, 1)
            weights = similarity**_POWER
            weights *= trust[part][owner] / np.bincount(owner, weights)[owner]
            if norms is not None:
                weights *= norms[rows]
            own_lengths = self.own_norm * (1 - trust[part, None])
            guessed[part] = own_lengths * _own_directions(ngrams, vectors.shape[1])
            np.add.at(guessed[part], owner, weights[:, None] * vectors[rows])
            top = similarity == best[owner]
            np.maximum.at(nearest[part], owner[top], rows[top])
        return Guess(guessed, trust, nearest, self.own_norm)

    def _similarities(self, ngrams: NGrams) -> tuple[NDArray, NDArray, NDArray]:
        """Return each new and known word that share an n-gram, and their similarity."""
        places = find(ngrams.keys, self.keys)[ngrams.columns]
        owner, places = ngrams.words[places >= 0], places[places >= 0]
        lengths = self.starts[places + 1] - self.starts[places]
        rows = self.rows[spans(self.starts[places], lengths)[1]]
        owner, rows, shared = tally(owner.repeat(lengths), rows, len(self.n_ngrams))
        return (
            owner,
            rows,
            shared / np.sqrt(ngrams.lengths[owner] * self.n_ngrams[rows]),
        )


def sign_directions(words: list, width: int) -> NDArray:
    """Return a pseudo-random direction for each word, whatever it is spelt like."""
    return unit(_random_vectors(scrambled(word_keys(words)), width))[0]


def _own_directions(ngrams: NGrams, width: int) -> NDArray:
    """Sum a pseudo-random vector for each n-gram, so like spellings point alike."""
    starts = ngrams.words.searchsorted(np.arange(ngrams.n_words))
    vectors = _random_vectors(ngrams.keys, width)[ngrams.columns]
    return unit(np.add.reduceat(vectors, starts))[0]


def _random_vectors(keys: NDArray, width: int) -> NDArray:
    return scrambled(keys[:, None] + np.arange(width, dtype=np.uint64)) / 2.0**64 - 0.5
