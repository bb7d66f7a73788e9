"""The contextual model's utilities.

Each is the sum of two parts: one for the situation's set (the alternatives chosen), and
one for its tag (the previous choice, the stage and the ballot's length). Many
situations share a set or a tag, so most work is done once for each.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref._compile import kernel
from skpref._data._rows import group_rows
from skpref._parallel import raise_if_stopped
from skpref.choice._contextual._effects import set_features, tag_features
from skpref.choice._logit import Design
from skpref.choice._stages import Stages

# While no part is larger than this, products of their exponentials are well in range.
_LARGEST_PART = 150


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
        options = csr_array(np.asarray(stages.choices.available).T)
        indices = self.sets, self.tags, options.indptr, options.indices
        # Unsigned, so that the kernel need not look out for negative ones.
        self.indices = tuple(x.astype(np.uint32) for x in indices)

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, option, situation)."""
        of_sets, of_tags = self._parts(points)
        return (of_sets.take(self.sets, 1) + of_tags.take(self.tags, 1)).swapaxes(1, 2)

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        sums = [np.array([fold @ x.T for x in slopes]) for fold in self._folds]
        return self._pull_back_parts(*sums)

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of each softmax's denominator."""
        found = self._multiply_out(points, np.empty(0))
        return found[0] if found else super().log_sums(points, available)

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`."""
        found = self._multiply_out(points, totals)
        if found:
            return found[0], self._pull_back_parts(*found[1:])
        return super().log_sums_and_gradients(points, available, totals)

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

    def _parts(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return both parts of the utilities, with axes (point, set or tag, option)."""
        tables, split = points.reshape(len(points), -1, self.m), self.by_set.shape[1]
        return self.by_set @ tables[:, :split], self.by_tag @ tables[:, split:]

    def _pull_back_parts(self, of_sets: NDArray, of_tags: NDArray) -> NDArray:
        tables = self.by_set.T @ of_sets, self.by_tag.T @ of_tags
        return np.concatenate(tables, axis=1).reshape(len(of_sets), -1)

    def _multiply_out(self, points: NDArray, totals: NDArray) -> tuple[NDArray, ...]:
        """Return the log sums and each part's slopes, or nothing if out of range."""
        parts = self._parts(points)
        if not all(np.abs(x).max(initial=0) < _LARGEST_PART for x in parts):
            return ()
        factors = tuple(np.exp(x, out=x) for x in parts)
        sums = np.empty((len(points), len(self.sets)))
        slopes = tuple(np.zeros(x.shape) for x in parts)
        _sum_products(factors, self.indices, totals, sums, slopes)
        return np.log(sums, out=sums), *slopes


@kernel
def _sum_products(
    factors: tuple[NDArray, ...],
    indices: tuple[NDArray, ...],
    totals: NDArray,
    sums: NDArray,
    slopes: tuple[NDArray, ...],
) -> None:
    """Fill in the denominators and, if there are `totals`, the expected choices."""
    sets, tags, starts, options = indices
    for point in range(len(sums)):
        left, right = factors[0][point], factors[1][point]
        to_left, to_right = slopes[0][point], slopes[1][point]
        for s in range(len(sets)):
            i, j, total = sets[s], tags[s], 0.0
            for slot in range(starts[s], starts[s + 1]):
                total += left[i, options[slot]] * right[j, options[slot]]
            sums[point, s] = total
            if len(totals):
                rate = totals[s] / total
                for slot in range(starts[s], starts[s + 1]):
                    a = options[slot]
                    expected = rate * left[i, a] * right[j, a]
                    to_left[i, a] += expected
                    to_right[j, a] += expected
