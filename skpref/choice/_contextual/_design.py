"""The contextual model's utilities.

Each is the sum of two parts: one for the situation's set (the alternatives chosen), and
one for its tag (the previous choice, the stage and the ballot's length). Many
situations share a set or a tag, so most work is done once for each.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref._data._rows import group_rows
from skpref._parallel import raise_if_stopped
from skpref.choice._contextual._effects import set_features, tag_features
from skpref.choice._contextual._products import Products
from skpref.choice._logit import Design
from skpref.choice._stages import Stages


class ContextDesign(Design):
    """Takes the `rows` of the table of effects, flattened, as its parameters."""

    def __init__(self, stages: Stages, lengths: NDArray, rows: NDArray) -> None:
        ballots, chosen, previous = stages.situations
        self.m = m = chosen.shape[1]
        first, self.sets = group_rows(chosen)
        features = set_features(chosen[first])
        self.by_set = features.compress(rows[: features.shape[1]], axis=1)
        tags = previous, chosen.sum(axis=1), lengths[ballots]
        first, self.tags = group_rows(*tags)
        features = tag_features(tuple(tag[first] for tag in tags), m)
        self.by_tag = features.compress(rows[-features.shape[1] :], axis=1)
        self.available = np.asarray(stages.choices.available)

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, option, situation)."""
        tables, split = points.reshape(len(points), -1, self.m), self.by_set.shape[1]
        of_sets = self.by_set @ tables[:, :split]
        of_tags = self.by_tag @ tables[:, split:]
        return (of_sets.take(self.sets, 1) + of_tags.take(self.tags, 1)).swapaxes(1, 2)

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        sums = [np.array([fold @ x.T for x in slopes]) for fold in self._folds]
        tables = self.by_set.T @ sums[0], self.by_tag.T @ sums[1]
        return np.concatenate(tables, axis=1).reshape(len(slopes), -1)

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of each softmax's denominator."""
        found = self._products.multiply_out(points, np.empty(0))
        return found[0] if found else super().log_sums(points, available)

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`."""
        found = self._products.multiply_out(points, totals)
        return found or super().log_sums_and_gradients(points, available, totals)

    def information(self, totals: NDArray, shares: NDArray, stop: NDArray) -> NDArray:
        """Return the whole information matrix."""
        m, n = self.m, self.by_set.shape[1] + self.by_tag.shape[1]
        matrix = np.empty((n, m, n, m))
        for a in range(m):
            for b in range(a + 1):
                raise_if_stopped(stop)
                weights = totals * shares[a] * ((a == b) - shares[b])
                matrix[:, a, :, b] = matrix[:, b, :, a] = self.gram(weights)
        return matrix.reshape(n * m, n * m)

    def gram(self, weights: NDArray) -> NDArray:
        """Return the weighted sum, over situations, of the features' outer products."""
        by_set, by_tag, (to_sets, to_tags) = self.by_set, self.by_tag, self._folds
        order = to_tags.indices
        layout = weights[order], self.sets[order], to_tags.indptr
        mixed = by_tag.T @ (csr_array(layout, (len(by_tag), len(by_set))) @ by_set)
        sets = (by_set.T * (to_sets @ weights)) @ by_set
        tags = (by_tag.T * (to_tags @ weights)) @ by_tag
        return np.block([[sets, mixed.T], [mixed, tags]])

    @cached_property
    def _folds(self) -> list[csr_array]:
        """The matrices that add up the situations of each set, and of each tag."""
        n = len(self.sets)
        return [
            csr_array((np.ones(n), (index, np.arange(n))), (len(features), n))
            for index, features in [(self.sets, self.by_set), (self.tags, self.by_tag)]
        ]

    @cached_property
    def _products(self) -> Products:
        return Products.of(
            self.by_set, self.by_tag, self.sets, self.tags, self.available
        )
