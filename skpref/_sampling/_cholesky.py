"""Sparse Cholesky factors, and the entries of the inverse that share their pattern.

Parameters are eliminated in their own order, so those that touch many others must come
last, or the factor fills in. A symmetric matrix is an array of values on a `Pattern`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._compile import kernel
from skpref._sampling._metric import Metric

# A pivot that rounding has wiped out is taken to be this share of its diagonal entry.
_LEAST_PIVOT = 1e-13


class Rows(NamedTuple):
    """A sparse matrix by rows, in the types that the kernels are compiled for."""

    starts: NDArray
    columns: NDArray
    values: NDArray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Rows":
        """Convert a matrix, copying only what has another type."""
        starts, columns = (
            x.astype(np.int64, copy=False) for x in (matrix.indptr, matrix.indices)
        )
        return cls(starts, columns, matrix.data.astype(np.float64, copy=False))


class Pattern(NamedTuple):
    """The entries of a lower triangular factor: each column's `rows`, in order."""

    starts: NDArray
    rows: NDArray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Pattern":
        """Find the pattern of a symmetric matrix's factor: count, and then fill."""
        entries, none = Rows.of(matrix), np.empty(0, np.int64)
        counts = _fill(entries, np.zeros(matrix.shape[0], np.int64), none)
        starts = np.r_[0, counts.cumsum()]
        rows = np.empty(starts[-1], np.int64)
        _fill(entries, starts[:-1].copy(), rows)
        return cls(starts, rows)

    def gram(self, rows: Rows, weights: NDArray) -> NDArray:
        """Return the weighted sum of each row's outer product with itself."""
        return _gram(self, rows, weights)

    def forms(self, values: NDArray, left: Rows, right: Rows) -> NDArray:
        """Return ``a @ matrix @ b`` for each pair of rows, with 0 off the pattern."""
        return _forms(self, values, left, right)

    def lower(self, values: NDArray) -> sparse.csc_array:
        """Return the lower triangle as a matrix."""
        size = len(self.starts) - 1
        return sparse.csc_array((values, self.rows, self.starts), (size, size))


class SparseMetric(Metric):
    """A precision ``L @ L.T`` on a `Pattern`. C is the inverse of ``L.T``."""

    def __init__(self, pattern: Pattern, values: NDArray) -> None:
        self.pattern, self.factor = pattern, _factorise(pattern, values.copy())

    @classmethod
    def of(cls, matrix: Any) -> "SparseMetric":
        """Factorise a symmetric sparse matrix."""
        matrix = sparse.csr_array(matrix)
        pattern = Pattern.of(matrix)
        columns = np.arange(matrix.shape[0]).repeat(np.diff(pattern.starts))
        return cls(pattern, np.asarray(matrix[pattern.rows, columns]).ravel())

    def colour(self, z: NDArray) -> NDArray:
        """Multiply by C."""
        return self._substitute(_backward, z)

    def pull_back(self, gradients: NDArray) -> NDArray:
        """Multiply by the transpose of C."""
        return self._substitute(_forward, gradients)

    def whiten(self, deviations: NDArray) -> NDArray:
        """Undo `colour`."""
        return deviations @ self.pattern.lower(self.factor)

    def variances(self) -> NDArray:
        """Return the diagonal of the covariance."""
        return self.covariances()[self.pattern.starts[:-1]]

    def covariances(self) -> NDArray:
        """Return the covariance on the pattern, by Takahashi's recursion (1973)."""
        return _invert(self.pattern, self.factor)

    def _substitute(self, sweep: Any, rows: NDArray) -> NDArray:
        out = np.array(rows, np.float64, order="C")
        for x in np.atleast_2d(out):
            sweep(self.pattern, self.factor, x)
        return out


