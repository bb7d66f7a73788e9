"""A mixture of Mallows models, which has a mode for every choice of the centres.

As for one model, Kendall distance needs only counts of pairs, and the other distances
and hidden ranks need a product of terms. A group's parameter is the logit of its phi.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, log_expit, softmax

from skpref._compile import kernel
from skpref._sampling._density import find_mode, metric_at
from skpref._sampling._metric import ArrayMetric, Metric
from skpref.ranking._kendall import anneal, pair_counts
from skpref.ranking._mallows import _term_moves
from skpref.ranking._mallows._model import (
    PRIOR_CURVATURE,
    Problem,
    Variant,
    log_phi_of,
    log_prior,
    to_records,
)
from skpref.ranking._mallows._pairs import PairChain, PairLikelihood
from skpref.ranking._mallows._term_chain import SEARCH_WORK, TermModel, TermPosterior
from skpref.ranking._mallows._terms import Terms, weigh_terms
from skpref.ranking._mixture._posterior import (
    MixturePosterior,
    Mode,
    People,
    State,
    centres_key,
)

_MAX_CLIMBING_STEPS = 50
# Ballots' distances to recent centres are kept, up to this many numbers.
_REMEMBERED = 2**21
# A neighbour that will stay this far below its mode is not climbed to the top.
_HOPELESS = 15.0
# About the curvature in the logit of phi that each alternative on a ballot adds.
_SLOT_CURVATURE = 0.15
# The search climbs hundreds of times, so a scan gets less work than in one model.
_SCAN_WORK = SEARCH_WORK / 10


def mallows_posterior(
    estimator: Any, people: People, n_components: int, stop: NDArray
) -> MixturePosterior:
    """Return the posterior that suits the estimator's distance and these ballots."""
    variant = Variant.of(estimator.distance, estimator.unranked).on(people.ballots)
    kind = _PairMixture if variant.has_closed_form else _TermMixture
    return kind(estimator, people, n_components, stop)


class _Groups(NamedTuple):
    """The `Model` given the centres' ranks, and each ballot's least distances to them.

    `exponents` holds the three arrays of the likelihood's sparse matrix.
    """

    terms: Terms
    exponents: tuple[NDArray, NDArray, NDArray]
    centres: NDArray
    least: NDArray

    @kernel
    def scores(self, group: int, parameters: NDArray, stop: NDArray) -> NDArray:
        terms, (starts, factors, exponents), centres, least = self
        log_phi, scores = log_phi_of(parameters[0]), np.empty(len(starts) - 1)
        tables = type(terms.distance).tabulate(terms.distance, log_phi)
        logs = weigh_terms(terms, centres[group], tables, terms.n_summed, stop)[1]
        for row in range(len(scores)):
            total = log_phi * least[group, row]
            for i in range(starts[row], starts[row + 1]):
                total += exponents[i] * logs[factors[i]]
            scores[row] = total
        return scores

    @kernel
    def slopes(
        self, group: int, parameters: NDArray, voters: NDArray, stop: NDArray
    ) -> NDArray:
        """Take a central difference, which will do: slopes only guide proposals."""
        step, rise = 1e-4, 0.0
        above = type(self).scores(self, group, np.full(1, parameters[0] + step), stop)
        below = type(self).scores(self, group, np.full(1, parameters[0] - step), stop)
        for row in range(len(voters)):
            if voters[row] > 0:
                rise += voters[row] * (above[row] - below[row])
        return np.full(1, rise / (2 * step))

    @kernel
    def log_prior(self, parameters: NDArray, gradient: NDArray) -> float:
        gradient[0] += 1 - 2 * np.exp(log_phi_of(parameters[0]))
        return log_prior(parameters[0])


