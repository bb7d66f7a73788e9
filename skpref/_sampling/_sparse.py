"""The precision of a large linear model, which is never formed: solves and draws.

Each observation depends on one linear predictor, made of a few of many parameters and
of some dense columns. The parameters fall into blocks that hold most of the coupling.
The precision within the blocks has a sparse Cholesky factor, which preconditions
conjugate gradients and gives the covariances within blocks.

Parameters are eliminated in their own order, so those that touch many others must come
last, or the factor fills in. A symmetric matrix is an array of values on a `Pattern`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from skpref._compile import kernel
from skpref._parallel import raise_if_stopped
from skpref._sampling import _metric
from skpref._sampling._metric import Metric

# A pivot that rounding has wiped out is taken to be this share of its diagonal entry.
_LEAST_PIVOT = 1e-13
# Conjugate gradients take at most this many steps.
_MAX_STEPS = 1000
# Draws are solved for to this relative residual, and handled this many at a time.
_DRAW_TOLERANCE, _BATCH = 5e-3, 8
# Their number is this over the size of the problem, within these limits.
_DRAW_WORK, _LEAST_DRAWS, _MOST_DRAWS = 2**21, 32, 256


class Pattern(NamedTuple):
    """The entries of a lower triangular factor: each column's `rows`, in order."""

    starts: NDArray
    rows: NDArray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Pattern":
        """Find the pattern of a symmetric matrix's factor: count, and then fill."""
        entries, none = _arrays(matrix), np.empty(0, np.int64)
        counts = _fill(entries, np.zeros(matrix.shape[0], np.int64), none)
        starts = np.r_[0, counts.cumsum()]
        rows = np.empty(starts[-1], np.int64)
        _fill(entries, starts[:-1].copy(), rows)
        return cls(starts, rows)

    def gram(self, rows: sparse.csr_array, weights: NDArray) -> NDArray:
        """Return the weighted sum of each row's outer product with itself."""
        return _gram(self, _arrays(rows), weights)

    def forms(self, values: NDArray, left: Any, right: Any) -> NDArray:
        """Return ``a @ matrix @ b`` for each pair of sparse rows, on the pattern."""
        return _forms(self, values, _arrays(left), _arrays(right))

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

    def unwhiten(self, z: NDArray) -> NDArray:
        """Multiply by C."""
        return self._substitute(_backward, z)

    def pull_back(self, gradients: NDArray) -> NDArray:
        """Multiply by the transpose of C."""
        return self._substitute(_forward, gradients)

    def whiten(self, deviations: NDArray) -> NDArray:
        """Undo `unwhiten`."""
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


class Partition(NamedTuple):
    """Each predictor cut into a row for each block, and the pattern of the blocks."""

    rows: sparse.csr_array
    owners: NDArray
    pattern: Pattern

    @classmethod
    def of(
        cls, design: sparse.csr_array, blocks: NDArray, root: sparse.csr_array
    ) -> "Partition":
        """Cut `design` by the block of each column. The dense columns form one more."""
        size, n_dense = root.shape[0], root.shape[0] - design.shape[1]
        owners = np.arange(design.shape[0]).repeat(np.diff(design.indptr))
        keys = owners * (blocks.max() + 1) + blocks[design.indices]
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        entries = np.ones(len(order)), design.indices[order], np.r_[firsts, len(order)]
        cut = sparse.csr_array(entries, (len(firsts), size))
        last = np.r_[np.zeros(size - n_dense), np.ones(n_dense)][None]
        ties = root.copy()
        ties.data[:] = 1
        links = sparse.vstack([cut, ties, sparse.csr_array(last)], format="csr")
        pattern = Pattern.of((links.T @ links).tocsr())
        cut.data = design.data[order]
        return cls(cut, owners[firsts], pattern)

    def prior(self, root: sparse.csr_array) -> NDArray:
        """Return ``root.T @ root`` on the pattern."""
        return self.pattern.gram(root, np.ones(root.shape[0]))