@kernel
def _fill(matrix: Rows, cursors: NDArray, rows: NDArray) -> NDArray:
    """Advance each column's cursor past its entries, and list them if there is room.

    Row i of the factor holds what lies between row i of the matrix and i itself in the
    elimination tree (Liu 1990).
    """
    parents, reached = np.full(len(cursors), -1), np.full(len(cursors), -1)
    for i in range(len(cursors)):
        for entry in range(matrix.starts[i] - 1, matrix.starts[i + 1]):
            j = i if entry < matrix.starts[i] else matrix.columns[entry]
            while j <= i and reached[j] != i:
                if len(rows):
                    rows[cursors[j]] = i
                cursors[j] += 1
                reached[j] = i
                if j < i:
                    if parents[j] < 0:
                        parents[j] = i
                    j = parents[j]
    return cursors


@kernel
def _gram(pattern: Pattern, rows: Rows, weights: NDArray) -> NDArray:
    out = np.zeros(len(pattern.rows))
    for row in range(len(weights)):
        for a in range(rows.starts[row], rows.starts[row + 1]):
            for b in range(rows.starts[row], rows.starts[row + 1]):
                if rows.columns[b] >= rows.columns[a]:
                    place = pattern.starts[rows.columns[a]]
                    while pattern.rows[place] < rows.columns[b]:
                        place += 1
                    out[place] += weights[row] * rows.values[a] * rows.values[b]
    return out


@kernel
def _forms(pattern: Pattern, values: NDArray, left: Rows, right: Rows) -> NDArray:
    out = np.zeros(len(left.starts) - 1)
    for row in range(len(out)):
        for a in range(left.starts[row], left.starts[row + 1]):
            for b in range(right.starts[row], right.starts[row + 1]):
                i = max(left.columns[a], right.columns[b])
                j = min(left.columns[a], right.columns[b])
                for place in range(pattern.starts[j], pattern.starts[j + 1]):
                    if pattern.rows[place] == i:
                        out[row] += left.values[a] * values[place] * right.values[b]
                        break
    return out


@kernel
def _factorise(pattern: Pattern, values: NDArray) -> NDArray:
    starts, rows = pattern
    floors = np.empty(len(starts) - 1)
    for j in range(len(floors)):
        floors[j] = _LEAST_PIVOT * values[starts[j]]
    for j in range(len(floors)):
        first, end = starts[j], starts[j + 1]
        values[first] = np.sqrt(max(values[first], floors[j]))
        for a in range(first + 1, end):
            values[a] /= values[first]
        for a in range(first + 1, end):
            place = starts[rows[a]]
            for b in range(a, end):
                while rows[place] < rows[b]:
                    place += 1
                values[place] -= values[a] * values[b]
    return values


@kernel
def _invert(pattern: Pattern, factor: NDArray) -> NDArray:
    starts, rows = pattern
    out = np.zeros(len(factor))
    for j in range(len(starts) - 2, -1, -1):
        first, end = starts[j], starts[j + 1]
        for a in range(first + 1, end):
            place = starts[rows[a]]
            out[a] -= out[place] * factor[a]
            for b in range(a + 1, end):
                while rows[place] < rows[b]:
                    place += 1
                out[a] -= out[place] * factor[b]
                out[b] -= out[place] * factor[a]
        total = 1 / factor[first]
        for a in range(first + 1, end):
            out[a] /= factor[first]
            total -= out[a] * factor[a]
        out[first] = total / factor[first]
    return out


@kernel
def _forward(pattern: Pattern, factor: NDArray, x: NDArray) -> None:
    starts, rows = pattern
    for j in range(len(x)):
        # The reciprocal does not wait for the last column's result.
        solved = x[j] = x[j] * (1 / factor[starts[j]])
        for place in range(starts[j] + 1, starts[j + 1]):
            x[rows[place]] -= factor[place] * solved


@kernel
def _backward(pattern: Pattern, factor: NDArray, x: NDArray) -> None:
    starts, rows = pattern
    for j in range(len(x) - 1, -1, -1):
        rest = x[j]
        for place in range(starts[j + 1] - 1, starts[j], -1):
            rest -= factor[place] * x[rows[place]]
        x[j] = rest * (1 / factor[starts[j]])
