"""Plackett-Luce with damping: its likelihood, its posterior and its draws.

The choice for place j has its log weights multiplied by ``j ** -damping``, so the back
of a field is noisier than the front (after Benter 1994). No two places then share a sum
of weights, as they do in `_likelihood`, and a tie has no integral: its orders are
summed by recursion on which of its members are placed.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from skpref._compile import kernel
from skpref._compile._elementary import exp_in_place
from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._sampling._chain import random_below
from skpref.ranking._impute import normalise
from skpref.ranking._plackett_luce._likelihood import LuceDensity

# A learned damping has a normal prior around 0, with this standard deviation.
DAMPING_SCALE = 0.5
_LARGEST_TIE = 12
# The size of each set of a tie's members, whose bits say who is in it.
_SIZES = np.array([members.bit_count() for members in range(2**_LARGEST_TIE)])
# The exponential of this is 0.
_NOTHING = -1000.0
# A chain would take hours if one evaluation weighed more options than this.
_MAX_OPTIONS = 10_000_000


class DampedStages(NamedTuple):
    """Choices of a tied block, which is mostly one alternative, from those left.

    A row of `spans` has the first slot of `items` that is left, the block's size, the
    slot after the last, and the block's place from 0. The stage's log-probability,
    times its count, is added to the total of its owner. `log_places` are those of the
    places from 1.
    """

    items: NDArray
    spans: NDArray
    counts: NDArray
    owners: NDArray
    n_owners: int
    log_places: NDArray

    @classmethod
    def of(cls, ballots: Ballots, voters: NDArray, apart: bool = False) -> Self:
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
        spans, rows = np.column_stack([firsts, sizes, ends, places])[kept], rows[kept]
        items, n_owners = ballots.items.astype(np.int64), len(voters) if apart else 1
        log_places = np.log1p(np.arange(ballots.lengths.max()))
        return cls(items, spans, voters[rows], rows * apart, n_owners, log_places)

    @property
    def n_options(self) -> int:
        """How many options one evaluation weighs."""
        firsts, sizes, ends, _ = self.spans.T
        return int((2**sizes - 1) @ (ends - firsts))

    def merged(self) -> Self:
        """Join equal stages. A set is known by the sum of its members' random keys."""
        firsts, sizes, ends, places = self.spans.T
        n_items = self.items.max(initial=0) + 1
        keys = np.random.default_rng(0).integers(2**63, size=n_items)
        sums = np.r_[0, keys[self.items].cumsum()]
        sets = sums[ends] - sums[firsts], sums[firsts + sizes] - sums[firsts]
        examples, kinds = group_rows(places, *sets)
        counts = np.bincount(kinds, self.counts).astype(float)
        spans, owners = self.spans[examples], self.owners[examples]
        return self._replace(spans=spans, counts=counts, owners=owners)


@kernel
def _choose(
    theta: NDArray, left: NDArray, placed: Any, factor: float, shares: NDArray
) -> float:
    """Fill `shares` with the chances of those `left`, and return the log total odds.

    The bits of `placed` mark those of the first few that are out of the running.
    """
    n, top, total = len(left), -np.inf, 0.0
    for a in range(n):
        is_out = a < _LARGEST_TIE and placed >> a & 1 == 1
        shares[a] = -np.inf if is_out else factor * theta[left[a]]
        top = max(top, shares[a])
    for a in range(n):
        shares[a] = max(shares[a] - top, _NOTHING)
    exp_in_place(shares[:n])
    for a in range(n):
        total += shares[a]
    for a in range(n):
        shares[a] *= 1 / total
    return top + np.log(total)


