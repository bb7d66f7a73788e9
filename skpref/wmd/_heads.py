"""The heads of the learned vote: linear scores of the wording and the centroid."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack

from skpref.wmd._input._bags import find, spans
from skpref.wmd._input._counts import X_ARGUMENT, Counts, count_texts
from skpref.wmd._input._lexicon import smooth_idf
from skpref.wmd._input._reader import Reading
from skpref.wmd._input._sentence_models import whole_words
from skpref.wmd._input._spelling import letter_runs, mixed, tally, word_keys
from skpref.wmd._memo import remembered
from skpref.wmd._supervision import unit

# The cost of a margin's violation, with one class for each document and with several.
# One of several labels rests on a small part of the text, so it needs larger weights.
_COST, _MULTILABEL_COST = 1.0, 4.0
# A neighbour that is nearer than this is an exact match, up to rounding.
_EXACT = 1e-9


class Heads(NamedTuple):
    """The fields of each head, and the share of the documents that has each class."""

    wording: tuple | None  # None for tokens that have no names.
    centroids: tuple
    frequencies: NDArray

    @classmethod
    def learn(cls, reading: Reading, labels: csr_array, multilabel: bool) -> "Heads":
        """Learn from the documents of `reading`, whose classes `labels` marks."""
        usable = np.flatnonzero(reading.bags.lengths)
        if (counts := _word_counts(reading.counts)) is not None:
            counts = counts.select(usable)._replace(argument=X_ARGUMENT)
        cost = _MULTILABEL_COST if multilabel else _COST
        return _learn(counts, reading.bags.centroids()[usable], labels[usable], cost)

    def scores(self, reading: Reading) -> NDArray:
        """Return two margins and a cosine, each a table of documents by classes."""
        bags = reading.bags
        if bags.n_documents == 1:  # Sooner than a sparse matrix is made.
            centroids = bags.masses[None] @ bags.vectors[bags.words]
        else:
            centroids = bags.centroids()
        margins, cosines = CentroidHeads(*self.centroids).scores(centroids)
        if self.wording is None:
            return np.array([np.zeros_like(margins), margins, cosines])
        if (counts := _word_counts(reading.counts)) is None:
            raise ValueError(
                "weights='learned' has learned from the names of the tokens, but X "
                "holds bare arrays. Pass texts, or DataFrames indexed by token."
            )
        wording = WordingHead(*self.wording).scores(counts)
        return np.array([wording, margins, cosines])


def _word_counts(counts: Counts) -> Counts | None:
    """Return counts of words, also for tokens if those have names."""
    if counts.vectors is None:
        return counts
    if not all(isinstance(name, str) for name in counts.words):
        return None
    texts = [whole_words(counts.words[a:b])[0] for a, b in pairwise(counts.starts)]
    return count_texts(texts, str.split, counts.argument)


@remembered
def _learn(
    counts: Counts | None, centroids: NDArray, labels: csr_array, cost: float
) -> Heads:
    wording = None
    if counts is not None and counts.words:
        wording = tuple(WordingHead.learn(counts, labels, cost))
    frequencies = (labels.sum(axis=0) + 0.5) / (labels.shape[0] + 1)
    return Heads(
        wording, tuple(CentroidHeads.learn(centroids, labels, cost)), frequencies
    )


def neighbor_weights(distances: NDArray, sharpness: float) -> NDArray:
    """Weigh each row's neighbours by ``exp(-sharpness * d) / d``, to add up to one.

    The divisor gives exact matches the whole vote.
    """
    distances = np.maximum(distances, _EXACT)
    nearest = distances[:, :1]
    weights = np.exp(sharpness * (nearest - distances)) * (nearest / distances)
    return weights / weights.sum(axis=1, keepdims=True)


_RUN_SIZES = 2, 3, 4, 5
# The length of a document's runs, where its words and pairs have length 1.
_RUN_WEIGHT = 1.2
# Smaller weights are dropped. They move a score, whose margin is 1, by less than that.
_LEAST_WEIGHT = 0.003
# The runs of this many documents are spelt out at a time.
_CHUNK = 256
# Weights are kept as a full table unless that is this many times as large.
_SPARSE_GAIN = 3

# The row, column and value of each entry of a table, row by row.
Cells = tuple[NDArray, NDArray, NDArray]


class WordingHead(NamedTuple):
    """The sorted hashes and idf of terms and runs, and their weights for each class."""

    term_keys: NDArray  # Of words and of pairs.
    term_idf: NDArray
    run_keys: NDArray
    run_idf: NDArray
    # A row for each term and then each run: an array, or the arrays of a CSR matrix.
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
        spelt = letter_runs(counts.words, _RUN_SIZES)
        by_run = spelt.matrix().T @ np.bincount(counts.columns)
        term_idf, run_idf = (
            smooth_idf(frequency[kept], n),
            smooth_idf(by_run.clip(0, n), n),
        )
        head = cls(keys[kept], term_idf, spelt.keys, run_idf, (), np.empty(0))

        # Documents by runs is a product of two far smaller tables, and is kept as one.
        terms = _matrix(head._term_cells(counts, cells), n, kept.sum())
        runs = csr_array(spelt.matrix() * run_idf, dtype=np.float32)
        words = _matrix(cells, n, len(counts.words))
        for start in range(0, n, _CHUNK):
            part = words[start : start + _CHUNK]
            lengths = np.sqrt((part @ runs).power(2).sum(axis=1))
            slots = slice(words.indptr[start], words.indptr[start] + part.nnz)
            lengths = np.where(lengths > 0, lengths, 1).repeat(np.diff(part.indptr))
            words.data[slots] *= _RUN_WEIGHT / lengths

        def gram(a: NDArray) -> NDArray:
            return terms @ (terms.T @ a) + words @ (runs @ (runs.T @ (words.T @ a)))

        blocks, intercepts = [], []
        for a, intercept in solve(gram, labels, cost):
            parts = terms.T @ a, runs.T @ (words.T @ a)
            large = [csr_array(w * (np.abs(w) >= _LEAST_WEIGHT)) for w in parts]
            blocks.append(vstack(large))
            intercepts.append(intercept)
        matrix = hstack(blocks, format="csr")
        weights: NDArray | tuple = matrix.data, matrix.indices, matrix.indptr
        if np.prod(matrix.shape) < 2 * _SPARSE_GAIN * matrix.nnz:
            weights = matrix.toarray()
        return head._replace(weights=weights, intercepts=np.concatenate(intercepts))

    def scores(self, counts: Counts) -> NDArray:
        """Return each class's margin: above zero for the class, below for the rest."""
        n, n_classes = counts.n_documents, len(self.intercepts)
        if n > _CHUNK:
            chunks = np.array_split(np.arange(n), -(-n // _CHUNK))
            return np.concatenate([self.scores(counts.select(rows)) for rows in chunks])
        words = _damped(counts)
        terms, runs = self._term_cells(counts, words), self._run_cells(counts, words)
        runs = runs[0], len(self.term_keys) + runs[1], _RUN_WEIGHT * runs[2]
        n_features = len(self.term_keys) + len(self.run_keys)
        weights: Any = self.weights
        if isinstance(weights, tuple):
            weights = csr_array(weights, (n_features, n_classes))
        if n == 1:
            parts = [values @ weights[columns] for _, columns, values in (terms, runs)]
            return (parts[0] + parts[1] + self.intercepts)[None]
        owners, features, values = map(np.concatenate, zip(terms, runs, strict=True))
        used, columns = np.unique(features, return_inverse=True)
        table = csr_array((values, (owners, columns)), (n, len(used)))
        return table @ weights[used] + self.intercepts

    def _term_cells(self, counts: Counts, words: Cells) -> Cells:
        owners, keys, values = _terms(counts, words)
        columns = find(keys, self.term_keys)
        known, width = columns >= 0, len(self.term_keys)
        cells = tally(owners[known], columns[known], width, values[known])
        return _unit_tfidf(cells, self.term_idf)

    def _run_cells(self, counts: Counts, words: Cells) -> Cells:
        owners, columns, values = words
        runs = letter_runs(counts.words, _RUN_SIZES)
        n_runs = runs.lengths
        lengths = n_runs[columns]
        slots = spans((n_runs.cumsum() - n_runs)[columns], lengths)[1]
        columns = find(runs.keys, self.run_keys)[runs.columns[slots]]
        known, width = columns >= 0, len(self.run_keys)
        owners, values = owners.repeat(lengths)[known], values.repeat(lengths)[known]
        return _unit_tfidf(tally(owners, columns[known], width, values), self.run_idf)


def _damped(counts: Counts) -> Cells:
    """Return one plus the logarithm of each count, in units of its row's least."""
    lengths, logs = counts.starts[1:] - counts.starts[:-1], np.log(counts.values)
    least = np.minimum.reduceat(logs, counts.starts[:-1][lengths > 0])
    values = 1 + logs - least.repeat(lengths[lengths > 0])
    return np.arange(len(lengths)).repeat(lengths), counts.columns, values


def _terms(counts: Counts, words: Cells) -> Cells:
    """Return the cells of `words` and then of each pair, with hashes for columns."""
    keys = word_keys(counts.words)
    if counts.order is None:
        return words[0], keys[words[1]], words[2]
    starts, written = counts.order
    owners = np.arange(counts.n_documents).repeat(starts[1:] - starts[:-1])
    inside = owners[1:] == owners[:-1]
    pairs = (mixed(keys)[written[:-1]] + keys[written[1:]])[inside]
    return (
        np.concatenate([words[0], owners[1:][inside]]),
        np.concatenate([keys[words[1]], pairs]),
        np.concatenate([words[2], np.ones(len(pairs))]),
    )


def _unit_tfidf(cells: Cells, idf: NDArray) -> Cells:
    owners, columns, values = cells
    values = values * idf[columns]
    return owners, columns, values / np.sqrt(np.bincount(owners, values**2))[owners]


def _matrix(cells: Cells, n_rows: int, n_columns: int) -> csr_array:
    owners, columns, values = cells
    starts = owners.searchsorted(np.arange(n_rows + 1))
    return csr_array((values.astype(np.float32), columns, starts), (n_rows, n_columns))


class CentroidHeads(NamedTuple):
    """Weights for a centroid's direction, with a column for each class."""

    prototypes: NDArray  # The mean direction of the class's documents.
    weights: NDArray
    intercepts: NDArray

    @classmethod
    def learn(
        cls, centroids: NDArray, labels: csr_array, cost: float
    ) -> "CentroidHeads":
        """Fit both heads to each column of `labels`."""
        directions = unit(centroids)[0].astype(np.float32)
        blocks = solve(lambda a: directions @ (directions.T @ a), labels, cost)
        weights, intercepts = zip(
            *((directions.T @ a, intercept) for a, intercept in blocks), strict=True
        )
        prototypes = unit(labels.T @ directions)[0].T.astype(float)
        table = np.hstack(weights, dtype=float)
        return cls(prototypes, table, np.concatenate(intercepts))

    def scores(self, centroids: NDArray) -> tuple[NDArray, NDArray]:
        """Return each class's margin, and the cosine to its prototype."""
        directions = unit(centroids)[0]
        margins = directions @ self.weights + self.intercepts
        return margins, directions @ self.prototypes


# The square of the constant feature whose weight is the intercept.
_CONSTANT = 0.1
# A class is solved when the duality gap is this share of its objective.
_TOLERANCE, _MAX_STEPS = 0.02, 100
# Classes are solved in blocks of at most this many, and of about this many cells.
_MAX_CLASSES, _CELLS = 128, 2**22


def solve(
    gram: Callable[[NDArray], NDArray], labels: csr_array, cost: float
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield each document's coefficient, and the intercept, for blocks of classes.

    ``gram(A)`` is ``X @ X.T @ A`` for the features X. The weights ``X.T @ A`` minimise
    half their square plus `cost` times the squared hinge losses, as in ``LinearSVC``.
    """
    size = int(np.clip(_CELLS // labels.shape[0], 8, _MAX_CLASSES))
    for start in range(0, labels.shape[1], size):
        signs = 2 * labels[:, start : start + size].toarray().astype(np.float32) - 1
        coefficients = _descend(lambda a: gram(a) + _CONSTANT * a.sum(0), signs, cost)
        yield coefficients, _CONSTANT * coefficients.sum(axis=0)


def _descend(
    gram: Callable[[NDArray], NDArray], signs: NDArray, cost: float
) -> NDArray:
    """Take Polak-Ribiere steps. An "image" is the product with the Gram matrix."""
    coefficients, scores, direction, image, previous = np.zeros(
        (5, *signs.shape), np.float32
    )
    last_square = np.ones(signs.shape[1], np.float32)
    for _ in range(_MAX_STEPS):
        margins = 1 - signs * scores
        losses = np.maximum(margins, 0)
        gradient = coefficients - 2 * cost * signs * losses
        gradient_image = gram(gradient)
        square = _dot(gradient, gradient_image)  # Twice the duality gap.
        objective = _dot(coefficients, scores) / 2 + cost * _dot(losses, losses)
        unsolved = square > 2 * _TOLERANCE * objective
        if not unsolved.any():
            break
        momentum = np.maximum(square - _dot(previous, gradient_image), 0) / last_square
        momentum *= unsolved
        direction = momentum * direction - gradient
        image = momentum * image - gradient_image
        previous, last_square = gradient, np.where(unsolved, square, 1)
        # Two Newton steps find the least point of the piecewise quadratic on this line.
        slope, curvature = _dot(coefficients, image), _dot(direction, image)
        step, change, squares = np.zeros_like(square), signs * image, image * image
        for again in True, False:
            first = slope + step * curvature - 2 * cost * _dot(losses, change)
            second = curvature + 2 * cost * _dot(squares, np.sign(losses))
            step -= unsolved * first / np.where(unsolved, second, 1)
            if again:
                losses = np.maximum(margins - step * change, 0)
        coefficients += step * direction
        scores += step * image
    return coefficients


def _dot(a: NDArray, b: NDArray) -> NDArray:
    return np.einsum("ij,ij->j", a, b)
