"""A mixture of Plackett-Luce models, whose parameters are all continuous."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from skpref._compile import kernel
from skpref._sampling._density import find_mode, value_at
from skpref._sampling._metric import MAX_DENSE, ArrayMetric, Laplace
from skpref.ranking._mixture._posterior import (
    MixturePosterior,
    Mode,
    People,
    State,
    log_dirichlet,
)
from skpref.ranking._plackett_luce._likelihood import (
    LuceDensity,
    Terms,
    ballot_sums,
    find_terms,
    log_density,
    term_counts,
    unanchor,
)
from skpref.ranking._plackett_luce._transfer import Transfer

# Where two groups are about to merge, a mode is flat but the posterior is not wide.
# So the metric has at least this share of the prior's curvature.
_LEAST_CURVATURE = 0.3


class _Luce(NamedTuple):
    """One group's Plackett-Luce likelihood and Dirichlet prior, in the log weights."""

    terms: Terms
    alpha: float

    @kernel
    def scores(self, group: int, parameters: NDArray, stop: NDArray) -> NDArray:
        terms = self.terms
        ones = np.ones(len(terms.children) + len(terms.ties))
        _, _, logs = log_density(parameters, terms, ones, True, False, stop)
        return ballot_sums(terms, logs)

    @kernel
    def slopes(
        self, group: int, parameters: NDArray, voters: NDArray, stop: NDArray
    ) -> NDArray:
        counts = term_counts(self.terms, voters)
        return log_density(parameters, self.terms, counts, False, True, stop)[1]

    @kernel
    def log_prior(self, parameters: NDArray, gradient: NDArray) -> float:
        return log_dirichlet(parameters, self.alpha, gradient)


class LucePosterior(MixturePosterior):
    """Plackett-Luce has no discrete parameters, so `centres` has no columns."""

    leapfrog_steps = 24, 4

    def __init__(
        self, estimator: Any, people: People, n_components: int, stop: NDArray
    ) -> None:
        super().__init__(estimator, people, n_components, stop)
        self.assigns_voters = estimator.proposal == "transfer"
        self.proposal = "transfer" if self.assigns_voters else "hmc"
        self.model = _Luce(find_terms(people.ballots, stop), float(estimator.alpha))
        self.transfers = [Transfer.of(estimator.step_size)] * n_components

    def _model(self, centres: NDArray) -> _Luce:
        return self.model

    def fit_group(self, voters: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
        density = LuceDensity.of(self.model.terms, voters, self.model.alpha)
        mode = density.rough_laplace(self.stop, self.tolerance).mode
        logs = density.to_log_weights(mode)
        return np.empty(0, np.int64), logs - logs.mean()

    def climb(self, state: State, rng: Generator) -> Mode:
        density, start = self.density(state.centres), state.table.flatten()
        metric = ArrayMetric.of(self._curvatures(state))
        point = find_mode(density, start, metric, self.stop, -np.inf, self.tolerance)[1]
        table = point.reshape(state.table.shape)
        # Only the prior depends on a common shift of the logs, and it peaks at mean 0.
        table[:, :-1] -= table[:, :-1].mean(axis=1, keepdims=True)
        table[:, -1] -= table[:, -1].mean()
        value = value_at(density, table.ravel(), self.stop)
        return Mode(value, State(state.centres, table))

    def log_width(self, state: State) -> float:
        return -np.log(self._curvatures(state)).sum() / 2

    def approximate(self, state: State) -> Laplace:
        if state.table.size > MAX_DENSE:
            return Laplace(state.table.ravel(), ArrayMetric.of(self._curvatures(state)))
        return super().approximate(state)

    def mass_matrix(self, precision: NDArray) -> NDArray:
        if precision.ndim == 1:
            return precision
        floor = _LEAST_CURVATURE * min(self.model.alpha, 1)
        return precision + floor * np.eye(len(precision))

    def move_group(
        self, state: State, k: int, voters: NDArray, tune: bool, rng: Generator
    ) -> float:
        density = LuceDensity.of(self.model.terms, voters, self.model.alpha)
        logs = state.table[k, :-1]
        start = np.delete(logs - logs[density.anchor], density.anchor)
        run, self.transfers[k] = self.transfers[k].run(
            density, start, 1, tune, rng, self.stop
        )
        moved = unanchor(run.draws[0], density.anchor)
        logs[:] = logs.mean() + moved - moved.mean()
        return run.acceptance_rate

    @staticmethod
    def to_draws(centres: NDArray, parameters: NDArray) -> NDArray:
        return log_softmax(parameters, axis=-1)

    @staticmethod
    def locate(centres: NDArray, parameters: NDArray) -> NDArray:
        return np.sqrt(softmax(parameters, axis=-1))

    def _curvatures(self, state: State) -> NDArray:
        """Return a rough diagonal of minus the Hessian, from the numbers of wins."""
        terms, alpha = self.model
        m, voters = terms.ballots.n_alternatives, self.voters(state)
        wins = [alpha + term_counts(terms, own)[:m] for own in voters]
        sizes = 1 + self.people.counts.sum() * softmax(state.table[:, -1])
        return np.c_[wins, sizes].ravel()
