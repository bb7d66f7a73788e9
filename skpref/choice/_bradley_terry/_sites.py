"""The normal sites that stand for contests in expectation propagation.

A contest's likelihood times its cavity is integrated by Gauss-Hermite quadrature around
its mode. The site is the regression of the log-likelihood's slope on the edge, which by
Stein's lemma matches the mean and the variance, and subtracts no large numbers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._sampling._propagation import Sites
from skpref.choice._bradley_terry._contests import Tally
from skpref.choice._bradley_terry._design import shape_members

_NODES, _WEIGHTS = hermegauss(7)
# The weights of a rule for integrands that include their normal factor.
_LOG_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2
# The mode is sought to this many standard deviations, in at most this many steps.
_CLOSE, _MAX_STEPS = 0.05, 60
# A site's least curvature, for each unit of weight.
_FLAT = 1e-10


class Results(NamedTuple):
    """All that the likelihood needs of a `Tally`.

    For each contest, its weight and the sum of its half grades; for each size of grade,
    half of it; and for each shape, how often it occurred.
    """

    totals: NDArray
    sums: NDArray
    halves: NDArray
    counts: NDArray

    @classmethod
    def of(cls, tally: Tally) -> "Results":
        """Sum up the counts."""
        grades = tally.grades
        counts = shape_members(grades) @ tally.counts.sum(axis=0)
        return cls(
            tally.totals, tally.counts @ grades / 2, grades[grades >= 0] / 2, counts
        )

    def match(
        self, means: NDArray, variances: NDArray, guesses: NDArray, shapes: NDArray
    ) -> Sites:
        """Return the sites for cavities with these means and variances."""
        out, shares = np.empty((3, len(means))), np.empty((2, len(shapes), len(means)))
        _match(self, np.r_[0, shapes], means, variances, guesses, out, shares)
        (centres, slopes, weights), (chances, tilts) = out, shares
        expected = chances @ self.totals
        corner = np.diag(expected) - (chances * self.totals) @ chances.T
        values, axes = np.linalg.eigh(corner - (tilts * weights) @ tilts.T)
        corner = (axes * values.clip(0)) @ axes.T
        return Sites(centres, slopes, weights, tilts, self.counts - expected, corner)


@kernel
def _moments(
    halves: NDArray, logs: NDArray, edge: float, chances: NDArray
) -> tuple[float, float, float]:
    """Return the log of the total odds, and the half grade's mean and variance.

    `chances` gets the probability of each size of grade.
    """
    peak, total, first, second = -np.inf, 0.0, 0.0, 0.0
    for k in range(len(halves)):
        peak = max(peak, logs[k] + halves[k] * abs(edge))
    for k in range(len(halves)):
        expected = math.exp(logs[k] + halves[k] * abs(edge) - peak)
        upset = expected * math.exp(-2 * halves[k] * abs(edge)) if halves[k] else 0.0
        chances[k] = expected + upset
        total += chances[k]
        first += halves[k] * (expected - upset)
        second += halves[k] ** 2 * chances[k]
    for k in range(len(halves)):
        chances[k] /= total
    mean = first / total if edge > 0 else -first / total
    return peak + math.log(total), mean, max(second / total - mean**2, 0.0)


@kernel
def _match(
    results: Results,
    logs: NDArray,
    means: NDArray,
    variances: NDArray,
    guesses: NDArray,
    out: NDArray,
    shares: NDArray,
) -> None:
    """Fill `out` with centres, slopes and weights; `shares` with chances and tilts."""
    halves, n_nodes = results.halves, len(_NODES)
    chances = np.empty((n_nodes, len(halves)))
    masses, slopes = np.empty(n_nodes), np.empty(n_nodes)
    for i in range(len(means)):
        count, total, precision = results.totals[i], results.sums[i], 1 / variances[i]
        # Newton's method, which bisects when it would leave the known bracket.
        mode, low, high, width = guesses[i], -np.inf, np.inf, 0.0
        for _ in range(_MAX_STEPS):
            _, mean, variance = _moments(halves, logs, mode, chances[0])
            width = 1 / math.sqrt(count * variance + precision)
            step = (total - count * mean - precision * (mode - means[i])) * width**2
            if step > 0:
                low = mode
            else:
                high = mode
            mode += step
            if abs(step) < _CLOSE * width:
                break
            if not low < mode < high:
                mode = (low + high) / 2
        peak, mass, centre, spread = -np.inf, 0.0, 0.0, 0.0
        for node in range(n_nodes):
            edge = mode + width * _NODES[node]
            log_sum, mean, _ = _moments(halves, logs, edge, chances[node])
            slopes[node] = total - count * mean
            masses[node] = _LOG_WEIGHTS[node] + total * edge - count * log_sum
            masses[node] -= precision * (edge - means[i]) ** 2 / 2
            peak = max(peak, masses[node])
        for node in range(n_nodes):
            masses[node] = math.exp(masses[node] - peak) + _FLAT
            mass += masses[node]
        slope, bend = 0.0, 0.0
        for node in range(n_nodes):
            masses[node] /= mass
            centre += masses[node] * _NODES[node]
            slope += masses[node] * slopes[node]
        for node in range(n_nodes):
            spread += masses[node] * (_NODES[node] - centre) ** 2 * width
            bend -= masses[node] * (_NODES[node] - centre) * (slopes[node] - slope)
        weight = max(bend / spread, _FLAT * count)
        out[0, i], out[1, i], out[2, i] = mode + width * centre, slope, weight
        for k in range(1, len(halves)):
            chance, rise = 0.0, 0.0
            for node in range(n_nodes):
                chance += masses[node] * chances[node, k]
                rise += masses[node] * (_NODES[node] - centre) * chances[node, k]
            shares[0, k - 1, i] = chance
            shares[1, k - 1, i] = count * rise / (spread * weight)
