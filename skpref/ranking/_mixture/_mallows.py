"""A mixture of Mallows models, which has a mode for every choice of the centres."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, log_expit, softmax

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._sampling._metric import ArrayMetric, Metric, metric_at
from skpref._sampling._mode import find_mode
from skpref.ranking._consensus._annealing import best_order, total_cost
from skpref.ranking._consensus._kendall import pair_counts
from skpref.ranking._mallows import _moves
from skpref.ranking._mallows._likelihood import (
    count_reversals,
    log_phi_of,
    log_ratios,
    phi_moments,
    q_exponents,
    to_records,
)
from skpref.ranking._mixture._neighbours import insertion_losses, promising_centres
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


class _Mallows(NamedTuple):
    """The `Model` whose parameter is the logit of phi, given the centres' distances."""

    ballots: Ballots
    reversals: NDArray

    @kernel
    def scores(self, group: int, parameters: NDArray, stop: NDArray) -> NDArray:
        log_phi = log_phi_of(parameters[0])
        scores = log_ratios(self.ballots, log_phi)
        for row in range(len(scores)):
            scores[row] += log_phi * self.reversals[group, row]
        return scores

    @kernel
    def slopes(
        self, group: int, parameters: NDArray, voters: NDArray, stop: NDArray
    ) -> NDArray:
        phi, slope = np.exp(log_phi_of(parameters[0])), 0.0
        for row in range(len(voters)):
            slope += voters[row] * self.reversals[group, row]
        exponents = q_exponents(self.ballots, voters)
        power, q_integer, derivative = 1.0, 0.0, 0.0
        for j in range(len(exponents)):
            q_integer, derivative = q_integer + power, derivative + j * power
            slope += exponents[j] * derivative / q_integer
            power *= phi
        return np.full(1, slope * np.exp(log_phi_of(-parameters[0])))

    @kernel
    def log_prior(self, parameters: NDArray, gradient: NDArray) -> float:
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
        self.reversals: dict[bytes, NDArray] = {}

    def _model(self, centres: NDArray) -> _Mallows:
        known, size = self.reversals, len(self.lengths) + centres.shape[1]
        if len(known) > len(centres) + _REMEMBERED / size:
            known.clear()
        names = [centre.tobytes() for centre in centres]
        for name, centre in zip(names, centres, strict=True):
            if name not in known:
                known[name] = count_reversals(centre.argsort(), self.ballots, self.stop)
        return _Mallows(self.ballots, np.array([known[name] for name in names]))

    def fit_group(self, voters: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
        counts = pair_counts(self.ballots, voters, self.stop)
        centre = best_order(counts, rng.permutation(len(counts)), 0, rng, self.stop)
        cost, exponents = total_cost(counts, centre), q_exponents(self.ballots, voters)
        return centre, np.array([phi_moments(cost, exponents)[1]])

    def climb(self, state: State, rng: Generator) -> Mode:
        mode = self._settle(state, ArrayMetric.of(self._curvatures(state)))
        for _ in range(_MAX_CLIMBING_STEPS):
            state = mode.state
            for counts in self._swap_counts, self._expected_counts:
                pairs = zip(counts(state), state.centres, strict=True)
                centres = np.array([best_order(*p, 0, rng, self.stop) for p in pairs])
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
        counts, rivalry = self._swap_counts(state), self._rivalry(state)
        n = self.effort(*_NEIGHBOURS) * len(counts)
        for centres in islice(promising_centres(state.centres, counts, rivalry), n):
            if (name := key(centres)) not in seen:
                seen.add(name)
                moved, floor = State(centres, state.table), mode.height - _HOPELESS
                yield self._settle(moved, metric, floor)

    def log_width(self, state: State) -> float:
        """Count the centres nearly as good, as if by inserting one after another."""
        width = -np.log(self._curvatures(state)).sum() / 2
        earlier = np.tri(state.centres.shape[1], dtype=bool)
        groups = zip(self._expected_counts(state), *state, strict=True)
        for counts, centre, row in groups:
            odds = log_expit(row[0]) * insertion_losses(counts, centre)
            width += np.logaddexp.reduce(np.where(earlier, odds, -np.inf), axis=1).sum()
        return width

    def order(self, centres: NDArray, tables: NDArray) -> NDArray:
        names = [centre.tobytes() for centre in centres]
        places = [sorted(names).index(name) for name in names]
        logits = tables[..., 0]
        return np.lexsort((logits, np.broadcast_to(places, logits.shape)))

    def mass_matrix(self, precision: NDArray) -> NDArray:
        """Treat all groups alike, since they change places as their centres move."""
        curvatures = precision.diagonal().reshape(-1, 2)
        return np.tile(curvatures.max(axis=0), self.n_components)

    def move_group(
        self, state: State, k: int, voters: NDArray, tune: bool, rng: Generator
    ) -> float:
        counts, centre = pair_counts(self.ballots, voters, self.stop), state.centres[k]
        mover = _moves.make_mover(counts, self.proposal, self.estimator.step_size)
        slots = (voters * self.lengths).sum()
        spread = (_PRIOR_CURVATURE + _SLOT_CURVATURE * slots) ** -0.5
        walk = _moves.PhiWalk(
            q_exponents(self.ballots, voters), _moves.PHI_STEP * spread
        )
        start = _moves.State(centre, total_cost(counts, centre), state.table[k, 0])
        _, logits, rate = _moves.advance(mover, walk, start, 1, rng, self.stop)
        state.table[k, 0] = logits[0]
        return rate

    @staticmethod
    def to_draws(centres: NDArray, parameters: NDArray) -> NDArray:
        return to_records(centres.argsort() + 1, expit(parameters[..., 0]))

    @staticmethod
    def locate(centres: NDArray, parameters: NDArray) -> NDArray:
        m = centres.shape[-1]  # Centred ranks have a norm just under m**1.5 / 3.
        return (centres.argsort() - (m - 1) / 2) * expit(-parameters) * 3 / m**1.5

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

    def _expected_counts(self, state: State) -> list[NDArray]:
        """Return the pairs that each group's share of the voters put in each order."""
        return [pair_counts(self.ballots, own, self.stop) for own in self.voters(state)]

    def _swap_counts(self, state: State) -> list[NDArray]:
        """Return counts whose margins are the gains from swapping two neighbours.

        `_expected_counts` hold every voter in place, so that a centre seldom moves.
        These allow for the voters whom the group would win and lose.
        """
        shares, out = self.memberships(state)[0], []
        for share, centre, row in zip(shares, *state, strict=True):
            log_phi, ranks = max(log_expit(row[0]), -30), centre.argsort()
            changes = np.log1p(share * np.expm1([[log_phi], [-log_phi]]))
            voters = self.people.voters(np.abs(changes) * self.people.counts)
            lost, won = (pair_counts(self.ballots, own, self.stop) for own in voters)
            out.append(np.where(ranks[:, None] < ranks, lost, won))
        return out

    def _rivalry(self, state: State) -> dict[tuple[int, int], NDArray]:
        """Weigh each pair by the voters who order it and whom two groups share."""
        pulls = self.memberships(state)[0] * log_expit(state.table[:, :1])
        out = {}
        for k, other in combinations(range(len(pulls)), 2):
            shared = pulls[k] * pulls[other] * self.people.counts
            voters = self.people.voters(shared[None])[0]
            counts = pair_counts(self.ballots, voters, self.stop)
            out[k, other] = counts + counts.T
        return out
