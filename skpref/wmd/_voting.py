"""What the classifier and the regressor share: labelled neighbours that vote."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref._validation import check_option
from skpref.wmd._input._counts import as_collection, n_rows
from skpref.wmd._input._reading import Reading
from skpref.wmd._neighbors import NeighborsEstimator


class VotingEstimator(NeighborsEstimator):
    """Predicts from the labels of the `k` nearest training documents."""

    weights: str
    _WEIGHTS: tuple[str, ...] = ("uniform", "distance")

    def _check_search_parameters(self) -> None:
        super()._check_search_parameters()
        check_option("weights", self.weights, self._WEIGHTS)

    def _require_y(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )

    def _one_for_each(self, X: Any, y: NDArray) -> Any:
        """Return `X` as a collection, if it has a document for each row of `y`."""
        X = as_collection(X)
        if n_rows(X) not in (len(y), 0):  # The reader has a better message for none.
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows(X)} documents "
                f"and {len(y)} labels. Give one label per document."
            )
        return X

    def _consult(self, X: Any, consequence: str) -> tuple[Reading, NDArray, NDArray]:
        """Return documents as read, and their neighbours' distances and rows."""
        self._fitted_index()
        reading = self._read(as_collection(X))
        return reading, *self._nearest(reading, self._n_voters(), consequence)[:2]

    def _votes(self, distances: NDArray) -> NDArray:
        """Return the weight of each neighbour."""
        votes = np.ones_like(distances)
        if self.weights == "distance":
            # Relative to the nearest, so that exact matches share the whole vote.
            np.divide(distances[:, :1], distances, out=votes, where=distances > 0)
        return votes

    def _blanked(self, labels: NDArray) -> NDArray:
        """Return a label for each training row, with zeros for the removed ones."""
        labels = np.array(labels)
        labels[self._removed] = 0
        return labels