class Precision:
    """``root.T @ root + A.T @ diag(weights) @ A``, where A is ``[design, dense.T]``.

    `shape_curvature` is added for the last parameters. `metric` is the precision
    within blocks. One that `is_small` can be factorised as a dense matrix.
    """

    def __init__(
        self,
        design: sparse.csr_array,
        dense: NDArray,
        weights: NDArray,
        shape_curvature: NDArray,
        root: sparse.csr_array,
        partition: Partition,
    ) -> None:
        self.design, self.dense, self.weights = design, dense, weights
        self.root, self.size, self.n_sparse = root, root.shape[0], design.shape[1]
        self.is_small = self.size <= _metric.MAX_DENSE
        n_effects = len(dense) - len(shape_curvature)
        self.shape_curvature = np.pad(shape_curvature, (n_effects, 0))
        self._design_t, self._root_t = design.T, root.T
        rows, owners, pattern = partition
        values = partition.prior(root) + pattern.gram(rows, weights[owners])
        among_dense = (dense * weights) @ dense.T + self.shape_curvature
        packed = among_dense[np.triu_indices(len(dense))]
        values[len(values) - len(packed) :] += packed
        self.metric = SparseMetric(pattern, values)

    def predictors(self, x: NDArray) -> NDArray:
        """Multiply by A."""
        return self.design @ x[: self.n_sparse] + x[self.n_sparse :] @ self.dense

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Multiply by the transpose of A."""
        return np.concatenate([self._design_t @ slopes, self.dense @ slopes])

    def times(self, x: NDArray) -> NDArray:
        """Multiply by the precision."""
        out = self.pull_back(self.weights * self.predictors(x))
        out[self.n_sparse :] += self.shape_curvature @ x[self.n_sparse :]
        return out + self._root_t @ (self.root @ x)

    def solve(self, target: NDArray, tolerance: float, stop: NDArray) -> NDArray:
        """Multiply by the covariance, to this relative residual under the metric."""
        metric = self.metric

        def whitened(z: NDArray) -> NDArray:
            raise_if_stopped(stop)
            return metric.pull_back(self.times(metric.unwhiten(z)))

        operator = LinearOperator((self.size, self.size), whitened, dtype=float)
        target = metric.pull_back(target)
        z, _ = cg(operator, target, rtol=tolerance, maxiter=_MAX_STEPS)
        return metric.unwhiten(z)

    def covariance_root(self) -> NDArray:
        """Return a dense square root of the covariance."""
        n, weighted = self.n_sparse, self.dense * self.weights
        whole, border = (self._root_t @ self.root).toarray(), weighted @ self.design
        whole[:n, :n] += self._design_t @ (self.design * self.weights[:, None])
        whole[n:, :n] += border
        whole[:n, n:] += border.T
        whole[n:, n:] += weighted @ self.dense.T + self.shape_curvature
        # An even diagonal, so that the metric's floor on curvature does not bind.
        units = 1e4 / np.sqrt(whole.diagonal())
        whole *= np.outer(units, units)
        return units[:, None] * _metric.ArrayMetric.of(whole).root

    def covariance(
        self,
        transform: Callable[[NDArray], NDArray],
        kept: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> "Covariance":
        """Return the covariance of ``transform(x)``, a linear map such as centring.

        It acts on columns, and `kept` is its diagonal. A small problem is inverted. In
        a large one, a few exact draws come from solves with perturbed targets
        (Papandreou and Yuille 2010). Most of a draw is noise within each block, given
        the others, and that is replaced by its known covariance (Siden et al. 2018).
        Covariances within blocks are then unbiased; those between them are approximate.
        """
        if self.is_small:
            return Covariance(transform(self.covariance_root()))
        n_draws = _DRAW_WORK // (self.size + len(self.weights))
        n_draws = min(max(n_draws, _LEAST_DRAWS), _MOST_DRAWS)
        values, axes = np.linalg.eigh(self.shape_curvature)
        shape_root, roots = axes * np.sqrt(values.clip(0)), np.sqrt(self.weights)
        columns = np.empty((self.size, n_draws), np.float32)
        for first in range(0, n_draws, _BATCH):
            targets = np.empty((min(_BATCH, n_draws - first), self.size))
            for target in targets:
                target[:] = self.pull_back(roots * rng.standard_normal(len(roots)))
                target += self._root_t @ rng.standard_normal(self.size)
                target[self.n_sparse :] += shape_root @ rng.standard_normal(len(axes))
            draws = np.array([self.solve(x, _DRAW_TOLERANCE, stop) for x in targets])
            draws = transform(draws.T.copy()) - (kept * self.metric.solve(targets)).T
            columns[:, first : first + _BATCH] = draws / np.sqrt(n_draws)
        pattern, within = self.metric.pattern, self.metric.covariances()
        within *= kept[pattern.rows] * kept.repeat(np.diff(pattern.starts))
        return Covariance(columns, pattern, within)


class Covariance(NamedTuple):
    """The covariance ``columns @ columns.T``, plus `within` on a `pattern` if given."""

    columns: NDArray
    pattern: Pattern | None = None
    within: NDArray | None = None

    def covariances(self, left: sparse.csr_array, right: sparse.csr_array) -> NDArray:
        """Return the covariance of each row of ``left @ x`` and of ``right @ x``."""
        out = np.zeros(left.shape[0])
        if self.pattern is not None and self.within is not None:
            out += self.pattern.forms(self.within, left, right)
        for first in range(0, self.columns.shape[1], _BATCH):
            some = self.columns[:, first : first + _BATCH].astype(float)
            out += np.einsum("ij,ij->i", left @ some, right @ some)
        return out

    def draw_within(self, which: NDArray, n_draws: int, rng: Generator) -> NDArray:
        """Draw rows of the parameters `which`, in order, from the blocks' share."""
        if self.pattern is None or self.within is None:
            return np.zeros((n_draws, len(which)))
        lower = self.pattern.lower(self.within)[:, which].tocsr()[which]
        root = SparseMetric.of(lower + sparse.tril(lower, -1).T)
        factor = root.pattern.lower(root.factor)
        return (factor @ balanced_normals(n_draws, len(which), rng).T).T


