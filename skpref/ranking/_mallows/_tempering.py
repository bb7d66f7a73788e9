"""Parallel tempering (Geyer 1991), for a centre whose posterior has many peaks.

Under distances other than Kendall's, good centres may be several swaps apart, with poor
ones in between. Replicas that sample a power of the posterior cross such valleys, and
hand their states down to the one that samples the posterior itself.
"""

import copy

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import Run, join_runs
from skpref._sampling._draws import diagnose
from skpref.ranking._mallows._chain import MallowsChain, Problem
from skpref.ranking._mallows._term_chain import TermChain

# Pilot chains: their number, and their iterations of warm-up and after it.
_N_PILOTS, _PILOT_WARMUP, _PILOT_LENGTH = 4, 50, 150
# Tempering is used if they give fewer effective samples a draw than this.
_SLOW = 0.1
# It is not tried where a sweep is more work than this. So many ballots seldom leave
# two peaks of nearly equal height.
_DEAR = 2_000_000
# The logs of the replicas' powers are this far apart, over the root of the number of
# alternatives. About half of the exchanges are then accepted.
_N_REPLICAS, _SPACING = 6, 1.3


class TemperedChain(MallowsChain):
    """Replicas of a `TermChain`, coldest first. There is only one if it mixes well."""

    summarise = staticmethod(TermChain.summarise)

    def __init__(self, problem: Problem, rng: Generator, stop: NDArray) -> None:
        self.proposal, self.plain = problem.proposal, TermChain(problem, rng, stop)
        cheap = self.plain.posterior.model.sweep_work <= _DEAR
        n = _N_REPLICAS if cheap and _mixes_slowly(self.plain, rng, stop) else 1
        spacing = _SPACING / np.sqrt(problem.ballots.n_alternatives)
        self.betas = np.exp(-spacing * np.arange(n)).tolist()

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        first, self.turn = copy.copy(self.plain), 0
        first.scatter(rng, stop)
        self.replicas = [copy.copy(first) for _ in self.betas]
        for replica, beta in zip(self.replicas[1:], self.betas[1:], strict=True):
            step = first.schedule.phi_step / beta**0.5
            replica.schedule = first.schedule._replace(
                beta=beta, n_rounds=1, n_phi_steps=1, phi_step=step
            )

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        if len(self.replicas) == 1:
            return self.replicas[0].advance(n_iter, tune, rng, stop)
        runs = []
        for _ in range(n_iter):
            raise_if_stopped(stop)
            cold, *_ = (x.advance(1, tune, rng, stop) for x in self.replicas)
            runs.append(cold)
            self._exchange(rng)
        return join_runs(runs)

    def _exchange(self, rng: Generator) -> None:
        """Propose to swap neighbours' states: the even pairs and the odd in turn."""
        self.turn = 1 - self.turn
        for k in range(self.turn, len(self.replicas) - 1, 2):
            a, b = self.replicas[k : k + 2]
            gain = (self.betas[k] - self.betas[k + 1]) * (b.heights - a.heights)[-1]
            if gain + rng.standard_exponential() > 0:
                a.order, a.logit, b.order, b.logit = b.order, b.logit, a.order, a.logit


def _mixes_slowly(built: TermChain, rng: Generator, stop: NDArray) -> bool:
    series = []
    for _ in range(_N_PILOTS):
        pilot = copy.copy(built)
        pilot.scatter(rng, stop)
        pilot.advance(_PILOT_WARMUP, True, rng, stop)
        centres = pilot.advance(_PILOT_LENGTH, False, rng, stop).draws["centre"]
        displacements = abs(centres - 1 - built.best.order.argsort()).sum(axis=1)
        series.append(np.column_stack([pilot.heights, displacements]))
    return diagnose(np.array(series))[1] < _SLOW * _N_PILOTS * _PILOT_LENGTH
