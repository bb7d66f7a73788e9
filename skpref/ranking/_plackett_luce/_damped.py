"""Plackett-Luce with damping: its likelihood, its posterior and its draws.

The choice for place j has its log weights multiplied by ``j ** -damping``, so the back
of a field is noisier than the front (after Benter 1994). No two places then share a sum
of weights, as they do in `_likelihood`, and a tie has no integral: its orders are
summed by recursion on which of its members are placed.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_softmax

from skpref._compile import kernel
from skpref._compile._elementary import exp_in_place
from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._sampling._chain import random_below

# A learned damping has a normal prior around 0, with this standard deviation.
DAMPING_SCALE = 0.5
_LARGEST_TIE = 12
# The exponential of this is 0.
_NOTHING = -1000.0
# A chain would take hours if one evaluation weighed more options than this.
_MAX_OPTIONS = 10_000_000


class Stages(NamedTuple):
    """Choices of a tied block, which is mostly one alternative, from those left.

    A row of `spans` has the first slot of `items` that is left, the block's size, the
    slot after the last, and the block's place from 0. The stage's log-probability,
    times its count, is added to the total of its owner.
    """

    items: NDArray
    spans: NDArray
    counts: NDArray
    owners: NDArray
    n_owners: int

    @classmethod
    def of(cls, ballots: Ballots, voters: NDArray, apart: bool = False) -> "Stages":
        """List the stages of ballots, which have one total unless they are `apart`."""
        ballots = ballots.with_last_block()
        rows, firsts, sizes = ballots.block_spans()
        ends, places = ballots.starts[rows + 1], firsts - ballots.starts[rows]
        kept = firsts + sizes < ends
        if (largest := sizes[kept].max(initial=0)) > _LARGEST_TIE:
            raise ValueError(
                f"A row ties {largest} alternatives ahead of others, but with time or "
                f"damping the limit is {_LARGEST_TIE}, except for last place. Break "
                "the tie or drop the row, or fit without time and damping."
            )
        spans, rows = np.c_[firsts, sizes, ends, places][kept], rows[kept]
        items, n_owners = ballots.items.astype(np.int64), len(voters) if apart else 1
        return cls(
            items, np.ascontiguousarray(spans), voters[rows], rows * apart, n_owners
        )

    @property
    def n_options(self) -> int:
        """How many options one evaluation weighs."""
        firsts, sizes, ends, _ = self.spans.T
        return int((2**sizes - 1) @ (ends - firsts))

    def merged(self) -> "Stages":
        """Join equal stages. A set is known by the sum of its members' random keys."""
        firsts, sizes, ends, places = self.spans.T
        n_items = self.items.max(initial=0) + 1
        keys = np.random.default_rng(0).integers(2**63, size=n_items)
        sums = np.r_[0, keys[self.items].cumsum()]
        sets = sums[ends] - sums[firsts], sums[firsts + sizes] - sums[firsts]
        examples, kinds = group_rows(places, *sets)
        counts = np.bincount(kinds, self.counts).astype(float)
        return Stages(
            self.items, self.spans[examples], counts, self.owners[examples], 1
        )


