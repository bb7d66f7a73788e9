"""A linear head on the tf-idf of words, pairs of words and runs of letters.

It sees what a bag of vectors blurs: a rare word that settles the class, or the order in
"how long". Features are kept as hashes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack

from skpref.wmd._heads._svm import solve
from skpref.wmd._input._bags import spans
from skpref.wmd._input._counts import Counts
from skpref.wmd._input._masses import smooth_idf
from skpref.wmd._input._runs import find, letter_runs, mixed, tally, word_keys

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
