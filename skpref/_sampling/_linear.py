"""The precision of a large linear model, which is never formed: solves and draws.

Each observation depends on one linear predictor, made of a few of many parameters and
of some dense columns. The parameters fall into blocks that hold most of the coupling,
and the precision within the blocks preconditions conjugate gradients.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from skpref._parallel import raise_if_stopped
from skpref._sampling import _metric
from skpref._sampling._cholesky import Pattern, Rows, SparseMetric

_MAX_STEPS = 1000
# Draws are solved for to this relative residual, and handled this many at a time.
_DRAW_TOLERANCE, _BATCH = 5e-3, 8
# Their number is this over the size of the problem, within these limits.
_DRAW_WORK, _LEAST_DRAWS, _MOST_DRAWS = 2**21, 32, 256


class Parts(NamedTuple):
    """Each predictor cut into a row for each block, and the pattern of the blocks."""

    rows: Rows
    owners: NDArray
    pattern: Pattern

    @classmethod
    def of(
        cls, design: sparse.csr_array, blocks: NDArray, root: sparse.csr_array
    ) -> "Parts":
        """Cut `design` by the block of each column. The dense columns form one more."""
        size, n_dense = root.shape[0], root.shape[0] - design.shape[1]
        owners = np.arange(design.shape[0]).repeat(np.diff(design.indptr))
        keys = owners * (blocks.max() + 1) + blocks[design.indices]
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        entries = np.ones(len(order)), design.indices[order], np.r_[firsts, len(order)]
        cut = sparse.csr_array(entries, (len(firsts), size))
        last = np.r_[np.zeros(size - n_dense), np.ones(n_dense)][None]
        ties = sparse.csr_array(
            (np.ones(root.nnz), root.indices, root.indptr), root.shape
        )
        links = sparse.vstack([cut, ties, sparse.csr_array(last)], format="csr")
        pattern = Pattern.of((links.T @ links).tocsr())
        rows = Rows.of(cut)._replace(values=design.data[order])
        return cls(rows, owners[firsts], pattern)

    def prior(self, root: sparse.csr_array) -> NDArray:
        """Return ``root.T @ root`` on the pattern."""
        return self.pattern.gram(Rows.of(root), np.ones(root.shape[0]))


class Precision:
    """``root.T @ root + A.T @ diag(weights) @ A``, where A is ``[design, dense.T]``.

    `corner` is added for the last parameters. `metric` is the precision within blocks.
    """

    def __init__(
        self,
        design: sparse.csr_array,
        dense: NDArray,
        weights: NDArray,
        corner: NDArray,
        root: sparse.csr_array,
        parts: Parts,
    ) -> None:
        self.design, self.dense, self.weights = design, dense, weights
        self.root, self.size, self.n_sparse = root, root.shape[0], design.shape[1]
        self.corner = np.pad(corner, (len(dense) - len(corner), 0))
        self._design_t, self._root_t = design.T, root.T
        values = parts.prior(root) + parts.pattern.gram(
            parts.rows, weights[parts.owners]
        )
        packed = ((dense * weights) @ dense.T + self.corner)[
            np.triu_indices(len(dense))
        ]
        values[len(values) - len(packed) :] += packed
        self.metric = SparseMetric(parts.pattern, values)

    def predictors(self, x: NDArray) -> NDArray:
        """Multiply by A."""
        return self.design @ x[: self.n_sparse] + x[self.n_sparse :] @ self.dense

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Multiply by the transpose of A."""
        return np.concatenate([self._design_t @ slopes, self.dense @ slopes])

    def times(self, x: NDArray) -> NDArray:
        """Multiply by the precision."""
        out = self.pull_back(self.weights * self.predictors(x))
        out[self.n_sparse :] += self.corner @ x[self.n_sparse :]
        return out + self._root_t @ (self.root @ x)

    def solve(
        self,
        target: NDArray,
        tolerance: float,
        stop: NDArray,
        start: NDArray | None = None,
    ) -> NDArray:
        """Multiply by the covariance, to this relative residual under the metric."""
        x, residual = np.zeros(self.size), target.copy()
        direction = self.metric.solve(residual)
        goal = tolerance**2 * (residual @ direction)
        if start is not None:
            x, residual = start.copy(), target - self.times(start)
            direction = self.metric.solve(residual)
        square = residual @ direction
        for _ in range(_MAX_STEPS):
            raise_if_stopped(stop)
            if not square > goal:
                break
            product = self.times(direction)
            length = square / (direction @ product)
            x += length * direction
            residual -= length * product
            scaled = self.metric.solve(residual)
            square, before = residual @ scaled, square
            direction = scaled + square / before * direction
        return x

    @property
    def is_small(self) -> bool:
        """Whether it can be factorised as a dense matrix."""
        return self.size <= _metric.MAX_DENSE

    def colouring(self) -> NDArray:
        """Return a dense square root of the covariance."""
        n, weighted = self.n_sparse, self.dense * self.weights
        whole, border = (self._root_t @ self.root).toarray(), weighted @ self.design
        whole[:n, :n] += self._design_t @ (self.design * self.weights[:, None])
        whole[n:, :n] += border
        whole[:n, n:] += border.T
        whole[n:, n:] += weighted @ self.dense.T + self.corner
        # An even diagonal, so that the metric's floor on curvature does not bind.
        units = 1e4 / np.sqrt(whole.diagonal())
        whole *= np.outer(units, units)
        return units[:, None] * _metric.ArrayMetric.of(whole).root

    def spread(
        self,
        transform: Callable[[NDArray], NDArray],
        kept: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> "Spread":
        """Return the covariance of ``transform(x)``, a linear map such as centring.

        It acts on columns, and `kept` is its diagonal. A small problem is inverted. In
        a large one, a few exact draws come from solves with perturbed targets
        (Papandreou and Yuille 2010). Most of a draw is noise within each block, given
        the others, and that is replaced by its known covariance (Siden et al. 2018).
        Covariances within blocks are then unbiased; those between them are approximate.
        """
        if self.is_small:
            return Spread(transform(self.colouring()))
        n_draws = _DRAW_WORK // (self.size + len(self.weights))
        n_draws = min(max(n_draws, _LEAST_DRAWS), _MOST_DRAWS)
        values, axes = np.linalg.eigh(self.corner)
        corner, roots = axes * np.sqrt(values.clip(0)), np.sqrt(self.weights)
        columns = np.empty((self.size, n_draws), np.float32)
        for first in range(0, n_draws, _BATCH):
            targets = np.empty((min(_BATCH, n_draws - first), self.size))
            for target in targets:
                target[:] = self.pull_back(roots * rng.standard_normal(len(roots)))
                target += self._root_t @ rng.standard_normal(self.size)
                target[self.n_sparse :] += corner @ rng.standard_normal(len(corner))
            draws = np.column_stack(
                [self.solve(x, _DRAW_TOLERANCE, stop) for x in targets]
            )
            draws = transform(draws) - (kept * self.metric.solve(targets)).T
            columns[:, first : first + _BATCH] = draws / np.sqrt(n_draws)
        pattern, within = self.metric.pattern, self.metric.covariances()
        within *= kept[pattern.rows] * kept.repeat(np.diff(pattern.starts))
        return Spread(columns, pattern, within)


class Spread(NamedTuple):
    """The covariance ``columns @ columns.T``, plus `within` on a `pattern` if given."""

    columns: NDArray
    pattern: Pattern | None = None
    within: NDArray | None = None

    def covariances(self, left: sparse.csr_array, right: sparse.csr_array) -> NDArray:
        """Return the covariance of each row of ``left @ x`` and of ``right @ x``."""
        out = np.zeros(left.shape[0])
        if self.pattern is not None and self.within is not None:
            out += self.pattern.forms(self.within, Rows.of(left), Rows.of(right))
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
