"""What every Markov chain offers, and how an estimator runs and reports on its own."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skpref._compile import kernel
from skpref._parallel import raise_if_stopped, run_task, run_tasks, with_progress
from skpref._sampling._draws import Draws
from skpref._validation import check_execution, check_integer, warn

# Warm-up draws are thrown away, so no more than this many are held at once.
_WARMUP_PIECE = 1000
# Starts are this many times as spread as the posterior, so that R-hat can see a fault.
OVERDISPERSION = 2.0

# Chains that miss this R-hat or ESS are run again for as long as they seem to need: at
# least twice as long, and at most this many times. Their draws are thinned to `n_iter`.
_GOAL_RHAT, _GOAL_ESS, _MOST_THIN = 1.02, 400, 9
# Beyond these, and this share of divergent paths, users are warned.
_MAX_RHAT, _MIN_ESS, _MAX_DIVERGENT = 1.05, 100, 0.01
# Fewer draws than this cannot be expected to reach that goal, and are taken as asked.
ENOUGH_DRAWS = 1000
# A longer run may visit this many cells of the data, a minute of work or so, and
# each chain may hold this many bytes. A clock would make results unrepeatable.
_MOST_WORK, _MOST_BYTES = 2**32, 2**27


class Run(NamedTuple):
    """Successive states of a chain, a row each, and how its proposals fared.

    `latent` is what the chain keeps of variables that are too many for every row.
    """

    draws: NDArray
    acceptance_rate: float
    n_divergences: int = 0
    latent: Any = None


def join_runs(runs: list[Run]) -> Run:
    """Put runs end to end."""
    draws, rates, divergences, _ = zip(*runs, strict=True)
    rate = np.average(rates, weights=list(map(len, draws)))
    return Run(np.concatenate(draws), float(rate), sum(divergences))


class Chain(ABC):
    """A Metropolis-Hastings chain.

    Methods replace arrays and never write to them, so a shallow copy is a chain of its
    own.
    """

    proposal: str

    @abstractmethod
    def initialise(self, rng: Generator, stop: NDArray) -> None:
        """Move to a random start."""

    @abstractmethod
    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` moves, at least one. Only if `tune` may the proposal adapt."""


def run_chain(
    built: Chain, n_warmup: int, n_iter: int, thin: int, seed: int, stop: NDArray
) -> Run:
    """Run a copy of a chain, from a start of its own, for `thin` times as long."""
    chain, rng = copy.copy(built), np.random.default_rng(seed)
    chain.initialise(rng, stop)
    for tune in [True] + [False] * (thin - 1):
        for done in range(0, n_warmup, _WARMUP_PIECE):
            raise_if_stopped(stop)
            chain.advance(min(n_warmup - done, _WARMUP_PIECE), tune, rng, stop)
    raise_if_stopped(stop)
    run = chain.advance(n_iter * thin, False, rng, stop)
    return run._replace(draws=np.ascontiguousarray(run.draws[thin - 1 :: thin]))


def draw_seeds(random_state: Any, n: int) -> list[int]:
    """Return seeds from None, an integer, a ``RandomState`` or a ``Generator``."""
    if isinstance(random_state, Generator):
        return random_state.integers(2**63, size=n).tolist()
    try:
        state = check_random_state(random_state)
    except ValueError as error:
        raise ValueError(f"random_state is not valid: {error}.") from error
    return state.randint(2**63, size=n, dtype=np.int64).tolist()


@kernel
def random_below(n: int, rng: Generator) -> int:
    """Draw an integer from ``range(n)``."""
    return np.int64(rng.random() * n)  # type: ignore[return-value]


class Sample(NamedTuple):
    """The chain that was built, and its copies' draws by (chain, draw, ...).

    Each draw took `thin` iterations. `seed` is for any randomness that the estimates
    still need. `latent` has each run's.
    """

    chain: Any
    draws: NDArray
    thin: int
    seed: int
    latent: tuple


