"""What a voter's next choice depends on, in the contextual model.

The parameters are a table with a column for each alternative and a row for each feature
of a situation. A utility is the sum of its column's entries, times the features.

It falls into two parts: one for the situation's set (the alternatives chosen), and one
for its tag (the previous choice, the stage and the ballot's length). Many situations
share a set or a tag, so most work is done once for each.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import block_diag, csr_array

from skpref._compile import kernel
from skpref._compile._elementary import exp_in_place, log_in_place
from skpref._compile._lanes import LANES, convert, greater, load, splat, store, total
from skpref._data._rows import group_rows
from skpref._parallel import raise_if_stopped
from skpref._validation import check_option
from skpref.choice._logit import Design
from skpref.choice._stages import Stages

# While no part is larger than this, products of their exponentials are well in range.
# It is applied to the norm of the largest part in each lane.
_LARGEST_PART = 150.0


class Effects(NamedTuple):
    """The table's blocks of rows.

    `stage` has a row for each number of alternatives already chosen, and `length` one
    for each number that a ballot ranks. `chosen` and `chosen_mean` have one for each
    alternative already chosen, and the others for each that may have been chosen last.
    """

    bias: NDArray
    stage: NDArray
    chosen: NDArray
    chosen_mean: NDArray
    previous: NDArray
    previous_by_stage: NDArray
    previous_by_length: NDArray
    length: NDArray

    @classmethod
    def of(cls, table: NDArray) -> "Effects":
        """Return views of a table, or of a stack of them."""
        edges = 1 + table.shape[-1] * np.arange(len(cls._fields) - 1)
        return cls(*np.split(table, edges, axis=-2))


def row_kinds(m: int) -> NDArray:
    """Return the place in `Effects` of each row's block, for `m` alternatives."""
    return np.repeat(np.arange(len(Effects._fields)), [1, *[m] * 6, m + 1])


def table_of(biases: NDArray, effects: Mapping[str, ArrayLike]) -> NDArray:
    """Return the table with these biases and named blocks, and zeros elsewhere."""
    table = np.zeros((len(row_kinds(len(biases))), len(biases)))
    table[0] = biases
    for name, given in effects.items():
        check_option("Each key of effects", name, Effects._fields[1:])
        block, values = getattr(Effects.of(table), name), np.asarray(given, np.float64)
        if values.shape != block.shape or not np.isfinite(values).all():
            raise ValueError(
                f"effects[{name!r}] must hold finite numbers in the shape "
                f"{block.shape}; got {values}."
            )
        block[:] = values
    return table


def set_features(chosen: NDArray) -> NDArray:
    """Return the features that the rows from `bias` to `chosen_mean` multiply."""
    stages = chosen.sum(axis=1, keepdims=True)
    at_stage = stages == np.arange(chosen.shape[1])
    means = chosen / np.maximum(stages, 1)
    return np.hstack([np.ones(stages.shape), at_stage, chosen, means])


def tag_features(tags: tuple[NDArray, ...], m: int) -> NDArray:
    """Return those of the other rows, from the previous choice, stage and length."""
    previous, stages, lengths = (tag[:, None] for tag in tags)
    last = previous == np.arange(m)
    changes = last * stages / m, last * lengths / m
    return np.hstack([last, *changes, lengths == np.arange(m + 1)])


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
    def _products(self) -> "Products":
        features = block_diag([csr_array(self.by_set), csr_array(self.by_tag)], "csr")
        tags = self.tags + len(self.by_set)
        indices = features.indptr, features.indices, self.sets, tags
        starts, columns, sets, tags = (x.astype(np.uint32) for x in indices)
        offered = np.zeros((len(sets), self.m + -self.m % LANES), np.int8)
        offered[:, : self.m] = self.available.T
        return Products(starts, columns, features.data, sets, tags, offered, self.m)


class Products(NamedTuple):
    """Softmax denominators as sums of products, so that each part has one exponential.

    That makes a fit of Dublin North four times as fast. The features of all sets and
    then all tags are a sparse matrix, stored by row. Situation s has the parts in the
    rows ``sets[s]`` and ``tags[s]``, and the options that row s of `offered` marks,
    padded to whole vectors. Unsigned indices spare kernels a check for negative ones.
    """

    starts: NDArray
    columns: NDArray
    entries: NDArray
    sets: NDArray
    tags: NDArray
    offered: NDArray
    m: int

    def multiply_out(
        self, points: NDArray, totals: NDArray
    ) -> tuple[NDArray, NDArray] | None:
        """Return the log sums and, given any `totals`, the gradients of their product.

        None means that a point is out of range.
        """
        n_rows = points.shape[1] // self.m
        tables = np.zeros((len(points), n_rows, self.offered.shape[1]))
        tables[..., : self.m] = points.reshape(len(points), n_rows, self.m)
        log_sums = np.empty((len(points), len(self.sets)))
        for table, out in zip(tables, log_sums, strict=True):
            if not (np.isfinite(table).all() and _fill(self, table, totals, out)):
                return None
        return log_sums, tables[..., : self.m].reshape(points.shape)


@kernel
def _fill(
    products: Products, table: NDArray, totals: NDArray, log_sums: NDArray
) -> bool:
    """Fill in `log_sums`, and put the gradient in `table`, unless out of range."""
    starts, columns, entries, sets, tags, offered, _ = products
    n_parts, width = len(starts) - 1, table.shape[1]
    factors, largest = np.empty(n_parts * width), splat(0.0)
    for k in range(0, width, LANES):
        for part in range(n_parts):
            utility = splat(0.0)
            for i in range(starts[part], starts[part + 1]):
                entry, row = entries[np.uint64(i)], columns[np.uint64(i)]
                utility += splat(entry) * load(table, row * width + k)
            store(factors, part * width + k, utility)
            largest = greater(largest, utility * utility)
    if total(largest) > _LARGEST_PART**2:
        return False
    exp_in_place(factors)
    for k in range(0, width, LANES):
        for s in range(len(sets)):
            left, right = sets[s] * width + k, tags[s] * width + k
            odds = load(factors, left) * load(factors, right)
            odds = odds * convert(load(offered, s * width + k), np.float64)
            log_sums[s] = total(odds) + (log_sums[s] if k else 0.0)
    if len(totals):
        _pull_back(products, factors, totals, log_sums, table)
    log_in_place(log_sums)
    return True


@kernel
def _pull_back(
    products: Products, factors: NDArray, totals: NDArray, sums: NDArray, table: NDArray
) -> None:
    """Sum the expected choices by part, and then by feature into `table`."""
    starts, columns, entries, sets, tags, offered, _ = products
    width, expected = table.shape[1], np.zeros(len(factors))
    for k in range(0, width, LANES):
        for s in range(len(sets)):
            left, right = sets[s] * width + k, tags[s] * width + k
            rates = convert(load(offered, s * width + k), np.float64)
            rates = rates * splat(totals[s] / sums[s])
            choices = rates * load(factors, left) * load(factors, right)
            store(expected, left, load(expected, left) + choices)
            store(expected, right, load(expected, right) + choices)
        for row in range(len(table)):
            store(table, row * width + k, splat(0.0))
        for part in range(len(starts) - 1):
            slope = load(expected, part * width + k)
            for i in range(starts[part], starts[part + 1]):
                entry, at = entries[np.uint64(i)], columns[np.uint64(i)] * width + k
                store(table, at, load(table, at) + splat(entry) * slope)