def balanced_normals(n_draws: int, size: int, rng: Generator) -> NDArray:
    """Draw standard normal rows whose mean is 0, so that means have no random error."""
    z = rng.standard_normal((n_draws, size))
    z -= z.mean(axis=0)
    return z


def _arrays(matrix: sparse.csr_array) -> tuple[NDArray, ...]:
    """Return the rows' starts, columns and values, in the kernels' types."""
    starts, columns = (np.asarray(x, np.int64) for x in (matrix.indptr, matrix.indices))
    return starts, columns, np.asarray(matrix.data, np.float64)


@kernel
def _fill(matrix: tuple, cursors: NDArray, rows: NDArray) -> NDArray:
    """Advance each column's cursor past its entries, and list them if there is room.

    Row i of the factor holds what lies between row i of the matrix and i itself in the
    elimination tree (Liu 1990).
    """
    starts, columns, _ = matrix
    parents, reached = np.full(len(cursors), -1), np.full(len(cursors), -1)
    for i in range(len(cursors)):
        for entry in range(starts[i] - 1, starts[i + 1]):
            j = i if entry < starts[i] else columns[entry]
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
def _gram(pattern: Pattern, rows: tuple, weights: NDArray) -> NDArray:
    starts, columns, values = rows
    out = np.zeros(len(pattern.rows))
    for row in range(len(weights)):
        for a in range(starts[row], starts[row + 1]):
            for b in range(starts[row], starts[row + 1]):
                if columns[b] >= columns[a]:
                    place = pattern.starts[columns[a]]
                    while pattern.rows[place] < columns[b]:
                        place += 1
                    out[place] += weights[row] * values[a] * values[b]
    return out


@kernel
def _forms(pattern: Pattern, values: NDArray, left: tuple, right: tuple) -> NDArray:
    (a_starts, a_columns, a_values), (b_starts, b_columns, b_values) = left, right
    out = np.zeros(len(a_starts) - 1)
    for row in range(len(out)):
        for a in range(a_starts[row], a_starts[row + 1]):
            for b in range(b_starts[row], b_starts[row + 1]):
                i, j = max(a_columns[a], b_columns[b]), min(a_columns[a], b_columns[b])
                for place in range(pattern.starts[j], pattern.starts[j + 1]):
                    if pattern.rows[place] == i:
                        out[row] += a_values[a] * values[place] * b_values[b]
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