@kernel
def evaluate_stages(
    stages: Stages, points: NDArray, order: int, stop: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Evaluate the likelihood at rows of log weights, each followed by the damping.

    Returns the owners' totals; from `order` 1, the gradients; and at `order` 2, the
    diagonal and the last row of the information, summed over the points. For a member
    of a tie the diagonal is approximate: it counts only the contest with the untied.
    """
    items, (n_points, width) = stages.items, points.shape
    totals, slopes = np.zeros((n_points, stages.n_owners)), np.zeros(points.shape)
    information, shares = np.zeros((2, width)), np.empty(width)
    reach, flow = np.empty(2**_LARGEST_TIE), np.empty(2**_LARGEST_TIE)
    n_places = 0
    for s in range(len(stages.spans)):
        n_places = max(n_places, stages.spans[s, 3] + stages.spans[s, 1])
    log_places, factors = np.empty(n_places), np.empty(n_places)
    for point in range(n_points):
        theta, slope = points[point], slopes[point]
        for place in range(n_places):
            log_places[place] = np.log(place + 1.0)
            factors[place] = np.exp(-theta[-1] * log_places[place])
        for s in range(len(stages.spans)):
            if stop[0]:
                break
            first, size, end = (
                stages.spans[s, 0],
                stages.spans[s, 1],
                stages.spans[s, 2],
            )
            full, count, log_total = (1 << size) - 1, stages.counts[s], 0.0
            for state in range(full + 1):
                reach[state] = -np.inf if state else 0.0
            flow[full] = count
            # Forward through the sets of placed members, and then back.
            for step in range(2 * full if order else full):
                state = step if step < full else 2 * full - 1 - step
                place, top, total = stages.spans[s, 3], -np.inf, 0.0
                for a in range(size):
                    place += state >> a & 1
                factor, n = factors[place], end - first
                if step != full:  # At the turn, the shares are still those of `state`.
                    for a in range(n):
                        placed = a < size and state >> a & 1 == 1
                        shares[a] = (
                            -np.inf if placed else factor * theta[items[first + a]]
                        )
                        top = max(top, shares[a])
                    for a in range(n):
                        shares[a] = max(shares[a] - top, _NOTHING)
                    exp_in_place(shares[:n])
                    for a in range(n):
                        total += shares[a]
                    for a in range(n):
                        shares[a] *= 1 / total
                    log_total = top + np.log(total)
                mass = 0.0
                for a in range(size):
                    to, item = state | 1 << a, items[first + a]
                    if to == state:
                        continue
                    path = reach[state] + factor * theta[item] - log_total
                    if step < full:
                        reach[to] = np.logaddexp(reach[to], path) if state else path
                    else:
                        chosen = (
                            flow[to] * np.exp(path - reach[to]) if state else flow[to]
                        )
                        mass += chosen
                        slope[item] += chosen * factor
                        slope[-1] -= chosen * factor * log_places[place] * theta[item]
                if step < full:
                    continue
                flow[state], mean, untied = mass, 0.0, 0.0
                for a in range(n):
                    slope[items[first + a]] -= mass * factor * shares[a]
                    mean += shares[a] * theta[items[first + a]]
                    untied += shares[a] * (a >= size)
                slope[-1] += mass * factor * log_places[place] * mean
                for a in range(n if order > 1 else 0):
                    item, weight = items[first + a], mass * factor**2 * shares[a]
                    lever = log_places[place] * (mean - theta[item])
                    information[0, item] += weight * (
                        untied if a < size else 1 - shares[a]
                    )
                    information[1, item] += weight * lever
                    information[1, -1] += weight * lever**2
            totals[point, stages.owners[s]] += count * reach[full]
    return totals, slopes, information


def with_damping(log_weights: NDArray, damping: NDArray | float) -> NDArray:
    """Return the points that `evaluate_stages` takes."""
    points = np.empty((len(log_weights), log_weights.shape[1] + 1))
    points[:, :-1], points[:, -1] = log_weights, damping
    return points


class DampedLikelihood:
    """The `Density` of stages whose log weights are ``design @ x``.

    A point holds x and then, if `damping` is None, the damping.
    """

    def __init__(
        self, stages: Stages, design: sparse.csr_array, damping: float | None
    ) -> None:
        if stages.n_options > _MAX_OPTIONS:
            raise ValueError(
                f"With damping, each step of a chain would weigh {stages.n_options:,} "
                f"options, and the limit is {_MAX_OPTIONS:,}. Fit a random sample of "
                "the rows, or set damping=0."
            )
        self.stages, self.damping = stages, damping
        self.design, self.by_column = design, design.T.tocsr()

    def log_weights(self, points: NDArray) -> NDArray:
        """Return the log weights at each row of `points`."""
        return (self.design @ points[:, : self.design.shape[1]].T).T

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each row of `points`."""
        damping = points[:, -1] if self.damping is None else self.damping
        full = with_damping(self.log_weights(points), damping)
        totals, slopes, _ = evaluate_stages(
            self.stages, full, int(want_gradients), stop
        )
        gradients = np.empty(points.shape)
        gradients[:, -1] = slopes[:, -1]
        gradients[:, : self.design.shape[1]] = (self.by_column @ slopes[:, :-1].T).T
        return totals[:, 0], gradients


class DampedDensity(DampedLikelihood):
    """The posterior without time: that of `LuceDensity`, with its prior and anchor."""

    def __init__(
        self, stages: Stages, m: int, anchor: int, alpha: float, damping: float | None
    ) -> None:
        free = sparse.eye_array(m, format="csr")[:, np.arange(m) != anchor]
        super().__init__(stages.merged(), free, damping)
        self.alpha = alpha

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each row of `points`."""
        values, gradients = super().evaluate(points, want_values, want_gradients, stop)
        logs, (m, n_free) = log_softmax(self.log_weights(points), 1), self.design.shape
        learned = points[:, n_free:] / DAMPING_SCALE
        values += self.alpha * logs.sum(axis=1) - (learned**2).sum(axis=1) / 2
        weights = np.exp(logs) @ self.design
        gradients[:, :n_free] += self.alpha * (1 - m * weights)
        gradients[:, n_free:] -= learned / DAMPING_SCALE
        return values, gradients

    def to_log_weights(self, draws: NDArray) -> NDArray:
        """Return normalised log weights, each row followed by any learned damping."""
        logs = log_softmax([self.log_weights(chain) for chain in draws], axis=-1)
        return np.concatenate([logs, draws[..., self.design.shape[1] :]], axis=-1)


class DampedVoter(NamedTuple):
    """Takes one of the `points` at random, and chooses by it."""

    everyone: NDArray
    points: NDArray

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        """Draw an order of `items`, and put the place of each, from 0, in `places`."""
        theta, n = self.points[random_below(len(self.points), rng)], len(items)
        left, merits, odds = np.empty(n, np.int64), np.empty(n), np.empty(n)
        for i in range(n):
            left[i], merits[i] = i, theta[items[i]]
        for place in range(n):
            factor, last = (place + 1.0) ** -theta[-1], n - 1 - place
            top, total, chosen = -np.inf, 0.0, 0
            for i in range(last + 1):
                top = max(top, merits[i])
            for i in range(last + 1):
                odds[i] = factor * (merits[i] - top)
            exp_in_place(odds[: last + 1])
            for i in range(last + 1):
                odds[i] = total = total + odds[i]
            cut = rng.random() * total
            for i in range(last):
                chosen += odds[i] <= cut
            places[left[chosen]] = place
            left[chosen], merits[chosen] = left[last], merits[last]
