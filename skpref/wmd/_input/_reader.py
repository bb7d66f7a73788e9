"""The one path from a user's documents and embeddings to bags of vectors.

`Reader.count_words` takes any documents to `Counts`. From the counts of the
reference documents `Reader.learn` makes a `Lexicon`, and `Reader.read` turns any
counts into `Bags` under it. The reader holds settings only, and the lexicon all that
is learned, in arrays and builtins.
"""

import sys
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ortho_group
from sklearn.utils.validation import check_memory

from skpref._validation import check_flag, check_integer, check_option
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
from skpref.wmd._input._embeddings import is_positional, look_up
from skpref.wmd._input._lexicon import (
    Entries,
    Lexicon,
    as_objects,
    coverage,
    make_entries,
    smooth_idf,
    token_frequency,
    weigh,
)
from skpref.wmd._input._lsa import latent_vectors
from skpref.wmd._input._sentence_models import embed, is_sentence_model
from skpref.wmd._input._spelling import Spellings, sign_directions
from skpref.wmd._input._text import FUNCTION_WORDS, Analyzer, is_sign, make_analyzer
from skpref.wmd._supervision import Targets, learn_from_targets

# Two documents of this many distinct words need 800 MB for their transport problem.
MAX_WORDS = 5000
# The mass of a function word under ``stop_words="auto"``, where another word has 1.
# Targets show better which words matter, so with them it grows with the number of
# documents in a class, and is 1 from this number on.
_FUNCTION_WORD_MASS, _AMPLE_CLASS = 0.25, 10


class Reading(NamedTuple):
    """Documents as bags, with the counts that they were made from."""

    bags: Bags
    counts: Counts
    found: NDArray  # Which of the counts' words have a vector.
    known: NDArray  # Which have one that means something, not just one of their own.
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

    def usable(self) -> tuple[Bags, NDArray]:
        """Return the training documents that have a known word, and their rows."""
        rows = self.nonempty_rows("they will be nobody's neighbour")
        return self.bags.nonempty(), rows

    def order(self, rows: NDArray | None = None) -> Order | None:
        """Return the words found as written, which are these `rows` of the vectors."""
        if self.counts.order is None:
            return None
        numbers = np.full(len(self.found), -1)
        numbers[self.found] = np.arange(self.found.sum()) if rows is None else rows
        return self.counts.order.renumbered(numbers)

    def guessed(self, lexicon: Lexicon) -> dict:
        """Return the most alike known word for each whose vector was guessed."""
        words = self.counts.words
        words = list(compress(words, self.known & (lexicon.rows(words) < 0)))
        if lexicon.spellings is None or not words:
            return {}
        nearest = lexicon.guess(words).nearest
        return dict(zip(words, lexicon.words(nearest), strict=True))

    def unfamiliar_share(self, lexicon: Lexicon) -> NDArray:
        """Return the share of each document's words that training says nothing of.

        A word whose vector is guessed counts as far as the guess is not trusted, and
        one that only the embeddings know counts half.
        """
        counts, known = self.counts, self.known.astype(float)
        if counts.vectors is not None:
            known[:] = as_objects(counts.words) != counts.unknown_token
        elif (unseen := self.known & (lexicon.rows(counts.words) < 0)).any():
            known[unseen] = 0.5
            if lexicon.spellings is not None:
                words = list(compress(counts.words, unseen))
                known[unseen] = lexicon.guess(words).trust
        shares = weigh(counts, np.ones(len(known), bool), known[:, None])
        return 1 - shares.centroids()[:, 0]


