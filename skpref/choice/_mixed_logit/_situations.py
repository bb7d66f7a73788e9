"""Answers as distinct choices of one option over its rivals, and their pooled logit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._rows import group_lists
from skpref.choice._logit import Choices, Design, Likelihood
from skpref.choice._mixed_logit._coding import Options
from skpref.choice._mixed_logit._tasks import BEST, WORST, Tasks


class Situations(NamedTuple):
    """Choice s was made ``counts[s]`` times by the person ``owners[s]``.

    `differences` has a row for each of its ``sizes[s]`` rivals in turn: the rival's
    features less those of the chosen option. To pick the worst is to choose, among all
    but the best, with the utilities negated.
    """

    owners: NDArray
    counts: NDArray
    sizes: NDArray
    differences: NDArray

    @classmethod
    def merge(
        cls,
        tasks: Tasks,
        options: Options,
        marks: NDArray,
        weights: NDArray,
        owners: NDArray,
    ) -> "Situations":
        """Merge equal choices, in an order that does not depend on that of the rows."""
        weights, lists, counts = weights[tasks.examples], [], []
        for some, rows in tasks.by_size():
            table = tasks.table(marks, rows)
            # Each task lists its best, its worst if it has one, and then the rest.
            kinds = options.kinds[rows]
            order = np.lexsort([kinds, table != WORST, table != BEST])
            kinds = np.take_along_axis(kinds, order, axis=1)
            stages = np.ones(len(some), bool), (table == WORST).any(axis=1)
            for stage, made in enumerate(stages[: rows.shape[1] - 1]):
                heads = np.c_[owners[some], np.full(len(some), stage), kinds[:, stage]]
                lists.append(np.c_[heads, np.sort(kinds[:, stage + 1 :])][made])
                counts.append(weights[some][made])
        lengths = np.concatenate([np.full(*x.shape) for x in lists])
        starts = np.r_[0, lengths.cumsum()]
        flat = np.concatenate([x.ravel() for x in lists])
        first, places = group_lists(starts, flat)
        starts, sizes = starts[first], lengths[first] - 3
        at = starts.repeat(sizes)
        differences = options.features[flat[at + 3 + places_within(sizes)]]
        differences -= options.features[flat[at + 2]]
        differences *= 1 - 2 * flat[at + 1, None]
        totals = np.bincount(places, np.concatenate(counts))
        return cls(flat[starts], totals, sizes, differences)

    def pooled(self) -> list[Likelihood]:
        """Return the likelihood if everyone has the same coefficients, in parts.

        A part's choices have about equally many rivals, so little of it is padding.
        """
        parts, classes = [], np.frexp(self.sizes)[1]
        for size_class in np.unique(classes):
            some = classes == size_class
            sizes = self.sizes[some]
            available = np.arange(1 + sizes.max()) <= sizes[:, None]
            features = np.zeros((*available.shape, self.differences.shape[1]))
            features[:, 1:][available[:, 1:]] = self.differences[
                some.repeat(self.sizes)
            ]
            counts = np.zeros(available.T.shape)
            counts[0] = self.counts[some]
            choices = Choices(counts, None if available.all() else available.T.copy())
            parts.append(Likelihood(choices, _Linear(features.T)))
        return parts


def places_within(lengths: NDArray) -> NDArray:
    """Count from 0 within each of some runs."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


class _Linear(Design):
    """Utilities that are linear in features with axes (feature, option, situation)."""

    def __init__(self, features: NDArray) -> None:
        self.features = np.ascontiguousarray(features)
        self.flat = self.features.reshape(len(features), -1)

    def utilities(self, points: NDArray) -> NDArray:
        return (points @ self.flat).reshape(len(points), *self.features.shape[1:])

    def pull_back(self, slopes: NDArray) -> NDArray:
        return slopes.reshape(len(slopes), -1) @ self.flat.T

    def information(self, totals: NDArray, shares: NDArray, stop: NDArray) -> NDArray:
        means = np.einsum("fos,os->fs", self.features, shares)
        deviations = self.features - means[:, None]
        deviations *= np.sqrt(shares * totals)
        flat = deviations.reshape(self.flat.shape)
        return flat @ flat.T
