"""The heads of the learned vote: linear scores of a text's wording and its centroid.

The wording is the tf-idf of words, pairs of words and character n-grams. It shows what
a bag of vectors blurs: a rare word that settles the class, or the order in "how long".
Its features are kept as hashes.
"""

import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_memory

from skpref.wmd._input._bags import find, owners_of, unit, used_columns
from skpref.wmd._input._counts import Counts, count_texts
from skpref.wmd._input._lexicon import smooth_idf
from skpref.wmd._input._reader import Reading
from skpref.wmd._input._sentence_models import whole_words
from skpref.wmd._input._spelling import character_ngrams, scrambled, tally, word_keys

# The cost of a margin's violation, with one class for each document and with several.
# One of several labels rests on a small part of the text, so it needs larger weights.
_COST, _MULTILABEL_COST = 1.0, 4.0
# The size of the constant feature whose weight is the intercept.
_CONSTANT = 0.1**0.5
# liblinear's random generator is global, so fits in two threads would not repeat.
_lock = threading.Lock()
_NGRAM_SIZES = 2, 3, 4, 5
# The length of a document's n-grams, where its words and pairs have length 1.
_NGRAM_WEIGHT = 1.2
# Smaller weights are dropped. They move a score, whose margin is 1, by less than that.
_LEAST_WEIGHT = 0.003
# This many documents are scored at a time, to bound the memory of their n-grams.
_CHUNK = 1024
# Weights are kept as a full table unless that is this many times as large.
_SPARSE_GAIN = 3

# The row, column and value of each entry of a table.
Cells = tuple[NDArray, NDArray, NDArray]


class Heads(NamedTuple):
    """The fields of each head, and the share of the documents that has each class."""

    wording: tuple | None  # None for tokens that have no names.
    centroids: tuple  # Each class's mean direction, and SVM weights and intercept.
    frequencies: NDArray

    @classmethod
    def learn(
        cls, reading: Reading, labels: csr_array, multilabel: bool, memory: Any
    ) -> "Heads":
        """Learn from the documents of `reading`, whose classes `labels` marks."""
        usable = np.flatnonzero(reading.bags.lengths)
        if (counts := word_counts(reading.counts)) is not None:
            counts = counts.select(usable)
        cost = _MULTILABEL_COST if multilabel else _COST
        learn = check_memory(memory).cache(_learn)
        return learn(counts, reading.bags.centroids()[usable], labels[usable], cost)

    def scores(self, reading: Reading) -> NDArray:
        """Return two margins and a cosine, each a table of documents by classes."""
        prototypes, weights, intercepts = self.centroids
        if (bags := reading.bags).n_documents == 1:  # Sooner than a sparse matrix.
            directions = unit(bags.masses[None] @ bags.vectors[bags.words])[0]
        else:
            directions = unit(bags.centroids())[0]
        margins, cosines = directions @ weights + intercepts, directions @ prototypes
        if self.wording is None:
            return np.array([np.zeros_like(margins), margins, cosines])
        if (counts := word_counts(reading.counts)) is None:
            raise ValueError(
                "weights='learned' has learned from the names of the tokens, but X "
                "holds bare arrays. Pass texts, or DataFrames indexed by token."
            )
        wording = WordingHead(*self.wording).scores(counts)
        return np.array([wording, margins, cosines])


def word_counts(counts: Counts) -> Counts | None:
    """Return counts of words, also for tokens if those have names."""
    if counts.vectors is None:
        return counts
    if not all(isinstance(name, str) for name in counts.words):
        return None
    texts = [whole_words(counts.words[a:b])[0] for a, b in pairwise(counts.starts)]
    return count_texts(texts, str.split, counts.argument)


def _learn(
    counts: Counts | None, centroids: NDArray, labels: csr_array, cost: float
) -> Heads:
    wording = None
    if counts is not None and counts.words:
        wording = tuple(WordingHead.learn(counts, labels, cost))
    frequencies = (labels.sum(axis=0) + 0.5) / (labels.shape[0] + 1)
    directions = unit(centroids)[0]
    prototypes = unit(labels.T @ directions)[0]
    weights, intercepts = zip(*_machines(directions, labels, cost), strict=True)
    on_centroids = prototypes.T, np.transpose(weights), np.array(intercepts)
    return Heads(wording, on_centroids, frequencies)


def _machines(
    features: Any, labels: csr_array, cost: float
) -> Iterator[tuple[NDArray, float]]:
    """Yield the weights and intercept of an SVM for each class, against the rest."""
    # The tolerance is liblinear's own, which is ample for scores that get calibrated.
    svm = LinearSVC(
        C=cost, dual=True, tol=0.1, intercept_scaling=_CONSTANT, random_state=0
    )
    by_class = labels.tocsc()
    for column in range(labels.shape[1]):
        marks = by_class[:, [column]].toarray().ravel() > 0
        if marks.all() or not marks.any():
            yield np.zeros(features.shape[1]), 1.0 if marks[0] else -1.0
        else:
            with _lock:
                svm.fit(features, marks)
            yield svm.coef_[0], svm.intercept_[0]