class _MallowsMixture(MixturePosterior):
    """Each of a state's `centres` lists the alternatives, best first."""

    assigns_voters, leapfrog_steps = True, (10, 4)
    # With counts of pairs a move shifts one alternative; with terms it swaps two.
    by_pairs: bool

    def __init__(
        self, estimator: Any, people: People, n_components: int, stop: NDArray
    ) -> None:
        super().__init__(estimator, people, n_components, stop)
        self.proposal = "swap" if estimator.proposal == "swap" else "insert"
        self.ballots, self.lengths = people.ballots, people.ballots.lengths
        variant = Variant.of(estimator.distance, estimator.unranked)
        if self.by_pairs:
            likelihood: Any = PairLikelihood(self.ballots)
        else:  # Kendall distance has terms only for hidden rankings, even in a sample.
            variant = variant if variant.kind.by_pairs else variant.on(self.ballots)
            likelihood = TermModel(variant, self.ballots, self.proposal)
        self.likelihood, sparse = likelihood, likelihood.exponents
        # Unsigned indices need no check for being negative.
        indices = sparse.indptr.astype(np.uint64), sparse.indices.astype(np.uint32)
        self.exponents = *indices, sparse.data
        size = len(self.lengths) + self.ballots.n_alternatives
        self.distances = lru_cache(n_components + _REMEMBERED // size)(
            lambda centre: likelihood.least_distances(np.argsort(centre), stop)
        )

    def _model(self, centres: NDArray) -> _Groups:
        least = np.array([self.distances(tuple(centre)) for centre in centres.tolist()])
        return _Groups(self.likelihood.terms, self.exponents, centres.argsort(), least)

    def climb(self, state: State, rng: Generator) -> Mode:
        mode = self._settle(state, ArrayMetric.of(self._curvatures(state)))
        for _ in range(_MAX_CLIMBING_STEPS):
            state = mode.state
            for centres in self._better_centres(state, rng):
                if (centres != state.centres).any():
                    metric = ArrayMetric.of(self._curvatures(state))
                    step = self._settle(State(centres, state.table), metric)
                    if step.log_density > mode.log_density + 1e-2:
                        mode = step
                        break
            else:
                break
        return mode

    def neighbours(self, mode: Mode, seen: set[bytes]) -> Iterator[Mode]:
        """Try the most promising moves of the centres.

        With many voters such a move pays only once phi and the proportions follow it.
        """
        state, point = mode.state, mode.state.table.ravel()
        metric = metric_at(self.density(state.centres), point, self.stop)
        gains, n = self._move_gains(state), self.effort(12, 4) * len(state.centres)
        best = np.argsort(-gains, axis=None, kind="stable")[:n]
        cells = np.unravel_index(best[np.isfinite(gains.flat[best])], gains.shape)
        for k, i, j in zip(*cells, strict=True):
            orders = state.centres.tolist()
            if self.by_pairs:
                orders[k].insert(j, orders[k].pop(i))
            else:
                orders[k][i], orders[k][j] = orders[k][j], orders[k][i]
            if (name := centres_key(centres := np.array(orders))) not in seen:
                seen.add(name)
                moved, floor = State(centres, state.table), mode.log_density - _HOPELESS
                yield self._settle(moved, metric, floor)

    def log_width(self, state: State) -> float:
        """Count the centres that are nearly as good, as if moving each place down."""
        later = ~np.tri(state.centres.shape[1], dtype=bool)
        gains = np.where(later, np.minimum(self._move_gains(state), 0), -np.inf)
        log_count = np.log1p(np.exp(gains).sum(axis=-1)).sum()
        return log_count - np.log(self._curvatures(state)).sum() / 2

    def order(self, centres: NDArray, tables: NDArray) -> NDArray:
        names = [centre.tobytes() for centre in centres]
        places = [sorted(names).index(name) for name in names]
        return np.lexsort((tables[..., 0], np.full(tables.shape[:-1], places)))

    def mass_matrix(self, precision: NDArray) -> NDArray:
        """Treat all groups alike, since they change places as their centres move."""
        curvatures = precision.diagonal().reshape(-1, 2)
        return np.tile(curvatures.max(axis=0), self.n_components)

    @staticmethod
    def to_draws(centres: NDArray, parameters: NDArray) -> NDArray:
        return to_records(centres.argsort() + 1, parameters[..., 0])

    @staticmethod
    def locate(centres: NDArray, parameters: NDArray) -> NDArray:
        m = centres.shape[-1]  # Centred ranks have a norm just under m**1.5 / 3.
        return (centres.argsort() - (m - 1) / 2) * expit(-parameters) * 3 / m**1.5

    @abstractmethod
    def _better_centres(self, state: State, rng: Generator) -> Iterator[NDArray]:
        """Yield centres that are likely to lie uphill."""

    @abstractmethod
    def _move_gains(self, state: State) -> NDArray:
        """Return the likely gain from moving group k's place i to j, or minus inf."""

    def _logit_sd(self, voters: NDArray) -> float:
        """Return roughly the sd of the logit of phi in a group with these voters."""
        slots = (voters * self.lengths).sum()
        return (PRIOR_CURVATURE + _SLOT_CURVATURE * slots) ** -0.5

    def _settle(self, state: State, metric: Metric, floor: float = -np.inf) -> Mode:
        """Climb with the centres held still."""
        density, point = self.density(state.centres), state.table.ravel()
        value, point = find_mode(density, point, metric, self.stop, floor)
        return Mode(value, State(state.centres, point.reshape(-1, 2)))

    def _curvatures(self, state: State) -> NDArray:
        """Return a rough diagonal of minus the Hessian."""
        sizes = self.people.counts.sum() * softmax(state.table[:, -1])
        slots = _SLOT_CURVATURE * self.lengths.mean() * sizes
        answers = len(self.people.rows) / len(self.people.counts)
        return np.c_[PRIOR_CURVATURE + answers * slots, 1 + sizes].ravel()


