"""The likelihood under Kendall distance, which has a closed form, and its chain.

A ballot's probability is ``phi**d`` times a ratio of normalisers: those of its tied
blocks, over that of all that it covers. So a chain needs only counts of pairs.

``counts[a, b]`` is the number of voters who prefer a to b, and ``margins[a, b]`` that
less the number who prefer b. A centre's cost is the number of pairs that it reverses.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel, simd_kernel
from skpref._data._ballots import Ballots
from skpref._sampling._chain import OVERDISPERSION, Chain, Run, random_below
from skpref.ranking._kendall import (
    THOROUGH,
    anneal,
    exchange_runs,
    kendall_distances,
    pair_counts,
    reinsert_all,
)
from skpref.ranking._mallows._distance import Tables
from skpref.ranking._mallows._model import (
    PhiPosterior,
    Problem,
    Variant,
    log_phi_of,
    log_prior,
    phi_posterior,
    propose_logit,
    to_records,
)
from skpref.ranking._mallows._swap_distances import Kendall
from skpref.ranking._mallows._terms import Likelihood, TermLikelihood, Terms, ratios

# A round moves the centre, and then phi this many times.
_PHI_STEPS = 3
# Near phi = 1 the centre and phi hold each other back, so with up to this many
# alternatives, where it is cheap, an iteration has several rounds.
_FEW_ALTERNATIVES, _ROUNDS = 64, 4
# How hard each chain anneals its start.
_START_EFFORT = 10
# After this many iterations of warm-up, an alternative is put back within a window of
# so many standard deviations of its rank, and of at least so many places. For
# 20,000 ballots of 10 among 1,000, an iteration is then four times as fast.
_PILOT, _WINDOW, _NARROWEST = 50, 6, 64
# Centres are costed this many at a time, so that each row of counts is fetched once.
_BATCH = 16


class _NoTerms(Terms):
    @kernel
    def weigh(
        self, term: int, centre: NDArray, scratch: NDArray, tables: Tables
    ) -> tuple[int, float]:
        return 0, 0.0


class PairLikelihood(Likelihood):
    """Its only factors are normalisers."""

    def __init__(self, ballots: Ballots) -> None:
        self.ballots, lengths = ballots, ballots.lengths
        fields = np.maximum(lengths, ballots.last * ballots.n_alternatives)
        distance = Kendall.of(fields.max())
        self.terms = _NoTerms(distance, ballots, np.zeros(0, np.int64), 0)
        tied = np.flatnonzero(ballots.n_blocks < lengths)
        rows, _, sizes = ballots.select(tied).block_spans()
        rows, pools = np.r_[: len(fields), tied[rows]], np.r_[fields - lengths, sizes]
        self.exponents = ratios(fields, rows, pools, distance.size)

    def least_distances(self, centre: NDArray, stop: NDArray) -> NDArray:
        return kendall_distances(centre.astype(np.float64), self.ballots, 0.0, stop)


def likelihood_of(variant: Variant, ballots: Ballots) -> Likelihood:
    """Return the closed form if there is one, and otherwise the terms."""
    closed = variant.has_closed_form
    return PairLikelihood(ballots) if closed else TermLikelihood(variant, ballots)


class PairChain(Chain):
    """The cost of its moves does not grow with the number of ballots.

    Its state is the centre, listed best first in `order`, and the `logit` of phi, whose
    standard deviation is about `logit_sd`.
    """

    def __init__(self, problem: Problem, likelihood: Likelihood, stop: NDArray) -> None:
        _, ballots, voters, self.proposal, step_size = problem
        self.counts = pair_counts(ballots, voters, stop)
        self.exponents = voters @ likelihood.exponents
        margins, m = self.counts - self.counts.T, len(self.counts)
        self.mover: Insertions | Swaps = Insertions(margins, np.full(m, m))
        if self.proposal == "swap":
            self.mover = Swaps(margins, step_size)

    def search(
        self, start: NDArray, effort: float, rng: Generator, stop: NDArray
    ) -> tuple[NDArray, PhiPosterior]:
        """Return the best order that annealing finds, and phi's posterior there."""
        order = anneal(self.counts - self.counts.T, start, effort, rng, stop)
        cost = centre_costs(self.counts, order.argsort()[None], stop)[0]
        log_density = np.vectorize(lambda x: _log_posterior(x, cost, self.exponents))
        return order, phi_posterior(log_density, 200 if effort == THOROUGH else 20)

    def initialise(self, rng: Generator, stop: NDArray) -> None:
        # With many voters a chain cannot leave a local optimum, so each one anneals.
        shuffled = rng.permutation(len(self.counts))
        self.order, phi = self.search(shuffled, _START_EFFORT, rng, stop)
        self.logit_sd = phi.logit_sd
        self.logit = phi.logit + OVERDISPERSION * phi.logit_sd * rng.standard_normal()

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        mover, is_long = self.mover, len(self.order) > _NARROWEST
        if tune and is_long and n_iter > _PILOT and isinstance(mover, Insertions):
            sds = self.advance(_PILOT, False, rng, stop).draws["centre"].std(axis=0)
            windows = np.maximum(_WINDOW * sds, _NARROWEST).astype(np.int64)
            self.mover, n_iter = mover._replace(windows=windows), n_iter - _PILOT
        self.order = self.order.copy()
        cost = centre_costs(self.counts, self.order.argsort()[None], stop)[0]
        walk, start = (self.exponents, self.logit_sd), (self.order, cost, self.logit)
        centres, logits, rate = _advance(self.mover, walk, start, n_iter, rng, stop)
        self.logit = logits[-1]
        return Run(to_records(centres, logits), rate)