class WordingHead(NamedTuple):
    """The sorted hashes and idf of terms and n-grams, and each class's weights."""

    term_keys: NDArray  # Of words and of pairs.
    term_idf: NDArray
    ngram_keys: NDArray
    ngram_idf: NDArray
    # A row for each term and then each n-gram: an array, or the arrays of a CSR matrix.
    weights: NDArray | tuple
    intercepts: NDArray

    @classmethod
    def learn(cls, counts: Counts, labels: csr_array, cost: float) -> "WordingHead":
        """Fit a support vector machine to each column of `labels`."""
        n, cells = counts.n_documents, _damped(counts)
        owners, keys, _ = _terms(counts, cells)
        keys, columns = np.unique(keys, return_inverse=True)
        frequency = np.bincount(tally(owners, columns, len(keys))[1])
        # Most pairs are in one document alone, and would only take room.
        kept = frequency > 1
        kept[columns[: len(counts.columns)]] = True
        ngram_keys, ngrams = character_ngrams(counts.words, _NGRAM_SIZES)
        by_ngram = ngrams.T @ np.bincount(counts.columns)
        term_idf = smooth_idf(frequency[kept], n)
        ngram_idf = smooth_idf(by_ngram.clip(0, n), n)
        head = cls(keys[kept], term_idf, ngram_keys, ngram_idf, (), np.empty(0))
        features = head._features(counts)
        rows, intercepts = [], []
        for row, intercept in _machines(features, labels, cost):
            large = row * (np.abs(row) >= _LEAST_WEIGHT)
            rows.append(csr_array(large[None], dtype=np.float32))
            intercepts.append(intercept)
        matrix = vstack(rows).T.tocsr()
        weights: NDArray | tuple = matrix.data, matrix.indices, matrix.indptr
        if np.prod(matrix.shape) < 2 * _SPARSE_GAIN * matrix.nnz:
            weights = matrix.toarray()
        return head._replace(weights=weights, intercepts=np.array(intercepts))

    def scores(self, counts: Counts) -> NDArray:
        """Return each class's margin: above zero for the class, below for the rest."""
        weights: Any = self.weights
        if isinstance(weights, tuple):
            width = len(self.term_keys) + len(self.ngram_keys)
            weights = csr_array(weights, (width, len(self.intercepts)))
        if (n := counts.n_documents) == 1:  # Sooner than a sparse matrix is made.
            (_, terms, a), (_, ngrams, b) = self._cells(counts)
            columns = np.append(terms, len(self.term_keys) + ngrams)
            return (np.append(a, b) @ weights[columns] + self.intercepts)[None]
        margins = np.empty((n, len(self.intercepts)))
        for rows in np.array_split(np.arange(n), -(-n // _CHUNK)):
            used, features = used_columns(self._features(counts.select(rows)))
            margins[rows] = features @ weights[used] + self.intercepts
        return margins

    def _features(self, counts: Counts) -> csr_array:
        """Return the table of documents by terms and n-grams, as liblinear takes it."""
        n, blocks = counts.n_documents, []
        widths = len(self.term_keys), len(self.ngram_keys)
        for cells, width in zip(self._cells(counts), widths, strict=True):
            starts = cells[0].searchsorted(np.arange(n + 1)).astype(np.int32)
            table = cells[2], cells[1].astype(np.int32), starts
            blocks.append(csr_array(table, (n, width)))
        return hstack(blocks, "csr")

    def _cells(self, counts: Counts) -> tuple[Cells, Cells]:
        """Return the tf-idf of the known terms, and that of the known n-grams."""
        words = _damped(counts)
        owners, keys, values = _terms(counts, words)
        columns = find(keys, self.term_keys)
        known, width = columns >= 0, len(self.term_keys)
        terms = tally(owners[known], columns[known], width, values[known])
        keys, spelt = character_ngrams(counts.words, _NGRAM_SIZES)
        table = counts._replace(values=words[2]).matrix() @ spelt
        columns = find(keys, self.ngram_keys)[table.indices]
        known = columns >= 0
        ngrams = owners_of(table.indptr)[known], columns[known], table.data[known]
        return (
            _tfidf(terms, self.term_idf, 1),
            _tfidf(ngrams, self.ngram_idf, _NGRAM_WEIGHT),
        )


def _damped(counts: Counts) -> Cells:
    """Return one plus the logarithm of each count, in units of its row's least."""
    lengths, logs = counts.starts[1:] - counts.starts[:-1], np.log(counts.values)
    least = np.minimum.reduceat(logs, counts.starts[:-1][lengths > 0])
    values = 1 + logs - least.repeat(lengths[lengths > 0])
    return owners_of(counts.starts), counts.columns, values


def _terms(counts: Counts, words: Cells) -> Cells:
    """Return the cells of `words` and then of each pair, with hashes for columns."""
    keys = word_keys(counts.words)
    if counts.order is None:
        return words[0], keys[words[1]], words[2]
    starts, written = counts.order
    owners = owners_of(starts)
    inside = owners[1:] == owners[:-1]
    pairs = (scrambled(keys)[written[:-1]] + keys[written[1:]])[inside]
    return (
        np.concatenate([words[0], owners[1:][inside]]),
        np.concatenate([keys[words[1]], pairs]),
        np.concatenate([words[2], np.ones(len(pairs))]),
    )


def _tfidf(cells: Cells, idf: NDArray, length: float) -> Cells:
    """Weight the cells by `idf`, and bring each row to this `length`."""
    owners, columns, values = cells
    values = values * idf[columns]
    norms = np.sqrt(np.bincount(owners, values**2)) / length
    return owners, columns, values / norms[owners]
