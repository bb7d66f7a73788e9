"""What is known of each word: its vector, its weight and how common it is."""

from collections import Counter
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from skpref._validation import listing
from skpref.wmd._input._bags import Bags, append, find, owners_of, with_room
from skpref.wmd._input._counts import Counts, scale_rows
from skpref.wmd._input._spelling import Guess, Spellings, word_keys

# With fewer of the tokens known, the vectors are probably for another language or case.
_LOW_COVERAGE = 0.5
# A sentence model whose vectors differ by this share has changed. Half precision moves
# them by a fifth as much.
_CHANGED = 0.05
# The fields of a lexicon that have an entry for each word, unless they are None.
_BY_ROW = "vectors", "norms", "tokens", "document_frequency", "holders"


class Entries(NamedTuple):
    """The vectors of some words. The last two have a row for each word found."""

    found: NDArray  # Which words have a vector.
    known: NDArray  # Which have one that means something, not just one of their own.
    vectors: NDArray
    norms: NDArray  # Before normalising. Of no meaning unless masses go by them.

    def filled(self, rest: "Entries") -> "Entries":
        """Return these entries together with those of the words not found here."""
        if not rest.found.any():
            return self
        if not self.found.any():
            return rest
        found, known = self.found.copy(), self.known.copy()
        found[~self.found], known[~self.found] = rest.found, rest.known
        order = np.argsort(~self.found[found], kind="stable").argsort()
        vectors, own = np.empty((len(order), self.vectors.shape[1])), self.found[found]
        vectors[own], vectors[~own] = self.vectors, rest.vectors
        return Entries(found, known, vectors, np.append(self.norms, rest.norms)[order])


class Lexicon(NamedTuple):
    """What is learned from the reference documents."""

    vocabulary: dict  # The row of `vectors` for each word that has one.
    vectors: NDArray
    norms: NDArray | None  # Of the vectors before normalising, if masses go by them.
    supervised: bool  # Whether the vectors or the next field were learned from targets.
    projection: NDArray | None  # A learned map, by which given vectors are multiplied.
    function_word_mass: float  # Under ``stop_words="auto"``.
    document_frequency: NDArray | None  # Of each row of `vectors`, if those are words.
    tokens: NDArray | None  # The name of each row of `vectors`, if those are tokens.
    token_frequency: tuple | None  # Sorted hashes of those names, and their frequency.
    n_reference: int  # The number of those documents.
    coverage: float
    fingerprint: str | None  # Of the embeddings, if they came from a file.
    probe: NDArray | None  # As in `Counts`.
    n_columns: int | None  # If the documents were a matrix.
    labels: NDArray | None  # If that matrix named its columns.
    holders: NDArray | None  # How many documents now hold each word; for tokens, None.
    spellings: tuple | None  # The fields of `Spellings`, if the vectors were learned.

    @property
    def width(self) -> int:
        """The number of dimensions that given vectors must have."""
        if self.projection is None:
            return self.vectors.shape[1]
        return len(self.projection)

    def words(self, rows: NDArray) -> NDArray:
        """Return the word or token of some rows of `vectors`."""
        if self.tokens is not None:
            return self.tokens[rows]
        names = np.empty(len(self.vectors), object)
        names[list(self.vocabulary.values())] = as_objects(list(self.vocabulary))
        return names[rows]

    def rows(self, words: list) -> NDArray:
        """Return the row of `vectors` for each word, or -1."""
        return np.array([self.vocabulary.get(word, -1) for word in words], np.int64)

    def entries(self, found: NDArray, rows: NDArray | None = None) -> Entries:
        """Return the entries of the words `found`, which are at `rows` or are all."""
        vectors, norms = self.vectors, self.norms
        if rows is not None:
            vectors = np.asarray(vectors[rows])
            norms = None if norms is None else norms[rows]
        norms = np.ones(len(vectors)) if norms is None else norms
        return Entries(found, found, vectors, norms)

    def check_form(self, counts: Counts, reference: str) -> None:
        """Refuse documents of another kind than the `reference` documents."""
        given = _form(counts.n_columns, counts.vectors)
        if given != (expected := _form(self.n_columns, self.tokens)):
            raise ValueError(
                f"{counts.argument.name} holds {given}, but {reference} {expected}. "
                "Pass both in the same form."
            )

    def check_model(self, probe: NDArray | None) -> None:
        """Refuse tokens from a model that gives other vectors than it did."""
        if probe is None or self.probe is None:
            return
        limit = _CHANGED * norm(self.probe)
        if probe.shape != self.probe.shape or norm(probe - self.probe) > limit:
            raise ValueError(
                "The model in embeddings has changed since this estimator was fitted, "
                "so new texts cannot be compared with the training ones. Restore its "
                "weights, adapters and prompt; or clear any memory, and fit again."
            )

    def frequency(self, words: list) -> NDArray:
        """Return how many reference documents hold each word."""
        if self.token_frequency is not None:
            keys, known = self.token_frequency
            rows = find(word_keys(words), keys)
        else:
            rows, known = self.rows(words), self.document_frequency
        frequency = np.zeros(len(rows), np.int64)
        frequency[rows >= 0] = known[rows[rows >= 0]]
        return frequency

    def guess(self, words: list) -> Guess:
        """Return vectors for words that are not in the vocabulary, before scaling."""
        assert self.spellings is not None and self.holders is not None
        spellings = Spellings(*self.spellings)
        norms = self.norms if spellings.normalized else None
        return spellings.guess(words, self.vectors, norms, self.holders)

    def grown(self, words: list, vectors: NDArray, norms: NDArray) -> "Lexicon":
        """Return a lexicon with more rows, which no document holds yet."""
        if not words:
            return self
        zeros, n = np.zeros(len(words), np.int64), len(self.vectors)
        columns = vectors, norms, as_objects(words), zeros, zeros
        fields: dict = {
            name: append(array, more)
            for name, more in zip(_BY_ROW, columns, strict=True)
            if (array := getattr(self, name)) is not None
        }
        if self.tokens is None:
            fields["vocabulary"] = self.vocabulary | dict(zip(words, count(n)))
        return self._replace(**fields)

    def held(self, rows: NDArray, change: int) -> "Lexicon":
        """Count a holder more or less of each row, and forget words that have none."""
        if self.holders is None:
            return self
        holders, vocabulary = np.array(self.holders), self.vocabulary
        np.add.at(holders, rows, change)
        if len(gone := np.unique(rows[holders[rows] == 0])):
            vocabulary = vocabulary.copy()
            for word in self.words(gone):
                del vocabulary[word]
        return self._replace(holders=holders, vocabulary=vocabulary)

    def only(self, kept: NDArray) -> "Lexicon":
        """Return the rows in the mask `kept`, which has all of the vocabulary."""
        numbers = (kept.cumsum() - 1).tolist()
        fields: dict = {
            name: np.asarray(array[kept])
            for name in _BY_ROW
            if (array := getattr(self, name)) is not None
        }
        if self.spellings is not None:
            fields["spellings"] = tuple(Spellings(*self.spellings).only(kept))
        vocabulary = {word: numbers[row] for word, row in self.vocabulary.items()}
        return self._replace(vocabulary=vocabulary, **fields)


