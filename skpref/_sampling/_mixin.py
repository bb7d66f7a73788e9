"""The parameters and results that all Bayesian estimators share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._parallel import run_task, run_tasks, with_progress
from skpref._sampling._chain import Chain, draw_seeds, run_chain
from skpref._sampling._diagnostics import warn_about_divergences, warn_unless_converged
from skpref._sampling._draws import Draws
from skpref._validation import check_execution, check_integer


class Sample(NamedTuple):
    """The chain that was built, and its copies' draws by (chain, draw, ...).

    `seed` is for any randomness that the estimates still need. `latent` has each
    run's.
    """

    chain: Any
    draws: NDArray
    acceptance_rate: float
    n_divergences: int
    seed: int
    latent: tuple = ()


class SamplerMixin:
    """Runs an estimator's chains, and reports on them.

    A `fit` checks the parameters, reads the data, calls `_sample`, names the draws, and
    ends with `_report`.
    """

    n_iter: int
    n_warmup: int
    n_chains: int
    random_state: Any
    n_jobs: int | None
    verbose: bool
    posterior_: dict[str, NDArray]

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

    def _sample(self, build: Callable[..., Chain], *arguments: Any) -> Sample:
        """Run copies of the chain ``build(*arguments, rng, stop)``."""
        n_chains, n_warmup, n_iter, random_state = self._schedule()
        shared_seed, *seeds = draw_seeds(random_state, 1 + n_chains)
        chain = run_task(build, *arguments, np.random.default_rng(shared_seed))
        tasks = [(chain, n_warmup, n_iter, seed) for seed in seeds]
        results = run_tasks(run_chain, tasks, self.n_jobs)
        runs = with_progress(results, [1] * n_chains, "chain", self.verbose)
        draws, rates, divergences, latent = zip(*runs, strict=True)
        rate, n_divergences = float(np.mean(rates)), sum(divergences)
        return Sample(chain, np.stack(draws), rate, n_divergences, shared_seed, latent)

    def _report(self, sample: Sample, monitored: Draws, remedy: str) -> None:
        """Record how the proposals fared and `monitored` mixed, and warn if badly."""
        self.proposal_ = sample.chain.proposal
        self.acceptance_rate_ = sample.acceptance_rate
        self.n_divergences_ = sample.n_divergences
        self.rhat_, self.ess_ = monitored.diagnose()
        n_chains, n_iter = sample.draws.shape[:2]
        warn_about_divergences(sample.n_divergences, n_chains * n_iter)
        warn_unless_converged(self.rhat_, self.ess_, remedy)

    def _report_no_chain(self) -> None:
        """End a fit by an approximation, which has earned no diagnostics."""
        self.proposal_, self.n_divergences_ = None, 0
        self.acceptance_rate_ = self.rhat_ = self.ess_ = np.nan
