"""Normal approximations to the contextual posterior, without its whole Hessian.

With 40 alternatives that would take 500 MB. Most of it lies in one block for each
alternative's column of the table. The blocks misjudge two kinds of direction, which are
treated exactly: the biases, and adding one number to a whole row, which changes no
probability.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref._parallel import raise_if_stopped
from skpref._sampling._metric import ArrayMetric, Metric
from skpref._sampling._posterior import Posterior


class BlockMetric(Metric):
    """A block-diagonal metric with a low-rank correction.

    With B the colouring matrix of the blocks alone, V the exact directions, H the
    curvature, R a root of the covariance of their coefficients, and U an orthonormal
    basis of their whitened span, C is ``B + V R (U' - R' V' H B)``. That gives V its
    true variance, uncorrelated with the rest.
    """

    def __init__(self, posterior: Posterior, point: NDArray, stop: NDArray) -> None:
        by_bias = bias_precision(posterior, point, stop)
        m = len(by_bias)
        self.blocks, self.inverses = _block_roots(posterior, point, m, stop)
        n = self.blocks.shape[1]
        directions = np.vstack([np.eye(m, n * m), np.eye(n)[1:].repeat(m, axis=1)])
        curved = np.vstack([by_bias, directions[m:] * posterior.prior.precision])
        root = ArrayMetric.of(curved @ directions.T).root
        self.whitened = _by_column(self.inverses, directions)
        pulled = _by_column(self.blocks.mT, curved)
        self.correction = root @ (np.linalg.qr(self.whitened.T).Q.T - root.T @ pulled)

    def colour(self, z: NDArray) -> NDArray:
        """Multiply by C."""
        m, along = len(self.blocks), z @ self.correction.T
        tables = _by_column(self.blocks, z).reshape(*z.shape[:-1], -1, m)
        tables[..., 0, :] += along[..., :m]
        tables[..., 1:, :] += along[..., m:, None]
        return tables.reshape(z.shape)

    def pull_back(self, gradients: NDArray) -> NDArray:
        """Multiply by the transpose of C."""
        tables = gradients.reshape(*gradients.shape[:-1], -1, len(self.blocks))
        along = np.concatenate([tables[..., 0, :], tables[..., 1:, :].sum(axis=-1)], -1)
        return _by_column(self.blocks.mT, gradients) + along @ self.correction

    def whiten(self, deviations: NDArray) -> NDArray:
        """Undo `colour`, by the Woodbury identity."""
        z = _by_column(self.inverses, deviations)
        core = np.eye(len(self.whitened)) + self.correction @ self.whitened.T
        return z - np.linalg.solve(core, self.correction @ z.T).T @ self.whitened

    def variances(self) -> NDArray:
        """Return the diagonal of the blocks' covariance."""
        return (self.blocks**2).sum(axis=2).T.ravel()


def bias_precision(posterior: Posterior, point: NDArray, stop: NDArray) -> NDArray:
    """Return the biases' rows of minus the Hessian."""
    likelihoods: Any = posterior.likelihoods
    m = len(likelihoods[0].choices.counts)
    rows = np.eye(m, len(point)) * posterior.prior.precision
    for likelihood in likelihoods:
        totals, shares = likelihood.totals_and_shares(point)
        for a in range(m):
            raise_if_stopped(stop)
            slopes = -totals * shares[a] * shares
            slopes[a] += totals * shares[a]
            rows[a] += likelihood.design.pull_back(slopes[None])[0]
    return rows


def _block_roots(
    posterior: Posterior, point: NDArray, m: int, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the blocks' colouring matrices and their inverses, by alternative."""
    blocks = np.array([np.diag(x) for x in posterior.prior.precision.reshape(-1, m).T])
    likelihood: Any
    for likelihood in posterior.likelihoods:
        totals, shares = likelihood.totals_and_shares(point)
        for block, share in zip(blocks, shares, strict=True):
            raise_if_stopped(stop)
            block += likelihood.design.gram(totals * share * (1 - share))
    metrics = [ArrayMetric.of(block) for block in blocks]
    return np.array([x.root for x in metrics]), np.array([x.inverse for x in metrics])


def _by_column(blocks: NDArray, points: NDArray) -> NDArray:
    """Multiply each column of each point's table by its own block."""
    tables = points.reshape(-1, blocks.shape[1], len(blocks))
    return (blocks @ np.ascontiguousarray(tables.T)).T.reshape(points.shape)