@kernel
def evaluate_stages(
    stages: DampedStages, points: NDArray, order: int, stop: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Evaluate the likelihood at rows of log weights, each followed by the damping.

    Returns the owners' totals; from `order` 1, the gradients; and at `order` 2, the
    diagonal and the last row of the information, summed over the points. For a member
    of a tie the diagonal is approximate: it counts only the contest with the untied.
    """
    items, spans, counts, owners, n_owners, log_places = stages
    totals, slopes = np.zeros((len(points), n_owners)), np.zeros(points.shape)
    information, shares = np.zeros((2, points.shape[1])), np.empty(points.shape[1])
    reach, flow = np.zeros(len(_SIZES)), np.empty(len(_SIZES))
    factors = np.empty(len(log_places))
    for point in range(len(points)):
        theta, slope = points[point], slopes[point]
        for place in range(len(factors)):
            factors[place] = np.exp(-theta[-1] * log_places[place])
        for s in range(len(spans)):
            if stop[0]:
                break
            left, size = items[spans[s, 0] : spans[s, 2]], spans[s, 1]
            full, log_total = (1 << size) - 1, 0.0
            # Forward: the log-probability of reaching each set of placed members.
            for placed in range(1, full + 1):
                reach[placed] = -np.inf
            for placed in range(full):
                factor = factors[spans[s, 3] + _SIZES[placed]]
                log_total = _choose(theta, left, placed, factor, shares)
                for a in range(size):
                    to = placed | 1 << a
                    if to != placed:
                        path = reach[placed] + factor * theta[left[a]] - log_total
                        reach[to] = np.logaddexp(reach[to], path) if placed else path
            totals[point, owners[s]] += counts[s] * reach[full]
            # Back: how many of the voters pass through each set, and what they choose.
            flow[full] = counts[s]
            for placed in range(full - 1 if order else -1, -1, -1):
                place = spans[s, 3] + _SIZES[placed]
                factor, mass, mean, untied = factors[place], 0.0, 0.0, 0.0
                if size > 1:  # Else the shares are still those of the way forward.
                    log_total = _choose(theta, left, placed, factor, shares)
                for a in range(len(left)):
                    mean += shares[a] * theta[left[a]]
                    untied += shares[a] * (a >= size)
                for a in range(size):
                    to = placed | 1 << a
                    if to != placed:
                        path = reach[placed] + factor * theta[left[a]] - log_total
                        took = flow[to] * (np.exp(path - reach[to]) if placed else 1.0)
                        mass += took
                        slope[left[a]] += took * factor
                        lever = log_places[place] * (mean - theta[left[a]])
                        slope[-1] += took * factor * lever
                flow[placed] = mass
                for a in range(len(left)):
                    slope[left[a]] -= mass * factor * shares[a]
                for a in range(len(left) if order > 1 else 0):
                    item, weight = left[a], mass * factor**2 * shares[a]
                    rivals = untied if a < size else 1 - shares[a]
                    lever = log_places[place] * (mean - theta[item])
                    information[0, item] += weight * rivals
                    information[1, item] += weight * lever
                    information[1, -1] += weight * lever**2
    return totals, slopes, information


def with_damping(log_weights: NDArray, damping: NDArray | float) -> NDArray:
    """Return the points that `evaluate_stages` takes."""
    points = np.empty((len(log_weights), log_weights.shape[1] + 1))
    points[:, :-1], points[:, -1] = log_weights, damping
    return points


class DampedDensity:
    """The `Density` of stages whose log weights are ``design @ x``, times any `prior`.

    A point holds x and then, if `damping` is None, the damping.
    """

    def __init__(
        self,
        stages: DampedStages,
        design: sparse.csr_array,
        damping: float | None,
        prior: LuceDensity | None = None,
    ) -> None:
        if stages.n_options > _MAX_OPTIONS:
            raise ValueError(
                f"With damping, each step of a chain would weigh {stages.n_options:,} "
                f"options, and the limit is {_MAX_OPTIONS:,}. Fit a random sample of "
                "the rows, or set damping=0."
            )
        self.stages, self.damping, self.prior = stages, damping, prior
        self.design, self.by_column = design, design.T.tocsr()

    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each row of `points`."""
        x, learned = np.hsplit(points, [self.design.shape[1]])
        damping = learned[:, 0] if self.damping is None else self.damping
        full, order = with_damping((self.design @ x.T).T, damping), int(want_gradients)
        totals, slopes, _ = evaluate_stages(self.stages, full, order, stop)
        values, in_x = totals[:, 0], (self.by_column @ slopes[:, :-1].T).T
        if self.prior is not None:
            own = self.prior.evaluate(x.copy(), want_values, want_gradients, stop)
            values, in_x = values + own[0], in_x + own[1]
        pulls = learned / DAMPING_SCALE**2
        gradients = np.ascontiguousarray(np.hstack([in_x, slopes[:, -1:] - pulls]))
        return values - (learned * pulls).sum(axis=1) / 2, gradients

    def to_log_weights(self, draws: NDArray) -> NDArray:
        """Return normalised log weights, each row followed by any learned damping."""
        assert self.prior is not None
        x, learned = np.dsplit(draws, [self.design.shape[1]])
        return np.dstack([self.prior.to_log_weights(x), learned])


class DampedVoter(NamedTuple):
    """A `Voter` who takes one of the `points` at random; a `Chooser` by the first."""

    everyone: NDArray
    points: NDArray

    @kernel
    def log_weights(
        self, placed: NDArray, previous: int, place: int, out: NDArray
    ) -> None:
        """Put in `out` the log-probability that each takes this place."""
        factor = (place + 1.0) ** -self.points[0, -1]
        for a in range(len(out)):
            out[a] = factor * self.points[0, a]
        normalise(placed, out)

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        """Draw an order of `items`, and put the place of each, from 0, in `places`."""
        theta, n = self.points[random_below(len(self.points), rng)], len(items)
        left, slots, shares = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
        for i in range(n):
            left[i], slots[i] = items[i], i
        for place in range(n):
            last, cut, chosen = n - 1 - place, rng.random(), np.int64(0)
            factor = (place + 1.0) ** -theta[-1]
            _choose(theta, left[: last + 1], np.int64(0), factor, shares)
            for i in range(last):
                cut -= shares[i]
                chosen += cut >= 0
            places[slots[chosen]] = place
            left[chosen], slots[chosen] = left[last], slots[last]
