"""A mixture of Mallows models whose likelihood needs only counts of pairs."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import log_expit

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._kendall import best_order, pair_counts, total_cost
from skpref.ranking._mallows import _moves
from skpref.ranking._mallows._likelihood import (
    count_reversals,
    log_phi_of,
    log_ratios,
    phi_moments,
    q_exponents,
)
from skpref.ranking._mixture._mallows import MallowsPosterior, logit_prior
from skpref.ranking._mixture._neighbours import insertion_losses, promising_centres
from skpref.ranking._mixture._posterior import State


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
        return logit_prior(parameters, gradient)


class PairMixturePosterior(MallowsPosterior):
    """A group's centre is moved by the pairs that its voters put in each order."""

    def _model(self, centres: NDArray) -> _Mallows:
        return _Mallows(self.ballots, self._distances(centres))

    def _measure(self, ranks: NDArray) -> NDArray:
        return count_reversals(ranks, self.ballots, self.stop)

    def fit_group(self, voters: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
        counts = pair_counts(self.ballots, voters, self.stop)
        centre = best_order(counts, rng.permutation(len(counts)), 0, rng, self.stop)
        cost, exponents = total_cost(counts, centre), q_exponents(self.ballots, voters)
        return centre, np.array([phi_moments(cost, exponents)[1]])

    def move_group(
        self, state: State, k: int, voters: NDArray, tune: bool, rng: Generator
    ) -> float:
        counts, centre = pair_counts(self.ballots, voters, self.stop), state.centres[k]
        mover = _moves.make_mover(counts, self.proposal, self.estimator.step_size)
        step = _moves.PHI_STEP * self._spread(voters)
        walk = _moves.PhiWalk(q_exponents(self.ballots, voters), step)
        start = _moves.State(centre, total_cost(counts, centre), state.table[k, 0])
        _, logits, rate = _moves.advance(mover, walk, start, 1, rng, self.stop)
        state.table[k, 0] = logits[0]
        return rate

    def _better_centres(self, state: State, rng: Generator) -> Iterator[NDArray]:
        for counts in self._swap_counts, self._expected_counts:
            pairs = zip(counts(state), state.centres, strict=True)
            yield np.array([best_order(*p, 0, rng, self.stop) for p in pairs])

    def _nearby_centres(self, state: State) -> Iterator[NDArray]:
        counts, rivalry = self._swap_counts(state), self._rivalry(state)
        return promising_centres(state.centres, counts, rivalry)

    def _log_count(self, state: State) -> float:
        """Count them as if by inserting one alternative after another."""
        total, earlier = 0.0, np.tri(state.centres.shape[1], dtype=bool)
        groups = zip(self._expected_counts(state), *state, strict=True)
        for counts, centre, row in groups:
            odds = log_expit(row[0]) * insertion_losses(counts, centre)
            total += np.logaddexp.reduce(np.where(earlier, odds, -np.inf), axis=1).sum()
        return total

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
