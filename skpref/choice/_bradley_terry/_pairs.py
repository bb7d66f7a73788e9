"""Choosing the contests that would teach most about the order.

The chance that two players are shown in the wrong order falls with the variance of
their difference, and most where a tie is plausible. So the aim is the sum of those
variances, each weighted by the posterior density of a tie. Under a normal approximation
a contest lowers it by an amount that does not depend on its result, so a batch is built
greedily, each choice allowing for those before it.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray

from skpref.choice._bradley_terry._forecast import Odds

MAX_PLAYERS = 3000
# A contest's information is tabulated at this many edges.
_N_EDGES = 257
_NODES, _WEIGHTS = hermegauss(7)


def best_pairs(draws: NDArray, odds: Odds, noise: float, n: int) -> NDArray:
    """Return n pairs of columns of `draws`, for edges with this variance of `noise`."""
    means, covariance = draws.mean(axis=0), np.cov(draws.T, bias=True)
    gaps, variances = means[:, None] - means, _of_differences(covariance)
    deviations = np.sqrt(variances + np.finfo(float).tiny)
    errors = 1 / _information(gaps, np.sqrt(variances + noise), odds) + noise
    # Relative to the closest call, so that the weights cannot all underflow.
    logs = -((gaps / deviations).clip(-1e6, 1e6) ** 2) / 2 - np.log(deviations)
    np.fill_diagonal(logs, -np.inf)
    weights = np.exp(logs - logs.max())
    laplacian = np.diag(weights.sum(axis=1)) - weights
    reach, pairs = covariance @ laplacian @ covariance, np.empty((n, 2), np.int64)
    for pair in pairs:
        totals = errors + _of_differences(covariance)
        gains = _of_differences(reach) / totals
        np.fill_diagonal(gains, -1)
        a, b = pair[:] = np.unravel_index(gains.argmax(), gains.shape)
        moved = (covariance[a] - covariance[b]) / np.sqrt(totals[a, b])
        pulled = (reach[a] - reach[b]) / np.sqrt(totals[a, b]) - gains[a, b] * moved / 2
        covariance -= np.outer(moved, moved)
        reach -= np.outer(moved, pulled) + np.outer(pulled, moved)
    # The sides take turns, lest an advantage of going first favour some players.
    pairs.sort(axis=1)
    pairs[1::2] = pairs[1::2, ::-1]
    return pairs


def _of_differences(matrix: NDArray) -> NDArray:
    return (matrix.diagonal()[:, None] + matrix.diagonal() - 2 * matrix).clip(0)


def _information(gaps: NDArray, deviations: NDArray, odds: Odds) -> NDArray:
    """Return the expected Fisher information of a contest about a normal edge."""
    edges = np.linspace(0, (abs(gaps) + _NODES[-1] * deviations).max(), _N_EDGES)
    chances, halves = odds.averaged().chances(edges[:, None]), odds.grades / 2
    table = (chances * (halves - (chances @ halves)[:, None]) ** 2).sum(axis=1)
    out = np.zeros(gaps.shape)
    for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
        out += weight * np.interp(abs(gaps + node * deviations), edges, table)
    return out
