"""The posterior of a mixture, with the voters' labels summed out.

The continuous parameters are a table with a row for each group: those of its model, and
then the logarithm of its proportion, up to a shift. A point is that table, flattened.
The proportions have a uniform prior. `_luce` and `_mallows` supply the groups' models.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.special import softmax

from skpref._compile import kernel
from skpref._compile._elementary import exp_in_place, log_in_place
from skpref._data._ballots import Ballots
from skpref._data._rows import group_lists
from skpref._sampling._density import TOLERANCE, approximate
from skpref._sampling._metric import Laplace

# Data are small up to, and large from, these numbers of ranks in the distinct ballots,
# times groups. That is what one evaluation of the density reads.
_SMALL, _LARGE = 2500, 50_000


class People(NamedTuple):
    """Distinct ballots, and the distinct lists of them that people cast.

    ``counts[p]`` people each cast the ballots ``rows[starts[p] : starts[p + 1]]``. If
    everyone cast one ballot, that of list p is ballot p.
    """

    ballots: Ballots
    starts: NDArray
    rows: NDArray
    counts: NDArray

    @classmethod
    def of(cls, ballots: Ballots, owners: NDArray, weights: NDArray) -> "People":
        """Merge those who answered alike, given the owner and weight of each row.

        The result does not depend on the order of the rows or on the owners' numbers.
        """
        kept = np.flatnonzero(weights)
        distinct, rows = ballots.select(kept).distinct()
        order = np.lexsort((rows, owners[kept]))
        kept, rows = kept[order], rows[order]
        firsts = np.flatnonzero(np.diff(owners[kept], prepend=-1))
        starts = np.r_[firsts, len(kept)]
        # From 1, since leading zeros would not change a list's hash.
        examples, kinds = group_lists(starts, rows + 1)
        counts = np.bincount(kinds, weights[kept[firsts]])
        # Loops over people run faster if their ballots are read in order.
        leading = rows[firsts[examples]]
        order = np.lexsort((leading, distinct.lengths[leading]))
        everyone = cls(distinct, starts, rows, counts)
        return everyone._select(examples[order], counts[order])

    def sample(self, size: float, rng: Generator) -> "People":
        """Return at most about `size` of the lists, weighted to stand for all."""
        chances = np.minimum(self.counts * size / self.counts.sum(), 1)
        kept = np.flatnonzero(rng.random(len(chances)) < chances)
        return self._select(kept, self.counts[kept] / chances[kept])

    def voters(self, members: NDArray) -> NDArray:
        """Turn numbers of people, in the last axis, into voters of each ballot."""
        sizes, n = self.starts[1:] - self.starts[:-1], len(self.ballots.starts) - 1
        return np.array([np.bincount(self.rows, m.repeat(sizes), n) for m in members])

    def _select(self, lists: NDArray, counts: NDArray) -> "People":
        """Keep some of the lists, and only the ballots in them, sorted by length.

        Branch prediction then makes loops over the ballots twice as fast.
        """
        part = csr_array((np.ones(len(self.rows)), self.rows, self.starts))[lists]
        used = np.unique(part.indices)
        used = used[np.argsort(self.ballots.lengths[used], kind="stable")]
        places = np.empty(len(self.ballots.lengths), np.int64)
        places[used] = np.arange(len(used))
        starts, rows = part.indptr.astype(np.int64), places[part.indices]
        return People(self.ballots.select(used), starts, rows, counts)


class State(NamedTuple):
    """A row for each group: its discrete parameters, and its continuous ones."""

    centres: NDArray
    table: NDArray

    def relabel(self, labels: NDArray) -> "State":
        """Return the groups in another order."""
        return State(self.centres[labels], self.table[labels])


class Mode(NamedTuple):
    """A local maximum in the continuous parameters, and the log density there."""

    log_density: float
    state: State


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
        """Return the value and the gradient at each point.

        A group's gradient is its own model's, on its share of the voters.
        """
        model, (ballots, starts, rows, counts), n = self
        values, gradients = log_priors(self, points)
        for row in range(len(points)):
            if stop[0]:
                break
            point, gradient, width = points[row], gradients[row], points.shape[1] // n
            shares, value = memberships(self, point, want_gradients, stop)
            values[row] += value
            normaliser = _log_sum_exp(point[width - 1 :: width])
            for k in range(n if want_gradients else 0):
                first, last = k * width, (k + 1) * width - 1
                proportion, surplus = np.exp(point[last] - normaliser), 0.0
                voters = members = shares[k]
                for person in range(len(counts)):
                    surplus += counts[person] * (members[person] - proportion)
                    members[person] *= counts[person]
                if len(rows) > len(counts):
                    voters = np.zeros(len(ballots.starts) - 1)
                    for person in range(len(counts)):
                        for i in range(starts[person], starts[person + 1]):
                            voters[np.uint64(rows[np.uint64(i)])] += members[person]
                slopes = type(model).slopes(model, k, point[first:last], voters, stop)
                for i in range(width - 1):
                    gradient[first + i] += slopes[i]
                gradient[last] += surplus
        return values, gradients


class MixturePosterior(ABC):
    """The posterior of a mixture of models like `estimator`. Each chain has its own."""

    # The name of the moves within a group, and whether they need voters assigned to it.
    proposal: str
    assigns_voters: bool
    # The steps of a Hamiltonian path, on small and on large data.
    leapfrog_steps: tuple[int, int]
    # A climb may end when it expects the log density to rise by less than this.
    tolerance = TOLERANCE

    def __init__(
        self, estimator: Any, people: People, n_components: int, stop: NDArray
    ) -> None:
        self.estimator, self.people, self.n_components = estimator, people, n_components
        self.stop, self.size = stop, n_components * len(people.ballots.items)
        self.is_small = self.size <= _SMALL

    def effort(self, on_small_data: int, on_large_data: int) -> int:
        """Return how often to do something, by interpolating between two counts.

        Small data have a rugged posterior and a cheap density, so they get more.
        """
        counts = np.log([on_small_data, on_large_data])
        log = np.interp(np.log1p(self.size), np.log([_SMALL, _LARGE]), counts)
        return round(np.exp(log))

    def given(self, people: People) -> "MixturePosterior":
        """Return the posterior that other people's ballots would give."""
        return type(self)(self.estimator, people, self.n_components, self.stop)

    def density(self, centres: NDArray) -> MixtureDensity:
        """Return the density of the continuous parameters."""
        return MixtureDensity(self._model(centres), self.people, len(centres))

    def memberships(self, state: State) -> tuple[NDArray, float]:
        """Return each group's share of each person, and the log-likelihood."""
        density = self.density(state.centres)
        return memberships(density, state.table.ravel(), True, self.stop)

    def voters(self, state: State) -> NDArray:
        """Return how many voters of each ballot each group can expect."""
        return self.people.voters(self.memberships(state)[0] * self.people.counts)

    def approximate(self, state: State) -> Laplace:
        """Return the normal approximation to the `density` at a mode."""
        return approximate(self.density(state.centres), state.table.ravel(), self.stop)

    def neighbours(self, mode: Mode, seen: set[bytes]) -> Iterator[Mode]:
        """Yield modes with slightly different centres, and add those to `seen`."""
        yield from ()

    def order(self, centres: NDArray, tables: NDArray) -> NDArray:
        """Return a chain's order of the groups: one for each of `tables`, or for all.

        Unless it is the order given, no move may depend on the groups' labels.
        """
        return np.arange(len(centres))

    def in_order(self, state: State) -> State:
        """Return the same groups in that `order`."""
        return state.relabel(self.order(*state))

    @classmethod
    def match_labels(cls, centres: NDArray, tables: NDArray, pivot: int) -> NDArray:
        """Return, for each of a stack of states, its groups in a common order.

        They are matched to state number `pivot`, then again to the mean of the result.
        """
        proportions = softmax(tables[..., -1:], axis=1)
        points = np.concatenate([cls.locate(centres, tables[..., :-1]), proportions], 2)
        targets = points[pivot]
        for _ in range(3):
            affinity = np.einsum("kc,djc->dkj", targets, points)
            labels = np.array([linear_sum_assignment(-a)[1] for a in affinity])
            targets = np.take_along_axis(points, labels[..., None], 1).mean(axis=0)
        return labels

    @abstractmethod
    def _model(self, centres: NDArray) -> Model:
        """Return the kernels' view of the groups."""

    @abstractmethod
    def fit_group(self, voters: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
        """Return a centre and continuous parameters that suit these voters."""

    @abstractmethod
    def climb(self, state: State, rng: Generator) -> Mode:
        """Go uphill, in all the parameters."""

    @abstractmethod
    def log_width(self, state: State) -> float:
        """Return roughly how much the log mass around a mode exceeds its density."""

    @abstractmethod
    def mass_matrix(self, precision: NDArray) -> NDArray:
        """Return that of Hamiltonian moves, or its diagonal, given the curvature."""

    @abstractmethod
    def move_group(
        self, state: State, k: int, voters: NDArray, tune: bool, rng: Generator
    ) -> float:
        """Move group k in place, given its voters; return the acceptance rate."""

    @staticmethod
    @abstractmethod
    def to_draws(centres: NDArray, parameters: NDArray) -> NDArray:
        """Return groups' parameters in the form of the draws of a single model."""

    @staticmethod
    @abstractmethod
    def locate(centres: NDArray, parameters: NDArray) -> NDArray:
        """Map groups to points in the unit ball, near for similar models."""


def centres_key(centres: NDArray) -> bytes:
    """Return what identifies the centres, in whatever order the groups come."""
    return b"".join(sorted(centre.tobytes() for centre in centres))


@kernel
def log_priors(density: MixtureDensity, points: NDArray) -> tuple[NDArray, NDArray]:
    """Return the prior's part of `MixtureDensity.evaluate`."""
    model, n = density.model, density.n_components
    values, gradients = np.zeros(len(points)), np.zeros(points.shape)
    width = points.shape[1] // n
    for row in range(len(points)):
        point, slopes = points[row], gradients[row]
        for first in range(0, len(point), width):
            own = slice(first, first + width - 1)
            values[row] += type(model).log_prior(model, point[own], slopes[own])
        logs = slice(width - 1, len(point), width)
        values[row] += log_dirichlet(point[logs], 1.0, slopes[logs])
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
    width = len(point) // n
    normaliser = _log_sum_exp(point[width - 1 :: width])
    shares = np.empty((n, len(counts)))
    tops, totals = np.full(len(counts), -np.inf), np.zeros(len(counts))
    for k in range(n):
        parameters, own = point[k * width : (k + 1) * width - 1], shares[k]
        scores = type(model).scores(model, k, parameters, stop)
        log_proportion = point[(k + 1) * width - 1] - normaliser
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
    value = 0.0
    for person in range(len(counts)):
        value += counts[person] * (tops[person] + totals[person])
    return shares, value


@kernel
def _by_person(scores: NDArray, starts: NDArray, rows: NDArray) -> NDArray:
    sums = np.zeros(len(starts) - 1)
    for person in range(len(sums)):
        for i in range(starts[person], starts[person + 1]):
            sums[person] += scores[np.uint64(rows[np.uint64(i)])]
    return sums


@kernel
def _log_sum_exp(logs: NDArray) -> float:
    total = logs[0]
    for i in range(1, len(logs)):
        total = np.logaddexp(total, logs[i])
    return total
