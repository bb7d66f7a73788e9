"""A Markov chain on a Mallows model, with every unseen order summed out."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, logit

from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import OVERDISPERSION, Run
from skpref.ranking._mallows._chain import MallowsChain, Problem, Summary
from skpref.ranking._mallows._likelihood import GRID_STEPS, logit_moments, to_records
from skpref.ranking._mallows._moves import PHI_STEP
from skpref.ranking._mallows._term_moves import advance
from skpref.ranking._mallows._term_posterior import (
    SEARCH_WORK,
    TermModel,
    TermPosterior,
)

# A start this far below the best centre, and 1 more for each alternative, lies in a
# local optimum that holds no mass.
_NEGLIGIBLE = 5.0
# The final climb gets this many times the work of the others.
_THOROUGH = 10
# Where phi is dear to evaluate, its grid has fewer steps. With that much data its
# posterior is near normal, and the mean is as exact.
_DEAR, _COARSE_GRID = 100_000, 40


class TermChain(MallowsChain):
    """Moves the centre and phi on the exact likelihood.

    `heights` holds the log density of each draw of the last run.
    """

    def __init__(self, problem: Problem, rng: Generator, stop: NDArray) -> None:
        self.proposal = problem.proposal
        self.posterior = posterior = _posterior(problem)
        peaks = [posterior.climb(x, SEARCH_WORK, stop) for x in posterior.guesses()]
        peaks.append(posterior.anneal(peaks[0], rng, stop))
        self.best = max(peaks, key=lambda peak: peak.height)

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        # With many voters a chain cannot leave a local optimum, so each one anneals.
        peak = self.posterior.anneal(self.best, rng, stop)
        if peak.height < self.best.height - _NEGLIGIBLE - len(peak.order):
            peak = self.best
        self.order, model = peak.order, self.posterior.model
        self.logit = peak.logit + OVERDISPERSION * peak.spread * rng.standard_normal()
        self.schedule = model.schedule(peak.spread, self.proposal == "swap")

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        taken, tried = self.schedule.taken.copy(), self.schedule.tried.copy()
        self.schedule = self.schedule._replace(taken=taken, tried=tried, tune=tune)
        self.order, target = self.order.copy(), self.posterior.target
        centres, logits, self.heights, rate = advance(
            target, self.schedule, self.order, self.logit, n_iter, rng, stop
        )
        self.logit = float(logits[-1])
        if tune:  # Where the centre roams, phi is less sure than at the best centre.
            step = max(self.schedule.phi_step, PHI_STEP * logits[n_iter // 2 :].std())
            self.schedule = self.schedule._replace(phi_step=float(step))
        return Run(to_records(centres, expit(logits)), rate)

    @staticmethod
    def summarise(
        problem: Problem, ranks: NDArray, phi: NDArray, rng: Generator, stop: NDArray
    ) -> Summary:
        posterior, typical = _posterior(problem), float(logit(np.median(phi)))
        orders, heights = np.unique(ranks, axis=0).argsort(axis=1), []
        for order in orders:
            raise_if_stopped(stop)
            heights.append(posterior.given(order, stop)[1](typical))
        starts = [orders[np.argmax(heights)], *posterior.guesses()]
        peaks = (posterior.climb(x, _THOROUGH * SEARCH_WORK, stop) for x in starts)
        best = max(peaks, key=lambda peak: peak.height).order
        density = np.vectorize(posterior.given(best, stop)[1], "d")
        steps = GRID_STEPS if posterior.model.phi_work < _DEAR else _COARSE_GRID
        return Summary(best.argsort() + 1, logit_moments(density, steps)[0])

    @staticmethod
    def distances(problem: Problem, ranks: NDArray, stop: NDArray) -> NDArray:
        posterior = _posterior(problem)
        distinct, inverse = np.unique(ranks, axis=0, return_inverse=True)
        totals = [posterior.given(centre.argsort(), stop)[0] for centre in distinct]
        return np.array(totals)[inverse.ravel()]


def _posterior(problem: Problem) -> TermPosterior:
    return TermPosterior(TermModel(problem.variant, problem.ballots), problem.voters)
