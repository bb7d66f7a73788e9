"""What the search and the chain of a mixture need to know about its kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._density import TOLERANCE, approximate
from skpref._sampling._metric import Laplace
from skpref.ranking._mixture._density import MixtureDensity, Model, memberships
from skpref.ranking._mixture._people import People

# Data are small up to, and large from, these numbers of ranks in the distinct ballots,
# times groups. That is what one evaluation of the density reads.
_SMALL, _LARGE = 2500, 50_000


class State(NamedTuple):
    """A row for each group: its discrete parameters, and its part of a point."""

    centres: NDArray
    table: NDArray

    def relabel(self, labels: NDArray) -> "State":
        """Return the groups in another order."""
        return State(self.centres[labels], self.table[labels])


class Mode(NamedTuple):
    """A local maximum in the continuous parameters, and the log density there."""

    height: float
    state: State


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

    def effort(self, on_small_data: int, on_large_data: int) -> int:
        """Return how often to do something, by interpolating between two counts.

        Small data have a rugged posterior and a cheap density, so they get more.
        """
        counts = np.log([on_small_data, on_large_data])
        log = np.interp(np.log1p(self.size), np.log([_SMALL, _LARGE]), counts)
        return round(np.exp(log))

    @property
    def is_small(self) -> bool:
        """Whether the data are small."""
        return self.size <= _SMALL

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
        """Return the order in which a chain lists the groups, for a stack of tables.

        Unless it is the order given, no move may depend on the groups' labels.
        """
        return np.broadcast_to(np.arange(len(centres)), tables.shape[:-1])

    def in_order(self, state: State) -> State:
        """Return the same groups in that `order`."""
        return state.relabel(self.order(*state))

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
        """Return roughly how much the log mass around a mode exceeds its height."""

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


def key(centres: NDArray) -> bytes:
    """Return what identifies the centres, in whatever order the groups come."""
    return b"".join(sorted(centre.tobytes() for centre in centres))
