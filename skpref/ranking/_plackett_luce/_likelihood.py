"""The Plackett-Luce log-likelihood and its gradient, in the log weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._elementary import log_in_place
from skpref._sampling._density import TOLERANCE, find_mode
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref.ranking._plackett_luce._choice_sets import Terms, ballot_sums, term_counts
from skpref.ranking._plackett_luce._tied_blocks import log_tie, tie_workspace

# Log weights further apart than this would underflow, and are added as logarithms.
_WIDEST_SPREAD = 600.0


class LuceDensity(NamedTuple):
    """The sum of the terms' logarithms, each times its count.

    Log weights matter only up to a shift, so that of `anchor` is held at zero, and a
    point lists the others.
    """

    terms: Terms
    counts: NDArray
    anchor: int

    @classmethod
    def of(cls, terms: Terms, voters: NDArray, alpha: float) -> "LuceDensity":
        """Return the posterior under a Dirichlet prior, anchored where it is surest."""
        m, counts = terms.ballots.n_alternatives, term_counts(terms, voters)
        # In log weights, the prior is alpha wins for each alternative against all.
        counts[:m] += alpha
        counts[terms.everyone] -= m * alpha
        return cls(terms, counts, int(np.abs(counts[:m]).argmax()))

    @kernel
    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each point."""
        terms, counts, anchor = self
        values, gradients = np.zeros(len(points)), np.zeros(points.shape)
        for row in range(len(points)):
            if stop[0]:
                break
            theta = unanchor(points[row], anchor)
            values[row], gradient = log_density(
                theta, terms, counts, want_values, want_gradients, stop
            )
            for i in range(len(theta) - 1):
                gradients[row, i] = gradient[i + (i >= anchor)]
        return values, gradients

    def to_log_weights(self, points: NDArray) -> NDArray:
        """Return the logarithms of the weights, scaled to sum to one."""
        theta = np.zeros((*points.shape[:-1], points.shape[-1] + 1))
        theta[..., : self.anchor] = points[..., : self.anchor]
        theta[..., self.anchor + 1 :] = points[..., self.anchor :]
        theta -= theta.max(axis=-1, keepdims=True)
        return theta - np.log(np.exp(theta).sum(axis=-1, keepdims=True))

    def rough_laplace(self, stop: NDArray, tolerance: float = TOLERANCE) -> Laplace:
        """Return the mode, with each alternative's wins standing for its curvature."""
        wins = np.abs(self.counts[: self.terms.ballots.n_alternatives])
        metric = ArrayMetric.of(np.delete(wins, self.anchor) + 1)
        start = np.zeros(len(wins) - 1)
        mode = find_mode(self, start, metric, stop, tolerance=tolerance)[1]
        return Laplace(mode, metric)


@kernel
def unanchor(point: NDArray, anchor: int) -> NDArray:
    """Return all the log weights of a point of `LuceDensity`."""
    theta = np.zeros(len(point) + 1)
    for i in range(len(point)):
        theta[i + (i >= anchor)] = point[i]
    return theta


@kernel
def log_likelihoods(log_weights: NDArray, terms: Terms, stop: NDArray) -> NDArray:
    """Score each of the ballots behind `terms`."""
    return ballot_sums(terms, term_logs(log_weights, terms, stop))


@kernel
def term_logs(log_weights: NDArray, terms: Terms, stop: NDArray) -> NDArray:
    """Return the logarithm of every term."""
    ones = np.ones(len(terms.children) + len(terms.ties))
    return _evaluate(log_weights, terms, ones, True, False, stop)[0]


@kernel
def log_density(
    theta: NDArray,
    terms: Terms,
    counts: NDArray,
    want_value: bool,
    want_gradient: bool,
    stop: NDArray,
) -> tuple[float, NDArray]:
    """Return `LuceDensity`, and its gradient, at the full log weights `theta`."""
    logs, gradient = _evaluate(theta, terms, counts, want_value, want_gradient, stop)
    value = 0.0
    for term in range(len(counts) if want_value else 0):
        value += counts[term] * logs[term]
    return value, gradient


@kernel
def _evaluate(
    theta: NDArray,
    terms: Terms,
    counts: NDArray,
    want_logs: bool,
    want_gradient: bool,
    stop: NDArray,
) -> tuple[NDArray, NDArray]:
    """Return the logarithms of the terms, if wanted, and the gradient."""
    m, children, n_nodes = len(theta), terms.children, len(terms.children)
    low = high = theta[0]
    for a in range(m):
        low, high = min(low, theta[a]), max(high, theta[a])
    in_logs = high - low > _WIDEST_SPREAD
    logs, totals = np.zeros(len(counts)), np.empty(n_nodes)
    for a in range(m):
        logs[a] = theta[a] - high
        totals[a] = np.exp(logs[a])
    if in_logs:
        for node in range(m, n_nodes):
            x, y = logs[children[node, 0]], logs[children[node, 1]]
            logs[node] = max(x, y) + np.log1p(np.exp(-abs(x - y)))
    else:
        for node in range(m, n_nodes):
            totals[node] = totals[children[node, 0]] + totals[children[node, 1]]
        for node in range(m, n_nodes if want_logs else 0):
            logs[node] = totals[node]
        log_in_place(logs[m : n_nodes if want_logs else m])

    # The derivative by each node's logarithm, handed down to its children below.
    flow = np.empty(n_nodes)
    for node in range(n_nodes):
        flow[node] = counts[node]
    log_ratios, slopes, work = np.empty(m), np.empty(m), tie_workspace()
    for tie in range(len(terms.ties)):
        count = counts[n_nodes + tie]
        if count == 0 or stop[0]:
            continue
        first, size, rest = terms.ties[tie, 0], terms.ties[tie, 1], terms.ties[tie, 2]
        members = terms.ballots.items[first : first + size]
        log_rest = logs[rest] if in_logs else np.log(totals[rest])
        for i in range(size):
            log_ratios[i] = logs[members[i]] - log_rest
        logs[n_nodes + tie] = log_tie(log_ratios[:size], slopes, work)
        for i in range(size):
            flow[members[i]] += count * slopes[i]
            flow[rest] -= count * slopes[i]

    if want_gradient and in_logs:
        for node in range(n_nodes - 1, m - 1, -1):
            left, right = children[node, 0], children[node, 1]
            flow[left] += flow[node] * np.exp(logs[left] - logs[node])
            flow[right] += flow[node] * np.exp(logs[right] - logs[node])
    elif want_gradient:  # Derivatives by the totals themselves pass down unchanged.
        for node in range(n_nodes):
            flow[node] /= totals[node]
        for node in range(n_nodes - 1, m - 1, -1):
            rate = flow[node]
            flow[children[node, 0]] += rate
            flow[children[node, 1]] += rate
        for a in range(m):
            flow[a] *= totals[a]
    return logs, flow[:m]