@simd_kernel
def centre_costs(counts: NDArray, ranks: NDArray, stop: NDArray) -> NDArray:
    """Return the cost of each centre, given as a row of ranks."""
    costs = np.zeros(len(ranks))
    for first in range(0, len(ranks), _BATCH):
        for a in range(0 if stop[0] else len(counts)):
            for draw in range(first, min(first + _BATCH, len(ranks))):
                own, cost = ranks[draw, a], 0.0
                for b in range(len(counts)):
                    cost += counts[a, b] if ranks[draw, b] < own else 0.0
                costs[draw] += cost
    return costs


class Insertions(NamedTuple):
    """Puts each alternative back in a new place, and exchanges adjacent runs."""

    margins: NDArray
    windows: NDArray

    @kernel
    def move(
        self, order: NDArray, beta: float, rng: Generator
    ) -> tuple[float, int, int]:
        """Return the change in cost, and the numbers accepted and proposed."""
        change = reinsert_all(self.margins, order, beta, self.windows, rng)
        exchanged, accepted = exchange_runs(self.margins, order, beta, rng)
        return change + exchanged, len(order) + accepted, 2 * len(order)


class Swaps(NamedTuple):
    """Swaps two alternatives, and with probability `step_size` again, and so on."""

    margins: NDArray
    step_size: float

    @kernel
    def move(
        self, order: NDArray, beta: float, rng: Generator
    ) -> tuple[float, int, int]:
        """Return the change in cost, and the numbers accepted and proposed.

        The same swaps in reverse are as likely, so the proposal is symmetric.
        """
        m, margins = len(order), self.margins
        trial = np.empty(m, np.int64)
        total_change, accepted = 0.0, 0
        for _ in range(m):
            for place in range(m):
                trial[place] = order[place]
            change, again = 0.0, True
            while again:
                i = random_below(m, rng)
                j = (i + 1 + random_below(m - 1, rng)) % m
                i, j = min(i, j), max(i, j)
                a, b = trial[i], trial[j]
                change += margins[a, b]
                for place in range(i + 1, j):
                    change += margins[a, trial[place]] - margins[b, trial[place]]
                trial[i], trial[j] = b, a
                again = rng.random() > 1 - self.step_size
            if np.log(rng.random()) < -beta * change:
                for place in range(m):
                    order[place] = trial[place]
                total_change += change
                accepted += 1
        return total_change, accepted, m


@kernel
def _log_posterior(logit: float, cost: float, exponents: NDArray) -> float:
    """Use ``Z(n) = Z(n - 1) (1 + phi + ... + phi**(n - 1))``."""
    log_phi = log_phi_of(logit)
    phi, series, log_z = np.exp(log_phi), 1.0, 0.0
    value = cost * log_phi + log_prior(logit)
    for n in range(2, len(exponents)):
        series = 1 + phi * series
        log_z += np.log(series)
        value += exponents[n] * log_z
    return value


@kernel
def _advance(
    mover: Insertions | Swaps,
    walk: tuple[NDArray, float],
    start: tuple[NDArray, float, float],
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray, float]:
    """Return each draw's ranks and logit, and the acceptance rate.

    `walk` is the normalisers' exponents, and about the sd of the logit of phi.
    `start` is the centre listed best first, which is changed, its cost and the logit.
    """
    (order, cost, logit), (exponents, logit_sd) = start, walk
    m, accepted, proposed = len(order), 0, 0
    centres, logits = np.zeros((n_iter, m), np.int64), np.zeros(n_iter)
    n_rounds = _ROUNDS if m <= _FEW_ALTERNATIVES else 1
    for step in range(n_iter * n_rounds):
        if stop[0]:
            break
        change, taken, tried = type(mover).move(mover, order, -log_phi_of(logit), rng)  # type: ignore[arg-type]
        cost, accepted, proposed = cost + change, accepted + taken, proposed + tried

        current = _log_posterior(logit, cost, exponents)
        for _ in range(_PHI_STEPS):
            candidate = propose_logit(logit, logit_sd, rng)
            value = _log_posterior(candidate, cost, exponents)
            if np.log(rng.random()) < value - current:
                logit, current = candidate, value
                accepted += 1
        proposed += _PHI_STEPS
        draw = step // n_rounds
        for place in range(m):
            centres[draw, order[place]] = place + 1
        logits[draw] = logit
    return centres, logits, accepted / proposed
