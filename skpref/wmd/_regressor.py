"""Nearest-neighbour regression by Word Mover's Distance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from skpref.wmd._base import reads_state
from skpref.wmd._explanation import Deletions
from skpref.wmd._input._bags import append
from skpref.wmd._input._reader import Reading
from skpref.wmd._labels import refuse_missing
from skpref.wmd._neighbors import VotingEstimator


class WMDKNeighborsRegressor(MultiOutputMixin, RegressorMixin, VotingEstimator):
    """Predict numbers for a document from those of its nearest neighbours in WMD.

    Parameters
    ----------
    k : int, default=3
        The number of neighbours whose targets are averaged.
    weights : {"distance", "uniform"}, default="distance"
        Whether they count by the inverse of the distance, or equally.
    m, algorithm, embeddings, supervised, normalize, mass, use_idf
        As in :class:`WMDKNeighborsClassifier`.
    lowercase, stop_words, token_pattern, max_words, memory, n_jobs, verbose
        As in :class:`WMDKNeighborsClassifier`.

    Attributes
    ----------
    vocabulary_, vectors_, supervised_, coverage_, n_samples_fit_
        As in :class:`WMDKNeighborsClassifier`.
    n_features_in_, feature_names_in_
        As in :class:`WMDKNeighborsClassifier`.

    References
    ----------
    M. Kusner, Y. Sun, N. Kolkin and K. Weinberger, "From word embeddings to document
    distances", ICML 2015.

    Examples
    --------
    >>> from skpref import WMDKNeighborsRegressor
    >>> vectors = {"cat": [1, 0], "kitten": [9, 1], "dog": [3, 1], "car": [0, 1]}
    >>> model = WMDKNeighborsRegressor(k=2, embeddings=vectors, weights="uniform")
    >>> model.fit(["cat", "dog", "car"], [4, 20, 900]).predict(["kitten"])
    array([12.])
    """

    _continuous = True

    @reads_state
    def predict(self, X: Any) -> NDArray:
        """Return the weighted mean of the neighbours' targets.

        A document with no known word gets the training mean, with a warning.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.

        Returns
        -------
        ndarray of shape (n_documents,) or (n_documents, n_outputs)
        """
        return self._means(*self._consult(X, "they get the training mean")[1:])

    def _fit(self, X: Any, y: Any) -> Reading:
        targets = self._checked_targets(y)
        self._targets = append(targets[:0], targets)
        return super()._fit(self._one_for_each(X, targets), targets)

    def _add(self, X: Any, y: Any) -> None:
        targets = self._checked_targets(y)
        if targets[0].size != self._targets[0].size:
            raise ValueError(
                f"y has {targets[0].size} outputs, but the earlier targets have "
                f"{self._targets[0].size}. Pass the same outputs, or fit again."
            )
        super()._add(self._one_for_each(X, targets), y)
        targets = targets.reshape(-1, *self._targets.shape[1:])
        self._targets = append(self._targets, targets)

    def _means(self, distances: NDArray, rows: NDArray) -> NDArray:
        known = rows[:, 0] >= 0
        votes = self._votes(distances[known])
        shares = votes / votes.sum(axis=1, keepdims=True)
        out = np.empty((len(known), *self._targets.shape[1:]))
        out[known] = np.einsum("ij,ij...->i...", shares, self._targets[rows[known]])
        if not known.all():
            out[~known] = np.delete(self._targets, self._removed, axis=0).mean(axis=0)
        return out

    def _answer(self, reading: Reading, distances: NDArray, rows: NDArray) -> dict:
        return {"prediction": self._means(distances, rows)[0]}

    def _support(self, copies: Deletions, distances: NDArray, rows: NDArray) -> NDArray:
        return self._means(distances, rows)

    def _blank_labels(self) -> None:
        self._targets = self._blanked(self._targets)

    def _checked_targets(self, y: Any) -> NDArray:
        self._require_y(y)
        refuse_missing(y)
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def _labels_of(self, rows: NDArray) -> NDArray:
        return np.asarray(self._targets[rows])