class SamplerMixin:
    """Runs an estimator's chains, and reports on them.

    A `fit` checks the parameters, reads the data, calls `_sample`, and ends with
    `_report`.
    """

    n_iter: int
    n_warmup: int
    n_chains: int
    random_state: Any
    n_jobs: int | None
    verbose: bool
    posterior_: dict[str, NDArray]
    proposal_: str | None

    @property
    def _draws(self) -> Draws:
        return Draws(self.posterior_)

    def _check_sampler_parameters(self) -> None:
        check_integer("n_iter", self.n_iter, 1)
        check_integer("n_warmup", self.n_warmup, 0)
        check_integer("n_chains", self.n_chains, 1)
        check_execution(self.n_jobs, self.verbose)

    def _schedule(self) -> tuple[int, int, int, Any]:
        """Return `n_chains`, `n_warmup`, `n_iter` and `random_state`."""
        return self.n_chains, self.n_warmup, self.n_iter, self.random_state

    def _sample(
        self,
        build: Callable[[Generator, NDArray], Chain],
        estimate: Callable[[Sample], Draws],
        n_cells: int,
    ) -> Sample:
        """Run copies of the chain ``build(rng, stop)``, and record how they fared.

        `estimate` stores what a sample says, and returns the draws to diagnose. It is
        called again after each longer run. An iteration reads `n_cells` numbers.
        """
        n_chains, n_warmup, n_iter, random_state = self._schedule()
        shared_seed, *seeds = draw_seeds(random_state, 1 + n_chains)
        chain = run_task(build, np.random.default_rng(shared_seed))
        thin, work = 1, max(n_chains * (n_warmup + n_iter) * n_cells, 1)
        while True:
            tasks = [(chain, n_warmup, n_iter, thin, seed) for seed in seeds]
            results = run_tasks(run_chain, tasks, self.n_jobs)
            runs = with_progress(results, [1] * n_chains, "chain", self.verbose)
            draws, rates, divergences, latent = zip(*runs, strict=True)
            sample = Sample(chain, np.stack(draws), thin, shared_seed, latent)
            self.rhat_, self.ess_ = estimate(sample).diagnose()
            most = min(_MOST_THIN, _MOST_WORK // work, _MOST_BYTES // draws[0].nbytes)
            done = self.rhat_ <= _GOAL_RHAT and self.ess_ >= _GOAL_ESS
            if done or n_chains * n_iter < ENOUGH_DRAWS or 2 * thin > most:
                break
            # The ESS of a slow chain is a rough estimate, hence the margin.
            thin = min(thin * max(2, ceil(1.5 * _GOAL_ESS / max(1, self.ess_))), most)
        self.proposal_, self.n_divergences_ = chain.proposal, sum(divergences)
        self.acceptance_rate_ = float(np.mean(rates))
        return sample

    @property
    def _has_converged(self) -> bool:
        return self.rhat_ <= _MAX_RHAT and self.ess_ >= _MIN_ESS

    def _report(self, sample: Sample, remedy: str) -> None:
        """Warn if the chains cannot be trusted, or their diagnostics are unknown."""
        n_paths = len(sample.draws) * sample.draws.shape[1] * sample.thin
        if self.n_divergences_ > _MAX_DIVERGENT * n_paths:
            warn(
                f"{self.n_divergences_:,} of {n_paths:,} Hamiltonian paths diverged, "
                "so the draws may miss a part of the posterior. Raise n_warmup, or use "
                "a stronger prior.",
                ConvergenceWarning,
            )
        if not self._has_converged:
            shown = "over 10" if self.rhat_ > 10 else f"{self.rhat_:.3f}"
            warn(
                f"The chains disagree or are too short: R-hat is {shown} (at most "
                f"{_MAX_RHAT} is wanted) and ESS is {self.ess_:.0f} (at least "
                f"{_MIN_ESS}). {remedy}",
                ConvergenceWarning,
            )
