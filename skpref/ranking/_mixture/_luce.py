"""A mixture of Plackett-Luce models, whose parameters are all continuous."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from skpref._compile import kernel
from skpref._data._rows import group_rows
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
    NONE,
    LuceDensity,
    Terms,
    find_terms,
    log_density,
    term_logs,
)
from skpref.ranking._plackett_luce._transfer import Transfer

# Where two groups are about to merge, a mode is flat but the posterior is not wide.
# So the metric has at least this share of the prior's curvature.
_LEAST_CURVATURE = 0.3


class Prefixes(NamedTuple):
    """Ballots as paths in a tree, in which equal beginnings are one path.

    A mixture scores every ballot under every group at each point. For three groups on
    Dublin North, this does so over twice as fast as a loop over the ballots.

    Prefix 0 is empty, and row i of `steps` makes prefix ``i + 1``. The row holds the
    shorter prefix that it extends, the term that it multiplies by, and the one that it
    divides by. A tied block divides by nothing, which is written as one past the last
    term. `ends` has such a row for each ballot's last choice, which needs no prefix of
    its own. All are unsigned, which spares kernels a check.
    """

    steps: NDArray
    ends: NDArray
    n_terms: int

    @classmethod
    def of(cls, terms: Terms) -> "Prefixes":
        """Merge the ballots' choices, one stage at a time."""
        ballots, n_nodes = terms.ballots, len(terms.children)
        n_terms = n_nodes + len(terms.ties)
        slots = np.flatnonzero(terms.of_slot != NONE)
        owners = ballots.starts.searchsorted(slots, "right") - 1
        used = terms.of_slot[slots]
        above = np.where(used < n_nodes, ballots.items[slots], used)
        below = np.where(used < n_nodes, used, n_terms)
        stages = np.arange(len(slots)) - owners.searchsorted(owners)
        choices, last = group_rows(above, below)[1], np.diff(owners, append=-1) != 0
        ends = np.tile([0, n_terms, n_terms], (len(ballots.lengths), 1))
        ends[owners[last], 1:] = np.column_stack([above[last], below[last]])
        steps, n_prefixes = [np.empty((0, 3), int)], 1
        order = np.flatnonzero(~last)[np.argsort(stages[~last], kind="stable")]
        for some in np.split(order, np.bincount(stages[~last]).cumsum())[:-1]:
            before = ends[owners[some], 0]
            first, places = group_rows(before * len(slots) + choices[some])
            steps.append(np.column_stack([before, above[some], below[some]])[first])
            ends[owners[some], 0] = n_prefixes + places
            n_prefixes += len(first)
        return cls(np.vstack(steps).astype(np.uint32), ends.astype(np.uint32), n_terms)


@kernel
def ballot_scores(prefixes: Prefixes, logs: NDArray) -> NDArray:
    """Return each ballot's log-likelihood, from the logarithms of the terms."""
    steps, ends, n_terms = prefixes
    padded, sums = np.zeros(n_terms + 1), np.empty(len(steps) + 1)
    for term in range(n_terms):
        padded[term] = logs[term]
    sums[0] = 0.0
    for i in range(len(steps)):
        sums[i + 1] = sums[steps[i, 0]] + (padded[steps[i, 1]] - padded[steps[i, 2]])
    scores = np.empty(len(ends))
    for i in range(len(ends)):
        scores[i] = sums[ends[i, 0]] + (padded[ends[i, 1]] - padded[ends[i, 2]])
    return scores


@kernel
def weighted_counts(prefixes: Prefixes, voters: NDArray) -> NDArray:
    """Apply the transpose of `ballot_scores`, which gives each term's coefficient."""
    steps, ends, n_terms = prefixes
    counts, passing = np.zeros(n_terms + 1), np.zeros(len(steps) + 1)
    for i in range(len(ends)):
        passing[ends[i, 0]] += voters[i]
        counts[ends[i, 1]] += voters[i]
        counts[ends[i, 2]] -= voters[i]
    for i in range(len(steps) - 1, -1, -1):
        step, n_voters = steps[np.uint64(i)], passing[np.uint64(i + 1)]
        passing[step[0]] += n_voters
        counts[step[1]] += n_voters
        counts[step[2]] -= n_voters
    return counts[:n_terms]


class _Luce(NamedTuple):
    """One group's Plackett-Luce likelihood and Dirichlet prior, in the log weights."""

    terms: Terms
    prefixes: Prefixes
    alpha: float

    @kernel
    def scores(self, group: int, parameters: NDArray, stop: NDArray) -> NDArray:
        return ballot_scores(self.prefixes, term_logs(parameters, self.terms, stop))

    @kernel
    def slopes(
        self, group: int, parameters: NDArray, voters: NDArray, stop: NDArray
    ) -> NDArray:
        counts = weighted_counts(self.prefixes, voters)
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
        terms = find_terms(people.ballots, stop)
        self.model = _Luce(terms, Prefixes.of(terms), float(estimator.alpha))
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
        moved = density.to_log_weights(run.draws[0])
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
        terms, prefixes, alpha = self.model
        m, voters = terms.ballots.n_alternatives, self.voters(state)
        wins = [alpha + weighted_counts(prefixes, own)[:m] for own in voters]
        sizes = 1 + self.people.counts.sum() * softmax(state.table[:, -1])
        return np.c_[wins, sizes].ravel()
