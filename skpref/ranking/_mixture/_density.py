"""The posterior density of a mixture, with the voters' labels summed out.

A point is a flattened table with a row for each group: the continuous parameters of its
model, and then the logarithm of its proportion, up to a shift.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel, simd_kernel
from skpref._compile._elementary import exp_in_place, log_in_place
from skpref.ranking._mixture._people import People


class Model(Protocol):
    """A named tuple of what the groups' likelihoods need, whose methods are kernels."""

    def scores(self, group: int, parameters: NDArray, stop: NDArray) -> NDArray:
        """Return the log-probability of each ballot."""

    def slopes(
        self, group: int, parameters: NDArray, voters: NDArray, stop: NDArray
    ) -> NDArray:
        """Return the gradient of the sum of the `scores`, weighted by `voters`."""

    def log_prior(self, parameters: NDArray, gradient: NDArray) -> float:
        """Return the log prior density, and add its gradient to `gradient`."""


class MixtureDensity(NamedTuple):
    """A `Density` of the continuous parameters, given the discrete ones in `model`."""

    model: Model
    people: People
    n_components: int

    @kernel
    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each point."""
        values, gradients = log_priors(self, points)
        for row in range(len(points)):
            if stop[0]:
                break
            shares, value = memberships(self, points[row], want_gradients, stop)
            values[row] += value
            if want_gradients:
                _add_slopes(self, points[row], shares, gradients[row], stop)
        return values, gradients


@kernel
def log_priors(density: MixtureDensity, points: NDArray) -> tuple[NDArray, NDArray]:
    """Return the prior's part of `MixtureDensity.evaluate`."""
    model, n = density.model, density.n_components
    values, gradients = np.zeros(len(points)), np.zeros(points.shape)
    width = points.shape[1] // n
    for row in range(len(points)):
        logs, slopes = np.empty(n), np.zeros(n)
        for k in range(n):
            first, last = k * width, (k + 1) * width - 1
            values[row] += type(model).log_prior(
                model, points[row][first:last], gradients[row][first:last]
            )
            logs[k] = points[row, last]
        values[row] += log_dirichlet(logs, 1.0, slopes)
        for k in range(n):
            gradients[row, (k + 1) * width - 1] = slopes[k]
    return values, gradients


@kernel
def log_dirichlet(logs: NDArray, alpha: float, gradient: NDArray) -> float:
    """Return the Dirichlet log density of log weights, and add its gradient.

    Nothing else depends on a shift of them all, so it gets a normal density of its own.
    """
    n, total, normaliser = len(logs), 0.0, _log_sum_exp(logs)
    for i in range(n):
        total += logs[i]
    for i in range(n):
        gradient[i] += alpha * (1 - n * np.exp(logs[i] - normaliser) - total / n)
    return alpha * (total - n * normaliser - total * total / (2 * n))


@kernel
def memberships(
    density: MixtureDensity, point: NDArray, want_shares: bool, stop: NDArray
) -> tuple[NDArray, float]:
    """Return each group's share of each person, if wanted, and the log-likelihood."""
    model, n = density.model, density.n_components
    _, starts, rows, counts = density.people
    width, logs = len(point) // n, _log_proportions(point, n)
    shares = np.empty((n, len(counts)))
    tops, totals = np.full(len(counts), -np.inf), np.zeros(len(counts))
    for k in range(n):
        parameters, own = point[k * width : (k + 1) * width - 1], shares[k]
        scores = type(model).scores(model, k, parameters, stop)
        log_proportion = logs[k]
        if len(rows) > len(counts):
            scores = _by_person(scores, starts, rows)
        for person in range(len(counts)):
            own[person] = scores[person] + log_proportion
            tops[person] = max(tops[person], own[person])
    for k in range(n):
        own = shares[k]
        for person in range(len(counts)):
            own[person] -= tops[person]
        exp_in_place(own)
        for person in range(len(counts)):
            totals[person] += own[person]
    for k in range(n if want_shares else 0):
        own = shares[k]
        for person in range(len(counts)):
            own[person] /= totals[person]
    log_in_place(totals)
    return shares, _weighted_sum(counts, tops, totals)


@kernel
def _by_person(scores: NDArray, starts: NDArray, rows: NDArray) -> NDArray:
    sums = np.zeros(len(starts) - 1)
    for person in range(len(sums)):
        for i in range(starts[person], starts[person + 1]):
            sums[person] += scores[np.uint64(rows[np.uint64(i)])]
    return sums


@simd_kernel
def _weighted_sum(counts: NDArray, first: NDArray, second: NDArray) -> float:
    total = 0.0
    for i in range(len(counts)):
        total += counts[i] * (first[i] + second[i])
    return total


@kernel
def _add_slopes(
    density: MixtureDensity,
    point: NDArray,
    shares: NDArray,
    gradient: NDArray,
    stop: NDArray,
) -> None:
    """Add the likelihood's gradient: each group's own, on its share of the voters."""
    model, n = density.model, density.n_components
    ballots, starts, rows, counts = density.people
    width, logs = len(point) // n, _log_proportions(point, n)
    for k in range(n):
        proportion, surplus = np.exp(logs[k]), 0.0
        members = np.empty(len(counts))
        for person in range(len(counts)):
            members[person] = counts[person] * shares[k, person]
            surplus += members[person] - counts[person] * proportion
        voters = members
        if len(rows) > len(counts):
            voters = np.zeros(len(ballots.starts) - 1)
            for person in range(len(counts)):
                for i in range(starts[person], starts[person + 1]):
                    voters[np.uint64(rows[np.uint64(i)])] += members[person]
        first, last = k * width, (k + 1) * width - 1
        slopes = type(model).slopes(model, k, point[first:last], voters, stop)
        for i in range(width - 1):
            gradient[first + i] += slopes[i]
        gradient[last] += surplus


@kernel
def _log_proportions(point: NDArray, n_components: int) -> NDArray:
    logs, width = np.empty(n_components), len(point) // n_components
    for k in range(n_components):
        logs[k] = point[(k + 1) * width - 1]
    normaliser = _log_sum_exp(logs)
    for k in range(n_components):
        logs[k] -= normaliser
    return logs


@kernel
def _log_sum_exp(logs: NDArray) -> float:
    top, total = logs[0], 0.0
    for i in range(len(logs)):
        top = max(top, logs[i])
    for i in range(len(logs)):
        total += np.exp(logs[i] - top)
    return top + np.log(total)
