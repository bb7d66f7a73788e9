"""A Markov chain on a Mallows model and on each voter's hidden full ranking."""

import copy

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, log_expit

from skpref._sampling._chain import Run
from skpref._sampling._draws import rank_probabilities, ranks_by
from skpref.ranking._mallows._chain import MallowsChain, Problem, Summary
from skpref.ranking._mallows._hidden_moves import (
    Rankings,
    Steps,
    advance,
    choose_leaps,
    total_distance,
)
from skpref.ranking._mallows._likelihood import to_records
from skpref.ranking._mallows._moves import PHI_STEP
from skpref.ranking._mallows._pair_chain import PairChain
from skpref.ranking._mallows._term_chain import TermChain

# Phi moves only as fast as the hidden rankings do. So an iteration shuffles them
# between these numbers of times, about this many places in all.
_ROUNDS, _PLACES = (4, 16), 100_000
# The sweeps that the first rankings get before phi may follow them.
_SETTLING = 50
# Phi makes one step a round if that is more work than this, and otherwise this many.
_DEAR, _PHI_STEPS = 50_000, 3
# The curvature of the prior in the logit of phi, and the step of a finite difference.
_PRIOR_CURVATURE, _STEP = 0.4, 1e-3


class HiddenChain(MallowsChain):
    """It needs whole numbers of voters. Those who order nothing are left out."""

    def __init__(self, problem: Problem, rng: Generator, stop: NDArray) -> None:
        variant, ballots, voters = problem[:3]
        self.proposal, self.distance = "swap", variant.distance_for(ballots)
        repeats = voters.astype(np.int64) * (ballots.n_blocks > 1)
        self.levels = ballots.levels().repeat(repeats, axis=0)
        self.shown = shown_chain(problem)(problem.as_shown(), rng, stop)

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        shown = copy.copy(self.shown)
        shown.scatter(rng, stop)
        # Neighbours in a subset are far apart in the full ranking, so phi is nearer 1.
        spacing = 1 / (self.levels > 0).mean()
        self.order = shown.order.copy()
        self.logit = float(shown.logit + rng.uniform(0, 1.5) * np.log(spacing))
        self.rankings = Rankings.nearest(self.levels[:, self.order].copy())
        self.total = total_distance(self.distance, self.rankings)
        self.steps = self._choose_steps()._replace(n_rounds=_SETTLING, n_phi_steps=0)
        self.advance(1, True, rng, stop)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        self.order = self.order.copy()
        self.rankings = Rankings(*(x.copy() for x in self.rankings))
        state = self.order, self.logit, self.total
        centres, logits, rate, self.total = advance(
            self.distance, self.steps, self.rankings, state, n_iter, rng, stop
        )
        self.logit = float(logits[-1])
        if tune:
            self.steps = self._choose_steps()
        return Run(to_records(centres, expit(logits)), rate)

    @staticmethod
    def summarise(
        problem: Problem, ranks: NDArray, phi: NDArray, rng: Generator, stop: NDArray
    ) -> Summary:
        """Average the draws, since there is no likelihood to climb."""
        if problem.variant.kind.is_local:
            centre = ranks_by(-ranks.mean(axis=0))
        else:
            centre = linear_sum_assignment(-rank_probabilities(ranks))[1] + 1
        return Summary(centre, float(phi.mean()))

    def _choose_steps(self) -> Steps:
        distance, log_phi = self.distance, float(log_expit(self.logit))
        log_z = [distance.tabulate(log_phi - i * _STEP).log_z[-1] for i in range(3)]
        variance = max(np.diff(log_z, 2)[0], 0) / _STEP**2
        curvature = len(self.levels) * variance * expit(-self.logit) ** 2
        return Steps(
            choose_leaps(distance, log_phi),
            int(np.clip(_PLACES / self.levels.size, *_ROUNDS)),
            _PHI_STEPS if distance.table_work() < _DEAR else 1,
            float(PHI_STEP / np.sqrt(_PRIOR_CURVATURE + curvature)),
        )


def shown_chain(problem: Problem) -> type[MallowsChain]:
    """Return the kind of chain that would serve if the ballots hid nothing."""
    return PairChain if problem.variant.kind.by_pairs else TermChain
