"""Two heads on a document's centroid: a linear one, and a prototype for each class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref.wmd._heads._svm import solve
from skpref.wmd._supervision._geometries import unit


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
