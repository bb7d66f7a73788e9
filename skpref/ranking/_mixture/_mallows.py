"""A mixture of Mallows models, which has a mode for every choice of the centres."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, softmax

from skpref._compile import kernel
from skpref._sampling._density import find_mode, metric_at
from skpref._sampling._metric import ArrayMetric, Metric
from skpref.ranking._mallows._likelihood import log_phi_of, to_records
from skpref.ranking._mixture._people import People
from skpref.ranking._mixture._posterior import MixturePosterior, Mode, State, key

_MAX_CLIMBING_STEPS = 50
# Ballots' distances to recent centres are kept, up to this many numbers.
_REMEMBERED = 2**21
# A neighbour that will stay this far below its mode is not climbed to the top.
_HOPELESS = 15.0
# The neighbours of a mode that are tried for each group, on small and on large data.
_NEIGHBOURS = 12, 4
# About the curvature in the logit of phi that comes from the prior, and from each
# alternative that a voter ranks.
_PRIOR_CURVATURE, _SLOT_CURVATURE = 0.4, 0.15


@kernel
def logit_prior(parameters: NDArray, gradient: NDArray) -> float:
    """Return the log density of the logit of a uniform phi, and add its slope."""
    log_phi = log_phi_of(parameters[0])
    gradient[0] += 1 - 2 * np.exp(log_phi)
    return 2 * log_phi - parameters[0]


class MallowsPosterior(MixturePosterior):
    """Each of a state's `centres` lists the alternatives, best first."""

    assigns_voters, leapfrog_steps = True, (10, 4)

    def __init__(
        self, estimator: Any, people: People, n_components: int, stop: NDArray
    ) -> None:
        super().__init__(estimator, people, n_components, stop)
        self.proposal = "swap" if estimator.proposal == "swap" else "insert"
        self.ballots, self.lengths = people.ballots, people.ballots.lengths
        self.known: dict[bytes, NDArray] = {}

    def climb(self, state: State, rng: Generator) -> Mode:
        mode = self._settle(state, ArrayMetric.of(self._curvatures(state)))
        for _ in range(_MAX_CLIMBING_STEPS):
            state = mode.state
            for centres in self._better_centres(state, rng):
                if (centres != state.centres).any():
                    metric = ArrayMetric.of(self._curvatures(state))
                    step = self._settle(State(centres, state.table), metric)
                    if step.height > mode.height + 1e-2:
                        mode = step
                        break
            else:
                break
        return mode

    def neighbours(self, mode: Mode, seen: set[bytes]) -> Iterator[Mode]:
        """Try the most promising moves of the centres.

        With many voters such a move pays only once phi and the proportions follow it.
        """
        state, point = mode.state, mode.state.table.ravel()
        metric = metric_at(self.density(state.centres), point, self.stop)
        n = self.effort(*_NEIGHBOURS) * len(state.centres)
        for centres in islice(self._nearby_centres(state), n):
            if (name := key(centres)) not in seen:
                seen.add(name)
                moved, floor = State(centres, state.table), mode.height - _HOPELESS
                yield self._settle(moved, metric, floor)

    def log_width(self, state: State) -> float:
        return self._log_count(state) - np.log(self._curvatures(state)).sum() / 2

    def order(self, centres: NDArray, tables: NDArray) -> NDArray:
        names = [centre.tobytes() for centre in centres]
        places = [sorted(names).index(name) for name in names]
        logits = tables[..., 0]
        return np.lexsort((logits, np.broadcast_to(places, logits.shape)))

    def mass_matrix(self, precision: NDArray) -> NDArray:
        """Treat all groups alike, since they change places as their centres move."""
        curvatures = precision.diagonal().reshape(-1, 2)
        return np.tile(curvatures.max(axis=0), self.n_components)

    @staticmethod
    def to_draws(centres: NDArray, parameters: NDArray) -> NDArray:
        return to_records(centres.argsort() + 1, expit(parameters[..., 0]))

    @staticmethod
    def locate(centres: NDArray, parameters: NDArray) -> NDArray:
        m = centres.shape[-1]  # Centred ranks have a norm just under m**1.5 / 3.
        return (centres.argsort() - (m - 1) / 2) * expit(-parameters) * 3 / m**1.5

    @abstractmethod
    def _measure(self, ranks: NDArray) -> NDArray:
        """Return each ballot's least distance from a centre with these ranks."""

    @abstractmethod
    def _better_centres(self, state: State, rng: Generator) -> Iterator[NDArray]:
        """Yield centres that are likely to lie uphill."""

    @abstractmethod
    def _nearby_centres(self, state: State) -> Iterator[NDArray]:
        """Yield slightly different centres, the most promising first."""

    @abstractmethod
    def _log_count(self, state: State) -> float:
        """Return the log of the effective number of centres that are nearly as good."""

    def _distances(self, centres: NDArray) -> NDArray:
        """Return the `_measure` of each centre, from memory if it is recent."""
        known, size = self.known, len(self.lengths) + centres.shape[1]
        if len(known) > len(centres) + _REMEMBERED / size:
            known.clear()
        names = [centre.tobytes() for centre in centres]
        for name, centre in zip(names, centres, strict=True):
            if name not in known:
                known[name] = self._measure(centre.argsort())
        return np.array([known[name] for name in names])

    def _spread(self, voters: NDArray) -> float:
        """Return roughly the sd of the logit of phi in a group with these voters."""
        slots = (voters * self.lengths).sum()
        return (_PRIOR_CURVATURE + _SLOT_CURVATURE * slots) ** -0.5

    def _settle(self, state: State, metric: Metric, floor: float = -np.inf) -> Mode:
        """Climb with the centres held still."""
        density, point = self.density(state.centres), state.table.ravel()
        height, point = find_mode(density, point, metric, self.stop, floor)
        return Mode(height, State(state.centres, point.reshape(-1, 2)))

    def _curvatures(self, state: State) -> NDArray:
        """Return a rough diagonal of minus the Hessian."""
        sizes = self.people.counts.sum() * softmax(state.table[:, -1])
        slots = _SLOT_CURVATURE * self.lengths.mean() * sizes
        answers = len(self.people.rows) / len(self.people.counts)
        return np.c_[_PRIOR_CURVATURE + answers * slots, 1 + sizes].ravel()
