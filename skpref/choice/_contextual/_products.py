"""The contextual model's softmax denominators, as sums of products of two factors.

A utility is a set's part plus a tag's. Each part is exponentiated once, so a situation
costs only multiplications. Tables have a column for each alternative, padded to whole
vectors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array

from skpref._compile import kernel
from skpref._compile._elementary import exp_in_place, log_in_place
from skpref._compile._lanes import LANES, convert, greater, load, spread, store, total

# While no part is larger than this, products of their exponentials are well in range.
# It is applied to the norm of the largest part in each lane.
_LARGEST_PART = 150.0


class Products(NamedTuple):
    """The features of all sets and then all tags, as a sparse matrix stored by row.

    Situation s has the parts in the rows ``sets[s]`` and ``tags[s]``, and the options
    that row s of `offered` marks. Indices are unsigned, so that kernels need not look
    out for negative ones.
    """

    starts: NDArray
    columns: NDArray
    entries: NDArray
    sets: NDArray
    tags: NDArray
    offered: NDArray
    m: int

    @classmethod
    def of(
        cls,
        by_set: NDArray,
        by_tag: NDArray,
        sets: NDArray,
        tags: NDArray,
        available: NDArray,
    ) -> "Products":
        """Lay out dense features, and what is `available` by (option, situation)."""
        features = block_diag([csr_array(by_set), csr_array(by_tag)], format="csr")
        starts, columns, sets, tags = (
            x.astype(np.uint32)
            for x in (features.indptr, features.indices, sets, tags + len(by_set))
        )
        m = len(available)
        offered = np.zeros((len(sets), m + -m % LANES), np.int8)
        offered[:, :m] = available.T
        return cls(starts, columns, features.data, sets, tags, offered, m)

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
    factors, largest = np.empty(n_parts * width), spread(0.0)
    for k in range(0, width, LANES):
        for part in range(n_parts):
            utility = spread(0.0)
            for i in range(starts[part], starts[part + 1]):
                entry, row = entries[np.uint64(i)], columns[np.uint64(i)]
                utility += spread(entry) * load(table, row * width + k)
            store(factors, part * width + k, utility)
            largest = greater(largest, utility * utility)
    if total(largest) > _LARGEST_PART**2:
        return False
    exp_in_place(factors)
    for k in range(0, width, LANES):
        for s in range(len(sets)):
            odds = load(factors, sets[s] * width + k) * load(
                factors, tags[s] * width + k
            )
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
            rates = rates * spread(totals[s] / sums[s])
            choices = rates * load(factors, left) * load(factors, right)
            store(expected, left, load(expected, left) + choices)
            store(expected, right, load(expected, right) + choices)
        for row in range(len(table)):
            store(table, row * width + k, spread(0.0))
        for part in range(len(starts) - 1):
            slope = load(expected, part * width + k)
            for i in range(starts[part], starts[part + 1]):
                entry, at = entries[np.uint64(i)], columns[np.uint64(i)] * width + k
                store(table, at, load(table, at) + spread(entry) * slope)