class Reader(NamedTuple):
    """The parameters that say how documents are read."""

    embeddings: Any
    normalize: bool
    mass: str
    use_idf: bool
    lowercase: bool
    stop_words: Any
    token_pattern: str
    max_words: int = sys.maxsize
    memory: Any = None
    verbose: bool = False

    @property
    def _keeps_every_word(self) -> bool:
        """Whether words that nothing tells apart get directions of their own.

        The English stop list, or a pattern, asks for the published method instead. It
        drops a word that has no vector, and takes learned vectors as they come.
        """
        return self.token_pattern == "auto" and not _is(self.stop_words, "english")

    def analyzer(self, stop_words: Any) -> Analyzer:
        """Return the function that cuts a text into words and drops `stop_words`."""
        pretrained = self.embeddings is not None
        return make_analyzer(self.lowercase, stop_words, self.token_pattern, pretrained)

    def count_words(self, documents: Any, argument: Argument = X_ARGUMENT) -> Counts:
        """Check the settings and the documents, and count the words."""
        check_flag("normalize", self.normalize)
        check_option("mass", self.mass, ("count", "norm"))
        check_flag("use_idf", self.use_idf)
        analyzer = self.analyzer(self.stop_words)
        X = as_collection(documents, argument.name)
        if holds_token_vectors(X):
            return self._count_tokens(X, argument)
        if is_sentence_model(self.embeddings):
            return embed(X, self.embeddings, argument, self.memory)
        if (rows := text_rows(X, argument.name)) is None:
            return count_columns(X, argument)
        return count_texts(rows, analyzer, argument)

    def learn(
        self, counts: Counts, targets: Targets | None = None, may_be_empty: bool = False
    ) -> Lexicon:
        """Find or learn the vectors of the reference documents' words."""
        check_memory(self.memory)
        counts = self._named(counts, counts.labels)
        if not counts.words and not may_be_empty:
            raise ValueError(
                f"{counts.argument.name} holds no words: every document is empty or "
                "has only stop words. Check them, stop_words and token_pattern."
            )
        frequency = np.bincount(counts.columns, minlength=len(counts.words))
        by_token = None
        if counts.vectors is not None:
            frequency, by_token = token_frequency(counts)
        pretrained = self.embeddings is not None or counts.vectors is not None
        if pretrained:
            table, known, fingerprint = self._look_up(counts, counts.words)
            projection = self._supervise(counts, table, frequency, targets)
            supervised = projection is not None
        else:
            known, fingerprint, projection = np.ones(len(frequency), bool), None, None
            learned = self._supervise(counts, None, frequency, targets)
            table, supervised = self._own_vectors(counts, learned), learned is not None
        found, known, vectors, norms = make_entries(
            table, known, projection, self.normalize
        )
        words, are_words = list(compress(counts.words, found)), by_token is None
        minor = _function_word_mass(targets if supervised else None)
        by_norm, spellings = self.mass == "norm" or supervised, None
        if not pretrained and words and isinstance(words[0], str):
            sizes = norms if by_norm or not self.normalize else np.ones(1)
            built = Spellings.build(words, frequency[found], sizes, self.normalize)
            spellings = tuple(built)
        return Lexicon(
            vocabulary={w: row for row, w in enumerate(words)} if are_words else {},
            vectors=vectors,
            norms=norms if by_norm else None,
            supervised=supervised,
            projection=projection,
            function_word_mass=minor,
            document_frequency=frequency[found] if are_words else None,
            tokens=None if are_words else as_objects(words),
            token_frequency=by_token,
            n_reference=counts.n_documents,
            coverage=coverage(counts, known, self._discounts(counts), may_be_empty),
            fingerprint=fingerprint,
            probe=counts.probe,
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
        self, counts: Counts, lexicon: Lexicon
    ) -> tuple[Reading, Order | None, Lexicon]:
        """Read other documents over a lexicon that has gained their new words."""
        counts = self._named(counts, lexicon.labels)
        entries = self._entries(counts, lexicon, adding=True)
        reading = self._reading(counts, entries._replace(known=entries.found), lexicon)
        coverage(counts, entries.found, self._discounts(counts), may_be_empty=True)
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

    def _supervise(
        self,
        counts: Counts,
        table: NDArray | None,
        frequency: NDArray,
        targets: Targets | None,
    ) -> NDArray | None:
        """Learn a map of the vectors in `table`, or with no table the vectors too."""
        if targets is None or not (table is None or table.any()):
            return None
        words = counts.words if table is None else None
        found: Any
        if table is None:
            found, table = np.ones(len(frequency), bool), np.empty((len(frequency), 0))
        elif not (found := table.any(axis=1)).all():
            table = table[found]
        weights = self._discounts(counts, _function_word_mass(targets))
        if self.use_idf:
            weights *= smooth_idf(frequency, counts.n_documents)
        bags = weigh(counts, found, table, weights[found])
        self._check_lengths(bags, counts.argument)  # Now, not after the wait.
        learn = check_memory(self.memory).cache(learn_from_targets, ignore=["verbose"])
        learned = learn(bags, words, targets, self.verbose)
        if learned is None and not targets.optional:
            counts.argument.warn(
                "supervised=True has nothing to learn from y: it needs two different "
                "targets and, with classes, two documents of one class. Check y."
            )
        return learned

    def _own_vectors(self, counts: Counts, supervised: NDArray | None) -> NDArray:
        """Return the `supervised` vectors, if there are any, or else latent ones."""
        if supervised is None:
            analyse = check_memory(self.memory).cache(latent_vectors)
            return analyse(counts, self._keeps_every_word)
        if not self._keeps_every_word:
            return supervised
        # Few documents leave some axes all but unused, save by unseen words. A scaler
        # would blow those up, so a rotation spreads what was learned over all of them.
        return supervised @ ortho_group.rvs(supervised.shape[1], random_state=0)

    def _look_up(self, counts: Counts, words: list) -> tuple[NDArray, NDArray, Any]:
        complete = counts.raw and self._keeps_every_word
        return look_up(self.embeddings, words, counts, complete)

    def _entries(
        self, counts: Counts, lexicon: Lexicon, adding: bool = False
    ) -> Entries:
        """Take each word from `lexicon`, or else from its spelling or embeddings."""
        if counts.vectors is not None:
            return self._from_embeddings(counts, counts.words, lexicon)
        rows = lexicon.rows(counts.words)
        seen = rows >= 0
        stored = lexicon.entries(seen, rows[seen])
        if seen.all() or (self.embeddings is None and lexicon.spellings is None):
            return stored
        words = list(compress(counts.words, ~seen))
        if lexicon.spellings is None:
            return stored.filled(self._from_embeddings(counts, words, lexicon))
        return stored.filled(self._from_spelling(words, lexicon, adding))

    def _from_spelling(self, words: list, lexicon: Lexicon, adding: bool) -> Entries:
        table, _, nearest, own_norm = lexicon.guess(words)
        known = nearest >= 0
        if self._keeps_every_word:
            # "10000" is spelt much like "1000", and "not" like "note".
            if (signs := np.array([is_sign(word) for word in words])).any():
                directions = sign_directions([*compress(words, signs)], lexicon.width)
                table[signs], known[signs] = own_norm * directions, False
        elif not adding:
            table[~known] = 0
        return make_entries(table, known, None, self.normalize)

    def _from_embeddings(
        self, counts: Counts, words: list, lexicon: Lexicon
    ) -> Entries:
        table, known, fingerprint = self._look_up(counts, words)
        if fingerprint and lexicon.fingerprint and fingerprint != lexicon.fingerprint:
            kind = "file" if counts.vectors is None else "folder"
            raise ValueError(
                f"The embeddings {kind} {self.embeddings} has changed since this model "
                f"was fitted. Restore the {kind}, or fit again."
            )
        if not table.size:
            table = np.zeros((len(words), lexicon.width))
        elif len(lexicon.vectors) and table.shape[1] != lexicon.width:
            raise ValueError(
                f"The vector of {words[known.argmax()]!r} has {table.shape[1]} "
                f"dimensions, but those of the reference documents have "
                f"{lexicon.width}. All vectors in embeddings must have the same length."
                if counts.vectors is None
                else f"{counts.argument.name} has token vectors of width "
                f"{table.shape[1]}, but those of the reference documents have width "
                f"{lexicon.width}. Embed both with the same model."
            )
        lexicon.check_model(counts.probe)
        return make_entries(table, known, lexicon.projection, self.normalize)

    def _discounts(self, counts: Counts, mass: float = _FUNCTION_WORD_MASS) -> NDArray:
        """Return `mass` for each function word that is to have less, and else 1."""
        if not (counts.raw and _is(self.stop_words, "auto")):
            return np.ones(len(counts.words))
        minor = [word.lower() in FUNCTION_WORDS for word in counts.words]
        return np.where(minor, mass, 1.0)

    def _reading(self, counts: Counts, entries: Entries, lexicon: Lexicon) -> Reading:
        found, known, vectors, norms = entries
        weights = self._discounts(counts, lexicon.function_word_mass)[found]
        if lexicon.norms is not None:
            weights *= norms
        if self.use_idf:
            frequency = lexicon.frequency(list(compress(counts.words, found)))
            weights *= smooth_idf(frequency, lexicon.n_reference)
        bags = weigh(counts, found, vectors, weights, known)
        self._check_lengths(bags, counts.argument)
        return Reading(bags, counts, found, known, self._advice(counts))

    def _check_lengths(self, bags: Bags, argument: Argument) -> None:
        """Refuse documents whose transport problems would not fit in memory."""
        limit = check_integer("max_words", self.max_words, 1)
        if len(long := np.flatnonzero(bags.lengths > limit)):
            raise ValueError(
                f"{argument.rows(long)} have up to {bags.lengths.max():,} "
                f"distinct words, more than max_words={limit}. Shorten them: split "
                "each into passages, or keep only its most frequent words. Or raise "
                "max_words; two documents of n words need about 32 * n**2 bytes."
            )

    def _advice(self, counts: Counts) -> str:
        """Say why one of these documents may have no known word."""
        if counts.vectors is not None:
            return "Such a document is blank, or its token vectors are all zero."
        lacking = "embeddings lacks"
        if self.embeddings is None:
            lacking = "are unlike those of the training documents"
        advice = f"Such a document is empty, or has only words that {lacking}."
        drops = self.stop_words is not None and not _is(self.stop_words, "auto")
        if counts.raw and drops and len(self.stop_words):
            return f"{advice} It also loses its stop words, unless stop_words='auto'."
        if counts.order is not None and not counts.raw:
            return f"{advice} In a token list, each string must be one word."
        return advice


def _function_word_mass(targets: Targets | None) -> float:
    size = 0 if targets is None else len(targets.groups) / len(set(targets.groups))
    return min(max(size / _AMPLE_CLASS, _FUNCTION_WORD_MASS), 1.0)


def _is(stop_words: Any, name: str) -> bool:
    """Compare safely: an array of words would be compared word by word."""
    return isinstance(stop_words, str) and stop_words == name