class _PairMixture(_MallowsMixture):
    """A group's centre is moved by the pairs that its voters put in each order."""

    by_pairs = True

    def _chain(self, voters: NDArray) -> PairChain:
        how = self.proposal, float(self.estimator.step_size)
        problem = Problem(Variant.of("kendall", "unknown"), self.ballots, voters, *how)
        return PairChain(problem, self.likelihood, self.stop)

    def fit_group(self, voters: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
        start = rng.permutation(self.ballots.n_alternatives)
        centre, phi = self._chain(voters).search(start, 0, rng, self.stop)
        return centre, np.array([phi.logit])

    def move_group(
        self, state: State, k: int, voters: NDArray, tune: bool, rng: Generator
    ) -> float:
        chain = self._chain(voters)
        chain.order, chain.logit = state.centres[k], state.table[k, 0]
        chain.logit_sd = self._logit_sd(voters)
        rate = chain.advance(1, False, rng, self.stop).acceptance_rate
        state.centres[k], state.table[k, 0] = chain.order, chain.logit
        return rate

    def _better_centres(self, state: State, rng: Generator) -> Iterator[NDArray]:
        def improve(counts: Iterable[NDArray]) -> NDArray:
            pairs = zip(counts, state.centres, strict=True)
            return np.array([anneal(x - x.T, y, 0, rng, self.stop) for x, y in pairs])

        yield improve(self._swap_counts(state))
        yield improve(
            pair_counts(self.ballots, x, self.stop) for x in self.voters(state)
        )

    def _move_gains(self, state: State) -> NDArray:
        pairs = zip(self._swap_counts(state), state.centres, strict=True)
        margins = np.array([(x - x.T)[np.ix_(order, order)] for x, order in pairs])
        up = np.tril(margins)[..., ::-1].cumsum(axis=-1)[..., ::-1]
        gains, m = up - np.triu(margins).cumsum(axis=-1), state.centres.shape[1]
        # Going up one place is the same as the previous alternative's going down.
        return np.where(np.eye(m) + np.eye(m, k=-1), -np.inf, gains)

    def _swap_counts(self, state: State) -> list[NDArray]:
        """Return counts whose margins are the gains from swapping two neighbours.

        A group's own counts hold every voter in place, so that its centre seldom moves.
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


class _TermMixture(_MallowsMixture):
    """A group's centre is moved as a single model's is, given its share of voters."""

    by_pairs = False

    def fit_group(self, voters: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
        group = TermPosterior(self.likelihood, voters)
        order = rng.permutation(self.ballots.n_alternatives)
        order = order[np.argsort(-group.borda_scores(self.stop)[order], kind="stable")]
        order = group.improve(order, 0.0, _SCAN_WORK, self.stop)
        return order, np.array([group.mode_at(order, self.stop).phi.logit])

    def move_group(
        self, state: State, k: int, voters: NDArray, tune: bool, rng: Generator
    ) -> float:
        target = TermPosterior(self.likelihood, voters).target
        schedule = self.likelihood.schedule(self._logit_sd(voters))
        start = state.centres[k], state.table[k, 0]
        moved = _term_moves.Replicas.at(*start, schedule, np.ones(1))
        rate = _term_moves.advance(target, schedule, moved, 1, rng, self.stop)[-1]
        state.centres[k], state.table[k, 0] = moved.orders[0], moved.logits[0]
        return rate

    def _better_centres(self, state: State, rng: Generator) -> Iterator[NDArray]:
        groups = zip(self._groups(state), *state, strict=True)
        orders = [g.improve(c, x[0], _SCAN_WORK, self.stop) for g, c, x in groups]
        yield np.array(orders)

    def _groups(self, state: State) -> list[TermPosterior]:
        return [TermPosterior(self.likelihood, own) for own in self.voters(state)]

    def _move_gains(self, state: State) -> NDArray:
        """Hold each group's voters in place."""
        near = self.likelihood.neighbourhood(_SCAN_WORK, shifts=False)
        gains = np.full((*state.centres.shape, state.centres.shape[1]), -np.inf)
        for k, group in enumerate(self._groups(state)):
            start = group.target, state.centres[k], state.table[k, 0]
            found = _term_moves.scan(*start, near, np.inf, self.stop)
            gains[k, near[:, 0], near[:, 1]] = found
        return gains
