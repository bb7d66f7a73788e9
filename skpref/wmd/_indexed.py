"""The training documents of an estimator: indexing, adding and removing them."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from skpref._validation import check_execution, check_integer, check_option, listing
from skpref.wmd._base import DocumentEstimator, changes_state
from skpref.wmd._input._bags import append, find, merged
from skpref.wmd._input._counts import Order
from skpref.wmd._input._reader import Reading
from skpref.wmd._search._index import Index
from skpref.wmd._search._queries import ALGORITHMS

# The index is built again once this share of its rows has been removed, which adds a
# constant to the average cost of removing one.
_MAX_REMOVED = 0.25


class IndexedEstimator(DocumentEstimator):
    """Keeps the training documents in an index."""

    k: int
    m: int | None
    algorithm: str
    n_jobs: int | None
    verbose: bool
    # Every index that was removed, ascending.
    _removed: NDArray = np.empty(0, np.int64)
    # The fields of the training texts' `Order`, over the rows of `vectors_`.
    _order: tuple | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Store no trace of the documents that were removed."""
        model = copy.copy(self)
        if len(getattr(model, "_index", {}).get("removed_rows", ())):
            model._rebuild()
        if len(model._removed):
            model._blank_labels()
        return super(IndexedEstimator, model).__getstate__()

    @changes_state
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add training documents.

        The first call is a `fit`. Later ones take time that follows the added
        documents, and leave alone what was learned: vectors, idf, the supervised map
        and a classifier's heads. So with given `embeddings` and nothing learned,
        results equal those of one `fit` to all. With vectors learned from the
        documents, a new word gets one from its spelling.

        Parameters
        ----------
        X : documents
            In the form of the earlier ones. They take the next training indices, and
            each adds a column to a transformer's graph.
        y : array-like of shape (n_documents,) or (n_documents, n_outputs)
            In the form of the earlier `y`. A transformer uses only the first call's.

        Returns
        -------
        self
        """
        if "_index" not in vars(self):
            return self.fit(X, y)
        self._add(X, y)
        return self

    @changes_state
    def remove(self, indices: ArrayLike) -> Self:
        """Remove training documents, without building the index again each time.

        The others keep their indices, and no index is used again. The order of the
        removed documents' words is dropped, and words that only they held leave
        `vocabulary_`. A pickle holds neither those nor the documents. What `fit`
        learned from them stays until the next `fit`. To correct a label, remove the
        document and add it again with `partial_fit`.

        Parameters
        ----------
        indices : array-like of int
            Places in the training data, as :meth:`kneighbors` returns them.

        Returns
        -------
        self
        """
        index = self._fitted_index()
        rows = _checked_indices(indices, self.n_samples_fit_, self._removed)
        documents = index.documents_at(rows)
        words = index.documents.select(documents[documents >= 0]).words
        self._keep(self._lexicon().held(words, -1))
        index = index.remove(rows[documents >= 0])
        self._index, self._removed = index.state(), merged(self._removed, rows)
        self._forget(rows)
        if self._order is not None:
            self._order = tuple(Order(*self._order).emptied(rows))
        if len(index.removed_rows) * (1 - _MAX_REMOVED) > _MAX_REMOVED * index.n_rows:
            self._rebuild()
        return self

    def _check_search_parameters(self) -> None:
        check_integer("k", self.k, 1)
        if self.m is not None:
            check_integer("m", self.m, 1)
        check_option("algorithm", self.algorithm, ALGORITHMS)
        check_execution(self.n_jobs, self.verbose)

    def _fit(self, X: Any, y: Any) -> Reading:
        """Build the index, and return the documents as they were read."""
        self._check_search_parameters()
        reading = super()._fit(X, y)
        index = Index.build(*reading.usable(), reading.counts.vectors is not None)
        self._index, self._removed = index.state(), np.empty(0, np.int64)
        self._order = None
        if (order := reading.order()) is not None:
            self._order = tuple(append(array[:0], array) for array in order)
        return reading

    def _add(self, X: Any, y: Any) -> None:
        index = self._fitted_index()
        reading, order, lexicon = self._reader.add(*self._count(X))
        bags, rows = reading.usable()
        tokens = lexicon.tokens is not None
        self._keep(lexicon)
        self._index = index.add(bags, self.n_samples_fit_ + rows, tokens).state()
        self.n_samples_fit_ += reading.bags.n_documents
        if self._order is not None and order is not None:
            starts, words = self._order
            starts = append(starts, starts[-1] + order.starts[1:])
            self._order = starts, append(words, order.words)

    def _fitted_index(self) -> Index:
        """Return the index, after checking that it can be searched."""
        if "_index" not in vars(self):
            check_is_fitted(self, "_index")
        self._check_search_parameters()
        return Index(self.vectors_, **self._index)

    def _forget(self, rows: NDArray) -> None:
        """Take note that these training rows are removed."""

    def _blank_labels(self) -> None:
        """Overwrite what is kept of the removed rows' `y`."""

    def _rebuild(self) -> None:
        """Drop all that only removed documents use. No answer changes."""
        old, lexicon = Index(self.vectors_, **self._index), self._lexicon()
        rows, documents = old.all_rows()
        bags = old.documents.select(documents)
        kept = np.zeros(len(lexicon.vectors), bool)
        kept[bags.words] = True
        lexicon, numbers = lexicon.only(kept), kept.cumsum() - 1
        bags = bags._replace(vectors=lexicon.vectors, words=numbers[bags.words])
        index = Index.build(bags, rows, lexicon.tokens is not None)
        self._keep(lexicon)
        self._index = replace(index, longest_word=old.longest_word).state()
        if self._order is not None:
            self._order = tuple(Order(*self._order).renumbered(numbers))


def _checked_indices(indices: ArrayLike, n: int, removed: NDArray) -> NDArray:
    """Return the distinct `indices`, ascending, if all are below `n` and there."""
    given = np.ravel(list(indices) if isinstance(indices, set) else indices)
    if len(given) and given.dtype.kind not in "iu":
        raise TypeError(
            f"indices must be whole numbers, the documents' places in training; got "
            f"{listing(given, 3)}. For a mask, pass numpy.flatnonzero(mask)."
        )
    if len(wrong := given[(given < 0) | (given >= n)]):
        raise ValueError(
            f"indices must be from 0 to {n - 1}, but has {listing(wrong)}. Nothing "
            "was removed."
        )
    rows = np.unique(given.astype(np.int64))
    if len(wrong := rows[find(rows, removed) >= 0]):
        raise ValueError(
            f"The documents {listing(wrong)} were already removed; one that was added "
            "again has a new index. Nothing more was removed."
        )
    return rows
