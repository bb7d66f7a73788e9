"""The one path from a user's documents and embeddings to bags of vectors.

`Reader.count_words` takes any documents to `Counts`. From the counts of the
reference documents `Reader.learn` makes a `Lexicon`, and `Reader.read` turns any
counts into `Bags` under it. The reader holds settings only, and the lexicon all that
is learned, in arrays and builtins.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._validation import check_flag, check_integer, check_option, listing, warn
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import (
    X_ARGUMENT,
    Argument,
    Counts,
    Order,
    as_collection,
    count_columns,
    count_texts,
    count_tokens,
    holds_token_vectors,
    text_rows,
)
from skpref.wmd._input._embeddings import is_positional, look_up, open_embeddings
from skpref.wmd._input._learned import learn_vectors
from skpref.wmd._input._lexicon import (
    Entries,
    Lexicon,
    as_objects,
    check_vectors,
    coverage,
    document_frequency,
    hashed_frequency,
    make_entries,
    smooth_idf,
    weigh,
)
from skpref.wmd._input._sentence_models import embed, is_sentence_model
from skpref.wmd._input._spelling import Spellings
from skpref.wmd._input._text import (
    TOKEN_PATTERN,
    make_analyzer,
    stopped_share,
    unspaced_rows,
)


class Reading(NamedTuple):
    """Documents as bags, with the counts that they were made from."""

    bags: Bags
    counts: Counts
    found: NDArray  # Which of the counts' words have a vector.
    advice: str  # Why a document may have none.

    def nonempty_rows(self, consequence: str) -> NDArray:
        """Return the rows that have a known word, with one warning about the others."""
        lengths, argument = self.bags.lengths, self.counts.argument
        if len(empty := np.flatnonzero(lengths == 0)):
            argument.warn(
                f"{argument.rows(empty)} have no known word; {consequence}. "
                + self.advice
            )
        return np.flatnonzero(lengths)

    def order(self, rows: NDArray | None = None) -> Order | None:
        """Return the known words as written, which are these `rows` of the vectors."""
        if self.counts.order is None:
            return None
        numbers = np.full(len(self.found), -1)
        numbers[self.found] = np.arange(self.found.sum()) if rows is None else rows
        return self.counts.order.renumbered(numbers)

    def guessed(self, lexicon: Lexicon) -> dict:
        """Return the most alike known word for each whose vector was guessed."""
        if lexicon.spellings is None:
            return {}
        words = self.counts.words
        if not (words := list(compress(words, self.found & (lexicon.rows(words) < 0)))):
            return {}
        nearest = lexicon.guess(words).nearest
        return dict(zip(words, lexicon.words(nearest), strict=True))

    def unfamiliar_share(self, lexicon: Lexicon) -> NDArray:
        """Return the share of each document's words that training says nothing of.

        A word whose vector is guessed counts as far as the guess is not trusted, and
        one that only the embeddings know counts half.
        """
        counts, known = self.counts, self.found.astype(float)
        if counts.vectors is not None:
            known[:] = as_objects(counts.words) != counts.unknown_token
        elif (unseen := self.found & (lexicon.rows(counts.words) < 0)).any():
            known[unseen] = 0.5
            if lexicon.spellings is not None:
                words = list(compress(counts.words, unseen))
                known[unseen] = lexicon.guess(words).trust
        shares = weigh(counts, np.ones(len(known), bool), known[:, None], None)
        return 1 - shares.centroids()[:, 0]


# Two documents of this many distinct words need 800 MB for their transport problem.
MAX_WORDS = 5000
# Given bags and their words, a teacher returns better vectors. Given no words, because
# the vectors are not free to move one by one, it returns a linear map for them. It
# returns None if there is nothing to learn.
Teacher = Callable[[Bags, list | None], NDArray | None]


class Reader(NamedTuple):
    """The settings that say how documents are read; all but the last are public."""

    embeddings: Any
    normalize: bool
    mass: str
    use_idf: bool
    lowercase: bool
    stop_words: Any
    token_pattern: str
    keeps_prompt: bool = False

    def count_words(
        self, documents: Any, argument: Argument = X_ARGUMENT, reference: bool = False
    ) -> Counts:
        """Check the settings and the documents, and count the words."""
        check_flag("normalize", self.normalize)
        check_option("mass", self.mass, ("count", "norm"))
        check_flag("use_idf", self.use_idf)
        analyzer = make_analyzer(self.lowercase, self.stop_words, self.token_pattern)
        X = as_collection(documents, argument.name)
        if holds_token_vectors(X):
            return self._count_tokens(X, argument)
        if is_sentence_model(self.embeddings):
            return embed(X, self.embeddings, argument, self.keeps_prompt)
        rows = text_rows(X, argument.name)
        if rows is None:
            return count_columns(X, argument)
        if self.token_pattern == TOKEN_PATTERN and len(joined := unspaced_rows(rows)):
            warn(
                f"{argument.rows(joined)} seem to have no spaces between words, so "
                "whole phrases count as words. Cut the texts into words with a "
                "segmenter for their language, and pass token lists."
            )
        counts = count_texts(rows, analyzer, argument)
        if reference and counts.raw and isinstance(self.stop_words, str):
            every = make_analyzer(self.lowercase, None, self.token_pattern)
            # If it removes them all, the documents are reported as empty.
            if 0.5 < (share := stopped_share(rows, every, analyzer)) < 1:
                warn(
                    f"stop_words='english' removes {share:.0%} of the words of the "
                    f"short texts in {argument.name}. It holds 'not', 'how' and 'top', "
                    "so texts that differ may be at distance 0. Set stop_words=None."
                )
        return counts

    def learn(
        self,
        counts: Counts,
        *,
        may_be_empty: bool = False,
        teacher: Teacher | None = None,
    ) -> Lexicon:
        """Find or learn the vectors of the reference documents' words."""
        counts = self._named(counts, counts.labels)
        if not counts.words and not may_be_empty:
            raise ValueError(
                f"{counts.argument.name} holds no words: every document is empty or "
                "has only stop words. Check them, stop_words and token_pattern."
            )
        free = self.embeddings is None and counts.vectors is None
        if free:
            found, fingerprint = np.ones(len(counts.words), bool), None
            vectors = np.empty((len(found), 0))
        else:
            found, vectors, fingerprint = self._look_up(counts, counts.words)
        frequency, by_token = document_frequency(counts)
        taught = None
        if teacher is not None and (free or vectors.any()):
            idf = smooth_idf(frequency[found], counts.n_documents)
            bags = weigh(counts, found, vectors, idf if self.use_idf else None)
            taught = teacher(bags, counts.words if free else None)
        if free:
            vectors, taught = learn_vectors(counts) if taught is None else taught, None
        found, vectors, norms = make_entries(found, vectors, taught, self.normalize)
        words, are_words = list(compress(counts.words, found)), by_token is None
        by_norm, spellings = self.mass == "norm" or teacher is not None, None
        if free and words and isinstance(words[0], str):
            sizes = norms if by_norm or not self.normalize else np.ones(1)
            built = Spellings.build(words, frequency[found], sizes, self.normalize)
            spellings = tuple(built)
        return Lexicon(
            vocabulary={w: row for row, w in enumerate(words)} if are_words else {},
            vectors=vectors,
            norms=norms if by_norm else None,
            projection=taught,
            document_frequency=frequency[found] if are_words else None,
            tokens=None if are_words else as_objects(words),
            token_frequency=None if by_token is None else hashed_frequency(by_token),
            n_documents=counts.n_documents,
            coverage=coverage(counts, found, may_be_empty),
            fingerprint=fingerprint,
            n_columns=counts.n_columns,
            labels=counts.labels,
            holders=frequency[found] if are_words else None,
            spellings=spellings,
        )

    def read_reference(self, counts: Counts, lexicon: Lexicon) -> Reading:
        """Read the documents that `lexicon` was learned from, over its vectors."""
        counts = self._named(counts, lexicon.labels)
        if counts.vectors is None:
            found = lexicon.rows(counts.words) >= 0
        elif len(counts.vectors) == len(lexicon.vectors):
            found = np.ones(len(counts.vectors), bool)
        else:
            found = self._entries(counts, lexicon).found
        return self._reading(counts, lexicon.entries(found), lexicon)

    def read(self, counts: Counts, lexicon: Lexicon) -> Reading:
        """Read other documents, looking up the words that `lexicon` lacks."""
        counts = self._named(counts, lexicon.labels)
        return self._reading(counts, self._entries(counts, lexicon), lexicon)

    def add(
        self, counts: Counts, lexicon: Lexicon, max_words: int
    ) -> tuple[Reading, Order | None, Lexicon]:
        """Read other documents over a lexicon that has gained their new words."""
        counts = self._named(counts, lexicon.labels)
        entries = self._entries(counts, lexicon, adding=True)
        reading = self._reading(counts, entries, lexicon)
        check_lengths(reading.bags, max_words)
        coverage(counts, entries.found, may_be_empty=True)
        if counts.vectors is None and not entries.found.all():
            remedy = "Fit again" if self.embeddings is None else "Extend embeddings"
            warn(
                f"The words {listing(compress(counts.words, ~entries.found))} of "
                f"{counts.argument.name} have no vector, so the documents are added "
                f"without them. {remedy} if those words matter."
            )
        words = list(compress(counts.words, entries.found))
        rows = lexicon.rows(words)
        new = rows < 0
        rows[new] = len(lexicon.vectors) + np.arange(new.sum())
        lexicon = lexicon.grown(
            list(compress(words, new)), entries.vectors[new], entries.norms[new]
        )
        bags = reading.bags._replace(
            vectors=lexicon.vectors, words=rows[reading.bags.words]
        )
        lexicon = lexicon.held(bags.words, 1)
        return reading._replace(bags=bags), reading.order(rows), lexicon

    def written(self, counts: Counts, text: str | None) -> list | None:
        """Return all the words of one document in their order, stop words too."""
        if counts.order is None:
            return None
        if text is None:
            return [counts.words[word] for word in counts.order.words]
        return make_analyzer(self.lowercase, None, self.token_pattern)(text)

    def _count_tokens(self, X: Any, argument: Argument) -> Counts:
        if self.embeddings is not None and not is_sentence_model(self.embeddings):
            raise ValueError(
                f"{argument.name} holds token vectors, so the word vectors in "
                "embeddings have no use. Pass texts, or set embeddings=None."
            )
        counts = count_tokens(X, argument)
        if self.use_idf and not all(isinstance(word, str) for word in counts.words):
            raise ValueError(
                f"use_idf needs the names of the tokens, but {argument.name} holds "
                "bare arrays. Pass DataFrames indexed by token, or set use_idf=False."
            )
        return counts

    def _named(self, counts: Counts, labels: NDArray | None) -> Counts:
        """Take `labels` for the words of a matrix, unless vectors go by position."""
        if labels is None or is_positional(self.embeddings):
            return counts
        return counts.named(labels)

    def _look_up(
        self, counts: Counts, words: list
    ) -> tuple[NDArray, NDArray, str | None]:
        """Return which words have a vector, those vectors, and a fingerprint."""
        if counts.vectors is None:
            source, fingerprint = open_embeddings(self.embeddings)
            found, vectors = look_up(source, words, counts)
        else:
            found, vectors = np.ones(len(words), bool), counts.vectors
            fingerprint = counts.fingerprint
        check_vectors(words, found, vectors)
        return found, vectors, fingerprint

    def _entries(
        self, counts: Counts, lexicon: Lexicon, adding: bool = False
    ) -> Entries:
        """Take each word from `lexicon`, or else from its spelling or embeddings."""
        if counts.vectors is not None:
            return self._unseen(counts, counts.words, lexicon)
        rows = lexicon.rows(counts.words)
        known = rows >= 0
        stored = lexicon.entries(known, rows[known])
        if known.all() or (self.embeddings is None and lexicon.spellings is None):
            return stored
        words = list(compress(counts.words, ~known))
        if lexicon.spellings is None:
            extra = self._unseen(counts, words, lexicon)
        else:
            extra = self._spelt(counts, words, lexicon, adding)
        if not extra.found.any():
            return stored
        if not known.any():
            return extra
        found = known.copy()
        found[~known] = extra.found
        order = np.argsort(~known[found], kind="stable").argsort()
        pairs = zip(stored[1:], extra[1:], strict=True)
        return Entries(found, *(np.concatenate(pair)[order] for pair in pairs))

    def _spelt(
        self, counts: Counts, words: list, lexicon: Lexicon, adding: bool
    ) -> Entries:
        """Guess vectors. A word like no other has one only if it is being added."""
        guess = lexicon.guess(words)
        found = guess.nearest >= 0
        if adding and not found.all():
            warn(
                f"The words {listing(compress(words, ~found))} of "
                f"{counts.argument.name} are spelt like no word that fit saw, so they "
                "have no vector that means anything, and match only themselves. Fit "
                "again to learn them."
            )
            found[:] = True
        return make_entries(found, guess.vectors[found], None, self.normalize)

    def _unseen(self, counts: Counts, words: list, lexicon: Lexicon) -> Entries:
        found, vectors, fingerprint = self._look_up(counts, words)
        if fingerprint and lexicon.fingerprint and fingerprint != lexicon.fingerprint:
            kind = "file" if counts.vectors is None else "folder"
            raise ValueError(
                f"The embeddings {kind} {self.embeddings} has changed since this model "
                f"was fitted. Restore the {kind}, or fit again."
            )
        if not found.any():
            vectors = np.empty((0, lexicon.width))
        elif len(lexicon.vectors) and vectors.shape[1] != lexicon.width:
            raise ValueError(
                f"The vector of {words[found.argmax()]!r} has {vectors.shape[1]} "
                f"dimensions, but those of the reference documents have "
                f"{lexicon.width}. All vectors in embeddings must have the same length."
                if counts.vectors is None
                else f"{counts.argument.name} has token vectors of width "
                f"{vectors.shape[1]}, but those of the reference documents have width "
                f"{lexicon.width}. Embed both with the same model."
            )
        return make_entries(found, vectors, lexicon.projection, self.normalize)

    def _reading(self, counts: Counts, entries: Entries, lexicon: Lexicon) -> Reading:
        weights = None if lexicon.norms is None else entries.norms
        if self.use_idf:
            frequency = lexicon.frequency(list(compress(counts.words, entries.found)))
            idf = smooth_idf(frequency, lexicon.n_documents)
            weights = idf if weights is None else idf * weights
        bags = weigh(counts, entries.found, entries.vectors, weights)
        return Reading(bags, counts, entries.found, self._advice(counts))

    def _advice(self, counts: Counts) -> str:
        """Say why one of these documents may have no known word."""
        if counts.vectors is not None:
            return "Such a document is blank, or its token vectors are all zero."
        lacking = "embeddings lacks"
        if self.embeddings is None:
            lacking = "are unlike those of the training documents"
        advice = f"Such a document is empty, or has only words that {lacking}."
        if counts.raw and self.stop_words is not None and len(self.stop_words):
            return (
                f"{advice} Raw text also loses the words in stop_words, so for short "
                "texts set stop_words=None."
            )
        if counts.order is not None and not counts.raw:
            return f"{advice} In a token list, each string must be one word."
        return advice


def check_form(counts: Counts, lexicon: Lexicon, reference: str) -> None:
    """Refuse documents of another kind than the `reference` documents."""
    given = _form(counts.n_columns, counts.vectors)
    if given != (expected := _form(lexicon.n_columns, lexicon.tokens)):
        raise ValueError(
            f"{counts.argument.name} holds {given}, but {reference} {expected}. Pass "
            "both in the same form."
        )


def _form(n_columns: int | None, tokens: NDArray | None) -> str:
    if tokens is not None:
        return "token vectors"
    return "text" if n_columns is None else "a document-term matrix"


def check_lengths(
    bags: Bags, max_words: object, argument: Argument = X_ARGUMENT
) -> None:
    """Refuse documents whose transport problems would not fit in memory."""
    limit = check_integer("max_words", max_words, 1)
    long = np.flatnonzero(bags.lengths > limit)
    if len(long):
        raise ValueError(
            f"{argument.rows(long)} have up to {bags.lengths.max():,} "
            f"distinct words, more than max_words={limit}. Shorten them: split each "
            "into passages, or keep only its most frequent words. Or raise max_words; "
            "two documents of n words need about 32 * n**2 bytes."
        )