def _form(n_columns: int | None, tokens: NDArray | None) -> str:
    if tokens is not None:
        return "token vectors"
    return "text" if n_columns is None else "a document-term matrix"


def token_frequency(counts: Counts) -> tuple[NDArray, tuple[NDArray, NDArray]]:
    """Count the documents that hold each token's name: token by token, and by hash."""
    names = counts.words
    held = Counter(n for a, b in pairwise(counts.starts) for n in set(names[a:b]))
    return np.array([held[name] for name in names], np.int64), by_hash(held)


def by_hash(frequency: dict) -> tuple[NDArray, NDArray]:
    """Return the sorted hashes of some names, and the frequency of each."""
    keys = word_keys(list(frequency))
    order = keys.argsort()
    return keys[order], np.array(list(frequency.values()), np.int64)[order]


def as_objects(words: list) -> NDArray:
    """Return a flat array of any names."""
    return np.fromiter(words, object, len(words))


def make_entries(
    table: NDArray, known: NDArray, projection: NDArray | None, normalize: bool
) -> Entries:
    """Map and scale a `table` of vectors, where zeros stand for a word without one."""
    if projection is not None:
        # Row by row, so that a word's rounding does not depend on its company.
        table = (table[:, None] @ projection)[:, 0]
    vectors = with_room(table.shape)
    vectors[:] = table
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    if not (found := norms > 0).all():
        vectors, norms = vectors[found], norms[found]
    if normalize:
        vectors /= norms[:, None]
    return Entries(found, known & found, vectors, norms)


def coverage(
    counts: Counts, found: NDArray, weights: NDArray, may_be_empty: bool
) -> float:
    """Return the weighted share of tokens that have a vector; object if it is low."""
    if not counts.words:
        return 0.0
    if counts.unknown_token is not None:
        found = found & (as_objects(counts.words) != counts.unknown_token)
    name, values = counts.argument.name, counts.values
    scaled = np.ldexp(values, -np.frexp(values.max())[1])  # Sums stay finite.
    totals = weights * np.bincount(counts.columns, scaled)
    share = float(totals[found].sum() / totals.sum())
    if share >= _LOW_COVERAGE:
        return share
    commonest = np.argsort(-totals, kind="stable")
    missing = dict.fromkeys(counts.words[i] for i in commonest if not found[i])
    advice = (
        f"Missing are {listing(missing, 5)}. Check that embeddings matches the "
        "language and the case of the text; for cased vectors set lowercase=False. "
        "If its script has no spaces, pass token lists from a segmenter."
    )
    if not found.any() and not may_be_empty:
        raise ValueError(
            f"No word in {name} has a vector in embeddings (coverage 0%). {advice}"
        )
    counts.argument.warn(
        f"Low vocabulary coverage: only {share:.0%} of the words in {name} "
        f"have a vector. {advice}"
    )
    return share


def smooth_idf(frequency: NDArray, n_documents: int) -> NDArray:
    """Return scikit-learn's smoothed inverse document frequency."""
    return 1 + np.log((1 + n_documents) / (1 + frequency))


def weigh(
    counts: Counts,
    found: NDArray,
    vectors: NDArray,
    weights: NDArray | None = None,
    known: NDArray | None = None,
) -> Bags:
    """Return bags of the words `found`, each count multiplied by its word's weight.

    A document stays empty if none of its words is `known`.
    """
    starts, words, values = counts.starts, counts.columns, counts.values
    known = found if known is None else known
    if not known.all():
        n_known = np.diff(np.flatnonzero(known[words]).searchsorted(starts))
        kept = np.flatnonzero(found[words] & (n_known > 0).repeat(np.diff(starts)))
        starts, values = kept.searchsorted(starts), values[kept]
        words = (found.cumsum() - 1)[words[kept]]
    masses = scale_rows(starts, values)
    if weights is not None:
        masses *= weights[words]
    owner = owners_of(starts)
    masses /= np.bincount(owner, masses)[owner]
    return Bags(
        vectors, np.asarray(starts, np.int64), np.asarray(words, np.int64), masses
    )
