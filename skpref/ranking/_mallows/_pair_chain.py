"""A Markov chain on a Mallows model whose likelihood needs only counts of pairs."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from skpref._compile import simd_kernel
from skpref._sampling._chain import Run
from skpref.ranking._kendall import THOROUGH, best_order, pair_counts, total_cost
from skpref.ranking._mallows._chain import MallowsChain, Problem, Summary
from skpref.ranking._mallows._likelihood import phi_moments, q_exponents, to_records
from skpref.ranking._mallows._moves import (
    PHI_STEP,
    Insertions,
    PhiWalk,
    State,
    advance,
    make_mover,
)

# The spread of the starts, in standard deviations of the logit of phi.
_OVERDISPERSION = 3.0
_START_EFFORT = 10
# After this many iterations of warm-up, an alternative is put back within a window of
# so many standard deviations of its rank, and of at least so many places.
_PILOT, _WINDOW, _NARROWEST = 50, 6, 64
# Centres are costed this many at a time, so that each row of counts is fetched once.
_BATCH = 16


class PairChain(MallowsChain):
    """The cost of its moves does not grow with the number of ballots."""

    def __init__(self, problem: Problem, rng: Generator, stop: NDArray) -> None:
        _, ballots, voters, self.proposal, step_size = problem
        self.counts = pair_counts(ballots, voters, stop)
        self.mover = make_mover(self.counts, self.proposal, step_size)
        self.exponents = q_exponents(ballots, voters)
        self.order = best_order(self.counts, np.arange(len(self.counts)), 0, rng, stop)
        self.logit, spread = self._logit_moments()
        self.phi_step = PHI_STEP * spread

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        # With many voters a chain cannot leave a local optimum, so each one anneals.
        shuffled = rng.permutation(self.order)
        self.order = best_order(self.counts, shuffled, _START_EFFORT, rng, stop)
        mean, spread = self._logit_moments()
        self.logit = mean + _OVERDISPERSION * spread * rng.standard_normal()

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        mover, m = self.mover, len(self.order)
        if (
            tune
            and isinstance(mover, Insertions)
            and m > _NARROWEST
            and n_iter > _PILOT
        ):
            spreads = self._run(_PILOT, rng, stop).draws["centre"].std(axis=0)
            windows = np.maximum(_WINDOW * spreads, _NARROWEST).astype(np.int64)
            self.mover, n_iter = mover._replace(windows=windows), n_iter - _PILOT
        return self._run(n_iter, rng, stop)

    def _run(self, n_iter: int, rng: Generator, stop: NDArray) -> Run:
        self.order = self.order.copy()
        start = State(self.order, total_cost(self.counts, self.order), self.logit)
        walk = PhiWalk(self.exponents, self.phi_step)
        centres, logits, rate = advance(self.mover, walk, start, n_iter, rng, stop)
        self.logit = logits[-1]
        return Run(to_records(centres, expit(logits)), rate)

    @staticmethod
    def summarise(
        problem: Problem, ranks: NDArray, phi: NDArray, rng: Generator, stop: NDArray
    ) -> Summary:
        counts = pair_counts(problem.ballots, problem.voters, stop)
        costs = _costs(counts, ranks, stop)
        order = best_order(counts, ranks[costs.argmin()].argsort(), THOROUGH, rng, stop)
        exponents = q_exponents(problem.ballots, problem.voters)
        mean = phi_moments(total_cost(counts, order), exponents)[0]
        return Summary(order.argsort() + 1, mean, costs)

    @staticmethod
    def distances(problem: Problem, ranks: NDArray, stop: NDArray) -> NDArray:
        return _costs(pair_counts(problem.ballots, problem.voters, stop), ranks, stop)

    def _logit_moments(self) -> tuple[float, float]:
        return phi_moments(total_cost(self.counts, self.order), self.exponents)[1:]


@simd_kernel
def _costs(counts: NDArray, ranks: NDArray, stop: NDArray) -> NDArray:
    """Return each centre's `total_cost`."""
    costs = np.zeros(len(ranks))
    for first in range(0, len(ranks), _BATCH):
        for a in range(0 if stop[0] else len(counts)):
            for draw in range(first, min(first + _BATCH, len(ranks))):
                own, cost = ranks[draw, a], 0.0
                for b in range(len(counts)):
                    cost += counts[a, b] if ranks[draw, b] < own else 0.0
                costs[draw] += cost
    return costs
