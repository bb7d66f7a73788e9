"""A chain on a mixture's posterior: a search for modes, then jumps and local moves.

Copies of it share nothing, so they agree only if their searches found the same modes.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import OVERDISPERSION, Chain, Run
from skpref._sampling._smooth import accept_independent
from skpref.ranking._mixture._assignment import sweep
from skpref.ranking._mixture._jumps import Jumps, Position
from skpref.ranking._mixture._paths import Paths
from skpref.ranking._mixture._posterior import MixturePosterior, State
from skpref.ranking._mixture._search import find_modes

# The jumps in an iteration, on small and on large data.
_JUMPS = 4, 1
# Local moves cost several gradients. They follow every iteration if the jumps of
# warm-up failed in this share of iterations, and more seldom with its square.
_MANY_FAILURES = 0.5
# That many times as seldom again, on small and on large data.
_RARITY = 1, 2
# The most iterations between local moves, on small and on large data, and where few
# voters leave the weights with long tails in which jumps stick.
_PERIOD, _LONG_TAIL_PERIOD = (10, 100), 2
# Jumps are proposed and evaluated for this many iterations at once.
_BATCH = 100


class MixtureChain(Chain):
    """Its draws are records of ``centres``, ``table`` and ``log_likelihood``.

    Every move leaves the posterior invariant, and only warm-up adapts their mix.
    """

    def __init__(
        self,
        make_posterior: Callable[[NDArray], MixturePosterior],
        n_init: int,
        n_warmup: int,
        n_iter: int,
        rng: Generator,
        stop: NDArray,
    ) -> None:
        self.make_posterior, self.n_init = make_posterior, n_init
        self.n_warmup, self.n_iter = n_warmup, n_iter
        self.proposal = make_posterior(stop).proposal

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        self.posterior = posterior = self.make_posterior(stop)
        modes = find_modes(posterior, self.n_init, rng)
        self.jumps = Jumps(posterior, modes, self.n_warmup + self.n_iter)
        self.n_jumps = posterior.effort(*_JUMPS)
        self.proposals = self.jumps.proposals(_BATCH * self.n_jumps, rng)
        centres, laplace, _ = self.jumps.normals[0]
        self.paths = Paths(posterior, laplace, self.n_warmup)
        self.failures, self.trials, self.period = 0, 0, 1
        self.longest_period = posterior.effort(*_PERIOD)
        self.rarity = posterior.effort(*_RARITY)
        if self.jumps.wide_share and not posterior.assigns_voters:
            self.longest_period = _LONG_TAIL_PERIOD
        z = OVERDISPERSION * rng.standard_normal(len(laplace.mode))
        table = laplace.to_points(z).reshape(len(centres), -1)
        self.position = self.jumps.position(State(centres, table))

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        positions: list[Position] = []
        self.rates: list[float] = []
        self.n_divergences = 0
        while len(positions) < n_iter:
            raise_if_stopped(stop)
            before = self.position
            reached = self._jump(min(self.period, n_iter - len(positions)), rng)
            if tune:
                pairs = zip([before, *reached], reached, strict=False)
                self.failures += sum(old is new for old, new in pairs)
                self.trials += len(reached)
                ease = _MANY_FAILURES * self.trials / (1 + self.failures)
                period = round(self.rarity * ease**2)
                self.period = min(max(period, 1), self.longest_period)
            self.position = self._move_locally(reached[-1].state, tune, rng)
            positions += [*reached[:-1], self.position]
        return Run(_records(positions), float(np.mean(self.rates)), self.n_divergences)

    def _jump(self, n_iter: int, rng: Generator) -> list[Position]:
        """Return the position after each of `n_iter` iterations of jumps."""
        if self.position.log_ratio == np.inf:  # No jump could lead back here.
            return [self.position] * n_iter
        n = self.n_jumps
        options = [self.position, *islice(self.proposals, n * n_iter)]
        log_ratios = np.array([option.log_ratio for option in options])
        states, n_accepted = accept_independent(log_ratios, rng)
        self.rates += [n_accepted / len(states)] * n_iter
        return [options[state] for state in states[n - 1 :: n]]

    def _move_locally(self, state: State, tune: bool, rng: Generator) -> Position:
        state, run = self.paths.follow(state, self.trials if tune else None, rng)
        self.rates.append(run.acceptance_rate)
        self.n_divergences += run.n_divergences
        if self.posterior.assigns_voters:
            state, rate = sweep(self.posterior, state, tune, rng)
            self.rates.append(rate)
        return self.jumps.position(state)


def _records(positions: list[Position]) -> NDArray:
    centres, table = positions[0].state
    fields = [
        ("centres", np.int64, centres.shape),
        ("table", np.float64, table.shape),
        ("log_likelihood", np.float64),
    ]
    return np.array([(*state, score) for state, score, _ in positions], fields)
